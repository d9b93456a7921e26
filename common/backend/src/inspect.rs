//! Looking into a connection, and taking FlowFiles out of it, on an operator's order.

use std::sync::Arc;

use anyhow::Result;
use flumen_model::{Batch, Header, now_ms, wire};
use flumen_storage::{Event, EventType};
use futures::future::{BoxFuture, try_join_all};
use tokio::task::spawn_blocking;

use crate::{Backend, Commit, Message, Outgoing, Position, QueueId};

async fn decode(backend: &dyn Backend, message: Message) -> Result<Batch> {
    let blobs = backend.blobs();
    Ok(spawn_blocking(move || message.decode(&*blobs)).await??)
}

async fn encode(backend: &dyn Backend, batch: Batch) -> Result<Message> {
    let blobs = backend.blobs();
    Ok(spawn_blocking(move || Message::encode(&batch, &*blobs)).await??)
}

/// The first `limit` waiting FlowFiles among those that `select` picks.
pub async fn browse(
    backend: &Arc<dyn Backend>,
    flow: &str,
    connection: &str,
    limit: usize,
    mut select: impl FnMut(&Batch) -> Result<Vec<u32>> + Send,
) -> Result<Vec<Batch>> {
    let mut found = Vec::new();
    let mut seen = std::collections::HashSet::new();
    let (mut wanted, mut depth) = (limit, limit as u64);
    loop {
        let mut positions = backend.positions(flow, connection, depth).await?;
        let is_all = positions.iter().map(|position| position.amount.count as u64).sum::<u64>() < depth;
        positions.retain(|position| seen.insert(position.id));
        for position in positions {
            let Some(message) = backend.peek(&position).await?.filter(|_| wanted > 0) else { continue };
            let batch = decode(&**backend, message).await?;
            let mut rows = select(&batch)?;
            rows.truncate(wanted);
            wanted -= rows.len();
            found.extend((!rows.is_empty()).then(|| batch.select(&rows)));
            if wanted == 0 {
                return Ok(found);
            }
        }
        if is_all || wanted == 0 {
            return Ok(found);
        }
        depth = depth.saturating_mul(8);
    }
}

/// What becomes of FlowFiles that are taken out of a connection.
pub enum Fate {
    Drop,
    MoveTo(String),
    Expire,
}

/// Takes the rows that `decide` names out of a connection, and counts them. The rest keep their place.
pub async fn extract(
    backend: &Arc<dyn Backend>,
    flow: &str,
    connection: &str,
    mut decide: impl FnMut(&Batch) -> Result<Vec<(Fate, Vec<u32>)>> + Send,
) -> Result<u64> {
    let mut extracted = 0;
    let mut settling = Vec::new();
    for position in backend.positions(flow, connection, u64::MAX).await? {
        if let Some((count, settled)) = extract_at(&**backend, position, &mut decide).await? {
            extracted += count;
            settling.push(settled);
        }
    }
    try_join_all(settling).await?;
    Ok(extracted)
}

/// Drops the FlowFiles at the front of a connection whose lineage started before `born_before_ms`.
pub async fn expire(backend: &Arc<dyn Backend>, flow: &str, connection: &str, born_before_ms: i64) -> Result<()> {
    const FLOWFILES_AT_ONCE: u64 = 200_000;
    let mut decide = |batch: &Batch| {
        let rows = (0..batch.len() as u32).filter(|&row| batch.headers()[row as usize].born_ms < born_before_ms);
        Ok(vec![(Fate::Expire, rows.collect())])
    };
    let mut settling = Vec::new();
    let mut fresh_slots = Vec::new();
    for position in backend.positions(flow, connection, FLOWFILES_AT_ONCE).await? {
        let slot = position.queue.slot;
        if !fresh_slots.contains(&slot) {
            match extract_at(&**backend, position, &mut decide).await? {
                Some((_, settled)) => settling.push(settled),
                None => fresh_slots.push(slot),
            }
        }
    }
    try_join_all(settling).await.map(drop)
}

/// `None` if nothing was taken out of the message.
async fn extract_at(
    backend: &dyn Backend,
    position: Position,
    decide: &mut (impl FnMut(&Batch) -> Result<Vec<(Fate, Vec<u32>)>> + Send),
) -> Result<Option<(u64, BoxFuture<'static, Result<()>>)>> {
    let Some(delivery) = backend.take(&position).await? else { return Ok(None) };
    let batch = decode(backend, delivery.message.clone()).await?;
    let QueueId { flow, connection, .. } = &position.queue;
    let mut commit = Commit::new(flow);
    let mut stays = vec![true; batch.len()];
    for (fate, rows) in decide(&batch)?.into_iter().filter(|(_, rows)| !rows.is_empty()) {
        rows.iter().for_each(|&row| stays[row as usize] = false);
        let taken = batch.select(&rows);
        let ids = Some(wire::encode_ids(taken.headers().iter().map(|header| header.id)));
        let entered = if let Fate::MoveTo(destination) = &fate { destination.clone() } else { String::new() };
        let (kind, details) = match fate {
            Fate::Drop => (EventType::Dropped, "dropped by an operator".to_owned()),
            Fate::Expire => (EventType::Expired, String::new()),
            Fate::MoveTo(destination) => {
                // Another lap: it may now meet a processor for the second time, and that is not a replay.
                let moved = taken.map_headers(|header| Header { laps: header.laps + 1, attempts: 0, ..header });
                commit
                    .outgoing
                    .push(Outgoing::queued(QueueId::new(flow, &destination, 0), encode(backend, moved).await?));
                (EventType::Routed, format!("moved to `{destination}` by an operator"))
            }
        };
        let event = Event {
            time_ms: now_ms(),
            r#type: kind.into(),
            component: connection.to_string(),
            ids,
            details,
            connection: entered,
            ..Event::default()
        };
        commit.events.push(&event);
    }
    let rest: Vec<u32> = (0..batch.len() as u32).filter(|&row| stays[row as usize]).collect();
    if rest.len() == batch.len() {
        return Ok(None);
    }
    if !rest.is_empty() {
        commit.replacements.push(position.leave(&delivery.message, encode(backend, batch.select(&rest)).await?));
    }
    commit.receipts.push(delivery.receipt);
    Ok(Some(((batch.len() - rest.len()) as u64, backend.commit(commit).await?.settled)))
}
