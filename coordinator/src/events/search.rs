//! Finds the newest events that meet some conditions.

use std::collections::BTreeMap;
use std::ops::{ControlFlow, Range};

use flumen_backend::PageFilter;
use flumen_model::{Id, wire};
use flumen_storage::{Event, EventType};

use super::history::{MAX_GENERATIONS, Record};
use super::ids::IdSet;
use super::table::{Depth, Place, Step, Table, about, inherits, too_wide};
use crate::Result;

/// About 50 MB for a set. Siblings share entries, 64 to each.
const MAX_ENTRIES: usize = 900_000;

#[derive(Default)]
pub struct Search {
    pub component: String,
    /// The connection that the FlowFiles entered.
    pub connection: String,
    pub uuid: Option<Id>,
    pub attributes: BTreeMap<String, String>,
    pub types: Vec<i32>,
    pub time_ms: Range<i64>,
}

impl Search {
    fn admits(&self, event: &Event) -> bool {
        let below = event.component.strip_prefix(&self.component);
        self.time_ms.contains(&event.time_ms)
            && (self.component.is_empty() || below.is_some_and(|rest| rest.is_empty() || rest.starts_with('/')))
            && (self.connection.is_empty() || event.connection == self.connection)
            && match self.types.is_empty() {
                true => event.r#type() != EventType::Executed,
                false => self.types.contains(&event.r#type),
            }
    }
}

impl Table {
    /// Up to `count` events stored before `before`, last first, and whether there may be more.
    pub async fn search(
        &self,
        search: &Search,
        mut before: Option<Place>,
        count: usize,
    ) -> Result<(Vec<Record>, bool)> {
        let mut among: Vec<IdSet> = search.uuid.map(|id| IdSet::from_iter([id])).into_iter().collect();
        for (name, value) in search.attributes.iter().filter(|_| search.uuid.is_none()) {
            among.push(self.ever_having(name, value, search.time_ms.end).await?);
        }
        let has_attributes = |record: &Record| {
            let has = |name: &str| record.after.attributes.get(name).map(|value| &**value);
            search.attributes.iter().all(|(name, value)| has(name) == Some(value))
        };
        let (mut records, wanted) =
            (Vec::new(), if search.attributes.is_empty() { count + 1 } else { count.max(2000) });
        loop {
            let steps = self.candidates(search, &among, before, wanted).await?;
            let is_last = steps.len() < wanted;
            before = steps.last().map(|step| step.place);
            records.extend(self.explain(steps, Depth::USUAL).await?.into_iter().filter(has_attributes));
            if is_last || records.len() > count {
                let has_more = records.len() > count;
                records.truncate(count);
                return Ok((records, has_more));
            }
        }
    }

    /// Steps that meet all conditions but those on attributes, and whose FlowFiles are in each of `among`.
    pub async fn candidates(
        &self,
        search: &Search,
        among: &[IdSet],
        before: Option<Place>,
        count: usize,
    ) -> Result<Vec<Step>> {
        let all = among.iter().min_by_key(|set| set.entries()).map_or_else(PageFilter::default, about);
        let last = before.map_or(all.last, |place| place.0);
        let filter = PageFilter { since_ms: search.time_ms.start, until_ms: search.time_ms.end, last, ..all };
        let mut steps = Vec::new();
        self.scan(filter, |stored| {
            if search.admits(&stored.event) {
                let (ids, Place(page, index, _)) = (stored.ids()?, stored.place);
                let mut rows =
                    among.first().map_or_else(|| (0..ids.len().max(1) as u32).collect(), |set| set.rows_in(&ids));
                rows.retain(|&row| {
                    before.is_none_or(|before| Place(page, index, row) < before)
                        && among.iter().skip(1).all(|set| set.contains(ids[row as usize]))
                });
                let newest = &rows[rows.len().saturating_sub(count - steps.len())..];
                steps.extend(stored.steps(&ids, newest, Depth::USUAL)?.into_iter().rev());
            }
            Ok(if steps.len() < count { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })
        .await?;
        Ok(steps)
    }

    /// The FlowFiles that were given an attribute's value, and all that may have inherited it.
    async fn ever_having(&self, name: &str, value: &str, until_ms: i64) -> Result<IdSet> {
        let go_on = |set: &IdSet| match set.entries() > MAX_ENTRIES {
            true => Err(too_wide("too many FlowFiles have that attribute; give a rarer one, or a uuid")),
            false => Ok(ControlFlow::Continue(())),
        };
        let mut found = IdSet::default();
        self.scan(PageFilter { until_ms, ..PageFilter::default() }, |mut stored| {
            if let Some(attribute) = stored.event.attributes.iter_mut().find(|attribute| attribute.name == name) {
                let (values, ids) = (attribute.values.take(), stored.ids()?);
                let column = wire::decode_column(values, ids.len())?;
                let values = column.values();
                for (_, &id) in ids.iter().enumerate().filter(|(row, _)| values.get(*row) == Some(value)) {
                    found.insert(id);
                }
            }
            go_on(&found)
        })
        .await?;
        let mut parents = found.clone();
        for _ in 0..MAX_GENERATIONS {
            if parents.is_empty() {
                break;
            }
            let mut children = IdSet::default();
            self.scan(PageFilter { until_ms, ..about(&parents) }, |stored| {
                if inherits(&stored.event) && stored.event.attributes.iter().all(|attribute| attribute.name != name) {
                    for child in stored.children_of(&parents)?.into_iter().filter(|&child| found.insert(child)) {
                        children.insert(child);
                    }
                }
                go_on(&found)
            })
            .await?;
            parents = children;
        }
        Ok(found)
    }
}
