//! Samples a connection from the events of what enters it, so that the flow does no more work for a tap.

use std::collections::HashSet;
use std::io::Read;
use std::time::Duration;

use flumen_api::TapConnectionResponse;
use flumen_model::{ContentReader, now_ms};
use futures::{Stream, StreamExt, TryStreamExt, stream};

use super::describe;
use super::history::Record;
use super::replay::content_of;
use super::search::Search;
use super::table::{Depth, Place, Table};
use crate::Result;

const PERIOD: Duration = Duration::from_secs(1);
const PREVIEW_BYTES: u64 = 1024;

struct Tap {
    table: Table,
    search: Search,
    rate: usize,
    /// The newest events at the last look.
    seen: HashSet<Place>,
}

impl Tap {
    async fn samples(&mut self) -> Result<Vec<TapConnectionResponse>> {
        tokio::time::sleep(PERIOD).await;
        let mut steps = self.table.candidates(&self.search, &[], None, self.rate).await?;
        let seen = std::mem::replace(&mut self.seen, steps.iter().map(|step| step.place).collect());
        steps.retain(|step| !seen.contains(&step.place));
        // A quiet connection of a busy flow must not make each look longer than the last.
        self.search.time_ms.start = self.search.time_ms.start.max(now_ms() - 10 * PERIOD.as_millis() as i64);
        let (records, blobs) = (self.table.explain(steps, Depth::WITH_CONTENT).await?, self.table.backend.blobs());
        let preview = |record: &Record| {
            let (content, mut bytes) = (content_of(&record.after).ok()?.view().slice(0..PREVIEW_BYTES), Vec::new());
            ContentReader::new(content.view(), &*blobs).read_to_end(&mut bytes).ok()?;
            Some(bytes)
        };
        let sample = |record| TapConnectionResponse { event: Some(describe(record, true)), content: preview(record) };
        Ok(tokio::task::block_in_place(|| records.iter().rev().map(sample).collect()))
    }
}

pub fn samples(table: Table, connection: String, rate: usize) -> impl Stream<Item = Result<TapConnectionResponse>> {
    let search = Search { connection, time_ms: now_ms()..i64::MAX, ..Search::default() };
    let next = async |mut tap: Tap| Result::Ok(Some((stream::iter(tap.samples().await?).map(Ok), tap)));
    stream::try_unfold(Tap { table, search, rate, seen: HashSet::new() }, next).try_flatten()
}
