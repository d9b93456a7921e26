//! `cardinality` makes a value an array, or takes an array's first element.

use super::key::{Key, split, within};
use crate::value::{Members, Value};

#[derive(Default)]
pub struct Rules {
    own: Option<Cardinality>,
    inside: Vec<(Key, Rules)>,
}

enum Cardinality {
    One,
    Many,
}

impl Cardinality {
    fn new(spec: &Value<'_>) -> Result<Self, String> {
        match spec.scalar().as_deref() {
            Some("ONE") => Ok(Self::One),
            Some("MANY") => Ok(Self::Many),
            _ => Err("expected `ONE` or `MANY`".to_owned()),
        }
    }
}

impl Rules {
    pub fn new(spec: &Members<'_>) -> Result<Self, String> {
        let mut rules = Self::default();
        for (keys, spec) in spec {
            split(keys, '|').iter().try_for_each(|key| rules.add(key, spec)).map_err(within(keys))?;
        }
        rules.inside.sort_by_cached_key(|(key, _)| key.rank());
        Ok(rules)
    }

    fn add(&mut self, key: &str, spec: &Value<'_>) -> Result<(), String> {
        match spec {
            _ if key == "@" => self.own = Some(Cardinality::new(spec)?),
            Value::Map(members) => self.inside.push((Key::plain(key), Self::new(members)?)),
            _ => self.inside.push((Key::plain(key), Self { own: Some(Cardinality::new(spec)?), inside: Vec::new() })),
        }
        Ok(())
    }

    pub fn apply(&self, value: &mut Value<'_>) {
        *value = match (&self.own, std::mem::take(value)) {
            (Some(Cardinality::One), Value::List(items)) => items.into_iter().next().unwrap_or_default(),
            (Some(Cardinality::Many), Value::List(items)) => Value::List(items),
            (Some(Cardinality::Many), Value::Null) => Value::List(Vec::new()),
            (Some(Cardinality::Many), single) => Value::List(vec![single]),
            (_, unchanged) => unchanged,
        };
        if !self.inside.is_empty() {
            value.for_each_mut(|name, child| {
                if let Some((_, rules)) = self.inside.iter().find(|(key, _)| key.accepts(name)) {
                    rules.apply(child);
                }
            });
        }
    }
}
