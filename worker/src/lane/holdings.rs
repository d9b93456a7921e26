//! What a lane's gatherers hold, and how it stays durable.
//!
//! Held FlowFiles are *loose* at first: their input is simply not acknowledged yet. At each commit, those that are still
//! held are parked on *shelves*, messages that this lane keeps. A shelf from which a bin was taken is acknowledged with
//! that bin's commit, and the rest of it is shelved anew.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Instant;

use anyhow::Result;
use flumen_backend::{Message, Outgoing, Receipt, Standing};
use flumen_model::{Batch, now_ms};
use flumen_processor::{Behaviour, Bin, Gatherer, Groups, Part, invoke};

use super::parcel::{Address, Parcel};
use super::pass::{Input, Pass, coalesce};
use super::unit::{Arrival, Unit};
use super::{Lane, spans};

/// Past this much held content in memory, shelves keep theirs in the Store.
const INLINE_BYTES: u64 = 16 << 20;
/// A shelf below this weight is rewritten with the next, so that a trickle does not make thousands.
const SMALL_SHELF_BYTES: usize = 16 << 10;
const SHELF_BYTES: usize = 1 << 20;
const ROWS_AT_ONCE: usize = 4096;
/// How long FlowFiles wait outside when too many groups are open.
const REFUSED_MS: i64 = 2000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Whereabouts {
    connection: usize,
    shelf: Option<u64>,
    trace: Option<flumen_telemetry::trace::Parent>,
}

struct Shelf {
    /// `None` until its commit returns.
    receipt: Option<Receipt>,
    inline_bytes: u64,
    is_small: bool,
}

#[derive(Default)]
pub struct Holdings {
    /// By place in the shard.
    groups: BTreeMap<usize, Groups<Whereabouts>>,
    shelves: BTreeMap<u64, Shelf>,
    next_shelf: u64,
    /// Shelves that have lost FlowFiles since the last commit.
    touched: HashSet<u64>,
    pub loose_rows: usize,
    /// Since the last commit.
    pub gathered_rows: usize,
    pub arrived_bytes: usize,
}

impl Holdings {
    pub fn new(lane: &Lane) -> Self {
        let mut holdings = Self::default();
        for (place, &node) in lane.members().iter().enumerate() {
            if let Some(Behaviour::Gatherer(gatherer)) = lane.graph.behaviour(node) {
                holdings.groups.insert(place, Groups::new(gatherer.clone()));
            }
        }
        holdings
    }

    pub fn has_gatherers(&self) -> bool {
        !self.groups.is_empty()
    }

    pub fn next_timer(&self) -> Option<Instant> {
        self.groups.values().filter_map(Groups::next_timer).min()
    }

    pub fn rows(&self) -> usize {
        self.groups.values().map(Groups::rows).sum()
    }

    fn admit(&mut self, lane: &Lane, unit: &mut Unit, now: Instant) {
        for Arrival { connection, key, batch, trace } in std::mem::take(&mut unit.arrivals) {
            let place = lane.order[&lane.graph.flow.connections[connection].to];
            let groups = self.groups.get_mut(&place).expect("arrivals are for gatherers");
            if groups.refuses(&key) {
                lane.rest.longest_deferral_ms.fetch_max(REFUSED_MS, Relaxed);
                let address = Pass::new(lane).own_address(connection).waking(Standing::Held, now_ms() + REFUSED_MS);
                unit.parcels.push(Parcel::new(address, batch));
                continue;
            }
            self.loose_rows += batch.len();
            self.arrived_bytes += batch.weight();
            lane.rest.has_undrained.store(true, Relaxed);
            groups.add(key, Part { batch, arrived: now, tag: Whereabouts { connection, shelf: None, trace } });
        }
    }

