//! What a unit of work makes durable.

use std::collections::HashMap;

use anyhow::Result;
use flumen_model::Id;
use flumen_storage::ProcessorState;
use futures::future::BoxFuture;

use crate::{Events, Outgoing, Position, Receipt};

/// The effects of work on one flow.
#[derive(Default)]
pub struct Commit {
    pub flow: String,
    pub outgoing: Vec<Outgoing>,
    /// Parked messages that take the place in line of another.
    pub replacements: Vec<(Position, Outgoing)>,
    pub events: Events,
    /// By the path of the document that keeps it.
    pub states: HashMap<String, ProcessorState>,
    /// By message.
    pub marks: HashMap<Id, Mark>,
    pub counters: HashMap<Counter, u64>,
    /// The inputs to acknowledge.
    pub receipts: Vec<Receipt>,
    /// Blobs that the work wrote. They go when no message refers to them.
    pub blobs: Vec<Id>,
    /// Somebody outside waits for the commit to settle, so it should not wait for company.
    pub urgent: bool,
}

impl Commit {
    pub fn new(flow: &str) -> Self {
        Self { flow: flow.to_owned(), ..Self::default() }
    }

    /// Adds the effects of later work.
    pub fn absorb(&mut self, later: Self) {
        self.outgoing.extend(later.outgoing);
        self.replacements.extend(later.replacements);
        self.events.absorb(later.events);
        self.states.extend(later.states);
        self.marks.extend(later.marks);
        later.counters.into_iter().for_each(|(counter, count)| *self.counters.entry(counter).or_default() += count);
        self.receipts.extend(later.receipts);
        self.blobs.extend(later.blobs);
        self.urgent |= later.urgent;
    }

    /// Where a processor's state for one partition is kept.
    pub fn state_path(flow: &str, component: &str, slot: u16) -> String {
        format!("state/{flow}/{:032x}-{slot}", Id::of(component).0)
    }
}

/// A commit whose outputs are durable.
pub struct Committed {
    /// For each outgoing message that its sender keeps, in order.
    pub kept: Vec<Receipt>,
    /// Completes once the events, state and marks are durable too, and the inputs are acknowledged.
    pub settled: BoxFuture<'static, Result<()>>,
}

/// How far the outputs of a message are committed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mark {
    /// Names the configuration under which `position` has its meaning.
    pub configuration: u64,
    pub position: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Counter {
    /// FlowFiles that a processor took.
    In {
        component: String,
    },
    Out {
        component: String,
        relationship: String,
    },
    /// FlowFiles that a worker took from queues and sources.
    Worker {
        id: String,
    },
}
