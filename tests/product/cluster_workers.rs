//! Workers that come and go, where work is placed, and what coordinators are needed for.

use std::{collections::BTreeMap, time::Duration};

use flumen_tests::{
    cluster::Cluster,
    flow::{Flow, lines},
    http::Recorder,
    net::free_port,
    scenarios,
    wait::wait_until,
};

use crate::{called_ids, sorted};

const SLOW: Duration = Duration::from_millis(50);

fn calls(recorder: &Recorder, processor: &str, connection: &str) -> Flow {
    Flow::of_lines().with_call(&format!("{}/${{id}}/${{key}}", recorder.url())).set("call", processor).connect_with(
        "extract",
        "matched",
        "call",
        &format!("name: calls, {connection}"),
    )
}

#[track_caller]
fn assert_each_called_once(cluster: &Cluster, recorder: &Recorder, count: u64) {
    recorder.await_requests(count as usize);
    cluster.await_status("empty queues", |status| status.queued_in_all() == 0);
    assert_eq!(sorted(called_ids(&recorder.requests_after(0))), Vec::from_iter(0..count));
}

#[test]
fn slow_calls_spread_over_all_workers_within_their_concurrency() {
    let (recorder, cluster) = (Recorder::slow(SLOW * 4), Cluster::start(3));
    cluster.deploy_to_all(calls(&recorder, "concurrency: 2", "durable: false"));
    cluster.put("in/a", lines(0..150, 1));
    assert_each_called_once(&cluster, &recorder, 150);
    assert!((5..=6).contains(&recorder.most_in_flight()), "{} calls at once", recorder.most_in_flight());
    cluster.await_status("every worker's count", |status| status.taken_by_workers().iter().all(|taken| *taken > 0));
}

#[test]
fn a_singleton_runs_once_in_the_whole_cluster() {
    let (recorder, cluster) = (Recorder::slow(SLOW), Cluster::start(3));
    cluster.deploy_to_all(calls(&recorder, "singleton: true, concurrency: 1", "durable: true"));
    (0..6).for_each(|file| cluster.put(&format!("in/{file}"), lines(file * 10..file * 10 + 10, 1)));
    assert_each_called_once(&cluster, &recorder, 60);
    assert_eq!(recorder.most_in_flight(), 1);
}

#[test]
fn joining_and_leaving_under_load_repeat_nothing() {
    let (recorder, mut cluster) = (Recorder::slow(SLOW), Cluster::start(1));
    cluster.deploy(calls(&recorder, "concurrency: 2", "durable: false"));
    cluster.put("in/a", lines(0..300, 1));
    recorder.await_requests(10);
    cluster.add_worker("");
    cluster.await_workers();
    cluster.retire_worker(0);
    assert_each_called_once(&cluster, &recorder, 300);
}

#[test]
fn sigterm_hands_back_what_has_not_begun() {
    let (recorder, mut cluster) = (Recorder::slow(SLOW * 4), Cluster::start(1));
    cluster.deploy(calls(&recorder, "concurrency: 2", "durable: false"));
    cluster.put("in/a", lines(0..100, 1));
    recorder.await_requests(2);
    cluster.retire_worker(0);
    assert!(recorder.count() < 50, "the worker made {} calls before it left", recorder.count());
    (0..3).for_each(|_| cluster.add_worker(""));
    assert_each_called_once(&cluster, &recorder, 100);
}

#[test]
fn each_key_keeps_its_order_through_a_rebalance() {
    let (recorder, mut cluster) = (Recorder::slow(SLOW / 2), Cluster::start(2));
    cluster.deploy_to_all(calls(&recorder, "concurrency: 2", "partition_by: key"));
    cluster.put("in/a", lines(0..600, 8));
    recorder.await_requests(50);
    cluster.add_worker("");
    recorder.await_requests(200);
    cluster.retire_worker(0);
    assert_each_called_once(&cluster, &recorder, 600);

    let mut by_key = BTreeMap::<_, Vec<_>>::new();
    for request in recorder.requests_after(0) {
        by_key.entry(request.segment(1).to_owned()).or_default().push(request.number(0));
    }
    assert!(by_key.values().all(|ids| ids.is_sorted()), "{by_key:?}");
}

#[test]
fn a_placed_processor_waits_for_a_worker_with_its_label() {
    let mut cluster = Cluster::start(1);
    let flow = Flow::of_lines().with_sink("sink").set("sink", "placement: { zone: dmz }");
    cluster.deploy(flow.connect_with("extract", "matched", "sink", "name: waiting"));
    cluster.add_worker("--label zone=inside");
    cluster.await_workers();
    cluster.put("in/a", lines(0..10, 1));
    cluster.await_listed("waiting", 10);
    assert_eq!(cluster.status().taken("sink"), 0);
    cluster.add_worker("--label zone=dmz");
    cluster.await_sent("sink", "success", 10);
}

#[test]
fn the_source_and_the_partitions_of_a_killed_worker_move() {
    // It fails unless a line of every key passes after each kill.
    scenarios::fail_over(2);
}

#[test]
fn workers_go_on_and_fail_over_without_a_coordinator() {
    let (recorder, mut cluster) = (Recorder::start(), Cluster::start(1));
    let flow = Flow::default().with("make", "GenerateFlowFile", "singleton: true, schedule: { every: 100 millis }");
    cluster.deploy(flow.with_call(recorder.url()).connect("make", "success", "call"));
    recorder.await_requests(1);
    cluster.kill_coordinator();
    cluster.kill_worker(0);
    cluster.add_worker("");
    recorder.await_requests(recorder.count() + 20);
}

#[test]
fn coordinators_are_interchangeable() {
    let (recorder, mut cluster) = (Recorder::start(), Cluster::start(1));
    let port = free_port();
    let _second = cluster.spawn_coordinator(port, "");
    cluster.deploy(calls(&recorder, "state: stopped", "durable: true"));
    cluster.put("in/a", lines(0..10, 1));
    cluster.await_queued("calls", 10);
    cluster.kill_coordinator();
    cluster.site.server_url = format!("http://127.0.0.1:{port}");
    cluster.await_queued("calls", 10);
    cluster.order("start test/call");
    assert_each_called_once(&cluster, &recorder, 10);
}

#[test]
fn a_flooded_flow_does_not_starve_another() {
    let flooded = Recorder::slow(SLOW);
    let cluster = Cluster::start(1);
    let flood = Flow::default()
        .with("make", "GenerateFlowFile", "schedule: { every: 1 millis }, properties: { Batch Size: 1000 }")
        .with("busy", "UpdateAttribute", r#"dynamic: { work: "${uuid:hash('SHA-256')}" }, terminate: [success]"#)
        .with("more", "GenerateFlowFile", "schedule: { every: 1 millis }, properties: { Batch Size: 100 }")
        .with_call(flooded.url())
        .connect_with("make", "success", "busy", "durable: true")
        .connect("more", "success", "call");
    cluster.try_deploy(flood, "--name flood").expect_code(0);
    wait_until("the flood", || flooded.count() > 10);

    let recorder = Recorder::start();
    cluster.deploy(calls(&recorder, "concurrency: 1", "durable: true"));
    cluster.put("in/a", lines(0..50, 1));
    assert_each_called_once(&cluster, &recorder, 50);
}
