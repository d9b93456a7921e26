//! Reads parts of the tree as the maps, lists and texts that the flow file expects there.

use flumen_processor::Setting;

use crate::diagnostic::{Reporter, Spot, quoted};
use crate::limits;
use crate::yaml::{Entry, Value, Yaml};

/// The entries of a map whose keys are fixed.
#[derive(Default)]
pub(crate) struct Fields<'y>(Vec<(&'static str, &'y Entry)>);

impl<'y> Fields<'y> {
    /// An entry with no value counts as left out.
    pub fn entry(&self, key: &str) -> Option<&'y Entry> {
        self.0.iter().find(|(known, entry)| *known == key && !entry.value.is_null()).map(|(_, entry)| *entry)
    }

    pub fn get(&self, key: &str) -> Option<&'y Yaml> {
        self.entry(key).map(|entry| &entry.value)
    }
}

impl Reporter<'_> {
    /// The entries of a map whose keys are the user's. `what` completes "… must be a map".
    pub fn entries<'y>(&self, node: Option<&'y Yaml>, what: &str) -> &'y [Entry] {
        match node {
            Some(Yaml { value: Value::Map(entries), .. }) => entries,
            Some(node) if !node.is_null() => {
                self.error(node.at, format!("{what} must be a map, with lines such as `key: value`"));
                &[]
            }
            _ => &[],
        }
    }

    /// Keys match in any letter case. Those that start with `x-` are the user's own, such as a place for anchors.
    pub fn fields<'y>(&self, node: &'y Yaml, what: &str, keys: &[&'static str]) -> Fields<'y> {
        let mut fields = Fields::default();
        for entry in self.entries(Some(node), what).iter().filter(|entry| !entry.key.starts_with("x-")) {
            match keys.iter().find(|key| key.eq_ignore_ascii_case(&entry.key)) {
                Some(key) if fields.0.iter().any(|(given, _)| given == key) => {
                    self.error(entry.at, format!("`{key}` is given twice"));
                }
                Some(key) => fields.0.push((key, entry)),
                None => {
                    let hint = self.suggest(&entry.key, keys.iter().copied());
                    let hint = hint.unwrap_or_else(|| format!("; it takes {}", quoted(keys.iter().copied())));
                    self.error(entry.at, format!("{what} has no setting `{}`{hint}", entry.key));
                }
            }
        }
        fields
    }

    /// The items of a list; anything else is a list of one.
    pub fn items<'y>(&self, node: Option<&'y Yaml>) -> &'y [Yaml] {
        match node {
            Some(Yaml { value: Value::List(items), .. }) => items,
            Some(node) => std::slice::from_ref(node),
            None => &[],
        }
    }

    pub fn text<'y>(&self, node: &'y Yaml, what: &str) -> Option<&'y str> {
        match &node.value {
            Value::Scalar(text, _) => Some(text),
            _ => self.refuse(node.at, format!("{what} must be text, not a list or a map; put it in quotes")),
        }
    }

    /// A property's value. `at` is where to report one that is missing.
    pub fn setting(&self, node: &Yaml, name: &str, at: Spot) -> Setting {
        match &node.value {
            Value::Scalar(text, _) => {
                if node.is_null() && !node.is_flawed {
                    self.error(
                        at,
                        format!("`{name}` has no value; leave it out, or write \"{text}\" to mean that text"),
                    );
                }
                Setting::Text(text.to_string())
            }
            Value::List(items) => Setting::List(items.iter().map(|item| self.setting(item, name, item.at)).collect()),
            Value::Map(entries) => Setting::Map(
                entries
                    .iter()
                    .map(|entry| (entry.key.to_string(), self.setting(&entry.value, &entry.key, entry.at)))
                    .collect(),
            ),
        }
    }

    /// Checks the name of a component, service or connection.
    pub fn check_name(&self, name: &str, at: Spot) -> bool {
        let problem = if name.trim().is_empty() {
            "a name cannot be empty".to_owned()
        } else if name.len() > limits::NAME_BYTES {
            format!("a name can have at most {} bytes", limits::NAME_BYTES)
        } else if name.contains(|c: char| c == '/' || c.is_control()) {
            format!("the name {name:?} cannot hold `/` or control characters")
        } else {
            return true;
        };
        self.error(at, problem);
        false
    }
}

/// A flow's name is part of paths and of queues' names.
pub fn check_flow_name(name: &str) -> Result<(), String> {
    let is_safe = name.starts_with(|c: char| c.is_ascii_alphanumeric())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        && name.len() <= limits::FLOW_NAME_BYTES;
    is_safe.then_some(()).ok_or_else(|| {
        format!(
            "{name:?} cannot name a flow: use up to {} ASCII letters, digits, `-`, `_` and `.`, starting with a letter or digit",
            limits::FLOW_NAME_BYTES
        )
    })
}

/// The item with exactly this name, or else the only one with this name in another letter case.
pub fn find_named<'a, T>(items: impl IntoIterator<Item = (&'a str, T)>, name: &str) -> Option<T> {
    let mut alike = Vec::new();
    for (candidate, item) in items.into_iter().filter(|(candidate, _)| candidate.eq_ignore_ascii_case(name)) {
        if candidate == name {
            return Some(item);
        }
        alike.push(item);
    }
    alike.pop().filter(|_| alike.is_empty())
}
