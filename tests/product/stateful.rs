//! Processors that remember, and so must agree across workers with no setting and no cache server.

use std::time::{Duration, Instant};

use flumen_tests::{
    flow::{Flow, lines},
    http::Recorder,
    on_both_backends,
    rig::{Backend, Rig},
};

use crate::{attribute, called_ids, ids, sorted};

on_both_backends!(
    detect_duplicate_passes_one_of_each_key_and_remembers,
    state_is_shown_and_cleared,
    wait_holds_a_flowfile_until_notify,
    wait_gives_up_after_its_expiration,
    wait_can_keep_flowfiles_upstream,
    enforce_order_restores_the_order,
    control_rate_holds_for_all_workers_together,
    retry_flowfile_counts_its_laps,
    distribute_load_shares_evenly,
    the_map_cache_gives_back_what_was_put,
);

/// Lines reach `name` through a partition by id, so that on a cluster they come from every worker.
fn spread_to(name: &str, kind: &str, properties: &str, kept: &[&str]) -> Flow {
    let flow = Flow::of_lines()
        .with("spread", "UpdateAttribute", "")
        .with(name, kind, &format!("properties: {{ {properties} }}"))
        .connect_with("extract", "matched", "spread", "partition_by: id")
        .connect("spread", "success", name);
    kept.iter().fold(flow, |flow, relationship| flow.keep(name, relationship))
}

