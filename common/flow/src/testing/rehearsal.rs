//! Carries a test's FlowFiles through its flow, and notes every place that they pass.

use std::collections::{BTreeMap, HashMap, VecDeque};

use flumen_model::{Batch, ContentReader, Header, Id};
use flumen_processor::runner::{Runner, World};
use flumen_processor::{Behaviour, Input, Lineage, Output, Relationship, Way};

use super::{Place, Stimulus, Test, flowfiles};
use crate::{Flow, RunState};

/// These end a loop that would not end by itself. `docs/testing.md` states them.
const LAPS: usize = 10_000;
const MOVES: usize = 5_000_000;
const MOVED_BYTES: u64 = 4 << 30;

pub struct Rehearsal<'a> {
    test: &'a Test,
    flow: &'a Flow,
    world: World,
    stations: Vec<Station>,
    /// The nodes that have input.
    ready: VecDeque<usize>,
    seen: HashMap<Place, Vec<Batch>>,
    moves: usize,
    moved_bytes: u64,
}

#[derive(Default)]
struct Station {
    /// `None` for what is not a processor, is mocked or must not run.
    runner: Option<Runner>,
    outgoing: Vec<usize>,
    input: Vec<Batch>,
    /// What the processor gave back, and how many moves had been made by then.
    deferred: (Vec<Batch>, usize),
    /// How many FlowFiles it had taken when it was last told that no more will come.
    drained_at: usize,
    taken: usize,
    laps: usize,
    answers_given: Vec<usize>,
}

fn rows(batches: &[Batch]) -> usize {
    batches.iter().map(Batch::len).sum()
}

impl<'a> Rehearsal<'a> {
    pub fn new(test: &'a Test) -> Self {
        let (flow, world) = (&test.flow, World::default());
        let station = |(index, node): (usize, &crate::Node)| {
            let runner = node.as_processor().and_then(|settings| {
                let is_live = settings.state != RunState::Disabled && !test.mocks.contains_key(&index);
                let processor = settings.processor.clone().filter(|processor| is_live && !processor.touches_world())?;
                Some(Runner::new(&node.path, processor, settings.outlets.clone(), &world))
            });
            Station { runner, ..Station::default() }
        };
        let mut stations: Vec<_> = flow.nodes.iter().enumerate().map(station).collect();
        for (index, connection) in flow.connections.iter().enumerate() {
            stations[connection.from].outgoing.push(index);
        }
        Self { test, flow, world, stations, ready: VecDeque::new(), seen: HashMap::new(), moves: 0, moved_bytes: 0 }
    }

    /// Each FlowFile that passed a place, as a batch of one.
    pub fn seen(&self, place: Place) -> impl Iterator<Item = Batch> {
        let batches = self.seen.get(&place).into_iter().flatten();
        batches.flat_map(|batch| (0..batch.len()).map(|row| batch.slice(row..row + 1)))
    }

    pub fn count(&self, place: Place) -> usize {
        self.seen.get(&place).map_or(0, |batches| rows(batches))
    }

    pub fn content(&self, flowfile: &Batch) -> Vec<u8> {
        let mut content = Vec::new();
        let mut reader = ContentReader::new(flowfile.flowfile(0).content(), &*self.world.blobs);
        reader.copy_to(&mut content).expect("the content is in memory");
        content
    }

    /// Goes on until nothing can move. Each stimulus goes as far as it can before the next, and bins are flushed last.
    pub async fn play(&mut self) -> Result<(), String> {
        for stimulus in &self.test.stimuli {
            match stimulus {
                Stimulus::Arrive(node, batch) => self.arrive(*node, batch.clone().with_core_attributes()),
                Stimulus::Leave(node, relationship, batch) => {
                    self.route(*node, *relationship, batch.clone().with_core_attributes())
                }
                Stimulus::Fire(node) => self.run(*node, Vec::new(), false).await?,
            }
            self.settle().await?;
        }
        while let Some(node) = self.next_to_drain() {
            self.stations[node].drained_at = self.stations[node].taken;
            self.run(node, Vec::new(), true).await?;
            self.settle().await?;
        }
        Ok(())
    }

