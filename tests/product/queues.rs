//! FlowFiles that wait: penalties, retries, expiry, prioritizers, loops and quarantine.

use std::{
    fs,
    sync::atomic::{AtomicUsize, Ordering},
    time::Duration,
};

use axum::http::StatusCode;
use flumen_tests::{
    flow::{Flow, lines},
    http::{Answer, Recorder},
    on_both_backends,
    rig::{Backend, Rig},
    wait::wait_until,
};

use crate::{attribute, called_ids, ids};

on_both_backends!(
    a_penalty_delays_the_next_attempt,
    retries_back_off_and_come_before_termination,
    a_processor_whose_environment_fails_yields_and_recovers,
    old_flowfiles_expire_with_an_event,
    the_priority_attribute_decides_the_order,
    the_newest_can_go_first,
    the_oldest_can_go_first,
    the_oldest_age_is_known_and_listing_keeps_it,
    a_loop_with_tiny_limits_does_not_deadlock,
    a_poison_flowfile_is_quarantined_alone_and_can_be_released,
    failed_flowfiles_can_be_sent_back,
);

fn failing(times: usize) -> Recorder {
    let calls = AtomicUsize::new(0);
    Recorder::answering(move |_| {
        let fails = calls.fetch_add(1, Ordering::Relaxed) < times;
        Answer { status: if fails { StatusCode::BAD_GATEWAY } else { StatusCode::OK }, ..Answer::default() }
    })
}

fn calling(recorder: &Recorder, settings: &str) -> Flow {
    let call = format!("properties: {{ HTTP URL: \"{}\" }}, {settings}", recorder.url());
    Flow::of_files().with("call", "InvokeHTTP", &call).connect("read", "success", "call")
}

fn a_penalty_delays_the_next_attempt(backend: Backend) {
    let recorder = failing(1);
    let flow = calling(&recorder, "penalty: 2 sec, terminate: [Original, Response, No Retry, Failure]");
    let rig = Rig::start(backend, flow.connect("call", "Retry", "call"));
    rig.put("in/a", "a");
    rig.await_sent("call", "Original", 1);
    let calls = recorder.await_requests(2);
    assert!(calls[1].arrived - calls[0].arrived >= Duration::from_secs(2));
}

fn retries_back_off_and_come_before_termination(backend: Backend) {
    let recorder = failing(usize::MAX);
    let settings = "retry: { relationships: [Retry], attempts: 3, delay: 300 millis, max_backoff: 1 min }, \
                    terminate: [Original, Response, Retry, No Retry, Failure]";
    let rig = Rig::start(backend, calling(&recorder, settings));
    rig.put("in/a", "a");
    rig.await_sent("call", "Retry", 1);
    let calls = recorder.requests_after(0);
    assert_eq!(calls.len(), 4, "the first call, and three retries");
    for (pair, milliseconds) in calls.windows(2).zip([300, 600, 1200]) {
        assert!(pair[1].arrived - pair[0].arrived >= Duration::from_millis(milliseconds), "{calls:?}");
    }
}

fn a_processor_whose_environment_fails_yields_and_recovers(backend: Backend) {
    let flow = Flow::of_files().set("read", "yield: 100 millis").with_sink("sink").connect("read", "success", "sink");
    let rig = Rig::start(backend, flow);
    fs::remove_dir(rig.path("in")).unwrap();
    fs::write(rig.path("in"), "not a folder").unwrap();
    rig.await_status("the error to show", |status| status.0.to_string().to_lowercase().contains("directory"));
    fs::remove_file(rig.path("in")).unwrap();
    rig.put("in/a", "a");
    rig.await_sent("sink", "success", 1);
}

fn old_flowfiles_expire_with_an_event(backend: Backend) {
    let flow = Flow::of_lines().with_sink("sink").set("sink", "state: stopped");
    let rig = Rig::start(backend, flow.connect_with("extract", "matched", "sink", "name: brief, expire_after: 1 sec"));
    rig.put("in/a", lines(0..5, 1));
    wait_until("an event of expiry", || rig.order("events test --json").stdout.to_lowercase().contains("expire"));
    rig.await_queued("brief", 0);
    rig.order("start test/sink");
    assert_eq!(rig.status().taken("sink"), 0);
}

