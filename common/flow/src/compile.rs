//! From a bundle of texts to a flow, with all that is wrong with it.

use std::collections::BTreeMap;
use std::rc::Rc;

use flumen_model::Id;
use flumen_processor::Registry;
use flumen_storage::Bundle;

use crate::configure::Configurer;
use crate::connections::{Link, Linker};
use crate::diagnostic::{Report, Spot};
use crate::outline::{self, Outline, Role};
use crate::processors::{self, Wiring};
use crate::{
    Diagnostic, Flow, Node, NodeKind, ProcessorNode, Severity, bundle, check_flow_name, limits, parameters, reach,
};

/// Whether to read `env` and `file` parameters.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Secrets {
    Read,
    /// Processors are built with stand-ins, so they can be planned but must not be run.
    Unknown,
}

/// By name, each [sealed](crate::seal) secret, or why it cannot be had. One that is left out is unknown.
pub type SealedValues = BTreeMap<String, Result<String, String>>;

pub struct Compiled {
    /// `None` if the flow's structure or name could not be read. Invalid processors are marked.
    pub flow: Option<Flow>,
    pub diagnostics: Vec<Diagnostic>,
}

impl Compiled {
    /// Whether there are no errors; there may be warnings.
    pub fn is_valid(&self) -> bool {
        self.diagnostics.iter().all(|diagnostic| diagnostic.severity != Severity::Error)
    }
}

pub fn compile(bundle: &Bundle, registry: &Registry, secrets: Secrets) -> Compiled {
    compile_sealed(bundle, registry, secrets, &SealedValues::new())
}

pub fn compile_sealed(bundle: &Bundle, registry: &Registry, secrets: Secrets, sealed: &SealedValues) -> Compiled {
    let report = Report::default();
    let flow = build_flow(bundle, registry, secrets, sealed, &report);
    Compiled { flow, diagnostics: report.finish() }
}

fn build_flow(
    bundle: &Bundle,
    registry: &Registry,
    secrets: Secrets,
    sealed: &SealedValues,
    report: &Report,
) -> Option<Flow> {
    let reporter = report.general();
    if bundle.files.values().chain(bundle.parameters.values()).map(String::len).sum::<usize>() > limits::BUNDLE_BYTES {
        return reporter.refuse(report.add_file(&bundle.main, "".into()), bundle::too_large());
    }
    let mut texts = std::collections::HashMap::new();
    let mut fetch = |name: &str| {
        let (name, text) = bundle.files.get_key_value(name)?;
        Some(texts.entry(name).or_insert_with(|| Rc::<str>::from(&**text)).clone())
    };
    let outline = outline::read(&bundle.main, &mut fetch, report)?;
    let name = read_name(&outline, bundle, report);
    let scopes = parameters::resolve(&outline, bundle, secrets, sealed, reporter);

    let mut linker = Linker::new(&outline, reporter);
    for (index, group) in outline.groups.iter().enumerate() {
        group.connections.iter().for_each(|node| linker.read(index, node, &scopes[index]));
    }
    let Linker { mut links, missing_targets, .. } = linker;
    let configurer = Configurer::new(&outline, &scopes, registry, report);
    let mut nodes = build_nodes(&mut links, &configurer);
    configurer.build_remaining_services();
    nodes.extend(missing_targets.into_iter().map(|path| {
        let problems = vec!["it stands for a connection's target that does not exist".to_owned()];
        Node {
            path,
            kind: NodeKind::Processor(Box::new(ProcessorNode { problems, ..ProcessorNode::blank() })),
            fingerprint: Id(0),
        }
    }));

    let connections = links.into_iter().map(|link| link.connection).collect();
    let services =
        outline.groups.iter().flat_map(|group| group.services.keys().map(|name| format!("{}{name}", group.prefix)));
    let flow = Flow { name: name.clone().unwrap_or_default(), nodes, connections, services: services.collect() };
    reach::check(&flow, &outline, report);
    name.map(|_| flow)
}

fn read_name(outline: &Outline, bundle: &Bundle, report: &Report) -> Option<String> {
    let reporter = report.general();
    let (name, at) = match &outline.name {
        _ if !bundle.name.is_empty() => (&*bundle.name, Spot::default()),
        Some(node) => (reporter.text(node, "`name`")?, node.at),
        None => return reporter.refuse(Spot::default(), "the flow has no name; add a line such as `name: orders`"),
    };
    check_flow_name(name).map_err(|problem| reporter.error(at, problem)).ok()?;
    Some(name.to_owned())
}

fn build_nodes(links: &mut [Link], configurer: &Configurer<'_>) -> Vec<Node> {
    let components = &configurer.outline.components;
    let mut wirings: Vec<_> =
        components.iter().map(|_| Wiring { first_incoming: None, has_input: false, outgoing: Vec::new() }).collect();
    for link in links {
        if let Some(target) = wirings.get_mut(link.connection.to) {
            target.first_incoming.get_or_insert(link.at);
            target.has_input |= link.connection.from != link.connection.to;
        }
        wirings[link.connection.from].outgoing.push(link);
    }
    let build = |(component, wiring): (&outline::Component, _)| {
        let (kind, fingerprint) = match &component.role {
            Role::Processor(body) => {
                let (node, fingerprint) = processors::build(component, body, wiring, configurer);
                (NodeKind::Processor(Box::new(node)), fingerprint)
            }
            Role::Funnel => (NodeKind::Funnel, Id::of("funnel")),
            Role::InputPort => (NodeKind::InputPort, Id::of("input port")),
            Role::OutputPort => (NodeKind::OutputPort, Id::of("output port")),
        };
        Node { path: component.path.clone(), kind, fingerprint }
    };
    components.iter().zip(wirings).map(build).collect()
}
