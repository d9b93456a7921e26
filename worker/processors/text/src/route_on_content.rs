//! RouteOnContent.

use flumen_expression::Scope;
use flumen_model::Batch;
use flumen_processor::*;

use crate::pattern::{self, Pattern, Pieces};
use crate::searchable::searchable;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "RouteOnContent",
    summary: "Routes FlowFiles by regexes on their content.",
    details: "\
Each route that matches gets a copy. What an expression gives is matched as plain text. A FlowFile with more than \
128 MB to search, or on which a regex backtracks without end, is quarantined with the reason.

Differences from NiFi:

- All of the content is searched unless `Content Buffer Size` is set, where NiFi stops at 1 MB.
- A byte-order mark is not part of the text.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: Some("A route: its name, and a regex."),
    relationships: RELATIONSHIPS,
    writes: &[(ROUTE, "The relationship that was taken.")],
    build,
};

const ROUTE: &str = "RouteOnContent.Route";

relationships! {
    UNMATCHED = "unmatched": "FlowFiles that match no route.";
}

choices! {
    enum Requirement {
        /// The regex must match all of the content.
        Whole = "content must match exactly",
        /// The regex must match somewhere.
        Part = "content must contain match",
    }
}

properties! {
    struct Settings {
        /// What counts as a match.
        "Match Requirement" requirement: Requirement = "content must match exactly",
        /// The content's character set.
        "Character Set" charset: Charset = "UTF-8",
        /// Looks only at this much of the content's start.
        "Content Buffer Size" head: Option<DataSize>,
    }
}

struct RouteOnContent {
    settings: Settings,
    routes: Vec<(String, Pattern, Relationship)>,
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let targets: Vec<_> = setup.dynamic_names().map(|name| setup.route(name)).collect();
    let (settings, patterns) = (setup.properties::<Settings>(), setup.dynamic::<Pieces>());
    let mut routes = Vec::new();
    for ((name, pieces), to) in patterns?.into_iter().zip(targets) {
        match Pattern::new(pieces, "", pattern::quoted) {
            _ if to == UNMATCHED => setup.report(Place::Dynamic(name), "a route cannot be called `unmatched`"),
            Ok(pattern) => routes.push((name, pattern, to)),
            Err(reason) => setup.report(Place::Dynamic(name.clone()), format!("`{name}`: {reason}")),
        }
    }
    Some(Processor::transform(RouteOnContent { settings: settings?, routes }))
}

impl Transform for RouteOnContent {
    fn transform(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let (scope, mut buffer) = (Scope::new(input), Vec::new());
        let mut routes: Vec<_> = self.routes.iter().map(|(_, pattern, to)| (pattern.bind(&scope), *to)).collect();
        out.label(UNMATCHED, ROUTE, "unmatched");
        self.routes.iter().for_each(|(name, _, to)| out.label(*to, ROUTE, name));
        out.each(|flowfile, out| {
            let text = searchable(flowfile.content(), self.settings.head, self.settings.charset, &mut buffer, cx)?;
            let mut first = None;
            for (pattern, to) in &mut routes {
                let regex = pattern.get(flowfile.row)?;
                let matches = if self.settings.requirement == Requirement::Whole {
                    regex.matches(&text)
                } else {
                    regex.find(&text)
                };
                if matches? && *first.get_or_insert(*to) != *to {
                    out.copy(flowfile.row, *to);
                }
            }
            Ok(first.unwrap_or(UNMATCHED))
        })
    }

    fn reads_content(&self) -> bool {
        true
    }
}
