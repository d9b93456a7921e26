//! `latency`: one FlowFile at a time over three durable connections.
//!
//! The clock runs from a request to ListenHTTP until InvokeHTTP's request arrives, so Flumen's time also holds two
//! loopback HTTP hops that the baseline does not make.

use std::{sync::mpsc, time::Instant};

use flumen_tests::{
    flow::Flow,
    http::{Answer, Recorder, post},
    net::{free_port, is_listening},
    wait::{PATIENCE, wait_until},
};

use crate::{
    Bench, amqp,
    report::{Series, Target::AtMost, judge, quantile},
};

const SAMPLES: usize = 2000;

pub fn run(bench: &Bench) {
    println!("\nlatency: {SAMPLES} FlowFiles, one at a time, over three durable connections");
    let mut figures = [("median", 0.5), ("p99", 0.99)].map(|(name, fraction)| {
        (fraction, Series::new(format!("three trips, {name}"), "ms"), Series::new(format!("Flumen, {name}"), "ms"))
    });
    for run in 0..bench.runs() {
        let trips = amqp::three_trips(&bench.baseline_amqp_url(), SAMPLES);
        let passes = bench.times_flumen().then(|| pass_flowfiles(bench, run));
        for (fraction, baseline, flumen) in &mut figures {
            baseline.push(quantile(&trips, *fraction));
            passes.iter().for_each(|passes| flumen.push(quantile(passes, *fraction)));
        }
    }
    for (_, baseline, flumen) in figures {
        baseline.print();
        flumen.print();
        judge("  times as long", flumen.over(&baseline), &[AtMost(2.0)]);
    }
}

fn pass_flowfiles(bench: &Bench, run: usize) -> Vec<f64> {
    let (arrivals, arrived) = mpsc::channel();
    let recorder = Recorder::answering(move |request| {
        arrivals.send(request.clone()).expect("a FlowFile is expected");
        Answer::default()
    });
    let port = free_port();
    let flow = Flow::default()
        .with("listen", "ListenHTTP", &format!("singleton: true, properties: {{ Listening Port: {port} }}"))
        .with("first", "UpdateAttribute", "")
        .with("second", "UpdateAttribute", "")
        .with_call(recorder.url())
        .connect_with("listen", "success", "first", "durable: true")
        .connect_with("first", "success", "second", "durable: true")
        .connect_with("second", "success", "call", "durable: true");
    let cluster = bench.cluster(run, 2);
    cluster.deploy(flow);
    wait_until("ListenHTTP to listen", || is_listening(port));

    let pass = |number: usize| {
        let body = format!("{number:400}");
        let sent = Instant::now();
        assert_eq!(post(port, "contentListener", body.as_str()), Ok(200));
        let request = arrived.recv_timeout(PATIENCE).expect("the FlowFile arrives");
        assert_eq!(request.body, body);
        (request.arrived - sent).as_secs_f64() * 1e3
    };
    (0..SAMPLES).map(pass).collect()
}
