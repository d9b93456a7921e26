//! Cases as JSON: `type`, `properties`, `dynamic`, `parameters`, `services` and `inputs`, and what should come of them.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Runner, Trial};
use crate::{Behaviour, Configuration, Registry, Setting, nearest};

impl From<Value> for Setting {
    fn from(value: Value) -> Self {
        match value {
            Value::String(text) => Self::Text(text),
            Value::Null => Self::Text(String::new()),
            Value::Array(items) => Self::List(items.into_iter().map(Self::from).collect()),
            Value::Object(entries) => {
                Self::Map(entries.into_iter().map(|(name, value)| (name, value.into())).collect())
            }
            other => Self::Text(other.to_string()),
        }
    }
}

/// The entries of an object, without those that are null.
fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null())
}

fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Null => String::new(),
        other => other.to_string(),
    }
}

fn configuration(component: &Value) -> Configuration {
    let settings = |key| entries(&component[key]).map(|(name, value)| (name.clone(), value.clone().into())).collect();
    Configuration { properties: settings("properties"), dynamic: settings("dynamic") }
}

fn unknown<'a>(kind: &str, name: &str, known: impl Iterator<Item = &'a str>) -> String {
    let hint = nearest(name, known).map(|nearest| format!("; did you mean `{nearest}`?")).unwrap_or_default();
    format!("there is no {kind} type `{name}`{hint}")
}

fn prepare(registry: &Registry, case: &Value) -> Result<Runner, String> {
    let name = text(&case["type"]);
    let known = registry.processors.iter().map(|descriptor| descriptor.name);
    let mut trial = Trial::new(registry.processor(&name).ok_or_else(|| unknown("processor", &name, known))?);
    trial.configuration = configuration(case);
    for (name, value) in entries(&case["parameters"]) {
        trial = trial.parameter(name, &text(value));
    }
    for (id, service) in entries(&case["services"]) {
        let (name, known) = (text(&service["type"]), registry.services.iter().map(|descriptor| descriptor.name));
        let descriptor = registry.service(&name).ok_or_else(|| unknown("service", &name, known))?;
        trial = trial.service(id, descriptor, configuration(service));
    }
    let mut runner = trial.start().map_err(|invalid| invalid.to_string())?;
    if matches!(&runner.processor.behaviour, Behaviour::Source(source) if source.touches_world()) {
        return Err(format!("{name} takes data in for good, and a trial keeps none; use `flumen run`"));
    }
    for input in case["inputs"].as_array().into_iter().flatten() {
        let content = match input["content_base64"].as_str() {
            Some(encoded) => BASE64_STANDARD.decode(encoded).map_err(|error| format!("`content_base64`: {error}"))?,
            None => text(&input["content"]).into_bytes(),
        };
        let attributes: Vec<_> = entries(&input["attributes"]).map(|(name, value)| (name, text(value))).collect();
        runner.enqueue(content, &attributes.iter().map(|(name, value)| (&***name, &**value)).collect::<Vec<_>>());
    }
    Ok(runner)
}

/// Gives [`Outcome::to_json`](super::Outcome::to_json), or `{"invalid": true, "message"}`, or `{"error": "run",
/// "message"}` if a source failed. Bins that are not due stay unmerged and count as `waiting`, unless the case says
/// `"flush": true`.
pub async fn run_case(registry: &Registry, case: &Value) -> Value {
    let mut runner = match prepare(registry, case) {
        Ok(runner) => runner,
        Err(message) => return json!({ "invalid": true, "message": message }),
    };
    let outcome = runner.drains(case["flush"] == true).run().await;
    runner.stop().await;
    outcome.map_or_else(|error| json!({ "error": "run", "message": error.to_string() }), |outcome| outcome.to_json())
}

/// How a result of [`run_case`] differs from what its case expects. The expected attributes are a subset, and the
/// order within a relationship does not count.
pub fn differences(case: &Value, result: &Value) -> Vec<String> {
    if case["invalid"] == true || result.get("outputs").is_none() {
        let agree = case["invalid"] == true && result["invalid"] == true;
        return if agree { Vec::new() } else { vec![format!("got {result}")] };
    }
    let samples = |of: &Value, name: &str| of["outputs"][name].as_array().cloned().unwrap_or_default();
    let names: std::collections::BTreeSet<_> =
        entries(&case["outputs"]).chain(entries(&result["outputs"])).map(|(name, _)| name).collect();
    let mut found = Vec::new();
    for name in names {
        let mut actual = samples(result, name);
        for expected in samples(case, name) {
            let fits = |sample: &Value| {
                sample["content"] == expected["content"]
                    && entries(&expected["attributes"]).all(|(name, value)| sample["attributes"][name] == *value)
            };
            match actual.iter().position(fits) {
                Some(index) => drop(actual.remove(index)),
                None => found.push(format!("`{name}` lacks {expected}")),
            }
        }
        found.extend(actual.iter().map(|sample| format!("`{name}` also has {sample}")));
    }
    found
}
