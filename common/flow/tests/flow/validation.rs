use flumen_flow::RunState;
use flumen_storage::FlowRecord;

use super::*;

fn wired(connections: &str) -> Compiled {
    check(&format!(
        "name: t
processors:
  source: {{ type: Start }}
  sink: {{ type: Step, terminate: [success] }}
groups: {{ part: {{ inputs: [in], outputs: [out], funnels: {{ hidden: }} }} }}
connections:
  - {{ from: source, via: success, to: sink }}
  - {connections}"
    ))
}

#[test]
fn all_misspellings_come_at_once_with_the_right_names() {
    let compiled = check(
        "name: t
processors:
  one: { type: Strat }
  two:
    type: Step
    properties: { Prot: 1, Pool: shard }
    terminate: [sucess]
    state: stoped
    concurency: 2
services: { shared: { type: Pool } }
connections:
  - { from: two, via: failrue, to: on }
funels: {}",
    );
    assert_errors(
        &compiled,
        &[
            "flow.yaml:3:16: error: one:…`Start`?",
            ":4:3…`success` is neither connected nor terminated",
            ":6:19…`Port`?",
            ":6:28…`shared`?",
            ":7:17…`success`?",
            ":8:12…`stopped`?",
            ":9:5…`concurrency`?",
            ":12:23…dead…`failure`?",
            ":12:36…`one`?",
            ":13:1…`funnels`?",
        ],
    );
}

#[test]
fn an_expression_error_points_at_its_character() {
    for value in [
        "${a:nope()}",
        r#""é\t\u00e9\"${a:nope()}""#,
        "'it''s ${a:nope()}'",
        "|\n        first\n          ${a:nope()}",
        ">-\n        first\n\n        second\n        ${a:nope()}",
        "\"first\n        ${a:nope()}\"",
    ] {
        let text = with_processor(&format!("properties:\n      Template: {value}"));
        let found = &check(&text).diagnostics[0];
        let rest: String = text.lines().nth(found.line - 1).unwrap().chars().skip(found.column - 1).collect();
        assert!(rest.starts_with("nope"), "{value}: {found}");
    }
}

#[test]
fn a_dead_connection_is_an_error_that_stops_nothing() {
    let compiled = wired("{ from: source, via: gone, to: part.in }");
    assert_errors(&compiled, &["`source->part.in` is dead"]);
    assert!(can_start(&compiled, "source") && compiled.flow.unwrap().connections[1].via.is_empty());
}

#[test]
fn a_faulty_connection_keeps_its_source_from_starting() {
    for (connection, expected) in [
        ("{ from: source, via: failure, to: snk }", "did you mean `sink`?"),
        ("{ from: source, via: failure }", "no `to`"),
        ("{ from: source, to: part.in }", "needs `via`"),
        ("{ from: source, via: failure, to: part }", "is a group…`part.in`?"),
        ("{ from: source, via: failure, to: part.out }", "is an output port"),
        ("{ from: source, via: failure, to: part/hidden }", "is inside a group"),
        ("{ from: source, via: failure, to: sink }", "another connection is named `source->sink`"),
        ("{ from: source, via: failure, to: sink, name: Quarantine }", "reserved"),
        ("{ from: source, via: failure, to: sink, name: 'metro:x' }", "reserved"),
        ("{ from: source, via: failure, to: part.in, expire_after: 5 }", "not a duration"),
        ("{ from: part.out, to: source }", "takes no input"),
    ] {
        let compiled = wired(connection);
        assert_errors(&compiled, &[expected]);
        assert!(!can_start(&compiled, "source") && can_start(&compiled, "sink"), "{connection}");
    }
}

#[test]
fn a_port_with_a_misspelt_target_still_has_a_queue_for_it() {
    let compiled = wired("{ from: part.out, to: snk }");
    let flow = compiled.flow.as_ref().unwrap();
    assert!(!can_start(&compiled, &flow.nodes[flow.connections[1].to].path));
}

#[test]
fn a_relationship_is_connected_or_terminated_but_not_both() {
    assert_errors(&wired("{ from: sink, via: success, to: part.in }"), &["both connected and terminated"]);
    assert_errors(&check(&with_processor("dynamic: { big: '${a:gt(1)}' }")), &["`big` is neither"]);
}

#[test]
fn doubtful_flows_get_warnings() {
    let compiled = check("name: t\nprocessors:\n  alone: { type: Step, terminate: [success, failure] }");
    let warnings = listed(&compiled, Severity::Warning);
    assert!(warnings[0].contains("unreachable") && warnings[1].contains("`failure` is terminated"), "{warnings:?}");
    assert!(compiled.is_valid() && can_start(&compiled, "alone"));
}

#[test]
fn services_are_seen_from_their_group_and_those_below() {
    let compiled = check(
        "name: t
services: { top: { type: Pool }, ring: { type: Pool, properties: { Pool: ring } } }
processors:
  outside: { type: Start, terminate: success, properties: { Pool: own } }
  broken: { type: Start, terminate: success, properties: { Pool: ring } }
groups:
  part:
    services: { own: { type: Pool, properties: { Pool: top } } }
    processors: { inside: { type: Start, terminate: success, properties: { Pool: own } } }",
    );
    assert_errors(&compiled, &["service ring…uses itself", "outside…no service `own`", "broken…`ring` is invalid"]);
    assert!(can_start(&compiled, "part/inside"));
}

#[test]
fn a_fingerprint_follows_behaviour_and_nothing_else() {
    let base = with_processor("properties: { Text: '#{p}', Pool: s }")
        + "parameters: { p: one, q: two, unused: 1 }\nservices: { s: { type: Pool, properties: { Text: '#{q}' } } }";
    let fingerprint = |from: &str, to: &str| valid(check(&base.replace(from, to))).nodes[0].fingerprint;
    let original = fingerprint("", "");
    for (from, to) in [
        ("unused: 1", "unused: 2"),
        ("Start", "Start\n    state: stopped\n    label: A"),
        ("Text: '#{p}', Pool: s", "pool: s, Text: '#{p}'"),
    ] {
        assert_eq!(fingerprint(from, to), original, "{to}");
    }
    for (from, to) in
        [("p: one", "p: 1"), ("q: two", "q: 2"), ("Start", "Start\n    penalty: 1 sec"), ("Start", "Step")]
    {
        assert_ne!(fingerprint(from, to), original, "{to}");
    }
}

#[test]
fn an_operators_state_overrides_the_files() {
    let flow = valid(check(&with_processor("state: stopped")));
    let record =
        FlowRecord { states: [("a".into(), flumen_storage::RunState::Running.into())].into(), ..Default::default() };
    assert_eq!(processor(&flow, "a").run_state("a", &record), RunState::Running);
    assert_eq!(processor(&flow, "a").run_state("a", &FlowRecord::default()), RunState::Stopped);
}
