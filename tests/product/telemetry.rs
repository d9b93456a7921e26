//! Metrics, JSON logs and traces.

use std::{fs::File, process::Command};

use flumen_tests::{
    RUNTIME,
    cluster::Cluster,
    flow::{Flow, lines},
    http::{Recorder, client, get},
    net::{free_port, is_listening},
    process::find_program,
    servers::Jaeger,
    site::Site,
    wait::{wait_for, wait_until},
};
use serde_json::Value;

const TRACE: &str = "1af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "b7ad6b7169203331";

fn metrics_options(port: u16) -> String {
    format!("--metrics-listen 127.0.0.1:{port} --metrics-token scraper")
}

/// Waits for a scrape that holds all these lines, and has promtool check it.
#[track_caller]
fn await_metrics(site: &Site, port: u16, wanted: &[&str]) -> String {
    let text = wait_for("the metrics", || {
        let (_, text) = get(port, "metrics", "scraper")?;
        if wanted.iter().all(|line| text.contains(line)) { Ok(text) } else { Err(text) }
    });
    site.put("metrics.txt", &text);
    let mut promtool = Command::new(find_program(&["promtool"]));
    let checked =
        promtool.args(["check", "metrics"]).stdin(File::open(site.path("metrics.txt")).unwrap()).output().unwrap();
    assert!(checked.status.success(), "{}\n{text}", String::from_utf8_lossy(&checked.stderr));
    text
}

