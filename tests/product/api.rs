//! The gRPC API, through clients that know nothing of Flumen but its `.proto` files or its reflection.

use std::{
    env,
    path::{Path, PathBuf},
    process::Command,
};

use flumen_tests::{
    cluster::Cluster,
    flow::Flow,
    on_both_backends,
    process::{Outcome, Process, find_program},
    rig::{Backend, Rig},
    site::Site,
};
use serde_json::{Value, json};

on_both_backends!(grpcurl_drives_a_flow);

fn in_repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(path)
}

/// `target` is a method of `flumen.v1`, or any words of grpcurl's.
fn grpcurl(site: &Site, token: &str, target: &str, requests: &str) -> Outcome {
    let mut command = Command::new(find_program(&["grpcurl"]));
    command.args(["-plaintext", "-H", &format!("authorization: Bearer {token}"), "-d", requests]);
    command.arg(format!("127.0.0.1:{}", site.port));
    command.arg(if target.contains("Service/") { format!("flumen.v1.{target}") } else { target.to_owned() });
    Process::spawn(format!("grpcurl {target}"), &mut command).finish()
}

fn try_call(site: &Site, method: &str, request: Value) -> Outcome {
    grpcurl(site, &site.environment[0].1, method, &request.to_string())
}

#[track_caller]
fn call(site: &Site, method: &str, request: Value) -> Vec<Value> {
    let replies = try_call(site, method, request).expect_code(0).stdout;
    serde_json::Deserializer::from_str(&replies).into_iter().map(Result::unwrap).collect()
}

#[test]
fn the_protos_pass_buf_lint() {
    let mut command = Command::new(find_program(&["buf"]));
    Process::spawn("buf lint", command.arg("lint").current_dir(in_repository("proto/api"))).finish().expect_code(0);
}

fn grpcurl_drives_a_flow(backend: Backend) {
    let rig = Rig::start(backend, Flow::of_files().keep("read", "success"));
    let token = &rig.environment[0].1;
    grpcurl(&rig, token, "list", "").expect_code(0).expect_words(&["flumen.v1.PortService", "grpc.health.v1.Health"]);
    grpcurl(&rig, "wrong", "list", "").expect_words(&["Unauthenticated"]);

    let flow = Flow::default()
        .with("tag", "UpdateAttribute", "state: stopped")
        .connection("name: waiting, from: in, to: tag, back_pressure: { count: 5 }")
        .connection("name: done, from: tag, via: success, to: out");
    let source = json!({ "main": "f", "files": { "f": format!("{flow}inputs: [in]\noutputs: [out]") } });
    assert_eq!(call(&rig, "FlowService/DeployFlow", json!({ "source": source }))[0]["deployment"]["revision"], "2");

    let flowfiles: Vec<_> =
        (0..5).map(|id| json!({ "attributes": { "id": id.to_string() }, "content": "aGk=" })).collect();
    let sending = json!({ "flow": "test", "port": "in", "flowfiles": flowfiles });
    let uuids = call(&rig, "PortService/SendFlowFiles", sending.clone()).remove(0)["uuids"].take();
    rig.await_queued("waiting", 5);
    try_call(&rig, "PortService/SendFlowFiles", sending).expect_words(&["ResourceExhausted", "`waiting` is full"]);
    try_call(&rig, "PortService/SendFlowFiles", json!({ "flow": "test", "port": "out" })).expect_words(&["NotFound"]);

    let (mut paged, mut page_token, mut pages) = (Vec::new(), json!(""), 0);
    while !page_token.is_null() {
        let request =
            json!({ "selection": { "flow": "test", "connection": "waiting" }, "limit": 2, "pageToken": page_token });
        for mut part in call(&rig, "QueueService/ListFlowFiles", request) {
            paged.extend(part["flowfiles"].as_array().into_iter().flatten().map(|flowfile| flowfile["uuid"].clone()));
            page_token = part["nextPageToken"].take();
        }
        pages += 1;
    }
    assert_eq!((json!(paged), pages), (uuids.clone(), 3));

    let one = |index: usize| json!({ "flow": "test", "connection": "waiting", "uuid": uuids[index] });
    assert_eq!(call(&rig, "QueueService/ReadContent", json!({ "selection": one(1) }))[0]["chunk"], "aGk=");
    assert_eq!(call(&rig, "QueueService/DropFlowFiles", json!({ "selection": one(1) }))[0]["count"], "1");
    let moving = json!({ "selection": one(3), "destination": "quarantine" });
    assert_eq!(call(&rig, "QueueService/MoveFlowFiles", moving)[0]["count"], "1");
    call(&rig, "FlowService/ChangeState", json!({ "flow": "test", "change": "STATE_CHANGE_START" }));
    rig.await_queued("done", 3);

    // The second delivery is never acknowledged, so it stays.
    let steps = r#"{"subscribe": {"flow": "test", "port": "out", "limit": 1}} {"acknowledge": 1}"#;
    let uuid = |index: usize| uuids[index].as_str().unwrap();
    grpcurl(&rig, token, "PortService/ReceiveFlowFiles", steps).expect_code(0).expect_words(&[uuid(0), uuid(2)]);
    let left = rig.await_listed("done", 2);
    assert_eq!([&left[0]["uuid"], &left[1]["uuid"]], [uuid(2), uuid(4)]);
}

