//! The JSON documents that `readField` reads: where each comes from, and their parsed form for a batch.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use flumen_model::Values;

use crate::json::{self, JsonError, Tape};

/// Says where named documents are. By default `primary` is the content, and any other name is that attribute.
#[derive(Clone, Debug, Default)]
pub struct Documents(BTreeMap<String, String>);

impl Documents {
    pub(crate) const USUAL: &'static Self = &Self(BTreeMap::new());

    /// Maps a name to `content`, or to the name of an attribute.
    pub fn insert(&mut self, name: impl Into<String>, source: impl Into<String>) {
        self.0.insert(name.into(), source.into());
    }

    /// The attribute that holds the document, or `None` for the content.
    pub(crate) fn attribute<'d>(&'d self, name: &'d str) -> Option<&'d str> {
        match self.0.get(name) {
            Some(source) => (source != "content").then_some(source),
            None => (name != "primary").then_some(name),
        }
    }
}

impl<N: Into<String>, S: Into<String>> FromIterator<(N, S)> for Documents {
    fn from_iter<I: IntoIterator<Item = (N, S)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(name, source)| (name.into(), source.into())).collect())
    }
}

/// Rows are parsed this many at a time, so that they share their allocations.
const CHUNK_ROWS: usize = 64;

/// The parsed documents of a scope: a list with an entry for each source that has been bound. Entries are only ever
/// added, so expressions can borrow them while others are still being bound.
#[derive(Default)]
pub(crate) struct Shelf(OnceLock<Box<Entry>>);

struct Entry {
    attribute: Option<String>,
    chunks: Vec<OnceLock<Chunk>>,
    next: Shelf,
}

#[derive(Default)]
struct Chunk {
    tape: Tape,
    /// Where each row's document starts on the tape, if it has one.
    roots: Vec<Result<Option<usize>, JsonError>>,
}

#[derive(Clone, Copy)]
pub(crate) enum Origin<'a> {
    Attribute(&'a str, Values<'a>),
    Content(Option<&'a [&'a [u8]]>),
}

/// One source's documents, parsed when first read.
pub(crate) struct Reader<'a> {
    origin: Origin<'a>,
    rows: usize,
    chunks: &'a [OnceLock<Chunk>],
}

impl Shelf {
    pub fn reader<'a>(&'a self, origin: Origin<'a>, rows: usize) -> Reader<'a> {
        let attribute = if let Origin::Attribute(name, _) = origin { Some(name) } else { None };
        let mut shelf = self;
        loop {
            let entry = shelf.0.get_or_init(|| {
                let chunks = (0..rows.div_ceil(CHUNK_ROWS)).map(|_| OnceLock::new()).collect();
                Box::new(Entry { attribute: attribute.map(str::to_owned), chunks, next: Self::default() })
            });
            if entry.attribute.as_deref() == attribute {
                return Reader { origin, rows, chunks: &entry.chunks };
            }
            shelf = &entry.next;
        }
    }
}

impl<'a> Reader<'a> {
    fn text(&self, row: usize) -> Result<Option<&'a str>, JsonError> {
        match self.origin {
            Origin::Attribute(_, values) => Ok(values.get(row)),
            Origin::Content(Some(contents)) => json::decode(contents[row]).map(Some),
            Origin::Content(None) => Err(JsonError::new("the content is not available here")),
        }
    }

    /// The row's document, or `None` if its attribute is absent.
    pub fn root(&self, row: usize) -> Result<Option<json::Node<'a>>, JsonError> {
        let first = row - row % CHUNK_ROWS;
        let chunk = self.chunks[row / CHUNK_ROWS].get_or_init(|| {
            let mut tape = Tape::default();
            let rows = first..self.rows.min(first + CHUNK_ROWS);
            let roots = rows.map(|row| self.text(row)?.map(|text| tape.append(text)).transpose()).collect();
            Chunk { tape, roots }
        });
        let root = chunk.roots[row - first].clone()?;
        Ok(root.zip(self.text(row)?).map(|(root, text)| chunk.tape.node(root, text)))
    }
}
