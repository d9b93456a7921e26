//! What a test expects at one place, and how that differs from what passed there.

use flumen_expression::Condition;
use flumen_model::Batch;
use serde_json::Value;

use super::rehearsal::Rehearsal;
use super::{Failure, Flow, Place, flowfiles, holds};

/// The most FlowFiles that a failure shows, beside those that were expected.
const SHOWN: usize = 20;

pub struct Expectation {
    pub line: usize,
    pub place: Place,
    /// Such as "at `merge`".
    pub described: String,
    pub count: Option<usize>,
    pub each: Option<Pattern>,
    pub flowfiles: Option<Vec<Pattern>>,
    pub is_ordered: bool,
}

/// What must be true of one FlowFile.
#[derive(Default)]
pub struct Pattern {
    /// `None` is an attribute that must be absent.
    pub attributes: Vec<(String, Option<String>)>,
    pub content: Option<Vec<u8>>,
    pub json: Option<Value>,
    pub contains: Vec<String>,
    pub that: Vec<(String, Condition)>,
}

struct Seen {
    flowfile: Batch,
    content: Vec<u8>,
}

impl Seen {
    fn attribute(&self, name: &str) -> Option<&str> {
        self.flowfile.flowfile(0).attribute(name)
    }

    fn has(&self, part: &str) -> bool {
        String::from_utf8_lossy(&self.content).contains(part)
    }

    fn json(&self) -> Result<Value, serde_json::Error> {
        serde_json::from_slice(&self.content)
    }
}

/// Each line in quotes with its line end, so that a difference in white space can be seen.
fn content_lines(content: &[u8]) -> String {
    let line = |line: &[u8]| match str::from_utf8(line) {
        Ok(text) => format!("    {text:?}\n"),
        Err(_) => format!("    \"{}\"\n", line.escape_ascii()),
    };
    format!("  content:\n{}", content.split_inclusive(|&byte| byte == b'\n').map(line).collect::<String>())
}

fn json_lines(mut value: Value) -> String {
    value.sort_all_objects();
    format!("  json: {}\n", format!("{value:#}").replace('\n', "\n  "))
}

fn attribute_line(name: &str, value: Option<&str>) -> String {
    value.map_or_else(|| format!("  {name} is absent\n"), |value| format!("  {name} = {value:?}\n"))
}

impl Pattern {
    /// Whether each of its parts holds.
    fn parts<'a>(&'a self, seen: &'a Seen) -> impl Iterator<Item = bool> {
        let attributes = self.attributes.iter().map(|(name, value)| seen.attribute(name) == value.as_deref());
        attributes
            .chain(self.content.iter().map(|content| *content == seen.content))
            .chain(self.json.iter().map(|json| seen.json().is_ok_and(|actual| actual == *json)))
            .chain(self.contains.iter().map(|part| seen.has(part)))
            .chain(self.that.iter().map(|(_, that)| holds(that, &seen.flowfile, &seen.content) == Ok(true)))
    }

    fn fits(&self, seen: &Seen) -> bool {
        self.parts(seen).all(|holds| holds)
    }

    fn expected(&self) -> String {
        let mut text = "FlowFile\n".to_owned();
        text.extend(self.attributes.iter().map(|(name, value)| attribute_line(name, value.as_deref())));
        text.extend(self.content.as_deref().map(content_lines));
        text.extend(self.json.clone().map(json_lines));
        text.extend(self.contains.iter().map(|part| format!("  contains {part:?}\n")));
        text.extend(self.that.iter().map(|(source, _)| format!("  {source} is true\n")));
        text
    }

    /// The same parts of a FlowFile, as they are.
    fn actual(&self, seen: &Seen) -> String {
        let mut text = "FlowFile\n".to_owned();
        text.extend(self.attributes.iter().map(|(name, _)| attribute_line(name, seen.attribute(name))));
        text.extend(self.content.as_ref().map(|_| content_lines(&seen.content)));
        text.extend(self.json.as_ref().map(|_| seen.json().map_or_else(|_| content_lines(&seen.content), json_lines)));
        for part in &self.contains {
            text += &if seen.has(part) { format!("  contains {part:?}\n") } else { content_lines(&seen.content) };
        }
        for (source, that) in &self.that {
            text += &match holds(that, &seen.flowfile, &seen.content) {
                Ok(value) => format!("  {source} is {value}\n"),
                Err(error) => format!("  {source} fails: {error}\n"),
            };
        }
        text
    }
}

