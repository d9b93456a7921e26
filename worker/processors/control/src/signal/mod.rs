//! Signals, which Notify counts up and Wait uses up.

pub mod notify;
pub mod wait;

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use flumen_model::now_ms;
use prost::Message;

use crate::cache::Change;

const IDENTIFIER: &str = "Release Signal Identifier";
const TABLE: &str = "signal";
const ROWS_PER_CALL: usize = 4096;
/// The counter that offsets the others when their total is used.
const CONSUMED: &str = "consumed";

/// A visit is remembered while it is among the latest few, or is recent and among the latest many.
const FEW_VISITS: usize = 1000;
const MANY_VISITS: usize = 100_000;
const RECENT_MINUTES: u32 = 60;
const SPENT_LIFETIME: Duration = Duration::from_secs(86_400);

#[derive(Clone, Message)]
struct Signal {
    #[prost(btree_map = "string, sint64", tag = 1)]
    counts: BTreeMap<String, i64>,
    #[prost(btree_map = "string, string", tag = 2)]
    attributes: BTreeMap<String, String>,
    /// FlowFiles that may still pass for counts that were already used.
    #[prost(uint64, tag = 3)]
    passes: u64,
    /// The counts before the last release, for a replay of it.
    #[prost(btree_map = "string, sint64", tag = 4)]
    released_at: BTreeMap<String, i64>,
    /// Used up, and kept only to recognise replays.
    #[prost(bool, tag = 5)]
    is_spent: bool,
    /// The salts of the visits that changed it, oldest first, and the minute of each.
    #[prost(fixed64, repeated, tag = 6)]
    visits: Vec<u64>,
    #[prost(uint32, repeated, tag = 7)]
    minutes: Vec<u32>,
}

fn total(counts: &BTreeMap<String, i64>) -> i64 {
    counts.values().fold(0, |sum, count| sum.saturating_add(*count))
}

impl Signal {
    /// One counter, or with an empty name all together.
    fn count(&self, counter: &str) -> i64 {
        if counter.is_empty() { total(&self.counts) } else { self.counts.get(counter).copied().unwrap_or(0) }
    }

    fn add(&mut self, counter: &str, delta: i64) {
        let count = self.counts.entry(counter.to_owned()).or_default();
        *count = count.saturating_add(delta);
    }

    /// Those of `visits` that have already changed it.
    fn replays(&self, visits: impl Iterator<Item = u64>) -> HashSet<u64> {
        let mut visits = Vec::from_iter(visits);
        visits.sort_unstable();
        self.visits.iter().copied().filter(|visit| visits.binary_search(visit).is_ok()).collect()
    }

    /// What to store after `visits` have changed it.
    fn changed_by(mut self, visits: Vec<u64>) -> Change<Self> {
        if visits.is_empty() {
            return None;
        }
        let minute = (now_ms() / 60_000) as u32;
        self.visits.extend(visits);
        self.minutes.resize(self.visits.len(), minute);
        let old = self.minutes.iter().take_while(|&&then| then + RECENT_MINUTES < minute).count();
        let beyond = |kept| self.visits.len().saturating_sub(kept);
        let forgotten = old.clamp(beyond(MANY_VISITS), beyond(FEW_VISITS));
        self.visits.drain(..forgotten);
        self.minutes.drain(..forgotten);
        let lifetime = self.is_spent.then_some(SPENT_LIFETIME);
        Some((self, lifetime))
    }
}
