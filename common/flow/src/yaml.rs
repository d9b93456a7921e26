//! YAML, and so JSON, as a tree that remembers where everything stands and keeps each scalar's text as written.

use std::collections::HashMap;
use std::rc::Rc;

use granit_parser::{Event, Parser, ScalarKind, Span};

use crate::diagnostic::{Reporter, Spot};
use crate::limits;

#[derive(Clone, Debug)]
pub(crate) struct Yaml {
    pub at: Spot,
    /// The offset after a scalar.
    pub end: usize,
    pub value: Value,
    /// An error has been reported in it, so it may not say what its author meant.
    pub is_flawed: bool,
    /// Its size with aliases written out.
    pub weight: usize,
    height: usize,
}

#[derive(Clone, Debug)]
pub(crate) enum Value {
    Scalar(Rc<str>, ScalarKind),
    List(Rc<[Yaml]>),
    Map(Rc<[Entry]>),
}

#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub key: Rc<str>,
    /// Where the key stands.
    pub at: Spot,
    pub value: Yaml,
}

impl Yaml {
    pub fn scalar(at: Spot, text: &str, style: ScalarKind) -> Self {
        let weight = text.len() + limits::VALUE_WEIGHT;
        Self { at, end: at.offset, value: Value::Scalar(text.into(), style), is_flawed: false, weight, height: 0 }
    }

    pub fn is_null(&self) -> bool {
        matches!(&self.value, Value::Scalar(text, ScalarKind::Plain) if matches!(&**text, "" | "~" | "null" | "Null" | "NULL"))
    }

    /// The list item or map value that a position or key names.
    pub fn child(&self, step: &str) -> Option<&Yaml> {
        match &self.value {
            Value::Scalar(..) => None,
            Value::List(items) => items.get(step.parse::<usize>().ok()?),
            Value::Map(entries) => entries.iter().find(|entry| entry.key.eq_ignore_ascii_case(step)).map(|e| &e.value),
        }
    }

    /// Where the character at `position` in this scalar's value stands in `source`, past quotes, escapes and folded lines.
    pub fn spot_of(&self, position: usize, source: &str) -> Spot {
        let Value::Scalar(text, style) = &self.value else { return self.at };
        let is_quoted = matches!(style, ScalarKind::SingleQuoted | ScalarKind::DoubleQuoted);
        let mut rest = source.get(self.at.offset + usize::from(is_quoted)..).unwrap_or_default();
        for (index, character) in text.chars().enumerate() {
            if !character.is_whitespace() {
                rest = rest.trim_start();
            }
            if index >= position {
                break;
            }
            let written = match (style, rest.as_bytes()) {
                (ScalarKind::DoubleQuoted, [b'\\', b'x', ..]) => 4,
                (ScalarKind::DoubleQuoted, [b'\\', b'u', ..]) => 6 * character.len_utf16(),
                (ScalarKind::DoubleQuoted, [b'\\', b'U', ..]) => 10,
                (ScalarKind::DoubleQuoted, [b'\\', ..]) | (ScalarKind::SingleQuoted, [b'\'', ..]) => 2,
                _ if character.is_whitespace() && !rest.starts_with(char::is_whitespace) => 0,
                _ => character.len_utf8(),
            };
            rest = rest.get(written..).unwrap_or(rest);
        }
        Spot { offset: source.len() - rest.len(), ..self.at }
    }
}

