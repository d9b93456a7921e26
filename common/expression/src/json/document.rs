//! A parsed document: a flat list of tokens that point into its text.

use std::borrow::Cow;

use super::scan::{self, Sink, Span};
use super::{JsonError, Kind, text};
use crate::number::Number;

/// A value or a key. What a container holds follows it, with each key before its value.
#[derive(Clone, Copy)]
pub(super) struct Token {
    span: Span,
    /// The tokens that it takes up, itself included.
    size: u32,
}

/// The tokens of any number of documents.
#[derive(Clone, Default)]
pub(crate) struct Tape(Vec<Token>);

impl Tape {
    /// Parses a document, and gives the place of its root.
    pub fn append(&mut self, text: &str) -> Result<usize, JsonError> {
        let root = self.reserve();
        scan::document(text, root, self).inspect_err(|_| self.0.truncate(root)).map(|()| root)
    }

    pub fn clear(&mut self) {
        self.0.clear();
    }

    pub fn node<'d>(&'d self, root: usize, text: &'d str) -> Node<'d> {
        Node::first(&self.0[root..], text)
    }

    #[inline]
    fn reserve(&mut self) -> usize {
        self.0.push(Token { span: Span { start: 0, end: 0, kind: Kind::Null, escaped: false }, size: 1 });
        self.0.len() - 1
    }
}

impl Sink for Tape {
    type Place = usize;

    #[inline]
    fn member(&mut self, _: usize, key: Span, _: &str) -> usize {
        self.0.push(Token { span: key, size: 1 });
        self.reserve()
    }

    #[inline]
    fn element(&mut self, _: usize, _: usize) -> usize {
        self.reserve()
    }

    #[inline]
    fn value(&mut self, place: usize, span: Span) {
        self.0[place] = Token { span, size: (self.0.len() - place) as u32 };
    }
}

/// Exactly one valid JSON document.
pub struct Document<'t> {
    text: &'t str,
    tape: Tape,
}

impl<'t> Document<'t> {
    /// Parses UTF-8, with or without a byte-order mark.
    pub fn parse(bytes: &'t [u8]) -> Result<Self, JsonError> {
        let text = super::decode(bytes)?;
        let mut tape = Tape::default();
        tape.append(text).map(|_| Self { text, tape })
    }

    pub fn root(&self) -> Node<'_> {
        self.tape.node(0, self.text)
    }
}

/// A value in a document.
#[derive(Clone, Copy)]
pub struct Node<'d> {
    text: &'d str,
    /// Its own token, then those of what it holds.
    tokens: &'d [Token],
}

impl<'d> Node<'d> {
    #[inline]
    fn first(tokens: &'d [Token], text: &'d str) -> Self {
        Self { text, tokens: &tokens[..tokens[0].size as usize] }
    }

    #[inline]
    pub fn kind(self) -> Kind {
        self.tokens[0].span.kind
    }

    /// The value exactly as the document has it.
    #[inline]
    pub fn raw(self) -> &'d str {
        self.tokens[0].span.of(self.text)
    }

    /// Tells apart the values of one document.
    pub(super) fn position(self) -> u32 {
        self.tokens[0].span.start
    }

    /// The number of values and keys in it, itself included.
    pub(super) fn weight(self) -> usize {
        self.tokens.len()
    }

    /// A string that has no escapes, and so needs no copy.
    #[inline]
    pub fn plain_str(self) -> Option<&'d str> {
        let span = self.tokens[0].span;
        (span.kind == Kind::String && !span.escaped).then(|| span.inside(self.text))
    }

    /// What [`Self::write_text`] writes.
    pub fn text(self) -> Cow<'d, str> {
        self.plain_str().map(Cow::Borrowed).unwrap_or_else(|| {
            let mut text = String::new();
            self.write_text(&mut text);
            text.into()
        })
    }

    #[inline]
    pub(crate) fn is_str(self, wanted: &str) -> bool {
        match self.tokens[0].span {
            Span { kind: Kind::String, escaped: true, .. } => self.text() == wanted,
            Span { kind: Kind::String, start, end, .. } => {
                (end - start) as usize == wanted.len() + 2 && self.plain_str() == Some(wanted)
            }
            _ => false,
        }
    }

    pub fn number(self) -> Option<Number> {
        let raw = (self.kind() == Kind::Number).then(|| self.raw())?;
        Number::parse_plain(raw).or_else(|| raw.parse().map(Number::Whole).or(raw.parse().map(Number::Decimal)).ok())
    }

    #[inline]
    fn children(self, kind: Kind) -> impl Iterator<Item = Self> {
        let mut rest = if self.kind() == kind { &self.tokens[1..] } else { &[] };
        std::iter::from_fn(move || {
            let child = (!rest.is_empty()).then(|| Self::first(rest, self.text))?;
            rest = &rest[child.tokens.len()..];
            Some(child)
        })
    }

    /// An array's elements. Anything else has none.
    pub fn elements(self) -> impl Iterator<Item = Self> {
        self.children(Kind::Array)
    }

    /// An object's keys and values. Anything else has none.
    #[inline]
    pub fn members(self) -> impl Iterator<Item = (Self, Self)> {
        let mut children = self.children(Kind::Object);
        std::iter::from_fn(move || children.next().zip(children.next()))
    }

    /// An array's elements or an object's values.
    pub fn values(self) -> impl Iterator<Item = Self> {
        self.elements().chain(self.members().map(|(_, value)| value))
    }

    /// The value of a key. If the key is repeated, the last one counts.
    pub fn get(self, key: &str) -> Option<Self> {
        self.members().filter(|(name, _)| name.is_str(key)).last().map(|(_, value)| value)
    }

    /// Appends a string without its quotes and escapes, and anything else as compact JSON.
    pub fn write_text(self, out: &mut String) {
        match self.kind() {
            Kind::String => text::unescape(self.tokens[0].span.inside(self.text), out),
            _ => self.write_json(out),
        }
    }

    /// Appends it as compact JSON.
    pub fn write_json(self, out: &mut String) {
        match self.kind() {
            Kind::Number => text::write_number(self.raw(), out),
            Kind::String if self.tokens[0].span.escaped => text::write_string(&self.text(), out),
            Kind::Array => write_list(out, ['[', ']'], self.elements(), Self::write_json),
            Kind::Object => write_list(out, ['{', '}'], self.members(), write_member),
            _ => out.push_str(self.raw()),
        }
    }
}

pub(super) fn write_member((key, value): (Node<'_>, Node<'_>), out: &mut String) {
    key.write_json(out);
    out.push(':');
    value.write_json(out);
}

pub(super) fn write_list<T>(
    out: &mut String,
    [open, close]: [char; 2],
    items: impl Iterator<Item = T>,
    mut write: impl FnMut(T, &mut String),
) {
    out.push(open);
    for (index, item) in items.enumerate() {
        if index > 0 {
            out.push(',');
        }
        write(item, out);
    }
    out.push(close);
}
