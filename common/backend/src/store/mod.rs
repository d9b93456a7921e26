//! The Store: durable documents and blobs, in a directory or an S3 bucket.

mod bucket;
mod directory;

use std::io;
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use bytes::Bytes;
use flumen_model::{Blobs, Id};
use url::Url;

pub use directory::Directory;

/// Every write is durable when it returns, and is seen whole or not at all.
#[async_trait]
pub trait Store: Blobs {
    async fn get(&self, path: &str) -> io::Result<Option<Bytes>>;

    /// A range that lies within the document.
    async fn get_range(&self, path: &str, range: Range<u64>) -> io::Result<Option<Bytes>>;

    async fn put(&self, path: &str, body: Bytes) -> io::Result<()>;

    /// Writes only if the document is still `expected`, or absent for `None`, and says whether it did.
    async fn swap(&self, path: &str, expected: Option<Bytes>, body: Bytes) -> io::Result<bool>;

    /// Adds bytes to some document in `folder` that nobody else writes. A crash may leave only the first of them.
    async fn append(&self, folder: &str, bytes: Bytes) -> io::Result<()> {
        self.put(&format!("{folder}/{}", Id::random()), bytes).await
    }

    /// Succeeds if there is no such document.
    async fn delete(&self, path: &str) -> io::Result<()>;

    async fn delete_folder(&self, folder: &str) -> io::Result<()>;

    /// The documents and folders directly in `folder`, sorted.
    async fn list(&self, folder: &str) -> io::Result<Vec<String>>;

    /// The documents directly in `folder`, with their sizes.
    async fn sizes(&self, folder: &str) -> io::Result<Vec<(String, u64)>>;
}

pub const BLOBS: &str = "blobs";

pub fn blob_path(id: Id) -> String {
    format!("{BLOBS}/{id}")
}

pub fn open(url: &str) -> Result<Arc<dyn Store>> {
    let url = Url::parse(url).context("the Store's URL must be like file:///dir or s3://bucket/prefix")?;
    match url.scheme() {
        "file" => {
            let path =
                url.to_file_path().map_err(|()| anyhow!("the Store's URL needs an absolute path: file:///dir"))?;
            Ok(Arc::new(
                Directory::open(&path).with_context(|| format!("cannot open the Store at {}", path.display()))?,
            ))
        }
        "s3" => Ok(Arc::new(bucket::Bucket::open(&url)?)),
        other => bail!("a Store cannot be at `{other}:`; use file:///dir or s3://bucket/prefix"),
    }
}
