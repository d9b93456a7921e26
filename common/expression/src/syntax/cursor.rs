//! A place in a text that is being parsed.

use super::Parsed;
use crate::CompileError;
use crate::number::Number;

#[derive(Clone, Copy)]
pub(crate) struct Cursor<'t> {
    pub rest: &'t str,
    /// The byte of the whole property at which `rest` ends.
    end: usize,
}

impl<'t> Cursor<'t> {
    /// Starts on text that begins at byte `base` of the property.
    pub fn new(text: &'t str, base: usize) -> Self {
        Self { rest: text, end: base + text.len() }
    }

    pub fn position(&self) -> usize {
        self.end - self.rest.len()
    }

    pub fn peek(&self) -> Option<char> {
        self.rest.chars().next()
    }

    pub fn take_char(&mut self) -> Option<char> {
        let character = self.peek()?;
        self.take(character.len_utf8());
        Some(character)
    }

    pub fn take(&mut self, bytes: usize) -> &'t str {
        let (taken, rest) = self.rest.split_at(bytes);
        self.rest = rest;
        taken
    }

    pub fn take_while(&mut self, mut wanted: impl FnMut(char) -> bool) -> &'t str {
        self.take(self.rest.find(|character| !wanted(character)).unwrap_or(self.rest.len()))
    }

    pub fn skip_space(&mut self) -> &mut Self {
        self.take_while(|character| matches!(character, ' ' | '\t' | '\r' | '\n'));
        self
    }

    pub fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    pub fn expect(&mut self, token: &str) -> Parsed<()> {
        if self.eat(token) { Ok(()) } else { Err(self.expected(&format!("`{token}`"))) }
    }

    pub fn expected(&self, what: &str) -> CompileError {
        match self.peek() {
            Some(found) if found.is_control() => self.error(format!("expected {what}, found {found:?}")),
            Some(found) => self.error(format!("expected {what}, found `{found}`")),
            None => self.error(format!("expected {what}, found the end")),
        }
    }

    pub fn error(&self, message: impl Into<String>) -> CompileError {
        CompileError::at(self.position(), message)
    }

    /// Reads a number such as `-4`, `5.`, `.5` or `1e3`, if one starts here.
    pub fn number(&mut self) -> Parsed<Option<Number>> {
        let digits = |cursor: &mut Self| !cursor.take_while(|character| character.is_ascii_digit()).is_empty();
        let sign = |cursor: &mut Self| cursor.eat("+") || cursor.eat("-");
        let mut ahead = *self;
        sign(&mut ahead);
        let has_whole = digits(&mut ahead);
        if !(ahead.eat(".") && digits(&mut ahead) || has_whole) {
            return Ok(None);
        }
        let mut exponent = ahead;
        if exponent.eat("e") || exponent.eat("E") {
            sign(&mut exponent);
            if digits(&mut exponent) {
                ahead = exponent;
            }
        }
        let too_large = self.error("the number does not fit 64 bits");
        let text = self.take(ahead.position() - self.position());
        let number = match text.contains(['.', 'e', 'E']) {
            true => text.parse().ok().map(Number::Decimal),
            false => text.parse().ok().map(Number::Whole),
        };
        number.map(Some).ok_or(too_large)
    }
}
