//! XML as a stream of events, as a tree, and through XPath. Nothing outside the content is ever fetched.

mod entities;
pub mod events;
pub mod tree;
pub mod xpath;

/// Appends text so that a parser reads the same text back.
pub fn write_escaped(text: &str, in_attribute: bool, out: &mut Vec<u8>) {
    let mut done = 0;
    for (at, byte) in text.bytes().enumerate() {
        let escape = match byte {
            b'<' => "&lt;",
            b'>' => "&gt;",
            b'&' => "&amp;",
            b'\'' => "&apos;",
            b'"' => "&quot;",
            b'\r' => "&#13;",
            b'\n' if in_attribute => "&#10;",
            b'\t' if in_attribute => "&#9;",
            _ => continue,
        };
        out.extend_from_slice(&text.as_bytes()[done..at]);
        out.extend_from_slice(escape.as_bytes());
        done = at + 1;
    }
    out.extend_from_slice(&text.as_bytes()[done..]);
}

pub fn write_attribute(name: &str, value: &str, out: &mut Vec<u8>) {
    [" ", name, "=\""].iter().for_each(|text| out.extend_from_slice(text.as_bytes()));
    write_escaped(value, true, out);
    out.push(b'"');
}

pub const DECLARATION: &[u8] = br#"<?xml version="1.0" encoding="UTF-8"?>"#;

/// Whether an attribute of this name declares a namespace.
pub fn is_declaration(name: &str) -> bool {
    name == "xmlns" || name.starts_with("xmlns:")
}
