//! What a running processor can reach.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use flumen_model::{Batch, Blobs, Content, ContentReader, ContentRef, ContentWriter, FlowFile, Id};
use parking_lot::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;

use crate::{Claim, DataSize, Error, Relationship};

/// What a stateful processor remembers.
pub type State = BTreeMap<String, String>;

/// What the engine, or a test, puts around a processor.
pub struct Surroundings {
    pub flow: String,
    /// The processor's path in the flow.
    pub component: String,
    pub failure: Option<Relationship>,
    pub blobs: Arc<dyn Blobs>,
    pub cache: Arc<dyn Cache>,
    pub lines: Arc<dyn Lines>,
    pub state: Mutex<State>,
    pub stopping: CancellationToken,
    /// Whether a relationship, or with `None` any of them, is held back by backpressure.
    pub is_full: Box<dyn Fn(Option<Relationship>) -> bool + Send + Sync>,
    /// Where listening processors bind.
    pub listen_address: IpAddr,
}

#[derive(Clone)]
pub struct Context {
    surroundings: Arc<Surroundings>,
    salt: u64,
}

impl std::ops::Deref for Context {
    type Target = Surroundings;

    fn deref(&self) -> &Surroundings {
        &self.surroundings
    }
}

impl Context {
    /// The most content that a processor may hold in memory for one FlowFile.
    pub const WHOLE_DOCUMENT_BYTES: u64 = 128 << 20;

    pub fn new(surroundings: Surroundings) -> Self {
        Self { salt: Id::of(&surroundings.component).salt(), surroundings: Arc::new(surroundings) }
    }

    pub(crate) fn salt(&self) -> u64 {
        self.salt
    }

    /// Names a FlowFile's visit to this processor. Whatever remembers a FlowFile stores this, to recognise a replay.
    pub fn visit(&self, flowfile: FlowFile<'_>) -> Id {
        flowfile.header().visit(self.salt)
    }

    /// Streams content. Blocks.
    pub fn read<'a>(&'a self, content: ContentRef<'a>) -> ContentReader<'a> {
        ContentReader::new(content, &*self.blobs)
    }

    /// All of the content: borrowed if it is in memory, otherwise read into `buffer`. Blocks.
    #[inline]
    pub fn read_whole<'a>(&self, content: ContentRef<'a>, buffer: &'a mut Vec<u8>) -> Result<&'a [u8], Error> {
        match content.as_bytes() {
            Some(bytes) => Ok(bytes),
            None => self.read_into(content, buffer),
        }
    }

    fn read_into<'a>(&self, content: ContentRef<'_>, buffer: &'a mut Vec<u8>) -> Result<&'a [u8], Error> {
        if content.len() > Self::WHOLE_DOCUMENT_BYTES {
            let (size, limit) = (DataSize(content.len()), DataSize(Self::WHOLE_DOCUMENT_BYTES));
            return Err(Error::failed(format!(
                "the content is {size}, and this processor reads at most {limit}; split it first"
            )));
        }
        buffer.clear();
        buffer.reserve(content.len() as usize);
        self.read(content).read_to_end(buffer)?;
        Ok(buffer)
    }

    /// Writes new content of any size. Blocks.
    pub fn writer(&self) -> ContentWriter {
        ContentWriter::new(self.blobs.clone())
    }

    /// The content that `write` produces. Blocks.
    pub fn write(&self, write: impl FnOnce(&mut ContentWriter) -> io::Result<()>) -> Result<Content, Error> {
        let mut writer = self.writer();
        write(&mut writer)?;
        Ok(writer.finish()?)
    }

    /// Runs blocking work from a call or a source.
    pub async fn blocking<T: Send + 'static>(&self, work: impl FnOnce(&Context) -> T + Send + 'static) -> T {
        let cx = self.clone();
        match tokio::task::spawn_blocking(move || work(&cx)).await.map_err(|error| error.try_into_panic()) {
            Ok(result) => result,
            Err(Ok(panic)) => std::panic::resume_unwind(panic),
            // The runtime is shutting down, and will drop this task too.
            Err(Err(_)) => std::future::pending().await,
        }
    }

    /// Saved with the commit of the FlowFiles that the processor is working on. See [`Processor::stateful`].
    ///
    /// [`Processor::stateful`]: crate::Processor::stateful
    pub fn state(&self) -> MutexGuard<'_, State> {
        self.surroundings.state.lock()
    }

    /// Completes when the processor should return from a long wait.
    pub async fn stopping(&self) {
        self.surroundings.stopping.cancelled().await;
    }
}

/// Durable keys and values that all of a flow's processors and workers share. Writes take effect at once, before the
/// commit, so store the [visit](Context::visit) to give a replay the same answer.
#[async_trait]
pub trait Cache: Send + Sync {
    async fn read(&self, keys: &[String]) -> Result<Vec<Cached>, Error>;

    /// Says for each write whether it happened. The keys are distinct.
    async fn write(&self, writes: Vec<CacheWrite>) -> Result<Vec<bool>, Error>;
}

#[derive(Clone, Debug, Default)]
pub struct Cached {
    /// `None` if the key was never written, was removed or has expired.
    pub value: Option<Bytes>,
    pub stamp: u64,
}

#[derive(Clone, Debug)]
pub struct CacheWrite {
    pub key: String,
    /// The write happens only if the key still has the stamp with which it was read.
    pub stamp: u64,
    /// `None` removes the key.
    pub value: Option<Bytes>,
    pub lifetime: Option<Duration>,
}

/// The metro lines, on which [`Verdicts::park`](crate::Verdicts::park) puts FlowFiles.
#[async_trait]
pub trait Lines: Send + Sync {
    /// Takes the FlowFile that has been parked longest under `key`.
    async fn take(&self, line: &str, key: &str) -> Result<Option<Parked>, Error>;
}

/// A FlowFile from a metro line. It stays on the line unless its claim is given to the verdicts.
pub struct Parked {
    /// One row.
    pub flowfile: Batch,
    pub claim: Claim,
}
