//! Commits a lane's units in their order. Whatever becomes ready during one commit goes into the next.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use flumen_backend::{Commit, Counter};
use flumen_storage::ProcessorState;
use futures::FutureExt;
use futures::future::BoxFuture;
use tokio::sync::{Semaphore, mpsc};
use tokio::task::spawn_blocking;

use super::holdings::Holdings;
use super::unit::Unit;
use super::{Lane, parcel};

/// A unit that is being worked on.
pub type Work = BoxFuture<'static, Result<Unit>>;

/// Bounds on how long a commit is put off in the hope that loose FlowFiles leave before they have to be parked.
const LONGEST_WAIT: Duration = Duration::from_millis(250);
const QUIET: Duration = Duration::from_millis(5);
const MOST_WAITING_BYTES: usize = 16 << 20;
/// A listener's senders all wait for their answers, so with one commit at a time the cores would wait too.
const OVERLAPPING_COMMITS: usize = 2;
const MOST_UNSETTLED_COMMITS: usize = 64;
/// Less than this is encoded on the spot, which is quicker than handing it to a thread.
const SMALL_BYTES: usize = 32 << 10;

struct Committer {
    lane: Arc<Lane>,
    units: mpsc::Receiver<Work>,
    next: Option<Work>,
    holdings: Holdings,
    pending: Unit,
    pending_since: Option<Instant>,
    pending_bytes: usize,
    overlapping: Arc<Semaphore>,
    settling: mpsc::Sender<BoxFuture<'static, Result<()>>>,
}

enum Wake {
    Unit(Result<Box<Unit>>),
    End,
    Timer,
    Quiet,
    Drain,
}

pub async fn run(lane: Arc<Lane>, units: mpsc::Receiver<Work>) -> Result<()> {
    let (settling, mut unsettled) = mpsc::channel::<BoxFuture<'static, Result<()>>>(MOST_UNSETTLED_COMMITS);
    let stopping = lane.stopping.clone();
    let settled = async {
        // Later commits are awaited even after a failure, so that none is still under way when the lane starts again.
        let mut result = Ok(());
        while let Some(settled) = unsettled.recv().await {
            result = result.and(settled.await.inspect_err(|_| stopping.cancel()));
        }
        result
    };
    let holdings = Holdings::new(&lane);
    let committer = Committer {
        lane,
        units,
        next: None,
        holdings,
        pending: Unit::default(),
        pending_since: None,
        pending_bytes: 0,
        overlapping: Arc::new(Semaphore::new(OVERLAPPING_COMMITS)),
        settling,
    };
    let (committed, settled) = tokio::join!(committer.run().inspect(|_| stopping.cancel()), settled);
    committed.and(settled)
}

pub async fn sleep_until(time: Option<Instant>) {
    match time {
        Some(time) => tokio::time::sleep_until(time.into()).await,
        None => std::future::pending().await,
    }
}

async fn run_all(let_go: Vec<BoxFuture<'static, Result<(), flumen_processor::Error>>>) -> Result<()> {
    for let_go in let_go {
        let_go.await.context("cannot let go of the original")?;
    }
    Ok(())
}

impl Committer {
    async fn run(mut self) -> Result<()> {
        loop {
            let wake = self.wait().await;
            let (is_drain, is_quiet) = (matches!(wake, Wake::Drain), matches!(wake, Wake::Quiet));
            let mut end = matches!(wake, Wake::End).then_some(Ok(()));
            let mut ready = Some(wake);
            while let Some(Wake::Unit(unit)) = ready.take() {
                match unit {
                    Ok(unit) => self.absorb(*unit),
                    Err(error) => end = Some(Err(error)),
                }
                if end.is_none() && self.pending_bytes < MOST_WAITING_BYTES / 4 {
                    ready = self.next_unit().now_or_never();
                }
            }
            if self.holdings.has_gatherers() {
                let _ticket = self.lane.ticket();
                self.gather(is_drain).await?;
                if self.holdings.gathered_rows > 0 {
                    self.pending_since.get_or_insert_with(Instant::now);
                    self.pending.guards.push(Box::new(self.lane.ticket()));
                }
            }
            if self.pending_since.is_some() && (end.is_some() || is_drain || is_quiet || self.is_time_to_commit()) {
                self.commit().await?;
            }
            if is_drain {
                self.lane.rest.has_undrained.store(false, Relaxed);
                self.lane.rest.is_draining.store(false, Relaxed);
            }
            if let Some(result) = end {
                return result;
            }
        }
    }

    /// Safe to cancel.
    async fn next_unit(&mut self) -> Wake {
        if self.next.is_none() {
            self.next = self.units.recv().await;
        }
        let Some(work) = &mut self.next else { return Wake::End };
        let unit = work.await;
        self.next = None;
        Wake::Unit(unit.map(Box::new))
    }

