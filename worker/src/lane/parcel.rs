//! FlowFiles addressed to a queue, and how they become messages.

use std::collections::HashMap;
use std::io;

use flumen_backend::{Message, Outgoing, QueueId, Standing};
use flumen_flow::Prioritizer;
use flumen_model::{Batch, Blobs, Column, Id};
use flumen_telemetry::trace::Parent;

use crate::graph::{Graph, PartitionKey};

pub struct Parcel {
    pub address: Address,
    pub batch: Batch,
    /// It was cut to size on purpose, and must not be joined with others.
    pub is_sized: bool,
    pub crashes: u32,
    pub trace: Option<Parent>,
    /// Once it is sealed, its messages, and `batch` is empty.
    pub sealed: Vec<Outgoing>,
}

/// A parcel of this weight gains nothing from being joined with others.
const SEAL_BYTES: usize = 64 << 10;

#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Address {
    pub queue: QueueId,
    pub partitioning: u64,
    pub standing: Standing,
    pub rank: Option<String>,
    pub wake_ms: i64,
}

impl Address {
    pub fn new(queue: QueueId) -> Self {
        Self { queue, partitioning: 0, standing: Standing::Queued, rank: None, wake_ms: 0 }
    }

    /// Ahead of everything that waits in the queue.
    pub fn first(self) -> Self {
        Self { rank: Some(String::new()), ..self }
    }

    /// Wake times are rounded up a little, so that FlowFiles that wait alike share a message.
    pub fn waking(self, standing: Standing, wake_ms: i64) -> Self {
        Self { standing, wake_ms: wake_ms + 20 - wake_ms % 20, rank: None, ..self }
    }

    pub fn encode(&self, batch: &Batch, blobs: &dyn Blobs) -> io::Result<Outgoing> {
        let mut message = Message::encode(batch, blobs)?;
        message.0.partitioning = self.partitioning;
        Ok(Outgoing {
            queue: self.queue.clone(),
            message,
            standing: self.standing,
            rank: self.rank.clone(),
            wake_ms: self.wake_ms,
        })
    }
}

impl Parcel {
    pub fn new(address: Address, batch: Batch) -> Self {
        Self {
            address,
            batch: without_cached_content(batch),
            is_sized: false,
            crashes: 0,
            trace: None,
            sealed: Vec::new(),
        }
    }

    pub fn weight(&self) -> usize {
        self.batch.weight() + self.sealed.iter().map(|outgoing| outgoing.message.weight()).sum::<usize>()
    }

    /// Encodes a large parcel ahead of its commit: beside other work, and into a fraction of the memory. Blocks.
    pub fn seal_if_large(&mut self, blobs: &dyn Blobs) -> io::Result<()> {
        if self.batch.weight() >= SEAL_BYTES { self.seal(blobs) } else { Ok(()) }
    }

    fn seal(&mut self, blobs: &dyn Blobs) -> io::Result<()> {
        for batch in Message::divide(std::mem::take(&mut self.batch)) {
            let mut outgoing = self.address.encode(&batch, blobs)?;
            outgoing.message.0.crashes = self.crashes;
            self.sealed.push(outgoing);
        }
        self.is_sized = true;
        Ok(())
    }
}

/// Frees the copies of stored content, which a batch that waits should not keep in memory.
pub fn without_cached_content(batch: Batch) -> Batch {
    if batch.contents().unstored_bytes() * 2 > batch.bytes() {
        return batch;
    }
    let contents = batch.contents().detached();
    batch.with_contents(contents)
}

impl PartitionKey {
    pub fn of(&self, batch: &Batch) -> Column {
        match self {
            Self::Attribute(name) => batch.column(name).cloned().unwrap_or_else(Column::absent),
            Self::Groups(gatherer) => super::pass::group_keys(&**gatherer, batch),
        }
    }
}

