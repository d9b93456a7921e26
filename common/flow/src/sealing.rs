//! Takes the secrets out of a bundle's texts, and leaves `#{sealed.NAME}` in the place of each.
//!
//! That is a reference to a sensitive parameter, so whatever keeps an `env` parameter out of errors, logs and attributes
//! keeps these out too.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::ops::Range;
use std::rc::Rc;

use flumen_expression::Parameters;
use flumen_processor::{Kind, PropertySpec, Registry};
use flumen_storage::Bundle;
use granit_parser::ScalarKind;

use crate::credentials::{inline_credentials, is_credential, literal_arguments};
use crate::diagnostic::{Report, Spot};
use crate::outline::{self, Origin};
use crate::yaml::{self, Entry, Value, Yaml};
use crate::{SealedValues, limits};

pub(crate) const PREFIX: &str = "sealed.";
const NAME_LENGTH: usize = 24;

/// The name in a text that is one reference to a sealed secret, and nothing else.
pub(crate) fn sealed_name(text: &str) -> Option<&str> {
    name_at_start(text.strip_prefix("#{")?.strip_prefix(PREFIX)?)
        .filter(|_| text.len() == PREFIX.len() + NAME_LENGTH + 3)
}

fn name_at_start(text: &str) -> Option<&str> {
    let (name, rest) = text.split_at_checked(NAME_LENGTH)?;
    (rest.starts_with('}') && name.bytes().all(|byte| byte.is_ascii_hexdigit())).then_some(name)
}

/// The sealed secrets that a bundle refers to.
pub fn sealed_names(bundle: &Bundle) -> Vec<String> {
    let texts = bundle.files.values().chain(bundle.parameters.values());
    let names: BTreeSet<_> = texts.flat_map(|text| text.split(PREFIX).skip(1).filter_map(name_at_start)).collect();
    names.into_iter().take(limits::PARAMETERS).map(str::to_owned).collect()
}

/// For looking at a flow on this machine. Its names tell of the secrets, so it must not be stored or sent.
pub fn seal_locally(bundle: &Bundle, registry: &Registry) -> (Bundle, SealedValues) {
    let count = std::cell::RefCell::new(HashMap::new());
    let number = |secret: &str| {
        let mut numbers = count.borrow_mut();
        let next = numbers.len();
        format!("{:0NAME_LENGTH$x}", numbers.entry(secret.to_owned()).or_insert(next))
    };
    seal(bundle, registry, &number)
}

/// Gives the bundle without its secrets, and those. `name` gives 24 hexadecimal digits for a secret.
pub fn seal(bundle: &Bundle, registry: &Registry, name: &dyn Fn(&str) -> String) -> (Bundle, SealedValues) {
    let mut sealed = bundle.clone();
    let report = Report::default();
    let mut texts = HashMap::new();
    let mut fetch = |name: &str| {
        let (name, text) = bundle.files.get_key_value(name)?;
        Some(texts.entry(name).or_insert_with(|| Rc::<str>::from(&**text)).clone())
    };
    let Some(outline) = outline::read(&bundle.main, &mut fetch, &report) else { return (sealed, SealedValues::new()) };
    // Whole files, since what an outline overrides or ignores is stored all the same.
    let roots: Vec<_> =
        (0..report.file_count()).filter_map(|file| yaml::parse(Spot { file, offset: 0 }, report.general())).collect();
    let (secrets, edits, declared, sensitive) = Default::default();
    let mut finder = Finder { registry, name, secrets, edits, declared, sensitive };
    roots.iter().for_each(|root| finder.walk(root));
    finder.seal_defaults();

    for (path, value) in &mut sealed.parameters {
        let name = path.rsplit('/').next().unwrap_or(path);
        let is_secret = finder.is_sensitive(name) || !inline_credentials(value).is_empty();
        if is_secret && is_worth_sealing(value) {
            *value = finder.reference(value);
        }
    }
    for (name, parameter) in outline.groups.iter().flat_map(|group| &group.parameters) {
        if let Origin::Included(file, text) = &parameter.origin
            && finder.is_sensitive(name)
            && is_worth_sealing(text)
        {
            sealed.files.insert(file.clone(), finder.reference(text));
        }
    }
    for file in 0..report.file_count() {
        let (name, source) = report.file(Spot { file, offset: 0 });
        let edits = finder.edits.range(Spot { file, offset: 0 }..Spot { file: file + 1, offset: 0 });
        if edits.clone().next().is_some() {
            let replacements = edits.map(|(_, (scalar, text))| rewritten(scalar, text, &source));
            sealed.files.insert(name, replaced(&source, replacements));
        }
    }
    (sealed, finder.secrets)
}

