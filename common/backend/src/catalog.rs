//! Each flow's log of deployments and changes of state.

use std::sync::Arc;

use anyhow::{Context, Result};
use flumen_storage::{FORMAT_VERSION, FlowRecord, Revision, check_version};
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
}
