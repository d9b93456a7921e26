//! Reads a flow's log and what waits in it, and adds to the log.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use flumen_backend::{Depth, QUARANTINE, line_connection, port_connection};
use flumen_flow::{Flow, check_flow_name};
use flumen_storage::{Bundle, FlowRecord, Plan};
use tonic::Status;

use crate::{Coordinator, Result, not_found, unavailable};

/// How long a call waits for workers to take up its change.
pub(crate) const PATIENCE: Duration = Duration::from_secs(5);

/// A revision, compiled.
pub(crate) struct Deployed {
    pub sequence: u64,
    pub bundle: Bundle,
    pub plan: Plan,
    pub flow: Flow,
}

/// The names under which a flow's FlowFiles can wait and be found by it again.
pub(crate) fn places(flow: &Flow) -> impl Iterator<Item = String> {
    let connections = flow.connections.iter().map(|connection| connection.name.clone());
    let read_lines = flow.nodes.iter().filter_map(|node| node.as_processor()?.processor.as_ref()?.input_line.as_ref());
    // A metro line is named after its service.
    connections
        .chain(flow.services.iter().chain(read_lines).map(|line| line_connection(line)))
        .chain(flow.nodes.iter().filter(|node| node.is_entrance()).map(|node| port_connection(&node.path)))
        .chain([QUARANTINE.to_owned()])
}

impl Coordinator {
    /// The last entry of a flow's log, which may say that the flow is deleted.
    pub(crate) async fn last_entry(&self, name: &str) -> Result<FlowRecord> {
        if check_flow_name(name).is_ok()
            && let Some(head) = self.catalog.head(name).await.map_err(unavailable)?
        {
            return Ok(head);
        }
        let names = self.catalog.names().await.map_err(unavailable)?;
        Err(not_found("flow", name, names.iter().map(String::as_str)))
    }

    pub(crate) async fn live_entry(&self, name: &str) -> Result<FlowRecord> {
        Some(self.last_entry(name).await?).filter(|head| !head.deleted).ok_or_else(|| deleted(name))
    }

    pub(crate) async fn deployed(&self, record: &FlowRecord) -> Result<Arc<Deployed>> {
        let sequence = record.revision_sequence;
        if let Some(known) = self.compiled.lock().get(&record.name).filter(|known| known.sequence == sequence) {
            return Ok(known.clone());
        }
        let revision = self.catalog.revision(record).await.map_err(unavailable)?;
        let (bundle, compiled) = self.compile_stored(revision.bundle.unwrap_or_default()).await?;
        let flow = compiled.flow.ok_or_else(|| {
            Status::internal(format!(
                "this release cannot read revision {} of `{}`",
                record.revision_number, record.name
            ))
        })?;
        Ok(self.remember(Deployed { sequence, bundle, plan: revision.plan.unwrap_or_default(), flow }))
    }

    pub(crate) fn remember(&self, deployed: Deployed) -> Arc<Deployed> {
        let deployed = Arc::new(deployed);
        self.compiled.lock().insert(deployed.flow.name.clone(), deployed.clone());
        deployed
    }

    /// What each connection that has a queue holds, as of now.
    pub(crate) async fn waiting(&self, flow: &str) -> Result<BTreeMap<String, Depth>> {
        let mut waiting = BTreeMap::<String, Depth>::new();
        for (queue, depth) in self.backend.depths(flow).await.map_err(unavailable)? {
            *waiting.entry(queue.connection.to_string()).or_default() += depth;
        }
        Ok(waiting)
    }

    /// Says whether the entry's place was still free. If not, decide again from the new last entry.
    pub(crate) async fn append(&self, record: FlowRecord) -> Result<bool> {
        let is_added = self.catalog.append(record).await.map_err(unavailable)?;
        self.changed.send_replace(());
        Ok(is_added)
    }

    /// The workers that have not yet taken up an entry.
    pub(crate) async fn lagging(&self, record: &FlowRecord) -> Result<Vec<String>> {
        let mut members = self.backend.members(None).await.map_err(unavailable)?;
        members.retain(|member| match member.flows.get(&record.name) {
            Some(report) => report.sequence < record.sequence,
            None => !record.deleted && !member.leaving,
        });
        Ok(members.into_iter().map(|member| member.id).collect())
    }

    /// Waits for the workers, so that what the caller does next meets the changed flow. Gives those that still lag.
    pub(crate) async fn await_workers(&self, record: &FlowRecord) -> Vec<String> {
        let (started, mut pause) = (Instant::now(), Duration::from_millis(5));
        loop {
            // The change is made, so failing to list the workers is no failure of the call.
            let lagging = self.lagging(record).await.unwrap_or_default();
            if lagging.is_empty() || started.elapsed() > PATIENCE {
                return lagging;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(50));
        }
    }
}

pub(crate) fn deleted(name: &str) -> Status {
    Status::not_found(format!("the flow `{name}` is deleted; `flumen rollback {name}` brings it back"))
}

/// The entry that follows `head` and changes nothing.
pub(crate) fn successor(head: &FlowRecord) -> FlowRecord {
    FlowRecord {
        format_version: head.format_version,
        name: head.name.clone(),
        sequence: head.sequence + 1,
        time_ms: flumen_model::now_ms(),
        revision_number: head.revision_number,
        revision_sequence: head.revision_sequence,
        states: head.states.clone(),
        runs_once: head.runs_once.clone(),
        ..FlowRecord::default()
    }
}