fn is_worth_sealing(text: &str) -> bool {
    sealed_name(text).is_none() && !["", "true", "false"].iter().any(|plain| text.eq_ignore_ascii_case(plain))
}

fn replaced(text: &str, replacements: impl Iterator<Item = (Range<usize>, String)>) -> String {
    let (mut result, mut done) = (String::new(), 0);
    for (range, replacement) in replacements {
        result.extend([text.get(done..range.start).unwrap_or_default(), &replacement]);
        done = range.end;
    }
    result + &text[done..]
}

/// Where a scalar stands in its file, and `text` as it would stand there. Later lines keep their numbers if they can.
fn rewritten(scalar: &Yaml, text: &str, source: &str) -> (Range<usize>, String) {
    let mut start = scalar.at.offset;
    if matches!(scalar.value, Value::Scalar(_, ScalarKind::Literal | ScalarKind::Folded)) {
        let before = source[..start].trim_end();
        let line = before.rfind('\n').map_or(0, |end| end + 1);
        let header = before[line..].split(" #").next().unwrap_or_default();
        start = header.rfind(['|', '>']).map_or(start, |indicator| line + indicator);
    }
    let end = source[..scalar.end].trim_end().len().max(start);
    let ends_line = source[end..].lines().next().is_none_or(|rest| rest.trim().is_empty());
    let breaks = if ends_line { source[start..end].matches('\n').count() } else { 0 };
    (start..end, format!("{}{}", serde_json::Value::from(text), "\n".repeat(breaks)))
}

struct Finder<'a> {
    registry: &'a Registry,
    name: &'a dyn Fn(&str) -> String,
    secrets: SealedValues,
    /// The new text of scalars.
    edits: BTreeMap<Spot, (Yaml, String)>,
    /// The declarations of parameters, in all groups, by name.
    declared: BTreeMap<Rc<str>, Vec<Yaml>>,
    /// Parameters that are used where a credential stands.
    sensitive: HashSet<String>,
}

fn entries(node: &Yaml) -> &[Entry] {
    if let Value::Map(entries) = &node.value { entries } else { &[] }
}

fn text_of(node: &Yaml) -> Option<&str> {
    if let Value::Scalar(text, _) = &node.value { Some(text) } else { None }
}

