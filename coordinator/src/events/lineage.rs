//! Follows a FlowFile to those that it came from, and to those that came of it.

use std::ops::ControlFlow;

use flumen_model::Id;

use super::history::{MAX_GENERATIONS, Reach, Record};
use super::ids::IdSet;
use super::table::{Depth, Table, about};
use crate::Result;

impl Table {
    /// The events, oldest first, and whether there are more than `limit` ancestors or descendants.
    pub async fn lineage(&self, id: Id, limit: usize) -> Result<(Vec<Record>, bool)> {
        let depth = Depth { parents: (limit + 1).max(Depth::USUAL.parents), content: false };
        let (mut family, mut steps, mut is_cut) = (IdSet::from_iter([id]), Vec::new(), false);
        let (mut generation, mut room) = (vec![id], limit);
        for _ in 0..MAX_GENERATIONS {
            let start = steps.len();
            self.add_steps(&mut steps, &generation, depth, Reach::All).await?;
            let parents = steps[start..].iter().flat_map(|step| step.parents.iter().copied());
            generation = admit(parents, &mut family, &mut room, &mut is_cut);
            if generation.is_empty() {
                break;
            }
        }
        is_cut |= !generation.is_empty();
        let (mut generation, mut room, mut descendants) = (vec![id], limit, Vec::new());
        for _ in 0..MAX_GENERATIONS {
            let (parents, mut has_more) = (IdSet::from_iter(std::mem::take(&mut generation)), false);
            self.scan(about(&parents), |stored| {
                generation.extend(admit(stored.children_of(&parents)?, &mut family, &mut room, &mut has_more));
                Ok(if has_more { ControlFlow::Break(()) } else { ControlFlow::Continue(()) })
            })
            .await?;
            is_cut |= has_more;
            descendants.extend(&generation);
            if generation.is_empty() {
                break;
            }
        }
        is_cut |= !generation.is_empty();
        if !descendants.is_empty() {
            self.add_steps(&mut steps, &descendants, Depth::USUAL, Reach::All).await?;
        }
        let mut records = self.with_states(steps, Depth::USUAL).await?;
        records.retain(|record| record.step.id.is_some_and(|id| family.contains(id)));
        Ok((records, is_cut))
    }
}

/// Adds new members to the family while there is room, and gives them.
fn admit(ids: impl IntoIterator<Item = Id>, family: &mut IdSet, room: &mut usize, is_cut: &mut bool) -> Vec<Id> {
    let mut admitted = Vec::new();
    for id in ids {
        if *room == 0 && !family.contains(id) {
            *is_cut = true;
            break;
        }
        if family.insert(id) {
            *room -= 1;
            admitted.push(id);
        }
    }
    admitted
}
