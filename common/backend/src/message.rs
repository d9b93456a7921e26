//! Batches on their way between shards.

use std::any::Any;
use std::io::{self, Write};
use std::sync::Arc;

use bytes::Bytes;
use flumen_model::{Batch, Blobs, Id, now_ms, wire};
use flumen_storage::{Envelope, FORMAT_VERSION, check_version};
use prost::Message as _;

use crate::{Amount, Standing};

/// One queue of a connection. A connection that is not partitioned uses slot 0.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct QueueId {
    pub flow: Arc<str>,
    pub connection: Arc<str>,
    pub slot: u16,
}

impl QueueId {
    pub fn new(flow: &str, connection: &str, slot: u16) -> Self {
        Self { flow: flow.into(), connection: connection.into(), slot }
    }

    /// A short name that is safe anywhere, whatever the connection is called.
    pub(crate) fn key(&self) -> String {
        format!("{:032x}-{}", Id::of(format!("{}/{}", self.flow, self.connection)).0, self.slot)
    }
}

/// An encoded batch.
#[derive(Clone, Debug)]
pub struct Message(pub Envelope);

const TARGET_BYTES: usize = 1 << 20;
/// A message refers to about this much stored content at most, so that large FlowFiles spread over workers.
const TARGET_CONTENT_BYTES: u64 = 8 << 20;
const TARGET_ROWS: usize = 16_384;
/// One FlowFile can be larger than the target; past this, the Store carries it.
const MAX_BYTES: usize = 2 << 20;

pub(crate) fn id_bytes(id: Id) -> Bytes {
    Bytes::copy_from_slice(&id.to_bytes())
}

impl Message {
    /// Cuts a batch into pieces that each make a message of about the target size.
    pub fn divide(batch: Batch) -> Vec<Batch> {
        let is_small = batch.weight() <= TARGET_BYTES * 3 / 2
            && batch.bytes() <= TARGET_CONTENT_BYTES
            && batch.len() <= TARGET_ROWS;
        if is_small || batch.len() == 1 {
            return vec![batch];
        }
        let mut halves = Self::divide(batch.slice(0..batch.len() / 2));
        halves.extend(Self::divide(batch.slice(batch.len() / 2..batch.len())));
        halves
    }

    /// Whether two batches are together small enough to be worked on as one.
    pub fn fit_together(first: Amount, first_weight: usize, second: Amount, second_weight: usize) -> bool {
        first_weight + second_weight <= TARGET_BYTES
            && (first.bytes + second.bytes) as u64 <= TARGET_CONTENT_BYTES / 4
            && (first.count + second.count) as usize <= TARGET_ROWS / 2
    }

    /// Blocks if it has to write to the Store.
    pub fn encode(batch: &Batch, blobs: &dyn Blobs) -> io::Result<Self> {
        let stored = (batch.contents().unstored_bytes() > MAX_BYTES as u64)
            .then(|| batch.contents().stored(blobs))
            .transpose()?;
        let (mut body, mut blob_ids) = match stored {
            Some(contents) => wire::encode(&batch.clone().with_contents(contents)),
            None => wire::encode(batch),
        };
        let mut spilled_length = 0;
        if body.len() > MAX_BYTES {
            let mut writer = blobs.create()?;
            writer.write_all(&body)?;
            blob_ids.insert(0, writer.finish()?);
            spilled_length = std::mem::take(&mut body).len() as u64;
        }
        Ok(Self(Envelope {
            format_version: FORMAT_VERSION,
            id: id_bytes(Id::random()),
            count: batch.len() as u64,
            bytes: batch.bytes(),
            queued_ms: now_ms(),
            partitioning: 0,
            blobs: blob_ids.into_iter().map(id_bytes).collect(),
            crashes: 0,
            batch: body,
            spilled_length,
            traceparent: String::new(),
        }))
    }