/// Queues three files, one after the other, and gives the order in which their lines are then taken.
fn order_under(backend: Backend, prioritizer: &str) -> Vec<u64> {
    let recorder = Recorder::start();
    let flow = Flow::of_lines()
        .with("rank", "UpdateAttribute", r#"dynamic: { priority: "${id:plus(1):mod(3)}" }"#)
        .with_call(&format!("{}/${{id}}", recorder.url()))
        .set("call", "state: stopped, singleton: true, concurrency: 1")
        .connect("extract", "matched", "rank")
        .connect_with("rank", "success", "call", &format!("name: ranked, prioritizer: {prioritizer}"));
    let rig = Rig::start(backend, flow);
    for id in 0..3 {
        rig.put(&format!("in/{id}"), lines(id..id + 1, 1));
        rig.await_queued("ranked", id + 1);
    }
    rig.order("start test/call");
    called_ids(&recorder.await_requests(3))
}

fn the_priority_attribute_decides_the_order(backend: Backend) {
    assert_eq!(order_under(backend, "priority_attribute"), [2, 0, 1]);
}

fn the_newest_can_go_first(backend: Backend) {
    assert_eq!(order_under(backend, "newest_first"), [2, 1, 0]);
}

fn the_oldest_age_is_known_and_listing_keeps_it(backend: Backend) {
    let rig = Rig::start(backend, Flow::of_files().keep("read", "success"));
    let age = |status: &flumen_tests::site::Status| status.0["connections"]["read-success"]["oldest_age_ms"].as_u64();
    rig.put("in/a", "old");
    rig.await_status("the first to grow old", |status| age(status) >= Some(3000));
    let before_second = std::time::Instant::now();
    rig.put("in/b", "young");
    rig.await_listed("read-success", 2);
    assert!(age(&rig.status()) >= Some(3000));
    rig.order("queue empty test/read-success --where ${filename:equals('a')}");
    let young = age(&rig.status()).expect("an age");
    assert!(u128::from(young) <= before_second.elapsed().as_millis() + 1001, "{young}");
}

fn the_oldest_can_go_first(backend: Backend) {
    assert_eq!(order_under(backend, "oldest_first"), [0, 1, 2]);
}

fn a_loop_with_tiny_limits_does_not_deadlock(backend: Backend) {
    let tiny = "back_pressure: { count: 2 }";
    let flow = Flow::of_lines()
        .with("lap", "UpdateAttribute", r#"dynamic: { lap: "${lap:replaceNull('0'):plus(1)}" }"#)
        .with("laps", "RouteOnAttribute", r#"dynamic: { again: "${lap:lt(5)}" }, terminate: [unmatched]"#)
        .connect_with("extract", "matched", "lap", tiny)
        .connect_with("lap", "success", "laps", tiny)
        .connect_with("laps", "again", "lap", tiny);
    let rig = Rig::start(backend, flow);
    (0..10).for_each(|file| rig.put(&format!("in/{file}"), lines(0..20, 1)));
    rig.await_sent("laps", "unmatched", 200);
    rig.await_sent("laps", "again", 800);
}

/// UpdateAttribute has no `failure`, so a FlowFile on which its expression fails has nowhere else to go.
fn a_poison_flowfile_is_quarantined_alone_and_can_be_released(backend: Backend) {
    let flow = |offset: u8| {
        let share =
            format!("penalty: 50 millis, dynamic: {{ share: \"${{literal(6):divide(${{id:plus({offset})}})}}\" }}");
        let flow = Flow::of_lines().with("share", "UpdateAttribute", &share).connect("extract", "matched", "share");
        flow.keep("share", "success")
    };
    let rig = Rig::start(backend, flow(0));
    rig.put("in/a", lines(0..4, 1));
    assert_eq!(ids(&rig.await_listed("share-success", 3)), [1, 2, 3]);
    let poison = rig.await_listed("quarantine", 1);
    assert_eq!((ids(&poison), attribute(&poison[0], "error.component")), (vec![0], "share"));
    assert_eq!(attribute(&poison[0], "error.attempts"), "2", "it is penalized first");
    rig.deploy(flow(1));
    rig.order("queue retry test/quarantine");
    assert_eq!(ids(&rig.await_listed("share-success", 4)), [0, 1, 2, 3]);
    rig.await_listed("quarantine", 0);
}

fn failed_flowfiles_can_be_sent_back(backend: Backend) {
    let flow = Flow::of_files().with_write().set("write", "penalty: 50 millis").connect("read", "success", "write");
    let rig = Rig::start(backend, flow);
    rig.put("out/a", "in the way");
    rig.put("in/a", "wanted");
    assert_eq!(attribute(&rig.await_listed("write-failure", 1)[0], "error.attempts"), "1");
    fs::remove_file(rig.path("out/a")).unwrap();
    rig.order("queue retry test/write-failure");
    rig.await_sent("write", "success", 1);
    assert_eq!(rig.texts("out"), ["wanted"]);
}
