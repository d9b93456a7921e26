//! Splits CSV text into rows of values. A value is copied only if it holds an escape.

use bumpalo::Bump;
use bumpalo::collections::{String as BumpString, Vec as BumpVec};
use flumen_processor::Error;

use super::dialect::Dialect;
use crate::schema::MAX_FIELDS;
use crate::window::Window;

pub struct Splitter {
    dialect: Dialect,
    special: [bool; 256],
    trims: bool,
}

struct Row {
    len: usize,
    lines: u64,
    /// A comment, an empty line, or nothing but separators.
    is_blank: bool,
}

/// Takes a row's values and says whether to go on.
pub type VisitRow<'v> = dyn for<'a> FnMut(&'a [&'a str], &'a Bump) -> Result<bool, Error> + 'v;

impl Splitter {
    pub fn new(dialect: Dialect, trims: bool) -> Self {
        Self { special: dialect.special_bytes(), dialect, trims }
    }

    /// Goes through the rows that are not blank, and keeps `line` at the start of the current one.
    pub fn each(&self, window: &mut Window<'_>, line: &mut u64, visit: &mut VisitRow<'_>) -> Result<(), Error> {
        let (mut arena, mut width) = (Bump::new(), 0);
        while !(window.is_last() && window.text().is_empty()) {
            arena.reset();
            let mut values = BumpVec::with_capacity_in(width, &arena);
            let row = self.row(window.text(), window.is_last(), &mut values, &arena)?;
            let values = values.into_bump_slice();
            let Some(row) = row else {
                window.grow()?;
                continue;
            };
            width = values.len();
            let goes_on = row.is_blank || visit(values, &arena)?;
            window.consume(row.len);
            *line += row.lines;
            if !goes_on {
                break;
            }
        }
        Ok(())
    }

    /// The number of values in the first row that is not blank, if the window holds it and it is valid.
    pub fn first_width(&self, window: &Window<'_>) -> Option<usize> {
        let (arena, mut text) = (Bump::new(), window.text());
        let mut values = BumpVec::new_in(&arena);
        while !text.is_empty() {
            values.clear();
            let row = self.row(text, window.is_last(), &mut values, &arena).ok()??;
            if !row.is_blank {
                return Some(values.len());
            }
            text = &text[row.len..];
        }
        None
    }

    #[inline]
    fn is_separator(&self, bytes: &[u8], at: usize) -> bool {
        match self.dialect.separator.as_bytes() {
            [only] => bytes.get(at) == Some(only),
            separator => bytes[at..].starts_with(separator),
        }
    }

    #[inline]
    fn skip_spaces(&self, bytes: &[u8], mut at: usize) -> usize {
        while matches!(bytes.get(at), Some(b' ' | b'\t')) && !self.is_separator(bytes, at) {
            at += 1;
        }
        at
    }

    /// Whether there is an escape character at `at`, before something that it escapes.
    fn is_escape(&self, bytes: &[u8], at: usize) -> bool {
        let is_escapable = |next: &u8| self.special[usize::from(*next)] || Some(*next) == self.dialect.quote;
        Some(bytes[at]) == self.dialect.escape && bytes.get(at + 1).is_some_and(is_escapable)
    }

    /// The first row of `text`, or `None` if it may go on beyond it.
    #[inline]
    fn row<'a>(
        &self,
        text: &'a str,
        is_last: bool,
        values: &mut BumpVec<'a, &'a str>,
        arena: &'a Bump,
    ) -> Result<Option<Row>, Error> {
        let bytes = text.as_bytes();
        let (mut at, mut lines, mut is_blank) = (0, 1, true);
        if self.dialect.comment.is_some() && bytes.first().copied() == self.dialect.comment {
            at = memchr::memchr2(b'\r', b'\n', bytes).unwrap_or(bytes.len());
        } else {
            loop {
                let start = if self.trims { self.skip_spaces(bytes, at) } else { at };
                let value;
                if let Some(quote) = self.dialect.quote.filter(|quote| bytes.get(start) == Some(quote)) {
                    let Some((inside, end)) = self.quoted(text, start + 1, quote, arena) else {
                        return if is_last { Err(Error::failed("a quote is never closed")) } else { Ok(None) };
                    };
                    lines += inside.bytes().filter(|byte| *byte == b'\n').count() as u64;
                    (value, at, is_blank) = (inside, self.skip_spaces(bytes, end), false);
                } else {
                    (value, at) = self.bare(text, start, arena);
                    is_blank &= value.is_empty();
                }
                values.push(value);
                if !self.is_separator(bytes, at) {
                    break;
                }
                at += self.dialect.separator.len();
                if values.len() == MAX_FIELDS {
                    return Err(Error::failed(format!("a row has more than {MAX_FIELDS} values")));
                }
            }
        }
        let len = match bytes[at..] {
            [b'\r', b'\n', ..] => at + 2,
            [b'\n', ..] | [b'\r', _, ..] => at + 1,
            ref rest if !is_last && rest.len() <= self.dialect.separator.len() => return Ok(None),
            [] | [b'\r'] => bytes.len(),
            _ => {
                let found = text[at..].chars().next().unwrap_or_default().escape_debug();
                return Err(Error::failed(format!(
                    "`{found}` follows a closing quote; check `Value Separator`, or set `Escape Character` if quotes are not doubled"
                )));
            }
        };
        Ok(Some(Row { len, lines, is_blank }))
    }

    /// A value without quotes, and where it ends.
    #[inline]
    fn bare<'a>(&self, text: &'a str, start: usize, arena: &'a Bump) -> (&'a str, usize) {
        let (bytes, mut at, mut has_escapes) = (text.as_bytes(), start, false);
        loop {
            at += bytes[at..].iter().take_while(|byte| !self.special[usize::from(**byte)]).count();
            if self.is_separator(bytes, at) || matches!(bytes.get(at), None | Some(b'\r' | b'\n')) {
                break;
            }
            let is_escape = self.is_escape(bytes, at);
            has_escapes |= is_escape;
            at += 1 + usize::from(is_escape);
        }
        let value = if self.trims { text[start..at].trim_ascii_end() } else { &text[start..at] };
        (if has_escapes { self.unescape(value, None, arena) } else { value }, at)
    }

    /// The value that starts after a quote, and the place after its closing quote.
    fn quoted<'a>(&self, text: &'a str, start: usize, quote: u8, arena: &'a Bump) -> Option<(&'a str, usize)> {
        let (bytes, mut at, mut has_escapes) = (text.as_bytes(), start, false);
        loop {
            at += memchr::memchr2(quote, self.dialect.escape.unwrap_or(quote), &bytes[at..])?;
            if bytes[at..].starts_with(&[quote, quote]) || self.is_escape(bytes, at) {
                (at, has_escapes) = (at + 2, true);
            } else if bytes[at] == quote {
                let value = &text[start..at];
                return Some((if has_escapes { self.unescape(value, Some(quote), arena) } else { value }, at + 1));
            } else {
                at += 1;
            }
        }
    }

    fn unescape<'a>(&self, value: &str, quote: Option<u8>, arena: &'a Bump) -> &'a str {
        let (bytes, mut out) = (value.as_bytes(), BumpString::with_capacity_in(value.len(), arena));
        let (mut done, mut at) = (0, 0);
        while at < bytes.len() {
            if Some(bytes[at]) == quote || self.is_escape(bytes, at) {
                out.push_str(&value[done..at]);
                at += 1;
                done = at;
            }
            at += 1;
        }
        out.push_str(&value[done..]);
        out.into_bump_str()
    }
}
