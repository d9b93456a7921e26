//! The status report: what went where, and why nothing moves.

use std::collections::{BTreeMap, HashMap, HashSet};

use flumen_api::{ConnectionStatus, FlowStatus, ProcessorState, ProcessorStatus, Trouble, WorkerStatus};
use flumen_backend::{Counter, Depth, QUARANTINE, Standing};
use flumen_flow::{Flow, ProcessorNode, RunState};
use flumen_model::now_ms;
use flumen_storage::{FlowRecord, Member};

use crate::access::Caller;
use crate::flows::{deleted, places};
use crate::{Coordinator, Result, unavailable};

impl Coordinator {
    pub async fn status(&self, flow: &str) -> Result<FlowStatus> {
        self.report(&self.last_entry(flow).await?).await?.ok_or_else(|| deleted(flow))
    }

    /// Of one flow, or of all if the name is empty.
    pub(crate) async fn status_for(&self, caller: &Caller, flow: &str) -> Result<Vec<FlowStatus>> {
        let mut reports = if flow.is_empty() { self.status_of_all().await? } else { vec![self.status(flow).await?] };
        for report in reports.iter_mut().filter(|_| !caller.sees_data()) {
            for error in report.processors.iter_mut().filter_map(|processor| processor.last_error.as_mut()) {
                error.message = "a viewer is not shown why".to_owned();
            }
            report.notices = notices(report);
        }
        Ok(reports)
    }

    pub(crate) async fn status_of_all(&self) -> Result<Vec<FlowStatus>> {
        let mut reports = Vec::new();
        for name in self.catalog.names().await.map_err(unavailable)? {
            if let Some(head) = self.catalog.head(&name).await.map_err(unavailable)? {
                reports.extend(self.report(&head).await?);
            }
        }
        Ok(reports)
    }

    /// `None` for a deleted flow in which nothing waits.
    async fn report(&self, record: &FlowRecord) -> Result<Option<FlowStatus>> {
        let waiting = self.waiting(&record.name).await?;
        if record.deleted && waiting.values().all(|depth| depth.total().count <= 0) {
            return Ok(None);
        }
        let deployed = self.deployed(record).await?;
        let nothing =
            Flow { name: record.name.clone(), nodes: Vec::new(), connections: Vec::new(), services: Vec::new() };
        let flow = if record.deleted { &nothing } else { &deployed.flow };
        let counters = self.backend.counters(&record.name).await.map_err(unavailable)?.into_iter().collect();
        let members = self.backend.members(None).await.map_err(unavailable)?;
        Ok(Some(Facts { record, flow, waiting, counters, members }.report()))
    }
}

struct Facts<'a> {
    record: &'a FlowRecord,
    flow: &'a Flow,
    waiting: BTreeMap<String, Depth>,
    counters: HashMap<Counter, u64>,
    members: Vec<Member>,
}

fn amounts(name: &str, depth: Depth) -> ConnectionStatus {
    let (total, queued) = (depth.total(), depth.of(Standing::Queued));
    ConnectionStatus {
        name: name.to_owned(),
        count: total.count.max(0) as u64,
        bytes: total.bytes.max(0) as u64,
        parked: (total.count - queued.count).max(0) as u64,
        oldest_age_ms: depth.oldest_ms.filter(|_| total.count > 0).map(|oldest| (now_ms() - oldest).max(0) as u64),
        ..ConnectionStatus::default()
    }
}

