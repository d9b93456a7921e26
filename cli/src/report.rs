//! A flow's status report, as JSON and as text.

use std::time::Duration;

use flumen_api::{ConnectionStatus, FlowStatus, ProcessorState, ProcessorStatus};
use flumen_processor::DataSize;
use serde_json::{Map, Value, json};

use crate::output::{age, printable, table, time};

fn state(processor: &ProcessorStatus) -> &'static str {
    match processor.state() {
        ProcessorState::Running => "running",
        ProcessorState::Stopped => "stopped",
        ProcessorState::Disabled => "disabled",
        ProcessorState::Invalid => "invalid",
        ProcessorState::Unspecified => "unknown",
    }
}

fn some(text: &str) -> Option<&str> {
    Some(text).filter(|text| !text.is_empty())
}

pub fn as_json(status: &FlowStatus) -> Value {
    let processor = |processor: &ProcessorStatus| {
        let last_error = processor.last_error.as_ref();
        let fields = json!({
            "type": some(&processor.r#type),
            "state": state(processor),
            "in": processor.taken,
            "out": processor.sent,
            "problems": processor.problems,
            "last_error": last_error.map(|e| json!({ "time": time(e.time_ms), "message": e.message, "worker": e.worker })),
            "blocked": some(&processor.blocked),
        });
        (processor.path.clone(), fields)
    };
    let connection = |connection: &ConnectionStatus| {
        let ConnectionStatus { name, from, to, count, bytes, parked, oldest_age_ms, full, removed } = connection;
        let fields = json!({
            "from": some(from), "to": some(to), "count": count, "bytes": bytes, "parked": parked,
            "oldest_age_ms": oldest_age_ms, "full": full, "removed": removed,
        });
        (name.clone(), fields)
    };
    let workers = status
        .workers
        .iter()
        .map(|w| json!({ "id": w.id, "in": w.taken, "labels": w.labels, "shards": w.shards, "leaving": w.leaving }));
    json!({
        "name": status.name,
        "revision": status.revision,
        "deleted": status.deleted,
        "processors": status.processors.iter().map(processor).collect::<Map<_, _>>(),
        "connections": status.connections.iter().map(connection).collect::<Map<_, _>>(),
        "quarantined": status.quarantined,
        "workers": workers.collect::<Vec<_>>(),
        "notices": status.notices,
    })
}

pub fn as_text(status: &FlowStatus) -> String {
    let deleted = if status.deleted { " (deleted)" } else { "" };
    let mut parts = vec![format!("{}, revision {}{deleted}\n", status.name, status.revision)];
    let processor = |processor: &ProcessorStatus| {
        let sent: Vec<_> =
            processor.sent.iter().map(|(relationship, count)| format!("{relationship} {count}")).collect();
        [
            processor.path.clone(),
            processor.r#type.clone(),
            state(processor).to_owned(),
            processor.taken.to_string(),
            sent.join(", "),
        ]
    };
    if !status.processors.is_empty() {
        parts.push(table(["PROCESSOR", "TYPE", "STATE", ">IN", "OUT"], status.processors.iter().map(processor)));
    }
    let connection = |connection: &ConnectionStatus| {
        let oldest = connection.oldest_age_ms.map(|ms| age(Duration::from_millis(ms))).unwrap_or_default();
        let (count, parked) = (connection.count.to_string(), connection.parked.to_string());
        [connection.name.clone(), count, parked, DataSize(connection.bytes).to_string(), oldest]
    };
    let occupied: Vec<_> =
        status.connections.iter().filter(|connection| connection.count > 0).map(connection).collect();
    if !occupied.is_empty() {
        parts.push(table(["CONNECTION", ">WAITING", ">PARKED", ">SIZE", ">OLDEST"], occupied));
    } else if status.quarantined == 0 {
        parts.push("Nothing is waiting.\n".to_owned());
    }
    if !status.workers.is_empty() {
        let rows = status.workers.iter().map(|worker| {
            let leaving = if worker.leaving { " (leaving)" } else { "" };
            let mut heads: Vec<_> = worker.shards.iter().map(|shard| without_partition(shard)).collect();
            heads.dedup();
            [format!("{}{leaving}", worker.id), worker.taken.to_string(), heads.join(", ")]
        });
        parts.push(table(["WORKER", ">IN", "SHARDS"], rows));
    }
    if !status.notices.is_empty() {
        parts.push(status.notices.iter().map(|notice| printable(notice) + "\n").collect());
    }
    parts.join("\n")
}

fn without_partition(shard: &str) -> &str {
    shard.rsplit_once('#').filter(|(_, number)| number.parse::<u16>().is_ok()).map_or(shard, |(head, _)| head)
}
