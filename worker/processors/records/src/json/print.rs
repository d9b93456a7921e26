//! Values as JSON text, laid out as NiFi does it.

use std::io::Write;

use crate::{Record, Value};

#[derive(Clone, Copy, Default)]
pub struct Printer {
    pub is_pretty: bool,
    pub skips_absent: bool,
    pub skips_null: bool,
    /// Whether characters beyond U+FFFF are written as two escapes.
    pub escapes_pairs: bool,
}

pub fn to_string(value: Value<'_>) -> String {
    let mut out = Vec::new();
    Printer { skips_absent: true, ..Printer::default() }.value(value, 0, &mut out);
    String::from_utf8_lossy(&out).into_owned()
}

impl Printer {
    pub fn record(self, record: Record<'_>, depth: usize, out: &mut Vec<u8>) {
        out.push(b'{');
        let start = out.len();
        for member in record {
            match member.value {
                Value::Absent if self.skips_absent => continue,
                Value::Null if self.skips_null => continue,
                _ => {}
            }
            if out.len() > start {
                out.push(b',');
            }
            if self.is_pretty {
                new_line(depth + 1, out);
                self.string(member.name, out);
                out.extend_from_slice(b" : ");
            } else {
                self.string(member.name, out);
                out.push(b':');
            }
            self.value(member.value, depth + 1, out);
        }
        match self.is_pretty {
            true if out.len() == start => out.push(b' '),
            true => new_line(depth, out),
            false => {}
        }
        out.push(b'}');
    }

    #[inline]
    fn value(self, value: Value<'_>, depth: usize, out: &mut Vec<u8>) {
        match value {
            Value::Absent | Value::Null => out.extend_from_slice(b"null"),
            Value::Boolean(truth) => out.extend_from_slice(if truth { b"true" } else { b"false" }),
            Value::Number(text) => out.extend_from_slice(without_spare_zeros(text).as_bytes()),
            Value::Text(text) => self.string(text, out),
            Value::Array(values) => self.array(values, depth, out),
            Value::Record(record) => self.record(record, depth, out),
        }
    }

    fn array(self, values: &[Value<'_>], depth: usize, out: &mut Vec<u8>) {
        out.push(b'[');
        for (index, value) in values.iter().enumerate() {
            self.before_element(index == 0, out);
            self.value(*value, depth, out);
        }
        self.end_array(out);
    }

    #[inline]
    pub fn before_element(self, is_first: bool, out: &mut Vec<u8>) {
        if !is_first {
            out.push(b',');
        }
        if self.is_pretty {
            out.push(b' ');
        }
    }

    pub fn end_array(self, out: &mut Vec<u8>) {
        out.extend_from_slice(if self.is_pretty { b" ]" } else { b"]" });
    }

    #[inline]
    fn string(self, text: &str, out: &mut Vec<u8>) {
        out.push(b'"');
        if text.bytes().fold(false, |found, byte| found | MAY_NEED_ESCAPE[usize::from(byte)]) {
            self.escaped(text, out);
        } else {
            out.extend_from_slice(text.as_bytes());
        }
        out.push(b'"');
    }

    fn escaped(self, text: &str, out: &mut Vec<u8>) {
        for character in text.chars() {
            match character {
                '"' | '\\' => out.extend_from_slice(&[b'\\', character as u8]),
                '\n' => out.extend_from_slice(b"\\n"),
                '\r' => out.extend_from_slice(b"\\r"),
                '\t' => out.extend_from_slice(b"\\t"),
                '\x08' => out.extend_from_slice(b"\\b"),
                '\x0c' => out.extend_from_slice(b"\\f"),
                _ if character < ' ' || self.escapes_pairs && character > '\u{ffff}' => {
                    character.encode_utf16(&mut [0; 2]).iter().for_each(|unit| _ = write!(out, "\\u{unit:04X}"));
                }
                _ => out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes()),
            }
        }
    }
}

static MAY_NEED_ESCAPE: [bool; 256] = {
    let (mut table, mut byte) = ([false; 256], 0);
    while byte < 256 {
        table[byte] = matches!(byte as u8, ..0x20 | b'"' | b'\\' | 0xf0..);
        byte += 1;
    }
    table
};

fn new_line(depth: usize, out: &mut Vec<u8>) {
    out.push(b'\n');
    out.resize(out.len() + 2 * depth, b' ');
}

/// `10.50` is `10.5`, and `3.00` is `3.0`.
#[inline]
pub fn without_spare_zeros(number: &str) -> &str {
    if !number.ends_with('0') || !number.bytes().any(|byte| byte == b'.') || number.bytes().any(|byte| byte > b'9') {
        return number;
    }
    let trimmed = number.trim_end_matches('0');
    &number[..trimmed.len() + usize::from(trimmed.ends_with('.'))]
}
