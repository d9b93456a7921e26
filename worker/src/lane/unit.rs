//! The effects of a piece of work, on their way to a commit.

use std::any::Any;

use flumen_backend::Commit;
use flumen_model::Batch;
use flumen_processor::{Error, State};
use futures::future::BoxFuture;
use tokio::sync::watch;

use super::gate::Staged;
use super::parcel::Parcel;

#[derive(Default)]
pub struct Unit {
    /// Everything but the outgoing messages, which are made from `parcels` at the last moment.
    pub commit: Commit,
    pub parcels: Vec<Parcel>,
    pub staged: Vec<Staged>,
    pub arrivals: Vec<Arrival>,
    pub state: Option<State>,
    pub fired_ms: Option<i64>,
    pub let_go: Vec<BoxFuture<'static, Result<(), Error>>>,
    /// Dropped once the unit has settled, or never will.
    pub guards: Vec<Box<dyn Any + Send>>,
}

/// FlowFiles of one group, for a gatherer.
pub struct Arrival {
    pub connection: usize,
    pub key: Option<String>,
    pub batch: Batch,
    pub trace: Option<flumen_telemetry::trace::Parent>,
}

impl Unit {
    /// Adds the effects of later work.
    pub fn absorb(&mut self, later: Self) {
        self.commit.absorb(later.commit);
        self.parcels.extend(later.parcels);
        self.staged.extend(later.staged);
        self.arrivals.extend(later.arrivals);
        self.state = later.state.or(self.state.take());
        self.fired_ms = later.fired_ms.or(self.fired_ms);
        self.let_go.extend(later.let_go);
        self.guards.extend(later.guards);
    }
}

/// Counts as work in progress until it is dropped.
pub struct Ticket(watch::Sender<usize>);

impl Ticket {
    pub fn new(tickets: watch::Sender<usize>) -> Self {
        tickets.send_modify(|count| *count += 1);
        Self(tickets)
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        self.0.send_modify(|count| *count -= 1);
    }
}
