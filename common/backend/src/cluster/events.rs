//! Event pages in the Store: a folder for each flow and minute, holding documents of length-prefixed pages.

use std::ops::Range;

use anyhow::Result;
use bytes::{Buf, BufMut, Bytes};

use crate::EVENT_RETENTION;
use crate::store::Store;

const FOLDER_MS: i64 = 60_000;

pub fn folder(flow: &str, time_ms: i64) -> String {
    format!("events/{flow}/{:010}", time_ms / FOLDER_MS)
}

pub fn add_frame(frames: &mut Vec<u8>, time_ms: i64, page: &[u8]) {
    frames.put_i64(time_ms);
    frames.put_u64(page.len() as u64);
    frames.put_slice(page);
}

/// `None` at the end, and for a page that a crash cut short. Its commit never finished.
fn next_frame(document: &mut Bytes) -> Option<(i64, Bytes)> {
    let (time_ms, len) = (document.try_get_i64().ok()?, document.try_get_u64().ok()? as usize);
    (len <= document.len()).then(|| (time_ms, document.split_to(len)))
}

async fn folder_times(store: &dyn Store, flow: &str) -> Result<Vec<i64>> {
    let names = store.list(&format!("events/{flow}")).await?;
    Ok(names.iter().filter_map(|name| name.parse::<i64>().ok()).map(|minute| minute * FOLDER_MS).collect())
}

pub async fn pages(store: &dyn Store, flow: &str, time_ms: Range<i64>) -> Result<Vec<Bytes>> {
    let mut pages = Vec::new();
    for start in folder_times(store, flow).await? {
        if start + FOLDER_MS <= time_ms.start || start - FOLDER_MS >= time_ms.end {
            continue;
        }
        let folder = folder(flow, start);
        for name in store.list(&folder).await? {
            let mut document = store.get(&format!("{folder}/{name}")).await?.unwrap_or_default();
            pages.extend(std::iter::from_fn(|| next_frame(&mut document)).filter(|(time, _)| time_ms.contains(time)));
        }
    }
    pages.sort_by_key(|(time, _)| *time);
    Ok(pages.into_iter().map(|(_, page)| page).collect())
}

pub async fn remove_old(store: &dyn Store, now_ms: i64) -> Result<()> {
    for flow in store.list("events").await? {
        for start in folder_times(store, &flow).await? {
            if start + FOLDER_MS + (EVENT_RETENTION.as_millis() as i64) < now_ms {
                store.delete_folder(&folder(&flow, start)).await?;
            }
        }
    }
    Ok(())
}
