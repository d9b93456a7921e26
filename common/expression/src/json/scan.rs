//! The one JSON parser: it validates a document and tells a [`Sink`] where each value is.

use wide::u8x16;

use super::{JsonError, Kind};
use crate::limits;

/// A value's place in the text, with its quotes or brackets.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub start: u32,
    pub end: u32,
    pub kind: Kind,
    /// Whether it is a string with a backslash in it.
    pub escaped: bool,
}

impl Span {
    #[inline(always)]
    pub fn of<'t>(&self, text: &'t str) -> &'t str {
        &text[self.start as usize..self.end as usize]
    }

    /// What is between a string's quotes.
    #[inline(always)]
    pub fn inside<'t>(&self, text: &'t str) -> &'t str {
        &text[self.start as usize + 1..self.end as usize - 1]
    }
}

pub(super) trait Sink {
    /// What the sink remembers about a value from before it is read until after.
    type Place: Copy;

    fn member(&mut self, object: Self::Place, key: Span, text: &str) -> Self::Place;
    fn element(&mut self, array: Self::Place, index: usize) -> Self::Place;
    fn value(&mut self, place: Self::Place, span: Span);
}

#[derive(Clone, Copy)]
enum Problem {
    Value,
    Key,
    Colon,
    ObjectGoesOn,
    ArrayGoesOn,
    Digit,
    Escape,
    Quote,
    Depth,
}

/// The byte after what was read, or the byte at fault.
type Step<T = usize> = Result<T, (u32, Problem)>;

/// Reads `text`, which must be exactly one document, perhaps after a byte-order mark.
#[inline]
pub(super) fn document<S: Sink>(text: &str, root: S::Place, sink: &mut S) -> Result<(), JsonError> {
    if text.len() >= u32::MAX as usize {
        return Err(JsonError::new("a JSON document must be under 4 GiB"));
    }
    let bytes = text.as_bytes();
    let start = skip_space(bytes, if text.starts_with('\u{feff}') { 3 } else { 0 }).0;
    match value(text, start, root, 0, sink).map(|end| skip_space(bytes, end).0) {
        Ok(end) if end == bytes.len() => Ok(()),
        Ok(end) => Err(trailing(text, end)),
        Err(_) if start == bytes.len() => Err(JsonError::new("not valid JSON: there is no document, only empty text")),
        Err((at, problem)) => Err(describe(text, at as usize, problem)),
    }
}

/// The next byte that is not white space, and where it is. The end of the text reads as zero.
#[inline(always)]
fn skip_space(bytes: &[u8], mut at: usize) -> (usize, u8) {
    loop {
        match bytes.get(at) {
            Some(&byte) if byte > b' ' => return (at, byte),
            Some(b' ' | b'\n' | b'\r' | b'\t') => at += 1,
            _ => return (at, 0),
        }
    }
}

#[inline(always)]
fn value<S: Sink>(text: &str, at: usize, place: S::Place, depth: usize, sink: &mut S) -> Step {
    let bytes = text.as_bytes();
    let (start, first) = skip_space(bytes, at);
    let word = |word: &[u8]| match bytes[start..].starts_with(word) {
        true => Ok(start + word.len()),
        false => Err((start as u32, Problem::Value)),
    };
    let mut escaped = false;
    let (kind, end) = match first {
        b'"' => (Kind::String, string(bytes, start + 1, &mut escaped)?),
        b'0'..=b'9' | b'-' => (Kind::Number, number(bytes, start + usize::from(first == b'-'))?),
        b'{' | b'[' if depth == limits::JSON_DEPTH => return Err((start as u32, Problem::Depth)),
        b'{' => (Kind::Object, object(text, start + 1, place, depth + 1, sink)?),
        b'[' => (Kind::Array, array(text, start + 1, place, depth + 1, sink)?),
        b't' => (Kind::Boolean, word(b"true")?),
        b'f' => (Kind::Boolean, word(b"false")?),
        _ => (Kind::Null, word(b"null")?),
    };
    sink.value(place, Span { start: start as u32, end: end as u32, kind, escaped });
    Ok(end)
}

fn object<S: Sink>(text: &str, at: usize, place: S::Place, depth: usize, sink: &mut S) -> Step {
    let bytes = text.as_bytes();
    let (mut at, mut next) = skip_space(bytes, at);
    if next == b'}' {
        return Ok(at + 1);
    }
    loop {
        if next != b'"' {
            return Err((at as u32, Problem::Key));
        }
        let mut escaped = false;
        let end = string(bytes, at + 1, &mut escaped)?;
        let member = sink.member(place, Span { start: at as u32, end: end as u32, kind: Kind::String, escaped }, text);
        (at, next) = skip_space(bytes, end);
        if next != b':' {
            return Err((at as u32, Problem::Colon));
        }
        match skip_space(bytes, value(text, at + 1, member, depth, sink)?) {
            (comma, b',') => (at, next) = skip_space(bytes, comma + 1),
            (brace, b'}') => return Ok(brace + 1),
            (other, _) => return Err((other as u32, Problem::ObjectGoesOn)),
        }
    }
}

