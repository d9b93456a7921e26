//! Events on their way into a page, and how pages are asked for and how long they are kept.

use std::collections::VecDeque;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use flumen_model::Id;
use flumen_storage::{Event, EventPage, EventSummary, FORMAT_VERSION, Ids, check_version};
use futures::stream::BoxStream;
use prost::Message as _;

const BLOCK_BITS: u32 = 14;

/// How long, and up to what size, things are kept that no FlowFile needs any more.
#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub event_age: Duration,
    pub event_bytes: u64,
    pub content_age: Duration,
    pub content_bytes: u64,
}

impl Retention {
    pub const FOREVER: Self =
        Self { event_age: Duration::MAX, event_bytes: u64::MAX, content_age: Duration::MAX, content_bytes: u64::MAX };

    pub(crate) fn oldest_event_ms(&self, now_ms: i64) -> i64 {
        now_ms.saturating_sub(self.event_age.as_millis().try_into().unwrap_or(i64::MAX))
    }
}

/// What a page's summary holds for a uuid and its neighbours.
pub fn block_of(id: Id) -> u32 {
    Id(id.0 >> BLOCK_BITS).derive(0).salt() as u32
}

/// The events of a commit.
#[derive(Default)]
pub struct Events(VecDeque<Encoded>);

struct Encoded {
    bytes: Bytes,
    time_ms: i64,
    blocks: Vec<u32>,
}

/// An encoded `EventSummary` and `EventPage`.
pub(crate) struct NewPage {
    pub summary: Vec<u8>,
    pub body: Vec<u8>,
}

/// Walks the runs, so that a long series costs one step for each block.
fn add_blocks(blocks: &mut Vec<u32>, ids: &Ids) {
    let Some(gaps) = &ids.gaps else { return };
    let (mut starts, mut values) = (ids.starts.chunks(16).filter_map(Id::from_bytes), &gaps.values[..]);
    let (mut id, mut last_block) = (0u128, u128::MAX);
    let mut step = |gap: i64| {
        id = if gap == 0 { starts.next().map_or(0, |start| start.0) } else { id.wrapping_add_signed(gap.into()) };
        if std::mem::replace(&mut last_block, id >> BLOCK_BITS) != id >> BLOCK_BITS {
            blocks.push(block_of(Id(id)));
        }
    };
    for &count in &gaps.counts {
        if count < 0 {
            values.split_off(..count.unsigned_abs() as usize).into_iter().flatten().for_each(|&gap| step(gap));
        } else if let Some(&gap) = values.split_off_first() {
            // No stride is longer than a block, so none is skipped.
            let stride = if gap == 0 { 1 } else { ((1 << BLOCK_BITS) / gap.abs()).max(1) };
            let count = i64::from(count);
            (0..count / stride).for_each(|_| step(gap * stride));
            if count % stride > 0 {
                step(gap * (count % stride));
            }
        }
    }
}

impl Events {
    pub fn push(&mut self, event: &Event) {
        let mut blocks = Vec::new();
        event.ids.iter().chain(&event.parents).for_each(|ids| add_blocks(&mut blocks, ids));
        self.0.push_back(Encoded { bytes: event.encode_to_vec().into(), time_ms: event.time_ms, blocks });
    }

    pub fn bytes(&self) -> usize {
        self.0.iter().map(|event| event.bytes.len()).sum()
    }

    pub(crate) fn absorb(&mut self, later: Self) {
        self.0.extend(later.0);
    }

    /// The next of the events. Pages stay small, so that neither writing nor reading needs much memory.
    pub(crate) fn take_page(&mut self) -> Option<NewPage> {
        const PAGE_BYTES: usize = 500 << 10;
        let (mut events, mut blocks, mut bytes, mut first_ms) = (Vec::new(), Vec::new(), 0, self.0.front()?.time_ms);
        while self.0.front().is_some_and(|next| events.is_empty() || bytes + next.bytes.len() <= PAGE_BYTES) {
            let event = self.0.pop_front()?;
            (bytes, first_ms) = (bytes + event.bytes.len(), first_ms.min(event.time_ms));
            blocks.extend(event.blocks);
            events.push(event.bytes);
        }
        blocks.sort_unstable();
        blocks.dedup();
        Some(NewPage {
            summary: EventSummary { format_version: FORMAT_VERSION, first_ms, blocks }.encode_to_vec(),
            body: EventPage { format_version: FORMAT_VERSION, events }.encode_to_vec(),
        })
    }
}

/// Orders a flow's pages.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct PageKey {
    pub written_ms: i64,
    pub order: u64,
}

pub struct Page {
    pub key: PageKey,
    /// An encoded `EventPage`.
    pub body: Bytes,
}

pub type Pages = BoxStream<'static, Result<Page>>;

/// Passes every page that may hold a wanted event.
#[derive(Clone, Debug)]
pub struct PageFilter {
    pub since_ms: i64,
    pub until_ms: i64,
    /// The newest page to give.
    pub last: PageKey,
    /// Sorted: the [blocks](block_of) of the wanted uuids.
    pub blocks: Option<Vec<u32>>,
}

impl Default for PageFilter {
    fn default() -> Self {
        Self { since_ms: 0, until_ms: i64::MAX, last: PageKey { written_ms: i64::MAX, order: u64::MAX }, blocks: None }
    }
}

impl PageFilter {
    pub(crate) fn passes(&self, key: PageKey, summary: &[u8]) -> Result<bool> {
        let summary = EventSummary::decode(summary)?;
        check_version(summary.format_version)?;
        let shares_block = |wanted: &Vec<u32>| {
            let (few, many) =
                if wanted.len() < summary.blocks.len() { (wanted, &summary.blocks) } else { (&summary.blocks, wanted) };
            few.iter().any(|block| many.binary_search(block).is_ok())
        };
        let is_in_time = key <= self.last && key.written_ms >= self.since_ms && summary.first_ms < self.until_ms;
        Ok(is_in_time && self.blocks.as_ref().is_none_or(shares_block))
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use flumen_model::wire;

    use super::*;

    #[test]
    fn a_summary_has_the_block_of_every_uuid_and_no_other() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..100 {
            let mut ids = vec![Id::of(random.u64(..).to_be_bytes())];
            for _ in 0..random.usize(..6) {
                let gap = random.choice([0, 1, 1, -1, 7, -300, 16_384, 40_000]).unwrap();
                for _ in 0..random.choice([1, 3, 50, 5000]).unwrap() {
                    let last = *ids.last().unwrap();
                    ids.push(if gap == 0 { last.derive(1) } else { Id(last.0.wrapping_add_signed(gap)) });
                }
            }
            let mut events = Events::default();
            events.push(&Event { ids: Some(wire::encode_ids(ids.iter().copied())), ..Event::default() });
            let summary = EventSummary::decode(&events.take_page().unwrap().summary[..]).unwrap();
            assert_eq!(summary.blocks, Vec::from_iter(ids.into_iter().map(block_of).collect::<BTreeSet<_>>()));
        }
    }
}
