//! RecordPath, and the processors that update, split and partition records.

use flumen_processor::runner::{Outcome, Trial};
use serde_json::{Value, json};

use crate::records::{CSV_IN, CSV_OUT, JSON_IN, JSON_OUT, Service, with_formats};
use crate::{Pairs, assert_reason, trial};

const BY_PATH: Pairs = &[("Replacement Value Strategy", "record-path-value")];

fn run(trial: Trial, reader: Service, writer: Service, content: &str) -> Outcome {
    let mut runner = with_formats(trial, reader, writer).start().unwrap();
    runner.enqueue(content.as_bytes().to_vec(), &[("k", "inherited")]).run_blocking().unwrap()
}

fn updated(properties: Pairs, dynamic: Pairs, record: &Value) -> Value {
    let outcome = run(trial("UpdateRecord", properties, dynamic), JSON_IN, JSON_OUT, &record.to_string());
    serde_json::from_slice::<Value>(&outcome.only("success").content).unwrap()[0].take()
}

fn order() -> Value {
    json!({"full name": " Zoë Roy", "none": null, "prices": {"EUR": 1, "USD": 2},
        "items": [{"name": "a-b-c", "price": 9}, {"name": "d", "price": 10.5}, {"name": "e", "price": 100}]})
}

#[test]
fn paths_select_and_compute() {
    for (path, expected) in [
        ("trim(/'full name')", json!("Zoë Roy")),
        ("/items[-1]/name", json!("e")),
        ("/items[0, 2..-1]/price", json!([9, 100])),
        ("/items[7]", json!(null)),
        ("//price", json!([9, 10.5, 100])),
        ("/prices['USD']", json!(2)),
        ("fieldName(/prices/*)", json!(["EUR", "USD"])),
        ("/items[*][./price > 10][./name != 'e']/name", json!("d")),
        ("/items[*]/name[../price <= 9]", json!("a-b-c")),
        ("/items[*]/name[not(contains(., '-'))]", json!(["d", "e"])),
        ("/items[*]/price[matchesRegex(., '\\d{3}')]", json!(100)),
        ("count(/items[*])", json!(3)),
        ("substring(/'full name', 1, 4)", json!("Zoë")),
        ("substring(/'full name', -4, -1)", json!("Roy")),
        ("substringAfterLast(/items[0]/name, '-')", json!("c")),
        ("replace(/items[0]/name, '-', /prices/EUR)", json!("a1b1c")),
        ("replaceRegex(/items[0]/name, '(.)-', '$1$1')", json!("aabbc")),
        ("concat(/none, 'x', /missing/inside)", json!("x")),
        ("coalesce(/none, /missing, ../prices/EUR)", json!(1)),
        ("toUpperCase(/none)", json!(null)),
        ("isBlank(/missing/inside)", json!(true)),
    ] {
        assert_eq!(updated(BY_PATH, &[("/result", path)], &order())["result"], expected, "{path}");
    }
}

#[test]
fn a_bad_path_makes_the_flow_invalid() {
    let deep = "trim(".repeat(10_000);
    for (path, reason) in [
        ("name", "expected `/`"),
        ("/a[", "at the end"),
        ("/a[./b]", "a comparison"),
        ("toUppercase(/a)", "did you mean `toUpperCase`"),
        ("trim(/a, /b)", "does not take 2"),
        ("trim(/a)", "must select fields"),
        (&deep, "64 levels"),
    ] {
        let problems = with_formats(trial("UpdateRecord", &[], &[(path, "x")]), JSON_IN, JSON_OUT).configure().problems;
        assert!(problems.iter().any(|problem| problem.message.contains(reason)), "{problems:?}");
    }
}

