use std::error::Error;

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=flumen");
    let files = ["flow", "queue", "status", "worker"].map(|name| format!("flumen/v1/{name}.proto"));
    tonic_prost_build::configure().btree_map(".").build_transport(false).compile_fds(protox::compile(files, ["."])?)?;
    Ok(())
}
