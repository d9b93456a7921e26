//! The audit log. A call is recorded before it may change anything, and again with its outcome.

use std::time::SystemTime;

use flumen_api::{AuditEntry, Deployment, ListAuditEntriesResponse, Role};
use flumen_model::Id;
use flumen_storage::{AuditRecord, FORMAT_VERSION, check_version};
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message as _;
use tonic::Code;

use super::Caller;
use crate::{Coordinator, Result, unavailable};

const FOLDER: &str = "audit";
/// Added to the path of an entry for the document with its outcome.
const ENDED: &str = "-ended";

/// A call under way. Its key, `DAY/TIME-RANDOM`, sorts by time.
pub(super) struct Entry {
    key: String,
    record: AuditRecord,
}

impl Entry {
    fn new(caller: &Caller, address: String, method: String) -> Self {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let key = format!("{:06}/{:017}-{:016x}", now.as_secs() / 86_400, now.as_micros(), Id::random().salt());
        let (time_ms, caller) = (now.as_millis() as i64, caller.name.clone());
        let record =
            AuditRecord { format_version: FORMAT_VERSION, time_ms, caller, address, method, ..AuditRecord::default() };
        Self { key, record }
    }
}

impl Caller {
    pub fn note_deployment(&self, deployment: &Deployment, is_dry_run: bool) {
        let manner = match (deployment.unchanged, is_dry_run) {
            (true, _) => ", unchanged",
            (_, true) => ", as a dry run",
            _ => "",
        };
        self.note(&deployment.flow, format!("revision {}{manner}", deployment.revision));
    }
}

impl Coordinator {
    async fn write_entry(&self, key: &str, record: &AuditRecord) -> anyhow::Result<bool> {
        self.backend.create_document(&format!("{FOLDER}/{key}"), record.encode_to_vec().into()).await
    }

    pub(super) async fn begin_entry(&self, caller: &Caller, address: String, method: String) -> Result<Entry> {
        let entry = Entry::new(caller, address, method);
        let written = self.write_entry(&entry.key, &entry.record).await;
        written.map_err(|error| unavailable(error.context("cannot write the audit log")))?;
        Ok(entry)
    }

    pub(super) async fn end_entry(&self, Entry { key, record }: Entry, caller: &Caller, code: Code) {
        let (flow, details) = caller.noted.lock().clone();
        let record = AuditRecord { flow, details, code: Some(code.into()), ..record };
        if let Err(error) = self.write_entry(&(key + ENDED), &record).await {
            tracing::warn!("cannot add the outcome of {:?} to the audit log: {error:#}", record.method);
        }
    }

    /// Records the deployment with which `flumen run` starts, which is no call.
    pub async fn audit_start(&self, deployment: &Deployment) {
        let caller = Caller::new(Caller::LOCAL, Role::Editor);
        if !deployment.unchanged {
            caller.note_deployment(deployment, false);
            self.end_entry(Entry::new(&caller, String::new(), "DeployFlow".to_owned()), &caller, Code::Ok).await;
        }
    }

    /// Looks at `count` entries, newest first, from those whose keys come before `before` unless that is empty.
    pub(super) async fn audit_entries(
        &self,
        flow: &str,
        before: &str,
        count: usize,
    ) -> Result<ListAuditEntriesResponse> {
        let is_due = |key: &str| before.is_empty() || key < before;
        let mut documents = Vec::new();
        let days = self.backend.list_documents(FOLDER).await.map_err(unavailable)?;
        for day in days.iter().rev().filter(|day| is_due(day)) {
            let names = self.backend.list_documents(&format!("{FOLDER}/{day}")).await.map_err(unavailable)?;
            documents.extend(names.iter().rev().map(|name| format!("{day}/{name}")).filter(|key| is_due(key)));
            documents.dedup_by(|begun, ended| ended.strip_suffix(ENDED) == Some(begun));
            if documents.len() > count {
                break;
            }
        }
        let last = documents.get(count - 1).filter(|_| documents.len() > count);
        let next_page_token = last.map(|key| key.trim_end_matches(ENDED).to_owned()).unwrap_or_default();
        let read = |key: String| async move {
            let record =
                AuditRecord::decode(self.backend.document(&format!("{FOLDER}/{key}")).await?.unwrap_or_default())?;
            check_version(record.format_version)?;
            let AuditRecord { time_ms, caller, address, method, flow, details, code, .. } = record;
            anyhow::Ok(AuditEntry { time_ms, caller, address, method, flow, details, code })
        };
        let reading = stream::iter(documents).take(count).map(read).buffered(16).try_collect();
        let mut entries: Vec<_> = reading.await.map_err(unavailable)?;
        entries.retain(|entry| flow.is_empty() || entry.flow == flow);
        Ok(ListAuditEntriesResponse { entries, next_page_token })
    }
}
