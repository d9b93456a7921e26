use serde_json::json;

use crate::*;

fn router(routes: serde_json::Value) -> Trial {
    trial("RouteOnExpression", &[("Default Route", "other")], &[]).property("Routes", routes)
}

#[test]
fn the_first_true_route_is_taken_and_a_bad_flowfile_fails_alone() {
    let mut runner = router(json!([
        {"name": "review", "when": "${vip:equals('yes')}"},
        {"name": "review", "when": "gt(readField(<builtin:document/primary|builtin:key/amount>), 900)"},
        {"name": "pizza", "when": "eqString(readField(<builtin:document/order|builtin:key/food>), \"pizza\")"},
    ]))
    .property("Documents", json!({"order": "content"}))
    .start()
    .unwrap();
    runner.enqueue("no json", &[("vip", "yes")]).enqueue("no json", &[]);
    for order in [r#"{"amount":901,"food":"pizza"}"#, r#"{"amount":1,"food":"pizza"}"#, r#"{"amount":1}"#] {
        runner.enqueue(order, &[]);
    }
    let outcome = runner.run_blocking().unwrap();
    for (route, count) in [("review", 2), ("pizza", 1), ("other", 1)] {
        assert_eq!(outcome.attributes(route, "route.name"), vec![Some(route); count]);
    }
    assert_reason(outcome.only("failure"), "JSON");
    assert_eq!(outcome.only("failure").attribute("route.name"), None);
}

#[test]
fn every_fault_in_the_routes_is_reported_with_its_place() {
    let built = router(json!([{"name": "a", "when": "${x:nope()}"}, {"nmae": "b", "when": "true"}, "c"])).configure();
    let paths: Vec<_> = built.problems.iter().map(|problem| problem.path.join("/")).collect();
    assert_eq!(paths, ["0/when", "1/nmae", "1/name", "2"]);
    let built = router(json!([{"name": "a", "when": "true"}, {"name": "b", "when": "${x:isNull()}"}])).configure();
    assert!(built.warnings[0].message.contains("`b` can never match"));
}

#[test]
fn copies_have_uuids_of_their_own() {
    let outcome = run("RouteOnAttribute", &[], &[("a", "${x:isNull()}"), ("b", "${y:isNull()}")], "");
    assert_ne!(outcome.only("a").attributes["uuid"], outcome.only("b").attributes["uuid"]);
}

#[test]
fn rules_override_and_can_make_copies() {
    let rules = json!([
        {"name": "large", "when": ["${n:gt(10)}", "${n:lt(1000)}"], "set": {"tier": "large", "a": "${n}"}},
        {"name": "even", "when": "${n:mod(2):equals(0)}", "set": {"tier": "even"}},
    ]);
    let updated = |policy| {
        let properties = [("FlowFile Policy", policy), ("Delete Attributes Expression", "n")];
        let mut runner = trial("UpdateAttribute", &properties, &[("tier", "plain")])
            .property("Rules", rules.clone())
            .start()
            .unwrap();
        let outcome = runner.enqueue("", &[("n", "1")]).enqueue("", &[("n", "12")]).run_blocking().unwrap();
        let values = |sample: &flumen_processor::runner::Sample| {
            ["tier", "a", "n", "UpdateAttribute.matchedRule"]
                .map(|name| sample.attribute(name).unwrap_or("-"))
                .join(" ")
        };
        outcome
            .get("success")
            .iter()
            .map(values)
            .collect::<std::collections::BTreeSet<_>>()
            .into_iter()
            .collect::<Vec<_>>()
    };
    assert_eq!(updated("use original"), ["even 12 - even", "plain - - -"]);
    assert_eq!(updated("use clone"), ["even - - even", "large 12 - large", "plain - - -"]);
}

#[test]
fn a_failing_flowfile_is_quarantined_and_leaves_the_state_alone() {
    let properties = [("Store State", "Store state locally"), ("Stateful Variables Initial Value", "0")];
    let dynamic = [("count", "${getStateValue('count'):plus(1)}"), ("share", "${literal(6):divide(${n})}")];
    let mut runner = start("UpdateAttribute", &properties, &dynamic);
    let outcome =
        runner.enqueue("", &[("n", "2")]).enqueue("", &[("n", "0")]).enqueue("", &[("n", "3")]).run_blocking().unwrap();
    assert_eq!(outcome.attributes("success", "count"), [Some("1"), Some("2")]);
    assert_reason(&outcome.quarantined[0], "`share`");
    assert_eq!(runner.context().state()["count"], "2");
}

#[test]
fn copies_are_numbered_and_bounded() {
    let mut runner = start("DuplicateFlowFile", &[("Number of Copies", "${n}")], &[]);
    let outcome = runner.enqueue("x", &[("n", "2")]).enqueue("y", &[("n", "99999999999")]).run_blocking().unwrap();
    assert_eq!(outcome.attributes("success", "copy.index"), [Some("1"), Some("2"), Some("0")]);
    assert_reason(&outcome.quarantined[0], "limit");
}

#[test]
fn csv_values_do_not_become_formulas() {
    let mut runner =
        start("AttributesToCSV", &[("Attribute List", "a,b,c"), ("Include Core Attributes", "false")], &[]);
    let outcome = runner.enqueue("", &[("a", "=SUM(A1,A2)"), ("b", "-5"), ("c", "+49 (30) 1")]).run_blocking().unwrap();
    assert_eq!(outcome.only("success").attributes["CSVData"], "\"'=SUM(A1,A2)\",-5,+49 (30) 1");
}

#[test]
fn log_entries_hold_what_was_chosen_with_control_characters_escaped() {
    let log = tempfile::NamedTempFile::new().unwrap();
    tracing_subscriber::fmt().with_ansi(false).with_writer(log.reopen().unwrap()).init();
    let properties = [("Attributes to Ignore", "secret"), ("Log Payload", "true"), ("Output Format", "Single Line")];
    let attributes = [("note", "one\ntwo"), ("secret", "hush")];
    for (name, properties) in [("LogAttribute", &properties[..]), ("LogMessage", &[("Log Message", "got ${note}")])] {
        start(name, properties, &[]).enqueue("body", &attributes).run_blocking().unwrap().only("success");
    }
    let log = std::fs::read_to_string(log).unwrap();
    assert!([r"note: one\ntwo", "content: body", r"got one\ntwo"].iter().all(|part| log.contains(part)), "{log}");
    assert!(!log.contains("hush"));
}