impl Facts<'_> {
    fn report(&self) -> FlowStatus {
        let processors =
            self.flow.nodes.iter().filter_map(|node| Some(self.processor(&node.path, node.as_processor()?)));
        let mut report = FlowStatus {
            name: self.record.name.clone(),
            revision: self.record.revision_number,
            processors: processors.collect(),
            connections: self.connections(),
            workers: self.members.iter().map(|member| self.worker(member)).collect(),
            quarantined: amounts(QUARANTINE, self.depth(QUARANTINE)).count,
            notices: Vec::new(),
            deleted: self.record.deleted,
        };
        report.notices = notices(&report);
        report
    }

    fn count(&self, counter: Counter) -> u64 {
        self.counters.get(&counter).copied().unwrap_or_default()
    }

    fn depth(&self, connection: &str) -> Depth {
        self.waiting.get(connection).copied().unwrap_or_default()
    }

    fn processor(&self, path: &str, node: &ProcessorNode) -> ProcessorStatus {
        let state = match node.run_state(path, self.record) {
            RunState::Disabled => ProcessorState::Disabled,
            _ if node.processor.is_none() => ProcessorState::Invalid,
            RunState::Stopped => ProcessorState::Stopped,
            RunState::Running => ProcessorState::Running,
        };
        let sent = node.outlets.iter().map(|outlet| {
            let counter = Counter::Out { component: path.to_owned(), relationship: outlet.name.clone() };
            (outlet.name.clone(), self.count(counter))
        });
        let reports =
            || self.members.iter().filter_map(|member| Some((&member.id, member.flows.get(&self.record.name)?)));
        let errors = reports().filter_map(|(worker, report)| {
            let error = report.last_errors.get(path)?;
            Some(Trouble { time_ms: error.time_ms, message: error.message.clone(), worker: worker.clone() })
        });
        let suits =
            |member: &Member| node.placement.iter().all(|(label, value)| member.labels.get(label) == Some(value));
        let unplaced = (!node.placement.is_empty() && !self.members.iter().any(suits)).then(|| {
            let labels: Vec<_> = node.placement.iter().map(|(label, value)| format!("{label}={value}")).collect();
            format!("no worker has its placement, {}", labels.join(", "))
        });
        let blocked = unplaced.or_else(|| reports().find_map(|(_, report)| report.blocked.get(path).cloned()));
        ProcessorStatus {
            path: path.to_owned(),
            r#type: node.descriptor.map(|descriptor| descriptor.name).unwrap_or_default().to_owned(),
            state: state.into(),
            taken: self.count(Counter::In { component: path.to_owned() }),
            sent: sent.filter(|(_, count)| *count > 0).collect(),
            problems: node.problems.clone(),
            last_error: errors.max_by_key(|error| error.time_ms),
            blocked: blocked.filter(|_| state == ProcessorState::Running).unwrap_or_default(),
        }
    }

    fn connections(&self) -> Vec<ConnectionStatus> {
        let drawn = self.flow.connections.iter().map(|connection| {
            let (depth, limit) = (self.depth(&connection.name), connection.back_pressure);
            let pressing = depth.pressing();
            ConnectionStatus {
                from: self.flow.nodes[connection.from].path.clone(),
                to: self.flow.nodes[connection.to].path.clone(),
                full: limit.is_reached(pressing.count, pressing.bytes),
                ..amounts(&connection.name, depth)
            }
        });
        let listed: HashSet<_> = self.flow.connections.iter().map(|c| &*c.name).chain([QUARANTINE]).collect();
        let known: HashSet<_> = places(self.flow).collect();
        let others = self.waiting.iter().filter(|(name, depth)| !listed.contains(&***name) && depth.total().count > 0);
        drawn
            .chain(
                others
                    .map(|(name, depth)| ConnectionStatus { removed: !known.contains(name), ..amounts(name, *depth) }),
            )
            .collect()
    }

    fn worker(&self, member: &Member) -> WorkerStatus {
        WorkerStatus {
            id: member.id.clone(),
            taken: self.count(Counter::Worker { id: member.id.clone() }),
            labels: member.labels.clone(),
            shards: member.flows.get(&self.record.name).map(|report| report.shards.clone()).unwrap_or_default(),
            leaving: member.leaving,
        }
    }
}

fn notices(report: &FlowStatus) -> Vec<String> {
    let mut notices = Vec::from_iter(report.workers.is_empty().then(|| "No worker is running.".to_owned()));
    for ProcessorStatus { path, problems, blocked, last_error, .. } in &report.processors {
        notices.extend(problems.iter().map(|problem| format!("`{path}` is invalid: {problem}")));
        notices.extend((!blocked.is_empty()).then(|| format!("`{path}` is held up: {blocked}")));
        notices.extend(last_error.as_ref().map(|error| {
            format!("`{path}` last failed {} s ago: {}", (now_ms() - error.time_ms).max(0) / 1000, error.message)
        }));
    }
    let states: HashMap<_, _> =
        report.processors.iter().map(|processor| (&*processor.path, processor.state())).collect();
    let sources: HashSet<_> = report.connections.iter().map(|connection| &*connection.from).collect();
    for connection in report.connections.iter().filter(|connection| connection.count > 0) {
        let ConnectionStatus { name, from, to, count, full, .. } = connection;
        let holding = if *full { format!(" It is full, and holds `{from}` back.") } else { String::new() };
        let cause = match states.get(&**to) {
            _ if connection.removed => "which the flow no longer has".to_owned(),
            Some(ProcessorState::Stopped) => format!("because `{to}` is stopped"),
            Some(ProcessorState::Disabled) => format!("because `{to}` is disabled"),
            Some(ProcessorState::Invalid) => format!("because `{to}` is invalid"),
            None if !to.is_empty() && !sources.contains(&**to) => format!("because `{to}` leads nowhere"),
            _ if *full => format!("for `{to}`"),
            _ => continue,
        };
        notices.push(format!("{} in `{name}`, {cause}.{holding}", waits(*count)));
    }
    notices.extend((report.quarantined > 0).then(|| format!("{} in `{QUARANTINE}`.", waits(report.quarantined))));
    notices
}

fn waits(count: u64) -> String {
    if count == 1 { "1 FlowFile waits".to_owned() } else { format!("{count} FlowFiles wait") }
}