/// All that a FlowFile has but its uuid.
fn in_full(seen: &Seen) -> String {
    let attributes = seen.flowfile.flowfile(0).attributes().filter(|(name, _)| *name != "uuid");
    let attributes: String = attributes.map(|(name, value)| attribute_line(name, Some(value))).collect();
    format!("FlowFile\n{attributes}{}", content_lines(&seen.content))
}

/// Finds a FlowFile for a pattern, moving other patterns on to further FlowFiles where that frees one.
fn assign(pattern: usize, fitting: &[Vec<usize>], owners: &mut [Option<usize>], tried: &mut [bool]) -> bool {
    let free = fitting[pattern].iter().find(|&&index| owners[index].is_none());
    let found = free.or_else(|| {
        fitting[pattern].iter().find(|&&index| {
            !std::mem::replace(&mut tried[index], true)
                && owners[index].is_some_and(|owner| assign(owner, fitting, owners, tried))
        })
    });
    found.inspect(|&&index| owners[index] = Some(pattern)).is_some()
}

impl Expectation {
    /// Whether it accounts for the FlowFiles that stop at a place.
    pub fn covers(&self, place: Place, flow: &Flow) -> bool {
        self.place == place
            || matches!(self.place, Place::Connection(index) if place == Place::At(flow.connections[index].to))
    }

    pub fn judge(&self, rehearsal: &Rehearsal<'_>) -> Option<Failure> {
        let seen =
            || rehearsal.seen(self.place).map(|flowfile| Seen { content: rehearsal.content(&flowfile), flowfile });
        let failure = |problem: String, (expected, actual)| {
            Some(Failure { line: self.line, message: format!("{}: {problem}", self.described), expected, actual })
        };
        let count = rehearsal.count(self.place);
        if let Some(wanted) = self.count.or(self.flowfiles.as_ref().map(Vec::len)).filter(|&wanted| wanted != count) {
            let patterns = self.flowfiles.as_deref().unwrap_or_default();
            let texts = self.compare(patterns, &seen().take(patterns.len() + SHOWN).collect::<Vec<_>>());
            return failure(format!("expected {}, and got {count}", flowfiles(wanted)), texts.unwrap_or_default());
        }
        if let Some(patterns) = &self.flowfiles
            && let Some(texts) = self.compare(patterns, &seen().collect::<Vec<_>>())
        {
            return failure("the FlowFiles differ".to_owned(), texts);
        }
        let each = self.each.as_ref()?;
        if count == 0 && self.count.is_none() {
            return failure("no FlowFile came, so `each` has nothing to check".to_owned(), Default::default());
        }
        let (misfit, number) = seen().zip(1..).find(|(seen, _)| !each.fits(seen))?;
        failure(format!("FlowFile {number} of {count} does not fit `each`"), (each.expected(), each.actual(&misfit)))
    }

    /// Unless all pair up, the patterns that have no FlowFile beside the FlowFiles that have no pattern.
    fn compare(&self, patterns: &[Pattern], seen: &[Seen]) -> Option<(String, String)> {
        let candidates = |index: usize| if self.is_ordered { index..seen.len().min(index + 1) } else { 0..seen.len() };
        let fitting = patterns
            .iter()
            .enumerate()
            .map(|(index, pattern)| candidates(index).filter(|&at| pattern.fits(&seen[at])).collect());
        let (fitting, mut owners): (Vec<Vec<usize>>, _) = (fitting.collect(), vec![None; seen.len()]);
        let unmet: Vec<_> = (0..patterns.len())
            .filter(|&index| !assign(index, &fitting, &mut owners, &mut vec![false; seen.len()]))
            .collect();
        let mut spare: Vec<_> =
            seen.iter().zip(owners).filter(|(_, owner)| owner.is_none()).map(|(seen, _)| seen).collect();
        if unmet.is_empty() && spare.is_empty() {
            return None;
        }
        let (mut expected, mut actual) = (String::new(), String::new());
        for pattern in unmet.into_iter().map(|index| &patterns[index]) {
            expected += &pattern.expected();
            let misses = |&index: &usize| {
                if self.is_ordered { 0 } else { pattern.parts(spare[index]).filter(|holds| !holds).count() }
            };
            let nearest = (0..spare.len()).min_by_key(misses);
            actual.extend(nearest.map(|index| pattern.actual(spare.remove(index))));
        }
        actual.extend(spare.into_iter().map(in_full));
        Some((expected, actual))
    }
}
