//! Headers as attributes.

use hyper::HeaderMap;
use hyper::header::HeaderName;

/// All of a header's values, as one text.
pub fn joined(headers: &HeaderMap, name: &HeaderName) -> String {
    Vec::from_iter(headers.get_all(name).iter().map(|value| String::from_utf8_lossy(value.as_bytes()))).join(", ")
}
