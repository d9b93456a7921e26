//! Builds a processor's node, and checks that everything it can send out has somewhere to go.

use std::time::Duration;

use flumen_model::Id;
use flumen_processor::{Input, Outlet, Presence, Relationship, find_outlet};

use crate::configure::{Configurer, Declaration};
use crate::connections::Link;
use crate::diagnostic::{Reporter, Spot, quoted};
use crate::outline::Component;
use crate::schedule::Times;
use crate::settings::{STATES, Settings};
use crate::yaml::Yaml;
use crate::{ProcessorNode, Retry, RunState};

pub(crate) const PROCESSOR_KEYS: [&str; 14] = [
    "type",
    "label",
    "notes",
    "properties",
    "dynamic",
    "terminate",
    "state",
    "schedule",
    "concurrency",
    "singleton",
    "placement",
    "penalty",
    "yield",
    "retry",
];
pub(crate) const RETRY_KEYS: [&str; 4] = ["relationships", "attempts", "delay", "max_backoff"];

impl ProcessorNode {
    /// With the default settings, and no processor.
    pub(crate) fn blank() -> Self {
        Self {
            descriptor: None,
            processor: None,
            problems: Vec::new(),
            outlets: Vec::new(),
            state: RunState::Running,
            schedule: None,
            concurrency: None,
            singleton: false,
            placement: Default::default(),
            penalty: Duration::from_secs(30),
            yield_for: Duration::from_secs(1),
            retry: None,
        }
    }
}

/// A processor's connections.
pub(crate) struct Wiring<'a> {
    /// Where the first that leads to it stands.
    pub first_incoming: Option<Spot>,
    /// Whether one comes from another component.
    pub has_input: bool,
    pub outgoing: Vec<&'a mut Link>,
}

/// Also resolves the relationships of the outgoing connections. Gives the node and its fingerprint.
pub(crate) fn build(
    component: &Component,
    body: &Yaml,
    wiring: Wiring<'_>,
    configurer: &Configurer<'_>,
) -> (ProcessorNode, Id) {
    let (Component { path, group, at, .. }, registry) = (component, configurer.registry);
    let reporter = configurer.report.about(path);
    if body.is_flawed {
        reporter.invalidate("its YAML does not say what was meant; `flumen check` shows where".to_owned());
    }
    let fields = reporter.fields(body, "a processor", &PROCESSOR_KEYS);
    let settings = Settings { fields, scope: &configurer.scopes[*group], reporter };
    let mut node = read_settings(&settings);
    let declaration =
        Declaration { path, group: *group, at: *at, fields: &settings.fields, has_input: wiring.has_input, reporter };
    node.descriptor =
        declaration.find_type(|name| registry.processor(name), registry.processors.iter().map(|d| d.name));
    let mut configuration = Id(0);
    if let Some(descriptor) = node.descriptor {
        let specs = (descriptor.properties)();
        let built;
        (built, configuration) =
            configurer.configure(&declaration, &specs, |given, around| descriptor.configure(given, around));
        if let Some(at) = wiring.first_incoming.filter(|_| descriptor.input == Input::Forbidden) {
            reporter.error(at, format!("{} takes no input, so no connection can lead to it", descriptor.name));
        }
        let outlets = Outlets { all: &built.outlets, are_complete: built.value.is_some(), reporter };
        outlets.connect(wiring.outgoing, settings.fields.get("terminate"), *at);
        node.retry = outlets.read_retry(&settings);
        node.singleton |= built.value.as_ref().is_some_and(|processor| processor.singleton);
        (node.processor, node.outlets) = (built.value, built.outlets);
    }
    node.problems = configurer.report.problems(path);
    node.processor = node.processor.filter(|_| node.problems.is_empty());
    let fingerprint = fingerprint(&node, configuration, wiring.has_input);
    (node, fingerprint)
}

fn read_settings(settings: &Settings<'_>) -> ProcessorNode {
    let blank = ProcessorNode::blank();
    ProcessorNode {
        state: settings.choice("state", &STATES).unwrap_or(blank.state),
        schedule: settings.schedule(),
        concurrency: settings.concurrency(),
        singleton: settings.flag("singleton").unwrap_or(blank.singleton),
        placement: settings.placement(),
        penalty: settings.duration("penalty").unwrap_or(blank.penalty),
        yield_for: settings.duration("yield").unwrap_or(blank.yield_for),
        ..blank
    }
}

