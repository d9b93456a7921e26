//! The event table, lineage, replay, retention, `tap` and `top`.

use std::collections::HashSet;

use flumen_tests::{
    flow::{Flow, lines},
    on_both_backends,
    process::Process,
    rig::{Backend, Rig},
    site::Site,
    wait::{wait_for, wait_until},
};
use serde_json::{Value, json};

use crate::attribute;

on_both_backends!(
    lineage_crosses_a_split_and_a_merge,
    pages_hold_each_event_once,
    a_replay_goes_through_the_processor_again,
    executions_and_errors_are_listed_but_hidden_from_viewers,
    tap_samples_a_connection_in_memory,
);

fn list(site: &Site, words: &str) -> Vec<Value> {
    site.order(&format!("{words} --json")).json().as_array().unwrap().clone()
}

#[track_caller]
fn await_events(site: &Site, options: &str, count: usize) -> Vec<Value> {
    wait_for(&format!("{count} events with {options}"), || {
        let events = list(site, &format!("events test {options}"));
        if events.len() == count { Ok(events) } else { Err(format!("{} of them: {:?}", events.len(), story(&events))) }
    })
}

fn text<'a>(event: &'a Value, field: &str) -> &'a str {
    event[field].as_str().unwrap()
}

fn story(events: &[Value]) -> Vec<String> {
    events.iter().take(30).map(|event| format!("{} {}", text(event, "component"), text(event, "type"))).collect()
}