    /// Blocks if the Store carries the batch.
    pub fn decode(&self, blobs: &dyn Blobs) -> io::Result<Batch> {
        match self.blobs().next().filter(|_| self.0.spilled_length > 0) {
            Some(blob) => wire::decode(blobs.read(blob, 0..self.0.spilled_length)?),
            None => wire::decode(self.0.batch.clone()),
        }
    }

    pub fn id(&self) -> Id {
        Id::from_bytes(&self.0.id).unwrap_or(Id(0))
    }

    pub fn amount(&self) -> Amount {
        Amount { messages: 1, count: self.0.count as i64, bytes: self.0.bytes as i64 }
    }

    /// The size of the encoded batch.
    pub fn weight(&self) -> usize {
        self.0.batch.len() + self.0.spilled_length as usize
    }

    pub(crate) fn blobs(&self) -> impl Iterator<Item = Id> {
        self.0.blobs.iter().filter_map(|id| Id::from_bytes(id))
    }

    pub(crate) fn from_bytes(bytes: Bytes) -> io::Result<Self> {
        let envelope = Envelope::decode(bytes)?;
        check_version(envelope.format_version)?;
        Ok(Self(envelope))
    }
}

/// A message to publish or park.
#[derive(Clone, Debug)]
pub struct Outgoing {
    pub queue: QueueId,
    pub message: Message,
    pub standing: Standing,
    /// Parks the message, to be served before those that are not parked and those of higher rank. Digits and
    /// lower-case letters.
    pub rank: Option<String>,
    /// It is not delivered before this time. A held message with none is [kept](crate::Committed) by its sender.
    pub wake_ms: i64,
}

impl Outgoing {
    pub fn queued(queue: QueueId, message: Message) -> Self {
        Self { queue, message, standing: Standing::Queued, rank: None, wake_ms: 0 }
    }

    pub(crate) fn is_parked(&self) -> bool {
        self.rank.is_some() || self.standing != Standing::Queued
    }

    pub(crate) fn is_kept(&self) -> bool {
        self.standing == Standing::Held && self.wake_ms == 0
    }
}

pub struct Delivery {
    pub message: Message,
    pub receipt: Receipt,
    /// Whether somebody may have started on it before.
    pub redelivered: bool,
}

/// The right to acknowledge a message in a commit. Dropping it gives the message back, at the latest when its
/// subscription ends.
pub struct Receipt {
    pub queue: QueueId,
    pub(crate) id: Id,
    pub(crate) standing: Standing,
    pub(crate) amount: Amount,
    pub(crate) has_blobs: bool,
    pub(crate) token: Box<dyn Any + Send + Sync>,
}

impl Receipt {
    pub(crate) fn new(queue: QueueId, message: &Message, standing: Standing, token: impl Any + Send + Sync) -> Self {
        let has_blobs = !message.0.blobs.is_empty();
        Self { queue, id: message.id(), standing, amount: message.amount(), has_blobs, token: Box::new(token) }
    }
}

/// Where a waiting message lies.
#[derive(Clone, Debug)]
pub struct Position {
    pub queue: QueueId,
    pub standing: Standing,
    pub rank: String,
    /// Orders the messages of one rank.
    pub(crate) order: u64,
    pub wake_ms: i64,
    pub(crate) id: Id,
    pub amount: Amount,
}

impl Position {
    /// A [replacement](crate::Commit) that leaves `rest`, which is part of `whole`, in this place in line.
    pub fn leave(self, whole: &Message, mut rest: Message) -> (Self, Outgoing) {
        (rest.0.partitioning, rest.0.queued_ms) = (whole.0.partitioning, whole.0.queued_ms);
        let standing = if self.standing == Standing::Held { Standing::Queued } else { self.standing };
        let (queue, rank, wake_ms) = (self.queue.clone(), Some(self.rank.clone()), self.wake_ms);
        (self, Outgoing { queue, message: rest, standing, rank, wake_ms })
    }
}
