//! Event pages in the database. Their summaries have a table of their own, so that a search reads few pages.

use std::ops::Bound;
use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use flumen_model::now_ms;
use futures::{StreamExt, TryStreamExt, stream};
use redb::{Database, ReadableDatabase, ReadableTable, WriteTransaction};
use tokio::task::spawn_blocking;

use super::queues::Queues;
use super::tables::{EVENT_BYTES, EVENTS, NUMBERS, SUMMARIES};
use crate::{Commit, Page, PageFilter, PageKey, Pages, Retention};

/// About how much a search reads at once.
const READ_BYTES: usize = 1 << 20;

fn stored_bytes(numbers: &impl ReadableTable<&'static str, u64>) -> Result<u64> {
    Ok(numbers.get(EVENT_BYTES)?.map_or(0, |bytes| bytes.value()))
}

pub fn write(transaction: &WriteTransaction, commits: &mut [Commit], next_order: &mut u64) -> Result<()> {
    let (mut events, mut summaries) = (transaction.open_table(EVENTS)?, transaction.open_table(SUMMARIES)?);
    let mut numbers = transaction.open_table(NUMBERS)?;
    let (mut bytes, now) = (stored_bytes(&numbers)?, now_ms());
    for commit in commits {
        while let Some(page) = commit.events.take_page() {
            *next_order += 1;
            let key = (now, *next_order, commit.flow.as_str());
            events.insert(key, &page.body[..])?;
            summaries.insert(key, &page.summary[..])?;
            bytes += (page.body.len() + page.summary.len()) as u64;
        }
    }
    numbers.insert(EVENT_BYTES, bytes)?;
    Ok(())
}

pub fn forget(transaction: &WriteTransaction, flow: &str) -> Result<()> {
    let mut bytes = 0;
    for table in [EVENTS, SUMMARIES] {
        transaction.open_table(table)?.retain(|(_, _, owner), value| {
            bytes += if owner == flow { 0 } else { value.len() as u64 };
            owner != flow
        })?;
    }
    transaction.open_table(NUMBERS)?.insert(EVENT_BYTES, bytes)?;
    Ok(())
}

/// Removes the oldest pages until the rest are within the retention.
pub fn trim(database: &Database, retention: &Retention) -> Result<()> {
    let oldest_ms = retention.oldest_event_ms(now_ms());
    let must_go = |written_ms: i64, bytes: u64| written_ms < oldest_ms || bytes > retention.event_bytes;
    let reading = database.begin_read()?;
    let bytes = stored_bytes(&reading.open_table(NUMBERS)?)?;
    if !reading.open_table(SUMMARIES)?.first()?.is_some_and(|(key, _)| must_go(key.value().0, bytes)) {
        return Ok(());
    }
    drop(reading);
    let transaction = database.begin_write()?;
    {
        let (mut events, mut summaries) = (transaction.open_table(EVENTS)?, transaction.open_table(SUMMARIES)?);
        let mut numbers = transaction.open_table(NUMBERS)?;
        let mut bytes = stored_bytes(&numbers)?;
        while events.first()?.is_some_and(|(key, _)| must_go(key.value().0, bytes)) {
            let Some((key, page)) = events.pop_first()? else { break };
            let summary = summaries.remove(key.value())?.map_or(0, |summary| summary.value().len());
            bytes = bytes.saturating_sub((page.value().len() + summary) as u64);
        }
        numbers.insert(EVENT_BYTES, bytes)?;
    }
    Ok(transaction.commit()?)
}

/// The next pages before `before`, newest first.
fn read(database: &Database, flow: &str, filter: &PageFilter, before: Option<PageKey>) -> Result<Vec<Page>> {
    let transaction = database.begin_read()?;
    let (events, summaries) = (transaction.open_table(EVENTS)?, transaction.open_table(SUMMARIES)?);
    let in_table = |key: PageKey| (key.written_ms, key.order, flow);
    let end = before.map_or(Bound::Included(in_table(filter.last)), |key| Bound::Excluded(in_table(key)));
    let (mut pages, mut bytes) = (Vec::new(), 0);
    for entry in summaries.range((Bound::Unbounded, end))?.rev() {
        let (stored_key, summary) = entry?;
        let (written_ms, order, owner) = stored_key.value();
        if written_ms < filter.since_ms || bytes > READ_BYTES {
            break;
        }
        let key = PageKey { written_ms, order };
        if owner == flow
            && filter.passes(key, summary.value())?
            && let Some(body) = events.get(stored_key.value())?
        {
            bytes += body.value().len();
            pages.push(Page { key, body: Bytes::copy_from_slice(body.value()) });
        }
    }
    Ok(pages)
}

pub fn pages(queues: Arc<Queues>, flow: &str, filter: PageFilter) -> Pages {
    let search = Arc::new((queues, flow.to_owned(), filter));
    let next = move |before| {
        let search = search.clone();
        async move {
            let pages = spawn_blocking(move || read(&search.0.database, &search.1, &search.2, before)).await??;
            let oldest = pages.last().map(|page| page.key);
            anyhow::Ok(oldest.map(|oldest| (stream::iter(pages).map(Ok), Some(oldest))))
        }
    };
    stream::try_unfold(None, next).try_flatten().boxed()
}
