//! Which blobs are still needed.
//!
//! Before a message is published, a page of the ledger says which blobs it refers to; after its consumer has committed,
//! a later page releases it. Both are sets, so a repeated delivery cannot release what another message still needs, as
//! it could with a counter.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use flumen_model::{Id, now_ms};
use flumen_storage::{FORMAT_VERSION, LedgerPage, Reference, check_version};
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use prost::Message as _;

use crate::message::id_bytes;
use crate::store::{BLOBS, Store, blob_path};
use crate::{Outgoing, Retention};

const FOLDER: &str = "ledger";

pub struct Ledger {
    store: Arc<dyn Store>,
    /// What need not be written at once: losing it only keeps blobs longer.
    unwritten: Mutex<LedgerPage>,
}

async fn write(store: &dyn Store, page: LedgerPage) -> Result<()> {
    let page = LedgerPage { format_version: FORMAT_VERSION, ..page };
    Ok(store.put(&format!("{FOLDER}/{}", Id::random()), page.encode_to_vec().into()).await?)
}

impl Ledger {
    pub fn new(store: Arc<dyn Store>) -> Self {
        Self { store, unwritten: Mutex::default() }
    }

    pub async fn refer(&self, messages: Vec<&Outgoing>, created: &[Id]) -> Result<()> {
        let reference = |Outgoing { queue, message, .. }: &Outgoing| Reference {
            message: message.0.id.clone(),
            flow: queue.flow.to_string(),
            connection: queue.connection.to_string(),
            written_ms: message.0.queued_ms.max(now_ms()),
            blobs: message.0.blobs.clone(),
        };
        let references: Vec<_> =
            messages.into_iter().filter(|outgoing| !outgoing.message.0.blobs.is_empty()).map(reference).collect();
        if !references.is_empty() {
            write(&*self.store, LedgerPage { references, ..LedgerPage::default() }).await?;
        }
        self.unwritten.lock().created.extend(created.iter().copied().map(id_bytes));
        Ok(())
    }

    pub fn release(&self, messages: impl Iterator<Item = Id>) {
        self.unwritten.lock().released.extend(messages.map(id_bytes));
    }

    pub async fn flush(&self) -> Result<()> {
        let page = std::mem::take(&mut *self.unwritten.lock());
        if page == LedgerPage::default() {
            return Ok(());
        }
        write(&*self.store, page.clone()).await.inspect_err(|_| {
            let mut unwritten = self.unwritten.lock();
            unwritten.released.extend(page.released);
            unwritten.created.extend(page.created);
        })
    }
}

/// Deletes the blobs that nothing needs. One process at a time runs it.
pub struct Collector {
    store: Arc<dyn Store>,
    retention: Retention,
    unneeded_since: HashMap<Id, Instant>,
}

/// A blob that no page mentions was left by a crash, or belongs to work that is taking very long.
const UNCLAIMED_RETENTION: Duration = Duration::from_secs(7 * 24 * 3600);

/// Size cuts retention no shorter, since a repeated delivery may still read the blob.
const LEAST_RETENTION: Duration = Duration::from_secs(600);

impl Collector {
    pub fn new(store: Arc<dyn Store>, retention: Retention) -> Self {
        Self { store, retention, unneeded_since: HashMap::new() }
    }

    async fn read(&self, names: Vec<String>) -> Result<LedgerPage> {
        let read = |name: String| async move {
            // A page vanishes only when another collector has taken over, and then this one must not go on.
            let body = self
                .store
                .get(&format!("{FOLDER}/{name}"))
                .await?
                .ok_or_else(|| anyhow::anyhow!("another process is collecting"))?;
            let page = LedgerPage::decode(body)?;
            check_version(page.format_version)?;
            anyhow::Ok(page)
        };
        let mut all = LedgerPage::default();
        let mut pages = stream::iter(names).map(read).buffer_unordered(8);
        while let Some(page) = pages.try_next().await? {
            all.references.extend(page.references);
            all.released.extend(page.released);
            all.created.extend(page.created);
        }
        Ok(all)
    }

