//! What a flow file can draw: funnels, groups, parameters, states, fan-out and backpressure.

use std::collections::BTreeSet;

use flumen_tests::{
    files,
    flow::{Flow, lines},
    on_both_backends,
    rig::{Backend, Rig},
    site::Site,
};

use crate::{attribute, ids};

on_both_backends!(
    flowfiles_pass_funnels_and_nested_groups,
    parameters_fill_properties,
    a_stopped_processor_keeps_its_queue_until_it_starts,
    a_disabled_processor_cannot_be_started,
    valid_processors_run_beside_an_invalid_one,
    fan_out_gives_each_connection_a_copy_of_its_own,
    terminating_one_relationship_leaves_the_others_alone,
    backpressure_by_count_reaches_the_source,
    backpressure_by_size_reaches_the_source,
    queued_flowfiles_keep_their_uuids_through_a_crash,
    log_attribute_writes_to_the_log,
);

fn stopped_sink(connection: &str) -> Flow {
    let flow = Flow::of_lines().with_sink("sink").set("sink", "state: stopped");
    flow.connect_with("extract", "matched", "sink", &format!("name: waiting, {connection}"))
}

fn flowfiles_pass_funnels_and_nested_groups(backend: Backend) {
    let inner = "inputs: [in], outputs: [out], processors: { mark: { type: UpdateAttribute, dynamic: { seen: yes } } },
        connections: [{ from: in, to: mark }, { from: mark, via: success, to: out }]";
    let outer = format!(
        "outer: {{ inputs: [in], outputs: [out], funnels: {{ join: {{}} }}, groups: {{ inner: {{ {inner} }} }},
        connections: [{{ from: in, to: join }}, {{ from: join, to: inner.in }}, {{ from: inner.out, to: out }}] }}"
    );
    let flow = Flow::of_lines().section("groups", &outer).connect("extract", "matched", "outer.in");
    let rig = Rig::start(backend, flow.connection("from: outer.out, to: end, name: done"));
    rig.put("in/a", lines(0..3, 1));
    let done = rig.await_listed("done", 3);
    assert_eq!(ids(&done), [0, 1, 2]);
    assert_eq!(attribute(&done[0], "seen"), "yes");
    rig.await_sent("outer/inner/mark", "success", 3);

    rig.order("stop test/outer");
    let status = rig.await_status("the group to stop", |status| status.state("outer/inner/mark") == "stopped");
    assert_eq!(status.state("extract"), "running");
}

#[test]
fn a_group_and_a_parameter_can_come_from_files_beside_the_flow() {
    let site = Site::default();
    site.put("greeting.txt", "hello");
    site.put(
        "body.yaml",
        r##"processors:
  make: { type: GenerateFlowFile, properties: { Custom Text: "#{greeting}" } }
  write: { type: PutFile, properties: { Directory: out }, terminate: [success, failure] }
connections: [{ from: make, via: success, to: write }]
"##,
    );
    let flow = "name: test\nparameters: { greeting: { include: greeting.txt } }\ngroups: { part: { file: body.yaml } }";
    site.run_until_idle(flow).expect_code(0);
    assert_eq!(site.texts("out"), ["hello"]);
}

