//! Turns a lane's input into units of work.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use flumen_backend::{Delivery, Message};
use flumen_processor::{Behaviour, Error, Expander, invoke};
use futures::FutureExt;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::spawn_blocking;
use tracing::Instrument;

use super::admission::Job;
use super::calls::Calls;
use super::committer::Work;
use super::inbox::{Arrived, Inbox};
use super::parcel::{Parcel, amount_of};
use super::pass::{Input, Pass};
use super::unit::{Ticket, Unit};
use super::{Lane, spans};

/// Half-done FlowFiles that have been blocked for this long go back to their queue, where an operator can see them.
const HAND_BACK_AFTER: Duration = Duration::from_secs(1);

pub struct Driver {
    pub lane: Arc<Lane>,
    units: mpsc::Sender<Work>,
    /// Limits the units that run side by side.
    width: Arc<Semaphore>,
    pub calls: Calls,
    /// Held unless the driver is waiting for input or for room.
    pub ticket: Option<Ticket>,
}

impl Driver {
    pub fn new(lane: Arc<Lane>, units: mpsc::Sender<Work>) -> Self {
        let is_on_threads = |&&node: &&usize| !matches!(lane.graph.behaviour(node), Some(Behaviour::Call(_)));
        let configured = lane
            .members()
            .iter()
            .filter(is_on_threads)
            .filter_map(|&node| lane.graph.settings(node)?.concurrency)
            .min();
        let width = if lane.is_stateful() { 1 } else { configured.unwrap_or(lane.worker.cores).max(1) };
        Self {
            width: Arc::new(Semaphore::new(width)),
            calls: Calls::new(&lane),
            ticket: Some(lane.ticket()),
            lane,
            units,
        }
    }

    pub async fn run(mut self, inbox: &mut Inbox) -> Result<()> {
        let lane = self.lane.clone();
        self.obey_orders_to_run_once().await?;
        match lane.graph.behaviour(lane.head) {
            Some(Behaviour::Source(source)) if lane.fires() => self.run_source(&**source).await,
            _ if lane.fires() => {
                let mut trigger = Self::new(lane.clone(), self.units.clone());
                tokio::try_join!(trigger.run_trigger(), self.run_inbox(inbox)).map(drop)
            }
            _ => self.run_inbox(inbox).await,
        }
    }

    async fn run_inbox(&mut self, inbox: &mut Inbox) -> Result<()> {
        let mut held_over = None;
        loop {
            self.ticket = None;
            self.sit_out_yield().await;
            let arrived = match held_over.take().filter(|_| !self.lane.is_stopping()) {
                Some((connection, delivery)) => Arrived::Message(connection, Box::new(delivery)),
                None => match inbox.next().await? {
                    Some(arrived) => arrived,
                    None => return Ok(()),
                },
            };
            self.ticket = Some(self.lane.ticket());
            match arrived {
                Arrived::Firing(time_ms) => {
                    self.push_ready(Unit { fired_ms: Some(time_ms), ..Unit::default() }).await?;
                    // Keeps a schedule of `0 sec` from spinning.
                    tokio::time::sleep(Duration::from_millis(10)).await;
                }
                Arrived::Message(connection, delivery) => {
                    let mut deliveries = vec![*delivery];
                    held_over =
                        self.add_ready(inbox, connection, &mut deliveries)?.map(|delivery| (connection, delivery));
                    let span = spans::of_deliveries(&self.lane, connection, &deliveries);
                    if let Some(job) = self.admit(connection, deliveries).instrument(span.clone()).await? {
                        self.work_on(connection, job).instrument(span).await?;
                    }
                }
            }
        }
    }

    pub async fn sit_out_yield(&self) {
        let until = self.lane.yields_until.lock().take();
        if let Some(until) = until {
            self.lane.stopping.run_until_cancelled(tokio::time::sleep_until(until.into())).await;
        }
    }

    /// Adds small messages that are already there, as many as make one unit. Gives the one that did not fit.
    fn add_ready(
        &self,
        inbox: &mut Inbox,
        connection: usize,
        deliveries: &mut Vec<Delivery>,
    ) -> Result<Option<Delivery>> {
        let most_rows = match self.lane.graph.behaviour(self.lane.graph.flow.connections[connection].to) {
            Some(Behaviour::Expander(_)) => 0,
            Some(Behaviour::Call(call)) => call.rows_per_call(),
            _ => usize::MAX,
        };
        let most_rows = most_rows.min(self.lane.gate.smallest_limit(deliveries[0].message.amount())).min(1024) as i64;
        let (mut amount, mut weight) = (deliveries[0].message.amount(), deliveries[0].message.weight());
        while amount.count < most_rows
            && Message::fit_together(amount, weight, amount, weight)
            && self.is_ordinary(connection, &deliveries[0])
            && let Some(next) = inbox.ready(connection, deliveries[0].receipt.queue.slot).transpose()?
        {
            let fits = Message::fit_together(amount, weight, next.message.amount(), next.message.weight());
            amount += next.message.amount();
            weight += next.message.weight();
            if !fits || amount.count > most_rows || !self.is_ordinary(connection, &next) {
                return Ok(Some(next));
            }
            deliveries.push(next);
        }
        Ok(None)
    }

    pub async fn work_on(&mut self, connection: usize, job: Job) -> Result<()> {
        let (lane, is_suspect) = (self.lane.clone(), job.is_suspect);
        match lane.graph.behaviour(lane.graph.flow.connections[connection].to) {
            Some(Behaviour::Call(call)) => self.call(call, job).await?,
            Some(Behaviour::Expander(expander)) => self.expand(expander.clone(), job).await?,
            _ => self.transform(connection, job).await?,
        }
        if is_suspect {
            self.settle().await;
        }
        Ok(())
    }

