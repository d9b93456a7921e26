//! A private certificate authority, and a certificate for loopback that it has signed.

use std::{fs, path::PathBuf, process::Command};

use tempfile::TempDir;

use crate::{
    process::{Process, find_program},
    scratch_folder,
};

const EXTENSIONS: &str = "subjectAltName=DNS:localhost,IP:127.0.0.1\nextendedKeyUsage=serverAuth\n";
const NEW_KEY: &str = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";

pub struct Certificates {
    pub authority: PathBuf,
    pub certificate: PathBuf,
    pub key: PathBuf,
    _folder: TempDir,
}

impl Certificates {
    pub fn generate() -> Self {
        let folder = scratch_folder();
        let path = |name| folder.path().join(name);
        fs::write(path("extensions"), EXTENSIONS).expect("write the extensions");
        for arguments in [
            &format!("req -x509 {NEW_KEY} -subj /CN=authority -keyout authority.key -out authority.pem"),
            &format!("req {NEW_KEY} -subj /CN=localhost -keyout server.key -out server.csr"),
            "x509 -req -in server.csr -CA authority.pem -CAkey authority.key -set_serial 1 -extfile extensions \
             -out server.pem",
        ] {
            let mut command = Command::new(find_program(&["openssl"]));
            Process::spawn("openssl", command.args(arguments.split(' ')).current_dir(&folder)).finish().expect_code(0);
        }
        Self {
            authority: path("authority.pem"),
            certificate: path("server.pem"),
            key: path("server.key"),
            _folder: folder,
        }
    }
}
