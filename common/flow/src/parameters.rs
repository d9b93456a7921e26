//! The parameters that each group sees, and their values.

use std::collections::HashMap;
use std::path::Path;
use std::rc::Rc;

use flumen_expression::Parameters;
use flumen_processor::Setting;
use flumen_storage::Bundle;

use crate::bundle::read_text;
use crate::diagnostic::{Reporter, Spot};
use crate::outline::{Origin, Outline, Parameter};
use crate::sealing::{PREFIX, sealed_name, sealed_names};
use crate::yaml::{Value as YamlValue, Yaml};
use crate::{SealedValues, Secrets, limits};

/// Takes the place of a value that is not known, so that the rest of a property can be checked.
const PLACEHOLDER: &str = "unknown";

#[derive(Clone)]
pub(crate) struct Value {
    text: Rc<str>,
    pub is_sensitive: bool,
    pub presence: Presence,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Presence {
    Known,
    /// Only workers read it.
    Unknown,
    /// For this reason, which has been reported.
    Missing(String),
}

#[derive(Clone, Default)]
pub(crate) struct Scope {
    pub parameters: Parameters,
    values: HashMap<Rc<str>, Value>,
}

/// The scope of each group.
pub(crate) fn resolve(
    outline: &Outline,
    bundle: &Bundle,
    secrets: Secrets,
    sealed: &SealedValues,
    reporter: Reporter<'_>,
) -> Vec<Rc<Scope>> {
    let outermost = Rc::new(sealed_scope(bundle, sealed, reporter));
    let mut scopes: Vec<Rc<Scope>> = Vec::new();
    let mut declared = Vec::new();
    let mut bytes = 0;
    for group in &outline.groups {
        let mut scope = group.parent.map_or(&outermost, |parent| &scopes[parent]).clone();
        for (name, parameter) in &group.parameters {
            let path = format!("{}{name}", group.prefix);
            let resolver = Resolver { path: &path, parameter, scope: &scope, bundle, secrets, reporter };
            let value = resolver.value();
            // A group's first parameter copies those around it.
            bytes += value.text.len() + if Rc::strong_count(&scope) > 1 { scope.weight() } else { 0 };
            if declared.len() == limits::PARAMETERS || bytes > limits::EXPANDED_BYTES {
                let (count, size) = (limits::PARAMETERS, limits::EXPANDED_BYTES >> 20);
                reporter
                    .error(parameter.at, format!("a flow can have at most {count} parameters, with {size} MB in all"));
                break;
            }
            Rc::make_mut(&mut scope).insert(name, value);
            declared.push(path);
        }
        scopes.push(scope);
    }
    for name in bundle.parameters.keys().filter(|name| !declared.contains(name)) {
        let hint = reporter.suggest(name, declared.iter().map(String::as_str)).unwrap_or_default();
        reporter
            .error(Spot::default(), format!("a value is given for `{name}`, but the flow has no such parameter{hint}"));
    }
    scopes
}

/// Every group sees the sealed secrets.
fn sealed_scope(bundle: &Bundle, sealed: &SealedValues, reporter: Reporter<'_>) -> Scope {
    let mut scope = Scope::default();
    for name in sealed_names(bundle) {
        let (text, presence) = match sealed.get(&name) {
            Some(Ok(text)) => (&**text, Presence::Known),
            None => (PLACEHOLDER, Presence::Unknown),
            Some(Err(reason)) => {
                let message = format!("the secret `{PREFIX}{name}` cannot be read: {reason}");
                reporter.error(Spot::default(), &message);
                (PLACEHOLDER, Presence::Missing(message))
            }
        };
        scope.insert(&format!("{PREFIX}{name}").into(), Value { text: text.into(), is_sensitive: true, presence });
    }
    scope
}

struct Resolver<'a> {
    path: &'a str,
    parameter: &'a Parameter,
    scope: &'a Scope,
    bundle: &'a Bundle,
    secrets: Secrets,
    reporter: Reporter<'a>,
}

