//! `remove` deletes members and elements.

use super::key::{Key, split, within};
use crate::value::{Members, Value};

#[derive(Default)]
pub struct Rules {
    doomed: Vec<Key>,
    inside: Vec<(Key, Rules)>,
}

impl Rules {
    pub fn new(spec: &Members<'_>) -> Result<Self, String> {
        let mut rules = Self::default();
        for (keys, spec) in spec {
            for key in split(keys, '|').into_iter().map(Key::plain) {
                match spec {
                    Value::Map(members) => rules.inside.push((key, Self::new(members).map_err(within(keys))?)),
                    Value::String(text) if text.trim().is_empty() => rules.doomed.push(key),
                    _ => return Err(within(keys)("expected `\"\"` or an object".to_owned())),
                }
            }
        }
        Ok(rules)
    }

    pub fn apply(&self, value: &mut Value<'_>) {
        for (key, rules) in &self.inside {
            value.for_each_mut(|name, child| {
                if key.accepts(name) {
                    rules.apply(child);
                }
            });
        }
        let stays = |name: &str| !self.doomed.iter().any(|key| key.accepts(name));
        let mut indexes = 0usize..;
        match value {
            _ if self.doomed.is_empty() => {}
            Value::Map(members) => members.retain(|name, _| stays(name)),
            Value::List(items) => items.retain(|_| indexes.next().is_some_and(|index| stays(&index.to_string()))),
            _ => {}
        }
    }
}
