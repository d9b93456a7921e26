//! Keeps this worker's lanes in line with the flows, the other workers and its leases.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use flumen_backend::{Broken, FlowView, LEASE};
use flumen_model::Id;
use flumen_storage::{FlowReport, Member, Spread};
use futures::FutureExt;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio_util::sync::CancellationToken;

use crate::graph::Graph;
use crate::lane::Lane;
use crate::revisions::Graphs;
use crate::{Worker, expiry, idle, placement};

const TICK: Duration = Duration::from_millis(250);
/// While a lease is changing hands.
const EAGER_TICK: Duration = Duration::from_millis(40);
const IDLE_CHECK: Duration = Duration::from_millis(1);
/// Lanes that have not finished by then are cut off, which repeats their work in flight. Kubernetes allows 30 s.
const SHUTDOWN_GRACE: Duration = Duration::from_secs(25);
/// Under `--until-idle`, nobody is there to mend what keeps failing.
const FAILURES_UNTIL_IDLE: u32 = 3;

#[derive(Clone, PartialEq, Eq, Hash, PartialOrd, Ord)]
struct LaneKey {
    flow: String,
    head: String,
    slot: u16,
}

impl LaneKey {
    fn lease(&self) -> String {
        format!("{}/{}#{}", self.flow, self.head, self.slot)
    }
}

struct Wanted {
    graph: Arc<Graph>,
    shard: usize,
    fingerprint: Id,
}

impl Wanted {
    fn is_leased(&self) -> bool {
        self.graph.shards[self.shard].spread != Spread::Everywhere
    }
}

struct Running {
    lane: Arc<Lane>,
    fingerprint: Id,
    is_leased: bool,
    started: Instant,
}

pub struct Supervisor {
    worker: Arc<Worker>,
    graphs: watch::Receiver<Graphs>,
    /// Each flow's log entry, the fingerprints of its shards, and its view, which is kept up to date while held.
    loaded: HashMap<String, (u64, Vec<Id>, Arc<FlowView>)>,
    lanes: BTreeMap<LaneKey, Running>,
    tasks: JoinSet<(LaneKey, Result<()>)>,
    /// How often in a row each lane has failed, and when it may start again.
    failures: HashMap<LaneKey, (u32, Instant)>,
    members: watch::Sender<Vec<Member>>,
    leases: HashSet<String>,
    leaving: bool,
    /// Some lane that should run does not.
    is_incomplete: bool,
    last_complaint: Option<Instant>,
}

impl Supervisor {
    pub fn new(worker: Arc<Worker>, graphs: watch::Receiver<Graphs>) -> Self {
        let (loaded, lanes, tasks, failures, members, leases) = Default::default();
        Self {
            worker,
            graphs,
            loaded,
            lanes,
            tasks,
            failures,
            members,
            leases,
            leaving: false,
            is_incomplete: true,
            last_complaint: None,
        }
    }

    pub async fn run(mut self, shutdown: CancellationToken) -> Result<()> {
        let mut chores = JoinSet::new();
        chores.spawn(expiry::sweep(self.worker.clone(), self.graphs.clone(), self.members.subscribe()));
        let mut outcome = Ok(());
        let mut deadline = None;
        loop {
            self.adjust().await;
            if self.leaving
                && (self.lanes.is_empty() || Instant::now() > *deadline.get_or_insert(Instant::now() + SHUTDOWN_GRACE))
            {
                break;
            }
            let awaits_idle = self.worker.options.until_idle && !self.leaving && !self.is_incomplete;
            let lanes: Vec<_> = self.lanes.values().map(|running| running.lane.clone()).collect();
            tokio::select! {
                () = shutdown.cancelled(), if !self.leaving => self.leaving = true,
                () = idle::reached(&lanes, IDLE_CHECK), if awaits_idle => self.leaving = true,
                Some(finished) = self.tasks.join_next() => {
                    for finished in std::iter::once(finished).chain(std::iter::from_fn(|| self.tasks.try_join_next())).collect::<Vec<_>>() {
                        let (key, result) = finished?;
                        outcome = outcome.and(self.finished(key, result));
                    }
                    self.leaving |= outcome.is_err();
                }
                Ok(()) = self.graphs.changed() => {}
                () = tokio::time::sleep(if self.is_incomplete { EAGER_TICK } else { TICK }) => {}
            }
        }
        if !self.lanes.is_empty() {
            tracing::warn!("gave up waiting for {} shards; their work in flight will be repeated", self.lanes.len());
        }
        self.tasks.shutdown().await;
        let _ = self.worker.backend.release(&self.worker.options.id, &Vec::from_iter(self.leases), true).await;
        outcome
    }