impl Finder<'_> {
    fn reference(&mut self, secret: &str) -> String {
        let name = (self.name)(secret);
        let reference = format!("#{{{PREFIX}{name}}}");
        self.secrets.insert(name, Ok(secret.to_owned()));
        reference
    }

    fn is_sensitive(&self, parameter: &str) -> bool {
        let declarations = self.declared.get(parameter).into_iter().flatten();
        let said =
            declarations.filter_map(|node| Some(text_of(node.child("sensitive")?)?.eq_ignore_ascii_case("true")));
        said.max().unwrap_or_else(|| self.sensitive.contains(parameter) || is_credential(parameter))
    }

    fn walk(&mut self, node: &Yaml) {
        let type_name = node.child("type").and_then(text_of).unwrap_or_default();
        for Entry { key, value, .. } in entries(node) {
            match &*key.to_ascii_lowercase() {
                "parameters" => {
                    for entry in entries(value) {
                        self.declared.entry(entry.key.clone()).or_default().push(entry.value.clone());
                    }
                }
                "processors" | "services" | "groups" => entries(value).iter().for_each(|entry| self.walk(&entry.value)),
                "properties" => {
                    let processor = self.registry.processor(type_name).map(|descriptor| descriptor.properties);
                    let specs = processor.or(self.registry.service(type_name).map(|descriptor| descriptor.properties));
                    self.fields(value, &specs.map(|specs| specs()).unwrap_or_default());
                }
                // Their names are of attributes and relationships, and their values are paths and patterns.
                "dynamic"
                    if ["evaluate", "extract", "route"]
                        .iter()
                        .any(|verb| type_name.to_lowercase().starts_with(verb)) => {}
                "dynamic" => self.fields(value, &[]),
                _ => self.walk(value),
            }
        }
    }

    fn fields(&mut self, node: &Yaml, specs: &[PropertySpec]) {
        for Entry { key, value, .. } in entries(node) {
            let kind = specs.iter().find(|spec| spec.name.eq_ignore_ascii_case(key)).map(|spec| &spec.kind);
            self.setting(value, key, kind.unwrap_or(&Kind::Template));
        }
    }

    fn setting(&mut self, node: &Yaml, name: &str, kind: &Kind) {
        match (&node.value, kind) {
            (Value::Scalar(..), Kind::Secret) => self.seal_whole(node, false),
            (Value::Scalar(..), Kind::Text | Kind::Template) if is_credential(name) => {
                self.seal_whole(node, matches!(kind, Kind::Template));
            }
            (Value::Scalar(..), Kind::Text | Kind::Template) => self.seal_inline(node),
            (Value::Scalar(..), Kind::List { items }) => self.setting(node, name, items),
            (Value::Scalar(..), _) => {}
            (Value::List(list), Kind::List { items }) => list.iter().for_each(|item| self.setting(item, name, items)),
            (Value::List(list), _) => list.iter().for_each(|item| self.setting(item, name, kind)),
            (Value::Map(map), Kind::Map { values }) => map.iter().for_each(|e| self.setting(&e.value, &e.key, values)),
            (Value::Map(_), Kind::Fields { fields }) => self.fields(node, fields),
            (Value::Map(_), _) => self.fields(node, &[]),
        }
    }

    /// A credential that is put together from parameters makes those sensitive instead.
    fn seal_whole(&mut self, node: &Yaml, has_expressions: bool) {
        let Some(text) = text_of(node).filter(|text| !node.is_null() && is_worth_sealing(text)) else { return };
        self.sensitive.extend(Parameters::references(text));
        let new = match Parameters::default().substitute(text) {
            _ if has_expressions && text.contains("${") => {
                let arguments = literal_arguments(text);
                if arguments.is_empty() {
                    return self.seal_inline(node);
                }
                let seal = |range: Range<usize>| (range.clone(), self.reference(&text[range.start + 1..range.end - 1]));
                replaced(text, arguments.into_iter().map(seal))
            }
            Ok(secret) => self.reference(&secret),
            Err(_) => return self.seal_inline(node),
        };
        self.edits.insert(node.at, (node.clone(), new));
    }

    fn seal_inline(&mut self, node: &Yaml) {
        let Some(text) = text_of(node) else { return };
        let mut replacements = Vec::new();
        for range in inline_credentials(text) {
            let part = &text[range.clone()];
            self.sensitive.extend(Parameters::references(part));
            if !part.contains("#{") && !part.contains("${") && is_worth_sealing(part) {
                replacements.push((range, self.reference(part)));
            }
        }
        let references: HashSet<_> = replacements.iter().map(|(_, text)| text[2..text.len() - 1].to_owned()).collect();
        let new = replaced(text, replacements.into_iter());
        // Between an expression's quotes, a reference would be mere text.
        if !references.is_empty() && references.is_subset(&Parameters::references(&new).into_iter().collect()) {
            self.edits.entry(node.at).or_insert((node.clone(), new));
        }
    }

    fn seal_defaults(&mut self) {
        let defaults =
            |nodes: &[Yaml]| Vec::from_iter(nodes.iter().map(|node| node.child("default").unwrap_or(node).clone()));
        let mut unvisited: Vec<Rc<str>> = self.declared.keys().cloned().collect();
        let mut sealed = HashSet::new();
        // Sealing one may make those that it is made of sensitive, each of which is then looked at again.
        while let Some(name) = unvisited.pop() {
            let is_sensitive = self.is_sensitive(&name);
            if !sealed.insert((name.clone(), is_sensitive)) {
                continue;
            }
            for default in defaults(self.declared.get(&name).map_or(&[], Vec::as_slice)) {
                if is_sensitive {
                    self.seal_whole(&default, false)
                } else {
                    self.seal_inline(&default)
                }
                unvisited.extend(text_of(&default).into_iter().flat_map(Parameters::references).map(Rc::from));
            }
        }
    }
}