    /// Takes the unit's arrivals, and adds to it the work on every bin that is due. Blocks.
    pub fn gather(&mut self, lane: &Lane, unit: &mut Unit, drain: bool) -> Result<()> {
        let now = Instant::now();
        for place in Vec::from_iter(self.groups.keys().copied()) {
            let node = lane.members()[place];
            let Some(Behaviour::Gatherer(gatherer)) = lane.graph.behaviour(node) else { continue };
            self.admit(lane, unit, now);
            while let bins =
                self.groups.get_mut(&place).map(|groups| groups.take_due(now, drain, &lane.contexts[&node]))
                && let Some(bins) = bins.filter(|bins| !bins.is_empty())
            {
                unit.absorb(self.gather_bins(lane, node, &**gatherer, bins)?);
            }
        }
        if lane.is_stateful() && self.groups.contains_key(&0) {
            unit.state = Some(lane.contexts[&lane.head].state().clone());
        }
        Ok(())
    }

    fn gather_bins(
        &mut self,
        lane: &Lane,
        node: usize,
        gatherer: &dyn Gatherer,
        bins: Vec<Bin<Whereabouts>>,
    ) -> Result<Unit> {
        let mut unit = Unit::default();
        let mut bins = bins.into_iter().peekable();
        while let Some(connection) = bins.peek().map(|bin| bin[0].tag.connection) {
            // Small bins go on together, and large ones alone, so that each is freed before the next is put together.
            let (mut inputs, mut results, mut rows) = (Vec::new(), Vec::new(), 0);
            let mut traces = Vec::new();
            while let Some(bin) = bins.next_if(|bin| rows < ROWS_AT_ONCE && bin[0].tag.connection == connection) {
                traces.extend(bin.iter().filter_map(|part| part.tag.trace));
                let batch = self.take_out(bin);
                results.push((rows, invoke::gather(gatherer, &batch, &lane.contexts[&node])));
                rows += batch.len();
                inputs.push(batch);
            }
            let span = spans::of_bins(lane, node, rows, traces);
            let (batch, mut pass) = (Batch::concat(&inputs), Pass::new(lane));
            pass.leave_or_fail(node, Input { batch: &batch, connection: Some(connection) }, coalesce(results, &batch))?;
            unit.absorb(spans::attach(span, pass.finish()?));
        }
        Ok(unit)
    }

    fn take_out(&mut self, bin: Bin<Whereabouts>) -> Batch {
        for part in &bin {
            self.gathered_rows += part.batch.len();
            match part.tag.shelf {
                Some(shelf) => drop(self.touched.insert(shelf)),
                None => self.loose_rows -= part.batch.len(),
            }
        }
        Batch::concat(&Vec::from_iter(bin.into_iter().map(|part| part.batch)))
    }

    /// Adds to the unit what makes all held FlowFiles durable. Give the commit's kept receipts to [`Self::keep`]. Blocks.
    pub fn shelve(&mut self, lane: &Lane, unit: &mut Unit) -> Result<()> {
        if self.loose_rows > 0 {
            self.touched.extend(self.shelves.iter().filter(|(_, shelf)| shelf.is_small).map(|(number, _)| number));
        }
        let touched = std::mem::take(&mut self.touched);
        unit.commit.receipts.extend(touched.iter().filter_map(|number| self.shelves.remove(number)?.receipt));
        let is_unchanged = self.loose_rows == 0 && touched.is_empty();
        (self.loose_rows, self.gathered_rows, self.arrived_bytes) = (0, 0, 0);
        if is_unchanged {
            return Ok(());
        }
        let Self { groups, shelves, next_shelf, .. } = self;
        let mut stock = Stock {
            lane,
            inline_bytes: shelves.values().map(|shelf| shelf.inline_bytes).sum(),
            shelves,
            next_shelf,
            outgoing: &mut unit.commit.outgoing,
        };
        let mut loads: HashMap<usize, (Vec<&mut Part<Whereabouts>>, usize)> = HashMap::new();
        for parts in groups.values_mut().flat_map(Groups::parts_mut) {
            let is_loose = |part: &Part<Whereabouts>| part.tag.shelf.is_none_or(|shelf| touched.contains(&shelf));
            join_neighbours(parts, is_loose);
            for part in parts.iter_mut().filter(|part| is_loose(part)) {
                let (load, weight) = loads.entry(part.tag.connection).or_default();
                *weight += part.batch.weight();
                load.push(part);
                if *weight >= SHELF_BYTES / 2 {
                    stock.shelve(std::mem::take(load))?;
                    *weight = 0;
                }
            }
        }
        loads.into_values().filter(|(load, _)| !load.is_empty()).try_for_each(|(load, _)| stock.shelve(load))
    }

