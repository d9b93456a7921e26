//! `readField`: a chain of steps through a JSON document.

use super::{Datum, Node, Row};
use crate::Scope;
use crate::json::{self, Kind};

pub(crate) struct Field {
    pub document: String,
    pub steps: Vec<Step>,
}

pub(crate) enum Step {
    Key(String),
    /// Every element, or those in which a key has a value.
    Elements(Option<(String, String)>),
}

impl Field {
    pub(super) fn bind<'a>(&'a self, scope: &'a Scope<'a>) -> Node<'a> {
        let documents = scope.document(&self.document);
        Node::any(move |row| match documents.root(row.index) {
            Ok(root) => follow(root?, &self.steps, row),
            Err(reason) => row.fail(format_args!("the document `{}` cannot be read: {reason}", self.document)),
        })
    }
}

fn follow<'r>(mut node: json::Node<'r>, steps: &[Step], row: &Row<'r, '_>) -> Option<Datum<'r>> {
    for (index, step) in steps.iter().enumerate() {
        match step {
            Step::Key(key) => node = node.get(key)?,
            Step::Elements(_) if node.kind() != Kind::Array => return None,
            Step::Elements(filter) => {
                let is_wanted = |element: &json::Node<'r>| {
                    filter.as_ref().is_none_or(|(key, value)| {
                        element.get(key).is_some_and(|found| found.is_str(value) || found.raw() == value)
                    })
                };
                let results =
                    node.elements().filter(is_wanted).map(|element| follow(element, &steps[index + 1..], row));
                return Some(Datum::List(row.collect(results)));
            }
        }
    }
    Datum::from_json(node, row)
}
