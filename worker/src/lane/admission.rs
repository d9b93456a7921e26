//! What happens to a message before its processor sees it: resuming from its mark, expiry, going to another partition,
//! and narrowing down what keeps crashing workers.

use std::any::Any;
use std::sync::Arc;

use anyhow::{Context, Result};
use flumen_backend::{Backend, Counter, Delivery, Mark, Receipt};
use flumen_model::{Batch, Column, Id};
use flumen_processor::{Behaviour, Lineage, Output, Way};
use flumen_storage::{Event, EventType};
use tokio::task::spawn_blocking;

use super::driver::Driver;
use super::parcel::{self, Parcel};
use super::pass::Pass;
use super::unit::Unit;
use super::{Lane, events};

/// After this many crashes with no progress, a message is worked on alone, then divided, and at last quarantined.
/// The last is high because being killed from outside looks like a crash.
const CRASHES_TO_ISOLATE: u32 = 2;
const CRASHES_TO_DIVIDE: u32 = 4;
const CRASHES_TO_QUARANTINE: u32 = 20;
const PARTS: usize = 16;

/// FlowFiles to work on: one message, or several that need no mark.
pub struct Job {
    /// `None` for the empty FlowFile with which a schedule calls the head.
    pub connection: Option<usize>,
    pub batch: Batch,
    /// The message, and where to go on in it: a row, or for an expander a chunk.
    pub mark: Option<(Id, Mark)>,
    /// Ends the job. It goes with the last unit.
    pub last: Unit,
    /// Goes with the first unit.
    pub first: Unit,
    pub is_suspect: bool,
}

impl Job {
    pub fn position(&self) -> usize {
        self.mark.map_or(0, |(_, mark)| mark.position as usize)
    }

    /// What to commit with the work up to `position`, when more is to come.
    pub fn progress(&mut self, position: usize) -> Unit {
        let mut unit = std::mem::take(&mut self.first);
        unit.commit
            .marks
            .extend(self.mark.map(|(message, mark)| (message, Mark { position: position as u64, ..mark })));
        unit
    }

    pub fn end(&mut self) -> Unit {
        let mut unit = std::mem::take(&mut self.first);
        unit.absorb(std::mem::take(&mut self.last));
        unit
    }
}

/// Counts a message as taken by the lane.
struct InFlight(Arc<Lane>, usize);

impl Drop for InFlight {
    fn drop(&mut self) {
        self.0.in_flight.lock().entry(self.1).and_modify(|count| *count -= 1);
    }
}

/// Only a crash keeps it from saying that the attempt has ended.
struct Attempt(Arc<dyn Backend>, Id, tokio::runtime::Handle);

impl Drop for Attempt {
    fn drop(&mut self) {
        let (backend, key) = (self.0.clone(), self.1);
        self.2.spawn(async move { backend.attempt(key, false).await });
    }
}

impl Driver {
    /// Whether a message can be worked on together with others.
    pub fn is_ordinary(&self, connection: usize, delivery: &Delivery) -> bool {
        !delivery.redelivered && delivery.message.0.crashes == 0 && !self.is_misplaced(connection, delivery)
    }

    fn is_misplaced(&self, connection: usize, delivery: &Delivery) -> bool {
        let partitioning = self.lane.graph.links[connection].partitioning;
        partitioning != 0 && partitioning != delivery.message.0.partitioning
    }

    async fn decode(&self, connection: usize, deliveries: Vec<Delivery>) -> Result<(Batch, Vec<Receipt>)> {
        let (messages, receipts): (Vec<_>, _) =
            deliveries.into_iter().map(|delivery| (delivery.message, delivery.receipt)).unzip();
        let is_small = messages.iter().map(|message| message.weight()).sum::<usize>() < 32 << 10;
        let blobs = self.lane.blobs.clone();
        let decode = move || messages.iter().map(|message| message.decode(&*blobs)).collect::<Result<Vec<_>, _>>();
        let batches = if is_small { decode() } else { spawn_blocking(decode).await? };
        let batches = batches.with_context(|| {
            format!("cannot read a message in `{}`", self.lane.graph.flow.connections[connection].name)
        })?;
        Ok((Batch::concat(&batches), receipts))
    }

