//! One shard, or one partition of it, running on this worker.
//!
//! A *driver* takes input and turns it into *units* of work, which run side by side on threads. The *committer* takes
//! the units in their order, feeds the shard's gatherers and commits. Any fault ends the lane; all that it had not
//! committed goes back, and the supervisor starts it again.

mod admission;
mod calls;
mod clock;
mod committer;
mod driver;
mod events;
mod gate;
mod holdings;
mod inbox;
mod once;
mod parcel;
mod pass;
mod source;
mod spans;
mod surroundings;
mod unit;
mod watchdog;

use std::collections::HashMap;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use flumen_backend::{Commit, FlowView, QueueId, Standing};
use flumen_model::Blobs;
use flumen_processor::{Behaviour, Context};
use flumen_storage::{FORMAT_VERSION, FlowReport, ProcessorState, Spread, check_version};
use futures::FutureExt;
use parking_lot::Mutex;
use prost::Message as _;
use tokio::sync::{Notify, mpsc, watch};
use tokio_util::sync::CancellationToken;

use self::driver::Driver;
use self::gate::Gate;
use self::inbox::Inbox;
use self::unit::Ticket;
use crate::Worker;
use crate::graph::Graph;

pub struct Lane {
    worker: Arc<Worker>,
    pub graph: Arc<Graph>,
    pub view: Arc<FlowView>,
    pub head: usize,
    shard: usize,
    slot: u16,
    /// Each member's place in the shard's order.
    order: HashMap<usize, usize>,
    contexts: HashMap<usize, Context>,
    /// The connections that it takes from.
    inlets: Vec<usize>,
    gate: Arc<Gate>,
    blobs: Arc<dyn Blobs>,
    stopping: CancellationToken,
    /// The head is about to change, so its progress marks will mean nothing: finish the input at hand.
    finishes_input: AtomicBool,
    lease_ends: Mutex<Option<Instant>>,
    /// Units that are not settled, plus one while the driver is at work.
    tickets: watch::Sender<usize>,
    /// By connection: messages that it has taken and not settled.
    in_flight: Mutex<HashMap<usize, u64>>,
    messages_taken: AtomicU64,
    /// The driver takes nothing until then.
    yields_until: Mutex<Option<Instant>>,
    /// The head's state as last committed.
    saved_state: Mutex<ProcessorState>,
    drain: Notify,
    rest: Rest,
}

/// What `--until-idle` needs to know.
#[derive(Default)]
struct Rest {
    has_fired: AtomicBool,
    held_rows: AtomicI64,
    has_undrained: AtomicBool,
    is_draining: AtomicBool,
    longest_deferral_ms: AtomicI64,
}

impl Lane {
    pub fn new(
        worker: Arc<Worker>,
        graph: Arc<Graph>,
        shard: usize,
        slot: u16,
        lease_ends: Option<Instant>,
    ) -> Arc<Self> {
        let members = &graph.shards[shard].members;
        let view = worker.backend.view(&graph.flow.name);
        let gate = Arc::new(Gate::new(graph.clone(), view.clone(), shard, slot));
        let (stopping, blobs) = (CancellationToken::new(), worker.backend.blobs());
        let context = |&node: &usize| Some((node, surroundings::context(&worker, &graph, node, &gate, &stopping)?));
        let running = members.iter().filter(|&&node| graph.running[node]);
        Arc::new(Self {
            head: members[0],
            order: members.iter().copied().zip(0..).collect(),
            contexts: members.iter().filter_map(context).collect(),
            inlets: running.flat_map(|&node| graph.incoming[node].iter().copied()).collect(),
            worker,
            graph,
            view,
            shard,
            slot,
            gate,
            blobs,
            stopping,
            finishes_input: false.into(),
            lease_ends: Mutex::new(lease_ends),
            tickets: watch::Sender::default(),
            in_flight: Mutex::default(),
            messages_taken: 0.into(),
            yields_until: Mutex::default(),
            saved_state: Mutex::default(),
            drain: Notify::new(),
            rest: Rest::default(),
        })
    }

