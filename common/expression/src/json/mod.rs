//! JSON as processors and expressions read it: strictly validated, never copied, and with every digit kept.
//!
//! [`Extractor`] takes several paths from a document in one pass. [`Document`] and [`JsonPath`] are the general way.

mod document;
mod edit;
mod extract;
mod filter;
mod path;
mod path_functions;
mod path_syntax;
mod scan;
mod text;

pub(crate) use document::Tape;
pub use document::{Document, Node};
pub(crate) use edit::Edit;
pub use extract::{Extracted, Extractor, ExtractorReader, Found};
pub use path::{Item, JsonPath};
pub(crate) use text::unicode_escape;
pub use text::write_string;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    Null,
    Boolean,
    Number,
    String,
    Array,
    Object,
}

impl Kind {
    pub fn is_scalar(self) -> bool {
        !matches!(self, Self::Array | Self::Object)
    }
}

/// Why a document could not be read.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct JsonError(Box<str>);

impl JsonError {
    pub(crate) fn new(message: impl Into<Box<str>>) -> Self {
        Self(message.into())
    }
}

#[inline]
pub(crate) fn decode(bytes: &[u8]) -> Result<&str, JsonError> {
    simdutf8::basic::from_utf8(bytes).or_else(|_| {
        let not_utf8 =
            |error: std::str::Utf8Error| format!("not valid JSON: byte {} is not UTF-8", error.valid_up_to() + 1);
        str::from_utf8(bytes).map_err(|error| JsonError::new(not_utf8(error)))
    })
}
