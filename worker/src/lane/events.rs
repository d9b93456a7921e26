//! Event records: one for each set of FlowFiles to which the same thing happened.

use flumen_model::{Batch, Name, now_ms, trace, wire};
use flumen_processor::{Edit, Lineage, Output, Way};
use flumen_storage::{Event, EventType, Execution};

pub fn event(kind: EventType, component: &str, batch: &Batch) -> Event {
    let ids = Some(wire::encode_ids(batch.headers().iter().map(|header| header.id)));
    Event { time_ms: now_ms(), r#type: kind.into(), component: component.to_owned(), ids, ..Event::default() }
}

pub fn add_attributes(event: &mut Event, batch: &Batch, names: &[Name]) {
    for name in names {
        match batch.column(name).and_then(|column| wire::encode_attribute(name, column, batch.len())) {
            Some(attribute) => event.attributes.push(attribute),
            None => event.removed_attributes.push(name.to_string()),
        }
    }
}

/// Says that each of `rows` of `input` is the parent of the FlowFile in the same place.
pub fn add_parents(event: &mut Event, input: &Batch, rows: &[u32]) {
    let families = || rows.chunk_by(|a, b| a == b);
    event.parents = Some(wire::encode_ids(families().map(|family| input.headers()[family[0] as usize].id)));
    event.children_per_parent = Some(wire::encode_runs(families().map(|family| family.len() as i64)));
}

/// What a processor did to make an output. `input` is `None` for a source.
pub fn of_output(component: &str, input: Option<&Batch>, output: &Output, sends: bool) -> Event {
    let kind = match &output.lineage {
        _ if input.is_none() => EventType::Created,
        Lineage::Same if sends && !output.failed && matches!(output.way, Way::To(_)) => EventType::Sent,
        Lineage::Same if output.edit == Edit::None => EventType::Routed,
        Lineage::Same => EventType::Changed,
        Lineage::Cloned => EventType::Cloned,
        Lineage::Forked => EventType::Forked,
        Lineage::Joined(_) => EventType::Joined,
    };
    let mut event = event(kind, component, &output.batch);
    add_attributes(&mut event, &output.batch, &output.changed);
    event.content = (output.edit == Edit::Content).then(|| trace::encode(output.batch.contents()));
    match (&output.lineage, input) {
        (Lineage::Joined(members), _) => event.parents = Some(wire::encode_ids(members.iter().copied())),
        (Lineage::Cloned | Lineage::Forked, Some(input)) => add_parents(&mut event, input, &output.rows),
        _ => {}
    }
    event
}

/// One execution of a processor, which took `taken` FlowFiles.
pub fn execution(component: &str, taken: usize, sent: usize, failed: usize) -> Event {
    Event {
        time_ms: now_ms(),
        r#type: EventType::Executed.into(),
        component: component.to_owned(),
        execution: Some(Execution { taken: taken as u64, sent: sent as u64, failed: failed as u64 }),
        ..Event::default()
    }
}
