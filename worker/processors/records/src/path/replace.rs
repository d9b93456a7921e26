//! Makes a record with new values at some of its spots. Only what holds a change is copied.

use bumpalo::Bump;
use bumpalo::collections::Vec as BumpVec;
use flumen_processor::Error;

use super::Spot;
use crate::{Member, Record, Value};

struct Change<'a> {
    /// Positions, from the root down.
    way: &'a [usize],
    spot: Spot<'a>,
}

/// `spots` were selected from `record`, and hold their new values. A change overrides those inside it.
pub fn replace<'a>(record: Record<'a>, spots: &[Spot<'a>], arena: &'a Bump) -> Result<Record<'a>, Error> {
    let changes = arena.alloc_slice_fill_iter(spots.iter().map(|&spot| {
        let above = std::iter::successors(spot.parent, |(parent, _)| parent.parent);
        let mut way = BumpVec::from_iter_in(above.map(|(_, index)| index), arena);
        way.reverse();
        Change { way: way.into_bump_slice(), spot }
    }));
    changes.sort_by_key(|change| change.way);
    match rebuild(Value::Record(record), changes, 0, arena) {
        Value::Record(record) => Ok(record),
        _ => Err(Error::failed("only a record can replace the whole record")),
    }
}

fn rebuild<'a>(value: Value<'a>, changes: &[Change<'a>], depth: usize, arena: &'a Bump) -> Value<'a> {
    let groups = changes.chunk_by(|a, b| a.way[depth] == b.way[depth]);
    match (changes.first(), value) {
        (Some(change), _) if change.way.len() == depth => change.spot.value,
        (Some(_), Value::Array(values)) => {
            let values = arena.alloc_slice_copy(values);
            for group in groups {
                let value = &mut values[group[0].way[depth]];
                *value = rebuild(*value, group, depth + 1, arena);
            }
            Value::Array(values)
        }
        (Some(_), Value::Record(old)) => {
            let mut members = BumpVec::with_capacity_in(old.len() + 1, arena);
            members.extend_from_slice_copy(old);
            for group in groups {
                let index = group[0].way[depth];
                if let Some(member) = old.get(index) {
                    members[index].value = rebuild(member.value, group, depth + 1, arena);
                    continue;
                }
                for Change { spot, .. } in group {
                    if members[old.len()..].iter().all(|member| member.name != spot.name) {
                        members.push(Member { name: spot.name, value: spot.value });
                    }
                }
            }
            Value::Record(members.into_bump_slice())
        }
        _ => value,
    }
}
