//! A gatherer's open groups, and which of them are due. It does no I/O and reads no clock.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Instant;

use flumen_model::Batch;

use crate::{Context, Due, Gatherer, Tally, Urge};

/// FlowFiles of one group that arrived together. The tag is the holder's note of where they are kept.
#[derive(Clone)]
pub struct Part<T> {
    pub batch: Batch,
    pub arrived: Instant,
    pub tag: T,
}

/// FlowFiles that are due together, in their order of arrival.
pub type Bin<T> = Vec<Part<T>>;

struct Group<T> {
    key: Option<String>,
    parts: Vec<Part<T>>,
    tally: Box<dyn Tally>,
    timer: Option<Instant>,
}

pub struct Groups<T> {
    gatherer: Arc<dyn Gatherer>,
    /// By a number that rises with each group that is opened.
    groups: BTreeMap<u64, Group<T>>,
    numbers: HashMap<Option<String>, u64>,
    next_number: u64,
    timers: BTreeSet<(Instant, u64)>,
    /// The groups to ask, because they changed or their time has come.
    unasked: BTreeSet<u64>,
    rows: usize,
    /// It holds too much, and the oldest group would not make room.
    is_stuck: bool,
}

impl<T: Clone> Groups<T> {
    /// Holding this many FlowFiles takes about 100 MB.
    const MAX_ROWS: usize = 1_000_000;
    const MAX_GROUPS: usize = 50_000;

    pub fn new(gatherer: Arc<dyn Gatherer>) -> Self {
        let (groups, numbers, timers, unasked) = Default::default();
        Self { gatherer, groups, numbers, next_number: 0, timers, unasked, rows: 0, is_stuck: false }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    /// Whether FlowFiles for this group should wait outside. Those for an open group never need to.
    pub fn refuses(&self, key: &Option<String>) -> bool {
        self.is_stuck && !self.numbers.contains_key(key)
    }

    pub fn add(&mut self, key: Option<String>, part: Part<T>) {
        let number = *self.numbers.entry(key).or_insert_with_key(|key| {
            let group =
                Group { key: key.clone(), parts: Vec::new(), tally: self.gatherer.tally(key.as_deref()), timer: None };
            self.next_number += 1;
            self.groups.insert(self.next_number, group);
            self.next_number
        });
        let group = self.groups.get_mut(&number).expect("every number has a group");
        group.tally.add(&part.batch);
        self.rows += part.batch.len();
        group.parts.push(part);
        self.unasked.insert(number);
    }

    /// Each group's parts, the oldest group first.
    pub fn parts_mut(&mut self) -> impl Iterator<Item = &mut Vec<Part<T>>> {
        self.groups.values_mut().map(|group| &mut group.parts)
    }

    /// When a group may become due with no more arrivals.
    pub fn next_timer(&self) -> Option<Instant> {
        self.timers.first().map(|(time, _)| *time)
    }

    /// Removes the bins that are due. Call it again after gathering them, until it gives none.
    pub fn take_due(&mut self, now: Instant, drain: bool, cx: &Context) -> Vec<Bin<T>> {
        self.unasked.extend(self.timers.iter().take_while(|(time, _)| *time <= now).map(|(_, number)| number));
        if drain {
            self.unasked.extend(self.groups.keys());
        }
        let mut bins = Vec::new();
        for number in std::mem::take(&mut self.unasked) {
            bins.extend(self.ask(number, now, if drain { Urge::Drain } else { Urge::None }, cx));
        }
        let max_groups = self.gatherer.max_groups().min(Self::MAX_GROUPS);
        self.is_stuck = false;
        while (self.groups.len() > max_groups || self.rows > Self::MAX_ROWS)
            && let Some(&oldest) = self.groups.keys().next()
        {
            let made = self.ask(oldest, now, Urge::MakeRoom, cx);
            if made.is_empty() {
                self.is_stuck = self.rows > Self::MAX_ROWS || self.groups.len() > Self::MAX_GROUPS;
                break;
            }
            bins.extend(made);
        }
        bins
    }

    fn ask(&mut self, number: u64, now: Instant, urge: Urge, cx: &Context) -> Vec<Bin<T>> {
        let Some(group) = self.groups.get_mut(&number) else { return Vec::new() };
        if let Some(timer) = group.timer.take() {
            self.timers.remove(&(timer, number));
        }
        let opened = group.parts[0].arrived;
        match group.tally.due(now.saturating_duration_since(opened), urge, cx) {
            Due::Never => Vec::new(),
            Due::At(age) => {
                group.timer = opened.checked_add(age);
                self.timers.extend(group.timer.map(|timer| (timer, number)));
                Vec::new()
            }
            Due::Bins(members) => {
                let (bins, rest) = divide(&group.parts, &members);
                self.rows -= bins.iter().flatten().map(|part| part.batch.len()).sum::<usize>();
                if rest.is_empty() {
                    self.numbers.remove(&group.key);
                    self.groups.remove(&number);
                } else {
                    group.tally = self.gatherer.tally(group.key.as_deref());
                    rest.iter().for_each(|part| group.tally.add(&part.batch));
                    group.parts = rest;
                    self.unasked.insert(number);
                }
                bins
            }
        }
    }
}

/// The bins with the given members, and the parts that are left.
fn divide<T: Clone>(parts: &[Part<T>], bins: &[Vec<u32>]) -> (Vec<Bin<T>>, Vec<Part<T>>) {
    let mut starts = vec![0];
    parts.iter().for_each(|part| starts.push(starts[starts.len() - 1] + part.batch.len() as u32));
    let pick = |mut members: &[u32]| {
        let mut picked = Vec::new();
        while let Some(&first) = members.first() {
            let index = starts.partition_point(|&start| start <= first) - 1;
            let (inside, rest) = members.split_at(members.partition_point(|&member| member < starts[index + 1]));
            let rows: Vec<u32> = inside.iter().map(|member| member - starts[index]).collect();
            let Part { batch, arrived, tag } = &parts[index];
            picked.push(Part { batch: batch.select(&rows), arrived: *arrived, tag: tag.clone() });
            members = rest;
        }
        picked
    };
    let mut taken = vec![false; starts[parts.len()] as usize];
    bins.iter().flatten().for_each(|&member| taken[member as usize] = true);
    let rest: Vec<u32> = (0..taken.len() as u32).filter(|&member| !taken[member as usize]).collect();
    (bins.iter().filter(|bin| !bin.is_empty()).map(|bin| pick(bin)).collect(), pick(&rest))
}
