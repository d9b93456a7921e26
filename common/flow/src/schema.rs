//! A JSON Schema of the flow file, for editors. It spells names as the catalogue does.

use flumen_processor::{Kind, PropertySpec, Registry};
use serde_json::{Map, Value, json};

use crate::configure::SERVICE_KEYS;
use crate::connections::CONNECTION_KEYS;
use crate::outline::{PARAMETER_KEYS, SECTIONS};
use crate::processors::{PROCESSOR_KEYS, RETRY_KEYS};
use crate::settings::{BACK_PRESSURE_KEYS, MISSES, OVERLAPS, PRIORITIZERS, SCHEDULE_KEYS, STATES};

pub fn schema(registry: &Registry) -> Value {
    let processors = registry.processors.iter().map(|d| (d.name, d.summary, (d.properties)(), d.dynamic));
    let services = registry.services.iter().map(|d| (d.name, d.summary, (d.properties)(), d.dynamic));
    let mut flow = object(&[&["name", "$schema"], &SECTIONS[..]].concat(), &["name"]);
    flow["$schema"] = json!("http://json-schema.org/draft-07/schema#");
    flow["title"] = json!("Flumen flow");
    flow["definitions"] = json!({
        "group": object(&[&["file"], &SECTIONS[..]].concat(), &[]),
        "processor": typed(&PROCESSOR_KEYS, processors),
        "service": typed(&SERVICE_KEYS, services),
    });
    flow
}

fn scalar() -> Value {
    json!({ "type": ["string", "number", "boolean"] })
}

fn map_of(values: Value) -> Value {
    json!({ "type": ["object", "null"], "additionalProperties": values })
}

fn or_parameter(schema: Value) -> Value {
    json!({ "anyOf": [schema, { "type": "string", "pattern": "#\\{" }] })
}

fn one_of<T>(choices: &[(&str, T)]) -> Value {
    or_parameter(json!({ "enum": choices.iter().map(|(name, _)| name).collect::<Vec<_>>() }))
}

fn described(mut schema: Value, help: &str) -> Value {
    schema["description"] = help.into();
    schema
}

/// The keys are those that the reader accepts, so the two cannot drift apart.
fn object(keys: &[&str], required: &[&str]) -> Value {
    let properties: Map<_, _> = keys.iter().map(|key| (key.to_string(), setting(key))).collect();
    json!({
        "type": if required.is_empty() { json!(["object", "null"]) } else { json!("object") },
        "properties": properties,
        "required": required,
        "patternProperties": { "^x-": {} },
        "additionalProperties": false,
    })
}

