//! Reads a file of tests, and finds what it names in the flow.

use std::collections::{HashMap, HashSet};
use std::io::Read;
use std::path::Path;

use flumen_expression::{Condition, Parameters};
use flumen_model::{Batch, BatchBuilder};
use flumen_processor::{Input, Presence, Registry, Relationship, find_outlet};
use flumen_storage::Bundle;

use super::expectation::{Expectation, Pattern};
use super::mock::{Answer, Mock};
use super::{Place, Refusal, Stimulus, Test};
use crate::bundle::read_text;
use crate::diagnostic::{Report, Reporter, quoted};
use crate::shape::Fields;
use crate::yaml::{self, Value, Yaml};
use crate::{Flow, ProcessorNode, Secrets, compile, find_named, limits};

const FILE_BYTES: u64 = 128 << 20;
/// In one list of expected FlowFiles, each of which is compared with every FlowFile.
const PATTERNS: usize = 1000;

/// Reads the tests of the flow in `bundle`. Their parameters override the bundle's.
pub fn read(path: &Path, bundle: &Bundle, registry: &Registry) -> Result<Vec<Test>, Refusal> {
    let text = read_text(path, limits::BUNDLE_BYTES).map_err(Refusal::Unreadable)?;
    let report = Report::default();
    let (reporter, start) = (report.general(), report.add_file(&path.to_string_lossy(), text.as_str().into()));
    let line_ends: Vec<_> = text.match_indices('\n').map(|(offset, _)| offset).collect();
    let (mut tests, mut names) = (Vec::new(), HashSet::new());
    if let Some(root) = yaml::parse(start, reporter) {
        let shared = reporter.fields(&root, "a file of tests", &["parameters", "mocks", "tests"]);
        let nodes = reporter.items(shared.get("tests"));
        if nodes.is_empty() {
            reporter.error(root.at, "there are no tests; list them under `tests`");
        }
        for node in nodes {
            let own = reporter.fields(node, "a test", &["name", "parameters", "mocks", "send", "expect"]);
            let mut bundle = bundle.clone();
            for entry in
                [&shared, &own].iter().flat_map(|fields| reporter.entries(fields.get("parameters"), "`parameters`"))
            {
                let value = reporter.text(&entry.value, "a parameter's value");
                bundle.parameters.extend(value.map(|value| (entry.key.to_string(), value.to_owned())));
            }
            let compiled = compile(&bundle, registry, Secrets::Unknown);
            let is_valid = compiled.is_valid();
            let flow = compiled.flow.filter(|_| is_valid).ok_or(Refusal::Flow(compiled.diagnostics))?;
            let reader = Reader { reporter, flow: &flow, path, line_ends: &line_ends };
            let name = reader.required(&own, node, "name").and_then(|name| reporter.text(name, "`name`"));
            if name.is_some_and(|name| !names.insert(name.to_owned())) {
                reporter.error(node.at, "another test has the same name");
            }
            let list = |key| {
                let items = reporter.items(own.get(key));
                if items.is_empty() {
                    reporter.error(node.at, format!("a test needs something under `{key}`"));
                }
                items.iter()
            };
            tests.push(Test {
                name: name.unwrap_or_default().to_owned(),
                line: reader.line(node),
                mocks: [&shared, &own].iter().flat_map(|fields| reader.mocks(fields)).collect(),
                stimuli: list("send").filter_map(|node| reader.stimulus(node)).collect(),
                expectations: list("expect").filter_map(|node| reader.expectation(node)).collect(),
                flow,
            });
        }
    }
    match report.finish() {
        diagnostics if diagnostics.is_empty() => Ok(tests),
        diagnostics => Err(Refusal::Tests { text, diagnostics }),
    }
}

/// Each method gives `None` for what is left out, or what it has reported.
struct Reader<'a> {
    reporter: Reporter<'a>,
    flow: &'a Flow,
    path: &'a Path,
    line_ends: &'a [usize],
}

