//! Driving a call. Calls start as permits come free, and their results are committed in order as they finish.
//! On a cluster, most of a message that turns out to be slow goes back in small messages, which spreads it over workers.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use flumen_model::{Batch, BatchBuilder, Column};
use flumen_processor::{Call, Claim, Error, Output, State, Way, invoke};
use futures::FutureExt;
use futures::future::{BoxFuture, Shared};
use tokio::sync::{Semaphore, oneshot};
use tokio_util::task::AbortOnDropHandle;
use tracing::Instrument;

use super::Lane;
use super::admission::Job;
use super::clock::Clock;
use super::committer::sleep_until;
use super::driver::Driver;
use super::parcel::{Parcel, amount_of};
use super::pass::{Input, Pass, coalesce};
use super::surroundings::LineClaim;
use super::unit::Unit;

/// Quick calls share a unit for this long, unless the next has to wait for its permit.
const ROUND: Duration = Duration::from_millis(50);
const PERMIT_PATIENCE: Duration = Duration::from_millis(2);
/// A message that takes longer than this is spread.
const TIME_BOX: Duration = Duration::from_millis(200);
const MOST_PIECES: usize = 256;
/// How often a call with neither input nor schedule fires.
const DEFAULT_INTERVAL: Duration = Duration::from_secs(60);

/// Says whether a call has dealt with its FlowFiles, so that the next with the same key may follow.
type Turn = Shared<BoxFuture<'static, bool>>;

pub struct Calls {
    permits: Arc<Semaphore>,
    /// The last call for each key.
    turns: HashMap<String, Turn>,
}

struct Started {
    rows: Range<usize>,
    task: AbortOnDropHandle<Called>,
}

struct Called {
    outputs: Vec<Output>,
    claims: Vec<Claim>,
    state: Option<State>,
}

impl Calls {
    pub fn new(lane: &Lane) -> Self {
        Self { permits: Arc::new(Semaphore::new(lane.call_concurrency().unwrap_or(0))), turns: HashMap::new() }
    }
}

impl Driver {
    /// Calls the head by the clock, with an empty FlowFile.
    pub async fn run_trigger(&mut self) -> Result<()> {
        let lane = self.lane.clone();
        let Some(flumen_processor::Behaviour::Call(call)) = lane.graph.behaviour(lane.head) else { return Ok(()) };
        let mut clock = Clock::new(&lane, DEFAULT_INTERVAL);
        loop {
            self.ticket = None;
            self.sit_out_yield().await;
            let firing = async {
                self.wait_for_room(lane.head).await;
                self.ticket = None;
                clock.fire().await
            };
            let Some(fired_ms) = lane.stopping.run_until_cancelled(firing).await else { return Ok(()) };
            self.trigger(call, fired_ms).await?;
            clock.end(&lane);
        }
    }

    pub async fn trigger(&mut self, call: &Arc<dyn Call>, fired_ms: i64) -> Result<()> {
        self.ticket = Some(self.lane.ticket());
        let mut trigger = BatchBuilder::default();
        trigger.push_bytes(&[]);
        let (settled, is_settled) = oneshot::channel::<()>();
        let last = Unit { fired_ms: Some(fired_ms), guards: vec![Box::new(settled)], ..Unit::default() };
        let batch = trigger.finish().with_core_attributes();
        self.call(call, Job { connection: None, batch, mark: None, last, first: Unit::default(), is_suspect: false })
            .await?;
        let _ = is_settled.await;
        Ok(())
    }

