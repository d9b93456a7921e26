//! Event pages in the Store: a folder for each flow and minute, holding documents of frames. A frame is the time of
//! writing, the lengths of a summary and of a page, and those two.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use bytes::{Buf, BufMut, Bytes};
use flumen_model::Id;
use futures::{StreamExt, TryStreamExt, stream};

use crate::store::Store;
use crate::{Events, Page, PageFilter, PageKey, Pages, Retention};

const FOLDER_MS: i64 = 60_000;
const HEADER_BYTES: u64 = 24;
/// Small frames are read many at a time.
const WINDOW_BYTES: u64 = 16 << 10;
const DOCUMENTS_AT_ONCE: usize = 32;
const FOLDERS_AT_ONCE: usize = 4;
const PAGES_AT_ONCE: usize = 4;

fn folder(flow: &str, time_ms: i64) -> String {
    format!("events/{flow}/{:010}", time_ms / FOLDER_MS)
}

/// The folder to append to, and what to append, if there are any events.
pub fn frames(flow: &str, time_ms: i64, events: &mut Events) -> Option<(String, Bytes)> {
    let mut frames = Vec::new();
    while let Some(page) = events.take_page() {
        frames.put_i64(time_ms);
        frames.put_u64(page.summary.len() as u64);
        frames.put_u64(page.body.len() as u64);
        frames.put_slice(&page.summary);
        frames.put_slice(&page.body);
    }
    (!frames.is_empty()).then(|| (folder(flow, time_ms), frames.into()))
}

/// Newest first.
async fn folder_times(store: &dyn Store, flow: &str) -> Result<Vec<i64>> {
    let names = store.list(&format!("events/{flow}")).await?;
    Ok(names.iter().rev().filter_map(|name| name.parse::<i64>().ok()).map(|minute| minute * FOLDER_MS).collect())
}

struct Document<'a> {
    store: &'a dyn Store,
    path: Arc<str>,
    size: u64,
    window: (u64, Bytes),
}

impl Document<'_> {
    /// `None` past the end, or if it has been removed. Ranges must ascend.
    async fn read(&mut self, range: Range<u64>) -> Result<Option<Bytes>> {
        if range.end > self.size {
            return Ok(None);
        }
        if range.end > self.window.0 + self.window.1.len() as u64 {
            let end = range.end.max(range.start + WINDOW_BYTES).min(self.size);
            let Some(bytes) = self.store.get_range(&self.path, range.start..end).await? else { return Ok(None) };
            self.window = (range.start, bytes);
        }
        Ok(Some(self.window.1.slice((range.start - self.window.0) as usize..(range.end - self.window.0) as usize)))
    }

    async fn find(mut self, filter: &PageFilter) -> Result<Vec<Found>> {
        let (mut found, mut offset, salt) = (Vec::new(), 0, Id::of(&*self.path).salt() >> 1);
        while let Some(mut header) = self.read(offset..offset + HEADER_BYTES).await? {
            let key = PageKey { written_ms: header.get_i64(), order: salt + offset };
            let start = (offset + HEADER_BYTES).saturating_add(header.get_u64());
            let end = start.saturating_add(header.get_u64());
            // A crash cut the frame short, and its commit never finished.
            if end > self.size || end == start {
                break;
            }
            let Some(summary) = self.read(offset + HEADER_BYTES..start).await? else { break };
            if filter.passes(key, &summary)? {
                found.push(Found { key, path: self.path.clone(), range: start..end });
            }
            offset = end;
        }
        Ok(found)
    }
}

struct Found {
    key: PageKey,
    path: Arc<str>,
    range: Range<u64>,
}

async fn find_in_folder(store: Arc<dyn Store>, folder: String, filter: Arc<PageFilter>) -> Result<Vec<Found>> {
    let find = |(name, size): (String, u64)| {
        let path = format!("{folder}/{name}").into();
        Document { store: &*store, path, size, window: Default::default() }.find(&filter)
    };
    let documents = stream::iter(store.sizes(&folder).await?);
    let mut found: Vec<Found> = documents.map(find).buffer_unordered(DOCUMENTS_AT_ONCE).try_concat().await?;
    found.sort_by_key(|found| std::cmp::Reverse(found.key));
    Ok(found)
}

