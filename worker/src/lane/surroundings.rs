//! Gives a processor its [`Context`], on top of the backend.

use std::sync::Arc;

use async_trait::async_trait;
use flumen_backend::{Backend, QueueId, Receipt, line_connection};
use flumen_model::{Id, now_ms};
use flumen_processor::{Cache, CacheWrite, Cached, Context, Error, Lines, Parked, Surroundings, find_outlet};
use flumen_storage::{CacheEntry, FORMAT_VERSION, check_version};
use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;

use super::gate::Gate;
use super::parcel::{Address, Parcel};
use crate::Worker;
use crate::graph::Graph;

/// `None` for a funnel or port.
pub fn context(
    worker: &Worker,
    graph: &Graph,
    node: usize,
    gate: &Arc<Gate>,
    stopping: &CancellationToken,
) -> Option<Context> {
    let shared = Arc::new(Shared { backend: worker.backend.clone(), flow: graph.flow.name.clone() });
    let gate = gate.clone();
    Some(Context::new(Surroundings {
        flow: graph.flow.name.clone(),
        component: graph.path(node).to_owned(),
        failure: find_outlet(&graph.settings(node)?.outlets, "failure"),
        blobs: worker.backend.blobs(),
        cache: shared.clone(),
        lines: shared,
        state: Mutex::default(),
        stopping: stopping.clone(),
        is_full: Box::new(move |relationship| gate.holds_back(node, relationship)),
        listen_address: worker.options.listen_address,
    }))
}

struct Shared {
    backend: Arc<dyn Backend>,
    flow: String,
}

fn unavailable(error: anyhow::Error) -> Error {
    Error::unavailable(format!("{error:#}"))
}

#[async_trait]
impl Cache for Shared {
    async fn read(&self, keys: &[String]) -> Result<Vec<Cached>, Error> {
        let now = now_ms();
        let cached = |entry: CacheEntry| {
            check_version(entry.format_version.max(1)).map_err(Error::unavailable)?;
            Ok(Cached { value: entry.value.filter(|_| !(1..=now).contains(&entry.expires_ms)), stamp: entry.stamp })
        };
        self.backend.read_cache(&self.flow, keys).await.map_err(unavailable)?.into_iter().map(cached).collect()
    }

    async fn write(&self, writes: Vec<CacheWrite>) -> Result<Vec<bool>, Error> {
        let (now, new_stamp) = (now_ms(), Id::random().salt().max(1));
        let entry = |CacheWrite { key, stamp, value, lifetime }| {
            let expires_ms = lifetime.map_or(0, |lifetime| now + lifetime.as_millis() as i64);
            (key, stamp, CacheEntry { format_version: FORMAT_VERSION, stamp: new_stamp, value, expires_ms })
        };
        self.backend.write_cache(&self.flow, writes.into_iter().map(entry).collect()).await.map_err(unavailable)
    }
}

/// FlowFiles on a metro line are ranked by their key, which is how they are found again.
pub fn line_rank(key: &str) -> String {
    format!("{:032x}", Id::of(key).0)
}

/// What taking a FlowFile from a metro line adds to the commit.
pub struct LineClaim {
    pub receipt: Receipt,
    /// The others with its key that were in the same message.
    pub rest: Option<Parcel>,
}

#[async_trait]
impl Lines for Shared {
    async fn take(&self, line: &str, key: &str) -> Result<Option<Parked>, Error> {
        let (queue, rank) = (QueueId::new(&self.flow, &line_connection(line), 0), line_rank(key));
        let Some(delivery) = self.backend.take_ranked(&queue, &rank).await.map_err(unavailable)? else {
            return Ok(None);
        };
        let blobs = self.backend.blobs();
        let decoding = tokio::task::spawn_blocking(move || delivery.message.decode(&*blobs));
        let batch = decoding.await.map_err(Error::unavailable)?.map_err(Error::unavailable)?;
        let address = Address { rank: Some(rank), ..Address::new(queue) };
        let rest = (batch.len() > 1).then(|| Parcel::new(address, batch.slice(1..batch.len())));
        Ok(Some(Parked { flowfile: batch.slice(0..1), claim: Box::new(LineClaim { receipt: delivery.receipt, rest }) }))
    }
}
