//! Parked messages. Each is a document in the Store whose name says all that a queue needs to order it.
//!
//! Redis indexes the names of each queue in two sorted sets: `ready`, by name, and `waiting`, by the time at which a
//! message wakes or its taker's lease runs out. A hash, `taken`, tells the two apart.

use std::collections::HashMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, LazyLock};

use anyhow::Result;
use flumen_model::now_ms;
use futures::{StreamExt, TryStreamExt, stream};
use parking_lot::Mutex;
use prost::Message as _;
use redis::{Script, ScriptInvocation};

use super::redis::{Redis, timed_script};
use crate::store::Store;
use crate::{Amount, Delivery, LEASE, Message, Outgoing, Position, QueueId, Receipt, Standing};

/// Leases the first ready name that starts with ARGV[2], for ARGV[1] milliseconds.
static TAKE_FIRST: LazyLock<Script> = LazyLock::new(|| {
    timed_script(
        "for _, name in ipairs(redis.call('ZRANGEBYSCORE', KEYS[2], '-inf', now, 'LIMIT', 0, 1000)) do
           redis.call('ZREM', KEYS[2], name)
           redis.call('ZADD', KEYS[1], 0, name)
         end
         local name = redis.call('ZRANGEBYLEX', KEYS[1], '[' .. ARGV[2], '(' .. ARGV[2] .. '~', 'LIMIT', 0, 1)[1]
         if not name then return false end
         redis.call('ZREM', KEYS[1], name)
         redis.call('ZADD', KEYS[2], now + ARGV[1], name)
         redis.call('HSET', KEYS[3], name, now + ARGV[1])
         return name",
    )
});

/// Leases names for ARGV[1] milliseconds. With ARGV[2], only if nobody has the lease.
static HOLD: LazyLock<Script> = LazyLock::new(|| {
    timed_script(
        "for index = 3, #ARGV do
           if ARGV[2] == '1' and tonumber(redis.call('HGET', KEYS[3], ARGV[index]) or 0) > now then return 0 end
           redis.call('ZREM', KEYS[1], ARGV[index])
           redis.call('ZADD', KEYS[2], now + ARGV[1], ARGV[index])
           redis.call('HSET', KEYS[3], ARGV[index], now + ARGV[1])
         end
         return 1",
    )
});

/// Offers names, each after its delay. With ARGV[1], only those that the index lacks.
static OFFER: LazyLock<Script> = LazyLock::new(|| {
    timed_script(
        "for index = 2, #ARGV, 2 do
           local name = ARGV[index]
           if ARGV[1] == '0' or not (redis.call('ZSCORE', KEYS[1], name) or redis.call('ZSCORE', KEYS[2], name)) then
             redis.call('HDEL', KEYS[3], name)
             if ARGV[index + 1] == '0' then
               redis.call('ZREM', KEYS[2], name)
               redis.call('ZADD', KEYS[1], 0, name)
             else
               redis.call('ZADD', KEYS[2], now + ARGV[index + 1], name)
             end
           end
         end",
    )
});

const STORE_CONCURRENCY: usize = 16;

type Names = HashMap<QueueId, HashMap<String, i64>>;

pub struct Parking {
    redis: Arc<Redis>,
    store: Arc<dyn Store>,
    holds: Arc<Mutex<Holds>>,
    /// Keeps a renewal from overtaking the offer of the same name.
    upkeep: tokio::sync::Mutex<()>,
    last_order: AtomicU64,
}

/// Names with their wake times.
#[derive(Default)]
struct Holds {
    held: Names,
    dropped: Names,
}

/// This process's lease on a parked message, renewed until it is dropped.
pub struct Hold {
    queue: QueueId,
    name: String,
    holds: Arc<Mutex<Holds>>,
}

impl Hold {
    /// Stops renewing, and gives the wake time unless that was done before.
    fn end(&self, holds: &mut Holds) -> Option<i64> {
        holds.held.get_mut(&self.queue)?.remove(&self.name)
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        let mut holds = self.holds.lock();
        if let Some(wake_ms) = self.end(&mut holds) {
            holds.dropped.entry(self.queue.clone()).or_default().insert(self.name.clone(), wake_ms);
        }
    }
}

fn name_of(position: &Position) -> String {
    let Position { rank, order, wake_ms, standing, amount: Amount { count, bytes, .. }, id, .. } = position;
    format!("{rank}-{order:016x}-{wake_ms}-{}-{count}-{bytes}-{:032x}", *standing as i32, id.0)
}