    pub fn keep(&mut self, receipts: Vec<Receipt>) {
        let waiting = self.shelves.values_mut().filter(|shelf| shelf.receipt.is_none());
        waiting.zip(receipts).for_each(|(shelf, receipt)| shelf.receipt = Some(receipt));
    }
}

/// Makes one part of each run of small parts that will be shelved together anyway.
fn join_neighbours(parts: &mut Vec<Part<Whereabouts>>, is_loose: impl Fn(&Part<Whereabouts>) -> bool) {
    const SMALL_ROWS: usize = 64;
    let is_small = |part: &Part<Whereabouts>| {
        is_loose(part) && part.batch.len() < SMALL_ROWS && part.batch.weight() < SMALL_SHELF_BYTES
    };
    let belong_together = |a: &Part<Whereabouts>, b: &Part<Whereabouts>| {
        is_small(a) && is_small(b) && a.tag.connection == b.tag.connection
    };
    if parts.windows(2).any(|pair| belong_together(&pair[0], &pair[1])) {
        let join = |run: &[Part<Whereabouts>]| Part {
            batch: Batch::concat(&Vec::from_iter(run.iter().map(|part| part.batch.clone()))),
            ..run[0].clone()
        };
        *parts = parts.chunk_by(belong_together).flat_map(|run| run.chunks(SMALL_ROWS)).map(join).collect();
    }
}

/// Makes new shelves.
struct Stock<'a> {
    lane: &'a Lane,
    shelves: &'a mut BTreeMap<u64, Shelf>,
    next_shelf: &'a mut u64,
    inline_bytes: u64,
    outgoing: &'a mut Vec<Outgoing>,
}

impl Stock<'_> {
    fn shelve(&mut self, parts: Vec<&mut Part<Whereabouts>>) -> Result<()> {
        let blobs = &*self.lane.blobs;
        let mut batch = Batch::concat(&Vec::from_iter(parts.iter().map(|part| part.batch.clone())));
        let unstored = batch.contents().unstored_bytes();
        if unstored > SMALL_SHELF_BYTES as u64 && self.inline_bytes + unstored > INLINE_BYTES {
            let contents = batch.contents().stored(blobs)?;
            batch = batch.with_contents(contents);
        }
        let address = Address { standing: Standing::Held, ..Pass::new(self.lane).own_address(parts[0].tag.connection) };
        let outgoing = address.encode(&batch, blobs)?;
        // What was written replaces what was held, which may share much more memory and other blobs than it needs.
        let shelved = Message::decode(&outgoing.message, blobs)?;
        *self.next_shelf += 1;
        let mut start = 0;
        for part in parts {
            let end = start + part.batch.len();
            (part.batch, part.tag.shelf) = (shelved.slice(start..end), Some(*self.next_shelf));
            start = end;
        }
        let inline_bytes = shelved.contents().unstored_bytes();
        self.inline_bytes += inline_bytes;
        self.shelves.insert(
            *self.next_shelf,
            Shelf { receipt: None, inline_bytes, is_small: outgoing.message.weight() < SMALL_SHELF_BYTES },
        );
        self.outgoing.push(outgoing);
        Ok(())
    }
}
