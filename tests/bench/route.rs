//! `route` and `wire`: the route flow on a million orders.

use std::{fs, time::Instant};

use flumen_tests::{files::read_text, site::Site};

use crate::{
    Bench, amqp,
    input::{Input, shared_file},
    report::{
        Series,
        Target::{AtLeast, AtMost},
        judge,
    },
    rsyslog,
};

fn route_flow() -> String {
    read_text(&shared_file("flows/route.yaml"))
}

pub fn embedded(bench: &Bench) {
    println!("\nroute, embedded: {} orders", bench.options.orders);
    let whole = Input::in_files(1, bench.options);
    let mut baseline = Series::new("rsyslog", "s");
    let mut cases = [("1 file", 1), ("100 files", 100)].map(|(name, files)| {
        let input = Input::in_files(files, bench.options);
        (input, Series::new(format!("Flumen, {name}"), "s"), Series::new("  peak memory", "MB"))
    });
    for _ in 0..bench.runs() {
        baseline.push(rsyslog::seconds_to_route(&whole));
        for (input, time, memory) in cases.iter_mut().filter(|_| bench.times_flumen()) {
            let (seconds, megabytes) = run_embedded(input);
            time.push(seconds);
            memory.push(megabytes);
        }
    }
    baseline.print();
    for (_, time, memory) in cases {
        time.print();
        judge("  times as fast", baseline.over(&time), &[AtLeast(4.0), AtLeast(6.0)]);
        judge("  peak memory, MB", memory.median(), &[AtMost(150.0)]);
    }
}

fn run_embedded(input: &Input) -> (f64, f64) {
    let site = Site::default();
    site.put("flow.yaml", route_flow());
    input.stage(&site.path("in"));
    // A child inherits this process's peak memory, which checking the last output has raised.
    fs::write("/proc/self/clear_refs", "5").expect("reset the peak memory");

    let started = Instant::now();
    let outcome = site.spawn_run("--until-idle --json").finish().expect_code(0);
    let seconds = started.elapsed().as_secs_f64();
    input.check(&site.path("out"));
    (seconds, outcome.peak_memory_bytes as f64 / 1e6)
}

pub fn cluster(bench: &Bench) {
    println!("\nroute, cluster: {} orders in 100 files, two workers", bench.options.orders);
    let (whole, input) = (Input::in_files(1, bench.options), Input::in_files(100, bench.options));
    let (mut baseline, mut time) = (Series::new("rsyslog", "s"), Series::new("Flumen", "s"));
    let mut memory = Series::new("  peak memory of a process", "MB");
    for run in 0..bench.runs() {
        baseline.push(rsyslog::seconds_to_route(&whole));
        if bench.times_flumen() {
            let (seconds, megabytes) = run_cluster(bench, run, &input, &route_flow());
            time.push(seconds);
            memory.push(megabytes);
        }
    }
    [&baseline, &time, &memory].into_iter().for_each(Series::print);
    judge("  times as fast", baseline.over(&time), &[AtLeast(2.0), AtLeast(3.0)]);
}

pub fn wire(bench: &Bench) {
    println!("\nwire: {} orders through a durable connection", bench.options.orders);
    let input = Input::in_files(100, bench.options);
    let connection = "from: extract, via: matched, to: route";
    assert!(route_flow().contains(connection), "the route flow no longer has `{connection}`");
    let flow = route_flow().replace(connection, &format!("{connection}, durable: true"));

    let (mut baseline, mut rate) = (Series::new("one message per FlowFile", "/s"), Series::new("Flumen", "/s"));
    let mut in_hundreds = Series::new("  acknowledged 100 at a time", "/s");
    let mut memory = Series::new("  peak memory of a process", "MB");
    for run in 0..bench.runs() {
        baseline.push(amqp::messages_per_second(&bench.baseline_amqp_url(), 1));
        in_hundreds.push(amqp::messages_per_second(&bench.baseline_amqp_url(), 100));
        if bench.times_flumen() {
            let (seconds, megabytes) = run_cluster(bench, run, &input, &flow);
            rate.push(bench.options.orders as f64 / seconds);
            memory.push(megabytes);
        }
    }
    [&baseline, &in_hundreds, &rate, &memory].into_iter().for_each(Series::print);
    judge("  times the FlowFiles per second", rate.over(&baseline), &[AtLeast(30.0)]);
}

fn run_cluster(bench: &Bench, run: usize, input: &Input, flow: &str) -> (f64, f64) {
    let mut cluster = bench.cluster(run, 2);
    cluster.put("flow.yaml", flow);
    input.stage(&cluster.path("in"));

    let started = Instant::now();
    cluster.order("deploy flow.yaml --name test");
    input.await_whole(&cluster.path("out"), false);
    let seconds = started.elapsed().as_secs_f64();

    // An order that came out twice would do so by now.
    cluster.await_status("empty queues", |status| status.queued_in_all() == 0);
    input.check(&cluster.path("out"));
    let peak = cluster.processes().map(|process| process.peak_memory_bytes()).max().expect("it has processes");
    (seconds, peak as f64 / 1e6)
}