fn position_of(queue: &QueueId, name: &str) -> Option<Position> {
    let [rank, order, wake_ms, standing, count, bytes, id] = name.split('-').collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(Position {
        queue: queue.clone(),
        standing: Standing::try_from(standing.parse::<i32>().ok()?).ok()?,
        rank: rank.to_owned(),
        order: u64::from_str_radix(order, 16).ok()?,
        wake_ms: wake_ms.parse().ok()?,
        id: id.parse().ok()?,
        amount: Amount { messages: 1, count: count.parse().ok()?, bytes: bytes.parse().ok()? },
    })
}

fn folder(queue: &QueueId) -> String {
    format!("parked/{}/{}", queue.flow, queue.key())
}

fn path(queue: &QueueId, name: &str) -> String {
    format!("{}/{name}", folder(queue))
}

/// When a message was parked.
pub fn parked_ms(position: &Position) -> i64 {
    (position.order / 1000) as i64
}

impl Parking {
    pub fn new(redis: Arc<Redis>, store: Arc<dyn Store>) -> Self {
        Self { redis, store, holds: Arc::default(), upkeep: ().into(), last_order: 0.into() }
    }

    fn keys(&self, queue: &QueueId) -> [String; 3] {
        ["ready", "waiting", "taken"].map(|kind| self.redis.key(format_args!("{kind}:{}", queue.key())))
    }

