//! JSONPath's filters: `[?(@.qty > 1 && @.sku in ['a', 'b'])]`.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::collections::BTreeMap;

use super::path::{Item, Path, Walk};
use super::{Kind, Node};
use crate::JavaRegex;
use crate::number::Number;

pub(super) enum Filter {
    /// Alternatives, each a list of tests that must all pass.
    AnyOf(Vec<Vec<Filter>>),
    Not(Box<Filter>),
    Exists(Path),
    Matches(Term, JavaRegex),
    Compare(Term, Operator, Term),
}

pub(super) enum Term {
    Path(Path),
    Literal(Operand<'static>),
}

#[derive(Clone, Copy)]
pub(super) enum Operator {
    Equal,
    Identical,
    Unequal,
    NotIdentical,
    Order(fn(Ordering) -> bool),
    In,
    NotIn,
    SubsetOf,
    AnyOf,
    NoneOf,
    All,
    Contains,
    Size,
    Empty,
    Exists,
}

#[derive(Clone)]
pub(super) enum Operand<'d> {
    Missing,
    Null,
    Boolean(bool),
    Number(Number),
    Text(Cow<'d, str>),
    List(Vec<Operand<'d>>),
    Object(BTreeMap<Cow<'d, str>, Operand<'d>>),
}

impl Filter {
    pub fn accepts<'d>(&self, node: Node<'d>, walk: &Walk<'d>) -> bool {
        match self {
            _ if !walk.spend(1) => false,
            Self::AnyOf(alternatives) => {
                alternatives.iter().any(|tests| tests.iter().all(|test| test.accepts(node, walk)))
            }
            Self::Not(filter) => !filter.accepts(node, walk),
            Self::Exists(path) => {
                path.read(node, walk).is_some_and(|item| !matches!(item, Item::List(matches) if matches.is_empty()))
            }
            Self::Compare(left, operator, right) => operator.holds(&left.value(node, walk), &right.value(node, walk)),
            Self::Matches(term, regex) => {
                // A runaway regex uses up the walk's steps, and so fails the search.
                let matches = |operand: &Operand<'_>| {
                    operand.text().is_some_and(|text| regex.matches(&text).unwrap_or_else(|_| walk.spend(usize::MAX)))
                };
                match &*term.value(node, walk) {
                    Operand::List(items) => items.iter().any(matches),
                    operand => matches(operand),
                }
            }
        }
    }
}

impl Term {
    pub fn value<'t, 'd: 't>(&'t self, node: Node<'d>, walk: &Walk<'d>) -> Cow<'t, Operand<'t>> {
        match self {
            Self::Literal(operand) => Cow::Borrowed(operand),
            Self::Path(path) => Cow::Owned(path.read(node, walk).map_or(Operand::Missing, Operand::from)),
        }
    }
}

impl Operator {
    pub fn named(name: &str) -> Option<Self> {
        Some(match name.to_ascii_lowercase().as_str() {
            "==" => Self::Equal,
            "===" => Self::Identical,
            "!=" => Self::Unequal,
            "!==" => Self::NotIdentical,
            "<" => Self::Order(Ordering::is_lt),
            "<=" => Self::Order(Ordering::is_le),
            ">" => Self::Order(Ordering::is_gt),
            ">=" => Self::Order(Ordering::is_ge),
            "in" => Self::In,
            "nin" => Self::NotIn,
            "subsetof" => Self::SubsetOf,
            "anyof" => Self::AnyOf,
            "noneof" => Self::NoneOf,
            "all" => Self::All,
            "contains" => Self::Contains,
            "size" => Self::Size,
            "empty" => Self::Empty,
            "exists" => Self::Exists,
            _ => return None,
        })
    }

