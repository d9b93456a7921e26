//! Reads connections and finds their ends.

use std::collections::HashSet;

use crate::diagnostic::{Reporter, Spot};
use crate::outline::{Member, Outline, Role};
use crate::parameters::Scope;
use crate::settings::{PRIORITIZERS, Settings};
use crate::shape::{Fields, find_named};
use crate::yaml::Yaml;
use crate::{Connection, Prioritizer};

pub(crate) const CONNECTION_KEYS: [&str; 11] = [
    "from",
    "via",
    "to",
    "name",
    "label",
    "notes",
    "back_pressure",
    "expire_after",
    "prioritizer",
    "partition_by",
    "durable",
];

/// A connection whose relationships are still names, since they depend on its source's configuration.
pub(crate) struct Link {
    pub connection: Connection,
    pub at: Spot,
    pub via: Vec<Yaml>,
}

pub(crate) struct Linker<'a> {
    outline: &'a Outline,
    reporter: Reporter<'a>,
    names: HashSet<String>,
    pub links: Vec<Link>,
    /// Targets that do not exist. Each gets a node after the components, where its FlowFiles wait.
    pub missing_targets: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum End {
    From,
    To,
}

impl<'a> Linker<'a> {
    pub fn new(outline: &'a Outline, reporter: Reporter<'a>) -> Self {
        Self { outline, reporter, names: HashSet::new(), links: Vec::new(), missing_targets: Vec::new() }
    }

    pub fn read(&mut self, group: usize, node: &Yaml, scope: &Scope) {
        let outline = self.outline;
        let source = node.child("from").and_then(|from| self.find_end(group, from, End::From, self.reporter));
        // A source must not run while it is unclear where its output goes.
        let reporter = match &source {
            Some((from, _)) => self.reporter.report.about(&outline.components[*from].path),
            None => self.reporter,
        };
        let fields = reporter.fields(node, "a connection", &CONNECTION_KEYS);
        let target = fields.get("to").and_then(|to| self.find_end(group, to, End::To, reporter));
        for key in ["from", "to"]
            .into_iter()
            .filter(|key| node.child(key).is_none() || *key == "to" && fields.get(key).is_none())
        {
            reporter.error(node.at, format!("the connection has no `{key}`"));
        }
        if node.is_flawed {
            reporter.invalidate("a connection from it is not written as it was meant".to_owned());
        }
        let settings = Settings { fields, scope, reporter };
        let mut connection = Connection {
            name: String::new(),
            from: 0,
            to: 0,
            via: Vec::new(),
            back_pressure: settings.back_pressure(),
            expire_after: settings.duration("expire_after").filter(|age| !age.is_zero()),
            prioritizer: settings.choice("prioritizer", &PRIORITIZERS).unwrap_or(Prioritizer::Fifo),
            partition_by: settings.text("partition_by"),
            durable: settings.flag("durable").unwrap_or(false),
        };
        let Some((from, from_name)) = source else { return };
        let (to, to_name) = target.unwrap_or_else(|| self.add_missing_target(group));
        let default_name = format!("{from_name}->{to_name}");
        (connection.from, connection.to) = (from, to);
        connection.name = self.claim_name(group, &settings.fields, default_name, node.at, reporter);
        let via = reporter.items(settings.fields.get("via")).to_vec();
        match (&outline.components[from].role, via.first()) {
            (Role::Processor(_), None) => {
                reporter.error(node.at, "the connection needs `via`, to name its relationships")
            }
            (Role::Processor(_), _) | (_, None) => {}
            (_, Some(first)) => reporter.error(first.at, "a funnel or port has no relationships; leave out `via`"),
        }
        self.links.push(Link { connection, at: node.at, via });
    }

    fn add_missing_target(&mut self, group: usize) -> (usize, String) {
        let name = format!("(missing {})", self.missing_targets.len() + 1);
        self.missing_targets.push(format!("{}{name}", self.outline.groups[group].prefix));
        (self.outline.components.len() + self.missing_targets.len() - 1, name)
    }

