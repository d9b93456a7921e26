//! The `modify` operations change the input in place, so each rule sees what earlier rules wrote.

use super::functions::{self, Function};
use super::key::{Key, Match, split, within};
use super::path::{Lookup, Trail};
use crate::value::{Gaps, Members, Value, parse};

#[derive(Clone, Copy)]
pub enum When {
    Always,
    Null,
    Missing,
}

impl When {
    fn allows(self, current: Option<&Value<'_>>) -> bool {
        match self {
            Self::Always => true,
            Self::Null => current.is_none_or(Value::is_null),
            Self::Missing => current.is_none(),
        }
    }
}

/// Literal keys in their own order, then patterns, which see those keys too.
pub struct Rules(Vec<Rule>);

struct Rule {
    key: Key,
    is_index: bool,
    when: When,
    needs_key: bool,
    action: Action,
}

enum Action {
    /// The first that gives a value counts.
    Set(Vec<Expression>),
    Descend(Rules),
}

enum Expression {
    Constant(Value<'static>),
    Lookup(Lookup),
    Call(Function, Vec<Expression>),
}

impl Expression {
    fn new(spec: &Value<'_>, depth: usize) -> Result<Self, String> {
        let Value::String(text) = spec else { return Ok(Self::Constant(spec.to_static())) };
        match text.split_at_checked(1) {
            Some(("@", lookup)) => Lookup::parse(lookup, depth).map(Self::Lookup),
            Some(("^", _)) => Err("there is no context for `^` to read; use `${…}` for an attribute".to_owned()),
            Some(("=", call)) => Self::call(call.trim(), depth),
            _ => Ok(Self::Constant(spec.to_static())),
        }
    }

    fn call(text: &str, depth: usize) -> Result<Self, String> {
        let (name, rest) = text.split_once('(').unwrap_or((text, "@)"));
        let function = functions::named(name.trim()).ok_or_else(|| format!("there is no function `{name}`"))?;
        let inside = rest.strip_suffix(')').ok_or_else(|| format!("`={text}` must end with `)`"))?;
        let (mut depth_inside, mut is_quoted) = (0, false);
        let arguments = inside.split(|c| {
            match c {
                '\'' => is_quoted = !is_quoted,
                '(' if !is_quoted => depth_inside += 1,
                ')' if !is_quoted => depth_inside -= 1,
                _ => {}
            }
            c == ',' && !is_quoted && depth_inside == 0
        });
        Ok(Self::Call(function, arguments.map(|text| Self::argument(text.trim(), depth)).collect::<Result<_, _>>()?))
    }

    fn argument(text: &str, depth: usize) -> Result<Self, String> {
        if let Some(quoted) = text.strip_prefix('\'').and_then(|rest| rest.strip_suffix('\'')) {
            return Ok(Self::Constant(Value::String(quoted.to_owned().into())));
        }
        if text.starts_with('=') {
            return Err("calls cannot be nested; write the inner result to a key first".to_owned());
        }
        match parse(text.as_bytes()).as_ref().map(|document| Value::from(document.root())) {
            Ok(value @ (Value::Number(_) | Value::Bool(_))) => Self::new(&value, depth),
            _ => Self::new(&Value::String(text.into()), depth),
        }
    }

    fn evaluate<'a>(&'a self, walk: &Walk<'_, 'a>) -> Result<Option<Value<'a>>, String> {
        match self {
            Self::Constant(value) => Ok(Some(value.clone())),
            Self::Lookup(lookup) => Ok(lookup.find(walk)?.cloned()),
            Self::Call(function, arguments) => {
                let values = arguments.iter().filter_map(|argument| argument.evaluate(walk).transpose());
                let values = values.collect::<Result<Vec<_>, _>>()?;
                Ok(if values.is_empty() { None } else { function(values) })
            }
        }
    }
}

impl Rule {
    fn new(key: &str, spec: &Value<'_>, inherited: When, depth: usize) -> Result<Self, String> {
        let (when, key) = match key.split_at_checked(1) {
            Some(("+", rest)) => (When::Always, rest),
            Some(("~", rest)) => (When::Null, rest),
            Some(("_", rest)) => (When::Missing, rest),
            Some(("@" | "$" | "#", _)) => return Err("put `\\\\` before a sign that is part of a name".to_owned()),
            _ => (inherited, key),
        };
        let name = key.strip_suffix('?').filter(|name| !name.ends_with('\\')).unwrap_or(key);
        let index = name.strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        let expression = |spec| Expression::new(spec, depth + 1);
        let action = match spec {
            Value::Map(members) if !members.is_empty() => Action::Descend(Rules::new(members, when, depth + 1)?),
            Value::List(items) if !items.is_empty() => {
                Action::Set(items.iter().map(expression).collect::<Result<_, _>>()?)
            }
            _ => Action::Set(vec![expression(spec)?]),
        };
        let needs_key = name.len() < key.len();
        Ok(Self { key: Key::parse(index.unwrap_or(name), depth)?, is_index: index.is_some(), when, needs_key, action })
    }
}

