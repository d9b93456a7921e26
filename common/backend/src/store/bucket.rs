//! A Store in an S3 bucket. The server must support conditional writes.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use async_trait::async_trait;
use bytes::Bytes;
use flumen_model::{BlobWriter, Blobs, Id, MissingContent};
use futures::{StreamExt, TryStreamExt};
use object_store::aws::AmazonS3Builder;
use object_store::path::Path;
use object_store::prefix::PrefixStore;
use object_store::{Error, ObjectStore, ObjectStoreExt, PutMode, UpdateVersion, WriteMultipart};
use tokio::runtime::Handle;
use url::Url;

use super::{Store, blob_path};

#[derive(Clone)]
pub struct Bucket {
    objects: Arc<dyn ObjectStore>,
    runtime: Handle,
}

/// Without one of these, the client would ask the cloud's metadata address unbidden.
const CREDENTIAL_VARIABLES: [&str; 5] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
    "AWS_METADATA_ENDPOINT",
];

/// S3 allows 10,000 parts, so a blob can have about 80 GB.
const PART_BYTES: usize = 8 << 20;

fn failed(error: Error) -> io::Error {
    io::Error::other(format!("the Store failed: {error}"))
}

impl Bucket {
    pub fn open(url: &Url) -> Result<Self> {
        let has_credentials = CREDENTIAL_VARIABLES.iter().any(|name| std::env::var_os(name).is_some());
        ensure!(has_credentials, "an S3 Store needs credentials: set one of {}", CREDENTIAL_VARIABLES.join(", "));
        let bucket = url.host_str().context("the Store's URL names no bucket")?;
        let objects = AmazonS3Builder::from_env().with_bucket_name(bucket).build()?;
        Ok(Self {
            objects: Arc::new(PrefixStore::new(objects, Path::from_url_path(url.path())?)),
            runtime: Handle::current(),
        })
    }

    async fn get_versioned(&self, path: &str) -> io::Result<Option<(Bytes, UpdateVersion)>> {
        match self.objects.get(&path.into()).await {
            Ok(found) => {
                let version = UpdateVersion { e_tag: found.meta.e_tag.clone(), version: found.meta.version.clone() };
                Ok(Some((found.bytes().await.map_err(failed)?, version)))
            }
            Err(Error::NotFound { .. }) => Ok(None),
            Err(error) => Err(failed(error)),
        }
    }
}

#[async_trait]
impl Store for Bucket {
    async fn get(&self, path: &str) -> io::Result<Option<Bytes>> {
        Ok(self.get_versioned(path).await?.map(|(body, _)| body))
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> io::Result<Option<Bytes>> {
        match self.objects.get_range(&path.into(), range).await {
            Err(Error::NotFound { .. }) => Ok(None),
            read => read.map(Some).map_err(failed),
        }
    }

    async fn sizes(&self, folder: &str) -> io::Result<Vec<(String, u64)>> {
        let listing = self.objects.list_with_delimiter(Some(&folder.into())).await.map_err(failed)?;
        Ok(listing
            .objects
            .iter()
            .filter_map(|object| Some((object.location.filename()?.to_owned(), object.size)))
            .collect())
    }

    async fn put(&self, path: &str, body: Bytes) -> io::Result<()> {
        self.objects.put(&path.into(), body.into()).await.map(drop).map_err(failed)
    }

    async fn swap(&self, path: &str, expected: Option<Bytes>, body: Bytes) -> io::Result<bool> {
        let mode = match expected {
            None => PutMode::Create,
            Some(expected) => match self.get_versioned(path).await? {
                Some((found, version)) if found == expected => PutMode::Update(version),
                _ => return Ok(false),
            },
        };
        match self.objects.put_opts(&path.into(), body.into(), mode.into()).await {
            Ok(_) => Ok(true),
            Err(Error::AlreadyExists { .. } | Error::Precondition { .. }) => Ok(false),
            Err(error) => Err(failed(error)),
        }
    }

    async fn delete(&self, path: &str) -> io::Result<()> {
        match self.objects.delete(&path.into()).await {
            Ok(()) | Err(Error::NotFound { .. }) => Ok(()),
            Err(error) => Err(failed(error)),
        }
    }

    async fn delete_folder(&self, folder: &str) -> io::Result<()> {
        let paths = self.objects.list(Some(&folder.into())).map_ok(|object| object.location).boxed();
        self.objects.delete_stream(paths).try_for_each(async |_| Ok(())).await.map_err(failed)
    }

    async fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        let listing = self.objects.list_with_delimiter(Some(&folder.into())).await.map_err(failed)?;
        let paths = listing.objects.iter().map(|object| &object.location).chain(&listing.common_prefixes);
        let mut names: Vec<String> = paths.filter_map(|path| path.filename().map(str::to_owned)).collect();
        names.sort();
        Ok(names)
    }
}

impl Blobs for Bucket {
    fn read(&self, id: Id, range: Range<u64>) -> io::Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        match self.runtime.block_on(self.objects.get_range(&blob_path(id).into(), range.clone())) {
            Ok(bytes) if bytes.len() as u64 == range.end - range.start => Ok(bytes),
            Ok(_) | Err(Error::NotFound { .. }) => Err(io::Error::other(MissingContent(id))),
            Err(error) => Err(failed(error)),
        }
    }

    fn create(&self) -> io::Result<Box<dyn BlobWriter>> {
        Ok(Box::new(Upload { bucket: self.clone(), id: Id::random(), first_part: Vec::new(), parts: None }))
    }

    fn seek_cost_bytes(&self) -> u64 {
        1 << 20
    }

    fn window_bytes(&self) -> u64 {
        8 << 20
    }
}

/// One request if the blob fits one part, and a multipart upload otherwise.
struct Upload {
    bucket: Bucket,
    id: Id,
    first_part: Vec<u8>,
    parts: Option<WriteMultipart>,
}

impl Write for Upload {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let bytes = &bytes[..bytes.len().min(PART_BYTES)];
        if self.parts.is_none() && self.first_part.len() + bytes.len() <= PART_BYTES {
            return self.first_part.write(bytes);
        }
        let upload = async {
            let parts = match &mut self.parts {
                Some(parts) => parts,
                None => {
                    let upload = self.bucket.objects.put_multipart(&blob_path(self.id).into()).await?;
                    let parts = self.parts.insert(WriteMultipart::new_with_chunk_size(upload, PART_BYTES));
                    parts.put(std::mem::take(&mut self.first_part).into());
                    parts
                }
            };
            parts.wait_for_capacity(2).await?;
            parts.write(bytes);
            Ok(bytes.len())
        };
        self.bucket.runtime.block_on(upload).map_err(failed)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl BlobWriter for Upload {
    fn finish(mut self: Box<Self>) -> io::Result<Id> {
        let runtime = &self.bucket.runtime;
        match self.parts.take() {
            Some(parts) => runtime.block_on(parts.finish()).map(drop).map_err(failed)?,
            None => {
                runtime.block_on(self.bucket.put(&blob_path(self.id), std::mem::take(&mut self.first_part).into()))?
            }
        }
        Ok(self.id)
    }
}

impl Drop for Upload {
    fn drop(&mut self) {
        if let Some(parts) = self.parts.take() {
            self.bucket.runtime.spawn(parts.abort());
        }
    }
}
