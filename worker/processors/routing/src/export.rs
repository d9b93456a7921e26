//! What the processors that write attributes out as text share.

use flumen_expression::JavaRegex;
use flumen_model::{Batch, Values};
use flumen_processor::Error;
use indexmap::IndexMap;

/// The attributes that NiFi gives a meaning of its own, in its order.
pub const CORE: [&str; 8] =
    ["path", "absolute.path", "filename", "uuid", "priority", "mime.type", "discard.reason", "alternate.identifier"];

flumen_processor::choices! {
    pub enum Destination {
        /// Into an attribute.
        Attribute = "flowfile-attribute",
        /// In place of the content.
        Content = "flowfile-content",
    }
}

/// An attribute to write.
pub struct Field<'a> {
    pub values: Values<'a>,
    /// Whether it was asked for by name, and so is written even when it is absent.
    pub is_listed: bool,
}

/// The listed attributes in their order, then those that match by name; all of them if neither is given.
pub fn choose<'a>(
    input: &'a Batch,
    listed: &[String],
    regex: Option<&JavaRegex>,
) -> Result<IndexMap<String, Field<'a>>, Error> {
    let field = |name: &str, is_listed| Field { values: input.values(name), is_listed };
    let mut fields: IndexMap<_, _> = listed.iter().map(|name| (name.clone(), field(name, true))).collect();
    for name in input.columns().map(|(name, _)| &**name).chain(["uuid"]) {
        if regex.map_or(Ok(listed.is_empty()), |regex| regex.matches(name))? {
            fields.entry(name.to_owned()).or_insert_with(|| field(name, false));
        }
    }
    Ok(fields)
}
