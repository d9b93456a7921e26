//! The runtime that runs shards.
//!
//! A worker follows the flows' logs and runs a *lane* for each shard, or partition of a shard, that falls to it. It
//! holds nothing that outlives it: whatever it has not committed is delivered again.

pub mod commands;
mod errors;
mod expiry;
mod graph;
mod idle;
mod lane;
mod placement;
mod revisions;
mod supervisor;

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Instant;

use anyhow::Result;
use flumen_backend::{Backend, Catalog, Vault};
use flumen_model::now_ms;
use flumen_processor::Registry;
use flumen_storage::Trouble;
use parking_lot::Mutex;
use tokio::sync::{Semaphore, watch};
use tokio_util::sync::CancellationToken;
use tokio_util::task::AbortOnDropHandle;

use crate::graph::Graph;
use crate::revisions::Revisions;
use crate::supervisor::Supervisor;

pub struct Options {
    /// Differs for every process.
    pub id: String,
    pub labels: BTreeMap<String, String>,
    /// Where listening processors bind.
    pub listen_address: IpAddr,
    pub only_flow: Option<String>,
    /// Each source takes what is there now, and the worker returns once nothing can move.
    pub until_idle: bool,
    /// Changes when a coordinator says to reload the flows.
    pub commands: Option<watch::Receiver<u64>>,
    /// Opens the flows' sealed secrets.
    pub passphrase: Option<String>,
}

/// Runs the flows until `shutdown`, then finishes the calls under way and hands back the rest.
pub async fn run(
    backend: Arc<dyn Backend>,
    registry: Registry,
    mut options: Options,
    shutdown: CancellationToken,
) -> Result<()> {
    let changes = backend.changes();
    let (graphs, graphs_receiver) = watch::channel(BTreeMap::new());
    let vault = Vault::new(backend.clone(), options.passphrase.take().as_deref());
    let revisions =
        Revisions { catalog: Catalog(backend.clone()), vault, registry, only_flow: options.only_flow.clone(), graphs };
    match revisions.refresh().await {
        Err(error) if options.only_flow.is_none() => tracing::warn!("{error:#}"),
        result => result?,
    }
    let _following = AbortOnDropHandle::new(tokio::spawn(revisions.follow(changes, options.commands.take())));
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let worker = Worker {
        backend,
        options,
        cores,
        // More than the cores, since work on content also waits for the Store.
        threads: Arc::new(Semaphore::new(2 * cores)),
        suspects: Arc::default(),
        last_progress: Mutex::new(Instant::now()),
        troubles: Mutex::default(),
    };
    Supervisor::new(Arc::new(worker), graphs_receiver).run(shutdown).await
}

/// What a worker's lanes share.
struct Worker {
    backend: Arc<dyn Backend>,
    options: Options,
    cores: usize,
    /// Served in turn, and each lane waits for one at a time, so a flooded flow cannot starve the rest.
    threads: Arc<Semaphore>,
    /// Held while a message that may have crashed a worker is worked on.
    suspects: Arc<tokio::sync::Mutex<()>>,
    /// When a FlowFile last left a processor.
    last_progress: Mutex<Instant>,
    /// By flow.
    troubles: Mutex<HashMap<String, Troubles>>,
}

/// The last error by processor, and when one was last logged.
type Troubles = BTreeMap<String, (Trouble, i64)>;

impl Worker {
    fn is_shared(&self) -> bool {
        self.backend.partitions() > 1
    }

    fn note_trouble(&self, flow: &str, component: &str, message: &str) {
        const LOG_EVERY_MS: i64 = 5000;
        let mut troubles = self.troubles.lock();
        let (trouble, logged_ms) =
            troubles.entry(flow.to_owned()).or_default().entry(component.to_owned()).or_default();
        *trouble = Trouble { time_ms: now_ms(), message: message.to_owned() };
        if trouble.time_ms - *logged_ms > LOG_EVERY_MS {
            *logged_ms = trouble.time_ms;
            tracing::warn!(flow, component, "{}", message.replace(char::is_control, " "));
            errors::record(self, flow, component, trouble);
        }
    }

    fn troubles(&self, graph: &Graph) -> BTreeMap<String, Trouble> {
        let troubles = self.troubles.lock();
        let noted = troubles.get(&graph.flow.name).into_iter().flatten();
        let mut all: BTreeMap<_, _> =
            noted.map(|(component, (trouble, _))| (component.clone(), trouble.clone())).collect();
        for node in &graph.flow.nodes {
            // The coordinator knows of every problem but those with this worker's secrets.
            if let Some(problem) = node.as_processor().and_then(|settings| settings.problems.first()) {
                all.insert(node.path.clone(), Trouble { time_ms: now_ms(), message: problem.clone() });
            }
        }
        all
    }
}
