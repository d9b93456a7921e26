//! A child process that ends with its owner, and whose output is shown when a test fails.

use std::{
    env, fs,
    io::Read,
    os::unix::process::{CommandExt, ExitStatusExt},
    path::PathBuf,
    process::{Command, ExitStatus, Stdio},
    sync::Arc,
    thread::{self, JoinHandle},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    janitor,
    wait::{PATIENCE, wait_until},
};

const LOG_LINES_SHOWN: usize = 30;

/// The first of these programs that is on `PATH`.
pub fn find_program(names: &[&str]) -> PathBuf {
    let folders: Vec<_> = env::split_paths(&env::var_os("PATH").unwrap_or_default()).collect();
    let mut candidates = folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    candidates
        .find(|path| path.is_file())
        .unwrap_or_else(|| panic!("{} is not on PATH; scripts/test installs what tests need", names.join(" or ")))
}

/// How a process ended.
#[derive(Debug)]
pub struct Outcome {
    pub name: String,
    /// `None` when a signal ended it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
    /// Linux never reports less than this process's own peak at the time that it started the child.
    pub peak_memory_bytes: u64,
}

impl Outcome {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "the exit status of {}\n{}", self.name, self.text());
        self
    }

    #[track_caller]
    pub fn expect_words(self, words: &[&str]) -> Self {
        for word in words {
            assert!(self.text().contains(word), "{} does not say {word:?}:\n{}", self.name, self.text());
        }
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.stdout) {
            Ok(json) => json,
            Err(error) => panic!("{} did not print JSON alone ({error}):\n{}", self.name, self.text()),
        }
    }

    pub fn text(&self) -> String {
        format!("{}{}", self.stdout, self.stderr)
    }
}

pub struct Process {
    name: String,
    /// Also the id of its process group.
    id: i32,
    stdout: Capture,
    stderr: Capture,
    end: Option<(ExitStatus, u64)>,
}

impl Process {
    #[expect(clippy::zombie_processes, reason = "`reap` waits for it, in a way that also gives its peak memory")]
    pub fn spawn(name: impl Into<String>, command: &mut Command) -> Self {
        let name = name.into();
        command.process_group(0).stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().unwrap_or_else(|error| panic!("start {name}: {error}"));
        let id = child.id() as i32;
        janitor::group_started(id);
        let stdout = Capture::of(child.stdout.take().expect("piped"));
        let stderr = Capture::of(child.stderr.take().expect("piped"));
        Self { name, id, stdout, stderr, end: None }
    }

    pub fn name(&self) -> &str {
        &self.name
    }

    pub fn id(&self) -> i32 {
        self.id
    }

    pub fn log(&self) -> String {
        self.stdout.text() + &self.stderr.text()
    }

    /// The end of the log, under a heading.
    pub fn log_tail(&mut self) -> String {
        self.reap(libc::WNOHANG);
        let state = self.end.map_or("running".to_owned(), |(status, _)| status.to_string());
        let log = self.log();
        let lines: Vec<_> = log.lines().collect();
        let tail = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
        format!("---- {} ({state})\n{tail}", self.name)
    }

    /// Waits for a server to get ready, and fails at once if it ends instead.
    #[track_caller]
    pub fn await_ready(&mut self, mut ready: impl FnMut(&Self) -> bool) {
        wait_until(&format!("{} to start", self.name), || {
            assert!(self.is_running(), "{} ended while starting", self.name);
            ready(self)
        });
    }

    pub fn is_running(&mut self) -> bool {
        self.reap(libc::WNOHANG);
        self.end.is_none()
    }

    pub fn signal(&self, signal: i32) {
        // Once it is reaped, its id may be somebody else's.
        if self.end.is_none() {
            signal_group(self.id, signal);
        }
    }

    pub fn kill(&mut self) {
        self.signal(libc::SIGKILL);
        while self.end.is_none() {
            self.reap(0);
        }
    }

    #[track_caller]
    pub fn finish(&mut self) -> Outcome {
        self.finish_within(PATIENCE * 2)
    }

    #[track_caller]
    pub fn finish_within(&mut self, patience: Duration) -> Outcome {
        let started = Instant::now();
        while self.is_running() {
            assert!(started.elapsed() < patience, "{} is still running after {patience:?}", self.name);
            thread::sleep(Duration::from_millis(2));
        }
        let (status, peak_memory_bytes) = self.end.expect("it has ended");
        let (stdout, stderr) = (self.stdout.whole_text(), self.stderr.whole_text());
        Outcome { name: self.name.clone(), code: status.code(), stdout, stderr, peak_memory_bytes }
    }

    /// The most resident memory that this running process has had.
    pub fn peak_memory_bytes(&self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.id)).unwrap_or_default();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:"));
        let kibibytes = line.and_then(|line| line.trim_end_matches("kB").trim().parse::<u64>().ok());
        kibibytes.unwrap_or_else(|| panic!("{} has ended", self.name)) * 1024
    }

    #[expect(unsafe_code, reason = "the standard library does not give a child's peak memory")]
    fn reap(&mut self, options: i32) {
        if self.end.is_some() {
            return;
        }
        let mut status = 0;
        // SAFETY: `rusage` is plain integers, for which zero is valid.
        let mut usage: libc::rusage = unsafe { std::mem::zeroed() };
        // SAFETY: both pointers are to live locals.
        if unsafe { libc::wait4(self.id, &mut status, options, &mut usage) } == self.id {
            self.end = Some((ExitStatus::from_raw(status), usage.ru_maxrss as u64 * 1024));
            janitor::group_ended(self.id);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!("{}", self.log_tail());
        }
        self.kill();
    }
}

#[expect(unsafe_code, reason = "the standard library can only send SIGKILL, and not to a group")]
fn signal_group(group: i32, signal: i32) {
    // SAFETY: the call takes no pointers.
    unsafe { libc::killpg(group, signal) };
}

/// What a process has written to one of its pipes so far.
struct Capture {
    bytes: Arc<Mutex<Vec<u8>>>,
    reader: Option<JoinHandle<()>>,
}

impl Capture {
    fn of(mut pipe: impl Read + Send + 'static) -> Self {
        let bytes = Arc::new(Mutex::new(Vec::new()));
        let sink = bytes.clone();
        let reader = thread::spawn(move || {
            let mut buffer = [0; 8192];
            while let Ok(length @ 1..) = pipe.read(&mut buffer) {
                sink.lock().extend_from_slice(&buffer[..length]);
            }
        });
        Self { bytes, reader: Some(reader) }
    }

    fn text(&self) -> String {
        String::from_utf8_lossy(&self.bytes.lock()).into_owned()
    }

    fn whole_text(&mut self) -> String {
        if let Some(reader) = self.reader.take() {
            reader.join().expect("read a pipe");
        }
        self.text()
    }
}
