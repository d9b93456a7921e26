//! Takes several paths from a document while validating it, in one pass.

use std::ops::Range;

use super::path::Segment;
use super::scan::{self, Sink, Span};
use super::{JsonError, JsonPath, Kind, Tape, text};

/// Paths that are read together.
///
/// ```
/// use flumen_expression::json::{Extractor, JsonPath};
///
/// let extractor = Extractor::new([JsonPath::compile("$.food")?, JsonPath::compile("$.gone")?]);
/// let mut reader = extractor.reader();
/// let found = reader.read(br#"{"food": "pizza"}"#)?;
/// assert_eq!(found.get(0).map(|found| found.text), Some("pizza"));
/// assert!(found.get(1).is_none());
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
#[derive(Clone, Debug)]
pub struct Extractor {
    /// The keys and indexes of all simple paths, as a tree. A branch comes after its parent.
    branches: Vec<Branch>,
    plans: Vec<Plan>,
}

#[derive(Clone, Debug, Default)]
struct Branch {
    keys: Vec<(Box<str>, usize)>,
    /// A bit for the [`signature`] of each key, which rules out most other keys at once.
    signatures: u64,
    indexes: Vec<(usize, usize)>,
    descendants: Vec<usize>,
}

#[derive(Clone, Debug)]
enum Plan {
    Branch(usize),
    General(JsonPath),
}

/// The place of values that no path wants. It has no branches, and its span is never read.
const IGNORED: usize = 0;
const ROOT: usize = 1;

#[inline(always)]
fn signature(length: usize, first: u8) -> u64 {
    1 << ((length * 11 + usize::from(first)) % 64)
}

impl Extractor {
    pub fn new(paths: impl IntoIterator<Item = JsonPath>) -> Self {
        let mut extractor = Self { branches: vec![Branch::default(); 2], plans: Vec::new() };
        for path in paths {
            let is_simple = path.segments().iter().all(|segment| match segment {
                Segment::Keys(keys) => keys.len() == 1,
                Segment::Indexes(indexes) => indexes.len() == 1 && indexes[0] >= 0,
                _ => false,
            });
            let plan = if is_simple { Plan::Branch(extractor.grow(path.segments())) } else { Plan::General(path) };
            extractor.plans.push(plan);
        }
        extractor
    }

    fn grow(&mut self, segments: &[Segment]) -> usize {
        let mut trail = vec![ROOT];
        for segment in segments {
            let new = self.branches.len();
            let branch = &mut self.branches[trail[trail.len() - 1]];
            let child = match segment {
                Segment::Keys(keys) => {
                    // An empty key's first byte is its closing quote.
                    branch.signatures |= signature(keys[0].len(), keys[0].bytes().next().unwrap_or(b'"'));
                    child_or_insert(&mut branch.keys, keys[0].as_str().into(), new)
                }
                Segment::Indexes(indexes) => child_or_insert(&mut branch.indexes, indexes[0] as usize, new),
                _ => unreachable!("the path is simple"),
            };
            if child == new {
                self.branches.push(Branch::default());
                trail.iter().for_each(|&ancestor| self.branches[ancestor].descendants.push(new));
            }
            trail.push(child);
        }
        trail[trail.len() - 1]
    }

    /// Makes the buffers for reading. Keep it for a whole batch.
    pub fn reader(&self) -> ExtractorReader<'_> {
        ExtractorReader {
            plans: &self.plans,
            spans: Spans { branches: &self.branches, spans: vec![None; self.branches.len()] },
            results: vec![None; self.plans.len()],
            written: String::new(),
            tape: Tape::default(),
        }
    }
}

fn child_or_insert<K: PartialEq>(children: &mut Vec<(K, usize)>, key: K, new: usize) -> usize {
    children.iter().find(|(known, _)| *known == key).map(|(_, child)| *child).unwrap_or_else(|| {
        children.push((key, new));
        new
    })
}

struct Spans<'e> {
    branches: &'e [Branch],
    spans: Vec<Option<Span>>,
}

impl Spans<'_> {
    #[inline(always)]
    fn enter(&mut self, branch: &Branch, key: &[u8]) -> usize {
        let Some(&(_, child)) = branch.keys.iter().find(|(known, _)| crate::functions::same(known.as_bytes(), key))
        else {
            return IGNORED;
        };
        // A repeated key replaces all that the earlier one held.
        self.branches[child].descendants.iter().for_each(|&descendant| self.spans[descendant] = None);
        child
    }

    #[cold]
    fn enter_escaped(&mut self, branch: &Branch, inside: &str) -> usize {
        let mut key = String::new();
        text::unescape(inside, &mut key);
        self.enter(branch, key.as_bytes())
    }
}

