//! Takes messages from the queues into a lane's processors, as far as backpressure allows.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use flumen_backend::{Delivery, Subscription};
use futures::FutureExt;
use futures::future::select_all;
use tokio::sync::watch;

use super::Lane;
use super::clock::Clock;

/// A queue that has been blocked for this long is given back, so that its messages can be listed or go elsewhere.
const GIVE_BACK_AFTER: Duration = Duration::from_secs(1);

pub struct Inbox {
    lane: Arc<Lane>,
    /// By connection and slot.
    taps: BTreeMap<(usize, u16), Tap>,
    view_changes: watch::Receiver<()>,
    /// Goes round, so that a busy queue does not starve the others.
    turn: usize,
    /// For a scheduled head: its clock, and how many more FlowFiles the last firing lets in.
    window: Option<(Clock, i64)>,
}

struct Tap {
    subscription: Box<dyn Subscription>,
    blocked_since: Option<Instant>,
}

pub enum Arrived {
    Message(usize, Box<Delivery>),
    /// The head's schedule fired at this time, and lets in what was waiting.
    Firing(i64),
}

impl Inbox {
    pub fn new(lane: Arc<Lane>) -> Self {
        let clock = Clock::new(&lane, Duration::ZERO);
        let window =
            (clock.has_schedule() && lane.graph.running[lane.head] && !lane.fires() && !lane.worker.options.until_idle)
                .then_some((clock, 0));
        Self { view_changes: lane.view.changes(), lane, taps: BTreeMap::new(), turn: 0, window }
    }

    /// The queues that may be taken from now. A direct connection has one only if it was ever needed.
    fn open_queues(&self) -> Vec<(usize, u16)> {
        let (lane, graph) = (&self.lane, &self.lane.graph);
        let blocked = lane.gate.blocked(true);
        let is_shut = self.window.as_ref().is_some_and(|(_, allowance)| *allowance <= 0);
        let mut queues = Vec::new();
        for &inlet in &lane.inlets {
            let connection = &graph.flow.connections[inlet];
            if !(blocked.contains_key(&connection.to) || is_shut && connection.to == lane.head) {
                let mut slots = lane.view.slots(&connection.name);
                slots.retain(|&slot| slot == lane.slot || !lane.is_partitioned());
                slots.extend((graph.links[inlet].is_cut && !slots.contains(&lane.slot)).then_some(lane.slot));
                queues.extend(slots.into_iter().map(|slot| (inlet, slot)));
            }
        }
        queues
    }

    /// Says whether a queue is blocked and has not been given back.
    async fn tend_taps(&mut self, open: &[(usize, u16)]) -> Result<bool> {
        for &(connection, slot) in open {
            if !self.taps.contains_key(&(connection, slot)) {
                let subscription = self
                    .lane
                    .worker
                    .backend
                    .subscribe(&self.lane.queue(connection, slot), self.lane.prefetch())
                    .await?;
                self.taps.insert((connection, slot), Tap { subscription, blocked_since: None });
            }
        }
        let mut overdue = Vec::new();
        for (queue, tap) in &mut self.taps {
            tap.blocked_since = (!open.contains(queue)).then(|| tap.blocked_since.unwrap_or_else(Instant::now));
            let is_unused = || self.lane.in_flight.lock().get(&queue.0).is_none_or(|&count| count == 0);
            overdue.extend(
                (tap.blocked_since.is_some_and(|since| since.elapsed() > GIVE_BACK_AFTER) && is_unused())
                    .then_some(*queue),
            );
        }
        for tap in overdue.iter().filter_map(|queue| self.taps.remove(queue)).collect::<Vec<_>>() {
            tap.subscription.close().await;
        }
        Ok(self.taps.len() > open.len())
    }

    /// `None` once the lane is stopping. Safe to cancel.
    pub async fn next(&mut self) -> Result<Option<Arrived>> {
        let lane = self.lane.clone();
        loop {
            self.view_changes.mark_unchanged();
            let unstaged = lane.gate.unstaged.notified();
            let open = self.open_queues();
            let is_any_blocked = self.tend_taps(&open).await?;
            let taps = self.taps.iter_mut().filter(|(_, tap)| tap.blocked_since.is_none());
            let mut deliveries: Vec<_> =
                taps.map(|(queue, tap)| tap.subscription.next().map(|delivery| (queue.0, delivery))).collect();
            self.turn += 1;
            let turn = self.turn % deliveries.len().max(1);
            deliveries.rotate_left(turn);
            let has_taps = !deliveries.is_empty();
            let firing = async {
                match &mut self.window {
                    Some((clock, _)) => clock.fire().await,
                    None => std::future::pending().await,
                }
            };
            let arrived = tokio::select! {
                biased;
                () = lane.stopping.cancelled() => return Ok(None),
                (connection, delivery) = async { select_all(deliveries).await.0 }, if has_taps => Arrived::Message(connection, Box::new(delivery?)),
                time_ms = firing => Arrived::Firing(time_ms),
                _ = self.view_changes.changed() => continue,
                () = unstaged => continue,
                () = tokio::time::sleep(GIVE_BACK_AFTER), if is_any_blocked => continue,
            };
            self.adjust_window(&arrived);
            return Ok(Some(arrived));
        }
    }

    fn adjust_window(&mut self, arrived: &Arrived) {
        let (lane, Some((clock, allowance))) = (&self.lane, &mut self.window) else { return };
        let connections = &lane.graph.flow.connections;
        match arrived {
            Arrived::Message(connection, delivery) if connections[*connection].to == lane.head => {
                *allowance -= delivery.message.amount().count
            }
            Arrived::Message(..) => {}
            Arrived::Firing(_) => {
                *allowance = lane.graph.incoming[lane.head]
                    .iter()
                    .map(|&inlet| lane.view.connection(&connections[inlet].name).total().count)
                    .sum();
                clock.end(lane);
            }
        }
    }

    /// A message that is already there, from the queue that gave the last one.
    pub fn ready(&mut self, connection: usize, slot: u16) -> Option<Result<Delivery>> {
        self.taps.get_mut(&(connection, slot)).filter(|_| self.window.is_none())?.subscription.next().now_or_never()
    }

    pub async fn close(self) {
        futures::future::join_all(self.taps.into_values().map(|tap| tap.subscription.close())).await;
    }
}
