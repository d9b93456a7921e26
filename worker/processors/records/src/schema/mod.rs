//! Schemas: the names and types of a record's fields.

pub mod access;
mod avro;
mod conform;
mod infer;

use std::collections::HashMap;
use std::sync::Arc;

pub use infer::infer;

/// The most fields of one record type that is inferred or read from a header.
pub const MAX_FIELDS: usize = 10_000;

#[derive(Clone, Debug, Default)]
pub struct Schema {
    pub name: Option<String>,
    fields: Vec<Field>,
    /// By name and by alias.
    positions: HashMap<String, usize>,
    /// The Avro notation that it was read from.
    source: Option<String>,
}

/// Any field may be null.
#[derive(Clone, Debug)]
pub struct Field {
    pub name: String,
    pub kind: Type,
    pub default: Option<serde_json::Value>,
}

#[derive(Clone, Debug)]
pub enum Type {
    Null,
    Boolean,
    Int,
    Long,
    Double,
    /// A number of any precision.
    Decimal,
    String,
    Enum(Arc<[String]>),
    /// A date, a time or a timestamp, as text or as a number.
    Temporal,
    Array(Box<Type>),
    Map(Box<Type>),
    Record(Arc<Schema>),
    Choice(Vec<Type>),
}

impl Schema {
    /// Fields of one type, with distinct names.
    pub fn uniform<'n>(names: impl IntoIterator<Item = &'n str>, kind: &Type) -> Self {
        let mut schema = Self::default();
        for name in names {
            schema.push(Field { name: name.to_owned(), kind: kind.clone(), default: None });
        }
        schema
    }

    pub fn fields(&self) -> &[Field] {
        &self.fields
    }

    /// Adds a field with a new name, and gives its position.
    pub fn push(&mut self, field: Field) -> usize {
        self.positions.insert(field.name.clone(), self.fields.len());
        self.fields.push(field);
        self.fields.len() - 1
    }

    /// The position of a field, which is found fastest if it is at `likely`.
    #[inline]
    pub fn position(&self, name: &str, likely: usize) -> Option<usize> {
        match self.fields.get(likely) {
            Some(field) if field.name == name => Some(likely),
            _ => self.positions.get(name).copied(),
        }
    }
}
