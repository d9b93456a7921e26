//! A flow as the engine sees it: groups flattened, names resolved, processors built.

use std::collections::BTreeMap;
use std::time::Duration;

use flumen_model::Id;
use flumen_processor::{Descriptor, Outlet, Processor, Relationship};
use flumen_storage::FlowRecord;

use crate::Schedule;

pub struct Flow {
    pub name: String,
    pub nodes: Vec<Node>,
    pub connections: Vec<Connection>,
    /// The paths of its controller services.
    pub services: Vec<String>,
}

pub struct Node {
    /// Such as `cleanup/trim`.
    pub path: String,
    pub kind: NodeKind,
    /// Changes when anything that affects its behaviour does, its parameters' values and its services included, and
    /// with nothing else: not with its state, label, notes, layout or place in the file.
    pub fingerprint: Id,
}

pub enum NodeKind {
    Processor(Box<ProcessorNode>),
    Funnel,
    InputPort,
    OutputPort,
}

pub struct ProcessorNode {
    /// `None` if the type is unknown.
    pub descriptor: Option<&'static Descriptor>,
    /// `None` if it is invalid for any reason, and so cannot start.
    pub processor: Option<Processor>,
    /// Why it is invalid.
    pub problems: Vec<String>,
    pub outlets: Vec<Outlet>,
    pub state: RunState,
    pub schedule: Option<Schedule>,
    pub concurrency: Option<usize>,
    pub singleton: bool,
    pub placement: BTreeMap<String, String>,
    pub penalty: Duration,
    pub yield_for: Duration,
    pub retry: Option<Retry>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunState {
    Running,
    Stopped,
    Disabled,
}

#[derive(Clone, Debug)]
pub struct Retry {
    pub relationships: Vec<Relationship>,
    /// Tries after the first.
    pub attempts: u32,
    pub delay: Duration,
    pub max_backoff: Duration,
}

#[derive(Clone, Debug)]
pub struct Connection {
    /// Its identity in the flow, and so that of its queue.
    pub name: String,
    /// Positions in [`Flow::nodes`].
    pub from: usize,
    pub to: usize,
    /// Empty from a funnel or port, which passes on everything, and for a dead connection. A relationship of a valid
    /// processor that is in no connection is terminated.
    pub via: Vec<Relationship>,
    pub back_pressure: BackPressure,
    pub expire_after: Option<Duration>,
    pub prioritizer: Prioritizer,
    /// An attribute's name.
    pub partition_by: Option<String>,
    pub durable: bool,
}

/// A connection is full when it reaches either. `u64::MAX` is no limit.
#[derive(Clone, Copy, Debug)]
pub struct BackPressure {
    pub count: u64,
    pub bytes: u64,
}

impl Default for BackPressure {
    fn default() -> Self {
        Self { count: 100_000, bytes: 1 << 30 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Prioritizer {
    Fifo,
    OldestFirst,
    NewestFirst,
    PriorityAttribute,
}

impl BackPressure {
    pub fn is_reached(self, count: i64, bytes: i64) -> bool {
        count.max(0) as u64 >= self.count || bytes.max(0) as u64 >= self.bytes
    }
}

impl Node {
    /// Whether it is an input port of the flow itself, which clients send to.
    pub fn is_entrance(&self) -> bool {
        matches!(self.kind, NodeKind::InputPort) && !self.path.contains('/')
    }

    pub fn as_processor(&self) -> Option<&ProcessorNode> {
        match &self.kind {
            NodeKind::Processor(processor) => Some(processor),
            _ => None,
        }
    }
}

impl ProcessorNode {
    /// The state that an operator gave it, or else that in the file.
    pub fn run_state(&self, path: &str, record: &FlowRecord) -> RunState {
        use flumen_storage::RunState as Stored;
        match record.states.get(path).map(|&state| Stored::try_from(state)) {
            None | Some(Ok(Stored::Unspecified)) => self.state,
            Some(Ok(Stored::Running)) => RunState::Running,
            Some(Ok(Stored::Disabled)) => RunState::Disabled,
            Some(Ok(Stored::Stopped) | Err(_)) => RunState::Stopped,
        }
    }
}
