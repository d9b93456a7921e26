//! JSONPath, in the dialect of Jayway's library, which NiFi uses.

use std::cell::Cell;
use std::fmt;
use std::sync::Arc;

use super::document::{write_list, write_member};
use super::filter::Filter;
use super::path_functions::PathFunction;
use super::{JsonError, Kind, Node, path_syntax, text};
use crate::number::Number;
use crate::{CompileError, limits};

#[derive(Clone)]
pub struct JsonPath(Arc<(String, Path)>);

pub(super) struct Path {
    /// Starts at `@` rather than `$`.
    pub is_relative: bool,
    pub segments: Vec<Segment>,
}

pub(super) enum Segment {
    Keys(Vec<String>),
    /// A negative index counts from the end.
    Indexes(Vec<i64>),
    Slice(Option<i64>, Option<i64>),
    Wildcard,
    /// `..`: the next segment applies at every depth.
    Scan,
    Filter(Filter),
    Function(PathFunction),
}

impl Segment {
    fn is_definite(&self, is_last: bool) -> bool {
        match self {
            Self::Keys(keys) => keys.len() == 1 || is_last,
            Self::Indexes(indexes) => indexes.len() == 1,
            Self::Function(_) => true,
            Self::Slice(..) | Self::Wildcard | Self::Scan | Self::Filter(_) => false,
        }
    }
}

/// What a path gives: a value in the document, or one that is made from them.
#[derive(Clone)]
pub enum Item<'d> {
    Node(Node<'d>),
    List(Vec<Item<'d>>),
    /// Some of an object's keys and values.
    Object(Vec<(Node<'d>, Node<'d>)>),
    Number(Number),
    Text(String),
    Null,
}

impl<'d> Item<'d> {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Node(node) => node.kind(),
            Self::List(_) => Kind::Array,
            Self::Object(_) => Kind::Object,
            Self::Number(_) => Kind::Number,
            Self::Text(_) => Kind::String,
            Self::Null => Kind::Null,
        }
    }

    /// An array's elements. Anything else has none.
    pub fn elements(&self) -> Vec<Self> {
        match self {
            Self::Node(node) => node.elements().map(Self::Node).collect(),
            Self::List(items) => items.clone(),
            _ => Vec::new(),
        }
    }

    /// Appends a string without its quotes and escapes, and anything else as compact JSON.
    pub fn write_text(&self, out: &mut String) {
        match self {
            Self::Node(node) => node.write_text(out),
            Self::Text(text) => out.push_str(text),
            _ => self.write_json(out),
        }
    }

    pub fn write_json(&self, out: &mut String) {
        match self {
            Self::Node(node) => node.write_json(out),
            Self::List(items) => write_list(out, ['[', ']'], items.iter(), Self::write_json),
            Self::Object(members) => write_list(out, ['{', '}'], members.iter().copied(), write_member),
            Self::Number(number) => number.write_to(out),
            Self::Text(text) => text::write_string(text, out),
            Self::Null => out.push_str("null"),
        }
    }
}

impl JsonPath {
    pub fn compile(text: &str) -> Result<Self, CompileError> {
        let path = path_syntax::parse(text).map_err(|error| error.within(text))?;
        Ok(Self(Arc::new((text.to_owned(), path))))
    }

    pub fn as_str(&self) -> &str {
        &self.0.0
    }

    /// Whether it names one value. Any other path gives a list of its matches, however few.
    pub fn is_definite(&self) -> bool {
        self.0.1.is_definite()
    }

    pub(super) fn segments(&self) -> &[Segment] {
        &self.0.1.segments
    }

    /// `None` if the document has no such path. It fails only if the search is over the limit of steps.
    pub fn read<'d>(&self, root: Node<'d>) -> Result<Option<Item<'d>>, JsonError> {
        let walk = Walk::new(root);
        let item = self.0.1.read(root, &walk);
        walk.finish().map(|()| item)
    }
}

impl fmt::Debug for JsonPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}

/// One search of a document.
pub(super) struct Walk<'d> {
    pub root: Node<'d>,
    steps_left: Cell<usize>,
}

impl<'d> Walk<'d> {
    fn new(root: Node<'d>) -> Self {
        Self { root, steps_left: Cell::new(limits::JSON_PATH_STEPS + limits::STEPS_PER_UNIT * root.weight()) }
    }

    /// Counts steps, and says whether the search may go on.
    pub fn spend(&self, steps: usize) -> bool {
        self.steps_left.set(self.steps_left.get().saturating_sub(steps));
        self.steps_left.get() > 0
    }

    fn finish(&self) -> Result<(), JsonError> {
        if self.spend(0) { Ok(()) } else { Err(JsonError::new("the JSONPath takes too many steps on this document")) }
    }

