//! Carries batches through a shard in memory, until every FlowFile is in a parcel, with a gatherer or terminated.

use std::collections::{BTreeMap, HashSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use flumen_backend::{Counter, QUARANTINE, QueueId, Standing, line_connection};
use flumen_model::{Batch, Column, Header, Id, now_ms};
use flumen_processor::{Behaviour, Gatherer, Lineage, Output, Relationship, Way, invoke};
use flumen_storage::{Event, EventType};

use super::parcel::{self, Address, Parcel, amount_of, without_cached_content};
use super::surroundings::line_rank;
use super::unit::{Arrival, Unit};
use super::{Lane, events};

pub struct Pass<'a> {
    lane: &'a Lane,
    pub unit: Unit,
    now_ms: i64,
    /// By the destination's place in the shard, and connection.
    waiting: BTreeMap<(usize, usize), Vec<Batch>>,
}

/// What a processor worked on.
#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub batch: &'a Batch,
    /// `None` for the empty FlowFile with which a schedule calls it.
    pub connection: Option<usize>,
}

/// A gatherer that panics here gets the whole batch as one group, and fails it when it gathers.
pub fn group_keys(gatherer: &dyn Gatherer, batch: &Batch) -> Column {
    catch_unwind(AssertUnwindSafe(|| gatherer.keys(batch))).unwrap_or_else(|_| Column::absent())
}

impl<'a> Pass<'a> {
    pub fn new(lane: &'a Lane) -> Self {
        Self { lane, unit: Unit::default(), now_ms: now_ms(), waiting: BTreeMap::new() }
    }

    /// Runs everything that waits. Blocks.
    pub fn finish(mut self) -> Result<Unit> {
        while let Some(((_, connection), batches)) = self.waiting.pop_first() {
            self.run(connection, batches)?;
        }
        self.unit.parcels.iter_mut().try_for_each(|parcel| parcel.seal_if_large(&*self.lane.blobs))?;
        Ok(self.unit)
    }

    /// Gives a batch to a connection's destination, which is neither a call nor an expander.
    pub fn enter(&mut self, connection: usize, batch: Batch) {
        let place = self.lane.order[&self.lane.graph.flow.connections[connection].to];
        self.waiting.entry((place, connection)).or_default().push(batch);
    }

    fn run(&mut self, connection: usize, batches: Vec<Batch>) -> Result<()> {
        let (lane, graph) = (self.lane, &self.lane.graph);
        let node = graph.flow.connections[connection].to;
        match graph.behaviour(node) {
            None => {
                for batch in batches {
                    let connection = graph.flow.connections[graph.outgoing[node][0]].name.clone();
                    self.record(&Event { connection, ..events::event(EventType::Routed, graph.path(node), &batch) });
                    self.fan_out(node, &graph.outgoing[node], batch, Duration::ZERO);
                }
            }
            Some(Behaviour::Transform(transform)) => {
                let batch = Batch::concat(&batches);
                let outputs = invoke::transform(&**transform, &batch, &lane.contexts[&node]);
                if node == lane.head && lane.is_stateful() {
                    self.unit.state = Some(lane.contexts[&node].state().clone());
                }
                self.leave_or_fail(node, Input { batch: &batch, connection: Some(connection) }, outputs)?;
            }
            Some(Behaviour::Gatherer(gatherer)) => {
                for batch in batches {
                    for (key, rows) in batch.rows_by_key(&group_keys(&**gatherer, &batch)) {
                        let batch = without_cached_content(batch.select(&rows));
                        self.unit.arrivals.push(Arrival {
                            connection,
                            key: key.map(str::to_owned),
                            batch,
                            trace: None,
                        });
                    }
                }
            }
            Some(_) => bail!("`{}` must be the head of a shard; deploy the flow again", graph.path(node)),
        }
        Ok(())
    }

    /// For a processor whose only environment is the Store: if that fails, so does the lane, which keeps the order.
    pub fn leave_or_fail(&mut self, node: usize, input: Input<'_>, outputs: Vec<Output>) -> Result<()> {
        for output in &outputs {
            if let Way::Yielded(reason) = &output.way {
                bail!("`{}`: {reason}", self.lane.graph.path(node));
            }
        }
        self.leave(node, Some(input), outputs);
        Ok(())
    }

