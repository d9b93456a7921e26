//! Secrets in flows: they reach the outside world, and nothing else.

use std::{fs, path::Path};

use flumen_tests::{
    cluster::Cluster,
    flow::Flow,
    http::{Answer, Recorder},
    on_both_backends,
    rig::{Backend, Rig},
    site::Site,
};

on_both_backends!(secrets_are_sent_and_neither_stored_nor_shown);

const GIVEN: &str = "--param pin=hunter-given";

fn flow(url: &str, header: &str) -> Flow {
    let headers = format!(
        r#"dynamic: {{ X-Api-Key: {header}, X-Token: "t #{{pin}}", X-Secret: "${{literal('hunter-literal'):toUpper()}}" }}"#
    );
    let url = url.replace("://", "://me:hunter-url@") + "/?api_key=hunter-query";
    Flow::of_files()
        .section("parameters", "pin: ")
        .with_call(&url)
        .set("call", &headers)
        .connect("read", "success", "call")
}

fn assert_not_stored(path: &Path) {
    for entry in fs::read_dir(path).into_iter().flatten().flatten() {
        let bytes = fs::read(entry.path()).unwrap_or_default();
        assert!(!bytes.windows(7).any(|part| part == b"hunter-"), "{} holds a secret", entry.path().display());
        assert_not_stored(&entry.path());
    }
}

/// Feeds the flow its `count`th file, and checks what the server is sent.
fn assert_sends(site: &Site, server: &Recorder, count: usize, key: &str) {
    site.put(&format!("in/{count}"), "x");
    let request = server.await_requests(count).pop().unwrap();
    let headers = ["x-api-key", "x-token", "x-secret"].map(|name| request.headers[name].to_str().unwrap());
    assert_eq!(headers, [key, "t hunter-given", "HUNTER-LITERAL"]);
    assert_eq!(request.headers["authorization"], "Basic bWU6aHVudGVyLXVybA==");
}

fn secrets_are_sent_and_neither_stored_nor_shown(backend: Backend) {
    let server = Recorder::answering(|_| Answer { status: 404.try_into().unwrap(), ..Answer::default() });
    let mut rig = Rig::start_with(backend, flow(server.url(), "hunter-one"), GIVEN);
    assert_sends(&rig, &server, 1, "hunter-one");
    let again = rig.try_deploy(flow(server.url(), "hunter-one"), &format!("{GIVEN} --json"));
    assert_eq!(again.expect_code(0).json()["unchanged"], true);
    rig.order("diff test --file flow.yaml").expect_words(&["no difference"]);
    rig.try_deploy(flow(server.url(), "hunter-two"), GIVEN).expect_code(0);
    assert_sends(&rig, &server, 2, "hunter-two");
    rig.order("rollback test");
    assert_sends(&rig, &server, 3, "hunter-one");
    let exported = rig.order("export test 2 --json").json();
    let (text, pin) =
        (exported["files"]["flow.yaml"].as_str().unwrap(), exported["parameters"]["pin"].as_str().unwrap());
    rig.try_deploy(text, &format!("--param pin={pin}")).expect_code(0);
    assert_sends(&rig, &server, 4, "hunter-two");
    rig.await_queued("call-No-Retry", 4);

    let invalid = flow(server.url(), "hunter-one").set("call", "concurrency: none");
    let mut shown = rig.try_deploy(invalid, GIVEN).expect_code(2).text();
    shown += &rig.flumen(&format!("check flow.yaml {GIVEN}")).expect_code(2).text();
    rig.try_deploy(flow(&format!("http://127.0.0.1:{}", flumen_tests::net::free_port()), "hunter-one"), GIVEN)
        .expect_code(0);
    rig.put("in/unreachable", "x");
    rig.await_queued("call-Failure", 1);
    for command in [
        "export test",
        "history test",
        "diff test 1 2",
        "status",
        "queue list test/call-Failure",
        "queue list test/call-No-Retry",
    ] {
        shown += &rig.order(&format!("{command} --json")).text();
    }
    shown.extend(rig.processes().iter().map(|process| process.log()));
    assert!(!shown.contains("hunter-"), "{shown}");
    assert_not_stored(&rig.path(if backend == Backend::Embedded { "data" } else { "store" }));
}

#[test]
fn a_clusters_secrets_need_no_coordinator_and_survive_a_new_key() {
    let (server, mut cluster) = (Recorder::start(), Cluster::start(0));
    cluster.try_deploy(flow(server.url(), "hunter-one"), GIVEN).expect_code(0);
    cluster.kill_coordinator();
    cluster.add_worker("");
    assert_sends(&cluster, &server, 1, "hunter-one");
    cluster.retire_worker(0);

    let token = cluster.environment[0].1.clone();
    cluster.start_coordinator(&format!("--secret-key new --previous-secret-key {token}"));
    cluster.add_worker("");
    cluster.await_status("the worker to lack the key", |status| status.0.to_string().contains("FLUMEN_SECRET_KEY"));
    cluster.retire_worker(0);
    cluster.add_worker("--secret-key new");
    assert_sends(&cluster, &server, 2, "hunter-one");
}

#[test]
fn another_installation_refuses_an_export() {
    let rig = Rig::start_with(Backend::Embedded, flow("http://127.0.0.1:1", "hunter-one"), GIVEN);
    let other = Rig::start(Backend::Embedded, Flow::of_files().keep("read", "success"));
    other.try_deploy(rig.order("export test").stdout, GIVEN).expect_code(2).expect_words(&["another installation"]);
}