    async fn settle(&mut self) -> Result<(), String> {
        loop {
            while let Some(node) = self.ready.pop_front() {
                let station = &mut self.stations[node];
                station.laps += 1;
                if station.laps > LAPS + self.test.stimuli.len() || self.moves > MOVES || self.moved_bytes > MOVED_BYTES
                {
                    let path = &self.flow.nodes[node].path;
                    return Err(format!(
                        "FlowFiles keep arriving at `{path}`: a loop never ends, or the test is too large"
                    ));
                }
                let input = std::mem::take(&mut station.input);
                self.work(node, input).await?;
            }
            for (node, settings) in self.flow.nodes.iter().enumerate() {
                let line =
                    settings.as_processor().and_then(|settings| settings.processor.as_ref()?.input_line.as_ref());
                let from_line = line.map(|line| self.world.lines.drain(line)).unwrap_or_default();
                from_line.into_iter().for_each(|batch| self.arrive(node, batch));
                // What a processor waits for may have happened since.
                let station = &mut self.stations[node];
                if !station.deferred.0.is_empty() && station.deferred.1 < self.moves {
                    self.ready.extend(station.input.is_empty().then_some(node));
                    station.input.splice(..0, std::mem::take(&mut station.deferred.0));
                }
            }
            if self.ready.is_empty() {
                return Ok(());
            }
        }
    }

    /// A gatherer that holds FlowFiles, and if possible one that no other such can feed.
    fn next_to_drain(&self) -> Option<usize> {
        let holds = |station: &Station| {
            station.taken > station.drained_at && station.runner.as_ref().is_some_and(|runner| runner.waiting() > 0)
        };
        let holders: Vec<_> = (0..self.stations.len()).filter(|&node| holds(&self.stations[node])).collect();
        let (mut is_fed, mut frontier) = (vec![false; self.stations.len()], holders.clone());
        while let Some(node) = frontier.pop() {
            let targets = self.stations[node].outgoing.iter().map(|&index| self.flow.connections[index].to);
            frontier.extend(targets.filter(|&to| to != node && !std::mem::replace(&mut is_fed[to], true)));
        }
        holders.into_iter().min_by_key(|&node| is_fed[node])
    }

    async fn work(&mut self, node: usize, input: Vec<Batch>) -> Result<(), String> {
        let Some(settings) = self.flow.nodes[node].as_processor() else {
            let outgoing = self.stations[node].outgoing.clone();
            input.into_iter().for_each(|batch| self.fan_out(&outgoing, batch));
            return Ok(());
        };
        let is_mocked = self.test.mocks.contains_key(&node);
        let behaviour = self.stations[node].runner.as_ref().map(|runner| &runner.processor().behaviour);
        let retry = settings.retry.as_ref().filter(|_| !matches!(behaviour, Some(Behaviour::Gatherer(_))));
        if !is_mocked && behaviour.is_none() {
            return Ok(());
        }
        if !is_mocked && retry.is_none() {
            return self.run(node, input, false).await;
        }
        for flowfile in input.iter().flat_map(|batch| (0..batch.len()).map(|row| batch.slice(row..row + 1))) {
            let most = retry.map_or(0, |retry| retry.attempts.min(LAPS as u32));
            for attempts in 0..=most {
                let input = flowfile.clone().map_headers(|header| Header { attempts, ..header });
                let outputs = self.call(node, vec![input], false).await?;
                let is_retried = |output: &Output| {
                    output.lineage == Lineage::Same
                        && retry
                            .zip(output.way.relationship())
                            .is_some_and(|(retry, way)| retry.relationships.contains(&way))
                };
                if attempts == most || !outputs.iter().any(is_retried) {
                    self.leave(node, outputs);
                    break;
                }
            }
        }
        Ok(())
    }

    async fn run(&mut self, node: usize, input: Vec<Batch>, drains: bool) -> Result<(), String> {
        let outputs = self.call(node, input, drains).await?;
        self.leave(node, outputs);
        Ok(())
    }

