//! RouteOnAttribute.

use flumen_expression::{Condition, Scope};
use flumen_model::Batch;
use flumen_processor::*;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "RouteOnAttribute",
    summary: "Routes FlowFiles by conditions on their attributes.",
    details: "\
A FlowFile on which a condition cannot be evaluated is quarantined with the reason. To take only the first route that \
matches, or to handle failures in the flow, use [RouteOnExpression](RouteOnExpression.md).",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: Some("A route: its name, and a `${…}` condition."),
    relationships: RELATIONSHIPS,
    writes: &[("RouteOnAttribute.Route", "The relationship that was taken.")],
    build,
};

relationships! {
    UNMATCHED = "unmatched": "FlowFiles that take no other relationship.";
    MATCHED = "matched": "FlowFiles that match, with the two strategies that name it.";
}

choices! {
    enum Strategy {
        /// Each route is a relationship, and gets a copy when its condition is true.
        Each = "Route to Property name",
        /// To `matched` when every condition is true.
        All = "Route to 'match' if all match" | "Route to 'matched' if all match",
        /// To `matched` when any condition is true.
        Any = "Route to 'match' if any matches" | "Route to 'matched' if any matches",
    }
}

properties! {
    struct Settings {
        /// How the conditions decide.
        "Routing Strategy" strategy: Strategy = "Route to Property name",
    }
}

struct RouteOnAttribute {
    strategy: Strategy,
    routes: Vec<(String, Condition, Relationship)>,
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let (settings, conditions) = (setup.properties::<Settings>(), setup.dynamic::<Condition>());
    let strategy = settings?.strategy;
    if strategy == Strategy::Each {
        setup.set_presence(MATCHED, Presence::Omitted);
    }
    let names = setup.dynamic_names();
    let target = |name| if strategy == Strategy::Each { setup.route(name) } else { MATCHED };
    let targets: Vec<_> = names.map(target).collect();
    let routes: Vec<_> = conditions?.into_iter().zip(targets).map(|((name, when), to)| (name, when, to)).collect();
    for (name, ..) in routes.iter().filter(|(_, when, _)| when.as_constant() == Some(false)) {
        setup.warn(
            Place::Dynamic(name.clone()),
            format!("the route `{name}` can never match: its condition is always false"),
        );
    }
    Some(Processor::transform(RouteOnAttribute { strategy, routes }))
}

impl Transform for RouteOnAttribute {
    fn transform(&self, input: &Batch, out: &mut Verdicts, _: &Context) -> Result<(), Error> {
        let scope = Scope::new(input);
        let mut routes: Vec<_> = self.routes.iter().map(|(name, when, to)| (name, when.bind(&scope), *to)).collect();
        out.each(|flowfile, out| {
            let mut first = None;
            for (name, when, to) in &mut routes {
                let holds =
                    when.test(flowfile.row).map_err(|error| Error::failed(format!("the route `{name}`: {error}")))?;
                match (self.strategy, holds) {
                    (Strategy::All, false) => return Ok(UNMATCHED),
                    (Strategy::Any, true) => return Ok(MATCHED),
                    (Strategy::Each, true) if first.is_none() => first = Some(*to),
                    (Strategy::Each, true) => out.copy(flowfile.row, *to),
                    _ => {}
                }
            }
            Ok(first.unwrap_or(if self.strategy == Strategy::All { MATCHED } else { UNMATCHED }))
        })?;
        let routes = self.routes.iter().map(|(name, _, to)| (name.as_str(), *to)).filter(|(_, to)| *to > MATCHED);
        for (name, to) in [("unmatched", UNMATCHED), ("matched", MATCHED)].into_iter().chain(routes) {
            out.label(to, "RouteOnAttribute.Route", name);
        }
        Ok(())
    }
}