    pub async fn run(self: Arc<Self>) -> Result<()> {
        self.load_state().await?;
        let (units, unit_receiver) = mpsc::channel(self.units_in_flight());
        let mut inbox = Inbox::new(self.clone());
        let driving = async {
            let driving = AssertUnwindSafe(Driver::new(self.clone(), units).run(&mut inbox)).catch_unwind();
            driving.await.unwrap_or_else(|_| bail!("the processor panicked"))
        };
        // A task of its own, so that it runs beside the driver. Whatever ends it stops the driver too.
        let stop_driver = self.stopping.clone().drop_guard();
        let committing = committer::run(self.clone(), unit_receiver);
        let committing = tokio_util::task::AbortOnDropHandle::new(tokio::spawn(async move {
            let _stop_driver = stop_driver;
            committing.await
        }));
        let watching = async {
            if self.worker.is_shared() {
                watchdog::watch(&self).await
            }
        };
        let (driven, committed, ()) = tokio::join!(driving, committing, watching);
        inbox.close().await;
        committed?.and(driven)
    }

    /// Asks the lane to finish what is under way. `next` is the flow as it will run afterwards.
    pub fn stop(&self, next: Option<&Graph>) {
        let head = &self.graph.flow.nodes[self.head];
        let changes = |next: &Graph| {
            next.flow.nodes.iter().any(|node| node.path == head.path && node.fingerprint != head.fingerprint)
        };
        self.finishes_input.store(next.is_some_and(changes), Relaxed);
        self.stopping.cancel();
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    /// Extends the lease, if it was renewed. One that has run out stays so, since another worker may have had it.
    pub fn renew(&self, until: Option<Instant>) {
        match &mut *self.lease_ends.lock() {
            Some(ends) if *ends < Instant::now() => self.stopping.cancel(),
            Some(ends) => *ends = until.unwrap_or(*ends),
            None => {}
        }
    }

    fn check_lease(&self) -> Result<()> {
        ensure!(self.lease_ends.lock().is_none_or(|ends| Instant::now() < ends), "its lease ran out");
        Ok(())
    }

    fn members(&self) -> &[usize] {
        &self.graph.shards[self.shard].members
    }

    fn is_partitioned(&self) -> bool {
        self.graph.shards[self.shard].spread == Spread::Partitioned
    }

    fn is_stateful(&self) -> bool {
        self.graph.processor(self.head).is_some_and(|processor| processor.stateful)
    }

    /// Whether the head is a listener on a cluster that keeps no state and terminates nothing. Its confirmed outputs are
    /// then all that a sender waits for, and its commits need no order, since each sender awaits its answer.
    fn answers_at_confirm(&self) -> bool {
        let outgoing =
            || self.graph.outgoing[self.head].iter().flat_map(|&index| &self.graph.flow.connections[index].via);
        let outlets = self.graph.settings(self.head).map_or(0, |settings| settings.outlets.len());
        let listens = matches!(self.graph.behaviour(self.head), Some(Behaviour::Source(source)) if source.pace() == flumen_processor::Pace::Listening);
        listens
            && self.worker.is_shared()
            && !self.is_stateful()
            && (0..outlets).all(|outlet| outgoing().any(|via| via.index() == outlet))
    }

    fn queue(&self, connection: usize, slot: u16) -> QueueId {
        QueueId::new(&self.graph.flow.name, &self.graph.flow.connections[connection].name, slot)
    }

    /// Calls under way at once, if the head is a call.
    fn call_concurrency(&self) -> Option<usize> {
        let Some(Behaviour::Call(call)) = self.graph.behaviour(self.head) else { return None };
        let configured = self.graph.settings(self.head).and_then(|settings| settings.concurrency);
        Some(if self.is_stateful() { 1 } else { configured.unwrap_or_else(|| call.concurrency()).max(1) })
    }

    fn units_in_flight(&self) -> usize {
        match self.graph.behaviour(self.head) {
            // A source's units are often single FlowFiles, which should share a commit.
            Some(Behaviour::Source(_)) => 1024,
            _ => (2 * self.worker.cores).max(self.call_concurrency().map_or(0, |calls| 4 * calls.max(32))),
        }
    }

    /// How many messages to have at once from each queue. Fewer spread slow work better.
    fn prefetch(&self) -> u16 {
        match (self.call_concurrency(), self.graph.behaviour(self.head)) {
            (Some(calls), _) => (2 * calls).clamp(8, 64) as u16,
            (_, Some(Behaviour::Expander(_))) => 16,
            _ if self.is_partitioned() => 16,
            _ => 32,
        }
    }

    fn note_trouble(&self, node: usize, message: &str) {
        self.worker.note_trouble(&self.graph.flow.name, self.graph.path(node), message);
    }

    fn yield_for(&self, node: usize) -> Duration {
        self.graph.settings(node).map_or(Duration::from_secs(1), |settings| settings.yield_for)
    }

    fn state_path(&self) -> String {
        Commit::state_path(&self.graph.flow.name, self.graph.path(self.head), self.slot)
    }

    async fn load_state(&self) -> Result<()> {
        let is_leased = self.graph.shards[self.shard].spread != Spread::Everywhere;
        if is_leased && let Some(body) = self.worker.backend.document(&self.state_path()).await? {
            let state = ProcessorState::decode(body)?;
            check_version(state.format_version)?;
            if let Some(cx) = self.contexts.get(&self.head) {
                cx.state().clone_from(&state.values);
            }
            *self.saved_state.lock() = state;
        }
        self.saved_state.lock().format_version = FORMAT_VERSION;
        Ok(())
    }

    /// Waits until every unit so far has settled, or never will.
    async fn settle(&self, own_tickets: usize) {
        let _ = self.tickets.subscribe().wait_for(|&tickets| tickets <= own_tickets).await;
    }

    fn ticket(&self) -> Ticket {
        Ticket::new(self.tickets.clone())
    }

    pub fn report(&self, report: &mut FlowReport) {
        let head = self.graph.path(self.head);
        let is_partition = self.is_partitioned() && self.worker.is_shared();
        report.shards.push(if is_partition { format!("{head}#{}", self.slot) } else { head.to_owned() });
        for (node, connection) in self.gate.blocked(false).into_iter().filter(|(node, _)| self.graph.running[*node]) {
            let reason = format!("`{}` is full", self.graph.flow.connections[connection].name);
            report.blocked.insert(self.graph.path(node).to_owned(), reason);
        }
        for (&connection, &count) in self.in_flight.lock().iter().filter(|(_, count)| **count > 0) {
            *report.in_flight.entry(self.graph.flow.connections[connection].name.clone()).or_default() += count;
        }
    }

    /// Whether it is working, or will be without anything else happening first.
    pub fn can_move(&self) -> bool {
        if *self.tickets.borrow() > 0 || self.rest.is_draining.load(Relaxed) || self.is_stopping() {
            return true;
        }
        let blocked = self.gate.blocked(true);
        if self.fires() && !self.rest.has_fired.load(Relaxed) && !blocked.contains_key(&self.head) {
            return true;
        }
        // What is deferred waits for something else, so it has its chance only once after the last progress.
        let patience = Duration::from_millis(self.rest.longest_deferral_ms.load(Relaxed) as u64 + 250);
        let is_patient = self.worker.last_progress.lock().elapsed() < patience;
        let (mut held, mut is_any_blocked) = (0, false);
        for connection in self.inlets.iter().map(|&inlet| &self.graph.flow.connections[inlet]) {
            let depth = self.view.connection(&connection.name);
            let has = |standing| depth.of(standing).messages > 0;
            if blocked.contains_key(&connection.to) {
                is_any_blocked = true;
            } else if has(Standing::Queued) || has(Standing::Delayed) || has(Standing::Deferred) && is_patient {
                return true;
            }
            held += depth.of(Standing::Held).count;
        }
        let has_refused = self.rest.longest_deferral_ms.load(Relaxed) > 0;
        held > self.rest.held_rows.load(Relaxed) && !is_any_blocked && (is_patient || !has_refused)
    }

    /// Whether the head runs by the clock, with no input.
    fn fires(&self) -> bool {
        let takes_trigger = || {
            let descriptor = self.graph.settings(self.head).and_then(|settings| settings.descriptor);
            self.graph.incoming[self.head].is_empty()
                && descriptor.is_some_and(|descriptor| descriptor.input == flumen_processor::Input::Allowed)
        };
        self.graph.running[self.head]
            && match self.graph.behaviour(self.head) {
                Some(Behaviour::Source(_)) => true,
                Some(Behaviour::Call(_)) => takes_trigger(),
                _ => false,
            }
    }

    /// Whether its gatherers hold FlowFiles that arrived since they were last drained.
    pub fn has_undrained(&self) -> bool {
        self.rest.has_undrained.load(Relaxed) && self.rest.held_rows.load(Relaxed) > 0
    }

    pub fn drain(&self) {
        self.rest.is_draining.store(true, Relaxed);
        self.drain.notify_one();
    }
}
