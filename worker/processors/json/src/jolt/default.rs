//! `default` fills in values that are missing or null.

use super::key::within;
use crate::value::{Gaps, Members, Value};

/// Single names first, then alternatives, then `*`.
pub struct Rules(Vec<Rule>);

struct Rule {
    /// Empty for `*`. Only a single name adds what is missing.
    names: Vec<String>,
    is_array: bool,
    fill: Fill,
}

enum Fill {
    Value(Value<'static>),
    Inside(Rules),
}

impl Rules {
    pub fn new(spec: &Members<'_>) -> Result<Self, String> {
        let mut rules = Vec::new();
        for (key, spec) in spec {
            let name = key.strip_suffix("[]").unwrap_or(key);
            let names = if name == "*" { Vec::new() } else { name.split('|').map(str::to_owned).collect() };
            let fill = match spec {
                Value::Map(members) => Fill::Inside(Self::new(members).map_err(within(key))?),
                _ => Fill::Value(spec.to_static()),
            };
            let is_array = name.len() < key.len();
            if let Fill::Inside(inner) = &fill
                && is_array
                && let Some(name) = inner.0.iter().flat_map(|rule| &rule.names).find(|n| n.parse::<usize>().is_err())
            {
                return Err(within(key)(format!("`{name}` is not an index")));
            }
            rules.push(Rule { names, is_array, fill });
        }
        let alternatives = |rule: &Rule| (rule.names.len() > 1).then(|| rule.names.clone());
        rules.sort_by_cached_key(|rule| (rule.names.is_empty(), rule.names.len(), alternatives(rule)));
        Ok(Self(rules))
    }

    pub fn apply<'a>(&'a self, value: &mut Value<'a>) -> Result<(), String> {
        if value.is_null() {
            *value = Value::empty_map();
        }
        self.fill(value, &mut Gaps::default())
    }

    fn fill<'a>(&'a self, container: &mut Value<'a>, gaps: &mut Gaps) -> Result<(), String> {
        for rule in &self.0 {
            match (&rule.names[..], &mut *container) {
                ([], Value::Map(members)) => members.values_mut().try_for_each(|value| rule.apply(value, gaps))?,
                ([], Value::List(items)) => items.iter_mut().try_for_each(|value| rule.apply(value, gaps))?,
                ([name], Value::Map(members)) => rule.apply(members.entry(name.into()).or_default(), gaps)?,
                ([name], Value::List(items)) => {
                    if let Ok(index) = name.parse() {
                        rule.apply(gaps.reach(items, index)?, gaps)?;
                    }
                }
                (names, container) => {
                    for name in names {
                        container.get_mut(name).map_or(Ok(()), |value| rule.apply(value, gaps))?;
                    }
                }
            }
        }
        Ok(())
    }
}

impl Rule {
    fn apply<'a>(&'a self, value: &mut Value<'a>, gaps: &mut Gaps) -> Result<(), String> {
        if value.is_null() {
            *value = match &self.fill {
                Fill::Value(default) => default.clone(),
                Fill::Inside(_) if self.is_array => Value::List(Vec::new()),
                Fill::Inside(_) => Value::empty_map(),
            };
        }
        match &self.fill {
            Fill::Inside(rules) if self.is_array == matches!(value, Value::List(_)) => rules.fill(value, gaps),
            _ => Ok(()),
        }
    }
}
