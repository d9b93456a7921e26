//! Private Redis or Valkey servers, alone or under Sentinel.

use std::{
    fs,
    io::{Read, Write},
    net::{Ipv4Addr, Shutdown, TcpStream},
    process::Command,
};

use tempfile::TempDir;

use super::{Certificates, PASSWORD};
use crate::{
    net::{free_port, is_listening},
    process::{Process, find_program},
    scratch_folder,
    wait::wait_until,
};

pub struct Redis {
    pub port: u16,
    process: Process,
    folder: TempDir,
}

impl Redis {
    pub fn start() -> Self {
        Self::with_settings("")
    }

    /// Also gives the URL of a second port, which speaks TLS.
    pub fn with_tls(certificates: &Certificates) -> (Self, String) {
        let port = free_port();
        let (certificate, key) = (certificates.certificate.display(), certificates.key.display());
        let settings = format!("tls-port {port}\ntls-cert-file {certificate}\ntls-key-file {key}\ntls-auth-clients no");
        (Self::with_settings(&settings), format!("rediss://:{PASSWORD}@localhost:{port}"))
    }

    fn with_settings(settings: &str) -> Self {
        let common = format!("save \"\"\nrequirepass {PASSWORD}\nmasterauth {PASSWORD}\nrepl-diskless-sync-delay 0");
        Self::configured(&format!("{common}\n{settings}"), &[])
    }

    fn configured(settings: &str, arguments: &[&str]) -> Self {
        let (folder, port) = (scratch_folder(), free_port());
        let settings = format!("bind 127.0.0.1\nport {port}\n{settings}\n");
        fs::write(folder.path().join("redis.conf"), settings).expect("write the settings");
        Self { port, process: launch(&folder, port, arguments), folder }
    }

    pub fn url(&self) -> String {
        Self::url_at(self.port)
    }

    /// The URL of a server that is reached through `port`.
    pub fn url_at(port: u16) -> String {
        format!("redis://:{PASSWORD}@127.0.0.1:{port}")
    }

    /// Sends an inline command, and gives the server's answers as they are on the wire.
    pub fn ask(&self, command: &str) -> String {
        let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, self.port)).expect("connect to Redis");
        stream.write_all(format!("AUTH {PASSWORD}\r\n{command}\r\n").as_bytes()).expect("write to Redis");
        stream.shutdown(Shutdown::Write).expect("end the request");
        let mut answers = Vec::new();
        stream.read_to_end(&mut answers).expect("read from Redis");
        String::from_utf8_lossy(&answers).into_owned()
    }

    pub fn take_snapshot(&self) {
        assert_eq!(self.ask("SAVE"), "+OK\r\n".repeat(2));
    }

    pub fn kill(&mut self) {
        self.process.kill();
    }

    /// Kills the server, and starts it with what it held at the last `take_snapshot`.
    pub fn restart_from_snapshot(&mut self) {
        self.kill();
        self.process = launch(&self.folder, self.port, &[]);
    }

    pub fn restart_empty(&mut self) {
        let snapshot = self.folder.path().join("dump.rdb");
        if snapshot.exists() {
            fs::remove_file(snapshot).expect("remove the snapshot");
        }
        self.restart_from_snapshot();
    }
}

fn launch(folder: &TempDir, port: u16, arguments: &[&str]) -> Process {
    let mut command = Command::new(find_program(&["valkey-server", "redis-server"]));
    command.arg(folder.path().join("redis.conf")).args(arguments).current_dir(folder);
    let mut process = Process::spawn("redis", &mut command);
    process.await_ready(|_| is_listening(port));
    process
}

/// A primary, its replica, and one sentinel that promotes the replica soon after the primary dies.
pub struct SentinelGroup {
    pub primary: Redis,
    pub replica: Redis,
    sentinel: Redis,
}

impl SentinelGroup {
    pub fn start() -> Self {
        let primary = Redis::start();
        let replica = Redis::with_settings(&format!("replicaof 127.0.0.1 {}", primary.port));
        wait_until("the replica to catch up", || replica.ask("INFO replication").contains("master_link_status:up"));
        let settings = format!(
            "sentinel monitor flumen 127.0.0.1 {} 1\nsentinel auth-pass flumen {PASSWORD}\n\
             sentinel down-after-milliseconds flumen 2000\nsentinel failover-timeout flumen 5000",
            primary.port
        );
        let sentinel = Redis::configured(&settings, &["--sentinel"]);
        wait_until("the sentinel to find the replica", || {
            sentinel.ask("SENTINEL replicas flumen").contains("master-link-status\r\n$2\r\nok")
        });
        Self { primary, replica, sentinel }
    }

    pub fn url(&self) -> String {
        format!("redis+sentinel://:{PASSWORD}@127.0.0.1:{}/flumen", self.sentinel.port)
    }

    pub fn fail_over(&mut self) {
        self.primary.kill();
        wait_until("the replica's promotion", || self.replica.ask("ROLE").contains("master"));
        wait_until("the sentinel to name it", || {
            let master = self.sentinel.ask("SENTINEL master flumen");
            master.contains(&format!("\r\n{}\r\n", self.replica.port)) && master.contains("flags\r\n$6\r\nmaster")
        });
    }
}
