//! FlattenJson.

use std::fmt::Write;

use flumen_expression::{Scope, Template};
use flumen_model::Batch;
use flumen_processor::*;

use crate::value::{Gaps, Members, Text, Value, parse};

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "FlattenJson",
    summary: "Turns nested JSON into one object whose keys are paths, or back.",
    details: "\
`{\"a\":{\"b\":[1,{\"c\":{\"d\":2}}]}}` becomes:

| `Flatten Mode` | Result |
|---|---|
| `keep arrays` | `{\"a.b\":[1,{\"c.d\":2}]}` |
| `normal`, `keep primitive arrays` | `{\"a.b[0]\":1,\"a.b[1].c.d\":2}` |
| `dot notation` | `{\"a.b.0\":1,\"a.b.1.c.d\":2}` |

Empty objects and arrays stay as values. A name that is empty, or holds the separator or a bracket, is written as \
`[\"x.y\"]`, so that it can be unflattened. In `dot notation`, a name made of digits is unflattened as an index.

The document is held in memory and may have 128 MB and 256 levels, also once it is unflattened. Flattened keys may take \
256 MB together, and unflattening may leave 4 million gaps in arrays, which it fills with null.

Differences from NiFi:

- Where two values would get the same place, the FlowFile goes to `failure` instead of losing one.
- Numbers keep their digits, and strings have only the escapes that JSON needs.
- `Pretty Print JSON` has the layout of JoltTransformJSON.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[],
    build,
};

relationships! {
    SUCCESS = "success": "FlowFiles with their new JSON.";
    FAILURE = "failure": "FlowFiles that are not JSON, or whose keys clash.";
}

choices! {
    enum Mode {
        /// Elements get keys such as `a[0]`.
        Normal = "normal",
        /// Arrays stay, and the objects in them are flattened.
        KeepArrays = "keep arrays",
        /// Elements get keys such as `a.0`.
        Dots = "dot notation",
        /// As `normal`, but arrays without objects or arrays in them stay.
        KeepPrimitiveArrays = "keep primitive arrays",
    }
}

choices! {
    enum Direction {
        Flatten = "flatten",
        Unflatten = "unflatten",
    }
}

properties! {
    struct Settings {
        /// The one character between the names of a path.
        "Separator" separator: Template = ".",
        /// What becomes of arrays.
        "Flatten Mode" mode: Mode = "keep arrays",
        /// Whether to write every name as it is, even if it holds the separator or a bracket.
        "Ignore Reserved Characters" ignores_reserved: bool = "false",
        /// The direction.
        "Return Type" direction: Direction = "flatten",
        /// Of the content and of the result.
        "Character Set" charset: Charset = "UTF-8",
        /// Whether to indent the result.
        "Pretty Print JSON" is_pretty: bool = "false",
    }
}

const MOST_KEY_BYTES: usize = 256 << 20;
const MOST_LEVELS: usize = 256;
const SEPARATOR_RULE: &str = "must be one character, and not a quote, a bracket or a digit";

fn build(setup: &mut Setup) -> Option<Processor> {
    let settings: Settings = setup.properties()?;
    if settings.separator.as_constant().is_some_and(|text| separator(text).is_none()) {
        return setup.invalid("Separator", SEPARATOR_RULE);
    }
    Some(Processor::transform(settings))
}

fn separator(text: &str) -> Option<char> {
    text.parse().ok().filter(|c| !matches!(c, '"' | '[' | ']' | '0'..='9'))
}

struct Flattener<'s> {
    settings: &'s Settings,
    separator: char,
    key_bytes: usize,
}

impl Flattener<'_> {
    fn opens(&self, value: &Value<'_>) -> bool {
        match (value, self.settings.mode) {
            (Value::Map(members), _) => !members.is_empty(),
            (Value::List(items), Mode::Normal | Mode::Dots) => !items.is_empty(),
            (Value::List(items), Mode::KeepPrimitiveArrays) => {
                items.iter().any(|item| matches!(item, Value::List(_) | Value::Map(_)))
            }
            _ => false,
        }
    }

    fn flatten<'a>(&mut self, value: Value<'a>) -> Result<Value<'a>, String> {
        if self.opens(&value) {
            let mut flat = Members::default();
            self.collect(value, &mut String::new(), &mut flat)?;
            return Ok(Value::Map(Box::new(flat)));
        }
        let Value::List(items) = value else { return Ok(value) };
        items.into_iter().map(|item| self.flatten(item)).collect::<Result<_, _>>().map(Value::List)
    }

    fn collect<'a>(&mut self, value: Value<'a>, path: &mut String, flat: &mut Members<'a>) -> Result<(), String> {
        let (start, opens) = (path.len(), self.opens(&value));
        match value {
            Value::Map(members) if opens => members.into_iter().try_for_each(|(name, member)| {
                path.truncate(start);
                self.push_name(&name, path);
                self.collect(member, path, flat)
            }),
            Value::List(items) if opens => items.into_iter().enumerate().try_for_each(|(index, item)| {
                path.truncate(start);
                match self.settings.mode {
                    Mode::Dots => self.push_name(&index.to_string(), path),
                    _ => write!(path, "[{index}]").expect("writing to a string succeeds"),
                }
                self.collect(item, path, flat)
            }),
            leaf => {
                self.key_bytes += path.len();
                if self.key_bytes > MOST_KEY_BYTES {
                    return Err(format!("the keys would take more than {}", DataSize(MOST_KEY_BYTES as u64)));
                }
                match flat.insert(path.clone().into(), self.flatten(leaf)?) {
                    Some(_) => Err(format!("two values would get the key `{path}`")),
                    None => Ok(()),
                }
            }
        }
    }

    fn push_name(&self, name: &str, path: &mut String) {
        if !self.settings.ignores_reserved && (name.is_empty() || name.contains([self.separator, '[', ']'])) {
            path.push('[');
            flumen_expression::json::write_string(name, path);
            path.push(']');
        } else {
            path.extend((!path.is_empty()).then_some(self.separator));
            path.push_str(name);
        }
    }
}