    /// Sends a processor's outputs on. A source has no input.
    pub fn leave(&mut self, node: usize, input: Option<Input<'_>>, mut outputs: Vec<Output>) {
        let lane = self.lane;
        if let Some(reason) = outputs
            .iter()
            .find(|output| output.failed)
            .and_then(|output| output.batch.flowfile(0).attribute("error.message"))
        {
            lane.note_trouble(node, reason);
        }
        let known: HashSet<Id> = input.iter().flat_map(|input| input.batch.contents().blobs()).collect();
        let written =
            outputs.iter().flat_map(|output| output.batch.contents().blobs()).filter(|blob| !known.contains(blob));
        self.unit.commit.blobs.extend(written);
        if let Some(Input { batch, connection: Some(connection) }) = input {
            self.retry(node, batch, connection, &mut outputs);
        }
        let component = lane.graph.path(node);
        let sends = matches!(lane.graph.behaviour(node), Some(Behaviour::Call(call)) if call.sends());
        let total = |counts: fn(&Output) -> bool| outputs.iter().filter(|o| counts(o)).map(|o| o.batch.len()).sum();
        let (sent, failed) = (total(|output| output.way.relationship().is_some()), total(|output| output.failed));
        let mut taken = 0;
        for output in outputs {
            let is_input =
                |input: Input<'_>| input.batch.headers()[output.rows[0] as usize].id == output.batch.headers()[0].id;
            let stays = matches!(output.way, Way::Deferred(_) | Way::Yielded(_));
            taken += if !stays && input.is_some_and(|input| input.connection.is_some() && is_input(input)) {
                output.batch.len()
            } else {
                0
            };
            let event = || events::of_output(component, input.map(|input| input.batch), &output, sends);
            let origin = input.and_then(|input| input.connection);
            match &output.way {
                &Way::To(relationship) => self.route(node, relationship, event(), output.batch, Duration::ZERO),
                &Way::Delayed(relationship, delay) => self.route(node, relationship, event(), output.batch, delay),
                &Way::Penalized(relationship) => {
                    let penalty = lane.graph.settings(node).map(|settings| settings.penalty).unwrap_or_default();
                    self.route(node, relationship, event(), output.batch, penalty);
                }
                &Way::Deferred(delay) => self.defer(origin, output.batch, delay),
                Way::Yielded(reason) => {
                    lane.note_trouble(node, reason);
                    *lane.yields_until.lock() = Some(Instant::now() + lane.yield_for(node));
                    self.defer(origin, output.batch, lane.yield_for(node));
                }
                Way::Parked { line, key } => {
                    self.record(&Event { details: format!("put on the line `{line}`"), ..event() });
                    let address = Address::new(QueueId::new(&lane.graph.flow.name, &line_connection(line), 0));
                    self.unit
                        .parcels
                        .push(Parcel::new(Address { rank: Some(line_rank(key)), ..address }, output.batch));
                }
                Way::Quarantined => {
                    self.quarantine(Event { r#type: EventType::Quarantined.into(), ..event() }, origin, output.batch)
                }
            }
        }
        if taken + sent > 0 {
            self.record(&Event {
                worker: lane.worker.options.id.clone(),
                ..events::execution(component, taken, sent, failed)
            });
        }
        self.count(Counter::In { component: component.to_owned() }, taken);
    }

    pub fn record(&mut self, event: &Event) {
        self.unit.commit.events.push(event);
    }

    pub fn count(&mut self, counter: Counter, count: usize) {
        if count > 0 {
            *self.unit.commit.counters.entry(counter).or_default() += count as u64;
        }
    }

    /// The queue of a connection that this lane takes from.
    pub fn own_address(&self, connection: usize) -> Address {
        let partitioning = self.lane.graph.links[connection].partitioning;
        Address { partitioning, ..Address::new(self.lane.queue(connection, self.lane.slot)) }
    }

    fn defer(&mut self, origin: Option<usize>, batch: Batch, delay: Duration) {
        let Some(address) = origin.map(|connection| self.own_address(connection)) else { return };
        let delay_ms = delay.as_millis() as i64;
        self.lane.rest.longest_deferral_ms.fetch_max(delay_ms, Relaxed);
        let address =
            if delay.is_zero() { address.first() } else { address.waking(Standing::Deferred, self.now_ms + delay_ms) };
        self.unit.parcels.push(Parcel::new(address, batch));
    }

    pub fn quarantine(&mut self, mut event: Event, origin: Option<usize>, mut batch: Batch) {
        let flow = &self.lane.graph.flow;
        if let Some(connection) = origin {
            batch.set("error.connection", Column::constant(&flow.connections[connection].name));
        }
        events::add_attributes(&mut event, &batch, &["error.connection".into(), "error.message".into()]);
        event.connection = QUARANTINE.to_owned();
        self.record(&event);
        self.unit.parcels.push(Parcel::new(Address::new(QueueId::new(&flow.name, QUARANTINE, 0)).first(), batch));
    }

    /// Puts inputs back as they were, and forgets all that came of them, if they took a retried relationship or are
    /// bound for quarantine before they have had their penalty.
    fn retry(&mut self, node: usize, input: &Batch, connection: usize, outputs: &mut Vec<Output>) {
        let Some(settings) = self.lane.graph.settings(node) else { return };
        let delay_of = |way: &Way, attempts: u32| match (way, &settings.retry) {
            (Way::Quarantined, _) => (attempts == 0).then_some(settings.penalty),
            (_, Some(retry)) if attempts < retry.attempts && retry.relationships.contains(&way.relationship()?) => {
                let asked = if let Way::Delayed(_, delay) = way { *delay } else { Duration::ZERO };
                Some(retry.delay.saturating_mul(1 << attempts.min(30)).min(retry.max_backoff).max(asked))
            }
            _ => None,
        };
        let mut by_delay: BTreeMap<Duration, Vec<u32>> = BTreeMap::new();
        for output in
            outputs.iter().filter(|output| output.lineage == Lineage::Same && delay_of(&output.way, 0).is_some())
        {
            for (&row, header) in output.rows.iter().zip(output.batch.headers()) {
                if let Some(delay) =
                    delay_of(&output.way, header.attempts).filter(|_| header.id == input.headers()[row as usize].id)
                {
                    by_delay.entry(delay).or_default().push(row);
                }
            }
        }
        if by_delay.is_empty() {
            return;
        }
        let mut is_retried = vec![false; input.len()];
        by_delay.values().flatten().for_each(|&row| is_retried[row as usize] = true);
        for output in outputs.iter_mut() {
            // A FlowFile from a metro line exists nowhere else any more.
            let is_adopted = output.lineage == Lineage::Same
                && input.headers()[output.rows[0] as usize].id != output.batch.headers()[0].id;
            output.retain(|row| is_adopted || !is_retried[row as usize]);
        }
        outputs.retain(|output| !output.batch.is_empty());
        for (delay, rows) in by_delay {
            let batch = input.select(&rows).map_headers(|header| Header { attempts: header.attempts + 1, ..header });
            let event = events::event(EventType::Routed, self.lane.graph.path(node), &batch);
            let entered = self.lane.graph.flow.connections[connection].name.clone();
            self.record(&Event { details: format!("to be retried after {delay:?}"), connection: entered, ..event });
            let address =
                self.own_address(connection).waking(Standing::Delayed, self.now_ms + delay.as_millis() as i64);
            self.unit.parcels.push(Parcel::new(address, batch));
        }
    }

    fn route(&mut self, node: usize, relationship: Relationship, mut event: Event, batch: Batch, delay: Duration) {
        let graph = &self.lane.graph;
        let name = graph
            .settings(node)
            .map(|settings| settings.outlets[relationship.index()].name.clone())
            .unwrap_or_default();
        let carries = |&index: &usize| graph.flow.connections[index].via.contains(&relationship);
        let connections: Vec<usize> = graph.outgoing[node].iter().copied().filter(carries).collect();
        self.count(Counter::Out { component: event.component.clone(), relationship: name.clone() }, batch.len());
        event.relationship = name;
        event.connection =
            connections.first().map(|&first| graph.flow.connections[first].name.clone()).unwrap_or_default();
        event.worker.clone_from(&self.lane.worker.options.id);
        if !connections.is_empty() || event.r#type() != EventType::Routed || !event.attributes.is_empty() {
            self.record(&event);
        }
        if connections.is_empty() {
            let Event { time_ms, component, relationship, ids, worker, .. } = event;
            return self.record(&Event {
                time_ms,
                r#type: EventType::Dropped.into(),
                component,
                relationship,
                ids,
                worker,
                ..Event::default()
            });
        }
        let was_retried = batch.headers().iter().any(|header| header.attempts > 0);
        let batch = if was_retried { batch.map_headers(|header| Header { attempts: 0, ..header }) } else { batch };
        self.fan_out(node, &connections, batch, delay);
    }

    /// The first connection gets the FlowFiles, and each other one copies with uuids of their own.
    fn fan_out(&mut self, node: usize, connections: &[usize], batch: Batch, delay: Duration) {
        let graph = &self.lane.graph;
        for &connection in &connections[1..] {
            let copies = batch.clone().into_copies(Id::of(&graph.flow.connections[connection].name).salt());
            let mut event = events::event(EventType::Cloned, graph.path(node), &copies);
            event.connection.clone_from(&graph.flow.connections[connection].name);
            events::add_parents(&mut event, &batch, &Vec::from_iter(0..batch.len() as u32));
            self.record(&event);
            self.send(connection, copies, delay);
        }
        self.send(connections[0], batch, delay);
    }

    fn send(&mut self, connection: usize, batch: Batch, delay: Duration) {
        let (graph, link) = (&self.lane.graph, &self.lane.graph.links[connection]);
        let mut batch = self.without_expired(connection, batch);
        if batch.is_empty() {
            return;
        }
        if link.in_loop.is_some() && link.is_cut {
            batch = batch.map_headers(|header| Header { laps: header.laps.wrapping_add(1), ..header });
        }
        if graph.is_direct(connection) && delay.is_zero() {
            return self.enter(connection, batch);
        }
        self.unit.staged.push(self.lane.gate.stage(connection, amount_of(&batch)));
        let addressed = if link.is_cut {
            parcel::address(graph, connection, batch)
        } else {
            vec![(self.own_address(connection), batch)]
        };
        for (address, batch) in addressed {
            let address = if delay.is_zero() {
                address
            } else {
                address.waking(Standing::Delayed, self.now_ms + delay.as_millis() as i64)
            };
            self.unit.parcels.push(Parcel::new(address, batch));
        }
    }

    pub fn without_expired(&mut self, connection: usize, batch: Batch) -> Batch {
        let connection = &self.lane.graph.flow.connections[connection];
        let Some(lifetime) = connection.expire_after else { return batch };
        let is_expired = |&row: &u32| batch.headers()[row as usize].born_ms < self.now_ms - lifetime.as_millis() as i64;
        let (expired, fresh): (Vec<u32>, Vec<u32>) = (0..batch.len() as u32).partition(is_expired);
        if !expired.is_empty() {
            self.record(&events::event(EventType::Expired, &connection.name, &batch.select(&expired)));
        }
        batch.select(&fresh)
    }
}

/// Joins the outputs of many small calls or bins that go the same way. `offset` is where each one's input starts.
pub fn coalesce(results: Vec<(usize, Vec<Output>)>, input: &Batch) -> Vec<Output> {
    let mut joined: Vec<(Output, Vec<Batch>, bool)> = Vec::new();
    for (offset, mut output) in
        results.into_iter().flat_map(|(offset, outputs)| outputs.into_iter().map(move |output| (offset, output)))
    {
        output.rows.iter_mut().for_each(|row| *row += offset as u32);
        let is_input = input.headers()[output.rows[0] as usize].id == output.batch.headers()[0].id;
        let is_alike = |(known, _, known_is_input): &&mut (Output, _, bool)| {
            (&known.way, &known.lineage, known.failed, *known_is_input)
                == (&output.way, &output.lineage, output.failed, is_input)
        };
        // Looking back a little is enough, and stays quick when every output is unlike the others.
        match joined.iter_mut().rev().take(16).find(is_alike) {
            Some((known, batches, _)) => {
                known.edit = known.edit.max(output.edit);
                known.rows.extend(output.rows);
                output.changed.retain(|name| !known.changed.contains(name));
                known.changed.extend(output.changed);
                batches.push(output.batch);
            }
            None => {
                let batch = std::mem::take(&mut output.batch);
                joined.push((output, vec![batch], is_input));
            }
        }
    }
    joined.into_iter().map(|(output, batches, _)| Output { batch: Batch::concat(&batches), ..output }).collect()
}