/// Reads a file of the report. Gives `None` if not even its structure can be read.
pub(crate) fn parse(start: Spot, reporter: Reporter<'_>) -> Option<Yaml> {
    let (_, source) = reporter.report.file(start);
    let mut builder =
        Builder { source: &source, start, reporter, open: Vec::new(), anchors: HashMap::new(), weight: 0, root: None };
    for event in Parser::new_from_str(&source) {
        match event {
            Ok((event, span)) => builder.accept(event, span)?,
            Err(error) => {
                let offset = error.marker().byte_offset().unwrap_or_default();
                // Inside brackets, the comment swallows the closing one.
                for (index, _) in source.match_indices(": #{") {
                    builder.report_comment(index + 2);
                }
                let hint = likely_cause(&source, error.marker().line()).unwrap_or_default();
                let message = format!("this is not valid YAML: {}{hint}", error.info());
                return reporter.refuse(Spot { offset, ..start }, message);
            }
        }
    }
    Some(builder.root.unwrap_or_else(|| Yaml::scalar(start, "", ScalarKind::Plain)))
}

/// What pasted text brings along, and the parser notices up to a few lines later.
fn likely_cause(source: &str, line: usize) -> Option<String> {
    (1..=line).zip(source.lines()).skip(line.saturating_sub(4)).find_map(|(number, text)| {
        let cause = match text.trim_start() {
            _ if text.contains('\u{a0}') => "has a no-break space, which YAML does not take for a space",
            text if text.starts_with("//") => "starts with `//`, but a comment starts with `#`",
            text if text.starts_with("```") => "is a Markdown fence",
            _ => return None,
        };
        Some(format!("; line {number} {cause}"))
    })
}

struct Collection {
    at: Spot,
    is_map: bool,
    anchor: usize,
    children: Vec<Yaml>,
}

struct Builder<'a> {
    source: &'a str,
    start: Spot,
    reporter: Reporter<'a>,
    open: Vec<Collection>,
    anchors: HashMap<usize, Yaml>,
    weight: usize,
    root: Option<Yaml>,
}

