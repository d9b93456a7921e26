//! Changing a flow while it runs, and its history.

use std::{thread, time::Duration};

use flumen_tests::{
    flow::{Flow, lines},
    http::Recorder,
    on_both_backends,
    rig::{Backend, Rig},
    site::Site,
};

use crate::{attribute, called_ids, ids, sorted};

on_both_backends!(
    deploying_under_load_loses_and_repeats_nothing,
    deploying_leaves_an_unchanged_processor_undisturbed,
    queued_flowfiles_follow_their_connection,
    orphaning_is_refused_until_the_queue_is_emptied,
    orphaning_is_refused_until_the_queue_is_moved,
    a_dead_connection_keeps_its_flowfiles,
    an_operators_stop_survives_a_deployment,
    revisions_can_be_exported_compared_and_rolled_back,
    concurrent_deployments_each_get_a_revision,
    a_deleted_flow_is_gone,
);

fn marking(edition: &str) -> Flow {
    let mark = format!("dynamic: {{ edition: {edition} }}");
    Flow::of_lines().with("mark", "UpdateAttribute", &mark).connect("extract", "matched", "mark")
}

fn revision(site: &Site) -> u64 {
    site.status().0["revision"].as_u64().unwrap()
}

fn deploying_under_load_loses_and_repeats_nothing(backend: Backend) {
    let recorder = Recorder::slow(Duration::from_millis(20));
    let flow = |edition: usize| {
        marking(&edition.to_string())
            .with_call(&format!("{}/${{id}}/{edition}", recorder.url()))
            .set("call", "concurrency: 2")
            .connect_with("mark", "success", "call", &format!("durable: {}", edition % 2 == 1))
    };
    let rig = Rig::start(backend, flow(0));
    for edition in 1..=4 {
        let first = (edition as u64 - 1) * 100;
        rig.put(&format!("in/{edition}"), lines(first..first + 100, 1));
        recorder.await_requests(first as usize + 10);
        rig.deploy(flow(edition));
    }
    rig.await_sent("call", "Original", 400);
    assert_eq!(sorted(called_ids(&recorder.requests_after(0))), Vec::from_iter(0..400));
}

/// An hourly generator fires when it starts, so a restart would show as a second FlowFile.
fn deploying_leaves_an_unchanged_processor_undisturbed(backend: Backend) {
    let hourly = "schedule: { every: 1 hour }, terminate: [success]";
    let flow = |edition| marking(edition).keep("mark", "success").with("hourly", "GenerateFlowFile", hourly);
    let rig = Rig::start(backend, flow("old"));
    rig.await_sent("hourly", "success", 1);
    rig.deploy(flow("new"));
    rig.put("in/a", lines(0..1, 1));
    assert_eq!(attribute(&rig.await_listed("mark-success", 1)[0], "edition"), "new");
    assert_eq!(rig.await_sent("mark", "success", 1).sent("hourly", "success"), 1);
}

fn with_five_waiting(backend: Backend, flow: Flow) -> Rig {
    let rig = Rig::start(backend, flow.keep("extract", "matched"));
    rig.put("in/a", lines(0..5, 1));
    rig.await_queued("extract-matched", 5);
    rig
}

fn queued_flowfiles_follow_their_connection(backend: Backend) {
    let rig = with_five_waiting(backend, Flow::of_lines());
    let same_name = "name: extract-matched, partition_by: key";
    rig.deploy(Flow::of_lines().with_sink("sink").connect_with("extract", "matched", "sink", same_name));
    rig.await_sent("sink", "success", 5);
}

fn orphaning_is_refused_until_the_queue_is_emptied(backend: Backend) {
    let rig = with_five_waiting(backend, Flow::of_lines());
    let without = Flow::of_lines().set("extract", "terminate: [matched]");
    assert_ne!(rig.try_deploy(&without, "").expect_words(&["extract-matched", "5"]).code, Some(0));
    assert_eq!(ids(&rig.await_listed("extract-matched", 5)), [0, 1, 2, 3, 4]);
    rig.order("queue empty test/extract-matched --where ${id:lt(2)}");
    assert_eq!(ids(&rig.await_listed("extract-matched", 3)), [2, 3, 4]);
    rig.order("queue empty test/extract-matched");
    rig.deploy(without);
}