fn array<S: Sink>(text: &str, at: usize, place: S::Place, depth: usize, sink: &mut S) -> Step {
    let bytes = text.as_bytes();
    let (mut at, next) = skip_space(bytes, at);
    if next == b']' {
        return Ok(at + 1);
    }
    let mut index = 0;
    loop {
        let element = sink.element(place, index);
        match skip_space(bytes, value(text, at, element, depth, sink)?) {
            (comma, b',') => (at, index) = (comma + 1, index + 1),
            (bracket, b']') => return Ok(bracket + 1),
            (other, _) => return Err((other as u32, Problem::ArrayGoesOn)),
        }
    }
}

/// A bit for each quote, backslash and control character.
#[inline(always)]
fn stops(block: &[u8; 16]) -> u32 {
    let block = u8x16::from_array(*block);
    let is_control = block.min(u8x16::splat(0x1f)).simd_eq(block);
    (block.simd_eq(u8x16::splat(b'"')) | block.simd_eq(u8x16::splat(b'\\')) | is_control).to_bitmask()
}

/// The first quote, backslash or control character from `at` on, or the end.
#[inline(always)]
fn next_stop(bytes: &[u8], mut at: usize) -> usize {
    while let Some(block) = bytes.get(at..at + 16).and_then(<[u8]>::first_chunk) {
        match stops(block) {
            0 => at += 16,
            found => return at + found.trailing_zeros() as usize,
        }
    }
    match bytes.last_chunk() {
        // The last block overlaps what has been looked at, which is shifted out.
        Some(block) => at + ((stops(block) | 1 << 16) >> (at + 16 - bytes.len())).trailing_zeros() as usize,
        None => at + bytes[at..].iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..0x20)).count(),
    }
}

#[inline(always)]
fn string(bytes: &[u8], mut at: usize, escaped: &mut bool) -> Step {
    loop {
        at = next_stop(bytes, at);
        if bytes.get(at) == Some(&b'"') {
            return Ok(at + 1);
        }
        *escaped = true;
        at = escape(bytes, at)?;
    }
}

#[cold]
fn escape(bytes: &[u8], at: usize) -> Step {
    match &bytes[at..] {
        [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => Ok(at + 2),
        [b'\\', b'u', rest @ ..] if rest.get(..4).is_some_and(|hex| hex.iter().all(u8::is_ascii_hexdigit)) => {
            Ok(at + 6)
        }
        [b'\\', ..] => Err((at as u32 + 1, Problem::Escape)),
        _ => Err((at as u32, Problem::Quote)),
    }
}

#[inline(always)]
fn digits(bytes: &[u8], start: usize) -> Step {
    let mut at = start;
    while bytes.get(at).is_some_and(u8::is_ascii_digit) {
        at += 1;
    }
    if at > start { Ok(at) } else { Err((at as u32, Problem::Digit)) }
}

#[inline(always)]
fn number(bytes: &[u8], start: usize) -> Step {
    let mut at = if bytes.get(start) == Some(&b'0') { start + 1 } else { digits(bytes, start)? };
    if bytes.get(at) == Some(&b'.') {
        at = digits(bytes, at + 1)?;
    }
    if matches!(bytes.get(at), Some(b'e' | b'E')) {
        at = digits(bytes, at + 1 + usize::from(matches!(bytes.get(at + 1), Some(b'+' | b'-'))))?;
    }
    Ok(at)
}

#[cold]
fn describe(text: &str, at: usize, problem: Problem) -> JsonError {
    let expected = match problem {
        Problem::Value => "a value",
        Problem::Key => "a key in double quotes",
        Problem::Colon => "`:`",
        Problem::ObjectGoesOn => "`,` or `}`",
        Problem::ArrayGoesOn => "`,` or `]`",
        Problem::Digit => "a digit",
        Problem::Escape => "an escape such as \\n or \\u00e9",
        Problem::Quote => "a closing quote",
        Problem::Depth => {
            return JsonError::new(format!(
                "the JSON is nested more than {} deep {}",
                limits::JSON_DEPTH,
                place(text, at)
            ));
        }
    };
    let found = text[at..].chars().next().map_or_else(|| "the end".to_owned(), |found| format!("{found:?}"));
    JsonError::new(format!("not valid JSON: expected {expected}, found {found} {}", place(text, at)))
}

#[cold]
fn trailing(text: &str, at: usize) -> JsonError {
    JsonError::new(match text[at..].starts_with(['{', '[']) {
        true => format!("there is more than one JSON document: another starts {}; split them first", place(text, at)),
        false => format!("not valid JSON: more text follows the document {}", place(text, at)),
    })
}

fn place(text: &str, at: usize) -> String {
    let before = &text[..at];
    let column = before.chars().rev().take_while(|character| *character != '\n').count();
    format!("at line {}, column {}", before.matches('\n').count() + 1, column + 1)
}
