//! `eval`, `try` and `test`.

use std::fs::{self, File};
use std::path::Path;

use serde_json::{Value, json};

use crate::{expect, flumen, with_files};

const FLOW: &str = r#"name: t
processors:
  take: { type: GetFile, properties: { Input Directory: . } }
  tag: { type: UpdateAttribute, dynamic: { half: "${n:divide(2)}", share: "${literal(1):divide(${n})}" } }
  write:
    type: PutFile
    properties: { Directory: out }
    terminate: [success]
    retry: { relationships: [failure], attempts: 2, delay: 1 hour }
  spin: { type: UpdateAttribute }
funnels: { problems: {} }
connections:
  - { from: take, via: success, to: tag }
  - { from: tag, via: success, to: write }
  - { from: write, via: failure, to: problems }
  - { from: spin, via: success, to: spin }
"#;

/// Runs one test of [`FLOW`], given as the inside of a map, and gives all that is printed.
#[track_caller]
fn tested(code: i32, test: &str) -> String {
    let folder = with_files(&[("f.yaml", FLOW), ("f.test.yaml", &format!("tests:\n- {{ name: one, {test} }}\n"))]);
    let (out, err) = expect(code, &mut flumen(&folder, "test f.yaml"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2, "a test neither takes nor writes a file");
    out + &err
}

fn answers(words: &str, input: &str) -> Vec<Value> {
    let folder = with_files(&[("in", input)]);
    let (out, _) = expect(0, flumen(&folder, words).stdin(File::open(folder.path().join("in")).unwrap()));
    out.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn eval_prints_a_value_or_says_what_failed() {
    let folder = with_files(&[("order.json", r#"{"amount": 12}"#)]);
    let eval = |code, words: &str| expect(code, &mut flumen(&folder, &format!("eval {words}")));
    assert_eq!(eval(0, "${food:toUpper()}-#{n} --attr food=pizza --param n=1").0, "PIZZA-1\n");
    assert_eq!(
        eval(0, "--call readField(<builtin:document/primary|builtin:key/amount>)*2 --content order.json").0,
        "24\n"
    );
    assert!(eval(2, "${food:toUper()}").1.contains("did you mean `toUpper`"));
    assert!(eval(2, "#{missing}").1.contains("not defined"));
    eval(1, "${literal(1):divide(0)}");
}

#[test]
fn a_bad_line_gets_an_error_and_the_rest_go_on() {
    let input = "\u{feff}{\"expression\": \"${a}#{p}\", \"attributes\": {\"a\": 1}}\r\n\n{oops\n{}\n{\"expression\": \"${literal(1):divide(0)}\"}";
    let got = answers("eval --lines", input);
    assert_eq!(got[0], json!({ "value": "1" }));
    assert!(got[1]["message"].as_str().unwrap().starts_with("line 3 "));
    assert_eq!(Vec::from_iter(got[1..].iter().map(|answer| &answer["error"])), ["compile", "compile", "evaluate"]);

    let got = answers(
        "try --lines",
        "[]\n{\"type\": \"Nope\"}\n{\"type\": \"UpdateAttribute\", \"inputs\": [{\"content\": \"x\"}]}\n",
    );
    assert!(got[0]["invalid"] == true && got[1]["invalid"] == true);
    assert_eq!(got[2]["outputs"]["success"][0]["content"], "x");
}

#[test]
fn try_runs_a_processor_and_takes_no_file_away() {
    let folder = with_files(&[("a.txt", "1\n"), ("b.txt", "2\n")]);
    let (merged, _) =
        expect(0, flumen(&folder, "try MergeContent a.txt b.txt --property").arg("Minimum Number of Entries=5"));
    assert!(merged.contains("merged: 1 FlowFile") && merged.contains("  | 1\n  | 2\n"), "{merged}");
    let routes = r#"Routes=[{"name": "big", "when": "${n:gt(5)}"}]"#;
    assert!(
        expect(
            0,
            flumen(&folder, "try RouteOnExpression --attr n=7 --property").args([
                routes,
                "--property",
                "Default Route=other"
            ])
        )
        .0
        .starts_with("big: ")
    );
    assert!(expect(2, flumen(&folder, "try GetFile --property").arg("Input Directory=.")).1.contains("flumen run"));
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 2);
}

#[test]
fn the_examples_tests_and_the_manuals_pass() {
    let manual = include_str!("../../../docs/testing.md").split("```yaml").nth(1).unwrap().split("```").next().unwrap();
    let (folder, example) =
        (with_files(&[("t.yaml", manual)]), Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/orders.yaml"));
    assert!(expect(0, flumen(&folder, "test").arg(&example)).0.contains("3 passed, 0 failed"));
    assert!(expect(0, flumen(&folder, "test --tests t.yaml").arg(&example)).0.contains("1 passed, 0 failed"));
}

#[test]
fn flowfiles_that_stop_short_fail_a_test_unless_they_are_expected() {
    let send = |n| format!("send: {{ to: take, attributes: {{ n: {n} }} }}");
    assert!(
        tested(1, &format!("{}, expect: {{ at: problems, count: 0 }}", send(4)))
            .contains("1 FlowFile stopped at `write`")
    );
    tested(0, &format!("{}, expect: {{ at: write, each: {{ attributes: {{ half: 2, other: null }} }} }}", send(4)));
    assert!(
        tested(1, &format!("{}, expect: {{ at: write, count: 0 }}", send(0))).contains("quarantine, first from `tag`")
    );
    tested(0, &format!("{}, expect: {{ at: quarantine, count: 1 }}", send(0)));
    assert!(tested(1, "send: { to: spin }, expect: { at: write, count: 0 }").contains("a loop never ends"));
}

#[test]
fn mocks_answer_in_turn_and_retries_do_not_wait() {
    for (failures, kept) in [(2, 0), (3, 1)] {
        let mocks = format!("mocks: {{ write: [{{ via: failure, times: {failures} }}, success] }}");
        tested(0, &format!("{mocks}, send: {{ to: write }}, expect: {{ connection: write->problems, count: {kept} }}"));
    }
    let mocks = "mocks: { tag: { when: '${n:gt(1)}', via: success, content: new } }, expect: { at: write, flowfiles: { content: new } }";
    tested(0, &format!("{mocks}, send: {{ to: tag, attributes: {{ n: 2 }} }}"));
    assert!(tested(1, &format!("{mocks}, send: {{ to: tag, attributes: {{ n: 1 }} }}")).contains("has no answer"));
}

#[test]
fn every_kind_of_expectation_can_fail() {
    let sent = r#"send: [{ to: problems, content: '{"a": 1}', attributes: { n: 1 } }, { to: problems, content: b }]"#;
    let check = |code, expectation: &str| tested(code, &format!("{sent}, expect: {{ at: problems, {expectation} }}"));
    // The empty pattern fits both, and must leave the first to the pattern that fits only it.
    check(0, r#"flowfiles: [{}, { json: '{"a":1}', contains: a, that: '${n:equals(1)}' }]"#);
    check(0, "flowfiles: [{ content: b }, {}]");
    check(1, "flowfiles: [{ content: b }, {}], ordered: true");
    check(1, r#"flowfiles: [{}, { json: '{"a":2}' }]"#);
    check(1, "each: { contains: a }");
    check(1, "each: { that: '${n:equals(1)}' }");
    check(1, "each: { attributes: { n: null } }");
    assert!(check(1, "count: 3").contains("expected 3 FlowFiles, and got 2"));
    let printed = check(1, "flowfiles: [{ attributes: { n: 1 } }, { content: 'b ' }]");
    assert!(
        printed.contains("f.test.yaml:2: at `problems`") && printed.contains("-    \"b \"\n    +    \"b\"\n"),
        "{printed}"
    );
    assert!(tested(1, "send: { to: problems }, expect: { at: tag, each: {} }").contains("nothing to check"));
}

#[test]
fn mistakes_in_tests_are_located() {
    let printed =
        tested(2, "send: { to: tga }, mocks: { write: done }, expect: [{ at: write }, { at: write, flowfiles: }]");
    for part in [
        "f.test.yaml:2:28: error: the flow has no component `tga`",
        "no relationship `done`",
        "expects nothing",
        "`flowfiles` has no value",
    ] {
        assert!(printed.contains(part), "{printed}");
    }
    assert!(tested(2, "send: { fire: take }, expect: { at: tag, count: 0 }").contains("can be fired"));
    assert!(expect(2, &mut flumen(&with_files(&[("f.yaml", FLOW)]), "test f.yaml")).1.contains("f.test.yaml"));
}

#[test]
fn junit_holds_any_name_as_text() {
    let tests = r#"tests: [{ name: "<a> & \e", send: { to: problems }, expect: { at: problems, count: 2 } }]"#;
    let folder = with_files(&[("f.yaml", FLOW), ("f.test.yaml", tests)]);
    let (out, _) = expect(1, &mut flumen(&folder, "test f.yaml --json --junit report.xml"));
    assert_eq!(serde_json::from_str::<Value>(&out).unwrap()["failed"], 1);
    let report = fs::read_to_string(folder.path().join("report.xml")).unwrap();
    assert!(report.contains(r#"name="&lt;a&gt; &amp; \u{1b}""#) && report.contains("<failure message="), "{report}");
}
