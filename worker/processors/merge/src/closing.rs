//! Why and at what age each bin was closed, from the tally that decides it to the merge that reports it.

use std::collections::HashMap;
use std::time::Duration;

use flumen_model::Id;
use parking_lot::Mutex;

#[derive(Clone, Copy)]
pub enum Reason {
    MaxBytes,
    MaxEntries,
    Minimums,
    Timeout,
    TooManyBins,
    Terminated,
}

impl Reason {
    pub fn name(self) -> &'static str {
        match self {
            Self::MaxBytes => "MAX_BYTES_THRESHOLD_REACHED",
            Self::MaxEntries => "MAX_ENTRIES_THRESHOLD_REACHED",
            Self::Minimums => "MIN_THRESHOLDS_REACHED",
            Self::Timeout => "TIMEOUT",
            Self::TooManyBins => "BIN_MANAGER_FULL",
            Self::Terminated => "BIN_TERMINATION_SIGNAL",
        }
    }
}

/// By each bin's first member.
#[derive(Default)]
pub struct Closings(Mutex<HashMap<Id, (Reason, Duration)>>);

impl Closings {
    /// More than can be due at once. Notes only pile up when bins are handed back unmerged.
    const MOST_NOTES: usize = 2_000_000;

    pub fn note(&self, first: Id, reason: Reason, age: Duration) {
        let mut notes = self.0.lock();
        if notes.len() >= Self::MOST_NOTES {
            notes.clear();
        }
        notes.insert(first, (reason, age));
    }

    pub fn take(&self, first: Id) -> Option<(Reason, Duration)> {
        self.0.lock().remove(&first)
    }
}
