//! Makes sure that no process or scratch file outlives the run, even when the run is killed.
//!
//! A small shell process is told of every process group that is started or ended. Its standard input closes when
//! this process goes, for whatever reason; it then kills the groups that are left and removes the scratch folder.

use std::{
    io::Write,
    os::unix::process::CommandExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    sync::LazyLock,
};

use parking_lot::Mutex;
use tempfile::TempDir;

const SCRIPT: &str = r#"
while read -r state group; do groups[group]=$state; done
for group in "${!groups[@]}"; do
    if [ "${groups[group]}" = started ]; then kill -KILL -- "-$group"; fi
done
rm -rf "$1" || { sleep 1; rm -rf "$1"; }
"#;

struct Janitor {
    root: PathBuf,
    shell: Mutex<Child>,
}

static JANITOR: LazyLock<Janitor> = LazyLock::new(|| {
    let root = TempDir::with_prefix("flumen-tests-").expect("create the scratch folder").keep();
    let mut command = Command::new("bash");
    command.args(["-c", SCRIPT, "janitor"]).arg(&root);
    // In a group of its own, Ctrl-C does not reach it.
    command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    Janitor { root, shell: Mutex::new(command.spawn().expect("start bash")) }
});

/// A new empty folder, removed when it is dropped or the run ends.
pub fn scratch_folder() -> TempDir {
    TempDir::with_prefix_in("t", &JANITOR.root).expect("create a scratch folder")
}

pub fn group_started(group: i32) {
    tell(&format!("started {group}\n"));
}

pub fn group_ended(group: i32) {
    tell(&format!("ended {group}\n"));
}

fn tell(line: &str) {
    let mut shell = JANITOR.shell.lock();
    shell.stdin.as_mut().expect("piped").write_all(line.as_bytes()).expect("write to the janitor");
}