fn fingerprint(node: &ProcessorNode, configuration: Id, has_input: bool) -> Id {
    let schedule = node.schedule.as_ref().map(|schedule| {
        let times = match &schedule.times {
            Times::Every(interval) => format!("{interval:?}"),
            Times::Cron(cron) => cron.describe(),
        };
        (times, schedule.overlap, schedule.missed)
    });
    let kind =
        (node.descriptor.map(|descriptor| descriptor.name), configuration.0, node.processor.is_some(), has_input);
    let running =
        (schedule, node.concurrency, node.singleton, &node.placement, node.penalty, node.yield_for, &node.retry);
    Id::of(format!("{kind:?} {running:?}"))
}

struct Outlets<'a> {
    all: &'a [Outlet],
    /// If not, the configuration has problems, and routes may be missing.
    are_complete: bool,
    reporter: Reporter<'a>,
}

impl Outlets<'_> {
    fn present(&self) -> impl Iterator<Item = &str> {
        self.all.iter().filter(|outlet| outlet.presence != Presence::Omitted).map(|outlet| &*outlet.name)
    }

    /// `complain` is told what is wrong with a name that is no relationship.
    fn find(&self, node: &Yaml, complain: impl FnOnce(String)) -> Option<Relationship> {
        let name = self.reporter.text(node, "a relationship")?;
        find_outlet(self.all, name).or_else(|| {
            let listed = || self.are_complete.then(|| format!("; it has {}", quoted(self.present())));
            let hint = self.reporter.suggest(name, self.present()).or_else(listed)?;
            complain(format!("there is no relationship `{name}`{hint}"));
            None
        })
    }

    fn connect(&self, outgoing: Vec<&mut Link>, terminate: Option<&Yaml>, at: Spot) {
        let reporter = self.reporter;
        let mut is_connected = vec![false; self.all.len()];
        for Link { connection, via, .. } in outgoing {
            for node in via.iter() {
                let state = if via.len() == 1 { "dead" } else { "dead in part" };
                let dead = |problem| {
                    reporter.note(node.at, format!("the connection `{}` is {state}: {problem}", connection.name))
                };
                if let Some(relationship) = self.find(node, dead).filter(|found| !connection.via.contains(found)) {
                    connection.via.push(relationship);
                    is_connected[relationship.index()] = true;
                }
            }
        }
        let mut is_handled = is_connected.clone();
        for node in reporter.items(terminate) {
            let Some(found) = self.find(node, |problem| reporter.error(node.at, format!("`terminate`: {problem}")))
            else {
                continue;
            };
            let name = &self.all[found.index()].name;
            is_handled[found.index()] = true;
            if is_connected[found.index()] {
                reporter.error(node.at, format!("`{name}` is both connected and terminated; remove one of the two"));
            } else if name.eq_ignore_ascii_case("failure") {
                let message = "is terminated, so FlowFiles that fail are dropped; connect it to a funnel to keep them";
                reporter.warn(node.at, format!("`{name}` {message}"));
            }
        }
        for (outlet, _) in self
            .all
            .iter()
            .zip(is_handled)
            .filter(|(outlet, handled)| outlet.presence == Presence::Required && !handled)
        {
            let message = "is neither connected nor terminated; add a connection for it, or list it under `terminate`";
            reporter.error(at, format!("the relationship `{}` {message}", outlet.name));
        }
    }

    fn read_retry(&self, settings: &Settings<'_>) -> Option<Retry> {
        let (at, retry) = (settings.fields.entry("retry")?.at, settings.nested("retry", &RETRY_KEYS)?);
        let named = self.reporter.items(retry.fields.get("relationships"));
        if named.is_empty() {
            self.reporter.error(at, "`retry` needs `relationships`, such as `[failure]`");
        }
        let find = |node: &Yaml| self.find(node, |problem| self.reporter.error(node.at, format!("`retry`: {problem}")));
        Some(Retry {
            relationships: named.iter().filter_map(find).collect(),
            attempts: retry.number("attempts").unwrap_or(10),
            delay: retry.duration("delay").unwrap_or(Duration::from_secs(1)),
            max_backoff: retry.duration("max_backoff").unwrap_or(Duration::from_secs(600)),
        })
    }
}
