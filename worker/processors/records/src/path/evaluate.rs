//! Evaluates RecordPath.

use std::cmp::Ordering;

use bumpalo::Bump;
use flumen_processor::Error;

use super::syntax::{Step, Term};
use super::{Spot, Spots};
use crate::Value;

impl Term {
    pub fn select<'a>(&'a self, here: Spot<'a>, arena: &'a Bump) -> Result<Spots<'a>, Error> {
        let one = |spot| Spots::from_iter_in([spot], arena);
        let value = match self {
            Self::Text(text) => Value::Text(text),
            Self::Number(text) => Value::Number(text),
            Self::Path { is_absolute, steps } => {
                let mut start = here;
                while let Some((parent, _)) = start.parent.filter(|_| *is_absolute) {
                    start = *parent;
                }
                let mut spots = one(start);
                for step in steps {
                    for from in std::mem::replace(&mut spots, Spots::new_in(arena)).into_bump_slice() {
                        step.follow(from, &mut spots, arena)?;
                    }
                }
                return Ok(spots);
            }
            Self::Call(function, arguments, pattern) => return function.call(arguments, pattern.as_ref(), here, arena),
            Self::Compare(sides, orders) => {
                let (left, right) = (sides[0].select(here, arena)?, sides[1].value(here, arena)?);
                let is_unequal = **orders == [Ordering::Less, Ordering::Greater];
                let holds = |left: &Spot<'_>| compare(left.value, right).map_or(is_unequal, |it| orders.contains(&it));
                Value::Boolean(left.iter().any(holds))
            }
        };
        Ok(one(Spot::computed(value)))
    }

    pub fn value<'a>(&'a self, here: Spot<'a>, arena: &'a Bump) -> Result<Value<'a>, Error> {
        let present = |spot: &Spot<'a>| if spot.value.is_null() { Value::Null } else { spot.value };
        Ok(match &*self.select(here, arena)? {
            [] => Value::Null,
            [only] => present(only),
            several => Value::Array(arena.alloc_slice_fill_iter(several.iter().map(present))),
        })
    }
}

/// As numbers if either is one, and otherwise as text.
fn compare(left: Value<'_>, right: Value<'_>) -> Option<Ordering> {
    if left.is_null() && right.is_null() {
        return Some(Ordering::Equal);
    }
    let (a, b) = (left.scalar()?, right.scalar()?);
    if !matches!((left, right), (Value::Number(_), _) | (_, Value::Number(_))) {
        return Some(a.cmp(b));
    }
    match (a.parse::<i128>(), b.parse::<i128>()) {
        (Ok(a), Ok(b)) => Some(a.cmp(&b)),
        _ => a.parse::<f64>().ok()?.partial_cmp(&b.parse().ok()?),
    }
}

impl<'a> Spot<'a> {
    fn entry(&'a self, index: usize) -> Option<Self> {
        let (name, value) = match self.value {
            Value::Record(members) => members.get(index).map(|member| (member.name, member.value))?,
            Value::Array(values) => (self.name, *values.get(index)?),
            _ => return None,
        };
        Some(Self { value, name, parent: Some((self, index)) })
    }

    fn entries(&'a self) -> impl Iterator<Item = Self> {
        (0..).map_while(|index| self.entry(index))
    }

    fn child(&'a self, name: &'a str) -> Option<Self> {
        let Value::Record(members) = self.value else { return None };
        match members.iter().rposition(|member| member.name == name) {
            Some(index) => self.entry(index),
            None => Some(Self { value: Value::Absent, name, parent: Some((self, members.len())) }),
        }
    }

    fn descend(&'a self, name: Option<&str>, found: &mut Spots<'a>, arena: &'a Bump) {
        for entry in self.entries() {
            if matches!(self.value, Value::Record(_)) && name.is_none_or(|name| name == entry.name) {
                found.push(entry);
            }
            if matches!(entry.value, Value::Record(_) | Value::Array(_)) {
                arena.alloc(entry).descend(name, found, arena);
            }
        }
    }
}

impl Step {
    fn follow<'a>(&'a self, from: &'a Spot<'a>, found: &mut Spots<'a>, arena: &'a Bump) -> Result<(), Error> {
        match (self, from.value) {
            (Self::Child(name), _) => found.extend(from.child(name)),
            (Self::Keys(keys), _) => found.extend(keys.iter().filter_map(|key| from.child(key))),
            (Self::Children, Value::Record(_)) | (Self::Entries, _) => found.extend(from.entries()),
            (Self::Descendants(name), _) => from.descend(name.as_deref(), found, arena),
            (Self::Parent, _) => {
                // The parent of an element is the record that has the array.
                let mut above = std::iter::successors(from.parent, |(parent, _)| parent.parent).map(|(spot, _)| *spot);
                found.extend(above.find(|spot| matches!(spot.value, Value::Record(_))));
            }
            (Self::Elements(ranges), Value::Array(values)) => {
                let len = values.len() as i64;
                let position = |index: i64| if index < 0 { index + len } else { index };
                for &(first, last) in ranges {
                    let range = position(first).max(0)..=position(last).min(len - 1);
                    found.extend(range.filter_map(|index| from.entry(index as usize)));
                }
            }
            (Self::Filter(test), _) => {
                if test.holds(*from, arena)? {
                    found.push(*from);
                }
            }
            (Self::Children | Self::Elements(_), _) => {}
        }
        Ok(())
    }
}

impl Term {
    /// Whether a test is true of any of the values that it looks at.
    pub fn holds<'a>(&'a self, here: Spot<'a>, arena: &'a Bump) -> Result<bool, Error> {
        Ok(self.select(here, arena)?.iter().any(|spot| spot.value == Value::Boolean(true)))
    }
}