impl Rules {
    pub fn new(spec: &Members<'_>, when: When, depth: usize) -> Result<Self, String> {
        let mut rules = Vec::new();
        for (keys, spec) in spec {
            for key in split(keys, '|') {
                rules.push(Rule::new(key, spec, when, depth).map_err(within(keys))?);
            }
        }
        rules.sort_by_cached_key(|rule| rule.key.rank());
        Ok(Self(rules))
    }

    /// What to make where the input has nothing. Patterns alone would find nothing in it.
    fn container(&self) -> Option<Value<'static>> {
        let first = self.0.first().filter(|rule| rule.key.literal().is_some())?;
        Some(if first.is_index { Value::List(Vec::new()) } else { Value::empty_map() })
    }

    pub fn apply<'a>(&'a self, root: &mut Value<'a>) -> Result<(), String> {
        if root.is_null() {
            *root = self.container().unwrap_or_default();
        }
        Walk { root, matches: vec![Match::plain("root")], gaps: Gaps::default() }.descend(self)
    }
}

struct Walk<'r, 'a> {
    root: &'r mut Value<'a>,
    matches: Vec<Match<'a>>,
    gaps: Gaps,
}

impl<'a> Trail<'a> for Walk<'_, 'a> {
    fn matches(&self) -> &[Match<'a>] {
        &self.matches
    }

    fn value(&self, up: usize) -> Option<&Value<'a>> {
        let way = self.matches.get(1..self.matches.len().checked_sub(up)?)?;
        way.iter().try_fold(&*self.root, |value, found| value.get(&found.key))
    }

    fn count(&self, _: usize) -> usize {
        0
    }
}

impl<'a> Walk<'_, 'a> {
    fn descend(&mut self, rules: &'a Rules) -> Result<(), String> {
        let is_list = match self.value(0) {
            Some(Value::List(_)) => true,
            Some(Value::Map(_)) => false,
            _ => return Ok(()),
        };
        let (literals, patterns) = rules.0.split_at(rules.0.partition_point(|rule| rule.key.literal().is_some()));
        // An element that only fills a gap still counts as missing.
        let known = if let Some(Value::List(items)) = self.value(0) { items.len() } else { 0 };
        for (key, rule) in literals.iter().filter_map(|rule| Some((rule.key.literal()?, rule))) {
            match key.parse::<usize>() {
                Ok(index) if is_list => self.visit(Match::plain(key), rule, index >= known)?,
                _ if !is_list && !rule.is_index => self.visit(Match::plain(key), rule, false)?,
                _ => {}
            }
        }
        if patterns.is_empty() {
            return Ok(());
        }
        let keys: Vec<_> = self.value(0).into_iter().flat_map(Value::entries).map(|(key, _)| key).collect();
        for (position, key) in keys.into_iter().enumerate() {
            for rule in patterns {
                if let Some(stars) = rule.key.capture(&key, &self.matches)? {
                    self.visit(Match { key: key.clone(), stars }, rule, is_list && position >= known)?;
                    break;
                }
            }
        }
        Ok(())
    }

    fn visit(&mut self, found: Match<'a>, rule: &'a Rule, is_new: bool) -> Result<(), String> {
        self.matches.push(found);
        let current = self.value(0).filter(|value| !(is_new && value.is_null()));
        let (may_write, is_empty) = (rule.when.allows(current), current.is_none_or(Value::is_null));
        match &rule.action {
            _ if rule.needs_key && current.is_none() => {}
            Action::Set(_) if !may_write => {}
            Action::Set(choices) => {
                if let Some(value) = choices.iter().find_map(|choice| choice.evaluate(self).transpose()) {
                    self.set(value?)?;
                }
            }
            Action::Descend(rules) => {
                if let Some(container) = (is_empty && may_write).then(|| rules.container()).flatten() {
                    self.set(container)?;
                }
                self.descend(rules)?;
            }
        }
        self.matches.pop();
        Ok(())
    }

    fn set(&mut self, value: Value<'a>) -> Result<(), String> {
        let [_, way @ .., last] = &self.matches[..] else { return Ok(()) };
        match (way.iter().try_fold(&mut *self.root, |value, found| value.get_mut(&found.key)), last.key.parse()) {
            (Some(Value::Map(members)), _) => drop(members.insert(last.key.clone(), value)),
            (Some(Value::List(items)), Ok(index)) => *self.gaps.reach(items, index)? = value,
            _ => {}
        }
        Ok(())
    }
}
