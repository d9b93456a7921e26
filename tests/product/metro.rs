//! Metro lines, which move FlowFiles without a drawn connection.

use flumen_tests::{
    flow::{Flow, lines},
    on_both_backends,
    rig::{Backend, Rig},
};

use crate::{attribute, ids};

on_both_backends!(
    get_metro_takes_the_matching_flowfile,
    merge_metro_joins_the_parked_attributes_to_the_trigger,
    exit_metro_emits_everything_from_every_group,
);

const SERVICE: &str = "line: { type: MetroLineController }";
const ON_LINE: &str = "properties: { Metro Controller: line }";
const ON_LINE_BY_KEY: &str = "properties: { Metro Controller: line, Correlation Attributes: key }";

/// Parks the lines with ids 0 to 9. `take` is triggered for the key of 2 before that, and for that of 3 after.
fn park_and_trigger(backend: Backend, kind: &str, leftovers: &str) -> Rig {
    let flow = Flow::of_lines()
        .section("services", SERVICE)
        .with("side", "RouteOnAttribute", r#"dynamic: { parks: "${id:lt(100)}" }"#)
        .with("mark", "UpdateAttribute", r#"dynamic: { parked.id: "${id}" }"#)
        .with("put", "PutMetro", ON_LINE_BY_KEY)
        .with("take", kind, ON_LINE_BY_KEY)
        .connect_with("extract", "matched", "side", "partition_by: id")
        .connect("side", "parks", "mark")
        .connect("mark", "success", "put")
        .connect("side", "unmatched", "take")
        .keep("put", "failure")
        .keep("take", "success")
        .keep("take", leftovers)
        .keep("take", "failure");
    let rig = Rig::start(backend, flow);
    rig.put("in/early", lines(102..103, 10));
    rig.await_sent("side", "unmatched", 1);
    rig.put("in/parked", lines(0..10, 10));
    rig.await_status("all to be parked", |status| status.taken("put") == 10);
    rig.put("in/late", lines(103..104, 10));
    rig
}

fn get_metro_takes_the_matching_flowfile(backend: Backend) {
    assert_eq!(ids(&park_and_trigger(backend, "GetMetro", "original").await_listed("take-success", 2)), [2, 3]);
}

fn merge_metro_joins_the_parked_attributes_to_the_trigger(backend: Backend) {
    for joined in park_and_trigger(backend, "MergeMetro", "parked").await_listed("take-success", 2) {
        assert_eq!(attribute(&joined, "key"), format!("k{}", attribute(&joined, "parked.id")));
    }
}

fn exit_metro_emits_everything_from_every_group(backend: Backend) {
    let group = format!(
        "inner: {{ inputs: [in], connections: [{{ from: in, to: put }}],
        processors: {{ put: {{ type: PutMetro, {ON_LINE}, terminate: [failure] }} }} }}"
    );
    let flow = Flow::of_lines()
        .section("services", SERVICE)
        .section("groups", &group)
        .with("exit", "ExitMetro", ON_LINE)
        .connect("extract", "matched", "inner.in");
    let rig = Rig::start(backend, flow.keep("exit", "success"));
    rig.put("in/a", lines(0..5, 1));
    let emitted = rig.await_listed("exit-success", 5);
    assert_eq!(ids(&emitted), [0, 1, 2, 3, 4]);
    assert!(emitted.iter().all(|flowfile| flowfile["attributes"].to_string().contains("inner/put")), "{emitted:?}");
}