    pub async fn call(&mut self, call: &Arc<dyn Call>, mut job: Job) -> Result<()> {
        let lane = self.lane.clone();
        if call.reads_content() && !job.batch.contents().joined().is_in_memory() {
            let batch = job.batch.clone();
            job.batch = lane.contexts[&lane.head].blocking(move |cx| invoke::preload(batch, cx)).await;
        }
        let key = job.connection.and_then(|connection| lane.graph.links[connection].key.as_ref());
        let keys = match key {
            Some(key) if call.rows_per_call() == 1 => Some(key.of(&job.batch)),
            _ => (key.is_some() || lane.is_stateful()).then(Column::absent),
        };
        let (rows, first) = (job.batch.len(), job.position());
        let may_spread = keys.is_none() && self.is_spread();
        let (mut start, mut box_ends) = (first, None);
        loop {
            let started = self.start_calls(call, &job.batch, keys.as_ref(), start, box_ends).await?;
            let end = started.last().map_or(start, |call| call.rows.end);
            let is_slow = box_ends.is_some_and(|time| Instant::now() >= time);
            let spreads = is_slow && rows - end > end - first && !lane.is_stopping();
            box_ends = (may_spread && !is_slow).then(|| box_ends.unwrap_or_else(|| Instant::now() + TIME_BOX));
            self.push_started(&mut job, started).await?;
            let Some(connection) = job.connection.filter(|_| end < rows) else { return Ok(()) };
            if spreads {
                return self.push_ready(spread(&lane, connection, &mut job, end, end - first)).await;
            }
            start = end;
            self.sit_out_yield().await;
            if !self.has_room_soon(lane.head).await {
                return self.hand_back(connection, job, start).await;
            }
        }
    }

    /// Starts calls from row `start` on, for as long as permits keep coming. The first is awaited until `patience`.
    async fn start_calls(
        &mut self,
        call: &Arc<dyn Call>,
        batch: &Batch,
        keys: Option<&Column>,
        start: usize,
        mut patience: Option<Instant>,
    ) -> Result<Vec<Started>> {
        let lane = self.lane.clone();
        let limit = lane.gate.smallest_limit(amount_of(batch));
        let (mut started, mut end, mut round_ends) = (Vec::new(), start, None);
        while end < batch.len() && end - start < limit && round_ends.is_none_or(|time| Instant::now() < time) {
            let permit = tokio::select! {
                biased;
                () = lane.stopping.cancelled() => break,
                permit = self.calls.permits.clone().acquire_owned() => permit?,
                () = sleep_until(patience) => break,
            };
            if end > start && lane.yields_until.lock().is_some() {
                break;
            }
            let now = Instant::now();
            (patience, round_ends) = (Some(now + PERMIT_PATIENCE), round_ends.or(Some(now + ROUND)));
            let rows = end..batch.len().min(end + call.rows_per_call().clamp(1, limit));
            let turn = keys.map(|keys| self.calls.take_turn(keys.get(end).unwrap_or_default()));
            let calling = run_call(lane.clone(), call.clone(), batch.slice(rows.clone()), turn).in_current_span();
            end = rows.end;
            started.push(Started {
                rows,
                task: AbortOnDropHandle::new(tokio::spawn(calling.inspect(move |_| drop(permit)))),
            });
        }
        Ok(started)
    }

    /// The calls that have finished go on as one unit, and each of the rest alone, so that none waits for a later one.
    async fn push_started(&self, job: &mut Job, mut started: Vec<Started>) -> Result<()> {
        let finished = started.iter().take_while(|call| call.task.is_finished()).count();
        let alone = started.split_off(finished).into_iter().map(|call| vec![call]);
        for calls in std::iter::once(started).chain(alone).filter(|calls| !calls.is_empty()) {
            let rows = calls[0].rows.start..calls[calls.len() - 1].rows.end;
            let ending = if rows.end == job.batch.len() { job.end() } else { job.progress(rows.end) };
            self.push_calls(ending, job.batch.slice(rows), job.connection, calls).await?;
        }
        Ok(())
    }

    /// Whether other workers run this lane's shard too, and the order of its input does not matter.
    fn is_spread(&self) -> bool {
        let graph = &self.lane.graph;
        let is_plain = |&index: &usize| graph.flow.connections[index].prioritizer == flumen_flow::Prioritizer::Fifo;
        self.lane.worker.is_shared()
            && graph.shards[self.lane.shard].spread == flumen_storage::Spread::Everywhere
            && graph.incoming[self.lane.head].iter().all(is_plain)
    }