impl Builder<'_> {
    fn accept(&mut self, event: Event<'_>, span: Span) -> Option<()> {
        let at = Spot { offset: span.start.byte_offset().unwrap_or_default(), ..self.start };
        let is_map = matches!(event, Event::MappingStart { .. });
        if let Some(tag) = event.tag().filter(|tag| !tag.is_yaml_core_schema()) {
            let message = format!("YAML reads `{}` as a tag; put the value in quotes", tag.original());
            return self.reporter.refuse(at, message);
        }
        let (node, anchor) = match event {
            Event::Scalar { value, style, anchor_id, .. } => {
                let style = style.kind();
                let is_empty = style == ScalarKind::Plain && span.is_empty();
                let mut node = Yaml::scalar(at, if is_empty { "" } else { &value }, style);
                node.end = span.end.byte_offset().unwrap_or(at.offset);
                node.is_flawed = style == ScalarKind::Plain && self.is_cut_short(span, is_empty);
                self.weight += node.weight;
                (node, anchor_id)
            }
            Event::Alias { anchor_id, .. } => {
                let Some(node) = self.anchors.get(&anchor_id).cloned() else {
                    return self.reporter.refuse(at, "an alias cannot stand inside the value that it names");
                };
                self.weight += node.weight;
                (node, 0)
            }
            Event::SequenceStart { anchor_id, .. } | Event::MappingStart { anchor_id, .. } => {
                self.open.push(Collection { at, is_map, anchor: anchor_id, children: Vec::new() });
                self.weight += limits::VALUE_WEIGHT;
                return self.check_limits(at, 0);
            }
            Event::SequenceEnd { .. } | Event::MappingEnd { .. } => {
                let collection = self.open.pop()?;
                let anchor = collection.anchor;
                (self.close(collection), anchor)
            }
            _ => return Some(()),
        };
        self.check_limits(at, node.height)?;
        if anchor != 0 {
            self.anchors.insert(anchor, node.clone());
        }
        match (self.open.last_mut(), &self.root) {
            (Some(parent), _) => parent.children.push(node),
            (None, Some(_)) if node.is_null() => {}
            (None, Some(root)) if !root.is_null() => {
                return self.reporter.refuse(node.at, "a second YAML document starts here; a file holds only one");
            }
            (None, _) => self.root = Some(node),
        }
        Some(())
    }

    fn check_limits(&self, at: Spot, height: usize) -> Option<()> {
        if self.open.len() + height > limits::NESTING {
            return self.reporter.refuse(at, format!("values are nested more than {} deep", limits::NESTING));
        }
        if self.weight > limits::EXPANDED_BYTES {
            return self.reporter.refuse(at, too_large());
        }
        Some(())
    }

    /// Whether a parameter reference follows a plain scalar, as a comment.
    fn is_cut_short(&self, span: Span, is_empty: bool) -> bool {
        let after = self.source.get(span.end.byte_offset().unwrap_or_default()..).unwrap_or_default();
        let rest = match is_empty {
            true => after.strip_prefix([':', '-']).unwrap_or(after).trim_start(),
            false => after.trim_start_matches([' ', '\t']),
        };
        self.report_comment(self.source.len() - rest.len())
    }

    fn report_comment(&self, offset: usize) -> bool {
        let Some(rest) = self.source[offset..].strip_prefix("#{") else { return false };
        let after = rest.trim_start_matches(|c: char| c.is_alphanumeric() || "-_. '".contains(c));
        if !after.starts_with('}') {
            return false;
        }
        let name = &rest[..rest.len() - after.len()];
        let message = format!("YAML reads an unquoted `#{{{name}}}` as a comment; put the whole value in quotes");
        self.reporter.error(Spot { offset, ..self.start }, message);
        true
    }

    fn close(&self, Collection { at, is_map, children, .. }: Collection) -> Yaml {
        let weight = children.iter().map(|child| child.weight).sum::<usize>() + limits::VALUE_WEIGHT;
        let height = children.iter().map(|child| child.height + 1).max().unwrap_or(1);
        let mut is_flawed = children.iter().any(|child| child.is_flawed);
        let value = match is_map {
            true => Value::Map(self.entries(children, &mut is_flawed).into()),
            false => Value::List(children.into()),
        };
        Yaml { at, end: at.offset, value, is_flawed, weight, height }
    }

    fn entries(&self, children: Vec<Yaml>, is_flawed: &mut bool) -> Vec<Entry> {
        let (mut entries, mut merged) = (Vec::<Entry>::new(), Vec::new());
        let mut keys = HashMap::<Rc<str>, usize>::new();
        let mut children = children.into_iter();
        while let (Some(key), Some(value)) = (children.next(), children.next()) {
            let problem = match key.value {
                Value::Scalar(text, ScalarKind::Plain) if &*text == "<<" => {
                    let sources = if let Value::List(items) = value.value { items } else { Rc::from([value]) };
                    let maps = sources.iter().map(|source| match &source.value {
                        Value::Map(entries) => Some(entries.clone()),
                        _ => None,
                    });
                    match maps.collect::<Option<Vec<_>>>() {
                        Some(maps) => {
                            merged.extend(maps);
                            continue;
                        }
                        None => "`<<` takes a map, or a list of maps".to_owned(),
                    }
                }
                Value::Scalar(text, _) if !keys.contains_key(&text) => {
                    keys.insert(text.clone(), entries.len());
                    entries.push(Entry { key: text, at: key.at, value });
                    continue;
                }
                Value::Scalar(text, _) => {
                    entries[keys[&text]].value.is_flawed = true;
                    format!("`{text}` is given twice")
                }
                _ => "a key must be text; put it in quotes".to_owned(),
            };
            self.reporter.error(key.at, problem);
            *is_flawed = true;
        }
        let inherited = merged.iter().flat_map(|map| map.iter());
        let mut all: Vec<_> = inherited.filter(|entry| keys.insert(entry.key.clone(), 0).is_none()).cloned().collect();
        all.extend(entries);
        all
    }
}

pub(crate) fn too_large() -> String {
    format!("with its aliases and group files written out, the flow is larger than {} MB", limits::EXPANDED_BYTES >> 20)
}