    /// A mock takes one FlowFile at a time.
    async fn call(&mut self, node: usize, input: Vec<Batch>, drains: bool) -> Result<Vec<Output>, String> {
        let path = &self.flow.nodes[node].path;
        if let (Some(mock), [flowfile]) = (self.test.mocks.get(&node), &input[..]) {
            return mock.answer(path, flowfile, &self.content(flowfile), &mut self.stations[node].answers_given);
        }
        let runner = self.stations[node].runner.as_mut().ok_or_else(|| format!("`{path}` is disabled or mocked"))?;
        for batch in input {
            runner.enqueue_batch(batch);
        }
        runner.drains(drains).run_batches().await.map_err(|error| format!("`{path}` failed: {error}"))
    }

    fn leave(&mut self, node: usize, outputs: Vec<Output>) {
        let descriptor = self.flow.nodes[node].as_processor().and_then(|settings| settings.descriptor);
        let is_source = descriptor.is_some_and(|descriptor| descriptor.input == Input::Forbidden);
        for Output { way, batch, .. } in outputs.into_iter().filter(|output| !output.batch.is_empty()) {
            let batch = if is_source { batch.with_core_attributes() } else { batch };
            match way {
                Way::To(to) | Way::Penalized(to) | Way::Delayed(to, _) => self.route(node, to, batch),
                Way::Quarantined => self.note(Place::Quarantine, &batch),
                Way::Parked { .. } => self.moves += batch.len(),
                Way::Deferred(_) | Way::Yielded(_) => {
                    self.stations[node].deferred.0.push(batch);
                    self.stations[node].deferred.1 = self.moves;
                }
            }
        }
    }

    fn note(&mut self, place: Place, batch: &Batch) {
        self.seen.entry(place).or_default().push(batch.clone());
    }

    fn route(&mut self, node: usize, relationship: Relationship, batch: Batch) {
        self.moves += batch.len();
        self.note(Place::From(node, relationship), &batch);
        let mut connections = self.stations[node].outgoing.clone();
        connections.retain(|&index| self.flow.connections[index].via.contains(&relationship));
        self.fan_out(&connections, batch);
    }

    fn fan_out(&mut self, connections: &[usize], batch: Batch) {
        let batch = batch.map_headers(|header| Header { attempts: 0, laps: header.laps.wrapping_add(1), ..header });
        for &index in connections {
            let connection = &self.flow.connections[index];
            let is_first = index == connections[0];
            let batch =
                if is_first { batch.clone() } else { batch.clone().into_copies(Id::of(&connection.name).salt()) };
            self.note(Place::Connection(index), &batch);
            self.arrive(connection.to, batch);
        }
    }

    fn arrive(&mut self, node: usize, batch: Batch) {
        self.note(Place::At(node), &batch);
        self.moves += batch.len();
        self.moved_bytes += batch.bytes();
        let station = &mut self.stations[node];
        station.taken += batch.len();
        self.ready.extend(station.input.is_empty().then_some(node));
        station.input.push(batch);
    }

    /// The places at which FlowFiles stopped short, each with why.
    pub fn stranded(&self) -> BTreeMap<Place, String> {
        let mut stranded = BTreeMap::new();
        for (index, (node, station)) in self.flow.nodes.iter().zip(&self.stations).enumerate() {
            let Some(settings) = node.as_processor().filter(|_| !self.test.mocks.contains_key(&index)) else {
                continue;
            };
            let (count, why) = match &station.runner {
                Some(runner) => (runner.waiting() + rows(&station.deferred.0), "which still waits for something"),
                None if settings.state == RunState::Disabled => (station.taken, "which is disabled"),
                None => (station.taken, "which no test runs, because it touches the outside world"),
            };
            if count > 0 {
                let (count, path) = (flowfiles(count), &node.path);
                let message =
                    format!("{count} stopped at `{path}`, {why}; mock it, or add `at: {path}` under `expect`");
                stranded.insert(Place::At(index), message);
            }
        }
        if let Some(first) = self.seen(Place::Quarantine).next() {
            let attribute = |name| first.flowfile(0).attribute(name).unwrap_or_default();
            let (path, reason) = (attribute("error.component"), attribute("error.message"));
            let count = flowfiles(self.count(Place::Quarantine));
            stranded.insert(Place::Quarantine, format!("{count} went into quarantine, first from `{path}`: {reason}"));
        }
        stranded
    }
}
