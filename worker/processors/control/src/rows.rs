//! Sorts a batch's rows by a key that a property gives each of them.

use std::collections::HashMap;

use flumen_expression::{Bound, Scope, Template};
use flumen_model::Batch;
use flumen_processor::{Error, Verdicts};

/// The rows that share a key, in order, each with what its processor needs to know of it.
pub struct Keyed<T> {
    pub key: String,
    pub rows: Vec<(usize, T)>,
}

/// A blank key mostly comes from a missing attribute, and would make unrelated FlowFiles equal.
pub fn key<'b>(property: &str, template: &'b mut Bound<'_>, row: usize) -> Result<&'b str, Error> {
    let key = Some(template.text(row)?).filter(|key| !key.trim().is_empty());
    key.ok_or_else(|| Error::failed(format!("`{property}` comes out empty for this FlowFile")))
}

/// Rows with no key, or for which `describe` fails, get that as their verdict and are left out.
pub fn by_key<T>(
    (property, template): (&str, &Template),
    input: &Batch,
    out: &mut Verdicts,
    mut describe: impl FnMut(usize) -> Result<T, Error>,
) -> Vec<Keyed<T>> {
    let scope = Scope::new(input);
    let mut template = template.bind(&scope);
    let mut groups: Vec<Keyed<T>> = Vec::new();
    let mut positions: HashMap<String, usize> = HashMap::new();
    for row in 0..input.len() {
        match key(property, &mut template, row).and_then(|key| Ok((key, describe(row)?))) {
            Ok((key, description)) => {
                let position = positions.get(key).copied().unwrap_or_else(|| {
                    positions.insert(key.to_owned(), groups.len());
                    groups.push(Keyed { key: key.to_owned(), rows: Vec::new() });
                    groups.len() - 1
                });
                groups[position].rows.push((row, description));
            }
            Err(error) => out.error(row, &error),
        }
    }
    groups
}

pub fn keys<T>(groups: &[Keyed<T>]) -> Vec<&str> {
    groups.iter().map(|group| group.key.as_str()).collect()
}
