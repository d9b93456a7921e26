//! Each flow's log of deployments and changes of state.

use std::sync::Arc;

use anyhow::{Context, Result};
use flumen_model::Id;
use flumen_storage::{FORMAT_VERSION, FlowRecord, Revision, RunOnce, check_version};
use prost::Message;

use crate::Backend;

#[derive(Clone)]
pub struct Catalog(pub Arc<dyn Backend>);

impl Catalog {
    /// Every flow that has a log, deleted ones too.
    pub async fn names(&self) -> Result<Vec<String>> {
        self.0.list_documents("flows").await
    }

    pub async fn entry(&self, name: &str, sequence: u64) -> Result<Option<FlowRecord>> {
        let Some(body) = self.0.document(&format!("flows/{name}/{sequence:012}")).await? else { return Ok(None) };
        let record = FlowRecord::decode(body)?;
        check_version(record.format_version).with_context(|| format!("cannot read the flow `{name}`"))?;
        Ok(Some(record))
    }

    /// The last entry of a flow's log.
    pub async fn head(&self, name: &str) -> Result<Option<FlowRecord>> {
        match self.0.list_documents(&format!("flows/{name}")).await?.last() {
            Some(last) => self.entry(name, last.parse()?).await,
            None => Ok(None),
        }
    }

    /// The revision that is current in `record`.
    pub async fn revision(&self, record: &FlowRecord) -> Result<Revision> {
        let revision = match &record.revision {
            Some(revision) => Some(revision.clone()),
            None => self.entry(&record.name, record.revision_sequence).await?.and_then(|entry| entry.revision),
        };
        revision
            .with_context(|| format!("revision {} of `{}` is not in the Store", record.revision_number, record.name))
    }

    /// Adds an entry, unless somebody else has taken its sequence.
    pub async fn append(&self, record: FlowRecord) -> Result<bool> {
        let path = format!("flows/{}/{:012}", record.name, record.sequence);
        let body = FlowRecord { format_version: FORMAT_VERSION, ..record }.encode_to_vec();
        let created = self.0.create_document(&path, body.into()).await?;
        if created && let Err(error) = self.0.announce_change().await {
            tracing::warn!("workers will take a few seconds to notice the change: {error:#}");
        }
        Ok(created)
    }

    /// Says whether the caller is the one that carries out a processor's order to run once.
    pub async fn claim(&self, flow: &str, component: &str, order: &RunOnce) -> Result<bool> {
        self.0.create_document(&claim_path(flow, component, order), Id::random().to_string().into()).await
    }

    pub async fn is_claimed(&self, flow: &str, component: &str, order: &RunOnce) -> Result<bool> {
        Ok(self.0.document(&claim_path(flow, component, order)).await?.is_some())
    }
}

/// With the flow's state, so that it goes when the flow does.
fn claim_path(flow: &str, component: &str, order: &RunOnce) -> String {
    format!("state/{flow}/once-{}-{:032x}", order.sequence, Id::of(component).0)
}
