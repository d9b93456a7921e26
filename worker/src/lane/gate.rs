//! Backpressure. A processor is blocked when a connection that it could fill, directly or through the rest of its
//! shard, is full. Connections inside a loop are never full; those that enter it count the whole loop.

use std::collections::HashMap;
use std::sync::Arc;

use flumen_backend::{Amount, FlowView, Standing};
use flumen_processor::Relationship;
use flumen_storage::Spread;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::graph::Graph;

pub struct Gate {
    graph: Arc<Graph>,
    view: Arc<FlowView>,
    shard: usize,
    slot: u16,
    /// By connection: what this lane will commit soon.
    staged: Mutex<HashMap<usize, Amount>>,
    pub unstaged: Notify,
}

/// Counts towards a connection's depth until it is dropped.
pub struct Staged(Arc<Gate>, usize, Amount);

impl Drop for Staged {
    fn drop(&mut self) {
        *self.0.staged.lock().entry(self.1).or_default() += -self.2;
        self.0.unstaged.notify_waiters();
    }
}

impl Gate {
    pub fn new(graph: Arc<Graph>, view: Arc<FlowView>, shard: usize, slot: u16) -> Self {
        Self { graph, view, shard, slot, staged: Mutex::default(), unstaged: Notify::new() }
    }

    pub fn stage(self: &Arc<Self>, connection: usize, amount: Amount) -> Staged {
        *self.staged.lock().entry(connection).or_default() += amount;
        Staged(self.clone(), connection, amount)
    }

    fn is_full(&self, index: usize) -> bool {
        self.room_in(index, 1) == 0
    }

    /// How many more FlowFiles of a given size a connection takes.
    fn room_in(&self, index: usize, size: u64) -> u64 {
        let (connection, link) = (&self.graph.flow.connections[index], &self.graph.links[index]);
        if link.in_loop.is_some() {
            return u64::MAX;
        }
        let mut depth = self.staged.lock().get(&index).copied().unwrap_or_default();
        for &counted in link.enters_loop.iter().flat_map(|&number| &self.graph.loops[number]).chain([&index]) {
            depth += self.view.connection(&self.graph.flow.connections[counted].name).pressing();
        }
        let limit = connection.back_pressure;
        let left = |limit: u64, used: i64| limit.saturating_sub(used.max(0) as u64);
        left(limit.count, depth.count).min(left(limit.bytes, depth.bytes).div_ceil(size.max(1)))
    }

    /// Whether a direct connection still has FlowFiles in its queue, which newer ones must not overtake.
    fn has_backlog(&self, index: usize) -> bool {
        let name = &self.graph.flow.connections[index].name;
        let depth = match self.graph.shards[self.shard].spread {
            Spread::Partitioned => self.view.slot(name, self.slot).unwrap_or_default(),
            _ => self.view.connection(name),
        };
        self.graph.links[index].in_loop.is_none() && depth.of(Standing::Queued).messages > 0
    }

    /// Each blocked member of the shard, with the connection that blocks it. Only a lane that is between inputs can
    /// wait for its direct connections, since it drains those itself.
    pub fn blocked(&self, is_between_inputs: bool) -> HashMap<usize, usize> {
        let mut blocked = HashMap::new();
        for &node in self.graph.shards[self.shard].members.iter().rev() {
            let blocker_of = |relationship| self.blocker(node, relationship, &blocked, is_between_inputs);
            let has_way_round = || {
                let relationships = self.graph.settings(node).map_or(0, |settings| settings.outlets.len() as u16);
                (0..relationships).any(|index| blocker_of(Some(Relationship(index))).is_none())
            };
            let avoids_full = self.graph.processor(node).is_some_and(|processor| processor.avoids_full);
            let blocker = blocker_of(None).filter(|_| !(avoids_full && has_way_round()));
            blocked.extend(blocker.map(|connection| (node, connection)));
        }
        blocked
    }

    /// The connection that holds back one relationship of a member, or any, given the members further down that are.
    fn blocker(
        &self,
        node: usize,
        relationship: Option<Relationship>,
        blocked: &HashMap<usize, usize>,
        is_between_inputs: bool,
    ) -> Option<usize> {
        let connections = &self.graph.flow.connections;
        let carries = |&&index: &&usize| relationship.is_none_or(|wanted| connections[index].via.contains(&wanted));
        self.graph.outgoing[node].iter().filter(carries).find_map(|&index| {
            if !self.graph.is_direct(index) {
                return self.is_full(index).then_some(index);
            }
            let is_full = is_between_inputs && (self.has_backlog(index) || self.is_full(index));
            blocked.get(&connections[index].to).copied().or(is_full.then_some(index))
        })
    }

    pub fn holds_back(&self, node: usize, relationship: Option<Relationship>) -> bool {
        self.blocker(node, relationship, &self.blocked(false), false).is_some()
    }

    /// How many more FlowFiles of a given size fit in a source's connections.
    pub fn room(&self, node: usize, size: u64) -> u64 {
        self.graph.outgoing[node].iter().map(|&index| self.room_in(index, size)).min().unwrap_or(u64::MAX)
    }

    /// The most FlowFiles like these to work on at once, so that no connection goes far past its limit.
    pub fn smallest_limit(&self, sample: Amount) -> usize {
        let size = (sample.bytes / sample.count.max(1)).max(1) as u64;
        let outgoing = self.graph.shards[self.shard].members.iter().flat_map(|&node| &self.graph.outgoing[node]);
        let limiting =
            outgoing.filter(|&&index| !self.graph.is_direct(index) && self.graph.links[index].in_loop.is_none());
        limiting
            .map(|&index| self.graph.flow.connections[index].back_pressure)
            .map(|limit| limit.count.min(limit.bytes / size))
            .min()
            .unwrap_or(u64::MAX)
            .max(1) as usize
    }
}