    fn finished(&mut self, key: LaneKey, result: Result<()>) -> Result<()> {
        let started = self.lanes.remove(&key).map_or_else(Instant::now, |running| running.started);
        let earlier = self.failures.remove(&key).filter(|_| started.elapsed() < Duration::from_secs(30));
        let Err(error) = result else { return Ok(()) };
        if error.is::<Broken>() {
            return Err(error);
        }
        let count = earlier.map_or(1, |(count, _)| count + 1);
        if self.worker.options.until_idle && (count >= FAILURES_UNTIL_IDLE || self.leaving) {
            bail!("`{}` cannot go on: {error:#}", key.head);
        }
        self.worker.note_trouble(&key.flow, &key.head, &format!("{error:#}"));
        let pause = Duration::from_millis(50 << count.min(5));
        self.failures.insert(key, (count, Instant::now() + pause));
        Ok(())
    }

    /// What this worker tells the others.
    fn member(&self, graphs: &Graphs) -> Member {
        let mut flows = BTreeMap::new();
        for (name, graph) in graphs {
            let is_invalid = |&head: &usize| graph.settings(head).is_some() && graph.processor(head).is_none();
            let heads = graph.shards.iter().map(|shard| shard.members[0]);
            let unable = heads.filter(is_invalid).map(|head| graph.path(head).to_owned()).collect();
            let last_errors = self.worker.troubles(graph);
            flows.insert(
                name.clone(),
                FlowReport { sequence: graph.sequence, unable, last_errors, ..FlowReport::default() },
            );
        }
        for (key, running) in &self.lanes {
            let report = flows.entry(key.flow.clone()).or_default();
            running.lane.report(report);
            // The flow is not at its new entry while a shard of an old one is still finishing.
            if running.lane.is_stopping() && !self.leaving {
                report.sequence = report.sequence.min(running.lane.graph.sequence);
            }
        }
        Member {
            id: self.worker.options.id.clone(),
            labels: self.worker.options.labels.clone(),
            leaving: self.leaving,
            flows,
        }
    }

    fn wanted(&mut self, graphs: &Graphs, me: &Member) -> BTreeMap<LaneKey, Wanted> {
        self.loaded.retain(|name, _| graphs.contains_key(name));
        let members = self.members.borrow();
        let mut wanted = BTreeMap::new();
        for (name, graph) in graphs.iter().filter(|_| !self.leaving) {
            if self.loaded.get(name).is_none_or(|loaded| loaded.0 != graph.sequence) {
                let fingerprints = graph.shards.iter().map(|shard| graph.fingerprint(shard)).collect();
                self.loaded.insert(name.clone(), (graph.sequence, fingerprints, self.worker.backend.view(name)));
            }
            for (index, shard) in graph.shards.iter().enumerate() {
                let (head, anywhere) = (graph.path(shard.members[0]), BTreeMap::new());
                let labels = graph.settings(shard.members[0]).map_or(&anywhere, |settings| &settings.placement);
                if !shard.members.iter().any(|&node| graph.running[node] || graph.runs_once[node].is_some())
                    || !placement::has_labels(me, labels)
                {
                    continue;
                }
                let ranked = if shard.spread == Spread::Everywhere {
                    vec![me.id.as_str()]
                } else {
                    placement::ranked(&members, name, head, labels)
                };
                let slots = if shard.spread == Spread::Partitioned { self.worker.backend.partitions() } else { 1 };
                for (slot, _) in (0..slots).zip(ranked.iter().cycle()).filter(|(_, owner)| **owner == me.id) {
                    let key = LaneKey { flow: name.clone(), head: head.to_owned(), slot };
                    wanted.insert(
                        key,
                        Wanted { graph: graph.clone(), shard: index, fingerprint: self.loaded[name].1[index] },
                    );
                }
            }
        }
        wanted
    }

