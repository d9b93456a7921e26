//! The commands that need no backend: `check`, `plan` and `processors`.

use flumen_tests::{flow::Flow, process::Outcome, site::Site};

const MISSPELT: &str = "name: test
processors:
  read:
    type: GetFil
  split:
    type: SplitText
    properties:
      Line Split Count: 1
      Header Line Cuont: 1
    terminate: [original, failure]
  write:
    type: PutFile
    properties: { Directory: out }
    terminate: [success, failure]
connections:
  - { from: split, via: splts, to: write }
  - { from: split, via: splits, to: wirte }
";

fn on_flow(command: &str, flow: impl ToString) -> Outcome {
    let site = Site::default();
    site.put("flow.yaml", flow.to_string());
    site.flumen(&format!("{command} flow.yaml"))
}

fn routing(dynamic: &str) -> Flow {
    Flow::of_lines()
        .with("route", "RouteOnAttribute", &format!("dynamic: {{ {dynamic} }}, terminate: [unmatched]"))
        .connect("extract", "matched", "route")
}

#[test]
fn every_misspelling_is_reported_at_once_with_its_line_and_the_right_name() {
    let places = ["flow.yaml:4", "flow.yaml:9", "flow.yaml:16", "flow.yaml:17"];
    let names = ["GetFile", "Header Line Count", "splits", "write"];
    on_flow("check", MISSPELT).expect_code(2).expect_words(&places).expect_words(&names);
}

#[test]
fn problems_come_as_json_alone() {
    assert!(on_flow("check --json", MISSPELT).expect_code(2).json().to_string().contains("Header Line Count"));
}

#[test]
fn a_required_relationship_must_be_connected_or_terminated() {
    on_flow("check", Flow::of_splits()).expect_code(2).expect_words(&["splits"]);
    on_flow("check", Flow::of_splits().keep("split", "splits")).expect_code(0);
}

#[test]
fn a_dynamic_relationship_must_be_too() {
    let flow = routing(r#"small: "${id:lt(5)}""#);
    on_flow("check", &flow).expect_code(2).expect_words(&["small"]);
    on_flow("check", flow.keep("route", "small")).expect_code(0);
}

#[test]
fn a_connection_from_a_route_that_is_gone_is_dead() {
    let flow = routing(r#"small: "${id:lt(5)}""#).keep("route", "small").keep("route", "enormous");
    on_flow("check", flow).expect_code(2).expect_words(&["enormous", "dead"]);
}

#[test]
fn an_expression_that_does_not_parse_is_invalid() {
    on_flow("check", routing(r#"small: "${id:lt(5}""#).keep("route", "small")).expect_code(2).expect_words(&["small"]);
}

#[test]
fn a_required_parameter_must_be_given() {
    let flow = routing(r#"small: "${id:lt(#{limit})}""#).keep("route", "small");
    let flow = flow.section("parameters", "limit: { required: true }");
    on_flow("check", &flow).expect_code(2).expect_words(&["limit"]);
    on_flow("check --param limit=5", &flow).expect_code(0);
}

#[test]
fn an_unquoted_parameter_is_caught() {
    let flow = "name: test\nparameters: { filter: a.* }\nprocessors:\n  read:\n    type: GetFile\n    properties:\n      \
                Input Directory: in\n      File Filter: #{filter}\n    terminate: [success]\n";
    on_flow("check", flow).expect_code(2).expect_words(&["flow.yaml:8", "quot"]);
}

#[test]
fn route_on_expression_needs_a_default_route() {
    let routes = r#"properties: { Routes: [{ name: small, when: "${id:lt(5)}" }] }, terminate: [small, failure]"#;
    let flow = Flow::of_lines().with("route", "RouteOnExpression", routes).connect("extract", "matched", "route");
    on_flow("check", flow).expect_code(2).expect_words(&["Default Route"]);
}

#[test]
fn a_flow_file_is_read_as_people_save_it() {
    let flow = Flow::of_lines().keep("extract", "matched").to_string();
    on_flow("check", format!("\u{feff}{}", flow.replace('\n', "\r\n"))).expect_code(0);
    on_flow("check", flow.replace("Line Split Count", "line split count").replace("flowfile-attr", "FlowFile-Attr"))
        .expect_code(0);
    let json = r#"{"name": "test", "processors": {"make": {"type": "GenerateFlowFile", "terminate": ["success"]}}}"#;
    on_flow("check", json).expect_code(0);
}

#[test]
fn an_invalid_flow_starts_nothing() {
    let site = Site::default();
    site.put("in/file", "line\n");
    site.run_until_idle(Flow::of_splits()).expect_code(2).expect_words(&["splits"]);
    assert_eq!(site.texts("in"), ["line\n"]);
}

#[test]
fn the_plan_names_the_reason_for_each_cut() {
    let flow = |settings| Flow::of_lines().with_sink("sink").connect_with("extract", "matched", "sink", settings);
    on_flow("plan", flow("name: last, durable: true")).expect_code(0).expect_words(&["extract", "sink", "durable"]);
    on_flow("plan", flow("name: last, partition_by: key")).expect_code(0).expect_words(&["partition", "key"]);
}

#[test]
fn the_catalogue_lists_the_processors() {
    let site = Site::default();
    let catalogue = site.flumen("processors --json").expect_code(0).json();
    let listed: Vec<_> = catalogue.as_array().unwrap().iter().map(|entry| entry["type"].as_str().unwrap()).collect();
    let expected = "GetFile GenerateFlowFile SplitText EvaluateJsonPath UpdateAttribute RouteOnAttribute \
                    RouteOnExpression MergeContent PutFile LogAttribute";
    for name in expected.split(' ') {
        assert!(listed.contains(&name), "{name} is not in {listed:?}");
    }
    site.flumen("processors SplitText").expect_code(0).expect_words(&["Line Split Count", "splits"]);
}
