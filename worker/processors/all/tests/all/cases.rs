//! Model-written inputs, with the results that Apache NiFi 2.12 gave for them.

use flumen_processor::runner::{block_on, differences, run_case};
use serde_json::{Value, json};

/// The cases in which Flumen differs on purpose, as the type's reference page says.
const DELIBERATE: &[&str] = &["convert-record-csv-zero-records-dropped"];

#[test]
fn results_are_those_of_nifi() {
    let registry = flumen_processors_all::registry();
    let (mut tried, mut report) = (0, String::new());
    for line in include_str!("processor-cases.jsonl").lines() {
        let case: Value = serde_json::from_str(line).unwrap();
        if registry.processor(case["type"].as_str().unwrap()).is_none() {
            continue;
        }
        tried += 1;
        let name = case["name"].as_str().unwrap();
        match (&differences(&case, &block_on(run_case(&registry, &case)))[..], DELIBERATE.contains(&name)) {
            ([], true) => report += &format!("{name}: no longer differs\n"),
            (found @ [_, ..], false) => report += &format!("{name}: {}\n", found.join("\n    ")),
            _ => {}
        }
    }
    assert!(report.is_empty(), "of {tried} cases:\n{report}");
    assert!(tried >= 340 && DELIBERATE.len() * 100 <= tried, "{tried} cases were tried");
}

#[test]
fn a_wrong_result_is_noticed() {
    let outputs =
        |content: &str, value: &str| json!({"outputs": {"to": [{"content": content, "attributes": {"a": value}}]}});
    let case = outputs("x", "1");
    assert!(differences(&case, &case).is_empty());
    for result in [outputs("y", "1"), outputs("x", "2"), json!({"outputs": {}}), json!({"invalid": true})] {
        assert!(!differences(&case, &result).is_empty(), "{result}");
    }
    assert!(!differences(&json!({"invalid": true}), &case).is_empty());
}
