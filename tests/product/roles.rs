//! Named tokens, what each role may do, and the audit log.

use std::fs;

use flumen_tests::{
    cluster::Cluster,
    files,
    flow::{Flow, lines},
    on_both_backends,
    process::{Outcome, Process},
    rig::{Backend, Rig},
    site::Site,
};

on_both_backends!(each_role_does_its_part_and_changes_are_audited, a_viewer_sees_no_error_text);

fn make_token(site: &Site, role: &str) -> String {
    site.order(&format!("token create the-{role} --role {role}")).stdout.trim().to_owned()
}

fn with_token(site: &Site, token: &str, words: &str) -> Outcome {
    let mut command = site.command(&format!("{words} --server {}", site.server_url));
    Process::spawn(words, command.env("FLUMEN_TOKEN", token)).finish()
}

fn each_role_does_its_part_and_changes_are_audited(backend: Backend) {
    let rig = Rig::start(backend, Flow::of_lines().keep("extract", "matched"));
    rig.put("in/a", lines(0..3, 1));
    rig.await_queued("extract-matched", 3);
    let tokens = ["worker", "viewer", "operator", "editor"].map(|role| make_token(&rig, role));
    let commands = [
        (1, "status test"),
        (1, "export test"),
        (2, "queue list test/extract-matched"),
        (2, "queue show test/extract-matched --content"),
        (2, "state show test/read"),
        (2, "audit"),
        (2, "stop test/read"),
        (2, "queue empty test/extract-matched"),
        (3, "deploy flow.yaml"),
        (3, "token list"),
        (3, "token create more --role viewer"),
    ];
    for (lowest, words) in commands {
        for token in &tokens[..lowest] {
            with_token(&rig, token, words).expect_code(1).expect_words(&["needs the role"]);
        }
        with_token(&rig, &tokens[lowest], words).expect_code(0);
    }
    rig.client("token create more --role editor").expect_code(1).expect_words(&["already"]);
    rig.client("token create ../more --role editor").expect_code(2);
    with_token(&rig, &tokens[1].replace("the-viewer", "the-editor"), "status").expect_code(1).expect_words(&["wrong"]);
    rig.order("token revoke the-operator");
    with_token(&rig, &tokens[2], "status").expect_code(1).expect_words(&["revoked"]);
    rig.client("stop test/nothing").expect_code(1);

    let audit = |words: &str| {
        let entries = rig.order(&format!("audit {words} --json")).json();
        let line = |entry: &serde_json::Value| {
            ["token", "call", "outcome", "details"].map(|key| entry[key].as_str().unwrap()).join(" ")
        };
        Vec::from_iter(entries.as_array().unwrap().iter().map(line))
    };
    let first = if backend == Backend::Embedded { "local" } else { "admin" };
    let expected = [
        "admin ChangeState NotFound stop nothing",
        "the-editor DeployFlow Ok revision 1, unchanged",
        "the-operator DropFlowFiles Ok 3 from extract-matched",
        "the-operator ChangeState Ok stop read",
        &format!("{first} DeployFlow Ok revision 1"),
    ];
    assert_eq!(audit("test"), expected);
    assert_eq!(audit("--limit 2")[1], "admin RevokeToken Ok the-operator");

    let mut kept = rig.order("token list").text().into_bytes();
    for file in files::visible_under(&rig.path(if backend == Backend::Embedded { "data" } else { "store" })) {
        kept.extend(fs::read(file).unwrap_or_default());
    }
    let (kept, secret) = (String::from_utf8_lossy(&kept), tokens[3].trim_start_matches("the-editor."));
    assert!(kept.contains("the-editor") && !kept.contains(secret));
}

fn a_viewer_sees_no_error_text(backend: Backend) {
    let flow = Flow::of_lines()
        .with("parse", "UpdateAttribute", r#"dynamic: { n: "${key:toDate('yyyy')}" }, terminate: [success]"#)
        .connect("extract", "matched", "parse");
    let rig = Rig::start(backend, flow);
    rig.put("in/a", r#"{"id":1,"key":"private"}"#);
    rig.await_status("an error that quotes the attribute", |status| status.0.to_string().contains("private"));
    let seen = with_token(&rig, &make_token(&rig, "viewer"), "status test --json").expect_code(0).stdout;
    assert!(seen.contains("last failed") && !seen.contains("private"), "{seen}");
}

#[test]
fn a_clusters_worker_attaches_with_a_token_until_it_is_revoked() {
    let mut cluster = Cluster::start(0);
    for role in ["viewer", "worker"] {
        let token = make_token(&cluster, role);
        cluster.add_worker(&format!("--token {token}"));
    }
    cluster.workers[0].await_ready(|worker| worker.log().contains("needs the role worker"));
    cluster.workers[1].await_ready(|worker| worker.log().contains("attached to the coordinator"));
    cluster.order("token revoke the-worker");
    cluster.workers[1].await_ready(|worker| worker.log().contains("revoked"));
}