pub fn pages(store: Arc<dyn Store>, flow: &str, filter: PageFilter) -> Pages {
    let (flow, filter, finder) = (flow.to_owned(), Arc::new(filter), store.clone());
    let folders = async move {
        let mut times = folder_times(&*finder, &flow).await?;
        times.retain(|&start| start + FOLDER_MS > filter.since_ms && start <= filter.last.written_ms);
        let find = move |start| find_in_folder(finder.clone(), folder(&flow, start), filter.clone());
        anyhow::Ok(stream::iter(times).map(find).buffered(FOLDERS_AT_ONCE))
    };
    let found = stream::once(folders).try_flatten().map_ok(|found| stream::iter(found).map(anyhow::Ok)).try_flatten();
    let read = move |Found { key, path, range }| {
        let store = store.clone();
        async move { Ok(store.get_range(&path, range).await?.map(|body| Page { key, body })) }
    };
    found.map_ok(read).try_buffered(PAGES_AT_ONCE).try_filter_map(|page| std::future::ready(Ok(page))).boxed()
}

/// Removes whole minutes of each flow's events, oldest first.
pub struct Trimmer {
    retention: Retention,
    /// Of the folders that are no longer written to.
    sizes: HashMap<String, u64>,
}

impl Trimmer {
    pub fn new(retention: Retention) -> Self {
        Self { retention, sizes: HashMap::new() }
    }

    pub async fn trim(&mut self, store: &dyn Store, now_ms: i64) -> Result<()> {
        let known = std::mem::take(&mut self.sizes);
        for flow in store.list("events").await? {
            let mut newer_bytes = 0;
            for start in folder_times(store, &flow).await? {
                let (folder, end) = (folder(&flow, start), start + FOLDER_MS);
                let bytes = match known.get(&folder) {
                    Some(&bytes) => bytes,
                    None => store.sizes(&folder).await?.iter().map(|(_, bytes)| bytes).sum(),
                };
                if end < self.retention.oldest_event_ms(now_ms) || newer_bytes > self.retention.event_bytes {
                    store.delete_folder(&folder).await?;
                } else if end + FOLDER_MS < now_ms {
                    self.sizes.insert(folder, bytes);
                }
                newer_bytes += bytes;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use flumen_storage::Event;

    use super::*;
    use crate::store::Directory;

    #[tokio::test]
    async fn old_minutes_go_by_age_and_size_and_a_torn_frame_is_skipped() {
        let root = tempfile::tempdir().unwrap();
        let store: Arc<dyn Store> = Arc::new(Directory::open(root.path()).unwrap());
        for minute in 1..=5 {
            let mut events = Events::default();
            events.push(&Event { details: "x".repeat(1000), ..Event::default() });
            let (folder, frame) = frames("flow", minute * FOLDER_MS, &mut events).unwrap();
            store.append(&folder, frame.clone()).await.unwrap();
            store.append(&folder, frame.slice(..50)).await.unwrap();
        }
        let left_by = async |retention| {
            Trimmer::new(retention).trim(&*store, 6 * FOLDER_MS).await.unwrap();
            let minutes =
                pages(store.clone(), "flow", PageFilter::default()).map_ok(|page| page.key.written_ms / FOLDER_MS);
            minutes.try_collect::<Vec<_>>().await.unwrap()
        };
        assert_eq!(left_by(Retention::FOREVER).await, [5, 4, 3, 2, 1]);
        assert_eq!(left_by(Retention { event_age: Duration::from_secs(150), ..Retention::FOREVER }).await, [5, 4, 3]);
        assert_eq!(left_by(Retention { event_bytes: 1500, ..Retention::FOREVER }).await, [5, 4]);
    }
}