    /// `None` if the FlowFiles went elsewhere. There are several deliveries only if all are ordinary.
    pub async fn admit(&mut self, connection: usize, deliveries: Vec<Delivery>) -> Result<Option<Job>> {
        let (lane, backend) = (self.lane.clone(), self.lane.worker.backend.clone());
        let node = lane.graph.flow.connections[connection].to;
        let expands = matches!(lane.graph.behaviour(node), Some(Behaviour::Expander(_)));
        let (id, redelivered, inherited) =
            (deliveries[0].message.id(), deliveries[0].redelivered, deliveries[0].message.0.crashes);
        let is_misplaced = self.is_misplaced(connection, &deliveries[0]);
        *lane.in_flight.lock().entry(connection).or_default() += 1;
        lane.messages_taken.fetch_add(deliveries.len() as u64, std::sync::atomic::Ordering::Relaxed);
        let mut last = Unit { guards: vec![Box::new(InFlight(lane.clone(), connection))], ..Unit::default() };

        let configuration = if expands { lane.graph.flow.nodes[node].fingerprint.salt() } else { 0 };
        // Without Redis the mark is unknown, and starting over only repeats work.
        let known = if redelivered { backend.mark(id).await.unwrap_or_default() } else { None };
        let mark =
            known.filter(|mark| mark.configuration == configuration).unwrap_or(Mark { configuration, position: 0 });
        let (crashes, guards) = if redelivered || inherited > 0 {
            self.start_attempt(id.derive(mark.position), inherited).await
        } else {
            (0, Vec::new())
        };
        let mark = (deliveries.len() == 1).then_some((id, mark));
        let batch;
        (batch, last.commit.receipts) = self.decode(connection, deliveries).await?;
        let first = Unit { guards, ..Unit::default() };
        let mut job =
            Job { connection: Some(connection), batch, mark, last, first, is_suspect: crashes >= CRASHES_TO_ISOLATE };

        let is_half_expanded = expands && job.position() > 0;
        let divides_at = if is_half_expanded { CRASHES_TO_QUARANTINE } else { CRASHES_TO_DIVIDE };
        let remaining = job.batch.slice(if expands { 0 } else { job.position().min(job.batch.len()) }..job.batch.len());
        let mut pass = Pass::new(&lane);
        let fresh =
            if is_half_expanded { remaining.clone() } else { pass.without_expired(connection, remaining.clone()) };
        if fresh.is_empty() {
        } else if crashes >= divides_at && fresh.len() > 1 || crashes >= CRASHES_TO_QUARANTINE {
            narrow_down(&lane, &mut pass, connection, fresh, crashes);
        } else if is_misplaced && !is_half_expanded {
            pass.unit.parcels.extend(
                parcel::address(&lane.graph, connection, fresh)
                    .into_iter()
                    .map(|(address, batch)| Parcel::new(address, batch)),
            );
        } else if fresh.len() < remaining.len() {
            pass.unit.parcels.push(Parcel::new(pass.own_address(connection).first(), fresh));
        } else {
            let worker = Counter::Worker { id: lane.worker.options.id.clone() };
            job.last.commit.counters.insert(worker, remaining.len() as u64);
            return Ok(Some(job));
        }
        let keeps_place = pass.unit.parcels.iter().any(|parcel| parcel.address.rank.is_some());
        pass.unit.absorb(job.end());
        self.push_ready(pass.unit).await?;
        if keeps_place {
            self.settle().await;
        }
        Ok(None)
    }

    /// How often work on a message has crashed, and what to hold until its first unit has settled.
    async fn start_attempt(&mut self, key: Id, inherited: u32) -> (u32, Vec<Box<dyn Any + Send>>) {
        let backend = self.lane.worker.backend.clone();
        let turn = tokio::select! {
            turn = self.lane.worker.suspects.clone().lock_owned() => turn,
            () = self.lane.stopping.cancelled() => return (0, Vec::new()),
        };
        let crashes = inherited + backend.attempt(key, true).await.unwrap_or(0);
        let mut guards: Vec<Box<dyn Any + Send>> =
            vec![Box::new(Attempt(backend, key, tokio::runtime::Handle::current()))];
        if crashes >= CRASHES_TO_ISOLATE {
            guards.push(Box::new(turn));
            self.settle().await;
        }
        (crashes, guards)
    }
}

fn narrow_down(lane: &Lane, pass: &mut Pass<'_>, connection: usize, batch: Batch, crashes: u32) {
    if batch.len() > 1 {
        let size = batch.len().div_ceil(PARTS);
        for start in (0..batch.len()).step_by(size) {
            let parcel =
                Parcel::new(pass.own_address(connection).first(), batch.slice(start..batch.len().min(start + size)));
            pass.unit.parcels.push(Parcel { is_sized: true, crashes: CRASHES_TO_DIVIDE - 1, ..parcel });
        }
        return;
    }
    let node = lane.graph.flow.connections[connection].to;
    let reason = format!("a worker stopped {crashes} times while it was working on this FlowFile");
    lane.note_trouble(node, &reason);
    let component = lane.graph.path(node);
    let mut output = Output {
        edit: flumen_processor::Edit::None,
        way: Way::Quarantined,
        batch,
        rows: vec![0],
        lineage: Lineage::Same,
        changed: Vec::new(),
        failed: true,
    };
    output.blame(component, Column::constant(&reason));
    let event = events::of_output(component, Some(&output.batch), &output, false);
    pass.quarantine(Event { r#type: EventType::Quarantined.into(), ..event }, Some(connection), output.batch);
}
