//! RouteOnExpression.

use flumen_expression::{Condition, Documents, Scope};
use flumen_model::Batch;
use flumen_processor::*;
use indexmap::IndexMap;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "RouteOnExpression",
    summary: "Sends each FlowFile down the first route whose condition is true.",
    details: r#"Each route's name is a relationship, and several routes may share one. A condition is one `${…}` or a call expression, which can read JSON documents in the content and in attributes. Content that a condition reads can be up to 128 MB.

```yaml
type: RouteOnExpression
properties:
  Routes:
    - { name: review, when: "gt(readField(<builtin:document/primary|builtin:key/amount>), 900)" }
    - { name: pizza, when: "${food:equals('pizza')}" }
  Default Route: other
```

NiFi has no such processor."#,
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[("route.name", "The route that was taken.")],
    build,
};

relationships! {
    FAILURE = "failure": "FlowFiles on which a condition could not be evaluated.";
}

properties! {
    struct Route {
        /// The relationship.
        "name" name: String,
        /// When to take it.
        "when" when: AnyCondition,
    }
}

properties! {
    struct Settings {
        /// The routes, tried from the top.
        "Routes" routes: Vec<Fields<Route>>,
        /// The relationship for FlowFiles that take no route.
        "Default Route" default: String,
        /// Maps the name of a document to `content` or to an attribute. Otherwise `primary` is the content, and any
        /// other name is the attribute of that name.
        "Documents" documents: Option<IndexMap<String, String>>,
    }
}

struct RouteOnExpression {
    routes: Vec<(Condition, Relationship)>,
    default: Relationship,
    names: IndexMap<Relationship, String>,
    documents: Documents,
    reads_content: bool,
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let settings: Settings = setup.properties()?;
    let (mut routes, mut names) = (Vec::<(Condition, Relationship)>::new(), IndexMap::new());
    let mut add = |setup: &mut Setup, property: &str, name: String| {
        if name.trim().is_empty() {
            setup.invalid::<()>(property, "has an empty name");
        }
        let relationship = setup.route(&name);
        names.insert(relationship, name);
        relationship
    };
    for Fields(Route { name, when: AnyCondition(when) }) in settings.routes {
        let hides = |earlier: &Condition| earlier.as_constant() == Some(true) || earlier.source() == when.source();
        let reason = match when.as_constant() {
            Some(false) => Some("its condition is always false"),
            _ => routes.iter().any(|(earlier, _)| hides(earlier)).then_some("an earlier route takes all that it would"),
        };
        if let Some(reason) = reason {
            setup.warn(Place::Property("Routes".to_owned()), format!("the route `{name}` can never match: {reason}"));
        }
        routes.push((when, add(setup, "Routes", name)));
    }
    let default = add(setup, "Default Route", settings.default);
    let documents: Documents = settings.documents.into_iter().flatten().collect();
    let reads_content = routes.iter().any(|(condition, _)| condition.needs_content(&documents));
    Some(Processor::transform(RouteOnExpression { routes, default, names, documents, reads_content }))
}

impl Transform for RouteOnExpression {
    fn transform(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let mut buffers = vec![Vec::new(); if self.reads_content { input.len() } else { 0 }];
        let mut scope = Scope::new(input).with_documents(&self.documents);
        if self.reads_content {
            if input.len() > 1 && input.bytes() > Context::WHOLE_DOCUMENT_BYTES / 4 {
                // The engine then calls again with each half.
                return Err(Error::failed("the contents do not fit in memory together"));
            }
            let contents =
                input.iter().zip(&mut buffers).map(|(flowfile, buffer)| cx.read_whole(flowfile.content(), buffer));
            scope = scope.with_contents(contents.collect::<Result<Vec<_>, _>>()?);
        }
        let mut routes: Vec<_> = self.routes.iter().map(|(condition, to)| (condition.bind(&scope), *to)).collect();
        'rows: for row in 0..input.len() {
            for (condition, to) in &mut routes {
                match condition.test(row) {
                    Ok(false) => continue,
                    Ok(true) => out.route(row, *to),
                    Err(error) => out.fail(row, format!("the route `{}`: {error}", self.names[&*to])),
                }
                continue 'rows;
            }
            out.route(row, self.default);
        }
        self.names.iter().for_each(|(relationship, name)| out.label(*relationship, "route.name", name));
        Ok(())
    }

    fn reads_content(&self) -> bool {
        self.reads_content
    }
}
