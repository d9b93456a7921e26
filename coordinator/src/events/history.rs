//! Works out what FlowFiles were like at each event, from the changes in their events and their ancestors'.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::ControlFlow;
use std::sync::Arc;

use flumen_model::trace::Traced;
use flumen_model::{Id, Name};

use super::ids::IdSet;
use super::table::{Depth, Step, Table, about, inherits, is_origin, too_wide};
use crate::Result;

const MAX_STEPS: usize = 500_000;
pub const MAX_GENERATIONS: usize = 100;
/// How far the clocks of two workers may differ.
pub const SKEW_MS: i64 = 2000;

/// A FlowFile at one moment.
#[derive(Clone, Default)]
pub struct State {
    pub attributes: Arc<BTreeMap<Name, Name>>,
    pub content: Option<Arc<Traced>>,
    /// Where it was last put.
    pub connection: Name,
    /// Whether all its events so far are known.
    pub is_complete: bool,
}

pub struct Record {
    pub step: Step,
    pub before: State,
    pub after: State,
}

impl Record {
    pub fn id(&self) -> String {
        let (place, Some(id)) = (self.step.place, self.step.id) else { return String::new() };
        let hash = Id::of(place.0.written_ms.to_be_bytes()).derive(place.0.order).derive(place.1.into());
        format!("{id}.{:08x}", hash.salt() as u32)
    }
}

/// How far back to look for a FlowFile's events.
#[derive(Clone, Copy, PartialEq)]
pub enum Reach {
    /// To where it was last made. A crash may have made it before, with the same uuid.
    Origin,
    All,
}

impl Table {
    /// Adds the events of FlowFiles.
    pub async fn add_steps(&self, steps: &mut Vec<Step>, ids: &[Id], depth: Depth, reach: Reach) -> Result<()> {
        let wanted: IdSet = ids.iter().copied().collect();
        let (mut unborn, mut earliest_ms) = (ids.iter().copied().collect::<HashSet<_>>(), i64::MAX);
        self.scan(about(&wanted), |stored| {
            if reach == Reach::Origin && unborn.is_empty() && stored.place.0.written_ms + SKEW_MS < earliest_ms {
                return Ok(ControlFlow::Break(()));
            }
            let ids = stored.ids()?;
            for step in stored.steps(&ids, &wanted.rows_in(&ids), depth)? {
                if is_origin(&step.event) && step.id.is_some_and(|id| unborn.remove(&id)) {
                    earliest_ms = earliest_ms.min(step.event.time_ms);
                }
                steps.push(step);
            }
            match steps.len() > MAX_STEPS {
                true => Err(too_wide(&format!("its FlowFiles have over {MAX_STEPS} events; ask for fewer"))),
                false => Ok(ControlFlow::Continue(())),
            }
        })
        .await
    }

    /// Adds the events of those that the FlowFiles of `steps` inherit from, and gives all of them, oldest first.
    pub async fn with_states(&self, mut steps: Vec<Step>, depth: Depth) -> Result<Vec<Record>> {
        let mut known: IdSet = steps.iter().filter_map(|step| step.id).collect();
        for _ in 0..MAX_GENERATIONS {
            let parents = steps.iter().filter(|step| inherits(&step.event)).flat_map(|step| &step.parents);
            let unknown: Vec<Id> = parents.copied().filter(|&parent| known.insert(parent)).collect();
            if unknown.is_empty() {
                break;
            }
            self.add_steps(&mut steps, &unknown, depth, Reach::Origin).await?;
        }
        Ok(tokio::task::block_in_place(|| fold(steps)))
    }

    /// The given steps with their states, in the same order.
    pub async fn explain(&self, found: Vec<Step>, depth: Depth) -> Result<Vec<Record>> {
        let (ids, mut steps): (Vec<Id>, _) = (found.iter().filter_map(|step| step.id).collect(), Vec::new());
        if !ids.is_empty() {
            self.add_steps(&mut steps, &ids, depth, Reach::Origin).await?;
        }
        let seen: HashSet<_> = steps.iter().map(|step| step.place).collect();
        let places: Vec<_> = found.iter().map(|step| step.place).collect();
        steps.extend(found.into_iter().filter(|step| !seen.contains(&step.place)));
        let records = self.with_states(steps, depth).await?;
        let mut by_place: HashMap<_, _> = records.into_iter().map(|record| (record.step.place, record)).collect();
        Ok(places.iter().filter_map(|place| by_place.remove(place)).collect())
    }
}

fn fold(mut steps: Vec<Step>) -> Vec<Record> {
    steps.sort_by_key(|step| (step.event.time_ms, step.place));
    let (mut records, mut latest) = (Vec::<Record>::with_capacity(steps.len()), HashMap::<Id, usize>::new());
    for mut step in steps {
        let last_of = |id: Option<&Id>| Some(&records[*latest.get(id?)?]);
        let before = if inherits(&step.event) {
            // A processor's children inherit from its input, whatever it did to that in the same execution.
            let is_same_execution = |parent: &Step| {
                !step.event.relationship.is_empty()
                    && (parent.place.0, &parent.event.component) == (step.place.0, &step.event.component)
                    && !is_origin(&parent.event)
            };
            let state =
                |last: &Record| if is_same_execution(&last.step) { last.before.clone() } else { last.after.clone() };
            last_of(step.parents.first()).map(state).unwrap_or_default()
        } else if is_origin(&step.event) || step.id.is_none() {
            State { is_complete: true, ..State::default() }
        } else {
            last_of(step.id.as_ref()).map(|last| last.after.clone()).unwrap_or_default()
        };
        let mut after = before.clone();
        for (name, value) in std::mem::take(&mut step.set) {
            let attributes = Arc::make_mut(&mut after.attributes);
            match value {
                Some(value) => attributes.insert(name, value),
                None => attributes.remove(&name),
            };
        }
        after.content = step.content.take().map(Arc::new).or(after.content);
        if !step.event.connection.is_empty() || is_origin(&step.event) {
            after.connection = Name::from(&*step.event.connection);
        }
        latest.extend(step.id.map(|id| (id, records.len())));
        records.push(Record { step, before, after });
    }
    records
}
