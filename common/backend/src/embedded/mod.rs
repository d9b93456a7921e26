//! The embedded backend: one redb database, and a folder of blobs beside it. A commit is one transaction.

mod events;
mod queues;
mod sweeper;
mod tables;
mod writer;

use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::JoinHandle;

use anyhow::{Context, Result, bail};
use async_trait::async_trait;
use bytes::Bytes;
use flumen_model::{Blobs, Id, now_ms};
use flumen_storage::{CacheEntry, Member};
use futures::FutureExt;
use parking_lot::Mutex;
use prost::Message as _;
use redb::{Database, DatabaseError, ReadTransaction, ReadableDatabase, ReadableTable, WriteTransaction};
use tokio::sync::{oneshot, watch};
use tokio::task::spawn_blocking;

use self::queues::{Consumer, Queues};
use self::sweeper::Sweeper;
use self::tables::{ATTEMPTS, CACHE, DOCUMENTS, MARKS};
use self::writer::{Counters, Job, Writer};
use crate::store::Directory;
use crate::*;

/// The operating system caches the file too, so this only has to hold the index.
const CACHE_BYTES: usize = 8 << 20;

pub struct Embedded {
    queues: Arc<Queues>,
    directory: Directory,
    jobs: Mutex<Option<mpsc::Sender<Job>>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    counters: Counters,
    member: Mutex<Option<Member>>,
    changes: watch::Sender<u64>,
    /// The flow and key of the cache entry that was last checked for expiry.
    cache_swept_to: Arc<Mutex<(String, String)>>,
}

impl Embedded {
    /// For looking at a directory: no event or content is removed.
    pub fn open(path: &Path) -> Result<Arc<dyn Backend>> {
        Self::open_with(path, Retention::FOREVER)
    }

    /// Refuses a directory that another process has open.
    pub fn open_with(path: &Path, retention: Retention) -> Result<Arc<dyn Backend>> {
        let cannot_open = || format!("cannot open the data directory {}", path.display());
        let directory = Directory::open(path).with_context(cannot_open)?;
        let database = match Database::builder().set_cache_size(CACHE_BYTES).create(path.join("flumen.redb")) {
            Err(DatabaseError::DatabaseAlreadyOpen) => {
                bail!(
                    "the data directory {} is in use by another flumen; stop it, or use another --data-dir",
                    path.display()
                )
            }
            opened => opened.with_context(cannot_open)?,
        };
        std::fs::File::open(path)?.sync_all()?;
        let next_order = tables::prepare(&database).with_context(cannot_open)?;
        let queues = Arc::new(Queues::new(database, next_order));
        let counters = Counters::default();
        let ((jobs, job_receiver), (unneeded, unneeded_receiver)) = (mpsc::channel(), mpsc::channel::<PathBuf>());
        let writer = Writer::recover(queues.clone(), counters.clone(), next_order, directory.blob_folder(), unneeded)?;
        let sweeper = Sweeper::new(queues.clone(), retention, unneeded_receiver.try_iter());
        let threads = vec![
            std::thread::Builder::new().name("commit".into()).spawn(move || writer.run(job_receiver))?,
            std::thread::Builder::new().name("collect".into()).spawn(move || sweeper.run(unneeded_receiver))?,
        ];
        let (member, changes, cache_swept_to) = Default::default();
        let (jobs, threads) = (Mutex::new(Some(jobs)), Mutex::new(threads));
        Ok(Arc::new(Self { queues, directory, jobs, threads, counters, member, changes, cache_swept_to }))
    }

    fn read(&self) -> Result<ReadTransaction> {
        Ok(self.queues.database.begin_read()?)
    }

    async fn write<T: Send + 'static>(
        &self,
        change: impl FnOnce(&WriteTransaction) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let queues = self.queues.clone();
        spawn_blocking(move || {
            let transaction = queues.database.begin_write()?;
            let result = change(&transaction)?;
            transaction.commit()?;
            Ok(result)
        })
        .await?
    }
}

impl Drop for Embedded {
    fn drop(&mut self) {
        // The threads hold the database, and with it the directory's lock.
        self.jobs.lock().take();
        self.threads.lock().drain(..).for_each(|thread| drop(thread.join()));
    }
}

#[async_trait]
impl Backend for Embedded {
    fn blobs(&self) -> Arc<dyn Blobs> {
        Arc::new(self.directory.clone())
    }