    /// One pass. `is_lost` says of a reference that its message can no longer exist. Gives the references that remain.
    pub async fn collect(&mut self, is_lost: impl Fn(&Reference) -> bool) -> Result<Vec<Reference>> {
        // Only releases from the first listing count. Their messages' descendants were referred to before them, so
        // the second listing is sure to show those, although a listing is no snapshot.
        let mut names = self.store.list(FOLDER).await?;
        let first = self.read(names.clone()).await?;
        let newer: Vec<String> =
            self.store.list(FOLDER).await?.into_iter().filter(|name| names.binary_search(name).is_err()).collect();
        let second = self.read(newer.clone()).await?;
        names.extend(newer);

        let released: HashSet<Bytes> = first.released.into_iter().collect();
        let mut references: HashMap<Bytes, Reference> = first
            .references
            .into_iter()
            .chain(second.references)
            .map(|reference| (reference.message.clone(), reference))
            .collect();
        let blobs_of = |references: &HashMap<Bytes, Reference>| -> HashSet<Bytes> {
            references.values().flat_map(|reference| reference.blobs.iter().cloned()).collect()
        };
        let mut known = blobs_of(&references);
        known.extend(first.created.into_iter().chain(second.created));
        let before = references.len();
        references.retain(|message, reference| !released.contains(message) && !is_lost(reference));
        let created = self.delete_unneeded(&blobs_of(&references), &known).await?;

        let references: Vec<Reference> = references.into_values().collect();
        if names.len() > 1
            || references.len() < before
            || !names.is_empty() && references.is_empty() && created.is_empty()
        {
            let page = LedgerPage {
                references: references.clone(),
                released: second.released,
                created,
                ..LedgerPage::default()
            };
            if page != LedgerPage::default() {
                write(&*self.store, page).await?;
            }
            self.delete(names.into_iter().map(|name| format!("{FOLDER}/{name}")).collect()).await?;
        }
        Ok(references)
    }

    /// Gives the known blobs that are not needed, but are kept for now.
    async fn delete_unneeded(&mut self, needed: &HashSet<Bytes>, known: &HashSet<Bytes>) -> Result<Vec<Bytes>> {
        let stored = self.store.sizes(BLOBS).await?;
        let (now, earlier) = (Instant::now(), std::mem::take(&mut self.unneeded_since));
        let mut unneeded: Vec<_> = stored
            .iter()
            .filter_map(|(name, bytes)| Some((name.parse::<Id>().ok()?, *bytes)))
            .filter(|(id, _)| !needed.contains(&id.to_bytes()[..]))
            .map(|(id, bytes)| (earlier.get(&id).copied().unwrap_or(now), id, bytes))
            .collect();
        unneeded.sort_unstable();
        let (mut doomed, mut kept, mut newer_bytes) = (Vec::new(), Vec::new(), 0);
        for (since, id, bytes) in unneeded.into_iter().rev() {
            let is_known = known.contains(&id.to_bytes()[..]);
            newer_bytes += if is_known { bytes } else { 0 };
            let lifetime = match is_known {
                false => UNCLAIMED_RETENTION,
                true if newer_bytes > self.retention.content_bytes => self.retention.content_age.min(LEAST_RETENTION),
                true => self.retention.content_age,
            };
            if now - since > lifetime {
                doomed.push(blob_path(id));
            } else {
                self.unneeded_since.insert(id, since);
                kept.extend(is_known.then(|| id_bytes(id)));
            }
        }
        self.delete(doomed).await?;
        Ok(kept)
    }

    async fn delete(&self, paths: Vec<String>) -> Result<()> {
        let delete = |path: String| async move { self.store.delete(&path).await };
        Ok(stream::iter(paths).map(delete).buffer_unordered(8).try_collect().await?)
    }
}
