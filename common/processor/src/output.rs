//! What comes of a processor's verdicts.

use std::time::Duration;

use flumen_model::{Batch, Column, Id, Name};

use crate::Relationship;

/// FlowFiles that leave a processor the same way.
#[derive(Clone, Debug)]
pub struct Output {
    pub way: Way,
    pub batch: Batch,
    /// For each FlowFile, the input row that it is or comes from.
    pub rows: Vec<u32>,
    pub lineage: Lineage,
    /// The attributes that the processor set or removed.
    pub changed: Vec<Name>,
    pub edit: Edit,
    /// Whether the FlowFiles carry `error.message`.
    pub failed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Way {
    To(Relationship),
    /// To the relationship, but not before the processor's penalty has passed.
    Penalized(Relationship),
    /// To the relationship, but not before this long, as a server may ask.
    Delayed(Relationship, Duration),
    /// Back into the connection that it came from, unchanged, for this long.
    Deferred(Duration),
    /// Back into the connection that it came from, unchanged, while the processor yields for this reason.
    Yielded(String),
    Parked {
        line: String,
        key: String,
    },
    Quarantined,
}

impl Way {
    pub fn relationship(&self) -> Option<Relationship> {
        match self {
            Self::To(relationship) | Self::Penalized(relationship) | Self::Delayed(relationship, _) => {
                Some(*relationship)
            }
            _ => None,
        }
    }
}

/// The most that a processor did to FlowFiles, besides noting where they go and why.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Edit {
    None,
    Attributes,
    Content,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Lineage {
    /// The inputs themselves, or FlowFiles taken from a metro line.
    Same,
    Cloned,
    Forked,
    /// One FlowFile made from these.
    Joined(Vec<Id>),
}

impl Output {
    /// Keeps the FlowFiles whose input row passes `keep`.
    pub fn retain(&mut self, keep: impl Fn(u32) -> bool) {
        let kept: Vec<u32> = (0..self.rows.len() as u32).filter(|&index| keep(self.rows[index as usize])).collect();
        self.batch = self.batch.select(&kept);
        self.rows.retain(|&row| keep(row));
    }

    /// Records on each FlowFile why it failed, and where.
    pub fn blame(&mut self, component: &str, reasons: Column) {
        let attempts = self.batch.headers().iter().map(|header| i64::from(header.attempts) + 1).collect();
        for (name, column) in [
            ("error.message", reasons),
            ("error.component", Column::constant(component)),
            ("error.attempts", Column::numbers(attempts)),
        ] {
            self.batch.set(name, column);
            self.changed.push(name.into());
        }
        self.failed = true;
    }
}
