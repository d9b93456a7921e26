//! The crate's tests, in one binary.

mod api;
mod calls;
mod fuzz;
mod json;
mod limits;
mod nifi_cases;
mod patterns;
mod reference;

use flumen_expression::{Parameters, Template};
use flumen_model::{Batch, BatchBuilder};

/// One FlowFile for each list of attributes.
fn batch(rows: &[&[(&str, &str)]]) -> Batch {
    let mut builder = BatchBuilder::default();
    for attributes in rows {
        builder.push_bytes(b"content");
        attributes.iter().for_each(|(name, value)| _ = builder.set(name, value));
    }
    builder.finish()
}

/// A property's value for one FlowFile, or the message of either kind of error.
fn evaluate(text: &str, attributes: &[(&str, &str)]) -> Result<String, String> {
    let template = Template::compile(text, &Parameters::default()).map_err(|error| error.to_string())?;
    template.evaluate(batch(&[attributes]).flowfile(0)).map_err(|error| error.to_string())
}
