//! MergeContent, with no setting for the number of workers.

use flumen_tests::{
    files,
    flow::{Flow, lines},
    on_both_backends,
    rig::{Backend, Rig},
    site::Site,
};

use crate::sorted;

on_both_backends!(
    defragment_restores_files_that_were_spread_over_workers,
    defragment_tolerates_a_repeated_fragment,
    bins_hold_one_key_each,
    an_open_bin_survives_a_crash,
    backpressure_does_not_deadlock_a_merge,
);

const DEFRAGMENT: &str = "Merge Strategy: Defragment";

/// Adds `merge`, and writes what it merges to `out`.
fn merging(flow: Flow, properties: &str) -> Flow {
    let properties = format!(r#"{properties}, Delimiter Strategy: Text, Demarcator: "\n", Footer: "\n""#);
    flow.with("merge", "MergeContent", &format!("properties: {{ {properties} }}, terminate: [original]"))
        .with("name", "UpdateAttribute", r#"dynamic: { filename: "${uuid}" }"#)
        .with_write()
        .connect("merge", "merged", "name")
        .connect("name", "success", "write")
        .keep("merge", "failure")
}

fn defragment_restores_files_that_were_spread_over_workers(backend: Backend) {
    let flow = Flow::of_lines()
        .with("spread", "UpdateAttribute", "")
        .connect_with("extract", "matched", "spread", "partition_by: id")
        .connect("spread", "success", "merge");
    let rig = Rig::start(backend, merging(flow, DEFRAGMENT));
    let inputs = Vec::from_iter((0..12).map(|file| lines(file * 50..file * 50 + 50, 1)));
    inputs.iter().enumerate().for_each(|(file, text)| rig.put(&format!("in/{file}"), text));
    rig.await_sent("write", "success", 12);
    assert_eq!(sorted(rig.texts("out")), sorted(inputs));
}

fn defragment_tolerates_a_repeated_fragment(backend: Backend) {
    let label = r#"dynamic: { fragment.identifier: whole, fragment.index: "${id}", fragment.count: 3 }"#;
    let flow = Flow::of_lines().with("label", "UpdateAttribute", label).connect("extract", "matched", "label");
    let rig = Rig::start(backend, merging(flow.connect("label", "success", "merge"), DEFRAGMENT));
    rig.put("in/a", lines(0..2, 1) + &lines(1..3, 1));
    rig.await_sent("write", "success", 1);
    assert_eq!(rig.texts("out"), [lines(0..3, 1)]);
}

fn bins_hold_one_key_each(backend: Backend) {
    let properties = "Correlation Attribute Name: key, Minimum Number of Entries: 10, Maximum Number of Entries: 10, \
                      Max Bin Age: 300 millis";
    let rig = Rig::start(backend, merging(Flow::of_lines().connect("extract", "matched", "merge"), properties));
    let input = lines(0..100, 3);
    rig.put("in/a", &input);
    rig.await_status("every line", |_| rig.texts("out").concat().len() >= input.len());
    let bins = rig.texts("out");
    for bin in &bins {
        let mut keys = sorted(bin.lines().map(|line| line.split_once("key").unwrap().1));
        assert!(keys.len() <= 10, "{bin}");
        keys.dedup();
        assert_eq!(keys.len(), 1, "{bin}");
    }
    assert_eq!(sorted(bins.concat().lines()), sorted(input.lines()));
}

fn an_open_bin_survives_a_crash(backend: Backend) {
    let label = r#"dynamic: { fragment.identifier: whole, fragment.index: "${id}", fragment.count: 4 }"#;
    let flow = Flow::of_lines().with("label", "UpdateAttribute", label).connect("extract", "matched", "label");
    let flow = flow.connect_with("label", "success", "merge", "durable: true");
    let mut rig = Rig::start(backend, merging(flow, DEFRAGMENT));
    rig.put("in/a", lines(0..3, 1));
    rig.await_sent("label", "success", 3);
    rig.crash();
    rig.put("in/b", lines(3..4, 1));
    rig.await_status("the merge", |_| rig.texts("out") == [lines(0..4, 1)]);
}

fn backpressure_does_not_deadlock_a_merge(backend: Backend) {
    let flow = Flow::of_splits().connect_with("split", "splits", "merge", "durable: true, back_pressure: { count: 5 }");
    let rig = Rig::start(backend, merging(flow, DEFRAGMENT));
    rig.put("in/a", lines(0..30_000, 1));
    rig.await_sent("write", "success", 1);
    assert!(rig.texts("out") == [lines(0..30_000, 1)]);
}

#[test]
fn each_format_packs_all_members() {
    for (format, offset, magic) in [
        ("Binary Concatenation", 0, &b"content"[..]),
        ("TAR", 257, b"ustar"),
        ("ZIP", 0, b"PK\x03\x04"),
        ("FlowFile Stream, v3", 0, b"NiFiFF3"),
    ] {
        let properties = format!("properties: {{ Merge Format: \"{format}\", Minimum Number of Entries: 2 }}");
        let flow = Flow::of_files().with("merge", "MergeContent", &properties).set("merge", "terminate: [original]");
        let flow = flow.keep("merge", "failure").connect("read", "success", "merge");
        let site = Site::default();
        site.put("in/first", "content first");
        site.put("in/second", "content second");
        site.run_until_idle(flow.with_write().connect("merge", "merged", "write")).expect_code(0);
        let [file] = &files::visible_under(&site.path("out"))[..] else { panic!("{format} made no single file") };
        let packed = std::fs::read(file).unwrap();
        assert!(packed[offset..].starts_with(magic), "{format}");
        assert!(["first", "second"].iter().all(|name| String::from_utf8_lossy(&packed).contains(name)), "{format}");
    }
}

fn merge_until_idle(input: String, settings: &str) -> flumen_tests::site::Status {
    let site = flumen_tests::site::Site::default();
    site.put("in/a", input);
    let settings = format!("properties: {{ {settings} }}, terminate: [original, merged, failure]");
    site.put(
        "flow.yaml",
        Flow::of_splits().with("merge", "MergeContent", &settings).connect("split", "splits", "merge").to_string(),
    );
    flumen_tests::site::Status(site.flumen("run flow.yaml --until-idle --json").expect_code(0).json())
}

#[test]
fn more_keys_than_can_be_open_are_merged_early() {
    let status = merge_until_idle(
        "x\n".repeat(70_000),
        "Correlation Attribute Name: fragment.index, Minimum Number of Entries: 2",
    );
    assert_eq!(status.sent("merge", "merged"), 70_000);
}

#[test]
fn a_whole_of_too_many_fragments_fails_without_being_held() {
    let status = merge_until_idle("x\n".repeat(2_000_001), "Merge Strategy: Defragment");
    assert_eq!(status.sent("merge", "failure"), 2_000_001);
}