impl Reader<'_> {
    fn line(&self, node: &Yaml) -> usize {
        self.line_ends.partition_point(|&end| end < node.at.offset) + 1
    }

    fn required<'y>(&self, fields: &Fields<'y>, node: &Yaml, key: &str) -> Option<&'y Yaml> {
        fields.get(key).or_else(|| self.reporter.refuse(node.at, format!("`{key}` is missing")))
    }

    /// The only one of these keys that is given.
    fn one_of<'y>(&self, fields: &Fields<'y>, node: &Yaml, keys: &[&'static str]) -> Option<(&'static str, &'y Yaml)> {
        match keys.iter().filter_map(|&key| Some((key, fields.get(key)?))).collect::<Vec<_>>()[..] {
            [only] => Some(only),
            _ => self.reporter.refuse(node.at, format!("give exactly one of {}", quoted(keys.iter().copied()))),
        }
    }

    /// Like [`Reporter::fields`], but a key with no value is an error: a test must not pass for lack of a check.
    fn fields<'y>(&self, node: &'y Yaml, what: &str, keys: &[&'static str]) -> Fields<'y> {
        let entries = if let Value::Map(entries) = &node.value { &entries[..] } else { &[] };
        for entry in entries.iter().filter(|entry| entry.value.is_null() && !entry.value.is_flawed) {
            self.reporter.error(
                entry.at,
                format!("`{}` has no value; write \"\" for no text, or [] for an empty list", entry.key),
            );
        }
        self.reporter.fields(node, what, keys)
    }

    fn find<'n>(&self, node: &Yaml, kind: &str, names: impl Iterator<Item = &'n str> + Clone) -> Option<usize> {
        let name = self.reporter.text(node, &format!("a {kind}'s name"))?;
        find_named(names.clone().zip(0..), name).or_else(|| {
            let hint =
                self.reporter.suggest(name, names.clone()).unwrap_or_else(|| format!("; it has {}", quoted(names)));
            self.reporter.refuse(node.at, format!("the flow has no {kind} `{name}`{hint}"))
        })
    }

    fn component(&self, node: &Yaml) -> Option<usize> {
        self.find(node, "component", self.flow.nodes.iter().map(|node| &*node.path))
    }

    fn processor(&self, node: &Yaml) -> Option<(usize, &ProcessorNode)> {
        let index = self.component(node)?;
        let found = self.flow.nodes[index].as_processor().map(|settings| (index, settings));
        found.or_else(|| self.reporter.refuse(node.at, format!("`{}` is not a processor", self.flow.nodes[index].path)))
    }

    fn relationship(&self, settings: &ProcessorNode, node: &Yaml) -> Option<Relationship> {
        let name = self.reporter.text(node, "a relationship")?;
        find_outlet(&settings.outlets, name).or_else(|| {
            let present = settings.outlets.iter().filter(|outlet| outlet.presence != Presence::Omitted);
            let names = quoted(present.map(|outlet| &*outlet.name));
            self.reporter.refuse(node.at, format!("the processor has no relationship `{name}`; it has {names}"))
        })
    }

    fn parsed<T: std::str::FromStr>(&self, fields: &Fields<'_>, key: &str, expected: &str) -> Option<T> {
        let node = fields.get(key)?;
        let value = self.reporter.text(node, &format!("`{key}`"))?.to_ascii_lowercase().parse().ok();
        value.or_else(|| self.reporter.refuse(node.at, format!("`{key}` must be {expected}")))
    }

    fn condition(&self, node: &Yaml) -> Option<(String, Condition)> {
        let text = self.reporter.text(node, "a condition")?;
        let spot = |offset| node.spot_of(offset, &self.reporter.report.file(node.at).1);
        let compiled = Condition::compile(text, &Parameters::default());
        Some((text.to_owned(), compiled.map_err(|error| self.reporter.error(spot(error.offset), error.message)).ok()?))
    }

    fn attributes(&self, fields: &Fields<'_>) -> Vec<(String, Option<String>)> {
        let value =
            |node: &Yaml| self.reporter.text(node, "an attribute").filter(|_| !node.is_null()).map(str::to_owned);
        let entries = self.reporter.entries(fields.get("attributes"), "`attributes`");
        entries.iter().map(|entry| (entry.key.to_string(), value(&entry.value))).collect()
    }

    /// From `content` or `file`.
    fn content(&self, fields: &Fields<'_>) -> Option<Vec<u8>> {
        let Some(node) = fields.get("file") else {
            return self.reporter.text(fields.get("content")?, "`content`").map(Vec::from);
        };
        if fields.get("content").is_some() {
            return self.reporter.refuse(node.at, "give `content` or `file`, not both");
        }
        let (path, mut bytes) = (self.path.with_file_name(self.reporter.text(node, "`file`")?), Vec::new());
        let problem =
            match std::fs::File::open(&path).and_then(|file| file.take(FILE_BYTES + 1).read_to_end(&mut bytes)) {
                Ok(size) if size as u64 <= FILE_BYTES => return Some(bytes),
                Ok(_) => format!("it is larger than {} MB", FILE_BYTES >> 20),
                Err(error) => error.to_string(),
            };
        self.reporter.refuse(node.at, format!("cannot read `{}`: {problem}", path.display()))
    }

    fn flowfile(&self, fields: &Fields<'_>) -> Batch {
        let mut attributes: HashMap<_, _> = self.attributes(fields).into_iter().collect();
        if let Some(Yaml { value: Value::Scalar(file, _), .. }) = fields.get("file") {
            attributes.entry("filename".to_owned()).or_insert(file.rsplit('/').next().map(str::to_owned));
        }
        let (mut batch, content) = (BatchBuilder::default(), self.content(fields).unwrap_or_default());
        match attributes.remove("uuid").flatten().and_then(|uuid| uuid.parse().ok()) {
            Some(id) => batch.push_as(id, flumen_model::Content::from(content).view()),
            None => batch.push_bytes(&content),
        };
        for (name, value) in attributes.iter().filter_map(|(name, value)| Some((name, value.as_ref()?))) {
            batch.set(name, value);
        }
        batch.finish()
    }

    fn stimulus(&self, node: &Yaml) -> Option<Stimulus> {
        let fields =
            self.fields(node, "an item of `send`", &["to", "from", "via", "fire", "content", "file", "attributes"]);
        let (key, name) = self.one_of(&fields, node, &["to", "from", "fire"])?;
        let unused: &[_] = match key {
            "to" => &["via"],
            "fire" => &["via", "content", "file", "attributes"],
            _ => &[],
        };
        for entry in unused.iter().filter_map(|unused| fields.entry(unused)) {
            self.reporter.error(entry.at, format!("`{}` does not go with `{key}`", entry.key));
        }
        if key == "from" {
            let (index, settings) = self.processor(name)?;
            let relationship = self.relationship(settings, self.required(&fields, node, "via")?)?;
            return Some(Stimulus::Leave(index, relationship, self.flowfile(&fields)));
        }
        let index = self.component(name)?;
        let settings = self.flow.nodes[index].as_processor();
        let processor = settings.and_then(|settings| settings.processor.as_ref());
        let is_source =
            settings.and_then(|settings| settings.descriptor).is_some_and(|kind| kind.input == Input::Forbidden)
                && processor.is_some_and(|processor| processor.input_line.is_none());
        match (key, is_source) {
            ("to", false) => Some(Stimulus::Arrive(index, self.flowfile(&fields))),
            // It stands for what the source would have brought in.
            ("to", true) => Some(Stimulus::Leave(index, Relationship(0), self.flowfile(&fields))),
            (_, true) if processor.is_some_and(|processor| !processor.touches_world()) => Some(Stimulus::Fire(index)),
            _ => self
                .reporter
                .refuse(name.at, "only a source that stays inside the flow can be fired; send a FlowFile `to` this"),
        }
    }

    fn mocks(&self, fields: &Fields<'_>) -> Vec<(usize, Mock)> {
        let mock = |entry: &yaml::Entry| {
            let name = Yaml::scalar(entry.at, &entry.key, granit_parser::ScalarKind::DoubleQuoted);
            let (index, settings) = self.processor(&name)?;
            let answers = self.reporter.items(Some(&entry.value)).iter().filter_map(|node| self.answer(settings, node));
            Some((index, Mock(answers.collect())))
        };
        self.reporter.entries(fields.get("mocks"), "`mocks`").iter().filter_map(mock).collect()
    }

    /// A relationship's name alone is an answer too.
    fn answer(&self, settings: &ProcessorNode, node: &Yaml) -> Option<Answer> {
        let (fields, via) = match node.value {
            Value::Scalar(..) => (Fields::default(), node),
            _ => {
                let fields = self.fields(node, "a mock", &["when", "times", "via", "content", "file", "attributes"]);
                let via = self.required(&fields, node, "via")?;
                (fields, via)
            }
        };
        let via = self.reporter.items(Some(via)).iter().filter_map(|name| self.relationship(settings, name));
        Some(Answer {
            via: via.map(|found| (found, Some(found) == find_outlet(&settings.outlets, "failure"))).collect(),
            when: fields.get("when").and_then(|when| self.condition(when)).map(|(_, condition)| condition),
            times: self.parsed(&fields, "times", "a whole number").unwrap_or(usize::MAX),
            content: self.content(&fields),
            attributes: self.attributes(&fields),
        })
    }

    fn place(&self, fields: &Fields<'_>, node: &Yaml) -> Option<(Place, String)> {
        let (key, name) = self.one_of(fields, node, &["at", "from", "connection"])?;
        if let Some(via) = fields.entry("via").filter(|_| key != "from") {
            self.reporter.error(via.at, "`via` goes with `from`");
        }
        let (nodes, connections) = (&self.flow.nodes, &self.flow.connections);
        Some(match key {
            "at" => match self.find(
                name,
                "component",
                nodes
                    .iter()
                    .map(|node| &*node.path)
                    .chain(Some("quarantine").filter(|name| nodes.iter().all(|node| node.path != *name))),
            )? {
                index if index == nodes.len() => (Place::Quarantine, "in quarantine".to_owned()),
                index => (Place::At(index), format!("at `{}`", nodes[index].path)),
            },
            "from" => {
                let (index, settings) = self.processor(name)?;
                let via = self.relationship(settings, self.required(fields, node, "via")?)?;
                (
                    Place::From(index, via),
                    format!("from `{}` via `{}`", nodes[index].path, settings.outlets[via.index()].name),
                )
            }
            _ => {
                let index = self.find(name, "connection", connections.iter().map(|connection| &*connection.name))?;
                (Place::Connection(index), format!("in `{}`", connections[index].name))
            }
        })
    }

    fn expectation(&self, node: &Yaml) -> Option<Expectation> {
        let keys = ["at", "from", "via", "connection", "count", "flowfiles", "ordered", "each"];
        let fields = self.fields(node, "an item of `expect`", &keys);
        let listed = fields.get("flowfiles").map(|list| self.reporter.items(Some(list)));
        let count = self.parsed(&fields, "count", "a whole number");
        if ["count", "flowfiles", "each"].iter().all(|key| fields.get(key).is_none()) {
            self.reporter.error(node.at, "this expects nothing; add `count`, `flowfiles` or `each`");
        } else if listed.zip(count).is_some_and(|(listed, count)| listed.len() != count) {
            self.reporter.error(node.at, "`flowfiles` lists every FlowFile, so `count` cannot be another number");
        } else if listed.is_some_and(|listed| listed.len() > PATTERNS) {
            self.reporter.error(node.at, format!("`flowfiles` can list at most {PATTERNS}; use `count` and `each`"));
        }
        let flowfiles = listed.map(|listed| listed.iter().map(|node| self.pattern(node)).collect());
        let each = fields.get("each").map(|node| self.pattern(node));
        let is_ordered = self.parsed(&fields, "ordered", "`true` or `false`").unwrap_or(false);
        let (place, described) = self.place(&fields, node)?;
        Some(Expectation { line: self.line(node), place, described, count, each, flowfiles, is_ordered })
    }

    fn pattern(&self, node: &Yaml) -> Pattern {
        let fields =
            self.fields(node, "an expected FlowFile", &["attributes", "content", "file", "json", "contains", "that"]);
        let json = fields.get("json").and_then(|node| {
            let parsed = serde_json::from_str(self.reporter.text(node, "`json`")?);
            parsed.map_err(|error| self.reporter.error(node.at, format!("this is not JSON: {error}"))).ok()
        });
        let each = |key| self.reporter.items(fields.get(key)).iter();
        Pattern {
            attributes: self.attributes(&fields),
            content: self.content(&fields),
            json,
            contains: each("contains")
                .filter_map(|node| self.reporter.text(node, "`contains`"))
                .map(str::to_owned)
                .collect(),
            that: each("that").filter_map(|node| self.condition(node)).collect(),
        }
    }
}
