//! A flow's earlier revisions.

use flumen_api::{ListRevisionsResponse, Revision, Source};
use flumen_storage::{Bundle, FlowRecord};
use tonic::Status;

use crate::{Coordinator, Result, unavailable};

impl Coordinator {
    async fn entry(&self, flow: &str, sequence: u64) -> Result<FlowRecord> {
        let entry = self.catalog.entry(flow, sequence).await.map_err(unavailable)?;
        entry.ok_or_else(|| Status::data_loss(format!("entry {sequence} of the log of `{flow}` is not in the Store")))
    }

    /// The entry that deployed a revision.
    pub(crate) async fn deploying_entry(&self, head: &FlowRecord, number: u64) -> Result<FlowRecord> {
        if !(1..=head.revision_number).contains(&number) {
            let (name, last) = (&head.name, head.revision_number);
            return Err(Status::not_found(format!("`{name}` has no revision {number}; its last is {last}")));
        }
        // Revision numbers never fall along the log.
        let (mut low, mut high) = (1, head.revision_sequence);
        while low < high && number != head.revision_number {
            let middle = self.entry(&head.name, low.midpoint(high)).await?;
            if middle.revision_number < number { low = middle.sequence + 1 } else { high = middle.revision_sequence }
        }
        self.entry(&head.name, high).await
    }

    /// `start` is the newest revision to list, or 0.
    pub(crate) async fn revisions(&self, flow: &str, start: u64, count: usize) -> Result<ListRevisionsResponse> {
        let head = self.last_entry(flow).await?;
        let mut entry = self.deploying_entry(&head, if start == 0 { head.revision_number } else { start }).await?;
        let mut page = ListRevisionsResponse::default();
        loop {
            let (number, sequence) = (entry.revision_number, entry.sequence);
            let mut revision = describe(entry, &head);
            revision.source.iter_mut().for_each(|source| source.files.clear());
            page.revisions.push(revision);
            if number == 1 {
                return Ok(page);
            }
            if page.revisions.len() == count {
                return Ok(ListRevisionsResponse { next_page_token: (number - 1).to_string(), ..page });
            }
            entry = self.entry(flow, sequence - 1).await?;
            if entry.revision.is_none() {
                entry = self.entry(flow, entry.revision_sequence).await?;
            }
        }
    }
}

pub(crate) fn describe(entry: FlowRecord, head: &FlowRecord) -> Revision {
    let (number, time_ms) = (entry.revision_number, entry.time_ms);
    let current = !head.deleted && number == head.revision_number;
    Revision { number, time_ms, current, source: Some(source_of(bundle_of(entry))) }
}

pub(crate) fn source_of(Bundle { main, files, parameters, name, .. }: Bundle) -> Source {
    Source { main, files, parameters, name }
}

pub(crate) fn bundle_of(entry: FlowRecord) -> Bundle {
    entry.revision.and_then(|revision| revision.bundle).unwrap_or_default()
}
