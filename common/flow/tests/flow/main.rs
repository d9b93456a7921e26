//! The flow file, read with a small catalogue of its own.

mod parameters;
mod reading;
mod schedules;
mod sealing;
mod validation;

use std::sync::Arc;

use flumen_expression::{Condition, Template};
use flumen_flow::{Compiled, Flow, ProcessorNode, Secrets, Severity, compile};
use flumen_model::Batch;
use flumen_processor::*;
use flumen_storage::Bundle;

struct Idle;

impl Transform for Idle {
    fn transform(&self, _: &Batch, _: &mut Verdicts, _: &Context) -> Result<(), Error> {
        Ok(())
    }
}

struct Pool;

impl ServiceApi for Pool {
    const NAME: &'static str = "pool";
}

properties! {
    #[allow(dead_code)]
    struct Settings {
        /// Any text.
        "Text" text: Option<String>,
        /// A template.
        "Template" template: Option<Template>,
        /// A number.
        "Port" port: Option<u16>,
        /// Makes it stateful.
        "Remember" remember: bool = "false",
        /// A service.
        "Pool" pool: Option<Service<Pool>>,
    }
}

relationships! {
    SUCCESS = "success": "";
    FAILURE = "failure": "";
}

/// Shows what `Text` was read as, in the name of an optional relationship.
fn build(setup: &mut Setup) -> Option<Processor> {
    setup.set_presence(FAILURE, Presence::Optional);
    setup.dynamic_names().for_each(|name| _ = setup.route(name));
    let (settings, routes) = (setup.properties::<Settings>(), setup.dynamic::<Condition>());
    let settings = routes.and(settings)?;
    if let Some(text) = settings.text {
        let shown = setup.route(&text);
        setup.set_presence(shown, Presence::Optional);
    }
    Some(Processor::transform(Idle).stateful(settings.remember))
}

const STEP: Descriptor = Descriptor {
    name: "Step",
    summary: "",
    details: "",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: Some("A route."),
    relationships: RELATIONSHIPS,
    writes: &[],
    build,
};
const START: Descriptor = Descriptor { name: "Start", input: Input::Forbidden, ..STEP };
const POOL: ServiceDescriptor = ServiceDescriptor {
    name: "Pool",
    summary: "",
    details: "",
    properties: Settings::specs,
    dynamic: None,
    build: |setup| setup.properties::<Settings>().map(|_| Arc::new(Pool) as ServiceObject),
};

fn registry() -> Registry {
    Registry { processors: vec![&START, &STEP], services: vec![&POOL] }
}

fn bundle(text: &str) -> Bundle {
    Bundle { main: "flow.yaml".into(), files: [("flow.yaml".into(), text.into())].into(), ..Bundle::default() }
}

fn check(text: &str) -> Compiled {
    compile(&bundle(text), &registry(), Secrets::Unknown)
}

/// A flow whose one processor, `a`, ends with these lines. The first of them is line 6.
fn with_processor(lines: &str) -> String {
    format!("name: t\nprocessors:\n  a:\n    type: Start\n    terminate: [success]\n    {lines}\n")
}

fn listed(compiled: &Compiled, severity: Severity) -> Vec<String> {
    compiled.diagnostics.iter().filter(|found| found.severity == severity).map(ToString::to_string).collect()
}

/// Each error in turn must hold all the parts, separated by `…`, of one expectation.
#[track_caller]
fn assert_errors(compiled: &Compiled, expected: &[&str]) {
    let errors = listed(compiled, Severity::Error);
    let fits = |(error, expected): (&String, &&str)| expected.split('…').all(|part| error.contains(part));
    assert!(errors.len() == expected.len() && errors.iter().zip(expected).all(fits), "{errors:#?}");
}

#[track_caller]
fn valid(compiled: Compiled) -> Flow {
    assert_errors(&compiled, &[]);
    compiled.flow.unwrap()
}

fn processor<'f>(flow: &'f Flow, path: &str) -> &'f ProcessorNode {
    flow.nodes.iter().find(|node| node.path == path).unwrap().as_processor().unwrap()
}

fn can_start(compiled: &Compiled, path: &str) -> bool {
    let node = processor(compiled.flow.as_ref().unwrap(), path);
    assert_eq!(node.processor.is_some(), node.problems.is_empty());
    node.processor.is_some()
}

fn text_of<'f>(flow: &'f Flow, path: &str) -> &'f str {
    &processor(flow, path).outlets.last().unwrap().name
}