fn setting(key: &str) -> Value {
    let names = || json!({ "anyOf": [scalar(), { "type": "array", "items": scalar() }] });
    let defined = |name: &str| map_of(json!({ "$ref": format!("#/definitions/{name}") }));
    let (schema, help) = match key {
        "name" => (scalar(), "The identity, which outlives deployments."),
        "label" => (scalar(), "The name that people see."),
        "notes" => (scalar(), "Free text."),
        "parameters" => {
            (map_of(json!({ "anyOf": [scalar(), object(&PARAMETER_KEYS, &[])] })), "Values used as #{name}.")
        }
        "default" => (scalar(), "The value, unless a deployment gives another."),
        "required" => (json!({ "type": "boolean" }), "Each deployment must give a value."),
        "env" => (scalar(), "The worker's environment variable that holds this secret."),
        "file" => (
            scalar(),
            "For a group, the file with its body. For a parameter, the worker's file that holds this secret.",
        ),
        "sensitive" => (json!({ "type": "boolean" }), "Whether the value is encrypted where stored, and never shown."),
        "include" => (scalar(), "A file whose text is the value. It is bundled at deployment."),
        "services" => (defined("service"), "Controller services, by name."),
        "processors" => (defined("processor"), "Processors, by name."),
        "groups" => (defined("group"), "Groups, by name."),
        "funnels" => {
            (map_of(object(&["label", "notes"], &[])), "Funnels, by name. One that leads nowhere keeps its FlowFiles.")
        }
        "inputs" | "outputs" => (names(), "The names of ports."),
        "connections" => {
            (json!({ "type": ["array", "null"], "items": object(&CONNECTION_KEYS, &["from", "to"]) }), "Connections.")
        }
        "layout" => (json!({}), "Positions on the canvas."),
        "properties" => (map_of(json!({})), "The type's built-in properties."),
        "dynamic" => (map_of(json!({})), "Properties of your own, in order."),
        "terminate" => (names(), "Relationships whose FlowFiles are dropped."),
        "state" => (one_of(&STATES), "Whether it runs."),
        "schedule" => (object(&SCHEDULE_KEYS, &[]), "When it fires."),
        "every" => (scalar(), "An interval, such as `5 sec`."),
        "cron" => (scalar(), "Five crontab fields, or six or seven Quartz fields."),
        "zone" => (scalar(), "The time zone of `cron`. UTC if left out."),
        "overlap" => (one_of(&OVERLAPS), "What becomes of times that come during a firing."),
        "missed" => (one_of(&MISSES), "What becomes of times that passed while it could not run."),
        "concurrency" => (property(&Kind::Integer), "Tasks at once on each worker."),
        "singleton" => (property(&Kind::Boolean), "One instance in the whole cluster."),
        "placement" => (map_of(scalar()), "Labels that a worker must have."),
        "penalty" => (scalar(), "How long a penalized FlowFile waits."),
        "yield" => (scalar(), "How long the processor rests after its environment failed."),
        "retry" => (object(&RETRY_KEYS, &["relationships"]), "Tries FlowFiles again before it routes them."),
        "relationships" => (names(), "The outcomes that are tried again."),
        "attempts" => (property(&Kind::Integer), "Tries after the first."),
        "delay" => (scalar(), "The first wait, which doubles each time."),
        "max_backoff" => (scalar(), "The longest wait."),
        "from" | "to" => (scalar(), "A processor, funnel or port; `GROUP.PORT` for a port of a group."),
        "via" => (names(), "The relationships that it carries."),
        "back_pressure" => (object(&BACK_PRESSURE_KEYS, &[]), "When the connection is full."),
        "count" => (property(&Kind::Integer), "FlowFiles; 0 for no limit."),
        "size" => (scalar(), "Content, such as `1 GB`; 0 for no limit."),
        "expire_after" => (scalar(), "The age at which waiting FlowFiles are dropped."),
        "prioritizer" => (one_of(&PRIORITIZERS), "The order in which FlowFiles are served."),
        "partition_by" => (scalar(), "An attribute; each of its values has one consumer, in order."),
        "durable" => (property(&Kind::Boolean), "Always pass through the queue."),
        _ => return scalar(),
    };
    described(schema, help)
}

type Entry = (&'static str, &'static str, Vec<PropertySpec>, Option<&'static str>);

fn typed(keys: &[&str], catalogue: impl Iterator<Item = Entry>) -> Value {
    let (mut names, mut rules) = (Vec::new(), Vec::new());
    for (name, summary, specs, dynamic) in catalogue {
        names.push(json!({ "const": name, "description": summary }));
        let dynamic = dynamic.map_or(json!({ "maxProperties": 0 }), |help| json!({ "description": help }));
        let required: &[&str] = if specs.iter().any(|spec| spec.required) { &["properties"] } else { &[] };
        rules.push(json!({
            "if": { "properties": { "type": { "const": name } }, "required": ["type"] },
            "then": { "properties": { "properties": fields(&specs), "dynamic": dynamic }, "required": required },
        }));
    }
    let mut schema = object(keys, &["type"]);
    if !names.is_empty() {
        schema["properties"]["type"] = json!({ "anyOf": names });
        schema["allOf"] = rules.into();
    }
    schema
}

fn fields(specs: &[PropertySpec]) -> Value {
    let field = |spec: &PropertySpec| {
        let mut schema = described(property(&spec.kind), &spec.help);
        if let Some(default) = spec.default {
            schema["default"] = default.into();
        }
        (spec.name.to_owned(), schema)
    };
    let required: Vec<_> = specs.iter().filter(|spec| spec.required).map(|spec| spec.name).collect();
    json!({ "properties": specs.iter().map(field).collect::<Map<_, _>>(), "required": required, "additionalProperties": false })
}

fn property(kind: &Kind) -> Value {
    match kind {
        Kind::Integer => or_parameter(json!({ "type": ["integer", "string"], "pattern": "^-?[0-9]+$" })),
        Kind::Boolean => or_parameter(json!({ "enum": [true, false, "true", "false"] })),
        Kind::Choice { choices } => {
            let mut names: Vec<Value> = Vec::new();
            for name in choices.iter().flat_map(|choice| [choice.label, choice.value]) {
                // Numbers and booleans need no quotes.
                for spelling in [Some(name.into()), name.parse().ok()].into_iter().flatten() {
                    names.extend((!names.contains(&spelling)).then_some(spelling));
                }
            }
            or_parameter(json!({ "enum": names }))
        }
        Kind::List { items } => json!({ "items": property(items) }),
        Kind::Map { values } => map_of(property(values)),
        Kind::Fields { fields: specs } => fields(specs),
        _ => scalar(),
    }
}
