use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=flumen");
    let mut files =
        std::fs::read_dir("flumen/storage/v1")?.map(|entry| Ok(entry?.path())).collect::<std::io::Result<Vec<_>>>()?;
    files.sort();
    prost_build::Config::new().bytes(["."]).btree_map(["."]).compile_fds(protox::compile(files, ["."])?)?;
    Ok(())
}