fn parameters_fill_properties(backend: Backend) {
    let flow = Flow::of_files()
        .section("parameters", "kept: default, overridden: default, given: { required: true }")
        .with("mark", "UpdateAttribute", r##"dynamic: { all: "#{kept} #{overridden} #{given}" }"##)
        .connect("read", "success", "mark");
    let rig = Rig::start_with(backend, flow.keep("mark", "success"), "--param overridden=other --param given=a=b");
    rig.put("in/a", "a");
    assert_eq!(attribute(&rig.await_listed("mark-success", 1)[0], "all"), "default other a=b");
}

fn a_stopped_processor_keeps_its_queue_until_it_starts(backend: Backend) {
    let rig = Rig::start(backend, stopped_sink("durable: false"));
    let input = lines(0..30, 1);
    rig.put("in/a", &input);
    let status = rig.await_queued("waiting", 30);
    assert_eq!((status.state("sink"), status.taken("sink")), ("stopped", 0));
    assert_eq!(status.0["connections"]["waiting"]["bytes"], input.len() - 30);
    rig.order("start test/sink");
    rig.await_sent("sink", "success", 30);
    rig.await_queued("waiting", 0);
}

fn a_disabled_processor_cannot_be_started(backend: Backend) {
    let flow = Flow::of_lines().with_sink("sink").set("sink", "state: disabled");
    let rig = Rig::start(backend, flow.connect_with("extract", "matched", "sink", "name: waiting"));
    rig.order("start test");
    rig.put("in/a", lines(0..3, 1));
    assert_eq!(rig.await_queued("waiting", 3).state("sink"), "disabled");
    rig.order("enable test/sink");
    rig.order("start test/sink");
    rig.await_sent("sink", "success", 3);
}

fn valid_processors_run_beside_an_invalid_one(backend: Backend) {
    let flow = Flow::of_lines().with("loose", "UpdateAttribute", "");
    let flow = flow.connect_with("extract", "matched", "loose", "name: waiting");
    let rig = Rig::start_with(backend, &flow, "--allow-invalid");
    rig.put("in/a", lines(0..3, 1));
    assert_ne!(rig.await_queued("waiting", 3).state("loose"), "running");
    assert_ne!(rig.client("start test/loose").expect_words(&["success"]).code, Some(0));
    rig.try_deploy(&flow, "").expect_code(2);
}

fn fan_out_gives_each_connection_a_copy_of_its_own(backend: Backend) {
    let flow = Flow::of_lines().with("change", "UpdateAttribute", "dynamic: { key: changed }");
    let flow = flow.connect("extract", "matched", "change").keep("change", "success").keep("extract", "matched");
    let rig = Rig::start(backend, flow);
    rig.put("in/a", lines(0..5, 1));
    let (changed, untouched) = (rig.await_listed("change-success", 5), rig.await_listed("extract-matched", 5));
    assert_eq!(ids(&changed), ids(&untouched));
    assert!(changed.iter().all(|flowfile| attribute(flowfile, "key") == "changed"));
    assert!(untouched.iter().all(|flowfile| attribute(flowfile, "key") == "k0"));
    let uuids: BTreeSet<_> = changed.iter().chain(&untouched).map(|flowfile| flowfile["uuid"].to_string()).collect();
    assert_eq!(uuids.len(), 10);
}

fn terminating_one_relationship_leaves_the_others_alone(backend: Backend) {
    let settings = r#"dynamic: { all: "${id:ge(0)}", small: "${id:lt(2)}" }, terminate: [all, unmatched]"#;
    let flow = Flow::of_lines().with("route", "RouteOnAttribute", settings).connect("extract", "matched", "route");
    let rig = Rig::start(backend, flow.keep("route", "small"));
    rig.put("in/a", lines(0..5, 1));
    assert_eq!(ids(&rig.await_listed("route-small", 2)), [0, 1]);
    rig.await_sent("route", "all", 5);
    rig.await_status("nothing else to wait", |status| status.queued_in_all() == 2);
    let events = rig.order("events test --component route --json").json();
    assert!(events.as_array().unwrap().iter().any(|event| event["relationship"] == "all"), "{events}");
}

fn backpressure_by_count_reaches_the_source(backend: Backend) {
    backpressure_reaches_the_source(backend, "count: 5");
}

fn backpressure_by_size_reaches_the_source(backend: Backend) {
    backpressure_reaches_the_source(backend, "size: 5 KB");
}

/// `clock` is a second source in the same flow. It gives `read` many chances to take what it must not.
fn backpressure_reaches_the_source(backend: Backend, limit: &str) {
    let flow = Flow::of_files()
        .with("clock", "GenerateFlowFile", "schedule: { every: 100 millis }, terminate: [success]")
        .with_sink("sink")
        .set("sink", "state: stopped")
        .connect_with("read", "success", "sink", &format!("name: waiting, back_pressure: {{ {limit} }}"));
    let rig = Rig::start(backend, flow);
    (0..100).for_each(|number| rig.put(&format!("in/{number}"), [b'x'; 1024]));
    let ticks = rig.await_status("the limit", |status| status.queued("waiting") >= 5).sent("clock", "success");
    let status = rig.await_status("time to pass", |status| status.sent("clock", "success") >= ticks + 20);
    assert!(status.queued("waiting") <= 50, "{}", status.0);
    assert!(files::visible_under(&rig.path("in")).len() >= 50);
    rig.order("start test/sink");
    rig.await_sent("sink", "success", 100);
}

fn queued_flowfiles_keep_their_uuids_through_a_crash(backend: Backend) {
    let mut rig = Rig::start(backend, stopped_sink("durable: true"));
    rig.put("in/a", lines(0..10, 1));
    let uuids = |rig: &Rig| -> BTreeSet<_> {
        rig.await_listed("waiting", 10).iter().map(|flowfile| flowfile["uuid"].to_string()).collect()
    };
    rig.await_sent("extract", "matched", 10);
    let before = uuids(&rig);
    rig.crash();
    assert_eq!(uuids(&rig), before);
    rig.order("start test/sink");
    rig.await_sent("sink", "success", 10);
}

fn log_attribute_writes_to_the_log(backend: Backend) {
    let flow = Flow::of_files().with("log", "LogAttribute", "terminate: [success]").connect("read", "success", "log");
    let mut rig = Rig::start(backend, flow);
    rig.put("in/a-name-to-find", "a");
    rig.await_sent("log", "success", 1);
    assert!(rig.processes().iter().any(|process| process.log().contains("a-name-to-find")));
}