fn marking() -> Flow {
    Flow::of_lines()
        .with("mark", "UpdateAttribute", r#"dynamic: { key: "${key}!" }"#)
        .connect_with("extract", "matched", "mark", "name: inside")
        .keep("mark", "success")
}

fn lineage_crosses_a_split_and_a_merge(backend: Backend) {
    let properties =
        "properties: { Minimum Number of Entries: 3, Maximum Number of Entries: 3, Correlation Attribute Name: key }";
    let flow = Flow::of_lines()
        .with("merge", "MergeContent", &format!("{properties}, terminate: [original, failure]"))
        .connect("extract", "matched", "merge")
        .with_write()
        .with("name", "UpdateAttribute", r#"dynamic: { filename: "${key}" }"#)
        .connect("merge", "merged", "name")
        .connect("name", "success", "write");
    let rig = Rig::start(backend, flow);
    rig.put("in/a", lines(0..6, 2));
    await_events(&rig, "--component write --type dropped", 2);
    await_events(&rig, "--component merge --type dropped", 6);
    await_events(&rig, "--component split --type dropped", 1);
    await_events(&rig, "--type created", 1);
    let extracted = await_events(&rig, "--attr id=4 --attr filename=a --component extract", 1).remove(0);
    assert_eq!((attribute(&extracted, "key"), &extracted["attributes_before"]["id"]), ("k0", &Value::Null));
    assert_eq!((&extracted["attributes_before"]["filename"], &extracted["incomplete"]), (&json!("a"), &json!(false)));

    let lineage = list(&rig, &format!("lineage test {}", text(&extracted, "uuid")));
    let told = story(&lineage);
    let at = |step: &str| told.iter().position(|told| told == step).unwrap_or_else(|| panic!("no {step} in {told:?}"));
    let steps = [
        "read created",
        "split forked",
        "extract changed",
        "merge joined",
        "name changed",
        "write sent",
        "write dropped",
    ];
    assert!(steps.map(at).is_sorted(), "{told:?}");
    assert_eq!(lineage.iter().map(|event| text(event, "uuid")).collect::<HashSet<_>>().len(), 3);
    let joined = &lineage[at("merge joined")];
    let content = rig.order(&format!("events test {} --content", text(joined, "id"))).stdout;
    assert!(rig.texts("out").contains(&content) && content.contains(r#""id":4"#), "{content}");

    let upwards = list(&rig, &format!("lineage test {}", text(joined, "uuid")));
    let members = upwards.iter().filter(|event| event["component"] == "extract").map(|event| attribute(event, "id"));
    assert_eq!(crate::sorted(members), ["0", "2", "4"]);
    rig.order(&format!("lineage test {} --limit 1", text(joined, "uuid"))).expect_words(&["more ancestors"]);
    rig.client("lineage test 00000000-0000-8000-8000-000000000000").expect_code(1).expect_words(&["no event names"]);
    rig.client("events test --uuid nonsense").expect_code(2).expect_words(&["not a uuid"]);
}

fn pages_hold_each_event_once(backend: Backend) {
    let rig = Rig::start(backend, marking());
    rig.put("in/a", lines(0..50, 2));
    let all = await_events(&rig, "--component mark", 50);
    let (mut seen, mut page) = (Vec::new(), String::new());
    loop {
        let outcome = rig.order(&format!("events test --attr key=k1! --limit 7 --json {page}"));
        seen.extend(outcome.json().as_array().unwrap().clone());
        let Some(at) = outcome.stderr.find("--page ") else { break };
        page = outcome.stderr[at..].trim().to_owned();
    }
    assert_eq!(crate::ids(&seen), (1..50).step_by(2).collect::<Vec<_>>());
    assert_eq!(story(&list(&rig, "events test --attr key=k1 --attr id=7")), ["extract changed"]);
    let first = text(&all[0], "time");
    assert_eq!(list(&rig, &format!("events test --component mark --since {first}")).len(), 50);
    assert_eq!(list(&rig, &format!("events test --component mark --until {first}")).len(), 0);
    assert_eq!(list(&rig, "events test --since 2999-01-01T00:00:00Z").len(), 0);
}

fn a_replay_goes_through_the_processor_again(backend: Backend) {
    let rig = Rig::start(backend, marking());
    // Large enough to be stored, so that its lines are ranges of a blob that no FlowFile needs any more.
    rig.put("in/a", lines(0..15_000, 2));
    rig.await_sent("mark", "success", 15_000);
    rig.order("queue empty test/mark-success");
    let marked = await_events(&rig, "--attr id=12345 --component mark", 1).remove(0);
    rig.order(&format!("events test {}", text(&marked, "id"))).expect_words(&["- key: k1", "+ key: k1!"]);
    let copy = rig.order(&format!("replay test {} --json", text(&marked, "id"))).json();
    assert_eq!(copy["connection"], "inside");
    let arrived = rig.await_listed("mark-success", 1).remove(0);
    assert_eq!((&arrived["uuid"], attribute(&arrived, "key")), (&copy["uuid"], "k1!"));
    assert_eq!(rig.order("queue show test/mark-success --content").stdout, r#"{"id":12345,"key":"k1"}"#);
    let lineage = list(&rig, &format!("lineage test {}", text(&marked, "uuid")));
    assert!(story(&lineage).contains(&"inside replayed".to_owned()), "{lineage:?}");
}

fn executions_and_errors_are_listed_but_hidden_from_viewers(backend: Backend) {
    let rig = Rig::start(backend, marking());
    rig.put("in/a", lines(0..2, 1) + "not json\n");
    let executed = await_events(&rig, "--component extract --type executed", 1);
    assert_eq!(executed[0]["execution"], json!({ "in": 3, "out": 3, "failed": 1 }));
    let error = await_events(&rig, "--component extract --type error", 1).remove(0);
    let routed = await_events(&rig, "--component extract --type routed", 1).remove(0);
    assert_eq!(
        (text(&routed, "relationship"), attribute(&routed, "error.message")),
        ("failure", text(&error, "details"))
    );

    let token = rig.order("token create eye --role viewer").stdout.trim().to_owned();
    let as_viewer = |words: &str| {
        let mut command = rig.command(&format!("{words} --json --server {}", rig.server_url));
        Process::spawn(words, command.env("FLUMEN_TOKEN", &token)).finish()
    };
    let (id, uuid) = (text(&routed, "id"), text(&routed, "uuid"));
    for words in ["events test".to_owned(), format!("events test {id}"), format!("lineage test {uuid}")] {
        let shown = as_viewer(&words).expect_code(0).stdout;
        let quoted = error["details"].to_string();
        assert!(shown.contains(uuid) && !shown.contains("filename") && !shown.contains(&quoted), "{shown}");
    }
    for words in [
        "events test --attr id=1",
        &format!("events test {id} --content"),
        &format!("replay test {id}"),
        "tap test/inside",
    ] {
        as_viewer(words).expect_code(1).expect_words(&["role operator"]);
    }
}

fn tap_samples_a_connection_in_memory(backend: Backend) {
    let rig = Rig::start(backend, marking());
    let mut tap = rig.spawn(&format!("tap test/inside --count 3 --json --server {}", rig.server_url));
    tap.await_ready(|tap| tap.log().contains("Tapping"));
    rig.put("in/a", lines(0..30, 1));
    let printed = tap.finish().expect_code(0).stdout;
    assert_eq!(printed.lines().count(), 3);
    for sample in printed.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()) {
        assert_eq!(text(&sample, "content"), format!(r#"{{"id":{},"key":"k0"}}"#, attribute(&sample, "id")));
        assert_eq!(attribute(&sample, "key"), "k0");
    }
    assert_eq!(crate::ids(&rig.await_listed("mark-success", 30)), Vec::from_iter(0..30));
    rig.client("tap test/insid").expect_code(1).expect_words(&["did you mean `inside`"]);

    rig.await_sent("mark", "success", 30);
    rig.await_queued("mark-success", 30);
    let frame = rig.order("top test --count 1 --interval 100ms --json").json();
    let mark = frame["processors"].as_array().unwrap().iter().find(|row| row["name"] == "test/mark").unwrap();
    assert_eq!((&mark["out"], &mark["out_per_second"]), (&json!(30), &json!(0.0)));
    assert_eq!(
        (&frame["connections"][0]["name"], &frame["connections"][0]["count"]),
        (&json!("test/mark-success"), &json!(30))
    );
}

#[test]
fn embedded_retention_goes_by_age_and_size() {
    let flow = || Flow::of_files().with_sink("sink").connect("read", "success", "sink");
    for (content_option, event_option) in [
        ("--content-retention 0s", "--event-retention 1ms"),
        ("--content-retention-size 1KB", "--event-retention-size 1B"),
    ] {
        let site = Site::default();
        site.put("in/a", lines(0..20_000, 1));
        site.run_until_idle(flow()).expect_code(0);
        let events = || site.flumen("events test --data-dir data --json").expect_code(0).json();
        let id = text(&events()[0], "id").to_owned();
        let content = || site.flumen(&format!("events test {id} --content --data-dir data"));
        assert!(content().stdout == lines(0..20_000, 1));
        site.spawn_run(&format!("--until-idle {content_option}")).finish().expect_code(0);
        content().expect_code(1).expect_words(&["not retained"]);
        site.flumen(&format!("replay test {id} --data-dir data")).expect_code(1).expect_words(&["not retained"]);
        site.spawn_run(&format!("--until-idle {event_option}")).finish().expect_code(0);
        wait_until("the events to go", || events() == json!([]));
    }
}
