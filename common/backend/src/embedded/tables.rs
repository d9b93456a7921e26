//! How the embedded backend lays out its database.

use anyhow::Result;
use flumen_model::Id;
use flumen_storage::{Entry, FORMAT_VERSION, check_version};
use redb::{Database, ReadableTable, TableDefinition};

use crate::{Message, Position, QueueId};

/// An `Entry` for each message, in the order in which its queue serves them.
pub const ENTRIES: TableDefinition<&[u8], &[u8]> = TableDefinition::new("entries");
/// Each message's encoded batch.
pub const BATCHES: TableDefinition<u128, &[u8]> = TableDefinition::new("batches");
/// The configuration and position of each message's mark.
pub const MARKS: TableDefinition<u128, (u64, u64)> = TableDefinition::new("marks");
pub const ATTEMPTS: TableDefinition<u128, u32> = TableDefinition::new("attempts");
pub const DOCUMENTS: TableDefinition<&str, &[u8]> = TableDefinition::new("documents");
/// A `CacheEntry` by flow and key.
pub const CACHE: TableDefinition<(&str, &str), &[u8]> = TableDefinition::new("cache");
/// An `EventPage` by time, order and flow.
pub const EVENTS: TableDefinition<(i64, u64, &str), &[u8]> = TableDefinition::new("events");
/// The `EventSummary` of each of those.
pub const SUMMARIES: TableDefinition<(i64, u64, &str), &[u8]> = TableDefinition::new("event_summaries");
pub const NUMBERS: TableDefinition<&str, u64> = TableDefinition::new("numbers");

pub const NEXT_ORDER: &str = "next_order";
pub const EVENT_BYTES: &str = "event_bytes";

/// Creates the tables, checks their version and gives the next order to use.
pub fn prepare(database: &Database) -> Result<u64> {
    let mut transaction = database.begin_write()?;
    // It becomes durable with the first real commit.
    transaction.set_durability(redb::Durability::None)?;
    let next_order = {
        let mut numbers = transaction.open_table(NUMBERS)?;
        let version = numbers.get("format_version")?.map_or(FORMAT_VERSION, |version| version.value() as u32);
        check_version(version)?;
        numbers.insert("format_version", u64::from(FORMAT_VERSION))?;
        numbers.get(NEXT_ORDER)?.map_or(0, |order| order.value())
    };
    transaction.open_table(ENTRIES)?;
    transaction.open_table(BATCHES)?;
    transaction.open_table(MARKS)?;
    transaction.open_table(ATTEMPTS)?;
    transaction.open_table(DOCUMENTS)?;
    transaction.open_table(CACHE)?;
    transaction.open_table(EVENTS)?;
    transaction.open_table(SUMMARIES)?;
    transaction.commit()?;
    Ok(next_order)
}

/// A queue's sections, in the order in which they are served.
#[derive(Clone, Copy)]
pub enum Section {
    /// By wake time.
    Timed = 1,
    Ranked = 2,
    Plain = 3,
}

pub fn section_prefix(queue: &QueueId, section: Section) -> Vec<u8> {
    [queue.key().as_bytes(), &[0, section as u8]].concat()
}

pub fn entry_key(queue: &QueueId, rank: &str, wake_ms: i64, order: u64) -> Vec<u8> {
    let (section, sort) = match (wake_ms, rank) {
        (1.., _) => (Section::Timed, &wake_ms.to_be_bytes()[..]),
        (_, PLAIN) => (Section::Plain, &[][..]),
        _ => (Section::Ranked, rank.as_bytes()),
    };
    [&section_prefix(queue, section), sort, &[0], &order.to_be_bytes()].concat()
}

/// The rank of a message that has none.
pub const PLAIN: &str = "~";

/// The entry's position, and its message without the batch.
pub fn read_entry(key: &[u8], entry: &[u8]) -> Result<(Position, Message)> {
    let entry = <Entry as prost::Message>::decode(entry)?;
    let (standing, message) = (entry.standing(), Message(entry.envelope.unwrap_or_default()));
    let position = Position {
        queue: QueueId::new(&entry.flow, &entry.connection, entry.slot as u16),
        standing,
        rank: entry.rank,
        order: key.last_chunk().map_or(0, |order| u64::from_be_bytes(*order)),
        wake_ms: entry.wake_ms,
        id: Id::from_bytes(&message.0.id).unwrap_or(Id(0)),
        amount: message.amount(),
    };
    Ok((position, message))
}

pub fn key_of(position: &Position) -> Vec<u8> {
    entry_key(&position.queue, &position.rank, position.wake_ms, position.order)
}
