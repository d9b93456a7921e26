use std::error::Error;
use std::path::Path;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=flumen");
    let mut files =
        std::fs::read_dir("flumen/v1")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    let mut compiler = protox::Compiler::new(["."])?;
    compiler.include_source_info(true).include_imports(true).open_files(files)?;
    std::fs::write(Path::new(&std::env::var("OUT_DIR")?).join("descriptors"), compiler.encode_file_descriptor_set())?;
    tonic_prost_build::configure().btree_map(".").build_transport(false).compile_fds(compiler.file_descriptor_set())?;
    Ok(())
}