fn orphaning_is_refused_until_the_queue_is_moved(backend: Backend) {
    let rig = with_five_waiting(backend, Flow::of_lines());
    let without = Flow::of_lines().set("extract", "terminate: [matched]");
    assert_ne!(rig.try_deploy(&without, "").code, Some(0));
    rig.order("queue move test/extract-matched --to extract-unmatched");
    rig.deploy(without);
    assert_eq!(ids(&rig.await_listed("extract-unmatched", 5)), [0, 1, 2, 3, 4]);
}

fn a_dead_connection_keeps_its_flowfiles(backend: Backend) {
    let flow = |route: &str| {
        let settings = format!("dynamic: {{ {route}: \"${{id:ge(0)}}\" }}, terminate: [unmatched]");
        let flow = Flow::of_lines().with("route", "RouteOnAttribute", &settings);
        flow.connect("extract", "matched", "route").keep("route", "old")
    };
    let rig = Rig::start(backend, flow("old"));
    rig.put("in/a", lines(0..3, 1));
    rig.await_queued("route-old", 3);
    rig.try_deploy(flow("renamed").keep("route", "renamed"), "--allow-invalid").expect_code(0);
    assert_eq!(ids(&rig.await_listed("route-old", 3)), [0, 1, 2]);
}

fn an_operators_stop_survives_a_deployment(backend: Backend) {
    let rig = Rig::start(backend, marking("one").keep("mark", "success"));
    rig.order("stop test/mark");
    rig.deploy(marking("two").keep("mark", "success"));
    rig.put("in/a", lines(0..3, 1));
    assert_eq!(rig.await_queued("extract->mark", 3).state("mark"), "stopped");
    rig.deploy(marking("two").keep("mark", "success").set("mark", "state: disabled"));
    rig.deploy(marking("two").keep("mark", "success"));
    rig.await_sent("mark", "success", 3);
}

fn revisions_can_be_exported_compared_and_rolled_back(backend: Backend) {
    let [first, second] = ["earlier", "later"].map(|edition| marking(edition).keep("mark", "success").to_string());
    let rig = Rig::start(backend, &first);
    rig.try_deploy(&second, "--dry-run").expect_code(0);
    assert_eq!(revision(&rig), 1);
    rig.deploy(&second);
    assert_eq!(rig.order("export test").stdout, second);
    assert_eq!(rig.order("history test --json").json().as_array().map(Vec::len), Some(2));
    rig.order("diff test").expect_words(&["earlier", "later"]);
    rig.order("rollback test");
    assert_eq!((revision(&rig), rig.order("export test").stdout), (3, first));
    rig.put("in/a", lines(0..1, 1));
    assert_eq!(attribute(&rig.await_listed("mark-success", 1)[0], "edition"), "earlier");
}

fn concurrent_deployments_each_get_a_revision(backend: Backend) {
    let rig = Rig::start(backend, marking("first").keep("mark", "success"));
    let site: &Site = &rig;
    let deploy = |edition: usize| {
        site.put(&format!("{edition}.yaml"), marking(&edition.to_string()).keep("mark", "success").to_string());
        site.client(&format!("deploy {edition}.yaml")).code == Some(0)
    };
    let accepted = thread::scope(|scope| {
        let deployments: Vec<_> = (0..6).map(|edition| scope.spawn(move || deploy(edition))).collect();
        deployments.into_iter().map(|deployment| u64::from(deployment.join().unwrap())).sum::<u64>()
    });
    assert!(accepted > 0);
    assert_eq!(revision(&rig), 1 + accepted, "an accepted deployment was overwritten");
}

fn a_deleted_flow_is_gone(backend: Backend) {
    let rig = with_five_waiting(backend, Flow::of_lines());
    assert_ne!(rig.client("delete test").expect_words(&["extract-matched"]).code, Some(0));
    rig.order("queue empty test/extract-matched");
    rig.order("delete test");
    assert_ne!(rig.client("status test").code, Some(0));
}
