//! A set of uuids that is small and quick for neighbours, as siblings are.

use std::collections::HashMap;

use flumen_backend::block_of;
use flumen_model::Id;

/// A bit for each of 64 neighbours.
#[derive(Clone, Default)]
pub struct IdSet(HashMap<u128, u64>);

impl IdSet {
    /// Says whether it is new.
    pub fn insert(&mut self, id: Id) -> bool {
        let (bits, bit) = (self.0.entry(id.0 >> 6).or_default(), 1 << (id.0 & 63));
        std::mem::replace(bits, *bits | bit) & bit == 0
    }

    pub fn contains(&self, id: Id) -> bool {
        self.0.get(&(id.0 >> 6)).is_some_and(|bits| bits >> (id.0 & 63) & 1 == 1)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// What its memory grows with.
    pub fn entries(&self) -> usize {
        self.0.len()
    }

    /// Which of `ids` it holds.
    pub fn rows_in(&self, ids: &[Id]) -> Vec<u32> {
        let (mut key, mut bits) = (u128::MAX, 0);
        let only = self.0.iter().next().filter(|_| self.0.len() == 1);
        let mut holds = |id: Id| {
            if std::mem::replace(&mut key, id.0 >> 6) != id.0 >> 6 {
                bits = only
                    .map_or_else(|| self.0.get(&key), |(only, bits)| (*only == key).then_some(bits))
                    .map_or(0, |bits| *bits);
            }
            bits >> (id.0 & 63) & 1 == 1
        };
        ids.iter().zip(0..).filter(|(id, _)| holds(**id)).map(|(_, row)| row).collect()
    }

    pub fn blocks(&self) -> Vec<u32> {
        let mut blocks: Vec<_> = self.0.keys().map(|key| block_of(Id(key << 6))).collect();
        blocks.sort_unstable();
        blocks.dedup();
        blocks
    }
}

impl FromIterator<Id> for IdSet {
    fn from_iter<I: IntoIterator<Item = Id>>(ids: I) -> Self {
        let mut set = Self::default();
        for id in ids {
            set.insert(id);
        }
        set
    }
}