/// Lines with an id under 100 go to `low`, and the others to `high`.
fn low_and_high(low: &str, high: &str) -> Flow {
    Flow::of_lines()
        .with("side", "RouteOnAttribute", r#"dynamic: { low: "${id:lt(100)}" }"#)
        .connect_with("extract", "matched", "side", "partition_by: id")
        .connect("side", "low", low)
        .connect("side", "unmatched", high)
}

fn detect_duplicate_passes_one_of_each_key_and_remembers(backend: Backend) {
    let kept = ["duplicate", "non-duplicate", "failure"];
    let mut rig =
        Rig::start(backend, spread_to("seen", "DetectDuplicate", r#"Cache Entry Identifier: "${key}""#, &kept));
    rig.put("in/a", lines(0..40, 5));
    rig.await_listed("seen-duplicate", 35);
    let firsts = rig.await_listed("seen-non-duplicate", 5);
    assert_eq!(sorted(firsts.iter().map(|flowfile| attribute(flowfile, "key"))), ["k0", "k1", "k2", "k3", "k4"]);
    rig.await_status("the commits", |status| status.taken("seen") == 40 && status.queued_in_all() == 40);
    rig.crash();
    rig.put("in/b", lines(40..45, 5));
    rig.await_listed("seen-duplicate", 40);
    rig.await_listed("seen-non-duplicate", 5);
}

fn state_is_shown_and_cleared(backend: Backend) {
    let settings = r#"properties: { Store State: Store state locally, Stateful Variables Initial Value: 0 },
        dynamic: { n: "${getStateValue('n'):plus(1)}" }, terminate: [set state fail]"#;
    let flow = Flow::of_lines().with("count", "UpdateAttribute", settings).connect("extract", "matched", "count");
    let rig = Rig::start(backend, flow.keep("count", "success"));
    let state = || rig.order("state show test/count --json").json();
    rig.put("in/a", lines(0..3, 1));
    rig.await_sent("count", "success", 3);
    rig.client("state clear test/count").expect_code(1).expect_words(&["stop it"]);
    rig.order("stop test/count");
    assert_eq!(state(), serde_json::json!([{ "partition": 0, "key": "n", "value": "3" }]));
    rig.order("state clear test/count");
    assert_eq!(state(), serde_json::json!([]));
    rig.order("start test/count");
    rig.put("in/b", lines(3..4, 1));
    assert_eq!(attribute(&rig.await_listed("count-success", 4)[3], "n"), "1");
}

fn waiting(expiration: &str) -> Flow {
    let signal = r#"Release Signal Identifier: "${key}""#;
    low_and_high("wait", "notify")
        .with("wait", "Wait", &format!("properties: {{ {signal}, Expiration Duration: {expiration} }}"))
        .with("notify", "Notify", &format!("properties: {{ {signal} }}, terminate: [success]"))
        .connect("wait", "wait", "wait")
        .keep("wait", "success")
        .keep("wait", "expired")
        .keep("wait", "failure")
        .keep("notify", "failure")
}

fn wait_holds_a_flowfile_until_notify(backend: Backend) {
    let rig = Rig::start(backend, waiting("10 min"));
    rig.put("in/waiters", lines(0..10, 10));
    rig.await_sent("side", "low", 10);
    rig.put("in/some", lines(100..104, 10));
    assert_eq!(ids(&rig.await_listed("wait-success", 4)), [0, 1, 2, 3]);
    rig.put("in/rest", lines(104..110, 10));
    assert_eq!(ids(&rig.await_listed("wait-success", 10)), Vec::from_iter(0..10));
}

fn wait_gives_up_after_its_expiration(backend: Backend) {
    let rig = Rig::start(backend, waiting("1 sec"));
    rig.put("in/waiters", lines(0..2, 2));
    assert_eq!(ids(&rig.await_listed("wait-expired", 2)), [0, 1]);
}

fn wait_can_keep_flowfiles_upstream(backend: Backend) {
    let properties = r#"Release Signal Identifier: "${key}", Wait Mode: keep, Expiration Duration: 1 sec"#;
    let rig = Rig::start(backend, spread_to("wait", "Wait", properties, &["success", "expired", "failure"]));
    let started = Instant::now();
    rig.put("in/waiters", lines(0..4, 2));
    assert_eq!(ids(&rig.await_listed("wait-expired", 4)), [0, 1, 2, 3]);
    assert!(started.elapsed() >= Duration::from_secs(1));
}

fn enforce_order_restores_the_order(backend: Backend) {
    let recorder = Recorder::start();
    let properties = r#"Group Identifier: "${key}", Order Attribute: id"#;
    let flow = spread_to("order", "EnforceOrder", properties, &["failure", "overtook", "skipped"])
        .with_call(&format!("{}/${{id}}", recorder.url()))
        .set("call", "concurrency: 1")
        .connect("order", "wait", "order")
        .connect_with("order", "success", "call", "partition_by: key");
    let rig = Rig::start(backend, flow);
    rig.put("in/late", lines(15..30, 1));
    rig.await_sent("spread", "success", 15);
    rig.put("in/early", lines(0..15, 1));
    assert_eq!(called_ids(&recorder.await_requests(30)), Vec::from_iter(0..30));
}

fn control_rate_holds_for_all_workers_together(backend: Backend) {
    let properties = "Rate Control Criteria: flowfile count, Maximum Rate: 10, Time Duration: 1 sec";
    let rig = Rig::start(backend, spread_to("rate", "ControlRate", properties, &["success", "failure"]));
    let started = Instant::now();
    rig.put("in/a", lines(0..60, 1));
    rig.await_sent("rate", "success", 60);
    assert!(started.elapsed() >= Duration::from_millis(4500), "60 passed in {:?}", started.elapsed());
}

fn retry_flowfile_counts_its_laps(backend: Backend) {
    let properties = "Maximum Retries: 3, Penalize Retries: false";
    let flow = spread_to("retry", "RetryFlowFile", properties, &["retries_exceeded", "failure"]);
    let rig = Rig::start(backend, flow.connect("retry", "retry", "retry"));
    rig.put("in/a", lines(0..5, 1));
    assert_eq!(ids(&rig.await_listed("retry-retries_exceeded", 5)), [0, 1, 2, 3, 4]);
    rig.await_sent("retry", "retry", 15);
}

fn distribute_load_shares_evenly(backend: Backend) {
    let rig = Rig::start(backend, spread_to("deal", "DistributeLoad", "Number of Relationships: 3", &["1", "2", "3"]));
    rig.put("in/a", lines(0..300, 1));
    let status = rig.await_status("all to be dealt", |status| status.taken("deal") == 300);
    for relationship in ["1", "2", "3"] {
        assert!((95..=105).contains(&status.sent("deal", relationship)), "{}", status.0);
    }
}

fn the_map_cache_gives_back_what_was_put(backend: Backend) {
    let entry = r#"Cache Entry Identifier: "${key}""#;
    let fetch = format!("properties: {{ {entry}, Put Cache Value In Attribute: cached }}");
    let flow = low_and_high("put", "fetch")
        .with("put", "PutDistributedMapCache", &format!("properties: {{ {entry} }}, terminate: [success]"))
        .with("fetch", "FetchDistributedMapCache", &fetch)
        .keep("put", "failure")
        .keep("fetch", "success")
        .keep("fetch", "not-found")
        .keep("fetch", "failure");
    let rig = Rig::start(backend, flow);
    rig.put("in/entries", lines(0..8, 10));
    rig.await_sent("put", "success", 8);
    rig.put("in/questions", lines(100..110, 10));
    assert_eq!(ids(&rig.await_listed("fetch-not-found", 2)), [108, 109]);
    for found in rig.await_listed("fetch-success", 8) {
        let id = attribute(&found, "id").parse::<u64>().unwrap() - 100;
        assert_eq!(attribute(&found, "cached"), lines(id..id + 1, 10).trim_end());
    }
}

#[test]
fn control_rate_lets_the_first_period_go_at_once() {
    let properties = "Rate Control Criteria: flowfile count, Maximum Rate: 2, Time Duration: 1 hour";
    let rig = Rig::start(Backend::Embedded, spread_to("rate", "ControlRate", properties, &["success", "failure"]));
    rig.put("in/a", lines(0..6, 1));
    rig.await_listed("rate-success", 2);
}

#[test]
fn distribute_load_overflows_past_a_full_relationship() {
    let flow =
        spread_to("deal", "DistributeLoad", "Number of Relationships: 2, Distribution Strategy: overflow", &["2"])
            .with("stuck", "UpdateAttribute", "state: stopped, terminate: [success]")
            .connect_with("deal", "1", "stuck", "back_pressure: { count: 4 }");
    let rig = Rig::start(Backend::Embedded, flow);
    rig.put("in/a", lines(0..4, 1));
    rig.await_sent("deal", "1", 4);
    rig.put("in/b", lines(4..8, 1));
    assert_eq!(ids(&rig.await_listed("deal-2", 4)), [4, 5, 6, 7]);
}

#[test]
fn enforce_order_holds_across_two_inputs() {
    let recorder = Recorder::start();
    let properties =
        "properties: { Group Identifier: all, Order Attribute: id }, terminate: [failure, overtook, skipped]";
    let flow = Flow::of_lines()
        .with("side", "RouteOnAttribute", r#"dynamic: { third: "${id:mod(3):equals(2)}" }"#)
        .with("order", "EnforceOrder", properties)
        .with_call(&format!("{}/${{id}}", recorder.url()))
        .set("call", "concurrency: 1")
        .connect("extract", "matched", "side")
        .connect_with("side", "third", "order", "name: thirds")
        .connect_with("side", "unmatched", "order", "name: others")
        .connect("order", "success", "call");
    let rig = Rig::start(Backend::Embedded, flow);
    rig.put("in/late", lines(1..9, 1));
    rig.await_sent("side", "unmatched", 5);
    rig.put("in/first", lines(0..1, 1));
    assert_eq!(called_ids(&recorder.await_requests(9)), Vec::from_iter(0..9));
}