    async fn push_calls(
        &self,
        ending: Unit,
        batch: Batch,
        connection: Option<usize>,
        running: Vec<Started>,
    ) -> Result<()> {
        let (head, lane) = (self.lane.head, self.lane.clone());
        let (send_calls, calls) = oneshot::channel::<Vec<(usize, Called)>>();
        let passing = self.pass(move |pass| {
            let mut results = Vec::new();
            for (offset, Called { outputs, claims, state }) in calls.blocking_recv()? {
                for claim in claims.into_iter().filter_map(|claim| claim.downcast::<LineClaim>().ok()) {
                    pass.unit.commit.receipts.push(claim.receipt);
                    pass.unit.parcels.extend(claim.rest);
                }
                pass.unit.state = state;
                results.push((offset, outputs));
            }
            if connection.is_none() {
                pass.record(&super::events::event(flumen_storage::EventType::Created, lane.graph.path(head), &batch));
            }
            pass.leave(head, Some(Input { batch: &batch, connection }), coalesce(results, &batch));
            Ok(())
        });
        let work = AbortOnDropHandle::new(tokio::spawn(async move {
            let mut finished = Vec::with_capacity(running.len());
            let first = running[0].rows.start;
            for Started { rows, task } in running {
                finished.push((rows.start - first, task.await?));
            }
            let _ = send_calls.send(finished);
            passing.await?.await
        }));
        self.push(ending, async { work.await? }.boxed()).await
    }
}

impl Calls {
    /// The turn to wait for, and the sender that ends this one.
    fn take_turn(&mut self, key: &str) -> (Option<Turn>, oneshot::Sender<bool>) {
        if self.turns.len() >= 1024 {
            self.turns.retain(|_, turn| turn.clone().now_or_never() != Some(true));
        }
        let (done, turn) = oneshot::channel();
        (self.turns.insert(key.to_owned(), turn.map(|is_done| is_done.unwrap_or(false)).boxed().shared()), done)
    }
}

/// Ends a job by sending the rows from `start` on back, in pieces that take a fraction of the time box each.
fn spread(lane: &Lane, connection: usize, job: &mut Job, start: usize, rows_per_box: usize) -> Unit {
    let rows = job.batch.len();
    let size = (rows_per_box / 4).max((rows - start).div_ceil(MOST_PIECES)).max(1);
    let mut unit = job.end();
    unit.commit.counters.values_mut().for_each(|count| *count -= (rows - start) as u64);
    for first in (start..rows).step_by(size) {
        let parcel =
            Parcel::new(Pass::new(lane).own_address(connection), job.batch.slice(first..rows.min(first + size)));
        unit.parcels.push(Parcel { is_sized: true, ..parcel });
    }
    unit
}

/// Where order matters, a call that yields is tried again in place, and those behind it wait.
async fn run_call(
    lane: Arc<Lane>,
    call: Arc<dyn Call>,
    batch: Batch,
    turn: Option<(Option<Turn>, oneshot::Sender<bool>)>,
) -> Called {
    let cx = &lane.contexts[&lane.head];
    let (earlier, done) = turn.unzip();
    let mut called = Called { outputs: Vec::new(), claims: Vec::new(), state: None };
    let mut rows: Vec<u32> = (0..batch.len() as u32).collect();
    let mut may_call = match earlier.flatten() {
        Some(earlier) => earlier.await || !lane.is_stopping(),
        None => true,
    };
    let retries_in_place = done.is_some() && !lane.worker.options.until_idle;
    let mut is_done = true;
    while !rows.is_empty() {
        let input = batch.select(&rows);
        is_done &= may_call;
        let (outputs, claims) = if may_call {
            invoke::call(&*call, &input, cx).await
        } else {
            (invoke::fail_all(&input, &Error::Stopped, cx), Vec::new())
        };
        called.claims.extend(claims);
        let mut again = Vec::new();
        for mut output in outputs {
            output.rows.iter_mut().for_each(|row| *row = rows[*row as usize]);
            match &output.way {
                Way::Yielded(reason) if retries_in_place => {
                    lane.note_trouble(lane.head, reason);
                    again.extend(output.rows);
                }
                way => {
                    if matches!(way, Way::Yielded(_)) {
                        *lane.yields_until.lock() = Some(Instant::now() + lane.yield_for(lane.head));
                    }
                    called.outputs.push(output);
                }
            }
        }
        again.sort_unstable();
        rows = again;
        if !rows.is_empty() {
            may_call = lane.stopping.run_until_cancelled(tokio::time::sleep(lane.yield_for(lane.head))).await.is_some();
        }
    }
    called.state = lane.is_stateful().then(|| cx.state().clone());
    if let Some(done) = done {
        let _ = done.send(is_done);
    }
    called
}