#[test]
fn promtool_passes_the_metrics_of_a_run_which_need_their_token() {
    let (site, port) = (Site::default(), free_port());
    let flow = Flow::of_lines().with_sink("last").set("last", "state: stopped");
    site.put("flow.yaml", flow.connect_with("extract", "matched", "last", r#"name: 'a "b" \c'"#).to_string());
    let _run = site.spawn_run(&metrics_options(port));
    site.put("in/a", lines(0..5, 1));
    let text = await_metrics(
        &site,
        port,
        &[r#"connection="a \"b\" \\c"} 5"#, r#"processor="extract",relationship="matched"} 5"#, r#"le="+Inf"}"#],
    );
    assert!(text.contains("flumen_processor_running{") && text.contains("processor=\"last\"} 0"), "{text}");
    for token in ["", "wrong"] {
        let (status, text) = get(port, "metrics", token).unwrap();
        assert!(status == 401 && !text.contains("flumen_"));
    }
    site.flumen("run flow.yaml --metrics-listen 127.0.0.1:0").expect_code(2).expect_words(&["--metrics-token"]);
}

#[test]
fn promtool_passes_a_clusters_metrics_whose_backlog_is_what_workers_could_take() {
    let (mut cluster, ports) = (Cluster::on_shared_broker(), [free_port(), free_port()]);
    cluster.start_coordinator(&metrics_options(ports[0]));
    cluster.add_worker(&metrics_options(ports[1]));
    let flow = Flow::of_lines().with_sink("last").set("last", "placement: { zone: far }");
    cluster.deploy(flow.connect("extract", "matched", "last").keep("extract", "matched"));
    cluster.put("in/a", lines(0..7, 1));
    let name = cluster.status().0["name"].to_string();
    let backlog = |count| format!("flumen_flow_backlog_flowfiles{{flow={name}}} {count}\n");
    await_metrics(
        &cluster,
        ports[0],
        &[&backlog(7), "connection=\"extract-matched\"} 7", &format!("flumen_flow_workers{{flow={name}}} 1")],
    );
    await_metrics(&cluster, ports[1], &[&format!("flumen_commit_duration_seconds_count{{flow={name}}}")]);
    cluster.order(&format!("stop {}/last", name.trim_matches('"')));
    await_metrics(&cluster, ports[0], &[&backlog(0)]);
}

#[test]
fn every_line_of_a_json_log_is_an_object() {
    let site = Site::default();
    let flow = Flow::of_lines().with(
        "say",
        "LogMessage",
        r#"properties: { Log Message: "a \"b\"\n${id}" }, terminate: [success]"#,
    );
    site.put("flow.yaml", flow.with_sink("unreachable").connect("extract", "matched", "say").to_string());
    site.put("in/a", lines(7..8, 1));
    let messages = |words: &str, code| {
        let log = site.flumen(&format!("{words} --log-format json")).expect_code(code).stderr;
        let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).expect(line)).collect();
        assert!(lines.iter().all(|line| line["time"].is_string() && line["level"].is_string()), "{log}");
        lines.iter().map(|line| line["message"].as_str().unwrap().to_owned()).collect::<String>()
    };
    // A receiver of traces that is down costs only a warning.
    let said = messages(&format!("run flow.yaml --until-idle --otlp-endpoint http://127.0.0.1:{}", free_port()), 0);
    assert!(["a \"b\"", "unreachable", "cannot send traces"].iter().all(|part| said.contains(part)), "{said}");
    assert!(messages("run missing.yaml", 2).contains("missing.yaml"));
}

fn relaying(port: u16, recorder: &Recorder) -> Flow {
    let listen = format!("singleton: true, properties: {{ Listening Port: {port} }}");
    let flow = Flow::default().with("listen", "ListenHTTP", &listen).with_call(recorder.url());
    let flow = flow.with("tag", "UpdateAttribute", "").with("merge", "MergeContent", "terminate: [original]");
    let flow = flow.connect("listen", "success", "tag").connect("tag", "success", "merge");
    flow.connect("merge", "merged", "call").keep("merge", "failure")
}

/// Gives the `traceparent` with which the request comes out of the flow.
fn relayed(port: u16, recorder: &Recorder, traceparent: &str) -> Option<String> {
    let before = recorder.count();
    wait_until("ListenHTTP to accept", || {
        let request =
            client().post(format!("http://127.0.0.1:{port}/contentListener")).header("traceparent", traceparent);
        is_listening(port)
            && RUNTIME.block_on(async { request.send().await }).is_ok_and(|answer| answer.status() == 200)
    });
    recorder.await_requests(before + 1)[before]
        .headers
        .get("traceparent")
        .map(|value| value.to_str().unwrap().to_owned())
}

#[test]
fn traceparent_passes_through_with_tracing_off_or_unsampled() {
    let (receiver, unsampled) = (Recorder::start(), format!("00-{TRACE}-{CALLER}-00"));
    for options in [String::new(), format!("--otlp-endpoint {} --trace-sample 0", receiver.url())] {
        let (site, port, recorder) = (Site::default(), free_port(), Recorder::start());
        site.put("flow.yaml", relaying(port, &recorder).to_string());
        let mut run = site.spawn_run(&options);
        assert_eq!(relayed(port, &recorder, &unsampled), Some(unsampled.clone()));
        assert_eq!(relayed(port, &recorder, "nonsense"), None);
        run.signal(libc::SIGTERM);
        run.finish().expect_code(0);
    }
    assert_eq!(receiver.count(), 0);
}

#[test]
fn a_trace_over_two_workers_of_a_cluster_arrives_in_jaeger() {
    let (jaeger, recorder, port) = (Jaeger::start(), Recorder::start(), free_port());
    let mut cluster = Cluster::start(0);
    for zone in ["near", "far"] {
        cluster.add_worker(&format!("--label zone={zone} --otlp-endpoint {}", jaeger.otlp_endpoint()));
    }
    let flow = relaying(port, &recorder).set("listen", "placement: { zone: near }");
    cluster.deploy_to_all(flow.set("call", "placement: { zone: far }"));
    let sent = relayed(port, &recorder, &format!("00-{TRACE}-{CALLER}-01")).unwrap();

    let spans =
        wait_for("four spans", || Some(jaeger.spans(TRACE)).filter(|spans| spans.len() >= 4).ok_or_else(String::new));
    let tag = |span: &Value, key: &str| {
        span["tags"].as_array().unwrap().iter().find(|tag| tag["key"] == key).unwrap()["value"].clone()
    };
    let chain = ["listen", "tag", "merge", "call"]
        .map(|name| spans.iter().find(|span| tag(span, "flumen.component") == name).expect(name));
    let mut parent = CALLER;
    for span in chain {
        assert_eq!(span["references"][0]["spanID"], parent, "{spans:#?}");
        parent = span["spanID"].as_str().unwrap();
    }
    assert_eq!(sent, format!("00-{TRACE}-{parent}-01"));
    assert_ne!(tag(chain[0], "service.instance.id"), tag(chain[3], "service.instance.id"));
}
