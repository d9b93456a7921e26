//! Model-written expressions, with the results that Apache NiFi 2.12 gave for them in UTC.

use flumen_expression::{Parameters, Scope, Template, Value};

/// The cases that differ on purpose, with what Flumen gives. `docs/expressions.md` has the reasons.
const DIFFERENCES: &[(&str, &str, Result<&str, &str>)] = &[
    ("#{ env }!", "!", Err("compile")),
    ("#{site}!", "!", Err("compile")),
    ("#{ENV}!", "!", Err("compile")),
    ("${#{undefined}:isNull()}", "true", Err("compile")),
    ("${txt:toDate('YYYY-MM-dd HH:mm'):toNumber()}", "5814900000", Ok("1552115700000")),
    ("${src:replace('','-'):length()}", "9", Ok("8")),
    ("${src:isJson()}", "true", Ok("false")),
];

pub fn cases() -> Vec<Value> {
    include_str!("../expression-cases.jsonl").lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn pairs(object: &Value) -> Vec<(&str, &str)> {
    object.as_object().into_iter().flatten().map(|(name, value)| (&**name, value.as_str().unwrap())).collect()
}

fn run(case: &Value) -> Result<String, &'static str> {
    let mut parameters = Parameters::default();
    pairs(&case["parameters"]).into_iter().for_each(|(name, value)| parameters.insert(name, value, false));
    let template = Template::compile(case["expression"].as_str().unwrap(), &parameters).map_err(|_| "compile")?;
    let batch = crate::batch(&[&pairs(&case["attributes"])]);
    let result = template.evaluate(batch.flowfile(0));
    assert_eq!(template.column(&Scope::new(&batch)).0.get(0), result.as_deref().ok(), "{case}");
    result.map_err(|_| "evaluate")
}

#[test]
fn results_are_nifis_but_for_the_listed_differences() {
    let cases = cases();
    let (mut listed, mut wrong) = (0, Vec::new());
    for case in &cases {
        let (result, expected) = (run(case), case["value"].as_str().ok_or_else(|| case["error"].as_str().unwrap()));
        let result = result.as_deref().map_err(|kind| *kind);
        if DIFFERENCES.contains(&(case["expression"].as_str().unwrap(), expected.unwrap_or(""), result)) {
            listed += 1;
        } else if result != expected {
            wrong.push(format!("{case} gave {result:?}"));
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_eq!(listed, DIFFERENCES.len());
    assert!(listed * 100 <= cases.len());
}
