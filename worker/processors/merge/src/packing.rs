//! Packs a group's FlowFiles into bins by number and size. Each goes into the first open bin that has room.

use std::sync::Arc;
use std::time::Duration;

use flumen_model::{Batch, Id};
use flumen_processor::{Context, Due, Tally, Urge};

use crate::closing::{Closings, Reason};
use crate::merge_content::{Insertion, Settings};

/// A bin that has its minimums is closed when more FlowFiles in a row than this did not fit.
const MOST_MISSES: u32 = 5;
/// Bounds the search for a bin with room.
const MOST_OPEN_BINS: usize = 64;

struct OpenBin {
    first: Id,
    members: Vec<u32>,
    bytes: u64,
    misses: u32,
}

pub struct Packing {
    settings: Arc<Settings>,
    closings: Arc<Closings>,
    arrived: u32,
    open: Vec<OpenBin>,
    closed: Vec<(OpenBin, Reason)>,
}

impl Packing {
    pub fn new(settings: Arc<Settings>, closings: Arc<Closings>) -> Self {
        Self { settings, closings, arrived: 0, open: Vec::new(), closed: Vec::new() }
    }

    fn close(&mut self, index: usize, reason: Reason) {
        self.closed.push((self.open.remove(index), reason));
    }

    #[inline]
    fn has_minimums(&self, index: usize) -> bool {
        let bin = &self.open[index];
        bin.members.len() >= self.settings.min_entries.get() && bin.bytes >= self.settings.min_size.0
    }

    /// The position of the first open bin with room for `size` bytes, which is past the end if there is none.
    #[inline]
    fn find_room(&mut self, size: u64, max_bytes: u64) -> usize {
        let mut index = 0;
        while self.open.get(index).is_some_and(|bin| bin.bytes + size > max_bytes) {
            self.open[index].misses += 1;
            if self.open[index].misses > MOST_MISSES && self.has_minimums(index) {
                self.close(index, Reason::Minimums);
            } else {
                index += 1;
            }
        }
        index
    }
}

impl Tally for Packing {
    fn add(&mut self, arrivals: &Batch) {
        let settings = self.settings.clone();
        let max_bytes = settings.max_size.map_or(u64::MAX, |size| size.0);
        let counts_bytes = settings.max_size.is_some() || settings.min_size.0 > 0;
        let mut terminators = settings.terminators(arrivals).into_iter().peekable();
        for flowfile in arrivals.iter() {
            let size = if counts_bytes { flowfile.size() } else { 0 };
            let terminates = terminators.next_if_eq(&(flowfile.row as u32)).is_some();
            let mut index = if size > max_bytes {
                self.open.len()
            } else if terminates && settings.insertion != Insertion::Last {
                while !self.open.is_empty() {
                    self.close(0, Reason::Terminated);
                }
                0
            } else {
                self.find_room(size, max_bytes)
            };
            if index == self.open.len() {
                if index == MOST_OPEN_BINS {
                    self.close(0, Reason::TooManyBins);
                    index -= 1;
                }
                self.open.push(OpenBin { first: flowfile.id(), members: Vec::new(), bytes: 0, misses: 0 });
            }
            let bin = &mut self.open[index];
            bin.members.push(self.arrived);
            (bin.bytes, bin.misses) = (bin.bytes + size, 0);
            self.arrived += 1;
            if terminates && settings.insertion != Insertion::First {
                self.close(index, Reason::Terminated);
            } else if bin.bytes >= max_bytes {
                self.close(index, Reason::MaxBytes);
            } else if bin.members.len() >= settings.max_entries.get() {
                self.close(index, Reason::MaxEntries);
            }
        }
    }

    fn due(&mut self, age: Duration, urge: Urge, _: &Context) -> Due {
        let is_old = self.settings.max_age.is_some_and(|max_age| age >= max_age);
        let mut index = 0;
        while let Some(bin) = self.open.get(index) {
            // The age is that of the first member; younger bins are asked about again with their own.
            let is_oldest = bin.members[0] == 0;
            match urge {
                _ if self.has_minimums(index) => self.close(index, Reason::Minimums),
                _ if is_old && is_oldest => self.close(index, Reason::Timeout),
                Urge::Drain => self.close(index, Reason::Timeout),
                Urge::MakeRoom if is_oldest => self.close(index, Reason::TooManyBins),
                _ => index += 1,
            }
        }
        if self.closed.is_empty() {
            return self.settings.max_age.map_or(Due::Never, Due::At);
        }
        self.closed.sort_by_key(|(bin, _)| bin.members[0]);
        self.closed.iter().for_each(|(bin, reason)| self.closings.note(bin.first, *reason, age));
        Due::Bins(self.closed.drain(..).map(|(bin, _)| bin.members).collect())
    }
}