    async fn wait(&mut self) -> Wake {
        let lane = self.lane.clone();
        let timer = self.holdings.next_timer();
        let quiet = self.pending_since.map(|_| Instant::now() + QUIET);
        let deadline = self.pending_since.map(|since| since + LONGEST_WAIT);
        let wake = tokio::select! {
            biased;
            wake = self.next_unit() => wake,
            () = lane.drain.notified() => Wake::Drain,
            () = sleep_until(timer) => Wake::Timer,
            () = sleep_until(quiet) => Wake::Quiet,
        };
        // With a unit on its way the lane is not quiet, only busy.
        let is_busy = self.next.is_some() && deadline.is_some_and(|deadline| Instant::now() < deadline);
        if matches!(wake, Wake::Quiet) && is_busy { Wake::Timer } else { wake }
    }

    fn absorb(&mut self, unit: Unit) {
        self.pending_since.get_or_insert_with(Instant::now);
        self.pending_bytes += unit.parcels.iter().map(|parcel| parcel.weight()).sum::<usize>();
        self.pending_bytes += unit.commit.events.bytes();
        self.pending.absorb(unit);
    }

    fn is_time_to_commit(&self) -> bool {
        let starves = self.lane.worker.is_shared()
            && self.pending.commit.receipts.len() >= usize::from(self.lane.prefetch()) * 3 / 4;
        // Parking is cheap next to the work that it commits.
        self.holdings.loose_rows <= self.holdings.gathered_rows / 2
            || starves
            || self.pending_bytes + self.holdings.arrived_bytes > MOST_WAITING_BYTES
            || self.pending_since.is_some_and(|since| since.elapsed() > LONGEST_WAIT)
    }

    /// Works on the holdings and the pending unit on a thread that may block.
    async fn off_thread(
        &mut self,
        work: impl FnOnce(&Lane, &mut Holdings, &mut Unit) -> Result<()> + Send + 'static,
    ) -> Result<()> {
        let (lane, mut holdings, mut unit) =
            (self.lane.clone(), std::mem::take(&mut self.holdings), std::mem::take(&mut self.pending));
        (self.holdings, self.pending) =
            spawn_blocking(move || work(&lane, &mut holdings, &mut unit).map(|()| (holdings, unit))).await??;
        Ok(())
    }

    async fn gather(&mut self, drain: bool) -> Result<()> {
        if drain
            || !self.pending.arrivals.is_empty()
            || self.holdings.next_timer().is_some_and(|timer| timer <= Instant::now())
        {
            self.off_thread(move |lane, holdings, unit| holdings.gather(lane, unit, drain)).await?;
        }
        Ok(())
    }

    async fn commit(&mut self) -> Result<()> {
        let lane = self.lane.clone();
        let encode = |lane: &Lane, holdings: &mut Holdings, unit: &mut Unit| {
            unit.commit.outgoing.extend(parcel::encode(std::mem::take(&mut unit.parcels), &*lane.blobs)?);
            holdings.shelve(lane, unit)
        };
        if self.pending_bytes < SMALL_BYTES && !self.holdings.has_gatherers() {
            encode(&lane, &mut self.holdings, &mut self.pending)?;
        } else {
            self.off_thread(encode).await?;
        }
        let Unit { commit, staged, state, fired_ms, let_go, guards, .. } = std::mem::take(&mut self.pending);
        (self.pending_since, self.pending_bytes) = (None, 0);
        let lets_go_early = lane.answers_at_confirm();
        let urgent = !let_go.is_empty() && !lets_go_early || lane.is_stopping();
        let mut commit = Commit { flow: lane.graph.flow.name.clone(), urgent, ..commit };
        {
            let mut saved = lane.saved_state.lock();
            if state.as_ref().is_some_and(|state| *state != saved.values)
                || fired_ms.is_some_and(|time| time != saved.fired_ms)
            {
                *saved = ProcessorState {
                    values: state.unwrap_or_else(|| saved.values.clone()),
                    fired_ms: fired_ms.unwrap_or(saved.fired_ms),
                    ..*saved
                };
                commit.states.insert(lane.state_path(), saved.clone());
            }
        }
        if commit.counters.keys().any(|counter| !matches!(counter, Counter::Worker { .. })) {
            *lane.worker.last_progress.lock() = Instant::now();
        }
        lane.check_lease()?;
        let confirming = async move {
            let timer = flumen_telemetry::CommitTimer::start(&lane.graph.flow.name);
            let committed = lane.worker.backend.commit(commit).await?;
            timer.finish();
            anyhow::Ok(committed)
        };
        let settled = if lets_go_early {
            let turn = self.overlapping.clone().acquire_owned().await?;
            let answering = tokio::spawn(async move {
                let committed = confirming.await?;
                drop((staged, turn));
                run_all(let_go).await?;
                committed.settled.await
            });
            async move { answering.await? }.boxed()
        } else {
            let committed = confirming.await?;
            self.holdings.keep(committed.kept);
            self.lane.rest.held_rows.store(self.holdings.rows() as i64, Relaxed);
            drop(staged);
            async move {
                committed.settled.await?;
                run_all(let_go).await
            }
            .boxed()
        };
        self.settling.send(settled.inspect(|_| drop(guards)).boxed()).await.ok().context("the lane has ended")?;
        // What arrives until a commit can start shares it.
        self.overlapping.acquire().await.map(drop).map_err(Into::into)
    }
}