    fn partitions(&self) -> u16 {
        1
    }

    async fn commit(&self, commit: Commit) -> Result<Committed> {
        let (reply, result) = oneshot::channel();
        self.jobs
            .lock()
            .as_ref()
            .and_then(|jobs| jobs.send((commit, reply)).ok())
            .context("the data directory is closed")?;
        Ok(Committed { kept: result.await??, settled: std::future::ready(Ok(())).boxed() })
    }

    async fn subscribe(&self, queue: &QueueId, _prefetch: u16) -> Result<Box<dyn Subscription>> {
        Ok(Box::new(Consumer::new(self.queues.clone(), queue)))
    }

    async fn take_ranked(&self, queue: &QueueId, rank: &str) -> Result<Option<Delivery>> {
        self.queues.take_ranked(queue, rank)
    }

    async fn positions(&self, flow: &str, connection: &str, count: u64) -> Result<Vec<Position>> {
        let (mut positions, mut found) = (Vec::new(), 0);
        self.queues.walk(&QueueId::new(flow, connection, 0), |position, _| {
            found += position.amount.count as u64;
            positions.push(position);
            found < count
        })?;
        Ok(positions)
    }

    async fn peek(&self, position: &Position) -> Result<Option<Message>> {
        self.queues.peek(position)
    }

    async fn take(&self, position: &Position) -> Result<Option<Delivery>> {
        self.queues.take(position)
    }

    fn view(&self, flow: &str) -> Arc<FlowView> {
        self.queues.view(flow)
    }

    async fn depths(&self, flow: &str) -> Result<Vec<(QueueId, Depth)>> {
        const SAMPLE_MESSAGES: usize = 64;
        let mut depths = self.view(flow).all(flow);
        for (queue, depth) in &mut depths {
            let mut times = Vec::new();
            self.queues.walk(queue, |_, message| {
                times.push(message.0.queued_ms);
                times.len() < SAMPLE_MESSAGES
            })?;
            depth.oldest_ms = times.into_iter().min();
        }
        Ok(depths)
    }

    async fn counters(&self, flow: &str) -> Result<Vec<(Counter, u64)>> {
        Ok(self.counters.lock().get(flow).cloned().unwrap_or_default().into_iter().collect())
    }

    async fn retire(&self, flow: &str, connection: &str) -> Result<bool> {
        Ok(self.view(flow).remove_if_empty(connection))
    }

    async fn forget(&self, flow: &str) -> Result<()> {
        self.counters.lock().remove(flow);
        let flow = flow.to_owned();
        self.write(move |transaction| {
            let states = format!("state/{flow}/");
            transaction.open_table(DOCUMENTS)?.retain(|path, _| !path.starts_with(&states))?;
            transaction.open_table(CACHE)?.retain(|(owner, _), _| owner != flow)?;
            events::forget(transaction, &flow)
        })
        .await
    }

    async fn mark(&self, message: Id) -> Result<Option<Mark>> {
        let mark = self.read()?.open_table(MARKS)?.get(message.0)?.map(|mark| mark.value());
        Ok(mark.map(|(configuration, position)| Mark { configuration, position }))
    }

    async fn attempt(&self, key: Id, starting: bool) -> Result<u32> {
        self.write(move |transaction| {
            let mut attempts = transaction.open_table(ATTEMPTS)?;
            let unfinished = attempts.remove(key.0)?.map_or(0, |count| count.value());
            if starting {
                attempts.insert(key.0, unfinished + 1)?;
            }
            Ok(unfinished)
        })
        .await
    }

    async fn members(&self, announce: Option<Member>) -> Result<Vec<Member>> {
        let mut member = self.member.lock();
        *member = announce.or(member.take());
        Ok(member.iter().cloned().collect())
    }

    async fn lease(&self, _holder: &str, names: &[String]) -> Result<Vec<bool>> {
        // The directory's lock already keeps every other process out.
        Ok(vec![true; names.len()])
    }

    async fn release(&self, _holder: &str, _names: &[String], _leave: bool) -> Result<()> {
        Ok(())
    }

    fn changes(&self) -> watch::Receiver<u64> {
        self.changes.subscribe()
    }

    async fn announce_change(&self) -> Result<()> {
        self.changes.send_modify(|number| *number += 1);
        Ok(())
    }

