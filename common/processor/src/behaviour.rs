//! The five kinds of processor.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use flumen_model::{Batch, Column, FlowFile};
use futures::future::BoxFuture;

use crate::{Context, Error, Relationship, Verdicts};

/// A configured processor.
#[derive(Clone)]
pub struct Processor {
    pub behaviour: Behaviour,
    /// Must run once in the whole cluster.
    pub singleton: bool,
    /// Uses [`Context::state`]. It then runs once in the whole cluster (a keyed gatherer: once for each partition), on
    /// one batch at a time, and its state is saved with each commit.
    pub stateful: bool,
    /// Steers round full relationships, so backpressure holds it back only when all of them are.
    pub avoids_full: bool,
    /// Takes its input from this metro line, as if from a connection.
    pub input_line: Option<String>,
}

#[derive(Clone)]
pub enum Behaviour {
    Source(Arc<dyn Source>),
    Transform(Arc<dyn Transform>),
    Expander(Arc<dyn Expander>),
    Call(Arc<dyn Call>),
    Gatherer(Arc<dyn Gatherer>),
}

impl Processor {
    fn new(behaviour: Behaviour) -> Self {
        Self { behaviour, singleton: false, stateful: false, avoids_full: false, input_line: None }
    }

    /// A source runs once in the whole cluster and may keep state, unless it [listens](Pace::Listening).
    pub fn source(source: impl Source + 'static) -> Self {
        let polls = source.pace() != Pace::Listening;
        Self { singleton: polls, stateful: polls, ..Self::new(Behaviour::Source(Arc::new(source))) }
    }

    pub fn transform(transform: impl Transform + 'static) -> Self {
        Self::new(Behaviour::Transform(Arc::new(transform)))
    }

    pub fn expander(expander: impl Expander + 'static) -> Self {
        Self::new(Behaviour::Expander(Arc::new(expander)))
    }

    pub fn call(call: impl Call + 'static) -> Self {
        Self::new(Behaviour::Call(Arc::new(call)))
    }

    pub fn gatherer(gatherer: impl Gatherer + 'static) -> Self {
        Self::new(Behaviour::Gatherer(Arc::new(gatherer)))
    }

    pub fn touches_world(&self) -> bool {
        match &self.behaviour {
            Behaviour::Source(source) => source.touches_world(),
            Behaviour::Call(call) => call.touches_world(),
            Behaviour::Transform(_) | Behaviour::Expander(_) | Behaviour::Gatherer(_) => false,
        }
    }

    pub fn singleton(self, singleton: bool) -> Self {
        Self { singleton, ..self }
    }

    pub fn stateful(self, stateful: bool) -> Self {
        Self { stateful, ..self }
    }
}

/// Brings FlowFiles into the flow.
#[async_trait]
pub trait Source: Send + Sync {
    fn pace(&self) -> Pace;

    /// Whether it reaches anything outside the flow. If so, a flow's tests never run it.
    fn touches_world(&self) -> bool {
        true
    }

    /// Called whenever the processor starts on a worker. Everything that an earlier feed emitted has by then been
    /// committed, or never will be.
    async fn open(&self, cx: &Context) -> Result<Box<dyn Feed>, Error>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Pace {
    /// Fires at this interval, unless the flow gives it a schedule.
    Every(Duration),
    /// Waits inside [`Feed::poll`] for others to send something, on every worker.
    Listening,
}

#[async_trait]
pub trait Feed: Send {
    /// Takes what is there; `room` FlowFiles fit before backpressure applies. Never cancelled, so a listener returns
    /// when [`Context::stopping`] does. The next poll may come before this one's emission is committed.
    async fn poll(&mut self, room: usize, cx: &Context) -> Result<Emission, Error>;

