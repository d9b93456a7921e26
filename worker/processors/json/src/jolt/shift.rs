//! `shift` walks the input and the specification together, and copies what it finds to the paths at the leaves.

use std::collections::HashMap;

use super::key::{Key, Match, Reference, split, unescape, within};
use super::path::{Lookup, Step, Trail, parse_path};
use crate::value::{Gaps, Members, Text, Value};

#[derive(Default)]
pub struct Rules {
    /// These apply once, whatever keys the input has.
    specials: Vec<(Special, Action)>,
    literals: Vec<(String, Action)>,
    literal_positions: HashMap<String, usize>,
    patterns: Vec<(Key, Action)>,
    /// Literal keys go first and in their own order, unless a pattern could match one of them too.
    follows_input: bool,
}

enum Special {
    Lookup(Lookup),
    Key(Reference),
    Constant(String),
}

enum Action {
    Write(Vec<Vec<Step>>),
    Descend(Rules),
}

impl Action {
    fn new(spec: &Value<'_>, depth: usize) -> Result<Self, String> {
        let path = |spec: &Value<'_>| match spec {
            Value::String(text) => parse_path(text, depth),
            _ => Err("expected a path, a list of paths, null or an object".to_owned()),
        };
        Ok(match spec {
            Value::Map(members) => Self::Descend(Rules::new(members, depth)?),
            Value::Null => Self::Write(Vec::new()),
            Value::List(paths) => Self::Write(paths.iter().map(path).collect::<Result<_, _>>()?),
            _ => Self::Write(vec![path(spec)?]),
        })
    }
}

impl Rules {
    pub fn new(spec: &Members<'_>, depth: usize) -> Result<Self, String> {
        if spec.is_empty() {
            return Err("an empty object shifts nothing".to_owned());
        }
        let mut rules = Self::default();
        for (keys, spec) in spec {
            split(keys, '|').iter().try_for_each(|key| rules.add(key, spec, depth)).map_err(within(keys))?;
        }
        rules.patterns.sort_by_cached_key(|(key, _)| key.rank());
        rules.follows_input = rules.patterns.iter().any(|(key, _)| {
            matches!(key, Key::Computed(_)) || rules.literals.iter().any(|(literal, _)| key.accepts(literal))
        });
        Ok(rules)
    }

    fn add(&mut self, key: &str, spec: &Value<'_>, depth: usize) -> Result<(), String> {
        let action = Action::new(spec, depth + 1)?;
        match key.split_at_checked(1) {
            Some(("@", rest)) => self.specials.push((Special::Lookup(Lookup::parse(rest, depth)?), action)),
            Some(("#", rest)) => self.specials.push((Special::Constant(unescape(rest)), action)),
            Some(("$", rest)) => match Reference::parse(rest, depth)? {
                (reference, "") => self.specials.push((Special::Key(reference), action)),
                _ => return Err("put `\\\\` before a `$` that is part of a name".to_owned()),
            },
            _ => match Key::parse(key, depth)? {
                Key::Literal(text) => {
                    self.literal_positions.insert(text.clone(), self.literals.len());
                    self.literals.push((text, action));
                }
                pattern => self.patterns.push((pattern, action)),
            },
        }
        Ok(())
    }

    pub fn apply<'a>(&'a self, input: &Value<'a>) -> Result<Value<'a>, String> {
        let mut walk = Walk {
            matches: vec![Match::plain("root")],
            levels: vec![(input, 0)],
            output: Value::Null,
            gaps: Gaps::default(),
            labels: Vec::new(),
        };
        walk.descend(self, input)?;
        Ok(walk.output)
    }
}

struct Walk<'i, 'a> {
    matches: Vec<Match<'a>>,
    /// Each level's value, and the count of its matches.
    levels: Vec<(&'i Value<'a>, usize)>,
    output: Value<'a>,
    gaps: Gaps,
    labels: Vec<Text<'a>>,
}

impl<'a> Trail<'a> for Walk<'_, 'a> {
    fn matches(&self) -> &[Match<'a>] {
        &self.matches
    }

    fn value(&self, up: usize) -> Option<&Value<'a>> {
        self.levels.iter().nth_back(up).map(|level| level.0)
    }

    fn count(&self, up: usize) -> usize {
        self.levels.iter().nth_back(up).map_or(0, |level| level.1)
    }
}

