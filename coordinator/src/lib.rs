//! Revisions, the planner and the control API.
//!
//! A coordinator holds nothing of its own. Each change is a new entry in a flow's log, written only if its place is
//! still free, so any number of coordinators can serve one cluster.

mod access;
mod deploy;
mod events;
mod flows;
mod history;
mod metrics;
mod once;
mod planner;
mod ports;
mod queues;
mod sealing;
mod server;
mod services;
mod states;
mod status;
mod stored_state;
mod tidy;
mod topology;

use std::collections::HashMap;
use std::sync::Arc;

use flumen_backend::{Backend, Catalog, Vault};
use flumen_processor::Registry;
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub use planner::plan;
pub use server::Access;

/// Its methods fail with the status that the API gives.
pub struct Coordinator {
    backend: Arc<dyn Backend>,
    catalog: Catalog,
    vault: Vault,
    registry: Arc<Registry>,
    only_flow: Option<String>,
    /// The revision of each flow that was last needed.
    compiled: Mutex<HashMap<String, Arc<flows::Deployed>>>,
    changed: watch::Sender<()>,
    shutdown: CancellationToken,
}

type Result<T> = std::result::Result<T, tonic::Status>;

impl Coordinator {
    /// With `only_flow`, it deploys no other, since the worker beside it would not run it.
    pub fn new(
        backend: Arc<dyn Backend>,
        registry: Registry,
        only_flow: Option<String>,
        shutdown: CancellationToken,
    ) -> Arc<Self> {
        Self::with_vault(Vault::new(backend, None), registry, only_flow, shutdown)
    }

    /// One that can deploy flows with secrets.
    pub fn with_vault(
        vault: Vault,
        registry: Registry,
        only_flow: Option<String>,
        shutdown: CancellationToken,
    ) -> Arc<Self> {
        let backend = vault.backend().clone();
        let (catalog, registry) = (Catalog(backend.clone()), Arc::new(registry));
        Arc::new(Self {
            backend,
            catalog,
            vault,
            registry,
            only_flow,
            compiled: Mutex::default(),
            changed: watch::Sender::new(()),
            shutdown,
        })
    }
}

fn unavailable(error: impl Into<anyhow::Error>) -> tonic::Status {
    tonic::Status::unavailable(brief(format!("{:#}", error.into())))
}

/// A status travels in a header, which clients limit to a few kilobytes.
fn brief(mut message: String) -> String {
    const BYTES: usize = 2000;
    if message.len() > BYTES {
        message.truncate(message.floor_char_boundary(BYTES));
        message.push('…');
    }
    message
}

/// Says that there is no such `what`, and names the nearest that there is.
fn not_found<'a>(what: &str, name: &str, known: impl IntoIterator<Item = &'a str>) -> tonic::Status {
    let name = brief(name.to_owned());
    let hint = flumen_processor::nearest(&name, known).map(|nearest| format!("; did you mean `{nearest}`?"));
    tonic::Status::not_found(format!("there is no {what} `{name}`{}", hint.unwrap_or_default()))
}
