//! Where Flumen's own data lives: embedded, or on a cluster.
//!
//! Both backends hold queues, a Store that is the truth, and state that can be rebuilt. [`Backend::commit`] ends every
//! unit of work. Nothing else acknowledges a message, and dropping one only gives it back.

mod catalog;
mod cluster;
mod commit;
mod embedded;
mod events;
mod inspect;
mod message;
mod store;
mod vault;
mod view;

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use async_trait::async_trait;
use bytes::Bytes;
use flumen_model::{Blobs, Id};
use flumen_storage::{CacheEntry, Member};
use tokio::sync::watch;

pub use catalog::Catalog;
pub use cluster::{Cluster, ClusterOptions};
pub use commit::{Commit, Committed, Counter, Mark};
pub use embedded::Embedded;
pub use events::{Events, Page, PageFilter, PageKey, Pages, Retention, block_of};
pub use flumen_storage::Standing;
pub use inspect::{Fate, browse, expire, extract};
pub use message::{Delivery, Message, Outgoing, Position, QueueId, Receipt};
pub use vault::{Sealer, Vault};
pub use view::{Amount, Depth, FlowView};

/// Holds FlowFiles that no processor could deal with. Their `error.connection` attribute says where they came from.
pub const QUARANTINE: &str = "quarantine";

/// The connection that stands for a metro line.
pub fn line_connection(line: &str) -> String {
    format!("metro:{line}")
}

/// The connection that holds what clients sent to a top-level input port.
pub fn port_connection(port: &str) -> String {
    format!("port:{port}")
}

/// How long a lease, and a worker's membership, lasts unless it is renewed.
pub const LEASE: Duration = Duration::from_secs(3);

/// The cause of an error after which the backend can do no more until it is opened again.
#[derive(Debug, thiserror::Error)]
#[error("cannot write to the data directory: {0}. Nothing is lost; mend that and start Flumen again")]
pub struct Broken(String);

#[async_trait]
pub trait Backend: Send + Sync {
    fn blobs(&self) -> Arc<dyn Blobs>;

    /// The slots of a partitioned connection. It is 1 where no other process shares the work.
    fn partitions(&self) -> u16;

    /// Makes a unit of work durable. Commits keep their order if each is awaited before the next begins; they need not
    /// have [settled](Committed) by then. After an error, the inputs will be delivered again.
    async fn commit(&self, commit: Commit) -> Result<Committed>;

    /// Consumes a queue: parked messages that are due, then the rest. `prefetch` may be in flight at once.
    async fn subscribe(&self, queue: &QueueId, prefetch: u16) -> Result<Box<dyn Subscription>>;

    /// Takes the first parked message whose rank starts with `rank`.
    async fn take_ranked(&self, queue: &QueueId, rank: &str) -> Result<Option<Delivery>>;

    /// The first messages of a connection that nobody is working on, enough for `count` FlowFiles. Whatever it takes to
    /// list them leaves their order as it was.
    async fn positions(&self, flow: &str, connection: &str, count: u64) -> Result<Vec<Position>>;

    /// Reads a message, unless it has gone.
    async fn peek(&self, position: &Position) -> Result<Option<Message>>;

    /// Takes a message even if it is not due, unless it has gone or somebody is working on it.
    async fn take(&self, position: &Position) -> Result<Option<Delivery>>;

    /// A flow's depths, kept up to date while the view is held. They are hints on a cluster.
    fn view(&self, flow: &str) -> Arc<FlowView>;

    /// A flow's depths as of now, checked against the broker and the Store: a connection that holds any message has a
    /// count above 0.
    async fn depths(&self, flow: &str) -> Result<Vec<(QueueId, Depth)>>;

    /// Counts since the flow's first deployment; on the embedded backend, since it was opened.
    async fn counters(&self, flow: &str) -> Result<Vec<(Counter, u64)>>;

    /// Removes the queues of a connection that no revision uses any more. Refuses, with `false`, if any is not empty.
    async fn retire(&self, flow: &str, connection: &str) -> Result<bool>;

    /// Removes a flow's processor state, cache, events and counters.
    async fn forget(&self, flow: &str) -> Result<()>;

    /// How far a message's expansion has been committed, as its last [`Mark`] said.
    async fn mark(&self, message: Id) -> Result<Option<Mark>>;

    /// Notes that work on a message that was delivered before is starting or has ended, and returns how often it had
    /// started without ending.
    async fn attempt(&self, key: Id, starting: bool) -> Result<u32>;

    /// Says that a worker is alive, and lists those that are. `None` only lists.
    async fn members(&self, announce: Option<Member>) -> Result<Vec<Member>>;

    /// Takes or renews each lease for `holder`, and says which it has.
    async fn lease(&self, holder: &str, names: &[String]) -> Result<Vec<bool>>;

    /// Gives up leases. With `leave`, the holder also stops being a member.
    async fn release(&self, holder: &str, names: &[String], leave: bool) -> Result<()>;

    /// Changes soon after any flow's log does.
    fn changes(&self) -> watch::Receiver<u64>;

    async fn announce_change(&self) -> Result<()>;

    async fn document(&self, path: &str) -> Result<Option<Bytes>>;

    /// Writes a document unless it exists, and says whether it did.
    async fn create_document(&self, path: &str, body: Bytes) -> Result<bool>;

    /// Succeeds if there is no such document.
    async fn delete_document(&self, path: &str) -> Result<()>;

    /// The names directly below `folder`, sorted.
    async fn list_documents(&self, folder: &str) -> Result<Vec<String>>;

    async fn read_cache(&self, flow: &str, keys: &[String]) -> Result<Vec<CacheEntry>>;

    /// Writes each entry whose key still has the given stamp, and says which it wrote.
    async fn write_cache(&self, flow: &str, writes: Vec<(String, u64, CacheEntry)>) -> Result<Vec<bool>>;

    /// The pages of a flow's events that pass the filter, newest first.
    fn event_pages(&self, flow: &str, filter: PageFilter) -> Pages;

    /// Finishes what it does in the background.
    async fn close(&self);
}

/// A consumer of one queue.
#[async_trait]
pub trait Subscription: Send {
    /// The next message. Safe to cancel.
    async fn next(&mut self) -> Result<Delivery>;

    /// Gives back what has not been committed. Call it once all commits have settled.
    async fn close(self: Box<Self>);
}
