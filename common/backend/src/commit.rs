//! What a unit of work makes durable.

use std::collections::HashMap;

use anyhow::Result;
use bytes::Bytes;
use flumen_model::Id;
use flumen_storage::{EventPage, FORMAT_VERSION, ProcessorState};
use futures::future::BoxFuture;
use prost::Message as _;

use crate::{Outgoing, Position, Receipt};

/// The effects of work on one flow.
#[derive(Default)]
pub struct Commit {
    pub flow: String,
    pub outgoing: Vec<Outgoing>,
    /// Parked messages that take the place in line of another.
    pub replacements: Vec<(Position, Outgoing)>,
    /// Each is an encoded `Event`.
    pub events: Vec<Bytes>,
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
        self.events.extend(later.events);
        self.states.extend(later.states);
        self.marks.extend(later.marks);
        later.counters.into_iter().for_each(|(counter, count)| *self.counters.entry(counter).or_default() += count);
        self.receipts.extend(later.receipts);
        self.blobs.extend(later.blobs);
        self.urgent |= later.urgent;
    }

    /// The next of the events as an encoded `EventPage`. Pages stay small, so that neither writing nor reading needs much memory.
    pub(crate) fn take_event_page(&mut self) -> Option<Vec<u8>> {
        const PAGE_BYTES: usize = 500 << 10;
        let mut bytes = 0;
        let fitting = self
            .events
            .iter()
            .take_while(|event| {
                bytes += event.len();
                bytes <= PAGE_BYTES
            })
            .count();
        let events = self.events.drain(..fitting.max(1).min(self.events.len())).collect();
        let page = EventPage { format_version: FORMAT_VERSION, events };
        (!page.events.is_empty()).then(|| page.encode_to_vec())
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
