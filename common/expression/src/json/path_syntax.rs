//! The parser of JSONPath.

use super::filter::{Filter, Operand, Operator, Term};
use super::path::{Path, Segment};
use super::path_functions::{self, PathFunction};
use crate::error::{did_you_mean, excerpt};
use crate::syntax::{Cursor, Parsed};
use crate::{JavaRegex, limits};

pub(super) fn parse(text: &str) -> Parsed<Path> {
    let mut parser = Parser { cursor: Cursor::new(text.trim_end(), 0), nesting: 0 };
    let mut segments = Vec::new();
    // `a.b` is short for `$.a.b`.
    if !(parser.cursor.skip_space().eat("$") || parser.cursor.eat("@") || parser.cursor.rest.starts_with('[')) {
        parser.after_dot(&mut segments)?;
    }
    let path = Path { is_relative: false, segments: parser.segments(segments)? };
    if parser.cursor.rest.is_empty() { Ok(path) } else { Err(parser.cursor.expected("`.` or `[`")) }
}

struct Parser<'t> {
    cursor: Cursor<'t>,
    nesting: usize,
}

impl Parser<'_> {
    fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting == limits::NESTING {
            return Err(self.cursor.error(format!("the path is nested more than {} deep", limits::NESTING)));
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    fn segments(&mut self, mut segments: Vec<Segment>) -> Parsed<Vec<Segment>> {
        while !matches!(segments.last(), Some(Segment::Function(_))) {
            if segments.len() > limits::NESTING {
                return Err(self.cursor.error(format!("the path has more than {} steps", limits::NESTING)));
            }
            if self.cursor.eat("[") {
                segments.push(self.bracket()?);
                self.cursor.skip_space().expect("]")?;
            } else if self.cursor.eat(".") {
                self.after_dot(&mut segments)?;
            } else {
                break;
            }
        }
        Ok(segments)
    }

    fn after_dot(&mut self, segments: &mut Vec<Segment>) -> Parsed<()> {
        if self.cursor.eat(".") {
            segments.push(Segment::Scan);
        }
        if self.cursor.rest.starts_with('[') {
            return Ok(());
        }
        if self.cursor.eat("*") {
            segments.push(Segment::Wildcard);
            return Ok(());
        }
        let start = self.cursor;
        let ends = if self.nesting > 0 { ".[( \t\r\n)]<>=!~&|," } else { ".[( " };
        let name = self.cursor.take_while(|character| !ends.contains(character));
        if name.is_empty() {
            return Err(self.cursor.expected("a key"));
        }
        if self.nesting == 0 && self.cursor.rest.starts_with(' ') {
            return Err(self.cursor.error("a key with a space is written ['like this']"));
        }
        if !self.cursor.eat("(") {
            segments.push(Segment::Keys(vec![name.to_owned()]));
            return Ok(());
        }
        let Some(&(_, operation)) = path_functions::ALL.iter().find(|(known, _)| *known == name) else {
            let hint = did_you_mean(name, path_functions::ALL.iter().map(|(name, _)| *name));
            return Err(start.error(format!("JSONPath has no function `{}`{hint}", excerpt(name))));
        };
        let arguments = self.nested(|parser| parser.list(")", Self::term))?;
        segments.push(Segment::Function(PathFunction { operation, arguments }));
        Ok(())
    }

    /// Items with commas between them, and then `close`.
    fn list<T>(&mut self, close: &str, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = Vec::new();
        while !self.cursor.skip_space().eat(close) {
            if !items.is_empty() {
                self.cursor.expect(",")?;
            }
            self.cursor.skip_space();
            items.push(item(self)?);
        }
        Ok(items)
    }

    /// One or more items with commas between them.
    fn several<T>(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<T>) -> Parsed<Vec<T>> {
        let mut items = vec![item(self)?];
        while self.cursor.skip_space().eat(",") {
            self.cursor.skip_space();
            items.push(item(self)?);
        }
        Ok(items)
    }

    fn bracket(&mut self) -> Parsed<Segment> {
        if self.cursor.skip_space().eat("*") {
            return Ok(Segment::Wildcard);
        }
        if self.cursor.eat("?") {
            self.cursor.skip_space().expect("(")?;
            let filter = self.nested(Self::alternatives)?;
            return self.cursor.skip_space().expect(")").map(|()| Segment::Filter(filter));
        }
        if self.cursor.rest.starts_with(['\'', '"']) {
            return self.several(Self::string).map(Segment::Keys);
        }
        let start = self.cursor;
        let from = self.index().ok();
        if !self.cursor.skip_space().eat(":") {
            self.cursor = start;
            return self.several(Self::index).map(Segment::Indexes);
        }
        self.cursor.skip_space();
        let to = if self.cursor.rest.starts_with(']') { None } else { Some(self.index()?) };
        Ok(Segment::Slice(from, to))
    }

    fn index(&mut self) -> Parsed<i64> {
        let start = self.cursor;
        let digits = self.cursor.take_while(|character| character.is_ascii_digit() || character == '-');
        digits.parse::<i32>().map(i64::from).map_err(|_| {
            self.cursor = start;
            start.expected("an index, a quoted key, `*` or `?(…)`")
        })
    }

    fn string(&mut self) -> Parsed<String> {
        let start = self.cursor;
        let quote = self.cursor.take_char().filter(|quote| matches!(quote, '\'' | '"'));
        quote.ok_or_else(|| start.expected("a quote"))?;
        let mut text = String::new();
        loop {
            match self.cursor.take_char() {
                None => return Err(start.error("this quote is never closed")),
                Some('\\') => text.extend(match self.cursor.take_char() {
                    Some('n') => Some('\n'),
                    Some('r') => Some('\r'),
                    Some('t') => Some('\t'),
                    Some('u') if let Some((character, length)) = super::unicode_escape(self.cursor.rest) => {
                        self.cursor.take(length);
                        Some(character)
                    }
                    other => other,
                }),
                found if found == quote => return Ok(text),
                Some(character) => text.push(character),
            }
        }
    }

    fn alternatives(&mut self) -> Parsed<Filter> {
        let mut alternatives = vec![vec![self.test()?]];
        loop {
            if self.cursor.skip_space().eat("||") {
                alternatives.push(Vec::new());
            } else if !self.cursor.eat("&&") {
                return Ok(Filter::AnyOf(alternatives));
            }
            let test = self.test()?;
            alternatives.last_mut().expect("there is a first alternative").push(test);
        }
    }

    fn test(&mut self) -> Parsed<Filter> {
        if self.cursor.skip_space().eat("!") {
            return self.nested(Self::test).map(|filter| Filter::Not(Box::new(filter)));
        }
        if self.cursor.eat("(") {
            let filter = self.nested(Self::alternatives)?;
            return self.cursor.skip_space().expect(")").map(|()| filter);
        }
        let left = self.term()?;
        let start = *self.cursor.skip_space();
        let symbols = self.cursor.take_while(|character| "<>=!~".contains(character));
        let name = if symbols.is_empty() { self.cursor.take_while(char::is_alphabetic) } else { symbols };
        self.cursor.skip_space();
        match (name, left) {
            ("", Term::Path(path)) => Ok(Filter::Exists(path)),
            ("=~", left) => Ok(Filter::Matches(left, self.regex()?)),
            (name, left) => match Operator::named(name) {
                Some(operator) => Ok(Filter::Compare(left, operator, self.term()?)),
                None => Err(start.expected("an operator such as ==, <, =~ or in")),
            },
        }
    }

    /// `/pattern/flags`.
    fn regex(&mut self) -> Parsed<JavaRegex> {
        let start = self.cursor;
        self.cursor.expect("/")?;
        let mut is_escaped = false;
        let pattern = self.cursor.take_while(|character| {
            let goes_on = is_escaped || character != '/';
            is_escaped = !is_escaped && character == '\\';
            goes_on
        });
        self.cursor.expect("/")?;
        let flags = self.cursor.take_while(|flag| flag.is_ascii_alphabetic());
        JavaRegex::with_flags(pattern, flags).map_err(|error| start.error(error.message))
    }

    fn term(&mut self) -> Parsed<Term> {
        let is_relative = self.cursor.eat("@");
        if is_relative || self.cursor.eat("$") {
            return Ok(Term::Path(Path { is_relative, segments: self.segments(Vec::new())? }));
        }
        self.literal().map(Term::Literal)
    }

    fn literal(&mut self) -> Parsed<Operand<'static>> {
        if let Some(number) = self.cursor.number()? {
            return Ok(Operand::Number(number));
        }
        let member = |parser: &mut Self| {
            let key = parser.string()?;
            parser.cursor.skip_space().expect(":")?;
            parser.cursor.skip_space();
            Ok((key.into(), parser.literal()?))
        };
        match self.cursor.peek() {
            Some('\'' | '"') => self.string().map(|text| Operand::Text(text.into())),
            _ if self.cursor.eat("[") => self.nested(|parser| parser.list("]", Self::literal)).map(Operand::List),
            _ if self.cursor.eat("{") => self
                .nested(|parser| parser.list("}", member))
                .map(|members| Operand::Object(members.into_iter().collect())),
            _ if self.cursor.eat("true") => Ok(Operand::Boolean(true)),
            _ if self.cursor.eat("false") => Ok(Operand::Boolean(false)),
            _ if self.cursor.eat("null") => Ok(Operand::Null),
            _ => Err(self.cursor.expected("a path or a value")),
        }
    }
}
