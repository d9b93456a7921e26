//! How much waits in a flow's queues.

use std::collections::HashMap;
use std::ops::AddAssign;

use parking_lot::RwLock;
use tokio::sync::watch;

use crate::{QueueId, Standing};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Amount {
    pub messages: i64,
    pub count: i64,
    pub bytes: i64,
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        *self = Self {
            messages: self.messages + other.messages,
            count: self.count + other.count,
            bytes: self.bytes + other.bytes,
        };
    }
}

impl std::ops::Neg for Amount {
    type Output = Self;

    fn neg(self) -> Self {
        Self { messages: -self.messages, count: -self.count, bytes: -self.bytes }
    }
}

/// What a queue holds, including what is being worked on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Depth {
    /// By [`Standing`].
    pub amounts: [Amount; 4],
    /// How many of the messages are parked, on a cluster.
    pub parked: i64,
    /// When the oldest message was queued, where that is known.
    pub oldest_ms: Option<i64>,
}

impl Depth {
    pub fn of(&self, standing: Standing) -> Amount {
        self.amounts[standing as usize]
    }

    /// What counts towards backpressure: everything that no gatherer holds.
    pub fn pressing(&self) -> Amount {
        let mut sum = self.total();
        sum += -self.of(Standing::Held);
        sum
    }

    pub fn total(&self) -> Amount {
        let mut sum = Amount::default();
        self.amounts.iter().for_each(|amount| sum += *amount);
        sum
    }
}

impl AddAssign for Depth {
    fn add_assign(&mut self, other: Self) {
        self.amounts.iter_mut().zip(other.amounts).for_each(|(amount, other)| *amount += other);
        self.parked += other.parked;
        self.oldest_ms = self.oldest_ms.into_iter().chain(other.oldest_ms).min();
    }
}

/// The depths of the queues that a flow has used, by connection and slot.
#[derive(Default)]
pub struct FlowView {
    depths: RwLock<HashMap<String, Vec<Option<Depth>>>>,
    changed: watch::Sender<()>,
}

impl FlowView {
    /// The sum over a connection's slots.
    pub fn connection(&self, connection: &str) -> Depth {
        let mut sum = Depth::default();
        self.depths.read().get(connection).into_iter().flatten().flatten().for_each(|depth| sum += *depth);
        sum
    }

    pub fn slot(&self, connection: &str, slot: u16) -> Option<Depth> {
        *self.depths.read().get(connection)?.get(usize::from(slot))?
    }

    /// The slots of a connection that have a queue.
    pub fn slots(&self, connection: &str) -> Vec<u16> {
        let depths = self.depths.read();
        depths.get(connection).into_iter().flatten().zip(0..).filter_map(|(depth, slot)| depth.map(|_| slot)).collect()
    }

    pub fn changes(&self) -> watch::Receiver<()> {
        self.changed.subscribe()
    }

    pub(crate) fn all(&self, flow: &str) -> Vec<(QueueId, Depth)> {
        let mut all = Vec::new();
        for (connection, slots) in self.depths.read().iter() {
            all.extend(
                slots
                    .iter()
                    .zip(0..)
                    .filter_map(|(depth, slot)| Some((QueueId::new(flow, connection, slot), (*depth)?))),
            );
        }
        all
    }

    /// Changes a queue's depth. Call [`notify`](Self::notify) after the last change.
    pub(crate) fn update(&self, queue: &QueueId, change: impl FnOnce(&mut Depth)) {
        let mut depths = self.depths.write();
        let slots = depths.entry(queue.connection.to_string()).or_default();
        slots.resize(slots.len().max(usize::from(queue.slot) + 1), None);
        change(slots[usize::from(queue.slot)].get_or_insert_default());
    }

    pub(crate) fn remove_if_empty(&self, connection: &str) -> bool {
        let mut depths = self.depths.write();
        let is_empty = depths.get(connection).into_iter().flatten().flatten().all(|depth| depth.total().messages == 0);
        if is_empty {
            depths.remove(connection);
        }
        is_empty
    }

    /// Takes all depths from another view.
    pub(crate) fn replace(&self, other: Self) {
        *self.depths.write() = other.depths.into_inner();
    }

    pub(crate) fn notify(&self) {
        self.changed.send_replace(());
    }
}