enum Step {
    Name(String),
    Index(usize),
}

struct Unflattener {
    mode: Mode,
    separator: char,
    gaps: Gaps,
}

/// The `[0]` or `["name"]` that the text starts with, and what follows it.
fn bracketed(text: &str) -> Option<(Step, &str)> {
    let inside = text.strip_prefix('[')?;
    if let Some(quoted) = inside.strip_prefix('"') {
        let mut is_escaped = false;
        let end = quoted.find(|c| {
            let was_escaped = std::mem::take(&mut is_escaped);
            is_escaped = c == '\\' && !was_escaped;
            c == '"' && !was_escaped
        })?;
        let rest = quoted[end + 1..].strip_prefix(']')?;
        let name = parse(&inside.as_bytes()[..end + 2]).ok()?.root().text().into_owned();
        return Some((Step::Name(name), rest));
    }
    let (digits, rest) = inside.split_at(inside.find(|c: char| !c.is_ascii_digit())?);
    Some((Step::Index(digits.parse().ok()?), rest.strip_prefix(']')?))
}

impl Unflattener {
    /// The first step of a key, and the rest. A bracket that opens no index or quoted name is part of a name.
    fn step<'k>(&self, key: &'k str) -> (Step, &'k str) {
        bracketed(key).unwrap_or_else(|| {
            let ends = |&(at, c): &(usize, char)| c == self.separator || bracketed(&key[at..]).is_some();
            let (name, rest) = key.split_at(key.char_indices().find(ends).map_or(key.len(), |(at, _)| at));
            let index = name.parse().ok().filter(|index: &usize| self.mode == Mode::Dots && index.to_string() == name);
            (index.map_or_else(|| Step::Name(name.to_owned()), Step::Index), rest)
        })
    }

    fn unflatten<'a>(&mut self, value: Value<'a>, depth: usize) -> Result<Value<'a>, String> {
        match value {
            Value::List(items) => {
                items.into_iter().map(|item| self.unflatten(item, depth + 1)).collect::<Result<_, _>>().map(Value::List)
            }
            Value::Map(members) if !members.is_empty() => {
                let mut root = Value::Null;
                members.into_iter().try_for_each(|(key, member)| self.insert(&mut root, &key, member, depth))?;
                Ok(root)
            }
            other => Ok(other),
        }
    }

    fn insert<'a>(&mut self, root: &mut Value<'a>, key: &str, value: Value<'a>, depth: usize) -> Result<(), String> {
        let clash = || format!("the key `{key}` clashes with an earlier one");
        let (mut place, mut rest) = (root, key);
        for depth in depth + 1..=MOST_LEVELS {
            let (step, after) = self.step(rest);
            if place.is_null() {
                *place = if matches!(step, Step::Name(_)) { Value::empty_map() } else { Value::List(Vec::new()) };
            }
            place = match (step, place) {
                (Step::Name(name), Value::Map(members)) => members.entry(Text::Owned(name)).or_default(),
                (Step::Index(index), Value::List(items)) => self.gaps.reach(items, index)?,
                _ => return Err(clash()),
            };
            if after.is_empty() {
                if !place.is_null() {
                    return Err(clash());
                }
                *place = self.unflatten(value, depth)?;
                return Ok(());
            }
            rest = after.strip_prefix(self.separator).unwrap_or(after);
        }
        Err(format!("the result would have more than {MOST_LEVELS} levels"))
    }
}

impl Transform for Settings {
    fn transform(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let scope = Scope::new(input);
        let (mut separators, mut buffer, mut result) = (self.separator.bind(&scope), Vec::new(), String::new());
        out.each(|flowfile, out| {
            let separator = separator(separators.text(flowfile.row)?);
            let separator = separator.ok_or_else(|| Error::failed(format!("`Separator` {SEPARATOR_RULE}")))?;
            let text = self.charset.decode(cx.read_whole(flowfile.content(), &mut buffer)?)?;
            let document = parse(text.as_bytes()).map_err(Error::Failed)?;
            let value = document.root().into();
            let value = match self.direction {
                Direction::Flatten => Flattener { settings: self, separator, key_bytes: 0 }.flatten(value),
                Direction::Unflatten => {
                    Unflattener { mode: self.mode, separator, gaps: Gaps::default() }.unflatten(value, 0)
                }
            };
            result.clear();
            value.map_err(Error::Failed)?.write(self.is_pretty.then_some(0), &mut result);
            out.set_bytes(flowfile.row, &self.charset.encode(&result)?)?;
            Ok(SUCCESS)
        })
    }

    fn reads_content(&self) -> bool {
        true
    }
}
