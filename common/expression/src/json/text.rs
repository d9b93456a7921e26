//! JSON scalars as text.

use std::fmt::Write;

use crate::number::{Number, all_digits};

/// Appends `text` as a JSON string, with its quotes.
pub fn write_string(text: &str, out: &mut String) {
    out.push('"');
    let mut done = 0;
    for (at, byte) in text.bytes().enumerate().filter(|(_, byte)| matches!(byte, b'"' | b'\\' | ..0x20)) {
        out.push_str(&text[done..at]);
        done = at + 1;
        let _ = match b"\"\\\x08\x0c\n\r\t".iter().position(|special| *special == byte) {
            Some(index) => write!(out, "\\{}", &"\"\\bfnrt"[index..=index]),
            None => write!(out, "\\u{byte:04X}"),
        };
    }
    out.push_str(&text[done..]);
    out.push('"');
}

/// Reads what follows `\u`, with the second half of a surrogate pair, and gives the character and the bytes used.
pub(crate) fn unicode_escape(rest: &str) -> Option<(char, usize)> {
    let unit = |text: &str| u16::from_str_radix(text.get(..4).filter(|hex| all_digits(hex, 16))?, 16).ok();
    let first = unit(rest)?;
    let second = rest[4..].strip_prefix("\\u").and_then(unit);
    let character =
        char::decode_utf16([first].into_iter().chain(second)).next()?.unwrap_or(char::REPLACEMENT_CHARACTER);
    Some((character, if character.len_utf16() == 2 { 10 } else { 4 }))
}

/// Appends the value of a valid string's inside.
pub(super) fn unescape(mut inside: &str, out: &mut String) {
    while let Some((before, rest)) = inside.split_once('\\') {
        out.push_str(before);
        let (character, length) = match rest.as_bytes()[0] {
            b'b' => ('\x08', 0),
            b'f' => ('\x0c', 0),
            b'n' => ('\n', 0),
            b'r' => ('\r', 0),
            b't' => ('\t', 0),
            b'u' => unicode_escape(&rest[1..]).expect("the scanner has checked the escape"),
            plain => (plain.into(), 0),
        };
        out.push(character);
        inside = &rest[1 + length..];
    }
    out.push_str(inside);
}

/// Whether a valid number is already written as NiFi would print it. It may say no to one that is.
#[inline]
pub(super) fn is_normal_number(raw: &str) -> bool {
    let digits = raw.strip_prefix('-').unwrap_or(raw).as_bytes();
    let (mut point, mut has_exponent) = (usize::MAX, false);
    for (at, &byte) in digits.iter().enumerate() {
        point = if byte == b'.' { at } else { point };
        has_exponent |= byte > b'9';
    }
    match point {
        _ if has_exponent => false,
        usize::MAX => raw != "-0",
        _ => {
            let has_spare_zero = digits.ends_with(b"0") & (point + 2 != digits.len());
            point <= 7 && digits.len() <= 16 && !has_spare_zero && !digits.starts_with(b"0.000")
        }
    }
}

/// Appends a valid number as NiFi prints it (`1.50` is `1.5`), unless a double would lose some of its digits.
pub(super) fn write_number(raw: &str, out: &mut String) {
    if is_normal_number(raw) {
        return out.push_str(raw);
    }
    if raw == "-0" {
        return out.push('0');
    }
    let significant = |text: &'_ str| -> Vec<u8> {
        let digits = text.split(['e', 'E']).next().unwrap_or("").trim_matches(['-', '0', '.']);
        digits.bytes().filter(u8::is_ascii_digit).collect()
    };
    let start = out.len();
    let decimal: f64 = raw.parse().expect("the scanner has checked the number");
    Number::Decimal(decimal).write_to(out);
    let is_exact = raw.len() <= 15 && decimal.is_normal() || significant(raw) == significant(&out[start..]);
    if !is_exact {
        out.truncate(start);
        out.push_str(raw);
    }
}
