//! Driving a source.

use std::time::Duration;

use anyhow::{Result, bail};
use flumen_backend::Counter;
use flumen_model::Batch;
use flumen_processor::{Emission, Error, Feed, Lineage, Output, Pace, Source, Then, Way};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tracing::Instrument;

use super::clock::Clock;
use super::driver::Driver;
use super::pass::Pass;

/// The pause after a firing that found nothing, if the schedule leaves none.
const SHORTEST_REST: Duration = Duration::from_millis(10);
const UNREADY_PAUSE: Duration = Duration::from_millis(100);
/// The size of a FlowFile, until a firing has shown it.
const ASSUMED_BYTES: u64 = 64 << 10;
/// How much a source may have emitted that is not yet settled, in kilobytes.
const UNSETTLED_KB: u32 = 32 << 10;

impl Driver {
    pub async fn run_source(&mut self, source: &dyn Source) -> Result<()> {
        let lane = self.lane.clone();
        let (listens, interval) = match source.pace() {
            Pace::Every(interval) => (false, interval),
            Pace::Listening => (true, Duration::ZERO),
        };
        let mut clock = Clock::new(&lane, interval);
        if listens && lane.worker.options.until_idle {
            clock.end(&lane);
            self.ticket = None;
            lane.stopping.cancelled().await;
            return Ok(());
        }
        let mut feed = source.open(&lane.contexts[&lane.head]).await?;
        let budget = std::sync::Arc::new(Semaphore::new(UNSETTLED_KB as usize));
        loop {
            self.ticket = None;
            let Some(fired_ms) = lane.stopping.run_until_cancelled(clock.fire()).await else { break };
            if !self.fire(&mut *feed, &budget, clock.has_schedule(), fired_ms).await? {
                tokio::time::sleep(SHORTEST_REST).await;
            }
            clock.end(&lane);
            // A source that never waits would otherwise keep this thread for itself.
            tokio::task::coop::consume_budget().await;
        }
        self.settle().await;
        feed.close().await;
        Ok(())
    }

    pub async fn fire_source_once(&mut self, source: &dyn Source) -> Result<()> {
        let mut feed = source.open(&self.lane.contexts[&self.lane.head]).await?;
        let budget = std::sync::Arc::new(Semaphore::new(UNSETTLED_KB as usize));
        self.fire(&mut *feed, &budget, false, flumen_model::now_ms()).await?;
        self.settle().await;
        feed.close().await;
        Ok(())
    }

    /// Polls until the feed has no more, and says whether it gave anything.
    async fn fire(
        &mut self,
        feed: &mut dyn Feed,
        budget: &std::sync::Arc<Semaphore>,
        is_scheduled: bool,
        fired_ms: i64,
    ) -> Result<bool> {
        let lane = self.lane.clone();
        let cx = &lane.contexts[&lane.head];
        let is_only_firing = lane.worker.options.until_idle || !lane.graph.running[lane.head];
        let mut has_emitted = false;
        let mut size = ASSUMED_BYTES;
        let mut last_state = cx.state().clone();
        while lane.stopping.run_until_cancelled(self.wait_for_room(lane.head)).await.is_some() {
            let room = lane.gate.room(lane.head, size).clamp(1, usize::MAX as u64) as usize;
            let Emission { outputs, let_go, then } = match feed.poll(room, cx).await {
                Ok(emission) => emission,
                Err(Error::Stopped) => break,
                Err(error) if is_only_firing => bail!("{error}"),
                Err(error) => {
                    lane.note_trouble(lane.head, &error.to_string());
                    lane.stopping.run_until_cancelled(tokio::time::sleep(lane.yield_for(lane.head))).await;
                    continue;
                }
            };
            let output = |(relationship, batch): (_, Batch)| {
                let batch = batch.with_core_attributes();
                let (rows, changed) = (vec![0; batch.len()], batch.columns().map(|(name, _)| name.clone()).collect());
                Output {
                    way: Way::To(relationship),
                    batch,
                    rows,
                    lineage: Lineage::Same,
                    changed,
                    edit: flumen_processor::Edit::Content,
                    failed: false,
                }
            };
            let outputs: Vec<Output> = outputs.into_iter().filter(|(_, batch)| !batch.is_empty()).map(output).collect();
            size = outputs.iter().map(|output| output.batch.bytes() / output.batch.len() as u64).max().unwrap_or(size);
            let has_changed = *cx.state() != last_state;
            has_emitted |= !outputs.is_empty();
            if !outputs.is_empty() || let_go.is_some() || has_changed || is_scheduled && !has_emitted {
                let kilobytes = outputs.iter().map(|output| output.batch.weight() / 1024 + 4).sum::<usize>();
                let share: OwnedSemaphorePermit =
                    budget.clone().acquire_many_owned(kilobytes.min(UNSETTLED_KB as usize) as u32).await?;
                let span = super::spans::of_emission(&lane, &outputs);
                // A source is alone in its shard, so nothing is left to run.
                let mut pass = Pass::new(&lane);
                pass.count(
                    Counter::Worker { id: lane.worker.options.id.clone() },
                    outputs.iter().map(|output| output.batch.len()).sum(),
                );
                pass.leave(lane.head, None, outputs);
                let mut unit = pass.unit;
                if has_changed {
                    last_state = cx.state().clone();
                    unit.state = Some(last_state.clone());
                }
                unit.fired_ms = lane.is_stateful().then_some(fired_ms);
                unit.let_go.extend(let_go);
                unit.guards.push(Box::new(share));
                self.push_ready(unit).instrument(span).await?;
            }
            match then {
                Then::More => {}
                Then::Unready if is_only_firing => tokio::time::sleep(UNREADY_PAUSE).await,
                Then::Rest | Then::Unready => break,
            }
        }
        Ok(has_emitted)
    }
}