impl Resolver<'_> {
    fn value(&self) -> Value {
        let (path, origin) = (self.path, &self.parameter.origin);
        let is_sensitive = matches!(origin, Origin::Variable(_) | Origin::SecretFile(_));
        let known = |text: &str| Value { text: text.into(), is_sensitive, presence: Presence::Known };
        let absent = |presence| Value { text: PLACEHOLDER.into(), is_sensitive, presence };
        let faulty = || absent(Presence::Missing(format!("the parameter `{path}` is faulty")));
        let missing = |reason: String| {
            let message = format!("the parameter `{path}` has no value: {reason}");
            self.reporter.error(self.parameter.at, &message);
            absent(Presence::Missing(message))
        };
        let unsealed = |text: &str| {
            let sealed = sealed_name(text).and_then(|name| self.scope.values.get(&*format!("{PREFIX}{name}")));
            sealed.cloned().unwrap_or_else(|| known(text))
        };
        match (origin, self.bundle.parameters.get(path)) {
            (_, Some(_)) if is_sensitive => {
                missing("it is a secret that workers read, so it cannot be given here".into())
            }
            (_, Some(given)) => unsealed(given),
            (Origin::Faulty, _) => faulty(),
            (Origin::Required, _) => missing(format!("give it with `--param {path}=…`")),
            (Origin::Included(_, text), _) => unsealed(text),
            (Origin::Written(node), _) => self.composed(node).unwrap_or_else(faulty),
            _ if self.secrets == Secrets::Unknown => absent(Presence::Unknown),
            (Origin::Variable(name), _) => match std::env::var(name) {
                Ok(text) => known(&text),
                Err(_) => missing(format!("the environment variable `{name}` is not set to any text")),
            },
            (Origin::SecretFile(file), _) => {
                match read_text(&Path::new(&self.bundle.folder).join(file), limits::SECRET_BYTES) {
                    Ok(text) => known(text.trim_end_matches(['\r', '\n'])),
                    Err(error) => missing(error.to_string()),
                }
            }
        }
    }

    /// A value is as sensitive, and as absent, as the parameters that it refers to.
    fn composed(&self, node: &Yaml) -> Option<Value> {
        let YamlValue::Scalar(written, _) = &node.value else { return None };
        let used: Vec<_> = self.scope.used_by(written).collect();
        if self.scope.growth(written) > limits::BUNDLE_BYTES {
            return self
                .reporter
                .refuse(node.at, format!("the value is larger than {} MB", limits::BUNDLE_BYTES >> 20));
        }
        let presences = || used.iter().map(|value| &value.presence).filter(|presence| **presence != Presence::Known);
        let presence = presences().find(|presence| **presence != Presence::Unknown).or(presences().next());
        Some(Value {
            text: self.scope.substitute(node, written, self.reporter)?.into(),
            is_sensitive: used.iter().any(|value| value.is_sensitive),
            presence: presence.cloned().unwrap_or(Presence::Known),
        })
    }
}

impl Scope {
    fn insert(&mut self, name: &Rc<str>, value: Value) {
        self.parameters.insert(&**name, &*value.text, value.is_sensitive);
        self.values.insert(name.clone(), value);
    }

    fn weight(&self) -> usize {
        self.values.values().map(|value| value.text.len() + limits::VALUE_WEIGHT).sum()
    }

    /// The values of the parameters that a text refers to.
    pub fn used_by(&self, text: &str) -> impl Iterator<Item = &Value> + use<'_> {
        Parameters::references(text).into_iter().filter_map(|name| self.values.get(&*name))
    }

    /// The values of the parameters that any part of a property refers to.
    pub fn used_in(&self, setting: &Setting) -> Vec<&Value> {
        texts(setting).into_iter().flat_map(|text| self.used_by(text)).collect()
    }

    /// About how many bytes filling in a text's parameters adds to it.
    pub fn growth(&self, text: &str) -> usize {
        let names = text.split("#{").skip(1).filter_map(|rest| rest.split_once('}'));
        names
            .filter_map(|(name, _)| self.values.get(name.trim_matches(['\'', '"'])))
            .map(|value| value.text.len())
            .sum()
    }

    fn substitute(&self, node: &Yaml, written: &str, reporter: Reporter<'_>) -> Option<String> {
        let substituted = self.parameters.substitute(written);
        substituted
            .map_err(|error| {
                reporter.error(node.spot_of(error.offset, &reporter.report.file(node.at).1), error.message)
            })
            .ok()
    }

    /// Reads one of the engine's own settings, such as `concurrency`, with its parameters filled in.
    pub fn read<T>(
        &self,
        node: &Yaml,
        key: &str,
        reporter: Reporter<'_>,
        read: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let written = reporter.text(node, &format!("`{key}`"))?;
        for value in self.used_by(written) {
            if value.is_sensitive {
                return reporter.refuse(node.at, not_from_secret(key));
            }
            if let Presence::Missing(reason) = &value.presence {
                reporter.invalidate(reason.clone());
                return None;
            }
        }
        let text = self.substitute(node, written, reporter)?;
        read(text.trim()).map_err(|problem| reporter.error(node.at, format!("`{key}`: `{text}` {problem}"))).ok()
    }
}

impl Value {
    pub fn text(&self) -> &str {
        &self.text
    }
}

pub(crate) fn texts(setting: &Setting) -> Vec<&str> {
    match setting {
        Setting::Text(text) => vec![text],
        Setting::List(items) => items.iter().flat_map(texts).collect(),
        Setting::Map(entries) => entries.values().flat_map(texts).collect(),
    }
}

pub(crate) fn not_from_secret(name: &str) -> String {
    format!(
        "`{name}` cannot come from a secret, because the flow is planned without secrets; \
         `sensitive: false` marks a parameter that only looks like one"
    )
}
