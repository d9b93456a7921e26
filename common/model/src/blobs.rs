//! Where large content lives: immutable blobs. The calls block, since processors read and write content as plain streams.

use std::collections::HashMap;
use std::io::{self, Write};
use std::ops::Range;
use std::path::Path;
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use crate::{Content, Id};

pub trait Blobs: Send + Sync {
    /// Exactly the bytes of `range`.
    fn read(&self, id: Id, range: Range<u64>) -> io::Result<Bytes>;

    fn create(&self) -> io::Result<Box<dyn BlobWriter>>;

    /// Stores a file that nobody will change again and that the caller will delete, without copying it if possible.
    fn adopt(&self, path: &Path) -> io::Result<(Id, u64)> {
        let mut writer = self.create()?;
        let len = io::copy(&mut io::BufReader::with_capacity(1 << 20, std::fs::File::open(path)?), &mut writer)?;
        Ok((writer.finish()?, len))
    }

    /// Reading this many unwanted bytes costs about as much as another read.
    fn seek_cost_bytes(&self) -> u64 {
        16 << 10
    }

    /// How much to read at once.
    fn window_bytes(&self) -> u64 {
        512 << 10
    }
}

/// A blob being written. Dropping it stores nothing.
pub trait BlobWriter: Write + Send {
    /// Makes the blob durable.
    fn finish(self: Box<Self>) -> io::Result<Id>;
}

/// Writes one FlowFile's content: into memory while it is small, and into a blob once it is not.
pub struct ContentWriter {
    blobs: Arc<dyn Blobs>,
    buffer: Vec<u8>,
    blob: Option<Box<dyn BlobWriter>>,
    len: u64,
}

impl ContentWriter {
    /// Content up to this size travels inside messages.
    pub const INLINE_BYTES: usize = 256 << 10;

    pub fn new(blobs: Arc<dyn Blobs>) -> Self {
        Self { blobs, buffer: Vec::new(), blob: None, len: 0 }
    }

    /// Whether writing `bytes` more would do I/O.
    pub fn would_block(&self, bytes: usize) -> bool {
        self.buffer.len() + bytes > Self::INLINE_BYTES
    }

    /// The bytes written so far.
    pub fn written(&self) -> u64 {
        self.len
    }

    pub fn finish(self) -> io::Result<Content> {
        let Some(mut blob) = self.blob else { return Ok(self.buffer.into()) };
        blob.write_all(&self.buffer)?;
        Ok(Content::blob(blob.finish()?, self.len))
    }
}

impl Write for ContentWriter {
    #[inline]
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.would_block(bytes.len()) {
            let blob = match &mut self.blob {
                Some(blob) => blob,
                None => self.blob.insert(self.blobs.create()?),
            };
            blob.write_all(&self.buffer)?;
            self.buffer.clear();
            blob.write_all(bytes)?;
        } else {
            self.buffer.extend_from_slice(bytes);
        }
        self.len += bytes.len() as u64;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Blobs in memory, for running processors with no backend.
#[derive(Clone, Default)]
pub struct MemoryBlobs(Arc<Mutex<HashMap<Id, Bytes>>>);

impl Blobs for MemoryBlobs {
    fn read(&self, id: Id, range: Range<u64>) -> io::Result<Bytes> {
        let blobs = self.0.lock().expect("no panic holds the lock");
        let blob = blobs.get(&id).filter(|blob| range.end <= blob.len() as u64).ok_or(io::ErrorKind::NotFound)?;
        Ok(blob.slice(range.start as usize..range.end as usize))
    }

    fn create(&self) -> io::Result<Box<dyn BlobWriter>> {
        Ok(Box::new(MemoryBlobWriter(self.clone(), Vec::new())))
    }
}

struct MemoryBlobWriter(MemoryBlobs, Vec<u8>);

impl Write for MemoryBlobWriter {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.1.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl BlobWriter for MemoryBlobWriter {
    fn finish(self: Box<Self>) -> io::Result<Id> {
        let id = Id::random();
        self.0.0.lock().expect("no panic holds the lock").insert(id, self.1.into());
        Ok(id)
    }
}

/// The cause of an I/O error when the Store answers, but no longer has a blob. Trying again will not help.
#[derive(Debug, thiserror::Error)]
#[error("its content is no longer in the Store (blob {0})")]
pub struct MissingContent(pub Id);
