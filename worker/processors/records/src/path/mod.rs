//! RecordPath, the language that selects and computes values in a record.

mod evaluate;
mod functions;
mod replace;
mod syntax;

use std::sync::Arc;

use bumpalo::Bump;
use flumen_processor::{Error, FromText};

use crate::{Record, Value};
pub use replace::replace;

#[derive(Clone)]
pub struct RecordPath(Arc<syntax::Term>);

impl FromText for RecordPath {
    fn from_text(text: &str) -> Result<Self, String> {
        syntax::parse(text).map(Arc::new).map(Self).map_err(|reason| format!("`{text}` is not a RecordPath: {reason}"))
    }
}

/// A value, and where in its record it is.
#[derive(Clone, Copy)]
pub struct Spot<'a> {
    pub value: Value<'a>,
    /// An array's elements have its name.
    pub name: &'a str,
    /// What holds it, and its position there, which is past the end for a field that the record lacks.
    parent: Option<(&'a Spot<'a>, usize)>,
}

pub type Spots<'a> = bumpalo::collections::Vec<'a, Spot<'a>>;

impl<'a> Spot<'a> {
    pub fn root(record: Record<'a>) -> Self {
        Self::computed(Value::Record(record))
    }

    fn computed(value: Value<'a>) -> Self {
        Self { value, name: "", parent: None }
    }
}

impl RecordPath {
    /// Whether it selects places in the record, as opposed to computing a value.
    pub fn is_place(&self) -> bool {
        matches!(*self.0, syntax::Term::Path { .. })
    }

    /// What it selects. A relative path starts at `here`.
    pub fn select<'a>(&'a self, here: Spot<'a>, arena: &'a Bump) -> Result<Spots<'a>, Error> {
        self.0.select(here, arena)
    }

    /// Null if it selects nothing, and an array if it selects several values.
    pub fn value<'a>(&'a self, here: Spot<'a>, arena: &'a Bump) -> Result<Value<'a>, Error> {
        self.0.value(here, arena)
    }
}
