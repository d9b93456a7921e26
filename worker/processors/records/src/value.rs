//! The values that records hold.

use bumpalo::Bump;

pub type Record<'a> = &'a [Member<'a>];

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Member<'a> {
    pub name: &'a str,
    pub value: Value<'a>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Value<'a> {
    /// The schema has the field, and the record does not.
    Absent,
    Null,
    Boolean(bool),
    /// In JSON's syntax. It stays text, so that it is neither rounded nor parsed only to be printed again.
    Number(&'a str),
    Text(&'a str),
    Array(&'a [Value<'a>]),
    /// A nested record or a map.
    Record(Record<'a>),
}

impl<'a> Value<'a> {
    /// Types text only where nothing is lost by it, so `007`, `+1`, `1e3` and `TRUE` stay text.
    #[inline]
    pub fn inferred(text: &'a str) -> Self {
        match text.as_bytes() {
            [b'-' | b'0'..=b'9', ..] if is_plain_number(text) => Self::Number(text),
            b"true" => Self::Boolean(true),
            b"false" => Self::Boolean(false),
            _ => Self::Text(text),
        }
    }

    #[inline]
    pub fn is_null(self) -> bool {
        matches!(self, Self::Absent | Self::Null)
    }

    /// The text of a boolean, a number or a string.
    #[inline]
    pub fn scalar(self) -> Option<&'a str> {
        match self {
            Self::Boolean(truth) => Some(if truth { "true" } else { "false" }),
            Self::Number(text) | Self::Text(text) => Some(text),
            _ => None,
        }
    }

    /// The text of anything but null; arrays and records give JSON.
    #[inline]
    pub fn text(self, arena: &'a Bump) -> Option<&'a str> {
        match self {
            Self::Array(_) | Self::Record(_) => Some(arena.alloc_str(&crate::json::print::to_string(self))),
            _ => self.scalar(),
        }
    }
}

#[inline]
fn is_plain_number(text: &str) -> bool {
    let digits = text.strip_prefix('-').unwrap_or(text).as_bytes();
    let whole = digits.iter().take_while(|byte| byte.is_ascii_digit()).count();
    if whole == 0 || whole > 1 && digits[0] == b'0' {
        return false;
    }
    match &digits[whole..] {
        [] => text != "-0" && (whole <= 18 || text.parse::<i64>().is_ok()),
        [b'.', fraction @ ..] => {
            !fraction.is_empty() && whole + fraction.len() <= 18 && fraction.iter().all(u8::is_ascii_digit)
        }
        _ => false,
    }
}
