//! Reading a property's value for each FlowFile.

use flumen_processor::Error;

pub fn whole_number(property: &str, text: &str) -> Result<i64, Error> {
    text.trim().parse().map_err(|_| Error::failed(format!("`{property}` is `{text}`, which is not a whole number")))
}