    fn holds(self, left: &Operand<'_>, right: &Operand<'_>) -> bool {
        use Operand::{Boolean, List, Missing, Number, Text};
        let has = |list: &[Operand<'_>], wanted: &Operand<'_>| list.iter().any(|item| item.equals(wanted));
        match (self, left, right) {
            (Self::Equal, _, _) => left.equals(right),
            (Self::Unequal, _, _) => !left.equals(right),
            (Self::Identical, _, _) => {
                std::mem::discriminant(left) == std::mem::discriminant(right) && left.equals(right)
            }
            (Self::NotIdentical, _, _) => !Self::Identical.holds(left, right),
            (Self::Order(wanted), Number(left), Number(right)) => left.compare(*right).is_some_and(wanted),
            (Self::Order(wanted), Text(left), Text(right)) => wanted(left.cmp(right)),
            (Self::In, _, List(list)) => has(list, left),
            (Self::NotIn, _, _) => !Self::In.holds(left, right),
            (Self::SubsetOf, List(part), List(whole)) | (Self::All, List(whole), List(part)) => {
                part.iter().all(|item| has(whole, item))
            }
            (Self::AnyOf, List(left), List(right)) => left.iter().any(|item| has(right, item)),
            (Self::NoneOf, List(left), List(right)) => !left.iter().any(|item| has(right, item)),
            (Self::Contains, List(list), _) => has(list, right),
            (Self::Contains, Text(left), Text(right)) => left.contains(&**right),
            (Self::Size, _, Number(size)) => left.length().is_some_and(|length| length as i64 == size.whole()),
            (Self::Empty, _, Boolean(wanted)) => left.length().is_some_and(|length| (length == 0) == *wanted),
            (Self::Exists, _, Boolean(wanted)) => matches!(left, Missing) != *wanted,
            _ => false,
        }
    }
}

impl Operand<'_> {
    /// A number also equals the string that spells it.
    fn equals(&self, other: &Operand<'_>) -> bool {
        use Operand::{Boolean, List, Null, Object, Text};
        match (self, other) {
            (Null, Null) => true,
            (Boolean(left), Boolean(right)) => left == right,
            (Text(left), Text(right)) => left == right,
            (Operand::Number(left), Operand::Number(right)) => left.compare(*right) == Some(Ordering::Equal),
            (Operand::Number(number), Text(text)) | (Text(text), Operand::Number(number)) => {
                Number::parse(text).ok().flatten().and_then(|parsed| parsed.compare(*number)) == Some(Ordering::Equal)
            }
            (List(left), List(right)) => left.len() == right.len() && left.iter().zip(right).all(|(a, b)| a.equals(b)),
            (Object(left), Object(right)) => {
                left.len() == right.len() && left.iter().zip(right).all(|(a, b)| a.0 == b.0 && a.1.equals(b.1))
            }
            _ => false,
        }
    }

    fn length(&self) -> Option<usize> {
        match self {
            Self::Text(text) => Some(text.encode_utf16().count()),
            Self::List(items) => Some(items.len()),
            Self::Object(members) => Some(members.len()),
            _ => None,
        }
    }

    pub fn text(&self) -> Option<Cow<'_, str>> {
        match self {
            Self::Text(text) => Some(Cow::Borrowed(text)),
            Self::Boolean(boolean) => Some(boolean.to_string().into()),
            Self::Number(number) => {
                let mut text = String::new();
                number.write_to(&mut text);
                Some(text.into())
            }
            _ => None,
        }
    }
}

impl<'d> From<Item<'d>> for Operand<'d> {
    fn from(item: Item<'d>) -> Self {
        let member = |(key, value): (Node<'d>, Node<'d>)| (key.text(), Item::Node(value).into());
        match item {
            Item::Null => Self::Null,
            Item::Number(number) => Self::Number(number),
            Item::Text(text) => Self::Text(text.into()),
            Item::List(items) => Self::List(items.into_iter().map(Self::from).collect()),
            Item::Object(members) => Self::Object(members.into_iter().map(member).collect()),
            Item::Node(node) => match node.kind() {
                Kind::Null => Self::Null,
                Kind::Boolean => Self::Boolean(node.raw() == "true"),
                Kind::Number => node.number().map_or(Self::Null, Self::Number),
                Kind::String => Self::Text(node.text()),
                Kind::Array => Item::List(item.elements()).into(),
                Kind::Object => Self::Object(node.members().map(member).collect()),
            },
        }
    }
}
