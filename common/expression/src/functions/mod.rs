//! The function library that both syntaxes share. Each entry holds a function's signature, reference text and code.

mod arguments;
mod dates;
mod embedded;
mod encoding;
mod entities;
mod escaping;
mod logic;
mod numbers;
mod search;
mod system;
mod text;
mod values;

use std::any::Any;
use std::sync::Arc;

pub(crate) use arguments::{Arguments, Pattern};
pub(crate) use logic::same;

use crate::eval::Node;
use crate::tree::Type;

/// The library, under the headings of its reference pages.
pub(crate) static SECTIONS: &[(&str, &[Function])] = &[
    ("Tests and choices", logic::FUNCTIONS),
    ("Text", text::FUNCTIONS),
    ("Searching and replacing", search::FUNCTIONS),
    ("Numbers", numbers::FUNCTIONS),
    ("Dates and instants", dates::FUNCTIONS),
    ("Escaping", escaping::FUNCTIONS),
    ("Encoding and hashing", encoding::FUNCTIONS),
    ("JSON and expressions in text", embedded::FUNCTIONS),
    ("Functions without a subject", system::FUNCTIONS),
    ("Functions", values::FUNCTIONS),
    ("Operators", values::OPERATORS),
];

type Build = for<'a> fn(&mut Arguments<'a>) -> Node<'a>;

pub(crate) struct Function {
    pub name: &'static str,
    /// The subject comes first.
    pub parameters: &'static [Parameter],
    pub gives: Type,
    pub build: Build,
    pub place: Place,
    /// Whether it can give different results for the same arguments.
    pub varies: bool,
    /// Whether it can do so within one batch.
    pub varies_by_row: bool,
    pub about: &'static str,
    /// An expression, and what it gives for the FlowFile of the reference page.
    pub example: Option<(&'static str, &'static str)>,
}

/// Where a function can be written. All of them work in call expressions.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Place {
    /// After a colon.
    Chained,
    /// At the start of `${…}`.
    Subject,
    /// In call expressions only.
    Call,
}

#[derive(Clone, Copy)]
pub(crate) struct Parameter {
    pub name: &'static str,
    pub kind: Kind,
    pub count: Count,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Count {
    One,
    Optional,
    /// Any number, or none.
    Many,
}

type Prepare = fn(&str) -> Result<Arc<dyn Any + Send + Sync>, String>;

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    /// Every value has a text form.
    Any,
    Number,
    /// A number, and not an instant.
    Decimal,
    Boolean,
    Time,
    Instant,
    List,
    /// Text that is compiled once if it is constant. If `checked`, an invalid literal is a compile error.
    Pattern {
        prepare: Prepare,
        checked: bool,
    },
}

impl Kind {
    pub fn accepts(self, given: Type) -> bool {
        match self {
            _ if given == Type::Any => true,
            Self::Any | Self::Pattern { .. } => true,
            Self::Number | Self::Time => given != Type::Boolean,
            Self::Decimal => !matches!(given, Type::Boolean | Type::Instant),
            Self::Boolean => matches!(given, Type::Boolean | Type::Text),
            Self::Instant => given == Type::Instant,
            // The constant null has the type of text.
            Self::List => given == Type::Text,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Any | Self::Pattern { .. } => "text",
            Self::Number | Self::Decimal => "a number",
            Self::Boolean => "a boolean",
            Self::Time => "a date",
            Self::Instant => "an instant",
            Self::List => "a list",
        }
    }
}

const fn parameter(name: &'static str, kind: Kind) -> Parameter {
    Parameter { name, kind, count: Count::One }
}

const fn any(name: &'static str) -> Parameter {
    parameter(name, Kind::Any)
}

const fn number(name: &'static str) -> Parameter {
    parameter(name, Kind::Number)
}

const fn boolean(name: &'static str) -> Parameter {
    parameter(name, Kind::Boolean)
}

const fn pattern<P: Pattern>(name: &'static str) -> Parameter {
    parameter(name, Kind::Pattern { prepare: |text| Ok(Arc::new(P::prepare(text)?)), checked: true })
}

const SUBJECT: Parameter = any("subject");

impl Parameter {
    const fn optional(self) -> Self {
        Self { count: Count::Optional, ..self }
    }

    const fn many(self) -> Self {
        Self { count: Count::Many, ..self }
    }

    /// For the patterns that NiFi does not look at until it uses them.
    const fn unchecked(mut self) -> Self {
        if let Kind::Pattern { checked, .. } = &mut self.kind {
            *checked = false;
        }
        self
    }
}

const fn function(name: &'static str, parameters: &'static [Parameter], gives: Type, build: Build) -> Function {
    Function {
        name,
        parameters,
        gives,
        build,
        place: Place::Chained,
        varies: false,
        varies_by_row: false,
        about: "",
        example: None,
    }
}

impl Function {
    const fn about(self, about: &'static str) -> Self {
        Self { about, ..self }
    }

    const fn example(self, expression: &'static str, result: &'static str) -> Self {
        Self { example: Some((expression, result)), ..self }
    }

    const fn at(self, place: Place) -> Self {
        Self { place, ..self }
    }

    const fn varying(self) -> Self {
        Self { varies: true, varies_by_row: true, ..self }
    }

    const fn varying_by_batch(self) -> Self {
        Self { varies: true, ..self }
    }

    pub fn parameter(&self, index: usize) -> Parameter {
        self.parameters[index.min(self.parameters.len() - 1)]
    }

    /// `implied` of the `given` arguments were not written between the brackets.
    pub fn check_count(&self, given: usize, implied: usize) -> Result<(), String> {
        let least = self.parameters.iter().filter(|parameter| parameter.count == Count::One).count();
        let is_open = self.parameters.last().is_some_and(|last| last.count == Count::Many);
        // Its pattern and zone come together or not at all.
        let is_half = self.name == "toInstant" && given == 2;
        if given >= least && (is_open || given <= self.parameters.len()) && !is_half {
            return Ok(());
        }
        let advice = if is_half { ", with both arguments or neither" } else { "" };
        Err(format!(
            "wrong number of arguments ({}): it is written {}{advice}",
            given - implied,
            self.signature(implied)
        ))
    }

    /// How it is written, without the first `implied` parameters.
    pub fn signature(&self, implied: usize) -> String {
        let written = self.parameters[implied..].iter().map(|Parameter { name, count, .. }| match count {
            Count::One => name.to_string(),
            Count::Optional => format!("[{name}]"),
            Count::Many => format!("{name}…"),
        });
        format!("{}({})", self.name, written.collect::<Vec<_>>().join(", "))
    }
}

fn all() -> impl Iterator<Item = &'static Function> {
    SECTIONS.iter().flat_map(|(_, functions)| *functions)
}

/// A call expression prefers its own function of a name, and otherwise takes the Expression Language's.
pub(crate) fn find(name: &str, place: Place) -> Option<&'static Function> {
    let named = || all().filter(|function| function.name == name);
    named().find(|function| function.place == place).or_else(|| named().next().filter(|_| place == Place::Call))
}

/// A function that a parser uses for a piece of syntax.
pub(crate) fn builtin(name: &str) -> &'static Function {
    find(name, Place::Call).expect("the parsers name only functions that exist")
}

pub(crate) fn names(place: Place) -> impl Iterator<Item = &'static str> {
    all().filter(move |function| place == Place::Call || function.place == place).map(|function| function.name)
}
