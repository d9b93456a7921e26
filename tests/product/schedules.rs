//! Intervals, cron, and firing by hand.

use std::time::Instant;

use flumen_tests::{
    flow::{Flow, lines},
    on_both_backends,
    rig::{Backend, Rig},
    site::Site,
};

use crate::ids;

on_both_backends!(
    an_interval_fires_once_for_all_workers,
    cron_fires_once_for_all_workers,
    run_once_takes_the_first_flowfile,
    run_once_fires_once
);

fn generator(settings: &str) -> Flow {
    Flow::default().with("make", "GenerateFlowFile", settings).set("make", "terminate: [success]")
}

/// A slow machine only makes fewer firings, so this bound holds whatever the load.
fn assert_at_most_once_a_second(backend: Backend, schedule: &str) {
    let rig = Rig::start(backend, generator(&format!("state: stopped, schedule: {{ {schedule} }}")));
    let started = Instant::now();
    rig.order("start test/make");
    let fired = rig.await_status("six firings", |status| status.sent("make", "success") >= 6).sent("make", "success");
    assert!(fired <= started.elapsed().as_secs() + 2, "{fired} firings in {:?}", started.elapsed());
}

fn an_interval_fires_once_for_all_workers(backend: Backend) {
    assert_at_most_once_a_second(backend, "every: 1 sec");
}

fn cron_fires_once_for_all_workers(backend: Backend) {
    assert_at_most_once_a_second(backend, r#"cron: "* * * * * ?", zone: Europe/Berlin, overlap: skip"#);
}

fn run_once_fires_once(backend: Backend) {
    let rig = Rig::start(backend, generator("state: stopped, schedule: { every: 10 millis }"));
    for times in 1..=2 {
        rig.order("run-once test/make");
        assert_eq!(rig.await_sent("make", "success", times).state("make"), "stopped");
    }
}

fn run_once_takes_the_first_flowfile(backend: Backend) {
    let flow = Flow::of_lines()
        .with("tag", "UpdateAttribute", "state: stopped")
        .connect_with("extract", "matched", "tag", "name: waiting")
        .keep("tag", "success");
    let rig = Rig::start(backend, flow);
    rig.client("run-once test/tag").expect_code(1).expect_words(&["no FlowFile waits"]);
    rig.client("run-once test/extract").expect_code(1).expect_words(&["stop it first"]);
    rig.put("in/a", lines(0..5, 1));
    rig.await_queued("waiting", 5);
    rig.order("run-once test/tag");
    rig.await_sent("tag", "success", 1);
    rig.order("run-once test");
    assert_eq!(ids(&rig.await_listed("tag-success", 2)), [0, 1]);
    assert_eq!(ids(&rig.await_listed("waiting", 3)), [2, 3, 4]);
    assert_eq!(rig.status().state("tag"), "stopped");
}

#[test]
fn until_idle_fires_a_schedule_once() {
    for schedule in ["every: 1 millis", r#"cron: "0 0 2 1 1 ?""#] {
        let outcome = Site::default().run_until_idle(generator(&format!("schedule: {{ {schedule} }}")));
        assert_eq!(outcome.expect_code(0).json()["processors"]["make"]["out"]["success"], 1, "{schedule}");
    }
}
