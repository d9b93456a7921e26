//! The cluster backend: queues in RabbitMQ, the truth in a shared Store, and hints and leases in Redis.

mod address;
mod arrivals;
mod broker;
mod cache;
mod commit;
mod consumer;
mod events;
mod hints;
mod leases;
mod ledger;
mod parking;
mod queues;
mod redis;
mod upkeep;

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use async_trait::async_trait;
use bytes::Bytes;
use dashmap::DashMap;
use flumen_model::{Blobs, Id};
use flumen_storage::{CacheEntry, Member};
use tokio::sync::{mpsc, watch};
use tokio::task::JoinSet;

use self::broker::Broker;
use self::hints::Hints;
use self::ledger::Ledger;
use self::parking::Parking;
use self::redis::Redis;
use crate::store::{self, Store};
use crate::*;

/// Stored data depends on it only through `Envelope::partitioning`, so a later release may change it.
const PARTITIONS: u16 = 8;

pub struct ClusterOptions {
    /// One URL, or one for each node, separated by commas.
    pub amqp_url: String,
    pub redis_url: String,
    pub store_url: String,
    /// With `None`, this process leaves removing old content and events to others.
    pub retention: Option<Retention>,
}

pub struct Cluster {
    services: Arc<Services>,
    /// Aborted when the backend is dropped.
    _upkeep: JoinSet<()>,
}

struct Services {
    /// Names this process in the leases on chores.
    process: String,
    store: Arc<dyn Store>,
    broker: Broker,
    redis: Arc<Redis>,
    hints: Hints,
    parking: Parking,
    ledger: Ledger,
    confirmed: mpsc::UnboundedSender<commit::Confirmed>,
    changes: watch::Sender<u64>,
    /// When each queue was last seen to be recorded in the Store.
    recorded: DashMap<QueueId, Instant>,
    queues_by_key: DashMap<String, QueueId>,
}

async fn until_it_works<T, F: Future<Output = Result<T>>>(attempt: impl Fn() -> F) -> T {
    let mut pause = Duration::from_millis(250);
    loop {
        match attempt().await {
            Ok(value) => return value,
            Err(error) => tracing::warn!("{error:#}; trying again"),
        }
        tokio::time::sleep(pause).await;
        pause = (pause * 2).min(Duration::from_secs(2));
    }
}

/// Keeps clusters that share a broker or a Redis apart: it is made once for each Store.
async fn namespace(store: &dyn Store) -> Result<String> {
    loop {
        if let Some(name) = store.get("cluster").await? {
            return Ok(String::from_utf8(name.to_vec())?);
        }
        store.swap("cluster", None, format!("flumen-{:08x}", Id::random().salt() as u32).into()).await?;
    }
}

impl Cluster {
    /// Waits for the services to be reachable. Fails only if a URL is wrong.
    pub async fn connect(options: ClusterOptions) -> Result<Arc<dyn Backend>> {
        let store = store::open(&options.store_url)?;
        let namespace = until_it_works(|| namespace(&*store)).await;
        let broker = Broker::new(&options.amqp_url, &namespace)?;
        let redis = Arc::new(Redis::new(&options.redis_url, &namespace)?);
        tokio::join!(until_it_works(|| broker.with_channel(async |_| Ok(()))), until_it_works(|| redis.members(None)));
        let (confirmed, confirmed_receiver) = mpsc::unbounded_channel();
        let services = Arc::new(Services {
            process: Id::random().to_string(),
            broker,
            hints: Hints::new(redis.clone()),
            parking: Parking::new(redis.clone(), store.clone()),
            ledger: Ledger::new(store.clone()),
            redis,
            store,
            confirmed,
            changes: watch::Sender::default(),
            recorded: DashMap::new(),
            queues_by_key: DashMap::new(),
        });
        let mut upkeep = JoinSet::new();
        upkeep.spawn(services.clone().settle_commits(confirmed_receiver));
        upkeep.spawn(services.clone().follow_hints());
        upkeep.spawn(services.clone().renew_holds());
        upkeep.spawn(services.clone().flush_ledger());
        upkeep.spawn(services.clone().reconcile_flows());
        if let Some(retention) = options.retention {
            upkeep.spawn(services.clone().collect(retention));
        }
        Ok(Arc::new(Self { services, _upkeep: upkeep }))
    }
}

impl Services {
    fn mark_key(&self, message: Id) -> String {
        self.redis.key(format_args!("mark:{message}"))
    }
}

#[async_trait]
impl Backend for Cluster {
    fn blobs(&self) -> Arc<dyn Blobs> {
        self.services.store.clone()
    }

    fn partitions(&self) -> u16 {
        PARTITIONS
    }

    async fn commit(&self, commit: Commit) -> Result<Committed> {
        self.services.commit(commit).await
    }