    async fn document(&self, path: &str) -> Result<Option<Bytes>> {
        Ok(self.read()?.open_table(DOCUMENTS)?.get(path)?.map(|body| Bytes::copy_from_slice(body.value())))
    }

    async fn create_document(&self, path: &str, body: Bytes) -> Result<bool> {
        let path = path.to_owned();
        self.write(move |transaction| {
            let mut documents = transaction.open_table(DOCUMENTS)?;
            let is_new = documents.get(path.as_str())?.is_none();
            if is_new {
                documents.insert(path.as_str(), &body[..])?;
            }
            Ok(is_new)
        })
        .await
    }

    async fn delete_document(&self, path: &str) -> Result<()> {
        let path = path.to_owned();
        self.write(move |transaction| Ok(transaction.open_table(DOCUMENTS)?.remove(path.as_str()).map(drop)?)).await
    }

    async fn list_documents(&self, folder: &str) -> Result<Vec<String>> {
        let prefix = format!("{folder}/");
        let mut names = std::collections::BTreeSet::new();
        for document in self.read()?.open_table(DOCUMENTS)?.range(prefix.as_str()..)? {
            let (path, _) = document?;
            let Some(below) = path.value().strip_prefix(&prefix) else { break };
            names.extend(below.split('/').next().map(str::to_owned));
        }
        Ok(names.into_iter().collect())
    }

    async fn read_cache(&self, flow: &str, keys: &[String]) -> Result<Vec<CacheEntry>> {
        let cache = self.read()?.open_table(CACHE)?;
        keys.iter().map(|key| cache_entry(&cache, flow, key)).collect()
    }

    async fn write_cache(&self, flow: &str, writes: Vec<(String, u64, CacheEntry)>) -> Result<Vec<bool>> {
        let (flow, swept_to) = (flow.to_owned(), self.cache_swept_to.clone());
        self.write(move |transaction| {
            let mut cache = transaction.open_table(CACHE)?;
            let mut written = Vec::with_capacity(writes.len());
            for (key, stamp, entry) in &writes {
                let is_current = cache_entry(&cache, &flow, key)?.stamp == *stamp;
                match entry.value {
                    Some(_) if is_current => {
                        drop(cache.insert((flow.as_str(), key.as_str()), &entry.encode_to_vec()[..])?)
                    }
                    None if is_current => drop(cache.remove((flow.as_str(), key.as_str()))?),
                    _ => {}
                }
                written.push(is_current);
            }
            // Each write pays for checking two entries, so that expired ones never pile up.
            sweep_cache(&mut cache, &mut swept_to.lock(), 2 * writes.len())?;
            Ok(written)
        })
        .await
    }

    fn event_pages(&self, flow: &str, filter: PageFilter) -> Pages {
        events::pages(self.queues.clone(), flow, filter)
    }

    async fn close(&self) {
        self.jobs.lock().take();
        let threads = std::mem::take(&mut *self.threads.lock());
        let _ = spawn_blocking(move || threads.into_iter().for_each(|thread| drop(thread.join()))).await;
    }
}

type CacheKey = (&'static str, &'static str);

fn cache_entry(cache: &impl ReadableTable<CacheKey, &'static [u8]>, flow: &str, key: &str) -> Result<CacheEntry> {
    Ok(cache.get((flow, key))?.map(|entry| CacheEntry::decode(entry.value())).transpose()?.unwrap_or_default())
}

fn sweep_cache(
    cache: &mut redb::Table<CacheKey, &'static [u8]>,
    swept_to: &mut (String, String),
    count: usize,
) -> Result<()> {
    let (now, from) = (now_ms(), std::mem::take(swept_to));
    let mut expired = Vec::new();
    for (index, entry) in cache.range((from.0.as_str(), from.1.as_str())..)?.take(count + 1).enumerate() {
        let (key, entry) = entry?;
        let key = || (key.value().0.to_owned(), key.value().1.to_owned());
        if index == count {
            *swept_to = key();
        } else if (1..now).contains(&CacheEntry::decode(entry.value())?.expires_ms) {
            expired.push(key());
        }
    }
    expired.iter().try_for_each(|(flow, key)| cache.remove((flow.as_str(), key.as_str())).map(drop))?;
    Ok(())
}
