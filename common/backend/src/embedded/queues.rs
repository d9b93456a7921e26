//! Taking messages from the embedded queues. They stay in the database until a commit acknowledges them; memory holds
//! only which of them are taken.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use bytes::Bytes;
use dashmap::DashMap;
use flumen_model::{Id, now_ms};
use parking_lot::Mutex;
use redb::{Database, ReadTransaction, ReadableDatabase, ReadableTable};
use tokio::sync::watch;

use super::tables::{BATCHES, ENTRIES, MARKS, Section, key_of, read_entry, section_prefix};
use crate::{Delivery, FlowView, Message, Position, QueueId, Receipt, Subscription};

pub struct Queues {
    pub database: Database,
    views: DashMap<String, Arc<FlowView>>,
    states: DashMap<QueueId, Arc<QueueState>>,
    /// Messages below this order were there before this process started.
    first_order: u64,
}

#[derive(Default)]
struct QueueState {
    taken: Mutex<HashSet<Vec<u8>>>,
    /// Messages that this process has taken and given back.
    returned: Mutex<HashSet<Id>>,
    /// How many messages this process has taken.
    deliveries: std::sync::atomic::AtomicU64,
    arrivals: watch::Sender<()>,
}

/// Keeps others from a message until it is dropped.
pub struct Hold {
    pub key: Vec<u8>,
    pub blobs: Vec<Id>,
    pub acknowledged: bool,
    id: Id,
    state: Arc<QueueState>,
}

impl Drop for Hold {
    fn drop(&mut self) {
        if !self.acknowledged {
            self.state.returned.lock().insert(self.id);
        }
        self.state.taken.lock().remove(&self.key);
        if !self.acknowledged {
            self.state.arrivals.send_replace(());
        }
    }
}

/// No consumer has more than this many messages in flight, so later ones cannot have been at a crash.
const MOST_IN_FLIGHT: u64 = 64;

enum Next {
    Message(Box<Delivery>),
    NotBefore(Option<i64>),
}

impl Queues {
    pub fn new(database: Database, first_order: u64) -> Self {
        Self { database, views: DashMap::new(), states: DashMap::new(), first_order }
    }

    pub fn view(&self, flow: &str) -> Arc<FlowView> {
        self.views.entry(flow.to_owned()).or_default().clone()
    }

    fn state(&self, queue: &QueueId) -> Arc<QueueState> {
        self.states.entry(queue.clone()).or_default().clone()
    }

    pub fn announce_arrival(&self, queue: &QueueId) {
        self.state(queue).arrivals.send_replace(());
    }

    /// Takes a message that is about to be written.
    pub fn keep(&self, position: &Position, message: &Message) -> Receipt {
        let state = self.state(&position.queue);
        state.taken.lock().insert(key_of(position));
        receipt(state, position, message)
    }

    fn with_batch(transaction: &ReadTransaction, mut message: Message) -> Result<Message> {
        let batches = transaction.open_table(BATCHES)?;
        message.0.batch =
            Bytes::copy_from_slice(batches.get(message.id().0)?.context("a message has no batch")?.value());
        Ok(message)
    }

    /// Takes the first free message whose key has one of the prefixes, if it is due by `now_ms`.
    fn take_first(&self, queue: &QueueId, prefixes: &[Vec<u8>], now_ms: i64) -> Result<Next> {
        let state = self.state(queue);
        // Locked before reading, so that a message that is acknowledged meanwhile is seen as either taken or gone.
        let mut taken = state.taken.lock();
        let transaction = self.database.begin_read()?;
        let entries = transaction.open_table(ENTRIES)?;
        let mut next_wake = None;
        for prefix in prefixes {
            for entry in entries.range(&prefix[..]..)? {
                let (key, entry) = entry?;
                if !key.value().starts_with(prefix) {
                    break;
                }
                if taken.contains(key.value()) {
                    continue;
                }
                let (position, message) = read_entry(key.value(), entry.value())?;
                if position.wake_ms > now_ms {
                    next_wake = Some(position.wake_ms);
                    break;
                }
                taken.insert(key.value().to_vec());
                drop(taken);
                let is_early = state.deliveries.fetch_add(1, std::sync::atomic::Ordering::Relaxed) < MOST_IN_FLIGHT;
                let redelivered = state.returned.lock().remove(&position.id)
                    || position.order < self.first_order
                        && (is_early || transaction.open_table(MARKS)?.get(position.id.0)?.is_some());
                let receipt = receipt(state.clone(), &position, &message);
                return Ok(Next::Message(Box::new(Delivery {
                    message: Self::with_batch(&transaction, message)?,
                    receipt,
                    redelivered,
                })));
            }
        }
        Ok(Next::NotBefore(next_wake))
    }