    fn script(&self, script: &'static Script, queue: &QueueId) -> ScriptInvocation<'static> {
        script.key(&self.keys(queue))
    }

    fn hold(&self, position: &Position) -> Hold {
        let name = name_of(position);
        self.holds.lock().held.entry(position.queue.clone()).or_default().insert(name.clone(), position.wake_ms);
        Hold { queue: position.queue.clone(), name, holds: self.holds.clone() }
    }

    /// How many of a queue's parked messages this process has taken.
    pub fn held(&self, queue: &QueueId) -> i64 {
        self.holds.lock().held.get(queue).map_or(0, |names| names.len() as i64)
    }

    /// Rises with the clock, so that parked messages keep their order across processes.
    fn next_order(&self) -> u64 {
        let now = now_ms() as u64 * 1000;
        self.last_order.fetch_max(now, Ordering::Relaxed);
        self.last_order.fetch_add(1, Ordering::Relaxed)
    }

    /// Parks messages, each at the given order or else last, and gives receipts for those that their sender keeps.
    pub async fn park(&self, messages: &[(Option<u64>, &Outgoing)]) -> Result<Vec<Receipt>> {
        let mut holds = Vec::new();
        let mut names = Names::new();
        for (order, Outgoing { queue, message, standing, rank, wake_ms }) in messages {
            let (rank, order) = (rank.clone().unwrap_or_default(), order.unwrap_or_else(|| self.next_order()));
            let (id, amount) = (message.id(), message.amount());
            let hold = self.hold(&Position {
                queue: queue.clone(),
                standing: *standing,
                rank,
                order,
                wake_ms: *wake_ms,
                id,
                amount,
            });
            names.entry(queue.clone()).or_default().insert(hold.name.clone(), *wake_ms);
            holds.push(hold);
        }
        // Leased before it exists, or whoever rebuilds the index could offer it to somebody else.
        self.renew(&names).await?;
        let documents: Vec<_> = (holds.iter().zip(messages))
            .map(|(hold, (_, outgoing))| (path(&hold.queue, &hold.name), outgoing.message.0.encode_to_vec()))
            .collect();
        let put = |(path, body): (String, Vec<u8>)| async move { self.store.put(&path, body.into()).await };
        stream::iter(documents).map(put).buffer_unordered(STORE_CONCURRENCY).try_collect::<()>().await?;
        let kept = (holds.into_iter().zip(messages).filter(|(_, (_, outgoing))| outgoing.is_kept()))
            .map(|(hold, (_, outgoing))| {
                Receipt::new(outgoing.queue.clone(), &outgoing.message, outgoing.standing, hold)
            })
            .collect();
        self.offer_dropped().await;
        Ok(kept)
    }

    async fn renew(&self, names: &Names) -> Result<()> {
        for (queue, names) in names.iter().filter(|(_, names)| !names.is_empty()) {
            let mut script = self.script(&HOLD, queue);
            script.arg(LEASE.as_millis() as u64).arg(0).arg(names.keys().collect::<Vec<_>>());
            self.redis.script::<()>(&script).await?;
        }
        Ok(())
    }

    pub async fn renew_all(&self) -> Result<()> {
        let _turn = self.upkeep.lock().await;
        let held = self.holds.lock().held.clone();
        self.renew(&held).await
    }

    async fn offer(&self, queue: &QueueId, names: &[(String, i64)], only_missing: bool) -> Result<()> {
        let now = now_ms();
        for names in names.chunks(1000) {
            let mut script = self.script(&OFFER, queue);
            script.arg(u8::from(only_missing));
            for (name, wake_ms) in names {
                script.arg(name).arg((wake_ms - now).max(0));
            }
            self.redis.script::<()>(&script).await?;
        }
        Ok(())
    }

    /// Lets others have what this process no longer holds. If that fails, the leases run out instead.
    pub async fn offer_dropped(&self) {
        let _turn = self.upkeep.lock().await;
        let dropped = std::mem::take(&mut self.holds.lock().dropped);
        for (queue, names) in dropped {
            let _ = self.offer(&queue, &names.into_iter().collect::<Vec<_>>(), false).await;
        }
    }

    pub async fn peek(&self, position: &Position) -> Result<Option<Message>> {
        Ok(self.store.get(&path(&position.queue, &name_of(position))).await?.map(Message::from_bytes).transpose()?)
    }

    /// Reads a message that was just leased; `None` if the index was stale.
    async fn deliver(&self, position: &Position) -> Result<Option<Delivery>> {
        let hold = self.hold(position);
        let Some(message) = self.peek(position).await? else { return self.unindex(&[&hold]).await.map(|()| None) };
        let receipt = Receipt::new(position.queue.clone(), &message, position.standing, hold);
        // The index may have been lost, so it cannot say that nobody has had the message.
        Ok(Some(Delivery { message, receipt, redelivered: true }))
    }

    pub async fn take_first(&self, queue: &QueueId, rank: &str) -> Result<Option<Delivery>> {
        loop {
            let mut script = self.script(&TAKE_FIRST, queue);
            let Some(name) =
                self.redis.script::<Option<String>>(script.arg(LEASE.as_millis() as u64).arg(rank)).await?
            else {
                return Ok(None);
            };
            // After a lease has lapsed, the index offers messages that this process still has.
            let is_held = self.holds.lock().held.get(queue).is_some_and(|names| names.contains_key(&name));
            if let Some(position) = position_of(queue, &name).filter(|_| !is_held)
                && let Some(delivery) = self.deliver(&position).await?
            {
                return Ok(Some(delivery));
            }
        }
    }

    pub async fn take(&self, position: &Position) -> Result<Option<Delivery>> {
        let mut script = self.script(&HOLD, &position.queue);
        let is_free: bool =
            self.redis.script(script.arg(LEASE.as_millis() as u64).arg(1).arg(name_of(position))).await?;
        if is_free { self.deliver(position).await } else { Ok(None) }
    }

    /// Acknowledges parked messages.
    pub async fn remove(&self, holds: &[&Hold]) -> Result<()> {
        let paths: Vec<String> = holds.iter().map(|hold| path(&hold.queue, &hold.name)).collect();
        let delete = |path: String| async move { self.store.delete(&path).await };
        stream::iter(paths).map(delete).buffer_unordered(STORE_CONCURRENCY).try_collect::<()>().await?;
        // A stale name does no harm: whoever takes it finds no document.
        let _ = self.unindex(holds).await;
        Ok(())
    }

    async fn unindex(&self, holds: &[&Hold]) -> Result<()> {
        let mut pipeline = redis::pipe();
        for hold in holds {
            hold.end(&mut self.holds.lock());
            let [ready, waiting, taken] = self.keys(&hold.queue);
            pipeline.zrem(ready, &hold.name).zrem(waiting, &hold.name).hdel(taken, &hold.name);
        }
        if holds.is_empty() { Ok(()) } else { self.redis.run(&pipeline).await }
    }

    /// A queue's parked messages according to the Store, in order.
    pub async fn list(&self, queue: &QueueId) -> Result<Vec<Position>> {
        Ok(self.store.list(&folder(queue)).await?.iter().filter_map(|name| position_of(queue, name)).collect())
    }

    /// Adds the messages that the index lacks. Each waits out a lease, in which a process that holds it says so.
    pub async fn reindex(&self, queue: &QueueId, positions: &[Position]) -> Result<()> {
        let earliest = now_ms() + LEASE.as_millis() as i64;
        let names: Vec<_> =
            positions.iter().map(|position| (name_of(position), position.wake_ms.max(earliest))).collect();
        self.offer(queue, &names, true).await
    }
}
