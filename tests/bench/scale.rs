//! `scale`: slow calls on one worker, and on eight.

use std::time::{Duration, Instant};

use flumen_tests::{
    flow::{Flow, lines},
    http::Recorder,
};

use crate::{
    Bench,
    report::{Series, Target::AtLeast, judge},
};

const ANSWER_AFTER: Duration = Duration::from_millis(50);
const CONCURRENCY: usize = 4;
/// Ten seconds of work, so that start-up weighs the same on both sides.
const CALLS_PER_WORKER: usize = 800;

pub fn run(bench: &Bench) {
    println!("\nscale: InvokeHTTP with concurrency {CONCURRENCY}, on a server that answers after {ANSWER_AFTER:?}");
    if !bench.times_flumen() {
        return println!("  Its baseline is Flumen itself.");
    }
    let (mut one, mut eight) = (Series::new("1 worker", "/s"), Series::new("8 workers", "/s"));
    for run in 0..bench.runs() {
        one.push(calls_per_second(bench, run * 2, 1));
        eight.push(calls_per_second(bench, run * 2 + 1, 8));
    }
    one.print();
    eight.print();
    judge("  times as much", eight.over(&one), &[AtLeast(7.0)]);
}

fn calls_per_second(bench: &Bench, run: usize, workers: usize) -> f64 {
    let calls = workers * CALLS_PER_WORKER;
    let recorder = Recorder::slow(ANSWER_AFTER);
    let flow = Flow::of_lines()
        .with_call(&format!("{}/${{id}}", recorder.url()))
        .set("call", &format!("concurrency: {CONCURRENCY}"))
        .connect("extract", "matched", "call");
    let cluster = bench.cluster(run, workers);
    cluster.put("in/calls", lines(0..calls as u64, 1));

    let started = Instant::now();
    cluster.deploy(flow);
    let last_answer = recorder.await_requests(calls)[calls - 1].arrived + ANSWER_AFTER;

    cluster.await_sent("call", "Original", calls as u64);
    let mut ids: Vec<_> = recorder.requests_after(0).iter().map(|request| request.number(0)).collect();
    ids.sort_unstable();
    assert!(ids.into_iter().eq(0..calls as u64), "not every FlowFile made exactly one call");
    assert!(recorder.most_in_flight() <= workers * CONCURRENCY, "more calls were in flight than `concurrency` allows");
    calls as f64 / (last_answer - started).as_secs_f64()
}
