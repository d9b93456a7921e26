//! How a function takes its bound arguments, one after the other, each as the type that it needs.

use std::cell::RefCell;
use std::collections::HashMap;

use crate::error::excerpt;
use crate::eval::{Any, Flag, Node, Numeric, Row, Text};
use crate::{JavaRegex, Replacement, Scope};

pub(crate) struct Arguments<'a> {
    nodes: std::vec::IntoIter<Node<'a>>,
    pub scope: &'a Scope<'a>,
}

impl<'a> Arguments<'a> {
    pub fn new(nodes: Vec<Node<'a>>, scope: &'a Scope<'a>) -> Self {
        Self { nodes: nodes.into_iter(), scope }
    }

    pub fn remaining(&self) -> &[Node<'a>] {
        self.nodes.as_slice()
    }

    pub fn node(&mut self) -> Node<'a> {
        self.nodes.next().expect("the number of arguments has been checked")
    }

    pub fn text(&mut self) -> Text<'a> {
        self.node().into_text()
    }

    pub fn number(&mut self) -> Numeric<'a> {
        self.node().into_number()
    }

    pub fn flag(&mut self) -> Flag<'a> {
        self.node().into_flag()
    }

    pub fn any(&mut self) -> Any<'a> {
        self.node().into_any()
    }

    pub fn pattern<P: Pattern>(&mut self) -> Prepared<'a, P> {
        match self.node() {
            Node::Prepared(fixed) => Prepared::Fixed(fixed.downcast_ref().expect("the signature names this pattern")),
            other => Prepared::Varying(other.into_text(), RefCell::default()),
        }
    }

    pub fn optional<T>(&mut self, take: fn(&mut Self) -> T) -> Option<T> {
        (!self.remaining().is_empty()).then(|| take(self))
    }

    pub fn text_or(&mut self, default: &'static str) -> Text<'a> {
        self.optional(Self::text).unwrap_or(Text::fixed(Some(default)))
    }

    pub fn rest<T>(&mut self, take: fn(&mut Self) -> T) -> Vec<T> {
        std::iter::from_fn(|| self.optional(take)).collect()
    }

    /// A function of the subject's text that leaves null as it is.
    pub fn map(&mut self, change: impl for<'r> Fn(&'r str, &Row<'r, 'a>) -> Option<&'r str> + Send + 'a) -> Node<'a> {
        let subject = self.text();
        Node::text(move |row| change(subject.get(row)?, row))
    }

    /// A function of the subject's text and one more, which gives the empty text for a null subject.
    pub fn cut(
        &mut self,
        cut: impl for<'r> Fn(&'r str, Option<&'r str>, &Row<'r, 'a>) -> Option<&'r str> + Send + 'a,
    ) -> Node<'a> {
        let (subject, other) = (self.text(), self.text());
        Node::text(move |row| subject.get(row).map_or(Some(""), |subject| cut(subject, other.get(row), row)))
    }

    /// A test of two texts that is false if either is null.
    pub fn compare(&mut self, test: impl Fn(&str, &str) -> bool + Send + 'a) -> Node<'a> {
        let (subject, other) = (self.text(), self.text());
        match (subject, other.as_fixed()) {
            (Text::Column(values), Some(fixed)) => Node::test(move |row| Some(test(values.get(row.index)?, fixed))),
            (subject, _) => Node::test(move |row| Some(test(subject.get(row)?, other.get(row)?))),
        }
    }
}

/// Something that is compiled from text before it is used.
pub(crate) trait Pattern: Sized + Send + Sync + 'static {
    fn prepare(text: &str) -> Result<Self, String>;
}

pub(crate) enum Prepared<'a, P> {
    Fixed(&'a P),
    /// Comes from the FlowFile, with the ones that this batch has used.
    Varying(Text<'a>, RefCell<HashMap<String, Result<P, String>>>),
}

impl<'a, P: Pattern> Prepared<'a, P> {
    const REMEMBERED: usize = 64;

    /// Gives `apply` the pattern, which is `None` if its text is null.
    #[inline]
    pub fn with_any<T>(&self, row: &Row<'_, 'a>, apply: impl FnOnce(Result<Option<&P>, &str>) -> T) -> T {
        let (text, known) = match self {
            Self::Fixed(pattern) => return apply(Ok(Some(pattern))),
            Self::Varying(text, known) => (text.get(row), known),
        };
        let Some(text) = text else { return apply(Ok(None)) };
        let mut known = known.borrow_mut();
        if !known.contains_key(text) {
            if known.len() == Self::REMEMBERED {
                known.clear();
            }
            known.insert(text.to_owned(), P::prepare(text));
        }
        apply(known[text].as_ref().map(Some).map_err(String::as_str))
    }

    /// The same, failing if the pattern is invalid.
    #[inline]
    pub fn with_optional<T>(&self, row: &Row<'_, 'a>, apply: impl FnOnce(Option<&P>) -> Option<T>) -> Option<T> {
        self.with_any(row, |pattern| apply(row.check(pattern)?))
    }

    /// The same, failing also if it is null.
    #[inline]
    pub fn with<T>(&self, row: &Row<'_, 'a>, role: &str, apply: impl FnOnce(&P) -> Option<T>) -> Option<T> {
        self.with_optional(row, |pattern| apply(row.require(pattern, role)?))
    }
}

impl Pattern for JavaRegex {
    fn prepare(text: &str) -> Result<Self, String> {
        Self::new(text).map_err(|error| format!("the regex `{}` is not valid: {}", excerpt(text), error.message))
    }
}

impl Pattern for Replacement {
    fn prepare(text: &str) -> Result<Self, String> {
        Ok(Self::new(text))
    }
}