    /// Called after the last emission has been let go, when the processor stops without a fault.
    async fn close(&mut self) {}
}

#[derive(Default)]
pub struct Emission {
    pub outputs: Vec<(Relationship, Batch)>,
    /// Deletes the original, answers the client or commits the offset. Runs once the outputs and the state are
    /// durable, in the order of the emissions; dropped if they never will be.
    pub let_go: Option<BoxFuture<'static, Result<(), Error>>>,
    pub then: Then,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Then {
    /// This firing is over.
    #[default]
    Rest,
    /// There is more to take: poll again.
    More,
    /// Something is there but not ready, such as a growing file. This firing is over, but `--until-idle` polls again.
    Unready,
}

/// Works on FlowFiles with no I/O but reading and writing content. Runs on a thread that may block.
pub trait Transform: Send + Sync {
    /// Gives every row of `input` a verdict. A panic or [`Error::Failed`] is narrowed down to one FlowFile by calling
    /// again with fewer.
    fn transform(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error>;

    /// If so, the engine fetches small contents in bulk beforehand.
    fn reads_content(&self) -> bool {
        false
    }
}

/// Makes any number of FlowFiles from one, as a stream. Runs on a thread that may block.
pub trait Expander: Send + Sync {
    /// Adds children to `out`, which sends them on as it fills, and says where the original goes. The same input must
    /// give the same children, because a replay skips those that were already committed. Children cannot be recalled,
    /// so look for reasons to fail before making the first.
    fn expand(&self, input: FlowFile<'_>, out: &mut Verdicts, cx: &Context) -> Result<Relationship, Error>;
}

/// Waits for, or changes, the outside world. Must not block: use [`Context::blocking`] for content and files.
#[async_trait]
pub trait Call: Send + Sync {
    /// Gives every row of `input` a verdict. An error applies to the rows that have none yet.
    async fn call(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error>;

    /// Whether it reaches anything outside the flow. If so, a flow's tests never run it.
    fn touches_world(&self) -> bool {
        true
    }

    /// The most FlowFiles to pass at once.
    fn rows_per_call(&self) -> usize {
        1
    }

    /// Calls under way on each worker, unless the flow sets `concurrency`.
    fn concurrency(&self) -> usize {
        4
    }

    /// If so, the engine fetches small contents in bulk beforehand.
    fn reads_content(&self) -> bool {
        false
    }

    /// Whether it delivers FlowFiles to the outside, which their events then say.
    fn sends(&self) -> bool {
        false
    }
}

/// Holds FlowFiles in groups until they are due. The engine keeps them, durably. Runs on a thread that may block.
pub trait Gatherer: Send + Sync {
    /// Each row's group. It may depend on nothing but the row.
    fn keys(&self, input: &Batch) -> Column;

    /// Whether a group must meet on one worker. If not, each worker forms groups of its own.
    fn is_keyed(&self) -> bool;

    /// The most groups to keep open; past it, the oldest is asked with [`Urge::MakeRoom`].
    fn max_groups(&self) -> usize {
        usize::MAX
    }

    /// Starts to follow a group. After bins are taken from it, a new tally is told of the rest.
    fn tally(&self, key: Option<&str>) -> Box<dyn Tally>;

    /// Gives every FlowFile of a bin a verdict, and usually [joins](Verdicts::join) them.
    fn gather(&self, bin: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error>;
}

/// Decides when a group's FlowFiles are due.
pub trait Tally: Send {
    fn add(&mut self, arrivals: &Batch);

    /// Asked after arrivals, at the age that it last named, and when there is an urge. `age` is the oldest member's.
    fn due(&mut self, age: Duration, urge: Urge, cx: &Context) -> Due;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Urge {
    None,
    /// Too many groups or FlowFiles are held. A group that stays is never refused members.
    MakeRoom,
    /// Nothing more will arrive in this run. A group that stays is kept for the next.
    Drain,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Due {
    /// These bins are due. Each lists members by their order of arrival, ascending; none is in two.
    Bins(Vec<Vec<u32>>),
    /// Nothing yet; ask again when the group is this old.
    At(Duration),
    /// Nothing until more arrives.
    Never,
}
