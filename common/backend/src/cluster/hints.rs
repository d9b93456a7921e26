//! Queue depths and counts in Redis. Each commit adds its differences, and every process keeps a copy for backpressure.

use std::collections::HashMap;
use std::sync::Arc;

use anyhow::Result;
use dashmap::DashMap;
use parking_lot::Mutex;
use redis::Pipeline;

use super::redis::Redis;
use crate::{Amount, Counter, Depth, FlowView, QueueId, Standing};

/// Where a message lies: parked with its standing, or else in the broker.
pub type Shelf = Option<Standing>;
pub const SHELVES: [Shelf; 5] =
    [Some(Standing::Queued), Some(Standing::Delayed), Some(Standing::Deferred), Some(Standing::Held), None];

pub type Amounts = HashMap<(QueueId, Shelf), Amount>;

/// Set by the reconciler, so its absence shows that Redis has lost the hints.
const CHECKED: &str = "checked";
const VERSION: &str = "version";

pub struct Hints {
    redis: Arc<Redis>,
    flows: DashMap<String, Arc<Watched>>,
}

#[derive(Default)]
struct Watched {
    view: Arc<FlowView>,
    /// This process's differences that Redis has not been told yet.
    unsent: Mutex<Amounts>,
    version: Mutex<Option<i64>>,
}

pub fn add_to_depth(depth: &mut Depth, shelf: Shelf, amount: Amount) {
    depth.amounts[shelf.unwrap_or(Standing::Queued) as usize] += amount;
    depth.parked += if shelf.is_some() { amount.messages } else { 0 };
}

fn fields(queue: &QueueId, shelf: Shelf) -> [String; 3] {
    let shelf = shelf.map_or(4, |standing| standing as usize);
    ["m", "c", "b"].map(|measure| format!("{shelf}:{measure}:{}:{}", queue.slot, queue.connection))
}

fn read_field(flow: &str, field: &str, value: i64) -> Option<((QueueId, Shelf), Amount)> {
    let [shelf, measure, slot, connection] = field.splitn(4, ':').collect::<Vec<_>>()[..] else { return None };
    let of = |name| if measure == name { value } else { 0 };
    let place = (QueueId::new(flow, connection, slot.parse().ok()?), *SHELVES.get(shelf.parse::<usize>().ok()?)?);
    Some((place, Amount { messages: of("m"), count: of("c"), bytes: of("b") }))
}

fn counter_field(counter: &Counter) -> String {
    match counter {
        Counter::In { component } => format!("in\0{component}"),
        Counter::Out { component, relationship } => format!("out\0{component}\0{relationship}"),
        Counter::Worker { id } => format!("worker\0{id}"),
    }
}

fn read_counter(field: &str) -> Option<Counter> {
    match field.splitn(3, '\0').collect::<Vec<_>>()[..] {
        ["in", component] => Some(Counter::In { component: component.into() }),
        ["out", component, relationship] => {
            Some(Counter::Out { component: component.into(), relationship: relationship.into() })
        }
        ["worker", id] => Some(Counter::Worker { id: id.into() }),
        _ => None,
    }
}

impl Hints {
    pub fn new(redis: Arc<Redis>) -> Self {
        Self { redis, flows: DashMap::new() }
    }

    fn depth_key(&self, flow: &str) -> String {
        self.redis.key(format_args!("depths:{flow}"))
    }

    fn counter_key(&self, flow: &str) -> String {
        self.redis.key(format_args!("counts:{flow}"))
    }

    pub fn view(&self, flow: &str) -> Arc<FlowView> {
        self.flows.entry(flow.to_owned()).or_default().view.clone()
    }

    /// The flows whose view somebody holds.
    pub fn watched(&self) -> Vec<String> {
        self.flows.retain(|_, watched| Arc::strong_count(&watched.view) > 1);
        self.flows.iter().map(|entry| entry.key().clone()).collect()
    }

    fn watching(&self, flow: &str) -> Option<Arc<Watched>> {
        self.flows.get(flow).map(|watched| watched.clone())
    }

    /// Shows differences in this process at once. Pass them to [`sent`](Self::sent) later.
    pub fn note(&self, flow: &str, differences: &Amounts) {
        let Some(watched) = self.watching(flow) else { return };
        let mut unsent = watched.unsent.lock();
        for (place, amount) in differences {
            *unsent.entry(place.clone()).or_default() += *amount;
            watched.view.update(&place.0, |depth| add_to_depth(depth, place.1, *amount));
        }
        watched.view.notify();
    }

