//! A flow's shared cache: a document for each key, in the Store, so that losing Redis changes no decision.

use anyhow::Result;
use bytes::Bytes;
use flumen_model::{Id, now_ms};
use flumen_storage::{CacheEntry, FORMAT_VERSION};
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message as _;

use crate::store::Store;

const CONCURRENCY: usize = 32;
/// S3 cannot delete on a condition, so an entry first gets this stamp, which keeps writers off for a while.
const CONDEMNED: u64 = u64::MAX;
const CONDEMNED_FOR_MS: i64 = 30_000;

fn path(flow: &str, key: &str) -> String {
    let hash = format!("{:032x}", Id::of(key).0);
    format!("cache/{flow}/{}/{hash}", &hash[..2])
}

async fn load(store: &dyn Store, path: &str) -> Result<(Option<Bytes>, CacheEntry)> {
    let body = store.get(path).await?;
    Ok((body.clone(), body.map(CacheEntry::decode).transpose()?.unwrap_or_default()))
}

pub async fn read(store: &dyn Store, flow: &str, keys: &[String]) -> Result<Vec<CacheEntry>> {
    let read = |index: usize| async move { Ok(load(store, &path(flow, &keys[index])).await?.1) };
    stream::iter(0..keys.len()).map(read).buffered(CONCURRENCY).try_collect().await
}

pub async fn write(store: &dyn Store, flow: &str, writes: Vec<(String, u64, CacheEntry)>) -> Result<Vec<bool>> {
    let write = |(key, stamp, entry): (String, u64, CacheEntry)| async move {
        let path = path(flow, &key);
        let (body, current) = load(store, &path).await?;
        let is_going = current.stamp == CONDEMNED && now_ms() - current.expires_ms < CONDEMNED_FOR_MS;
        Ok(current.stamp == stamp && !is_going && store.swap(&path, body, entry.encode_to_vec().into()).await?)
    };
    stream::iter(writes).map(write).buffered(CONCURRENCY).try_collect().await
}

/// Deletes the expired and removed entries in one of the 256 parts of every flow's cache.
pub async fn sweep(store: &dyn Store, part: u8) -> Result<()> {
    let sweep = |path: String| async move {
        let (body, entry) = load(store, &path).await?;
        let now = now_ms();
        let condemned = CacheEntry { format_version: FORMAT_VERSION, stamp: CONDEMNED, value: None, expires_ms: now };
        if body.is_some()
            && (entry.value.is_none() || (1..now).contains(&entry.expires_ms))
            && store.swap(&path, body, condemned.encode_to_vec().into()).await?
            && now_ms() - now < CONDEMNED_FOR_MS / 2
        {
            store.delete(&path).await?;
        }
        anyhow::Ok(())
    };
    for flow in store.list("cache").await? {
        let folder = format!("cache/{flow}/{part:02x}");
        let paths: Vec<String> = store.list(&folder).await?.iter().map(|name| format!("{folder}/{name}")).collect();
        stream::iter(paths).map(sweep).buffer_unordered(8).try_collect::<()>().await?;
    }
    Ok(())
}

#[tokio::test]
async fn a_sweep_deletes_only_what_has_expired_or_was_removed() {
    let folder = tempfile::tempdir().unwrap();
    let store = crate::store::Directory::open(folder.path()).unwrap();
    let entries =
        [("live", true, now_ms() + 60_000), ("lasting", true, 0), ("expired", true, 1), ("removed", false, 0)];
    let entry = |(key, has_value, expires_ms): (&str, bool, i64)| {
        (key.to_owned(), 0, CacheEntry { format_version: 1, stamp: 7, value: has_value.then(Bytes::new), expires_ms })
    };
    assert_eq!(write(&store, "flow", entries.map(entry).into()).await.unwrap(), [true; 4]);
    for part in 0..=u8::MAX {
        sweep(&store, part).await.unwrap();
    }
    let left = read(&store, "flow", &entries.map(|(key, ..)| key.to_owned())).await.unwrap();
    assert_eq!(left.iter().map(|entry| entry.stamp).collect::<Vec<_>>(), [7, 7, 0, 0]);
}
