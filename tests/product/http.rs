//! InvokeHTTP and ListenHTTP.

use std::{
    collections::BTreeSet,
    fs,
    sync::atomic::{AtomicBool, Ordering},
    time::Duration,
};

use axum::http::{HeaderMap, HeaderValue, StatusCode, header::RETRY_AFTER};
use flumen_tests::{
    cluster::Cluster,
    flow::{Flow, lines},
    http::{Answer, Recorder, post},
    net::{Proxy, free_port, is_listening},
    on_both_backends,
    rig::{Backend, Rig},
    servers::Broker,
    wait::wait_until,
};

use crate::{attribute, ids};

on_both_backends!(
    each_status_goes_to_its_relationship,
    no_answer_is_a_failure,
    retry_after_is_honoured,
    many_requests_are_in_flight,
    an_answered_request_survives_a_crash,
    a_listener_refuses_under_backpressure,
    a_listener_binds_loopback_only,
);

const PATH: &str = "contentListener";

fn invoking(url: &str) -> Flow {
    let flow = Flow::of_lines().with("call", "InvokeHTTP", &format!("properties: {{ HTTP URL: \"{url}\" }}"));
    let flow = flow.connect("extract", "matched", "call");
    ["Original", "Response", "No Retry", "Failure"].into_iter().fold(flow, |flow, name| flow.keep("call", name))
}

fn each_status_goes_to_its_relationship(backend: Backend) {
    let recorder = Recorder::answering(|request| {
        let status = StatusCode::from_u16(request.number(0) as u16).unwrap();
        Answer { status, body: "answer", ..Answer::default() }
    });
    let flow = invoking(&format!("{}/${{id}}/a%2Fb", recorder.url())).set("call", "penalty: 10 millis");
    let rig = Rig::start(backend, flow.keep("call", "Retry"));
    rig.put("in/a", [200, 201, 400, 404, 429, 500, 503].map(|status| lines(status..status + 1, 1)).concat());
    assert_eq!(ids(&rig.await_listed("call-Original", 2)), [200, 201]);
    assert_eq!(ids(&rig.await_listed("call-No-Retry", 2)), [400, 404]);
    assert_eq!(ids(&rig.await_listed("call-Retry", 3)), [429, 500, 503]);
    for response in rig.await_listed("call-Response", 2) {
        assert_eq!(response["size"], "answer".len());
        assert_eq!(attribute(&response, "invokehttp.status.code"), attribute(&response, "id"));
    }
    assert!(recorder.await_requests(7).iter().all(|request| request.segment(1) == "a%2Fb"));
}

fn no_answer_is_a_failure(backend: Backend) {
    let silent = Proxy::to(free_port());
    silent.cut();
    let flow = invoking(&format!("http://127.0.0.1:{}", silent.port)).set("call", "penalty: 10 millis");
    let rig = Rig::start(backend, flow.keep("call", "Retry"));
    rig.put("in/a", lines(0..1, 1));
    assert_eq!(attribute(&rig.await_listed("call-Failure", 1)[0], "error.component"), "call");
}

fn retry_after_is_honoured(backend: Backend) {
    let refused = AtomicBool::new(false);
    let recorder = Recorder::answering(move |_| {
        if refused.swap(true, Ordering::Relaxed) {
            return Answer::default();
        }
        let headers = HeaderMap::from_iter([(RETRY_AFTER, HeaderValue::from(2))]);
        Answer { status: StatusCode::TOO_MANY_REQUESTS, headers, ..Answer::default() }
    });
    let flow = invoking(recorder.url()).set("call", "penalty: 10 millis").connect("call", "Retry", "call");
    let rig = Rig::start(backend, flow);
    rig.put("in/a", lines(0..1, 1));
    let calls = recorder.await_requests(2);
    assert!(calls[1].arrived - calls[0].arrived >= Duration::from_secs(2));
}

fn many_requests_are_in_flight(backend: Backend) {
    let recorder = Recorder::slow(Duration::from_millis(500));
    let rig = Rig::start(backend, invoking(recorder.url()).set("call", "concurrency: 50").keep("call", "Retry"));
    rig.put("in/a", lines(0..300, 1));
    rig.await_sent("call", "Original", 300);
    assert!(recorder.most_in_flight() >= 40, "{} at once", recorder.most_in_flight());
}

/// A singleton, since the workers of a test share one address.
fn listening(port: u16) -> Flow {
    let listen = format!("singleton: true, properties: {{ Listening Port: {port} }}");
    let flow = Flow::default().with("listen", "ListenHTTP", &listen).with_write().set("write", "state: stopped");
    flow.with("name", "UpdateAttribute", r#"dynamic: { filename: "${uuid}" }"#).connect("name", "success", "write")
}

fn await_accepting(port: u16) {
    wait_until("ListenHTTP to accept", || post(port, PATH, "first") == Ok(200));
}

fn an_answered_request_survives_a_crash(backend: Backend) {
    let port = free_port();
    let mut rig = Rig::start(backend, listening(port).connect("listen", "success", "name"));
    await_accepting(port);
    let bodies = BTreeSet::from_iter((0..30).map(|number| format!("body {number}")));
    bodies.iter().for_each(|body| assert_eq!(post(port, PATH, body.as_str()), Ok(200)));
    rig.crash();
    rig.order("start test/write");
    wait_until("every body", || bodies.is_subset(&rig.texts("out").into_iter().collect()));
}

#[test]
fn a_cluster_does_not_accept_what_its_broker_has_not_stored() {
    let (port, (broker_port, vhost)) = (free_port(), Broker::shared_vhost());
    let proxy = Proxy::to(broker_port);
    let mut cluster = Cluster::on_broker(Broker::url_at(&[proxy.port], vhost)).launch(1, "");
    cluster.deploy(listening(port).connect_with("listen", "success", "name", "durable: true"));
    await_accepting(port);
    proxy.cut();
    // It may be refused or kept waiting. If it is accepted, it must be safe somewhere else.
    let accepted = post(port, PATH, "during the cut") == Ok(200);
    cluster.kill_worker(0);
    proxy.mend();
    cluster.add_worker("");
    cluster.order("start test/write");
    let expected = if accepted { "during the cut" } else { "first" };
    wait_until(expected, || cluster.texts("out").iter().any(|text| text == expected));
}

fn a_listener_refuses_under_backpressure(backend: Backend) {
    let port = free_port();
    let flow = listening(port).set("name", "state: stopped");
    let rig = Rig::start(backend, flow.connect_with("listen", "success", "name", "back_pressure: { count: 3 }"));
    await_accepting(port);
    let mut accepted = 1;
    wait_until("a 503", || {
        let status = post(port, PATH, "more").unwrap();
        accepted += u64::from(status == 200);
        status == 503
    });
    rig.order("start test/name");
    rig.await_sent("name", "success", accepted);
    await_accepting(port);
}

fn a_listener_binds_loopback_only(backend: Backend) {
    const LISTENING: &str = "0A";
    let port = free_port();
    let _rig = Rig::start(backend, listening(port).connect("listen", "success", "name"));
    wait_until("ListenHTTP to listen", || is_listening(port));
    let sockets = fs::read_to_string("/proc/net/tcp").unwrap();
    let on_loopback = format!("0100007F:{port:04X} 00000000:0000 {LISTENING}");
    assert!(sockets.contains(&on_loopback), "port {port} is not bound to 127.0.0.1 alone");
}