#[test]
fn a_python_client_drives_a_cluster() {
    let mut cluster = Cluster::start(2);
    let (generated, client) = (cluster.path("generated"), in_repository("examples/python/client.py"));
    let interpreter = env::var_os("TEST_PYTHON").map_or_else(|| find_program(&["python3"]), PathBuf::from);
    let (folder, url, token) = (cluster.path(""), cluster.server_url.clone(), cluster.environment[0].1.clone());
    let python = || {
        let mut command = Command::new(&interpreter);
        let programs = format!("{}:{}", interpreter.with_file_name("").display(), env::var("PATH").unwrap());
        command.current_dir(&folder).env("PATH", programs).env("PYTHONPATH", &generated).env("MYPYPATH", &generated);
        command.env("FLUMEN_SERVER", &url).env("FLUMEN_TOKEN", &token);
        command
    };
    let run = |command: &mut Command| Process::spawn("python", command).finish().expect_code(0).stdout;
    std::fs::create_dir(&generated).unwrap();
    let protos = in_repository("proto/api/flumen/v1").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let outputs = ["python", "grpc_python", "mypy", "mypy_grpc"].map(|kind| format!("--{kind}_out=generated"));
    run(python().args(["-m", "grpc_tools.protoc", "-I"]).arg(in_repository("proto/api")).args(outputs).args(protos));
    run(python().args(["-m", "mypy", "--strict", "--follow-imports=silent"]).arg(&client));

    let order = |words: &str| run(python().arg(&client).args(words.split(' ')));
    assert_eq!(run(python().arg(&client).arg("deploy").arg(client.with_file_name("shout.yaml"))), "1\n");
    let large = "large ".repeat(150_000);
    cluster.put("a", "small");
    cluster.put("b", &large);
    // What was answered is durable, with no worker to take it and the coordinator killed.
    (0..2).for_each(|_| cluster.retire_worker(0));
    assert_eq!(order("send shout in a b").lines().count(), 2);
    cluster.kill_coordinator();
    cluster.start_coordinator("");
    let mut watcher = Process::spawn("watch", python().arg(&client).args(["watch", "shout"]));
    watcher.await_ready(|watcher| watcher.log().contains(r#""port:in": 2"#));
    (0..2).for_each(|_| cluster.add_worker(""));
    watcher.await_ready(|watcher| watcher.log().contains(r#""upper->out": 2"#));

    let received = order("receive shout out 1") + &order("receive shout out 1");
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    let received = received.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let received = crate::sorted(received.map(|one| (text(&one["attributes"]["filename"]), text(&one["content"]))));
    assert!(received == [("a".into(), "SMALL".into()), ("b".into(), large.to_uppercase())]);
    assert_eq!(cluster.order("status shout --json").json()["connections"]["upper->out"]["count"], 0);
}