    /// After an error, it gives a name that is free, so that the connection still has a queue.
    fn claim_name(
        &mut self,
        group: usize,
        fields: &Fields<'_>,
        default: String,
        at: Spot,
        reporter: Reporter<'_>,
    ) -> String {
        let given = fields.get("name").and_then(|node| {
            reporter.text(node, "`name`").filter(|name| reporter.check_name(name, node.at)).map(|name| (name, node.at))
        });
        let (local, at) = given.unwrap_or((&default, at));
        let name = format!("{}{local}", self.outline.groups[group].prefix);
        let lower = name.to_ascii_lowercase();
        if lower == "quarantine" || lower.starts_with("metro:") || lower.starts_with("port:") {
            reporter.error(at, format!("the name `{name}` is reserved; give the connection another `name`"));
        } else if self.names.insert(name.clone()) {
            return name;
        } else {
            reporter.error(at, format!("another connection is named `{name}`; give this one its own `name`, or list both relationships in one `via`"));
        }
        format!("(misnamed {})", self.links.len() + 1)
    }

    fn member(&self, group: usize, name: &str) -> Option<(&'a str, Member)> {
        let members = &self.outline.groups[group].members;
        let exact = members.get_key_value(name).map(|(name, member)| (&**name, *member));
        exact.or_else(|| find_named(members.iter().map(|(name, member)| (&**name, (&**name, *member))), name))
    }

    /// Whether a connection may have this end at a component: one of its own group, or a port of a group below.
    fn fits(&self, component: usize, end: End, is_below: bool) -> bool {
        match self.outline.components[component].role {
            Role::InputPort => (end == End::To) == is_below,
            Role::OutputPort => (end == End::From) == is_below,
            _ => !is_below,
        }
    }

    /// The component, and its name as the group's connections spell it.
    fn find_end(&self, group: usize, node: &Yaml, end: End, reporter: Reporter<'_>) -> Option<(usize, String)> {
        let key = if end == End::From { "from" } else { "to" };
        let written = reporter.text(node, &format!("`{key}`"))?;
        let port = |(dot, _): (usize, &str)| {
            let (group_name, Member::Group(below)) = self.member(group, &written[..dot])? else { return None };
            let (port_name, Member::Component(port)) = self.member(below, &written[dot + 1..])? else { return None };
            Some((port, format!("{group_name}.{port_name}"), true))
        };
        let own = self.member(group, written);
        let found = match own {
            Some((name, Member::Component(component))) => Some((component, name.to_owned(), false)),
            _ => written.match_indices(['.', '/']).take(16).find_map(port),
        };
        let problem = match (found, own) {
            (Some((component, name, is_below)), _) if self.fits(component, end, is_below) => {
                return Some((component, name));
            }
            (Some((component, ..)), _) => match self.outline.components[component].role {
                Role::InputPort => format!("`{written}` is an input port, so FlowFiles go into the group through it"),
                Role::OutputPort => format!("`{written}` is an output port, so FlowFiles leave the group through it"),
                _ => format!("`{written}` is inside a group; connect to one of the group's ports"),
            },
            (None, Some(_)) => format!("`{written}` is a group; name one of its ports, as in `{written}.PORT`"),
            (None, None) => format!("there is no component `{written}`"),
        };
        let candidates = if reporter.may_suggest() { self.ends(group, end) } else { Vec::new() };
        let hint = reporter.suggest(written, candidates.iter().map(String::as_str)).unwrap_or_default();
        reporter.refuse(node.at, format!("`{key}`: {problem}{hint}"))
    }

    fn ends(&self, group: usize, end: End) -> Vec<String> {
        let mut names = Vec::new();
        for (name, member) in &self.outline.groups[group].members {
            match *member {
                Member::Component(component) => {
                    names.extend(self.fits(component, end, false).then(|| name.to_string()))
                }
                Member::Group(below) => {
                    let ports = self.outline.groups[below].members.iter();
                    let fitting = ports
                        .filter(|(_, port)| matches!(**port, Member::Component(port) if self.fits(port, end, true)));
                    names.extend(fitting.map(|(port, _)| format!("{name}.{port}")));
                }
            }
        }
        names
    }
}
