//! `http`: ListenHTTP under wrk, beside a handler that discards the body.

use std::{fs, process::Command};

use axum::{Router, body::Bytes, routing::post};
use flumen_tests::{
    flow::Flow,
    http::Server,
    net::{free_port, is_listening},
    process::{Process, find_program},
    rig::{Backend, Rig},
    scratch_folder,
    site::Site,
    wait::wait_until,
};

use crate::{
    Bench,
    report::{Series, Target::AtLeast, judge},
};

const SCRIPT: &str = r#"
wrk.method = "POST"
wrk.body = string.rep("x", 250)
function done(summary)
  local errors = summary.errors
  local failed = errors.connect + errors.read + errors.write + errors.status + errors.timeout
  io.stderr:write(string.format("%d %d %d", summary.requests, failed, summary.duration))
end
"#;

pub fn run(bench: &Bench) {
    println!("\nhttp: wrk with 256 connections and bodies of 250 bytes");
    let mut baseline = Series::new("axum, discarding", "/s");
    let (mut embedded, mut clustered) = (Series::new("Flumen, embedded", "/s"), Series::new("Flumen, cluster", "/s"));
    for run in 0..bench.runs() {
        let server = Server::start(Router::new().route("/contentListener", post(async |_: Bytes| {})));
        baseline.push(load(&server.url).1);
        if bench.times_flumen() {
            let port = free_port();
            embedded.push(load_flumen(&Rig::start(Backend::Embedded, flow(port)), port));
            let cluster = bench.cluster(run, 1);
            cluster.deploy(flow(port));
            clustered.push(load_flumen(&cluster, port));
        }
    }
    baseline.print();
    for flumen in [embedded, clustered] {
        flumen.print();
        judge("  share of the baseline", flumen.over(&baseline), &[AtLeast(0.5)]);
    }
}

/// The connection is durable, since a FlowFile that ended at once would never have to be stored.
fn flow(port: u16) -> Flow {
    Flow::default()
        .with("listen", "ListenHTTP", &format!("properties: {{ Listening Port: {port} }}"))
        .with_sink("sink")
        .connect_with("listen", "success", "sink", "durable: true")
}

fn load_flumen(site: &Site, port: u16) -> f64 {
    wait_until("ListenHTTP to listen", || is_listening(port));
    let (answered, rate) = load(&format!("http://127.0.0.1:{port}"));
    site.await_status("a FlowFile for each answer", |status| status.sent("sink", "success") >= answered);
    rate
}

/// How many requests were answered with success, and how many a second.
fn load(url: &str) -> (u64, f64) {
    let folder = scratch_folder();
    fs::write(folder.path().join("post.lua"), SCRIPT).expect("write wrk's script");
    let mut command = Command::new(find_program(&["wrk"]));
    command.args(["-t1", "-c256", "-d5s", "-s", "post.lua", &format!("{url}/contentListener")]).current_dir(&folder);
    let outcome = Process::spawn("wrk", &mut command).finish().expect_code(0);
    let figures: Vec<u64> = outcome.stderr.split(' ').flat_map(str::parse).collect();
    let [requests, failed, microseconds] = figures[..] else { panic!("wrk said: {}", outcome.text()) };
    if failed > 0 {
        println!("  {failed} of {requests} requests failed or were refused, and do not count");
    }
    let answered = requests.saturating_sub(failed);
    (answered, answered as f64 / (microseconds as f64 / 1e6))
}
