//! GetFile and PutFile.

use std::{fs::File, io::Write, thread::sleep, time::Duration};

use flumen_tests::{
    faults::{limit_file_size, survive_file_size_limit},
    flow::Flow,
    on_both_backends,
    rig::{Backend, Rig},
    site::Site,
    wait::wait_until,
};

use crate::attribute;

on_both_backends!(
    a_filename_cannot_lead_out_of_the_directory,
    put_file_accepts_the_identical_file_and_keeps_another,
    a_growing_file_is_taken_once_and_whole,
);

fn copy() -> Flow {
    Flow::of_files().with_write().connect("read", "success", "write")
}

fn a_filename_cannot_lead_out_of_the_directory(backend: Backend) {
    let flow = Flow::of_lines().with("name", "UpdateAttribute", r#"dynamic: { filename: "${key}" }"#).with_write();
    let rig = Rig::start(backend, flow.connect("extract", "matched", "name").connect("name", "success", "write"));
    let names = ["../escaped", "a/../../escaped", &rig.path("escaped").display().to_string(), "fine"];
    rig.put("in/a", names.map(|name| format!("{{\"key\":\"{name}\"}}\n")).concat());
    let failed = rig.await_listed("write-failure", 3);
    assert_eq!(attribute(&failed[0], "error.component"), "write");
    rig.await_sent("write", "success", 1);
    assert_eq!(rig.texts("out"), [r#"{"key":"fine"}"#]);
    assert!(!rig.path("escaped").exists());
}

fn put_file_accepts_the_identical_file_and_keeps_another(backend: Backend) {
    let rig = Rig::start(backend, copy());
    for (name, there, arriving) in [("other", "old", "new"), ("same", "equal", "equal")] {
        rig.put(&format!("out/{name}"), there);
        rig.put(&format!("in/{name}"), arriving);
    }
    rig.await_sent("write", "success", 1);
    assert_eq!(attribute(&rig.await_listed("write-failure", 1)[0], "filename"), "other");
    assert_eq!(rig.texts("out"), ["old", "equal"]);
}

/// Writes a file bit by bit, as a slow upload does, and gives its text.
fn grow(mut file: File) -> String {
    let append = |number| {
        let line = format!("line {number}\n");
        file.write_all(line.as_bytes()).unwrap();
        sleep(Duration::from_millis(20));
        line
    };
    (0..100).map(append).collect()
}

fn a_growing_file_is_taken_once_and_whole(backend: Backend) {
    let rig = Rig::start(backend, copy());
    let text = grow(File::create(rig.path("in/growing")).unwrap());
    rig.await_sent("write", "success", 1);
    assert_eq!(rig.texts("out"), [text]);
    wait_until("the input to be removed", || flumen_tests::files::all_under(&rig.path("in")).is_empty());
}

#[test]
fn until_idle_waits_for_a_growing_file() {
    let site = Site::default();
    site.put("flow.yaml", copy().to_string());
    let file = File::create(site.path("in/growing")).unwrap();
    let mut run = site.spawn_run("--until-idle");
    let text = grow(file);
    run.finish().expect_code(0);
    assert_eq!(site.texts("out"), [text]);
}

#[test]
fn a_full_disk_ends_an_embedded_run_and_loses_nothing() {
    survive_file_size_limit();
    let Rig::Embedded(mut process, site) = Rig::start(Backend::Embedded, copy()) else { unreachable!() };
    limit_file_size(process.id(), 0);
    site.put("in/a", "kept");
    process.finish().expect_code(1).expect_words(&["cannot write to the data directory", "Nothing is lost"]);
    site.run_until_idle(copy()).expect_code(0);
    assert_eq!(site.texts("out"), ["kept"]);
}
