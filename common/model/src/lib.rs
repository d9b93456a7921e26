//! FlowFiles in columnar batches.
//!
//! A [`Batch`] is immutable and cheap to clone. Its attributes are shared [`Column`]s, so routing only picks rows, and
//! its [`Contents`] are ranges of shared buffers and stored blobs, so splitting and merging copy nothing.

mod batch;
mod blobs;
mod column;
mod content;
mod id;
mod reader;
pub mod trace;
pub mod wire;

pub use batch::{AttributesBuilder, Batch, BatchBuilder, FlowFile, Header, Name};
pub use blobs::{BlobWriter, Blobs, ContentWriter, MemoryBlobs, MissingContent};
pub use column::{Column, ColumnBuilder, Values};
pub use content::{Content, ContentRef, Contents, ContentsBuilder};
pub use id::Id;
pub use reader::{ContentReader, Loaded};

/// The wall clock, in milliseconds since 1970.
pub fn now_ms() -> i64 {
    std::time::UNIX_EPOCH.elapsed().map_or(0, |elapsed| elapsed.as_millis() as i64)
}
