//! Regexes that can hold expressions.

use flumen_expression::{Bound, JavaRegex, Scope, Template};
use flumen_processor::{Environment, Error, Faults, Kind, PropertyValue, Setting};

/// A property's value, with what the flow's author wrote kept apart from what comes out of expressions.
pub struct Pieces(pub Vec<Piece>);

pub enum Piece {
    Written(String),
    Computed(Template),
}

impl PropertyValue for Pieces {
    fn kind() -> Kind {
        Kind::Template
    }

    fn parse(setting: &Setting, environment: Environment<'_>) -> Result<Self, Faults> {
        // First as a whole, so that an error points at the right character.
        Template::parse(setting, environment)?;
        let (text, mut done, mut pieces) = (setting.text()?, 0, Vec::new());
        let written = |text: &str| -> Result<Piece, Faults> {
            let value = Template::compile(text, environment.parameters)?.evaluate_alone();
            Ok(Piece::Written(value.map_err(|error| error.to_string())?))
        };
        for range in Template::expression_ranges(text) {
            // Dollars mean something else in front of an expression, so an empty one stands in for it.
            pieces.push(written(&format!("{}${{literal('')}}", &text[done..range.start]))?);
            done = range.end;
            pieces.push(Piece::Computed(Template::compile(&text[range], environment.parameters)?));
        }
        pieces.push(written(&text[done..])?);
        pieces.retain(|piece| !matches!(piece, Piece::Written(text) if text.is_empty()));
        Ok(Self(pieces))
    }
}

impl Pieces {
    /// The text, if it has no expressions.
    pub fn as_written(&self) -> Option<&str> {
        match &self.0[..] {
            [] => Some(""),
            [Piece::Written(text)] => Some(text),
            _ => None,
        }
    }

    pub fn bind<'a>(&'a self, scope: &'a Scope<'a>) -> BoundPieces<'a> {
        let bind = |piece: &'a Piece| match piece {
            Piece::Written(text) => BoundPiece::Written(text),
            Piece::Computed(template) => BoundPiece::Computed(Box::new(template.bind(scope))),
        };
        BoundPieces { pieces: self.0.iter().map(bind).collect(), text: String::new() }
    }
}

enum BoundPiece<'a> {
    Written(&'a str),
    Computed(Box<Bound<'a>>),
}

pub struct BoundPieces<'a> {
    pieces: Vec<BoundPiece<'a>>,
    text: String,
}

impl BoundPieces<'_> {
    /// The value for a row, with each expression's result passed through `append`.
    pub fn join(&mut self, row: usize, append: fn(&str, &mut String)) -> Result<&str, Error> {
        self.text.clear();
        for piece in &mut self.pieces {
            match piece {
                BoundPiece::Written(written) => self.text.push_str(written),
                BoundPiece::Computed(computed) => append(computed.text(row)?, &mut self.text),
            }
        }
        Ok(&self.text)
    }

    pub fn text(&mut self, row: usize) -> Result<&str, Error> {
        self.join(row, verbatim)
    }
}

pub fn verbatim(text: &str, out: &mut String) {
    out.push_str(text);
}

/// Appends a regex that matches just `text`.
pub fn quoted(text: &str, regex: &mut String) {
    regex.push_str(&JavaRegex::quote(text));
}

pub struct Pattern {
    pieces: Pieces,
    flags: &'static str,
    append: fn(&str, &mut String),
    constant: Option<JavaRegex>,
}

impl Pattern {
    /// `flags` are Java's letters, and `append` is [`quoted`] or [`verbatim`].
    pub fn new(pieces: Pieces, flags: &'static str, append: fn(&str, &mut String)) -> Result<Self, String> {
        let compile = |text| JavaRegex::with_flags(text, flags).map_err(|error| error.message);
        let constant = pieces.as_written().map(compile).transpose()?;
        Ok(Self { pieces, flags, append, constant })
    }

    /// The most groups that it can have, if what expressions give is [`quoted`].
    pub fn most_groups(&self) -> usize {
        let brackets = |piece: &Piece| if let Piece::Written(text) = piece { text.matches('(').count() } else { 0 };
        self.constant.as_ref().map_or_else(|| self.pieces.0.iter().map(brackets).sum(), JavaRegex::group_count)
    }

    pub fn bind<'a>(&'a self, scope: &'a Scope<'a>) -> BoundPattern<'a> {
        BoundPattern { pattern: self, pieces: self.pieces.bind(scope), known: Vec::new() }
    }
}

pub struct BoundPattern<'a> {
    pattern: &'a Pattern,
    pieces: BoundPieces<'a>,
    known: Vec<(String, JavaRegex)>,
}

impl BoundPattern<'_> {
    const MOST_KNOWN: usize = 16;

    #[inline]
    pub fn get(&mut self, row: usize) -> Result<&JavaRegex, Error> {
        if let Some(regex) = &self.pattern.constant {
            return Ok(regex);
        }
        let text = self.pieces.join(row, self.pattern.append)?;
        let index = match self.known.iter().position(|(known, _)| known == text) {
            Some(index) => index,
            None => {
                let regex = JavaRegex::with_flags(text, self.pattern.flags).map_err(Error::failed)?;
                self.known.truncate(Self::MOST_KNOWN - 1);
                self.known.insert(0, (text.to_owned(), regex));
                0
            }
        };
        Ok(&self.known[index].1)
    }
}