    async fn subscribe(&self, queue: &QueueId, prefetch: u16) -> Result<Box<dyn Subscription>> {
        Ok(Box::new(consumer::Consumer::open(self.services.clone(), queue, prefetch).await?))
    }

    async fn take_ranked(&self, queue: &QueueId, rank: &str) -> Result<Option<Delivery>> {
        self.services.parking.take_first(queue, rank).await
    }

    async fn positions(&self, flow: &str, connection: &str, count: u64) -> Result<Vec<Position>> {
        self.services.positions(flow, connection, count).await
    }

    async fn peek(&self, position: &Position) -> Result<Option<Message>> {
        self.services.parking.peek(position).await
    }

    async fn take(&self, position: &Position) -> Result<Option<Delivery>> {
        self.services.parking.offer_dropped().await;
        self.services.parking.take(position).await
    }

    fn view(&self, flow: &str) -> Arc<FlowView> {
        self.services.hints.view(flow)
    }

    async fn depths(&self, flow: &str) -> Result<Vec<(QueueId, Depth)>> {
        self.services.depths(flow).await
    }

    async fn counters(&self, flow: &str) -> Result<Vec<(Counter, u64)>> {
        self.services.hints.counters(flow).await
    }

    async fn retire(&self, flow: &str, connection: &str) -> Result<bool> {
        self.services.retire(flow, connection).await
    }

    async fn forget(&self, flow: &str) -> Result<()> {
        for folder in ["state", "cache", "events"] {
            self.services.store.delete_folder(&format!("{folder}/{flow}")).await?;
        }
        self.services.redis.run::<()>(::redis::pipe().del(self.services.arrivals_key(flow)).ignore()).await?;
        self.services.hints.forget_counters(flow).await
    }

    async fn mark(&self, message: Id) -> Result<Option<Mark>> {
        let (mark,): (Option<String>,) =
            self.services.redis.run(::redis::pipe().get(self.services.mark_key(message))).await?;
        let read = |mark: String| {
            let (configuration, position) = mark.split_once(' ')?;
            Some(Mark { configuration: configuration.parse().ok()?, position: position.parse().ok()? })
        };
        Ok(mark.and_then(read))
    }

    async fn attempt(&self, key: Id, starting: bool) -> Result<u32> {
        const REMEMBERED_SECONDS: i64 = 24 * 3600;
        let (redis, key) = (&self.services.redis, self.services.redis.key(format_args!("attempts:{key}")));
        if !starting {
            return redis.run::<()>(::redis::pipe().del(key)).await.map(|()| 0);
        }
        let (started,): (u32,) =
            redis.run(::redis::pipe().incr(&key, 1).expire(&key, REMEMBERED_SECONDS).ignore()).await?;
        Ok(started - 1)
    }

    async fn members(&self, announce: Option<Member>) -> Result<Vec<Member>> {
        self.services.redis.members(announce).await
    }

    async fn lease(&self, holder: &str, names: &[String]) -> Result<Vec<bool>> {
        self.services.redis.lease(holder, names, LEASE).await
    }

    async fn release(&self, holder: &str, names: &[String], leave: bool) -> Result<()> {
        self.services.redis.release(holder, names, leave).await
    }

    fn changes(&self) -> watch::Receiver<u64> {
        self.services.changes.subscribe()
    }

    async fn announce_change(&self) -> Result<()> {
        // A random number differs from the last even after Redis has gone back to a snapshot.
        let (redis, number) = (&self.services.redis, Id::random().salt());
        self.services.changes.send_replace(number);
        redis.run(::redis::pipe().set(redis.key("changes"), number)).await
    }

    async fn document(&self, path: &str) -> Result<Option<Bytes>> {
        Ok(self.services.store.get(path).await?)
    }

    async fn create_document(&self, path: &str, body: Bytes) -> Result<bool> {
        Ok(self.services.store.swap(path, None, body).await?)
    }

    async fn delete_document(&self, path: &str) -> Result<()> {
        Ok(self.services.store.delete(path).await?)
    }

    async fn list_documents(&self, folder: &str) -> Result<Vec<String>> {
        Ok(self.services.store.list(folder).await?)
    }

    async fn read_cache(&self, flow: &str, keys: &[String]) -> Result<Vec<CacheEntry>> {
        cache::read(&*self.services.store, flow, keys).await
    }

    async fn write_cache(&self, flow: &str, writes: Vec<(String, u64, CacheEntry)>) -> Result<Vec<bool>> {
        cache::write(&*self.services.store, flow, writes).await
    }

    fn event_pages(&self, flow: &str, filter: PageFilter) -> Pages {
        events::pages(self.services.store.clone(), flow, filter)
    }

    async fn close(&self) {
        self.services.parking.offer_dropped().await;
        if let Err(error) = self.services.ledger.flush().await {
            tracing::warn!("some content will be kept longer than needed: {error:#}");
        }
        self.services.broker.close().await;
    }
}