impl Sink for Spans<'_> {
    type Place = usize;

    #[inline(always)]
    fn member(&mut self, object: usize, key: Span, text: &str) -> usize {
        let branch = &self.branches[object];
        let (start, end) = (key.start as usize + 1, key.end as usize - 1);
        if key.escaped && branch.signatures != 0 {
            return self.enter_escaped(branch, key.inside(text));
        }
        match branch.signatures & signature(end - start, text.as_bytes()[start]) {
            0 => IGNORED,
            _ => self.enter(branch, &text.as_bytes()[start..end]),
        }
    }

    #[inline(always)]
    fn element(&mut self, array: usize, index: usize) -> usize {
        self.branches[array].indexes.iter().find(|(known, _)| *known == index).map_or(IGNORED, |(_, child)| *child)
    }

    #[inline(always)]
    fn value(&mut self, place: usize, span: Span) {
        if place != IGNORED {
            self.spans[place] = Some(span);
        }
    }
}

/// Reads one document after another, reusing its buffers.
pub struct ExtractorReader<'e> {
    plans: &'e [Plan],
    spans: Spans<'e>,
    results: Vec<Option<Located>>,
    /// The results that are not a plain piece of the document.
    written: String,
    tape: Tape,
}

#[derive(Clone)]
struct Located {
    kind: Kind,
    is_written: bool,
    range: Range<usize>,
}

impl ExtractorReader<'_> {
    /// Fails unless `bytes` are exactly one valid document in UTF-8.
    #[inline]
    pub fn read<'r>(&'r mut self, bytes: &'r [u8]) -> Result<Extracted<'r>, JsonError> {
        self.read_str(super::decode(bytes)?)
    }

    pub fn read_str<'r>(&'r mut self, text: &'r str) -> Result<Extracted<'r>, JsonError> {
        self.spans.spans.fill(None);
        self.written.clear();
        self.tape.clear();
        scan::document(text, ROOT, &mut self.spans)?;
        let mut root = None;
        for (index, plan) in self.plans.iter().enumerate() {
            let in_text = |kind, range| Some(Located { kind, is_written: false, range });
            self.results[index] = match plan {
                Plan::Branch(branch) => match self.spans.spans[*branch] {
                    None => None,
                    Some(Span { kind: Kind::String, escaped: false, start, end }) => {
                        in_text(Kind::String, start as usize + 1..end as usize - 1)
                    }
                    Some(span) if is_verbatim(span, text) => in_text(span.kind, span.start as usize..span.end as usize),
                    Some(span) => Some(self.rewrite(span, text)?),
                },
                Plan::General(path) => self.evaluate(path, text, &mut root)?,
            };
        }
        Ok(Extracted { text, written: &self.written, results: &self.results })
    }

    fn rewrite(&mut self, span: Span, text: &str) -> Result<Located, JsonError> {
        let (start, raw) = (self.written.len(), span.of(text));
        let root = self.tape.append(raw)?;
        self.tape.node(root, raw).write_text(&mut self.written);
        Ok(Located { kind: span.kind, is_written: true, range: start..self.written.len() })
    }

    fn evaluate(
        &mut self,
        path: &JsonPath,
        text: &str,
        root: &mut Option<usize>,
    ) -> Result<Option<Located>, JsonError> {
        let root = match *root {
            Some(root) => root,
            None => *root.insert(self.tape.append(text)?),
        };
        let start = self.written.len();
        Ok(path.read(self.tape.node(root, text))?.map(|item| {
            item.write_text(&mut self.written);
            Located { kind: item.kind(), is_written: true, range: start..self.written.len() }
        }))
    }
}

#[inline(always)]
fn is_verbatim(span: Span, text: &str) -> bool {
    match span.kind {
        Kind::Number => text::is_normal_number(span.of(text)),
        kind => matches!(kind, Kind::Null | Kind::Boolean),
    }
}

/// What the paths found in one document.
#[derive(Clone, Copy)]
pub struct Extracted<'r> {
    text: &'r str,
    written: &'r str,
    results: &'r [Option<Located>],
}

impl<'r> Extracted<'r> {
    /// The result of the path with this index, or `None` if the document has no such path.
    #[inline]
    pub fn get(&self, path: usize) -> Option<Found<'r>> {
        let Located { kind, is_written, range } = self.results[path].clone()?;
        Some(Found { kind, text: &if is_written { self.written } else { self.text }[range] })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Found<'r> {
    pub kind: Kind,
    /// A string without quotes and escapes, a number as NiFi prints it, and anything else as compact JSON. A path that
    /// can match several values gives an array.
    pub text: &'r str,
}
