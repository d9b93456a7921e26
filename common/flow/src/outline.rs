//! A flow's groups and what each declares, with the files that they name read in.

use std::collections::HashMap;
use std::rc::Rc;

use indexmap::IndexMap;

use crate::diagnostic::{Report, Reporter, Spot};
use crate::limits;
use crate::shape::Fields;
use crate::yaml::{self, Entry, Value, Yaml};

pub(crate) const SECTIONS: [&str; 11] = [
    "label",
    "notes",
    "parameters",
    "services",
    "inputs",
    "outputs",
    "processors",
    "funnels",
    "groups",
    "connections",
    "layout",
];
pub(crate) const PARAMETER_KEYS: [&str; 7] = ["default", "required", "env", "file", "include", "sensitive", "notes"];

pub(crate) struct Outline {
    pub name: Option<Yaml>,
    /// The flow itself is first, and each group comes after its parent.
    pub groups: Vec<Group>,
    pub components: Vec<Component>,
}

#[derive(Default)]
pub(crate) struct Group {
    /// Empty, or such as `cleanup/`.
    pub prefix: String,
    pub parent: Option<usize>,
    pub parameters: IndexMap<Rc<str>, Parameter>,
    pub services: IndexMap<Rc<str>, Entry>,
    pub members: IndexMap<Rc<str>, Member>,
    pub connections: Vec<Yaml>,
}

/// A position in [`Outline::components`] or [`Outline::groups`].
#[derive(Clone, Copy)]
pub(crate) enum Member {
    Component(usize),
    Group(usize),
}

pub(crate) struct Component {
    pub path: String,
    pub group: usize,
    pub at: Spot,
    pub role: Role,
}

pub(crate) enum Role {
    Processor(Yaml),
    Funnel,
    InputPort,
    OutputPort,
}

pub(crate) struct Parameter {
    pub at: Spot,
    pub origin: Origin,
}

pub(crate) enum Origin {
    /// It may refer to other parameters.
    Written(Yaml),
    /// A file, and its text.
    Included(String, Rc<str>),
    Required,
    Variable(String),
    SecretFile(String),
    /// Its error has been reported.
    Faulty,
}

/// `fetch` gives a file's text by its path from the folder of the flow file, `main`.
pub(crate) fn read(main: &str, fetch: &mut dyn FnMut(&str) -> Option<Rc<str>>, report: &Report) -> Option<Outline> {
    let reporter = report.general();
    let start = report.add_file(main, without_bom(fetch(main).unwrap_or_default()));
    let root = yaml::parse(start, reporter)?;
    if !matches!(root.value, Value::Map(_)) {
        return reporter.refuse(root.at, "this is not a flow: it should have `name`, `processors` and `connections`");
    }
    let fields = reporter.fields(&root, "a flow", &[&["name", "$schema"], &SECTIONS[..]].concat());
    let outline = Outline { name: fields.get("name").cloned(), groups: vec![Group::default()], components: Vec::new() };
    let (parsed, open_files) = (HashMap::new(), vec![main.to_owned()]);
    let mut reader = Reader { outline, reporter, fetch, parsed, open_files, weight: root.weight };
    reader.read_sections(0, &fields)?;
    Some(reader.outline)
}

fn without_bom(text: Rc<str>) -> Rc<str> {
    text.strip_prefix('\u{feff}').map(Rc::from).unwrap_or(text)
}

/// The path from the flow file's folder of a file that `naming_file` calls `path`.
fn join(naming_file: &str, path: &str) -> String {
    let mut steps: Vec<&str> = if path.starts_with('/') { vec!["", ""] } else { naming_file.split('/').collect() };
    steps.pop();
    for step in path.split('/').filter(|step| !matches!(*step, "" | ".")) {
        match steps.last() {
            Some(&last) if step == ".." && !matches!(last, "" | "..") => _ = steps.pop(),
            _ => steps.push(step),
        }
    }
    steps.join("/")
}

/// Its methods give `None` when the flow's structure cannot be known.
struct Reader<'a> {
    outline: Outline,
    reporter: Reporter<'a>,
    fetch: &'a mut dyn FnMut(&str) -> Option<Rc<str>>,
    parsed: HashMap<String, Yaml>,
    open_files: Vec<String>,
    weight: usize,
}

