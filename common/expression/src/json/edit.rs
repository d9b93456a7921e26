//! Writes a document out with a change at each place that a path matches.

use std::collections::HashSet;

use super::document::write_list;
use super::{Item, JsonError, JsonPath, Kind, Node, write_string};
use crate::limits;

/// A change. Its values are JSON text.
#[derive(Clone, Copy)]
pub(crate) enum Edit<'v> {
    Delete,
    Set(&'v str),
    /// Adds an element to an array.
    Add(&'v str),
    /// Adds or replaces a key of an object.
    Put(&'v str, &'v str),
}

impl Edit<'_> {
    /// Appends the changed document, or nothing if the change makes no sense for what the path matches.
    pub fn apply(self, path: &JsonPath, root: Node<'_>, out: &mut String) -> Result<(), JsonError> {
        let mut targets = Vec::new();
        if let Some(item) = path.read(root)? {
            collect(item, &mut targets);
        }
        let fits = |kind| targets.iter().all(|target| target.kind() == kind || target.kind() == Kind::Null);
        let (is_possible, added_bytes) = match self {
            Self::Delete => (!path.segments().is_empty(), 0),
            Self::Set(value) => (!path.segments().is_empty(), value.len()),
            Self::Add(value) => (fits(Kind::Array), value.len()),
            Self::Put(key, value) => (fits(Kind::Object) && !targets.is_empty(), key.len() + value.len()),
        };
        if targets.len().saturating_mul(added_bytes) > limits::TEXT_BYTES {
            return Err(JsonError::new(format!("the document would grow by over {} MiB", limits::TEXT_BYTES >> 20)));
        }
        if is_possible {
            self.write(root, &targets.iter().map(|target| target.position()).collect(), out);
        }
        Ok(())
    }

    fn write(self, node: Node<'_>, targets: &HashSet<u32>, out: &mut String) {
        let here = targets.contains(&node.position()).then_some(self);
        let is_kept = |child: &Node<'_>| !(matches!(self, Self::Delete) && targets.contains(&child.position()));
        match (here, node.kind()) {
            (Some(Self::Set(value)), _) => out.push_str(value),
            (_, Kind::Array) => {
                let added = if let Some(Self::Add(value)) = here { Some(Err(value)) } else { None };
                let elements = node.elements().filter(is_kept).map(Ok).chain(added);
                write_list(out, ['[', ']'], elements, |element, out| self.write_either(element, targets, out));
            }
            (_, Kind::Object) => {
                let put = if let Some(Self::Put(key, value)) = here { Some((key, value)) } else { None };
                let members = node.members().filter(|(_, value)| is_kept(value)).map(|(key, value)| match put {
                    Some((name, new)) if key.is_str(name) => (key.text(), Err(new)),
                    _ => (key.text(), Ok(value)),
                });
                let added = put.filter(|(key, _)| node.get(key).is_none()).map(|(key, value)| (key.into(), Err(value)));
                write_list(out, ['{', '}'], members.chain(added), |(key, value), out| {
                    write_string(&key, out);
                    out.push(':');
                    self.write_either(value, targets, out);
                });
            }
            _ => node.write_json(out),
        }
    }

    /// Writes a value of the document, or a new one.
    fn write_either(self, value: Result<Node<'_>, &str>, targets: &HashSet<u32>, out: &mut String) {
        match value {
            Ok(node) => self.write(node, targets, out),
            Err(new) => out.push_str(new),
        }
    }
}

fn collect<'d>(item: Item<'d>, targets: &mut Vec<Node<'d>>) {
    match item {
        Item::Node(node) => targets.push(node),
        Item::List(items) => items.into_iter().for_each(|item| collect(item, targets)),
        Item::Object(members) => targets.extend(members.into_iter().map(|(_, value)| value)),
        Item::Number(_) | Item::Text(_) | Item::Null => {}
    }
}
