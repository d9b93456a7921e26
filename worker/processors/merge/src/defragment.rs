//! Waits for all fragments of a FlowFile, and puts them in order.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use flumen_model::{Batch, Header};
use flumen_processor::{Context, Due, Error, Tally, Urge};

use crate::closing::{Closings, Reason};
use crate::merged::Merged;

/// Joining this many takes about a gigabyte of memory.
const MOST_FRAGMENTS: u64 = 2_000_000;

fn number(text: &str) -> Option<u64> {
    text.parse().ok().filter(|_| !text.starts_with('+'))
}

pub struct Assembly {
    identifier: Option<String>,
    max_age: Option<Duration>,
    closings: Arc<Closings>,
    members: Vec<Header>,
    /// The members that were compared with those of the group's last merge.
    compared: usize,
    /// The members of the whole that is being put together, with their replays.
    current: Vec<u32>,
    ids: HashSet<flumen_model::Id>,
    indexes: HashSet<u64>,
    count: Option<u64>,
    /// Members that cannot be placed. They count towards the whole, which then fails as one.
    misfits: u64,
}

impl Assembly {
    pub fn new(identifier: Option<&str>, max_age: Option<Duration>, closings: Arc<Closings>) -> Self {
        let (members, current, ids, indexes) = Default::default();
        let identifier = identifier.map(str::to_owned);
        Self { identifier, max_age, closings, members, compared: 0, current, ids, indexes, count: None, misfits: 0 }
    }

    fn is_complete(&self) -> bool {
        self.count.is_some_and(|count| self.indexes.len() as u64 + self.misfits >= count)
    }
}

impl Tally for Assembly {
    fn add(&mut self, arrivals: &Batch) {
        let (indexes, counts) = (arrivals.values("fragment.index"), arrivals.values("fragment.count"));
        for (row, header) in arrivals.headers().iter().enumerate() {
            let member = self.members.len() as u32;
            self.members.push(*header);
            if self.ids.contains(&header.id) {
                self.current.push(member);
                continue;
            }
            // Whatever is left out here starts the next whole of the same identifier.
            match indexes.get(row).and_then(number) {
                _ if self.is_complete() => continue,
                Some(index) if !self.indexes.insert(index) => continue,
                Some(_) => {}
                None => self.misfits += 1,
            }
            self.ids.insert(header.id);
            self.current.push(member);
            // A count that is no number ends the wait at once.
            self.count = self.count.or(counts.get(row).map(|count| number(count).unwrap_or(0)));
        }
    }

    fn due(&mut self, age: Duration, _: Urge, cx: &Context) -> Due {
        let unchecked = std::mem::replace(&mut self.compared, self.members.len())..self.members.len();
        if let Some(merged) = self.identifier.as_ref().and_then(|identifier| Merged::recall(identifier, &cx.state())) {
            let replays: Vec<u32> =
                unchecked.filter(|&at| merged.contains(&self.members[at])).map(|at| at as u32).collect();
            if !replays.is_empty() {
                return Due::Bins(vec![replays]);
            }
        }
        let is_old = self.max_age.is_some_and(|max_age| age >= max_age);
        if self.count.map_or(self.identifier.is_none(), |count| count > MOST_FRAGMENTS) {
            // These are no fragments at all, or too many: nothing could complete them.
            return Due::Bins(vec![(0..self.members.len() as u32).collect()]);
        }
        if !self.is_complete() && !is_old {
            return self.max_age.map_or(Due::Never, Due::At);
        }
        self.closings.note(self.members[0].id, Reason::MaxEntries, age);
        Due::Bins(vec![std::mem::take(&mut self.current)])
    }
}

/// The rows of a whole in the order of their indexes, each fragment once.
pub fn order(bin: &Batch) -> Result<Vec<u32>, Error> {
    let (indexes, counts) = (bin.values("fragment.index"), bin.values("fragment.count"));
    let read = |name: &str, text: &str| {
        number(text)
            .ok_or_else(|| Error::failed(format!("a fragment's `{name}` is `{text}`, which is not a whole number")))
    };
    let (mut rows, mut expected) = (Vec::with_capacity(bin.len()), None);
    for row in 0..bin.len() {
        let index = indexes.get(row).ok_or_else(|| Error::failed("a fragment has no `fragment.index`"))?;
        rows.push((read("fragment.index", index)?, row as u32));
        if let Some(count) = counts.get(row).map(|text| read("fragment.count", text)).transpose()?
            && let Some(other) = expected.replace(count).filter(|other| *other != count)
        {
            return Err(Error::failed(format!("the fragments disagree on `fragment.count`: {other} and {count}")));
        }
    }
    rows.sort_unstable();
    rows.dedup_by_key(|(_, row)| bin.headers()[*row as usize].id);
    match expected {
        None => Err(Error::failed("no fragment has `fragment.count`")),
        Some(count) if count > MOST_FRAGMENTS => Err(Error::failed(format!(
            "`fragment.count` is {count}, and at most 2,000,000 fragments can be joined; split in two steps"
        ))),
        Some(count) if count != rows.len() as u64 => {
            Err(Error::failed(format!("`fragment.count` is {count}, but {} arrived", rows.len())))
        }
        Some(_) => Ok(rows.into_iter().map(|(_, row)| row).collect()),
    }
}
