//! A private S3 server, MinIO, with one bucket.

use std::{fs, path::PathBuf, process::Command};

use tempfile::TempDir;

use super::PASSWORD;
use crate::{
    net::{free_port, is_listening},
    process::{Process, find_program},
    scratch_folder,
};

pub struct S3 {
    port: u16,
    _process: Process,
    folder: TempDir,
}

impl S3 {
    pub const STORE_URL: &str = "s3://flumen/store";

    pub fn start() -> Self {
        let (folder, port) = (scratch_folder(), free_port());
        fs::create_dir_all(folder.path().join("data/flumen")).expect("create the bucket");
        let mut command = Command::new(find_program(&["minio"]));
        command.args(["server", "data", "--address", &format!("127.0.0.1:{port}")]).current_dir(&folder);
        command.env("HOME", folder.path()).env("MINIO_ROOT_USER", "flumen").env("MINIO_ROOT_PASSWORD", PASSWORD);
        command.env("MINIO_BROWSER", "off").env("MINIO_UPDATE", "off");
        let mut process = Process::spawn("minio", &mut command);
        process.await_ready(|minio| minio.log().contains("API: http") && is_listening(port));
        Self { port, _process: process, folder }
    }

    /// What a client needs to reach the bucket.
    pub fn environment(&self) -> Vec<(&'static str, String)> {
        vec![
            ("AWS_ENDPOINT", format!("http://127.0.0.1:{}", self.port)),
            ("AWS_ALLOW_HTTP", "true".to_owned()),
            ("AWS_REGION", "us-east-1".to_owned()),
            ("AWS_ACCESS_KEY_ID", "flumen".to_owned()),
            ("AWS_SECRET_ACCESS_KEY", PASSWORD.to_owned()),
        ]
    }

    /// Where the server keeps the bucket's objects, uncompressed.
    pub fn bucket_folder(&self) -> PathBuf {
        self.folder.path().join("data/flumen")
    }
}
