//! What a backend would keep, in memory.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use async_trait::async_trait;
use flumen_model::{Batch, Blobs, MemoryBlobs};
use parking_lot::Mutex;
use tokio::time::Instant;

use crate::{Cache, CacheWrite, Cached, Claim, Error, Lines, Parked};

/// What the processors of a flow share.
#[derive(Clone)]
pub struct World {
    pub blobs: Arc<dyn Blobs>,
    pub cache: Arc<MemoryCache>,
    pub lines: Arc<MemoryLines>,
}

impl Default for World {
    fn default() -> Self {
        Self { blobs: Arc::new(MemoryBlobs::default()), cache: Arc::default(), lines: Arc::default() }
    }
}

/// Entries expire by tokio's clock, which a test can pause.
#[derive(Default)]
pub struct MemoryCache(Mutex<HashMap<String, (Cached, Option<Instant>)>>);

#[async_trait]
impl Cache for MemoryCache {
    async fn read(&self, keys: &[String]) -> Result<Vec<Cached>, Error> {
        let entries = self.0.lock();
        let read = |key| match entries.get(key) {
            Some((cached, Some(end))) if *end <= Instant::now() => Cached { value: None, stamp: cached.stamp },
            Some((cached, _)) => cached.clone(),
            None => Cached::default(),
        };
        Ok(keys.iter().map(read).collect())
    }

    async fn write(&self, writes: Vec<CacheWrite>) -> Result<Vec<bool>, Error> {
        let mut entries = self.0.lock();
        let write = |CacheWrite { key, stamp, value, lifetime }| {
            let entry = entries.entry(key).or_default();
            let is_current = entry.0.stamp == stamp;
            if is_current {
                *entry = (Cached { value, stamp: stamp + 1 }, lifetime.map(|lifetime| Instant::now() + lifetime));
            }
            is_current
        };
        Ok(writes.into_iter().map(write).collect())
    }
}

/// A line, a key and the order of parking.
type Place = (String, String, u64);

#[derive(Default)]
pub struct MemoryLines {
    parked: Arc<Mutex<BTreeMap<Place, Batch>>>,
    count: AtomicU64,
}

/// Puts its FlowFile back when it is dropped, unless it has been settled.
struct Taken {
    parked: Arc<Mutex<BTreeMap<Place, Batch>>>,
    entry: Option<(Place, Batch)>,
}

impl Drop for Taken {
    fn drop(&mut self) {
        self.parked.lock().extend(self.entry.take());
    }
}

impl MemoryLines {
    pub fn park(&self, line: &str, key: &str, batch: &Batch) {
        for row in 0..batch.len() {
            let place = (line.to_owned(), key.to_owned(), self.count.fetch_add(1, Ordering::Relaxed));
            self.parked.lock().insert(place, batch.slice(row..row + 1));
        }
    }

    /// Removes all that is on a line, in the order of parking.
    pub fn drain(&self, line: &str) -> Vec<Batch> {
        let mut entries: Vec<_> = self.parked.lock().extract_if(.., |place, _| place.0 == line).collect();
        entries.sort_by_key(|(place, _)| place.2);
        entries.into_iter().map(|(_, batch)| batch).collect()
    }

    /// Takes a claimed FlowFile off its line for good, as a commit does.
    pub fn settle(claim: Claim) {
        if let Ok(mut taken) = claim.downcast::<Taken>() {
            taken.entry = None;
        }
    }
}

#[async_trait]
impl Lines for MemoryLines {
    async fn take(&self, line: &str, key: &str) -> Result<Option<Parked>, Error> {
        let place = |order| (line.to_owned(), key.to_owned(), order);
        let entry = self.parked.lock().extract_if(place(0)..=place(u64::MAX), |_, _| true).next();
        Ok(entry.map(|entry| Parked {
            flowfile: entry.1.clone(),
            claim: Box::new(Taken { parked: self.parked.clone(), entry: Some(entry) }),
        }))
    }
}