    async fn adjust(&mut self) {
        let graphs = self.graphs.borrow_and_update().clone();
        let me = self.member(&graphs);
        let mut announced = me.clone();
        if self.leaving && self.lanes.is_empty() {
            announced.flows.iter_mut().for_each(|(name, report)| report.blocked = self.last_blocked(name));
        }
        match self.worker.backend.members(Some(announced)).await {
            Ok(members) => drop(self.members.send_replace(members)),
            Err(error) => self.complain(&error),
        }
        let wanted = self.wanted(&graphs, &me);
        for (key, running) in &self.lanes {
            if wanted.get(key).is_none_or(|wanted| wanted.fingerprint != running.fingerprint) {
                running.lane.stop(graphs.get(&key.flow).map(|graph| &**graph));
            }
        }
        let lease_ends = Instant::now() + LEASE;
        let held = self.renew_leases(&wanted).await.unwrap_or_else(|error| {
            self.complain(&error);
            HashSet::new()
        });
        for (key, running) in self.lanes.iter().filter(|(_, running)| running.is_leased) {
            running.lane.renew(held.contains(&key.lease()).then_some(lease_ends));
        }
        self.failures.retain(|key, _| wanted.contains_key(key));
        self.is_incomplete = false;
        for (key, wanted) in wanted {
            let is_resting = self.failures.get(&key).is_some_and(|(_, until)| Instant::now() < *until);
            match self.lanes.get(&key) {
                Some(running) => self.is_incomplete |= running.lane.is_stopping(),
                None if is_resting || wanted.is_leased() && !held.contains(&key.lease()) => self.is_incomplete = true,
                None => self.start(key, wanted, lease_ends),
            }
        }
    }

    /// What held a flow back before its lanes ended, for the report of a run that is over.
    fn last_blocked(&self, flow: &str) -> BTreeMap<String, String> {
        let members = self.members.borrow();
        let me = members.iter().find(|member| member.id == self.worker.options.id);
        me.and_then(|member| member.flows.get(flow)).map(|report| report.blocked.clone()).unwrap_or_default()
    }

    /// A lane keeps its lease until it has finished, so that the next holder finds everything handed back.
    async fn renew_leases(&mut self, wanted: &BTreeMap<LaneKey, Wanted>) -> Result<HashSet<String>> {
        let (backend, id) = (&self.worker.backend, &self.worker.options.id);
        let running = self.lanes.iter().filter(|(_, running)| running.is_leased).map(|(key, _)| key);
        let needed = running.chain(wanted.iter().filter(|(_, wanted)| wanted.is_leased()).map(|(key, _)| key));
        let needed: HashSet<String> = needed.map(LaneKey::lease).collect();
        let spare: Vec<String> = self.leases.difference(&needed).cloned().collect();
        if !spare.is_empty() {
            backend.release(id, &spare, false).await?;
        }
        let names = Vec::from_iter(needed);
        let held = if names.is_empty() { Vec::new() } else { backend.lease(id, &names).await? };
        self.leases = names.into_iter().zip(held).filter_map(|(name, is_held)| is_held.then_some(name)).collect();
        Ok(self.leases.clone())
    }

    fn start(&mut self, key: LaneKey, wanted: Wanted, lease_ends: Instant) {
        let is_leased = wanted.is_leased();
        // Where no other process shares the work, a lease cannot be lost, however long this one is suspended.
        let lease_ends = (is_leased && self.worker.is_shared()).then_some(lease_ends);
        let lane = Lane::new(self.worker.clone(), wanted.graph, wanted.shard, key.slot, lease_ends);
        self.lanes.insert(
            key.clone(),
            Running { lane: lane.clone(), fingerprint: wanted.fingerprint, is_leased, started: Instant::now() },
        );
        let running = std::panic::AssertUnwindSafe(lane.run()).catch_unwind();
        self.tasks.spawn(async move { (key, running.await.unwrap_or_else(|_| bail!("the shard panicked"))) });
    }

    fn complain(&mut self, error: &anyhow::Error) {
        if self.last_complaint.is_none_or(|time| time.elapsed() > Duration::from_secs(5)) {
            self.last_complaint = Some(Instant::now());
            tracing::warn!("{error:#}; trying again");
        }
    }
}