/// Divides FlowFiles among a connection's queues, and ranks them by its prioritizer.
pub fn address(graph: &Graph, index: usize, batch: Batch) -> Vec<(Address, Batch)> {
    let (connection, link) = (&graph.flow.connections[index], &graph.links[index]);
    let slot_of = |key: &[u8]| (Id::of(key).salt() % u64::from(link.slots)) as u16;
    let by_slot = match &link.key {
        _ if link.slots == 1 => vec![(0, batch)],
        None => vec![(slot_of(&batch.headers()[0].id.to_bytes()), batch)],
        Some(key) => {
            let (keys, mut rows) = (key.of(&batch), vec![Vec::new(); link.slots.into()]);
            let keys = keys.values();
            (0..batch.len()).for_each(|row| {
                rows[usize::from(slot_of(keys.get(row).unwrap_or_default().as_bytes()))].push(row as u32)
            });
            (0..)
                .zip(rows)
                .filter(|(_, rows)| !rows.is_empty())
                .map(|(slot, rows)| (slot, batch.select(&rows)))
                .collect()
        }
    };
    let mut addressed = Vec::new();
    for (slot, batch) in by_slot {
        let address = Address {
            partitioning: link.partitioning,
            ..Address::new(QueueId::new(&graph.flow.name, &connection.name, slot))
        };
        let Some(ranks) = ranks(connection.prioritizer, &batch) else {
            addressed.push((address, batch));
            continue;
        };
        for (rank, mut rows) in batch.rows_by_key(&ranks) {
            if connection.prioritizer == Prioritizer::NewestFirst {
                rows.reverse();
            }
            addressed.push((Address { rank: rank.map(str::to_owned), ..address.clone() }, batch.select(&rows)));
        }
    }
    addressed
}

/// Text that sorts as the prioritizer wants.
fn ranks(prioritizer: Prioritizer, batch: &Batch) -> Option<Column> {
    let ordered = |number: i64| format!("{:016x}", number as u64 ^ 1 << 63);
    let births = batch.headers().iter().map(|header| header.born_ms);
    Some(match prioritizer {
        Prioritizer::Fifo => return None,
        Prioritizer::OldestFirst => births.map(|born_ms| Some(ordered(born_ms))).collect(),
        Prioritizer::NewestFirst => births.map(|born_ms| Some(ordered(-born_ms))).collect(),
        // As in NiFi: numbers first, the lowest ahead; then text in order; then FlowFiles with no priority.
        Prioritizer::PriorityAttribute => {
            let priorities = batch.values("priority");
            let rank = |row| match priorities.get(row).map(|text| (text, text.trim().parse())) {
                Some((_, Ok(number))) => format!("a{}", ordered(number)),
                Some((text, Err(_))) => {
                    text.bytes().take(48).fold("b".to_owned(), |rank, byte| format!("{rank}{byte:02x}"))
                }
                None => "c".to_owned(),
            };
            (0..batch.len()).map(|row| Some(rank(row))).collect()
        }
    })
}

/// Joins small parcels for the same address and divides large ones. Blocks if the Store has to carry one.
pub fn encode(parcels: Vec<Parcel>, blobs: &dyn Blobs) -> io::Result<Vec<Outgoing>> {
    struct Load {
        first: Parcel,
        more: Vec<Batch>,
        size: (flumen_backend::Amount, usize),
    }
    let mut loads: Vec<Load> = Vec::new();
    let mut open: HashMap<Address, usize> = HashMap::new();
    for parcel in parcels {
        let (amount, weight) = (amount_of(&parcel.batch), parcel.batch.weight());
        let fits = |load: &&mut Load| {
            !parcel.is_sized
                && !load.first.is_sized
                && parcel.trace == load.first.trace
                && Message::fit_together(load.size.0, load.size.1, amount, weight)
        };
        if let Some(load) = open.get(&parcel.address).map(|&index| &mut loads[index]).filter(fits) {
            load.size.0 += amount;
            load.size.1 += weight;
            load.more.push(parcel.batch);
        } else {
            open.insert(parcel.address.clone(), loads.len());
            loads.push(Load { first: parcel, more: Vec::new(), size: (amount, weight) });
        }
    }
    let mut outgoing = Vec::new();
    for Load { mut first, mut more, .. } in loads {
        if first.sealed.is_empty() {
            more.insert(0, first.batch);
            first.batch = Batch::concat(&more);
            first.seal(blobs)?;
        }
        if let Some(trace) = first.trace {
            first.sealed.iter_mut().for_each(|sealed| sealed.message.0.traceparent = trace.to_string());
        }
        outgoing.extend(first.sealed);
    }
    Ok(outgoing)
}

pub fn amount_of(batch: &Batch) -> flumen_backend::Amount {
    flumen_backend::Amount { messages: 1, count: batch.len() as i64, bytes: batch.bytes() as i64 }
}
