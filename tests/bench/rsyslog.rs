//! The baseline of `route`: rsyslog in memory, with jemalloc.

use std::{env::consts::ARCH, fs, path::Path, process::Command, time::Instant};

use flumen_tests::{
    files::read_text,
    process::{Process, find_program},
    scratch_folder,
};

use crate::input::{Input, shared_file};

/// From its start until its output is whole. `input` is one file.
pub fn seconds_to_route(input: &Input) -> f64 {
    let folder = scratch_folder();
    let [inbox, output, state] = ["in", "out", "state"].map(|name| folder.path().join(name));
    for folder in [&inbox, &output, &state] {
        fs::create_dir(folder).expect("create a folder for rsyslog");
    }
    let settings = read_text(&shared_file("bench/rsyslog.conf"))
        .replace("@INPUT@", &input.stage(&inbox)[0].to_string_lossy())
        .replace("@OUTPUT@", &output.to_string_lossy())
        .replace("@STATE@", &state.to_string_lossy());
    let settings_file = folder.path().join("rsyslog.conf");
    fs::write(&settings_file, settings).expect("write rsyslog's settings");

    let jemalloc = format!("/usr/lib/{ARCH}-linux-gnu/libjemalloc.so.2");
    assert!(Path::new(&jemalloc).exists(), "rsyslog is slower without jemalloc: install libjemalloc2");
    let mut command = Command::new(find_program(&["rsyslogd"]));
    command.args(["-n", "-iNONE", "-f"]).arg(settings_file).env("LD_PRELOAD", jemalloc);

    let started = Instant::now();
    let mut rsyslog = Process::spawn("rsyslogd", &mut command);
    input.await_whole(&output, true);
    let seconds = started.elapsed().as_secs_f64();
    rsyslog.kill();
    input.check(&output);
    seconds
}