    fn take_prefixed(&self, queue: &QueueId, prefix: Vec<u8>) -> Result<Option<Delivery>> {
        Ok(match self.take_first(queue, &[prefix], i64::MAX)? {
            Next::Message(delivery) => Some(*delivery),
            Next::NotBefore(_) => None,
        })
    }

    pub fn take_ranked(&self, queue: &QueueId, rank: &str) -> Result<Option<Delivery>> {
        self.take_prefixed(queue, [&section_prefix(queue, Section::Ranked), rank.as_bytes()].concat())
    }

    pub fn take(&self, position: &Position) -> Result<Option<Delivery>> {
        self.take_prefixed(&position.queue, key_of(position))
    }

    pub fn peek(&self, position: &Position) -> Result<Option<Message>> {
        let (transaction, key) = (self.database.begin_read()?, key_of(position));
        let entries = transaction.open_table(ENTRIES)?;
        let Some(entry) = entries.get(&key[..])? else { return Ok(None) };
        Self::with_batch(&transaction, read_entry(&key, entry.value())?.1).map(Some)
    }

    /// Calls `visit` with a queue's messages, in order, until it says to stop.
    pub fn walk(&self, queue: &QueueId, mut visit: impl FnMut(Position, Message) -> bool) -> Result<()> {
        let prefix = [queue.key().as_bytes(), &[0]].concat();
        let transaction = self.database.begin_read()?;
        for entry in transaction.open_table(ENTRIES)?.range(&prefix[..]..)? {
            let (key, entry) = entry?;
            let (position, message) = read_entry(key.value(), entry.value())?;
            if !key.value().starts_with(&prefix) || !visit(position, message) {
                break;
            }
        }
        Ok(())
    }
}

fn receipt(state: Arc<QueueState>, position: &Position, message: &Message) -> Receipt {
    let hold =
        Hold { key: key_of(position), blobs: message.blobs().collect(), acknowledged: false, id: position.id, state };
    Receipt::new(position.queue.clone(), message, position.standing, hold)
}

pub struct Consumer {
    queues: Arc<Queues>,
    queue: QueueId,
    prefixes: [Vec<u8>; 3],
    arrivals: watch::Receiver<()>,
}

impl Consumer {
    pub fn new(queues: Arc<Queues>, queue: &QueueId) -> Self {
        let prefixes = [Section::Timed, Section::Ranked, Section::Plain].map(|section| section_prefix(queue, section));
        Self { arrivals: queues.state(queue).arrivals.subscribe(), queues, queue: queue.clone(), prefixes }
    }
}

#[async_trait]
impl Subscription for Consumer {
    async fn next(&mut self) -> Result<Delivery> {
        loop {
            self.arrivals.mark_unchanged();
            let now = now_ms();
            match self.queues.take_first(&self.queue, &self.prefixes, now)? {
                Next::Message(delivery) => return Ok(*delivery),
                Next::NotBefore(None) => self.arrivals.changed().await?,
                Next::NotBefore(Some(wake_ms)) => {
                    let _ =
                        tokio::time::timeout(Duration::from_millis((wake_ms - now) as u64), self.arrivals.changed())
                            .await;
                }
            }
        }
    }

    async fn close(self: Box<Self>) {}
}