    /// Gives `found` each match of `segments`. `None` means that the path does not exist, which matters only while
    /// every segment so far has been definite; after that, what does not fit is skipped.
    fn select(&self, node: Node<'d>, segments: &[Segment], found: &mut dyn FnMut(Item<'d>)) -> Option<()> {
        self.spend(1).then_some(())?;
        let Some((segment, rest)) = segments.split_first() else {
            // Writing a match out takes time in proportion to its size.
            self.spend(node.weight() / limits::STEPS_PER_UNIT);
            found(Item::Node(node));
            return Some(());
        };
        let array = || (node.kind() == Kind::Array).then_some(node);
        let mut each = |nodes: &mut dyn Iterator<Item = Node<'d>>| {
            nodes.take_while(|_| self.spend(1)).for_each(|node| _ = self.select(node, rest, found));
        };
        match segment {
            Segment::Keys(keys) if keys.len() == 1 => return self.select(node.get(&keys[0])?, rest, found),
            Segment::Keys(_) if node.kind() != Kind::Object => return None,
            Segment::Keys(keys) if rest.is_empty() => {
                let member = |key: &String| node.members().filter(|(name, _)| name.is_str(key)).last();
                found(Item::Object(keys.iter().filter_map(member).collect()));
            }
            Segment::Keys(keys) => each(&mut keys.iter().filter_map(|key| node.get(key))),
            Segment::Indexes(indexes) if indexes.len() == 1 => {
                // An index outside the array is no match, rather than a path that does not exist.
                return element(array()?, indexes[0]).map_or(Some(()), |element| self.select(element, rest, found));
            }
            Segment::Indexes(indexes) => {
                array().map(|array| each(&mut indexes.iter().filter_map(|&index| element(array, index))))?
            }
            Segment::Slice(from, to) => {
                let length = array()?.elements().count() as i64;
                let place = |bound: i64| if bound < 0 { length + bound } else { bound }.clamp(0, length) as usize;
                each(&mut node.elements().take(place(to.unwrap_or(length))).skip(place(from.unwrap_or(0))));
            }
            Segment::Wildcard => each(&mut node.values()),
            Segment::Scan => self.scan(node, rest, found),
            Segment::Filter(filter) => match node.kind() {
                Kind::Array => each(&mut node.elements().filter(|element| filter.accepts(*element, self))),
                Kind::Object => each(&mut filter.accepts(node, self).then_some(node).into_iter()),
                _ => return None,
            },
            Segment::Function(function) => found(function.apply(Item::Node(node), self)?),
        }
        Some(())
    }

    fn scan(&self, node: Node<'d>, segments: &[Segment], found: &mut dyn FnMut(Item<'d>)) {
        let applies = match segments.first() {
            Some(Segment::Keys(keys)) => keys.len() == 1 || keys.iter().all(|key| node.get(key).is_some()),
            // An array's elements are tested when the scan comes to them.
            Some(Segment::Filter(_)) => node.kind() == Kind::Object,
            _ => true,
        };
        if applies {
            self.select(node, segments, found);
        }
        for child in node.values().take_while(|_| self.spend(1)) {
            match segments.split_first() {
                _ if !child.kind().is_scalar() => self.scan(child, segments, found),
                Some((Segment::Filter(filter), rest)) if node.kind() == Kind::Array && filter.accepts(child, self) => {
                    self.select(child, rest, found);
                }
                _ => {}
            }
        }
    }
}

pub(super) fn element(array: Node<'_>, index: i64) -> Option<Node<'_>> {
    let index = if index < 0 { array.elements().count() as i64 + index } else { index };
    array.elements().nth(usize::try_from(index).ok()?)
}

impl Path {
    /// The segments that a function aggregates over, as in `$..price.sum()`, and that function.
    fn aggregate(&self) -> Option<(&[Segment], &PathFunction)> {
        let (Segment::Function(function), before) = self.segments.split_last()? else { return None };
        before.iter().any(|segment| matches!(segment, Segment::Scan)).then_some((before, function))
    }

    pub fn is_definite(&self) -> bool {
        let is_definite = |(index, segment): (usize, &Segment)| segment.is_definite(index + 1 == self.segments.len());
        self.segments.iter().enumerate().all(is_definite) || self.aggregate().is_some()
    }

    pub fn read<'d>(&self, current: Node<'d>, walk: &Walk<'d>) -> Option<Item<'d>> {
        let start = if self.is_relative { current } else { walk.root };
        let all = |segments| {
            let mut items = Vec::new();
            walk.select(start, segments, &mut |item| items.push(item)).map(|()| items)
        };
        if let Some((before, function)) = self.aggregate() {
            return function.apply_to_matches(all(before)?, walk);
        }
        if !self.is_definite() {
            return all(&self.segments).map(Item::List);
        }
        let mut only = None;
        walk.select(start, &self.segments, &mut |item| only = Some(item))?;
        only
    }
}
