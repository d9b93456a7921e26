//! Following the flows' logs.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use flumen_backend::{Catalog, Vault};
use flumen_flow::{Secrets, sealed_names};
use flumen_processor::Registry;
use flumen_storage::FlowRecord;
use tokio::sync::watch;

use crate::graph::Graph;

/// Finds the changes whose announcement was lost.
const POLL: Duration = Duration::from_secs(3);

pub type Graphs = BTreeMap<String, Arc<Graph>>;

pub struct Revisions {
    pub catalog: Catalog,
    pub vault: Vault,
    pub registry: Registry,
    pub only_flow: Option<String>,
    pub graphs: watch::Sender<Graphs>,
}

impl Revisions {
    pub async fn follow(self, mut changes: watch::Receiver<u64>, mut commands: Option<watch::Receiver<u64>>) {
        loop {
            let commanded = async {
                if let Some(commands) = &mut commands
                    && commands.changed().await.is_ok()
                {
                } else {
                    std::future::pending().await
                }
            };
            tokio::select! {
                Ok(()) = changes.changed() => {}
                () = commanded => {}
                () = tokio::time::sleep(POLL) => {}
            }
            if let Err(error) = self.refresh().await {
                tracing::warn!("{error:#}");
            }
        }
    }

    /// A flow that cannot be read keeps its last revision, and does not hold up the others.
    pub async fn refresh(&self) -> Result<()> {
        let names = match &self.only_flow {
            Some(name) => vec![name.clone()],
            None => self.catalog.names().await.context("cannot list the flows")?,
        };
        let mut result = Ok(());
        for name in names {
            result =
                result.and(self.refresh_flow(&name).await.with_context(|| format!("cannot load the flow `{name}`")));
        }
        result
    }

    async fn refresh_flow(&self, name: &str) -> Result<()> {
        let Some(record) = self.catalog.head(name).await? else { return Ok(()) };
        let known = self.graphs.borrow().get(name).map(|graph| graph.sequence);
        if record.deleted {
            self.graphs.send_if_modified(|graphs| graphs.remove(name).is_some());
        } else if known != Some(record.sequence) {
            let graph = Arc::new(self.build(record).await?);
            self.graphs.send_modify(|graphs| drop(graphs.insert(name.to_owned(), graph)));
        }
        Ok(())
    }

    async fn build(&self, record: FlowRecord) -> Result<Graph> {
        let revision = self.catalog.revision(&record).await?;
        let bundle = revision.bundle.unwrap_or_default();
        let sealed = self.vault.open(sealed_names(&bundle)).await?;
        let (registry, partitions) = (self.registry.clone(), self.catalog.0.partitions());
        tokio::task::spawn_blocking(move || {
            let compiled = flumen_flow::compile_sealed(&bundle, &registry, Secrets::Read, &sealed);
            let mut flow = compiled.flow.context("this release cannot read its flow file")?;
            flow.name.clone_from(&record.name);
            Ok(Graph::new(flow, &revision.plan.unwrap_or_default(), &record, partitions))
        })
        .await?
    }
}
