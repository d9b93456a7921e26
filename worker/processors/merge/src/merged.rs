//! Remembers which fragments were merged lately, so that a replayed one is not taken for the start of a new whole.
//!
//! It lives in the processor's state, which is saved with the merged FlowFile and never before it. Each entry is
//! `SEQUENCE RUN…`, where a run `FIRST:LENGTH:LAPS:ATTEMPTS` stands for consecutive uuids, as a split gives them.

use std::fmt::Write;

use flumen_model::{Header, Id};
use flumen_processor::State;

/// The state is saved with every commit, so it stays small.
const MOST_BYTES: usize = 256 << 10;
/// Holds the last sequence number and the size of all entries.
const TOTALS: &str = "totals";

struct Run {
    laps: u32,
    attempts: u32,
    first: u128,
    len: u128,
}

pub struct Merged(Vec<Run>);

fn key(identifier: &str) -> String {
    format!("{:016x}", Id::of(identifier).salt())
}

fn leading_number(entry: &str) -> Option<u64> {
    entry.split(' ').next()?.parse().ok()
}

impl Merged {
    pub fn recall(identifier: &str, state: &State) -> Option<Self> {
        let run = |text: &str| {
            let mut fields = text.split(':').map(|field| u128::from_str_radix(field, 16).ok());
            let mut next = || fields.next()?;
            Some(Run { first: next()?, len: next()?, laps: next()? as u32, attempts: next()? as u32 })
        };
        state.get(&key(identifier))?.split(' ').skip(1).map(run).collect::<Option<_>>().map(Self)
    }

    pub fn contains(&self, header: &Header) -> bool {
        let after = self.0.partition_point(|run| run.first <= header.id.0);
        self.0[..after].last().is_some_and(|run| {
            header.id.0 - run.first < run.len && (run.laps, run.attempts) == (header.laps, header.attempts)
        })
    }

    pub fn remember(identifier: &str, members: &[Header], state: &mut State) {
        let totals = state.remove(TOTALS).unwrap_or_default();
        let sequence = leading_number(&totals).unwrap_or(0) + 1;
        let mut bytes: usize = totals.rsplit(' ').next().and_then(|bytes| bytes.parse().ok()).unwrap_or(0);
        let mut members = members.to_vec();
        members.sort_unstable_by_key(|header| header.id);
        let mut entry = sequence.to_string();
        for run in members.chunk_by(|a, b| b.id.0 - a.id.0 == 1 && (a.laps, a.attempts) == (b.laps, b.attempts)) {
            let Header { id, laps, attempts, .. } = run[0];
            write!(entry, " {:x}:{:x}:{laps:x}:{attempts:x}", id.0, run.len()).expect("writing to a string succeeds");
            if entry.len() > MOST_BYTES / 4 {
                break;
            }
        }
        let key = key(identifier);
        bytes += key.len() + entry.len();
        state.insert(key, entry);
        if bytes > MOST_BYTES {
            let mut entries: Vec<_> = std::mem::take(state).into_iter().collect();
            entries.sort_by_cached_key(|(_, entry)| leading_number(entry));
            bytes = 0;
            while bytes < MOST_BYTES / 2
                && let Some((key, entry)) = entries.pop()
            {
                bytes += key.len() + entry.len();
                state.insert(key, entry);
            }
        }
        state.insert(TOTALS.to_owned(), format!("{sequence} {bytes}"));
    }
}