    pub fn sent(&self, flow: &str, differences: &Amounts) {
        let Some(watched) = self.watching(flow) else { return };
        let mut unsent = watched.unsent.lock();
        for (place, amount) in differences {
            unsent.entry(place.clone()).and_modify(|unsent| *unsent += -*amount);
        }
        unsent.retain(|_, amount| *amount != Amount::default());
        *watched.version.lock() = None;
    }

    pub fn write_depths(&self, pipeline: &mut Pipeline, flow: &str, differences: &Amounts) {
        let key = self.depth_key(flow);
        for ((queue, shelf), amount) in differences {
            for (field, difference) in
                fields(queue, *shelf).into_iter().zip([amount.messages, amount.count, amount.bytes])
            {
                pipeline.hincr(&key, field, difference).ignore();
            }
        }
        pipeline.hincr(&key, VERSION, 1).ignore();
    }

    pub fn write_counters(&self, pipeline: &mut Pipeline, flow: &str, counters: &HashMap<Counter, u64>) {
        for (counter, count) in counters {
            pipeline.hincr(self.counter_key(flow), counter_field(counter), count).ignore();
        }
    }

    /// Applies the reconciler's corrections.
    pub async fn correct(&self, flow: &str, differences: &Amounts) -> Result<()> {
        let mut pipeline = redis::pipe();
        self.write_depths(pipeline.atomic(), flow, differences);
        self.redis.run(&pipeline).await
    }

    pub async fn mark_checked(&self, flow: &str) -> Result<()> {
        self.redis.run(redis::pipe().hset(self.depth_key(flow), CHECKED, 1)).await
    }

    /// The depths in Redis, and whether they have been checked since it last lost its data.
    pub async fn read(&self, flow: &str) -> Result<(Amounts, bool)> {
        let (fields,): (HashMap<String, i64>,) = self.redis.run(redis::pipe().hgetall(self.depth_key(flow))).await?;
        let mut amounts = Amounts::new();
        for (place, amount) in fields.iter().filter_map(|(field, value)| read_field(flow, field, *value)) {
            *amounts.entry(place).or_default() += amount;
        }
        Ok((amounts, fields.contains_key(CHECKED)))
    }

    /// Brings the watched views up to date, and says whether any had changed.
    pub async fn refresh(&self) -> Result<bool> {
        let flows = self.watched();
        let mut pipeline = redis::pipe();
        for flow in &flows {
            pipeline.hget(self.depth_key(flow), VERSION);
        }
        let versions: Vec<Option<i64>> = if flows.is_empty() { Vec::new() } else { self.redis.run(&pipeline).await? };
        let mut any_changed = false;
        for (flow, version) in flows.iter().zip(versions) {
            let is_news = |watched: &Arc<Watched>| {
                version.is_some() && std::mem::replace(&mut *watched.version.lock(), version) != version
            };
            let Some(watched) = self.watching(flow).filter(is_news) else { continue };
            // Taken first: counting a difference twice for a moment is safer than missing it.
            let unsent_before = watched.unsent.lock().clone();
            let (amounts, _) = self.read(flow).await.inspect_err(|_| *watched.version.lock() = None)?;
            let unsent = watched.unsent.lock();
            let since_sent =
                unsent_before.iter().filter(|(place, amount)| amount.messages > 0 && !unsent.contains_key(place));
            let fresh = FlowView::default();
            for ((queue, shelf), amount) in amounts.iter().chain(&*unsent).chain(since_sent) {
                fresh.update(queue, |depth| add_to_depth(depth, *shelf, *amount));
            }
            watched.view.replace(fresh);
            watched.view.notify();
            any_changed = true;
        }
        Ok(any_changed)
    }

    pub async fn counters(&self, flow: &str) -> Result<Vec<(Counter, u64)>> {
        let (fields,): (HashMap<String, u64>,) = self.redis.run(redis::pipe().hgetall(self.counter_key(flow))).await?;
        Ok(fields.iter().filter_map(|(field, count)| Some((read_counter(field)?, *count))).collect())
    }

    pub async fn forget_queue(&self, queue: &QueueId) -> Result<()> {
        let (key, fields) = (self.depth_key(&queue.flow), SHELVES.map(|shelf| fields(queue, shelf)).concat());
        self.redis.run(redis::pipe().hdel(&key, fields).hincr(&key, VERSION, 1)).await
    }

    pub async fn forget_counters(&self, flow: &str) -> Result<()> {
        self.redis.run(redis::pipe().del(self.counter_key(flow))).await
    }
}
