//! `processors` and `schema`, which print the catalogue.

use clap::Args;
use flumen_processor::{Input, Kind, PropertySpec, RelationshipSpec, nearest};
use flumen_processors_all::registry;
use serde::Serialize;
use serde_json::json;

use crate::exit::{Exit, Outcome, WrongUsage};
use crate::output::{Output, table};

#[derive(Args)]
pub struct Processors {
    /// A type of processor or service
    #[arg(value_name = "TYPE")]
    name: Option<String>,
}

#[derive(Default, Serialize)]
struct Entry {
    #[serde(rename = "type")]
    name: &'static str,
    kind: &'static str,
    summary: &'static str,
    details: &'static str,
    input: Option<Input>,
    properties: Vec<PropertySpec>,
    dynamic: Option<&'static str>,
    relationships: &'static [RelationshipSpec],
    writes: &'static [(&'static str, &'static str)],
}

fn entries() -> Vec<Entry> {
    let registry = registry();
    let processors = registry.processors.iter().map(|processor| Entry {
        name: processor.name,
        kind: "processor",
        summary: processor.summary,
        details: processor.details,
        input: Some(processor.input),
        properties: (processor.properties)(),
        dynamic: processor.dynamic,
        relationships: processor.relationships,
        writes: processor.writes,
    });
    let services = registry.services.iter().map(|service| Entry {
        name: service.name,
        kind: "service",
        summary: service.summary,
        details: service.details,
        properties: (service.properties)(),
        dynamic: service.dynamic,
        ..Entry::default()
    });
    processors.chain(services).collect()
}

impl Processors {
    pub fn run(self, output: Output) -> Outcome {
        let entries = entries();
        let Some(name) = self.name else {
            let rows = entries.iter().map(|entry| [entry.name, entry.kind, entry.summary].map(str::to_owned));
            output.print(|| json!(entries), || table(["TYPE", "KIND", "SUMMARY"], rows))?;
            return Ok(Exit::Done);
        };
        let entry = entries.iter().find(|entry| entry.name.eq_ignore_ascii_case(&name)).ok_or_else(|| {
            let hint =
                nearest(&name, entries.iter().map(|entry| entry.name)).map(|near| format!("; did you mean `{near}`?"));
            WrongUsage(format!("there is no type `{name}`{}", hint.unwrap_or_default()))
        })?;
        output.print(|| json!([entry]), || describe(entry))?;
        Ok(Exit::Done)
    }
}

fn describe(entry: &Entry) -> String {
    let item = |(name, help): (&str, &str)| format!("  {name}: {help}\n");
    let sections = [
        ("Properties", describe_properties(&entry.properties, "  ")),
        ("Dynamic properties", entry.dynamic.map(|help| format!("  {help}\n")).unwrap_or_default()),
        ("Relationships", entry.relationships.iter().map(|spec| item((spec.name, spec.help))).collect()),
        ("Attributes written", entry.writes.iter().copied().map(item).collect()),
    ];
    let sections =
        sections.iter().filter(|(_, body)| !body.is_empty()).map(|(title, body)| format!("\n{title}\n{body}"));
    let details =
        Some(entry.details.trim()).filter(|details| !details.is_empty()).map(|details| format!("\n{details}\n"));
    format!("{}: {}\n{}{}", entry.name, entry.summary, details.unwrap_or_default(), sections.collect::<String>())
}

fn describe_properties(specs: &[PropertySpec], indent: &str) -> String {
    let describe = |spec: &PropertySpec| {
        let kind = json!(spec.kind)["kind"].as_str().unwrap_or_default().replace('_', " ");
        let need = match spec.default {
            Some(default) => format!(", default {default:?}"),
            None if spec.required => ", required".to_owned(),
            None => String::new(),
        };
        let deeper = format!("{indent}    ");
        format!("{indent}{} ({kind}{need})\n{deeper}{}\n{}", spec.name, spec.help, describe_parts(&spec.kind, &deeper))
    };
    specs.iter().map(describe).collect()
}

fn describe_parts(kind: &Kind, indent: &str) -> String {
    match kind {
        Kind::Choice { choices } => choices
            .iter()
            .map(|choice| {
                format!("{indent}- {}{}{}\n", choice.label, if choice.help.is_empty() { "" } else { ": " }, choice.help)
            })
            .collect(),
        Kind::List { items: inner } | Kind::Map { values: inner } => describe_parts(inner, indent),
        Kind::Fields { fields } => describe_properties(fields, indent),
        _ => String::new(),
    }
}

pub fn print_schema() -> Outcome {
    Output { is_json: true }.print(|| flumen_flow::schema(&registry()), String::new)?;
    Ok(Exit::Done)
}