impl Reader<'_> {
    fn read_sections(&mut self, group: usize, fields: &Fields<'_>) -> Option<()> {
        let reporter = self.reporter;
        for entry in reporter.entries(fields.get("parameters"), "`parameters`") {
            let parameter = Parameter { at: entry.at, origin: self.read_origin(entry).unwrap_or(Origin::Faulty) };
            self.outline.groups[group].parameters.insert(entry.key.clone(), parameter);
        }
        for entry in reporter.entries(fields.get("services"), "`services`") {
            if reporter.check_name(&entry.key, entry.at) {
                self.outline.groups[group].services.insert(entry.key.clone(), entry.clone());
            }
        }
        for (section, is_input) in [("inputs", true), ("outputs", false)] {
            for port in reporter.items(fields.get(section)) {
                let Some(name) = reporter.text(port, "a port's name") else { continue };
                self.add_component(group, name, port.at, if is_input { Role::InputPort } else { Role::OutputPort })?;
            }
        }
        for entry in reporter.entries(fields.get("processors"), "`processors`") {
            self.add_component(group, &entry.key, entry.at, Role::Processor(entry.value.clone()))?;
        }
        for entry in reporter.entries(fields.get("funnels"), "`funnels`") {
            reporter.fields(&entry.value, "a funnel", &["label", "notes"]);
            self.add_component(group, &entry.key, entry.at, Role::Funnel)?;
        }
        for entry in reporter.entries(fields.get("groups"), "`groups`") {
            self.read_group(group, entry)?;
        }
        self.outline.groups[group].connections.extend_from_slice(reporter.items(fields.get("connections")));
        Some(())
    }

    fn read_group(&mut self, parent: usize, entry: &Entry) -> Option<()> {
        let (reporter, group) = (self.reporter, self.outline.groups.len());
        if !self.add_member(parent, &entry.key, entry.at, Member::Group(group))? {
            return Some(());
        }
        let prefix = format!("{}{}/", self.outline.groups[parent].prefix, entry.key);
        if prefix.matches('/').count() > limits::GROUP_DEPTH {
            return reporter.refuse(entry.at, format!("groups are nested more than {} deep", limits::GROUP_DEPTH));
        }
        self.outline.groups.push(Group { prefix, parent: Some(parent), ..Group::default() });
        let fields = reporter.fields(&entry.value, "a group", &[&["file"], &SECTIONS[..]].concat());
        // What stands beside `file` adds to the file's sections, and overrides its parameters and services.
        if let Some((path, body)) = fields.get("file").and_then(|file| self.read_group_file(file)) {
            self.weight += body.weight;
            if self.weight > limits::EXPANDED_BYTES {
                return reporter.refuse(entry.at, yaml::too_large());
            }
            self.open_files.push(path);
            let keys = [&["name", "$schema"], &SECTIONS[..]].concat();
            self.read_sections(group, &reporter.fields(&body, "a group's file", &keys))?;
            self.open_files.pop();
        }
        self.read_sections(group, &fields)
    }

    fn read_group_file(&mut self, file: &Yaml) -> Option<(String, Yaml)> {
        let (path, text) = self.fetch(file)?;
        if self.open_files.contains(&path) {
            return self.reporter.refuse(file.at, format!("`{path}` includes itself"));
        }
        if !self.parsed.contains_key(&path) {
            let body = yaml::parse(self.reporter.report.add_file(&path, text), self.reporter)?;
            self.parsed.insert(path.clone(), body);
        }
        let body = self.parsed[&path].clone();
        Some((path, body))
    }

    fn fetch(&mut self, file: &Yaml) -> Option<(String, Rc<str>)> {
        let (naming_file, _) = self.reporter.report.file(file.at);
        let written = self.reporter.text(file, "a file's path")?;
        let path = join(&naming_file, written);
        match (self.fetch)(&path) {
            Some(text) => Some((path, without_bom(text))),
            None => self
                .reporter
                .refuse(file.at, format!("there is no file `{written}`; paths start at the folder of `{naming_file}`")),
        }
    }

    /// Gives `None` if the parameter is faulty.
    fn read_origin(&mut self, entry: &Entry) -> Option<Origin> {
        let (reporter, node) = (self.reporter, &entry.value);
        if node.is_flawed {
            return None;
        }
        if !matches!(node.value, Value::Map(_)) {
            reporter.text(node, "a parameter's value")?;
            return Some(if node.is_null() { Origin::Required } else { Origin::Written(node.clone()) });
        }
        let fields = reporter.fields(node, "a parameter", &PARAMETER_KEYS);
        let mut origins = Vec::new();
        for (key, value) in PARAMETER_KEYS.iter().filter_map(|key| Some((*key, fields.get(key)?))) {
            let text = reporter.text(value, &format!("`{key}`"))?;
            origins.push(match key {
                "default" => Origin::Written(value.clone()),
                "env" => Origin::Variable(text.to_owned()),
                "file" => Origin::SecretFile(text.to_owned()),
                "include" => self.fetch(value).map(|(path, text)| Origin::Included(path, text))?,
                "sensitive" if !["true", "false"].contains(&&*text.to_ascii_lowercase()) => {
                    return reporter.refuse(value.at, "`sensitive` must be `true` or `false`");
                }
                "required" if text.eq_ignore_ascii_case("true") => Origin::Required,
                _ => continue,
            });
        }
        if origins.len() > 1 {
            origins.retain(|origin| !matches!(origin, Origin::Required));
        }
        origins.pop().filter(|_| origins.is_empty()).or_else(|| {
            let message = "needs exactly one of `default`, `required: true`, `env`, `file` and `include`";
            reporter.refuse(entry.at, format!("the parameter `{}` {message}", entry.key))
        })
    }

    fn add_component(&mut self, group: usize, name: &str, at: Spot, role: Role) -> Option<()> {
        if self.add_member(group, name, at, Member::Component(self.outline.components.len()))? {
            let path = format!("{}{name}", self.outline.groups[group].prefix);
            self.outline.components.push(Component { path, group, at, role });
        }
        Some(())
    }

    /// Says whether the name is good, and was free.
    fn add_member(&mut self, group: usize, name: &str, at: Spot, member: Member) -> Option<bool> {
        if self.outline.components.len() + self.outline.groups.len() > limits::COMPONENTS {
            return self.reporter.refuse(at, format!("a flow can have at most {} components", limits::COMPONENTS));
        }
        let members = &mut self.outline.groups[group].members;
        if members.contains_key(name) {
            self.reporter.error(at, format!("another processor, funnel, port or group is already named `{name}`"));
            return Some(false);
        }
        Some(self.reporter.check_name(name, at) && members.insert(name.into(), member).is_none())
    }
}
