//! Call expressions, their documents and their variables.

use flumen_expression::{Condition, Documents, Expression, Parameters, Scope, Value, call_reference_markdown};
use serde_json::json;

fn value(text: &str) -> Result<Value, String> {
    let batch = crate::batch(&[&[("qty", "3")]]);
    let values = json!({"result": {"exit_code": 0, "lines": ["a", "b"]}});
    let content = br#"{"a": {"b": [1, {"c": "x\n"}]}, "n": 1.50}"#;
    let scope = Scope::new(&batch).with_values(values.as_object().unwrap()).with_contents([&content[..]]);
    let expression = Expression::compile(text, &Parameters::default()).map_err(|error| error.to_string())?;
    expression.evaluate(&scope, 0).map_err(|error| error.to_string())
}

#[test]
fn values_are_typed() {
    for (text, expected) in [
        ("readField(<builtin:document/primary|builtin:key/a>)", json!({"b": [1, {"c": "x\n"}]})),
        ("readField(<builtin:document/primary|builtin:key/a/b|builtin:array|builtin:key/c>)", json!([null, "x\n"])),
        ("readField(<builtin:document/primary|builtin:key/n>) * 2", json!(3.0)),
        ("readField(<builtin:document/absent|builtin:key/n>)", json!(null)),
        ("(1 + 2) * 3 - 4 / 2 == 7 && !(2 < 1) || false", json!(true)),
        ("list(result.exit_code, result.lines.1, result.gone)", json!([0, "b", null])),
        (r#"result.lines == list("a", "b")"#, json!(true)),
        (r#"padLeft(attribute("qty"), 3, 0)"#, json!("003")),
        ("${result.exit_code:plus(1)}", json!(1)),
    ] {
        assert_eq!(value(text), Ok(expected), "{text}");
    }
}

#[test]
fn mistakes_are_named() {
    for (text, part) in [
        ("eqStrng(1, 2)", "did you mean `eqString`"),
        ("qty = 3", "`==`"),
        ("reslt", "no variable `reslt`"),
        (r#""a" + 1"#, "expected a number"),
        ("1 / 0", "divides by zero"),
        ("getElemAt(result, 0)", "expected a list, found an object"),
        ("readField(<builtin:key/a>)", "starts with `builtin:document/NAME`"),
    ] {
        assert!(value(text).unwrap_err().contains(part), "{text}");
    }
}

#[test]
fn the_documented_acknowledgement_is_routed_from_an_attribute_or_the_content() {
    let page = call_reference_markdown();
    let condition = Condition::compile_any(page.split("```").nth(3).unwrap(), &Parameters::default()).unwrap();
    let document = |code| {
        let segments = json!([{"name": "AK1", "AK901": {"value": "R"}}, {"name": "AK9", "AK901": {"value": code}}]);
        json!({"data": {"functionalgroups": [{"transactionsets": [{"segments": segments}]}]}}).to_string()
    };
    let kinds = [document("R"), document("A"), "{}".into(), "{".into()];
    let rows: Vec<_> = (0..150).map(|row| [("secondary", kinds[row % 4].as_str())]).collect();
    let batch = crate::batch(&rows.iter().map(|row| &row[..]).collect::<Vec<_>>());
    let documents = Documents::from_iter([("secondary", "content")]);
    assert!(condition.needs_content(&documents) && !condition.needs_content(&Documents::default()));
    let shifted = Scope::new(&batch)
        .with_documents(&documents)
        .with_contents((0..150).map(|row| kinds[(row + 1) % 4].as_bytes()));
    for (shift, scope) in [Scope::new(&batch), shifted].iter().enumerate() {
        let mut bound = condition.bind(scope);
        for row in 0..150 {
            assert_eq!(bound.test(row).ok(), [Some(true), Some(false), Some(false), None][(row + shift) % 4]);
        }
    }
}
