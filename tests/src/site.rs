//! A user's working folder, and the `flumen` commands that they type there.

use std::{env, fmt::Display, fs, path::PathBuf, process::Command, sync::LazyLock};

use serde_json::Value;
use tempfile::TempDir;

use crate::{
    files,
    net::free_port,
    process::{Outcome, Process},
    scratch_folder,
    wait::wait_for,
};

/// The name of the flow that the methods of [`Site`] look at.
pub const FLOW: &str = "test";

/// `FLUMEN_BIN`, or else the binary that was built with this program.
static BINARY: LazyLock<PathBuf> = LazyLock::new(|| {
    let beside = || env::current_exe().expect("this program's path").with_file_name("../flumen");
    let path = env::var_os("FLUMEN_BIN").map_or_else(beside, PathBuf::from);
    path.canonicalize().unwrap_or_else(|_| panic!("{} is missing: run `cargo build -p flumen`", path.display()))
});

pub struct Site {
    /// Where the control API listens.
    pub port: u16,
    pub server_url: String,
    /// For every `flumen` process. A later entry overrides an earlier one.
    pub environment: Vec<(&'static str, String)>,
    folder: TempDir,
}

impl Default for Site {
    fn default() -> Self {
        let (folder, port) = (scratch_folder(), free_port());
        fs::create_dir(folder.path().join("in")).expect("create the input folder");
        let environment = vec![("FLUMEN_TOKEN", format!("token-{:032x}", fastrand::u128(..)))];
        Self { port, server_url: format!("http://127.0.0.1:{port}"), environment, folder }
    }
}

impl Site {
    pub fn path(&self, relative: &str) -> PathBuf {
        self.folder.path().join(relative)
    }

    /// Writes a file such that it appears whole, and old.
    pub fn put(&self, relative: &str, content: impl AsRef<[u8]>) {
        files::put_settled(&self.path(relative), content);
    }

    /// The text of each finished file under a folder, in the order of their names.
    pub fn texts(&self, folder: &str) -> Vec<String> {
        files::visible_under(&self.path(folder)).iter().map(|path| files::read_text(path)).collect()
    }

    /// `flumen` with these words, which are separated by spaces, and none of the user's own settings.
    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(&*BINARY);
        command.args(words.split_whitespace()).current_dir(&self.folder).env_clear();
        command.env("HOME", self.folder.path()).env("NO_COLOR", "1").env("RUST_BACKTRACE", "1");
        command.envs(env::var_os("RUST_LOG").map(|filter| ("RUST_LOG", filter)));
        command.envs(self.environment.iter().cloned());
        command
    }

    pub fn spawn(&self, words: &str) -> Process {
        Process::spawn(format!("flumen {words}"), &mut self.command(words))
    }

    #[track_caller]
    pub fn flumen(&self, words: &str) -> Outcome {
        self.spawn(words).finish()
    }

    /// Starts `flumen run flow.yaml` with more options.
    pub fn spawn_run(&self, options: &str) -> Process {
        self.spawn(&format!("run flow.yaml --data-dir data --listen 127.0.0.1:{} {options}", self.port))
    }

    #[track_caller]
    pub fn run_until_idle(&self, flow: impl Display) -> Outcome {
        self.put("flow.yaml", flow.to_string());
        self.spawn_run("--until-idle --json").finish()
    }

    /// Runs a command that talks to the server.
    #[track_caller]
    pub fn client(&self, words: &str) -> Outcome {
        self.flumen(&format!("{words} --server {}", self.server_url))
    }

    /// Runs a command that talks to the server, and must succeed.
    #[track_caller]
    pub fn order(&self, words: &str) -> Outcome {
        self.client(words).expect_code(0)
    }

    #[track_caller]
    pub fn try_deploy(&self, flow: impl Display, options: &str) -> Outcome {
        self.put("flow.yaml", flow.to_string());
        self.client(&format!("deploy flow.yaml {options}"))
    }

    #[track_caller]
    pub fn deploy(&self, flow: impl Display) {
        self.try_deploy(flow, "").expect_code(0);
    }

    #[track_caller]
    pub fn status(&self) -> Status {
        self.await_status("the status", |_| true)
    }

    pub fn try_status(&self) -> Result<Status, String> {
        let outcome = self.client(&format!("status {FLOW} --json"));
        if outcome.code == Some(0) { Ok(Status(outcome.json())) } else { Err(outcome.text()) }
    }

    #[track_caller]
    pub fn await_status(&self, what: &str, condition: impl Fn(&Status) -> bool) -> Status {
        wait_for(what, || {
            let status = self.try_status()?;
            if condition(&status) { Ok(status) } else { Err(status.0.to_string()) }
        })
    }

    /// Waits until a processor has sent `count` FlowFiles to a relationship, and fails if it has sent more.
    #[track_caller]
    pub fn await_sent(&self, processor: &str, relationship: &str, count: u64) -> Status {
        let what = format!("{count} FlowFiles from {processor} to {relationship}");
        let status = self.await_status(&what, |status| status.sent(processor, relationship) >= count);
        assert_eq!(status.sent(processor, relationship), count, "{what}: {}", status.0);
        status
    }

    #[track_caller]
    pub fn await_queued(&self, connection: &str, count: u64) -> Status {
        self.await_status(&format!("{count} FlowFiles in {connection}"), |status| status.queued(connection) == count)
    }

    /// What waits in a connection, once there are `count` FlowFiles; fails if there are more.
    #[track_caller]
    pub fn await_listed(&self, connection: &str, count: usize) -> Vec<Value> {
        let listed = wait_for(&format!("{count} FlowFiles in {connection}"), || {
            let list = self.order(&format!("queue list {FLOW}/{connection} --json")).json();
            let list = list.as_array().expect("a list of FlowFiles");
            if list.len() >= count {
                Ok(list.clone())
            } else {
                Err(format!("{} of them; {}", list.len(), self.status().0))
            }
        });
        assert_eq!(listed.len(), count, "the FlowFiles in {connection}: {listed:?}");
        listed
    }
}

/// The status report of one flow.
pub struct Status(pub Value);

impl Status {
    #[track_caller]
    pub fn state(&self, processor: &str) -> &str {
        self.member("processors", processor)["state"].as_str().expect("a processor has a state")
    }

    #[track_caller]
    pub fn taken(&self, processor: &str) -> u64 {
        self.member("processors", processor)["in"].as_u64().expect("a processor has a count")
    }

    #[track_caller]
    pub fn sent(&self, processor: &str, relationship: &str) -> u64 {
        self.member("processors", processor)["out"][relationship].as_u64().unwrap_or(0)
    }

    #[track_caller]
    pub fn queued(&self, connection: &str) -> u64 {
        self.member("connections", connection)["count"].as_u64().expect("a connection has a count")
    }

    pub fn queued_in_all(&self) -> u64 {
        let connections = self.0["connections"].as_object().expect("a report has connections");
        connections.keys().map(|name| self.queued(name)).sum()
    }

    /// How many FlowFiles each worker has taken.
    pub fn taken_by_workers(&self) -> Vec<u64> {
        let workers = self.0["workers"].as_array().expect("a report has workers");
        workers.iter().map(|worker| worker["in"].as_u64().expect("a worker has a count")).collect()
    }

    #[track_caller]
    fn member(&self, section: &str, name: &str) -> &Value {
        self.0[section].get(name).unwrap_or_else(|| panic!("{name} is not among the {section} of {}", self.0))
    }
}
