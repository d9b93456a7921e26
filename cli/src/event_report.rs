//! Events as text and as JSON.

use flumen_api::{Event, EventType};
use flumen_processor::DataSize;
use serde_json::{Value, json};

use crate::output::{counted, printable, table};

pub fn word(kind: EventType) -> String {
    kind.as_str_name().trim_start_matches("EVENT_TYPE_").to_lowercase()
}

/// RFC 3339, in UTC, with milliseconds.
pub fn precise_time(time_ms: i64) -> String {
    jiff::Timestamp::from_millisecond(time_ms).map(|time| format!("{time:.3}")).unwrap_or_default()
}

pub fn as_json(event: &Event) -> Value {
    let given = |text: &String| Some(text.clone()).filter(|text| !text.is_empty());
    let mut value = json!({
        "id": given(&event.id), "time": precise_time(event.time_ms), "type": word(event.r#type()),
        "component": event.component, "uuid": given(&event.uuid), "relationship": given(&event.relationship),
        "connection": given(&event.connection), "worker": given(&event.worker), "details": given(&event.details),
        "parents": event.parents, "parent_count": event.parent_count, "size": event.size,
        "attributes_before": event.attributes_before, "attributes": event.attributes, "incomplete": event.incomplete,
    });
    if let Some(done) = event.execution {
        value["execution"] = json!({ "in": done.taken, "out": done.sent, "failed": done.failed });
    }
    value
}

fn remark(event: &Event) -> String {
    let is_new =
        |name: &str| event.attributes.get(name).filter(|value| event.attributes_before.get(name) != Some(value));
    match (event.execution, &event.parents[..], is_new("error.message")) {
        (Some(done), ..) => format!("{} in, {} out, {} failed", done.taken, done.sent, done.failed),
        _ if !event.details.is_empty() => event.details.clone(),
        (.., Some(error)) => error.clone(),
        (_, [], _) => String::new(),
        (_, [parent], _) => format!("from {parent}"),
        _ => format!("from {}", counted(event.parent_count, "FlowFile")),
    }
}

pub fn as_table(events: &[Event]) -> String {
    if events.is_empty() {
        return "No events.".to_owned();
    }
    let row = |event: &Event| {
        let Event { component, relationship, id, .. } = event;
        [
            precise_time(event.time_ms),
            word(event.r#type()),
            component.clone(),
            relationship.clone(),
            id.clone(),
            remark(event),
        ]
    };
    table(["TIME", "TYPE", "COMPONENT", "RELATIONSHIP", "EVENT (UUID.SUFFIX)", "DETAILS"], events.iter().map(row))
}

/// With each attribute marked as added, removed or kept.
pub fn in_full(event: &Event) -> String {
    let facts = [
        ("Time", precise_time(event.time_ms)),
        ("Type", word(event.r#type())),
        ("FlowFile", event.uuid.clone()),
        ("Size", event.size.map(|size| DataSize(size).to_string()).unwrap_or_default()),
        ("Component", event.component.clone()),
        ("Relationship", event.relationship.clone()),
        ("Entered", event.connection.clone()),
        ("Worker", event.worker.clone()),
        ("Details", remark(event)),
        (
            "Note",
            if event.incomplete { "earlier events have gone, so attributes may be missing" } else { "" }.to_owned(),
        ),
    ];
    let facts = facts.iter().filter(|(_, fact)| !fact.is_empty());
    let mut text: String = facts.map(|(name, fact)| format!("{name:14}{}\n", printable(fact))).collect();
    let names: std::collections::BTreeSet<_> = event.attributes_before.keys().chain(event.attributes.keys()).collect();
    for name in names {
        let (before, after) = (event.attributes_before.get(name), event.attributes.get(name));
        let lines = if before == after { [(' ', after), (' ', None)] } else { [('-', before), ('+', after)] };
        for (mark, value) in lines.into_iter().filter_map(|(mark, value)| Some((mark, value?))) {
            text += &format!("\n{mark} {}: {}", printable(name), printable(value));
        }
    }
    text
}