    async fn transform(&mut self, connection: usize, mut job: Job) -> Result<()> {
        let (node, step) =
            (self.lane.graph.flow.connections[connection].to, self.lane.gate.smallest_limit(amount_of(&job.batch)));
        let mut start = job.position();
        loop {
            let end = job.batch.len().min(start.saturating_add(step));
            let batch = job.batch.slice(start..end);
            let ending = if end == job.batch.len() { job.end() } else { job.progress(end) };
            self.push_pass(ending, move |pass| {
                pass.enter(connection, batch);
                Ok(())
            })
            .await?;
            if end == job.batch.len() {
                return Ok(());
            }
            start = end;
            if !self.has_room_soon(node).await {
                return self.hand_back(connection, job, start).await;
            }
        }
    }

    /// Whether to go on with half-done input.
    pub async fn has_room_soon(&mut self, node: usize) -> bool {
        let stopping = self.lane.stopping.clone();
        let waiting = tokio::time::timeout(HAND_BACK_AFTER, self.wait_for_room(node));
        let has_room = matches!(stopping.run_until_cancelled(waiting).await, Some(Ok(())));
        self.ticket.get_or_insert_with(|| self.lane.ticket());
        has_room
    }

    /// Ends a job by putting its rows from `start` on back at the front of their queue.
    pub async fn hand_back(&mut self, connection: usize, mut job: Job, start: usize) -> Result<()> {
        let mut unit = job.end();
        let address = Pass::new(&self.lane).own_address(connection).first();
        unit.parcels.push(Parcel::new(address, job.batch.slice(start..job.batch.len())));
        unit.commit.counters.values_mut().for_each(|count| *count -= (job.batch.len() - start) as u64);
        self.push_ready(unit).await?;
        self.settle().await;
        Ok(())
    }

    pub async fn wait_for_room(&mut self, node: usize) {
        let lane = self.lane.clone();
        let mut view_changes = lane.view.changes();
        loop {
            let unstaged = lane.gate.unstaged.notified();
            if !lane.gate.blocked(false).contains_key(&node) {
                self.ticket.get_or_insert_with(|| lane.ticket());
                return;
            }
            self.ticket = None;
            tokio::select! {
                _ = view_changes.changed() => {}
                () = unstaged => {}
            }
        }
    }

    /// The expander runs on a thread of its own, and hands over a chunk of children at a time.
    async fn expand(&mut self, expander: Arc<dyn Expander>, mut job: Job) -> Result<()> {
        let lane = self.lane.clone();
        let (chunks, mut chunk_receiver) = mpsc::channel(1);
        let (batch, cx, connection) = (job.batch.clone(), lane.contexts[&lane.head].clone(), job.connection);
        let sink = move |outputs| chunks.blocking_send(outputs).map_err(|_| Error::Stopped);
        let expanding = spawn_blocking(move || invoke::expand(&*expander, &batch, &cx, sink));
        let leave = |batch: flumen_model::Batch, outputs| {
            let head = lane.head;
            move |pass: &mut Pass<'_>| pass.leave_or_fail(head, Input { batch: &batch, connection }, outputs)
        };
        let mut position = 0;
        while let Some(outputs) = chunk_receiver.recv().await {
            position += 1;
            if position <= job.position() {
                continue;
            }

            lane.stopping.run_until_cancelled(self.wait_for_room(lane.head)).await;
            if lane.is_stopping() && !lane.finishes_input.load(Relaxed) {
                // The message goes back when the lane has settled, and its mark says where to go on.
                return self.push_ready(Unit { guards: vec![Box::new(job)], ..Unit::default() }).await;
            }
            self.push_pass(job.progress(position), leave(job.batch.clone(), outputs)).await?;
        }
        match expanding.await? {
            Ok(outputs) => self.push_pass(job.end(), leave(job.batch.clone(), outputs)).await,
            Err(error) => bail!("{error}"),
        }
    }

    /// Waits until all that has been pushed has settled.
    pub async fn settle(&self) {
        self.lane.settle(self.ticket.is_some().into()).await;
    }

    /// Starts a pass on a thread. `ending` is committed with it.
    async fn push_pass(
        &self,
        ending: Unit,
        begin: impl FnOnce(&mut Pass<'_>) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let pass = self.pass(begin).await?;
        self.push(ending, pass).await
    }

    /// Waits for a thread, and starts a pass on it.
    pub fn pass<F>(&self, begin: F) -> impl Future<Output = Result<Work>> + use<F>
    where
        F: FnOnce(&mut Pass<'_>) -> Result<()> + Send + 'static,
    {
        let (lane, width) = (self.lane.clone(), self.width.clone());
        async move {
            let permits = (width.acquire_owned().await?, lane.worker.threads.clone().acquire_owned().await?);
            let running = spawn_blocking(move || {
                let _permits = permits;
                let mut pass = Pass::new(&lane);
                begin(&mut pass)?;
                pass.finish()
            });
            Ok(async { running.await? }.boxed())
        }
    }

    pub async fn push_ready(&self, unit: Unit) -> Result<()> {
        self.push(unit, std::future::ready(Ok(Unit::default())).boxed()).await
    }

    /// Gives work to the committer. `ending` is committed with it.
    pub async fn push(&self, mut ending: Unit, work: Work) -> Result<()> {
        ending.guards.push(Box::new(self.lane.ticket()));
        let span = spans::current();
        let work = work.map(|unit| {
            let mut unit = unit?;
            unit.absorb(ending);
            Ok(spans::attach(span, unit))
        });
        self.units.send(work.boxed()).await.ok().context("the lane has ended")
    }
}