#[test]
fn random_paths_are_refused_or_leave_valid_records() {
    let pieces =
        ["/", "/items", "//name", "/*", "//*", "/new", "/..", "[*]", "[0..-1]", "[0,0]", "['x','y']", "[", "'", "é"];
    let (mut random, mut valid) = (fastrand::Rng::with_seed(6), 0);
    for _ in 0..400 {
        let path: String = (0..random.usize(1..5)).map(|_| random.choice(pieces).unwrap()).collect();
        let trial = with_formats(trial("UpdateRecord", &[], &[(&path, "x")]), JSON_IN, JSON_OUT);
        let Ok(mut runner) = trial.start() else { continue };
        valid += 1;
        let outcome = runner.enqueue(order().to_string().into_bytes(), &[]).run_blocking().unwrap();
        match outcome.get("success") {
            [only] => assert!(serde_json::from_slice::<Value>(&only.content).unwrap()[0].is_object(), "{path}"),
            _ => assert_reason(outcome.only("failure"), "only a record can replace"),
        }
    }
    assert!(valid > 50, "{valid} paths were valid");
}

#[test]
fn a_literal_keeps_a_type_only_without_loss() {
    let dynamic =
        [("/a", "007"), ("/b", "false"), ("/c", "7"), ("/d", "${record.index}${field.type}"), ("/e", "1.0E7")];
    let record = updated(&[], &dynamic, &json!({"a": 1, "b": true, "c": "x", "d": 1.5, "e": 1}));
    assert_eq!(record, json!({"a": "007", "b": false, "c": "7", "d": "1DOUBLE", "e": 1.0e7}));
}

#[test]
fn updating_no_records_keeps_the_header() {
    let outcome = run(trial("UpdateRecord", &[], &[("/a", "x")]), CSV_IN, CSV_OUT, "a,b\n");
    assert_eq!(outcome.texts("success"), ["a,b\n"]);
}

#[test]
fn partitions_keep_their_records_in_order() {
    let trial = trial("PartitionRecord", &[], &[("k", "/k"), ("l", "/l")]);
    let outcome = run(trial, CSV_IN, CSV_OUT, "k,l,n\nab,c,1\na,bc,2\n,c,3\nab,c,4\n");
    assert_eq!(outcome.texts("success"), ["k,l,n\nab,c,1\nab,c,4\n", "k,l,n\na,bc,2\n", "k,l,n\n,c,3\n"]);
    assert_eq!(outcome.attributes("success", "k"), [Some("ab"), Some("a"), None]);
    assert_eq!(outcome.attributes("success", "fragment.index"), [Some("0"), Some("1"), Some("2")]);
}

#[test]
fn a_late_record_that_cannot_be_written_leaves_no_parts() {
    let content = format!("n\n{}é\n", "1\n".repeat(20_000));
    let ascii = ("CSVRecordSetWriter", &[("Character Set", "US-ASCII")][..]);
    for trial in
        [trial("SplitRecord", &[("Records Per Split", "1")], &[]), trial("PartitionRecord", &[], &[("n", "/n")])]
    {
        let outcome = run(trial, CSV_IN, ascii, &content);
        assert_eq!(outcome.outputs.keys().collect::<Vec<_>>(), ["failure"]);
        assert_reason(outcome.only("failure"), "line 20002: ");
    }
}

#[test]
fn large_splits_hold_every_record_once() {
    let rows: String = (0..50_000).map(|number| format!("{number},some padding\n")).collect();
    let outcome =
        run(trial("SplitRecord", &[("Records Per Split", "30000")], &[]), CSV_IN, CSV_OUT, &format!("a,b\n{rows}"));
    assert_eq!(outcome.attributes("splits", "record.count"), [Some("30000"), Some("20000")]);
    assert!(outcome.texts("splits").iter().map(|text| &text["a,b\n".len()..]).collect::<String>() == rows);
}

#[test]
fn many_large_partitions_are_each_whole() {
    let row = |key: usize, round: usize| format!("{key},{}\n", ["x", "y", "z"][round].repeat(140_000));
    let rows: String = (0..3).flat_map(|round| (0..34).map(move |key| row(key, round))).collect();
    let outcome = run(trial("PartitionRecord", &[], &[("k", "/k")]), CSV_IN, CSV_OUT, &format!("k,v\n{rows}"));
    let expected: Vec<_> = (0..34).map(|key| format!("k,v\n{}{}{}", row(key, 0), row(key, 1), row(key, 2))).collect();
    assert!(outcome.texts("success") == expected);
}
