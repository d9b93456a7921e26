//! Reads a flow's stored events, each of which is about many FlowFiles, and picks out single ones.

use std::io;
use std::ops::ControlFlow;
use std::sync::Arc;

use flumen_backend::{Backend, PageFilter, PageKey};
use flumen_model::trace::{self, Traced};
use flumen_model::{Id, Name, wire};
use flumen_storage::{Event, EventPage, EventType, check_version};
use futures::TryStreamExt;
use prost::Message as _;
use tokio::task::block_in_place;

use super::ids::IdSet;
use crate::{Result, unavailable};

#[derive(Clone)]
pub struct Table {
    pub backend: Arc<dyn Backend>,
    pub flow: String,
}

/// Where a FlowFile's event is stored: its page, stored event and row.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place(pub PageKey, pub u32, pub u32);

/// A stored event, decoded.
pub struct Stored {
    pub place: Place,
    pub event: Event,
}

/// One row of a stored event.
pub struct Step {
    pub place: Place,
    /// `None` for executions and errors.
    pub id: Option<Id>,
    /// Without its columns.
    pub event: Arc<Event>,
    /// `None` removes the attribute.
    pub set: Vec<(Name, Option<Name>)>,
    /// The first of them.
    pub parents: Vec<Id>,
    pub parent_count: usize,
    pub content: Option<Traced>,
}

/// How much of each step to keep.
#[derive(Clone, Copy)]
pub struct Depth {
    pub parents: usize,
    pub content: bool,
}

impl Depth {
    pub const USUAL: Self = Self { parents: 100, content: false };
    pub const WITH_CONTENT: Self = Self { content: true, ..Self::USUAL };
}

/// Whether the FlowFile starts with its parent's attributes and content.
pub fn inherits(event: &Event) -> bool {
    matches!(event.r#type(), EventType::Forked | EventType::Cloned)
}

/// Whether it is a FlowFile's first event.
pub fn is_origin(event: &Event) -> bool {
    inherits(event) || matches!(event.r#type(), EventType::Created | EventType::Joined | EventType::Replayed)
}

impl Table {
    /// Visits the events of the pages that pass the filter, last written first.
    pub async fn scan(
        &self,
        filter: PageFilter,
        mut visit: impl FnMut(Stored) -> io::Result<ControlFlow<()>> + Send,
    ) -> Result<()> {
        let mut pages = self.backend.event_pages(&self.flow, filter);
        while let Some(page) = pages.try_next().await.map_err(unavailable)? {
            let visit_page = || {
                let decoded = EventPage::decode(page.body)?;
                check_version(decoded.format_version)?;
                for (index, event) in decoded.events.into_iter().enumerate().rev() {
                    if visit(Stored { place: Place(page.key, index as u32, 0), event: Event::decode(event)? })?
                        .is_break()
                    {
                        return Ok(true);
                    }
                }
                io::Result::Ok(false)
            };
            match block_in_place(visit_page) {
                Ok(true) => break,
                Ok(false) => {}
                Err(error) if error.kind() == io::ErrorKind::QuotaExceeded => {
                    return Err(tonic::Status::resource_exhausted(error.to_string()));
                }
                Err(error) => return Err(unavailable(error)),
            }
        }
        Ok(())
    }
}

pub fn too_wide(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::QuotaExceeded, format!("the search is too wide: {what}"))
}

pub fn about(ids: &IdSet) -> PageFilter {
    PageFilter { blocks: Some(ids.blocks()), ..PageFilter::default() }
}

impl Stored {
    pub fn ids(&self) -> io::Result<Vec<Id>> {
        self.event.ids.as_ref().map_or(Ok(Vec::new()), wire::decode_ids)
    }

    /// The parents, and where each one's rows end. There are no ends if all rows have all parents.
    fn families(&self) -> io::Result<(Vec<Id>, Vec<usize>)> {
        let parents = self.event.parents.as_ref().map_or(Ok(Vec::new()), wire::decode_ids)?;
        let counts = self.event.children_per_parent.as_ref().map_or(Ok(Vec::new()), wire::decode_runs)?;
        let running_end = |end: &mut usize, count: i64| {
            *end += count as usize;
            Some(*end)
        };
        Ok((parents, counts.into_iter().scan(0, running_end).collect()))
    }

    /// The FlowFiles that it made from any of `wanted`.
    pub fn children_of(&self, wanted: &IdSet) -> io::Result<Vec<Id>> {
        let (parents, ends) = self.families()?;
        let found = wanted.rows_in(&parents);
        let ids = if found.is_empty() { Vec::new() } else { self.ids()? };
        if ends.is_empty() {
            return Ok(ids);
        }
        let family =
            |index: usize| ids.get(index.checked_sub(1).map_or(Some(0), |i| ends.get(i).copied())?..*ends.get(index)?);
        Ok(found.into_iter().filter_map(|index| family(index as usize)).flatten().copied().collect())
    }

    /// `rows` must ascend. An event with no FlowFiles has the one row 0.
    pub fn steps(mut self, ids: &[Id], rows: &[u32], depth: Depth) -> io::Result<Vec<Step>> {
        if rows.is_empty() {
            return Ok(Vec::new());
        }
        let (parents, ends) = self.families()?;
        let contents = self.event.content.take().map(|content| trace::decode(&content, rows, depth.content));
        let mut contents = contents.transpose()?.into_iter().flatten();
        let mut columns = Vec::new();
        for attribute in std::mem::take(&mut self.event.attributes) {
            columns.push((Name::from(attribute.name), wire::decode_column(attribute.values, ids.len())?));
        }
        let event = Arc::new(Event { ids: None, parents: None, children_per_parent: None, ..self.event });
        let step = |&row: &u32| {
            let family = ends.partition_point(|&end| end <= row as usize);
            let own = if ends.is_empty() { &parents[..] } else { parents.get(family..=family).unwrap_or_default() };
            let set = columns.iter().map(|(name, column)| (name.clone(), column.get(row as usize).map(Name::from)));
            Step {
                place: Place(self.place.0, self.place.1, row),
                id: ids.get(row as usize).copied(),
                set: set.chain(event.removed_attributes.iter().map(|name| (Name::from(&**name), None))).collect(),
                event: event.clone(),
                parents: own.iter().copied().take(depth.parents).collect(),
                parent_count: own.len(),
                content: contents.next(),
            }
        };
        Ok(rows.iter().map(step).collect())
    }
}