impl<'i, 'a> Walk<'i, 'a> {
    fn descend(&mut self, rules: &'a Rules, input: &'i Value<'a>) -> Result<(), String> {
        for (special, action) in &rules.specials {
            self.special(special, action, input)?;
        }
        // A single value is matched as if it were a key.
        if let Some(text) = input.scalar() {
            return self.offer(rules, text, &Value::Null, true);
        }
        if !rules.follows_input {
            for (key, action) in &rules.literals {
                if let Some(value) = input.get(key) {
                    self.matched(Match::plain(key), action, value)?;
                }
            }
        }
        if !rules.patterns.is_empty() {
            input.entries().try_for_each(|(key, value)| self.offer(rules, key, value, rules.follows_input))?;
        }
        Ok(())
    }

    fn offer(&mut self, rules: &'a Rules, key: Text<'a>, value: &'i Value<'a>, literals: bool) -> Result<(), String> {
        if let Some(&position) = rules.literal_positions.get(&*key) {
            return if literals { self.matched(Match::plain(key), &rules.literals[position].1, value) } else { Ok(()) };
        }
        for (pattern, action) in &rules.patterns {
            if let Some(stars) = pattern.capture(&key, &self.matches)? {
                return self.matched(Match { key, stars }, action, value);
            }
        }
        Ok(())
    }

    fn matched(&mut self, found: Match<'a>, action: &'a Action, value: &'i Value<'a>) -> Result<(), String> {
        self.enter(found, value, |walk| match action {
            Action::Write(paths) => paths.iter().try_for_each(|path| walk.write(path, value.clone())),
            Action::Descend(rules) => walk.descend(rules, value),
        })?;
        self.levels.last_mut().expect("the document's level stays").1 += 1;
        Ok(())
    }

    fn special(&mut self, special: &'a Special, action: &'a Action, input: &'i Value<'a>) -> Result<(), String> {
        let as_value = |text: Text<'a>| (Match::plain(text.clone()), Value::String(text));
        let (found, value) = match special {
            Special::Key(reference) => as_value(reference.text(&self.matches)?),
            Special::Constant(text) => as_value(text.into()),
            Special::Lookup(lookup) => match lookup.find(self)? {
                Some(value) => (self.matches[self.matches.len() - 1].clone(), value.clone()),
                None => return Ok(()),
            },
        };
        match action {
            Action::Write(paths) => self.enter(found, input, |walk| match &paths[..] {
                [path] => walk.write(path, value),
                _ => paths.iter().try_for_each(|path| walk.write(path, value.clone())),
            }),
            Action::Descend(rules) => {
                // `value` does not live as long as the input, so a shorter walk takes over for a while.
                let (matches, output) = (std::mem::take(&mut self.matches), std::mem::take(&mut self.output));
                let gaps = std::mem::take(&mut self.gaps);
                let mut inner = Walk { matches, levels: self.levels.clone(), output, gaps, labels: Vec::new() };
                inner.enter(found, &value, |walk| walk.descend(rules, &value))?;
                (self.matches, self.output, self.gaps) = (inner.matches, inner.output, inner.gaps);
                Ok(())
            }
        }
    }

    fn enter(
        &mut self,
        found: Match<'a>,
        value: &'i Value<'a>,
        work: impl FnOnce(&mut Self) -> Result<(), String>,
    ) -> Result<(), String> {
        self.matches.push(found);
        self.levels.push((value, 0));
        work(self)?;
        self.matches.pop();
        self.levels.pop();
        Ok(())
    }

    /// Writes nothing if the path needs a key or index that the input lacks.
    fn write(&mut self, path: &'a [Step], value: Value<'a>) -> Result<(), String> {
        self.labels.clear();
        for step in path {
            let label = match step {
                Step::Member(label) => label.text(self)?,
                Step::Element(label) => label.text(self)?.filter(|index| index.parse::<usize>().is_ok()),
                Step::Append => Some("".into()),
            };
            let Some(label) = label else { return Ok(()) };
            self.labels.push(label);
        }
        let mut place = &mut self.output;
        for (step, label) in path.iter().zip(self.labels.drain(..)) {
            if place.is_null() {
                *place = if matches!(step, Step::Member(_)) { Value::empty_map() } else { Value::List(Vec::new()) };
            }
            place = match (step, place) {
                (Step::Member(_), Value::Map(members)) => members.entry(label).or_default(),
                (Step::Element(_), Value::List(items)) => self.gaps.reach(items, label.parse().unwrap_or(0))?,
                (Step::Append, Value::List(items)) => items.push_mut(Value::Null),
                (Step::Member(_), _) => return Err(format!("`{label}` cannot be written into what is not an object")),
                _ => return Err(format!("`[{label}]` cannot be written into what is not an array")),
            };
        }
        match place {
            Value::Null => *place = value,
            Value::List(items) => items.push(value),
            _ => *place = Value::List(vec![std::mem::take(place), value]),
        }
        Ok(())
    }
}
