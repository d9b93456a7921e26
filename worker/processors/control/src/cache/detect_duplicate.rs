//! DetectDuplicate: passes the first FlowFile with each key.

use std::time::Duration;

use flumen_expression::{Scope, Template};
use flumen_model::Batch;
use flumen_processor::{
    Call, Context, Descriptor, Error, Input, Processor, Properties, Service, Setup, Verdicts, async_trait, properties,
    relationships,
};

use super::{Entry, NameSpace, Table};
use crate::rows;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "DetectDuplicate",
    summary: "Tells the first FlowFile with a key from all later ones.",
    details: "\
Keys are durable and shared by all workers. A FlowFile that is repeated after a crash is never a duplicate of itself. \
One that comes round a loop to the same processor is.

Differences from NiFi:

- No cache service is needed. Without one, the processor has keys of its own, which it loses if its path changes.
- A key keeps the `Age Off Duration` that was set when it was first seen.
- When the cache cannot be reached, FlowFiles wait instead of going to `failure`.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[(DESCRIPTION, "On a duplicate, the first FlowFile's description.")],
    build,
};

const DESCRIPTION: &str = "original.flowfile.description";

relationships! {
    DUPLICATE = "duplicate": "FlowFiles whose key was seen before.";
    NON_DUPLICATE = "non-duplicate": "The first FlowFile with each key.";
    FAILURE = "failure": "FlowFiles whose key is empty or cannot be computed.";
}

properties! {
    struct Settings {
        /// The key that duplicates share.
        "Cache Entry Identifier" key: Template = "${hash.value}",
        /// Text that is kept with a key, and given to its duplicates.
        "FlowFile Description" description: Template = "",
        /// How long a key is remembered. By default, for ever.
        "Age Off Duration" lifetime: Option<Duration>,
        /// Shares the keys with the other processors that name this service.
        "Distributed Cache Service" service: Option<Service<NameSpace>>,
        /// Whether to remember new keys. If not, it only looks for those that other processors stored.
        "Cache The Entry Identifier" remembers: bool = "true",
    }
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let settings: Settings = setup.properties()?;
    let table = match settings.service {
        Some(_) => Table::shared("map", &settings.service),
        None if settings.remembers => Table::new("seen", setup.environment.path),
        None => {
            let advice = "is false, so name the `Distributed Cache Service` in which another processor stores the keys";
            return setup.invalid("Cache The Entry Identifier", advice);
        }
    };
    Some(Processor::call(DetectDuplicate { settings, table }))
}

struct DetectDuplicate {
    settings: Settings,
    table: Table,
}

#[async_trait]
impl Call for DetectDuplicate {
    fn touches_world(&self) -> bool {
        false
    }

    async fn call(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let settings = &self.settings;
        let groups = {
            let scope = Scope::new(input);
            let mut description = settings.description.bind(&scope);
            rows::by_key(("Cache Entry Identifier", &settings.key), input, out, |row| {
                Ok(Entry {
                    value: description.text(row)?.to_owned().into(),
                    visit: cx.visit(input.flowfile(row)).salt(),
                })
            })
        };
        let claim = |index: usize, known: Option<Entry>| match (known, &groups[index].rows[0].1) {
            (None, first) if settings.remembers => (Some((first.clone(), settings.lifetime)), Some(first.clone())),
            (known, _) => (None, known),
        };
        let originals = self.table.update(&rows::keys(&groups), cx, claim).await?;
        for (group, original) in groups.iter().zip(originals) {
            for (row, own) in &group.rows {
                match original.as_ref().filter(|original| original.visit != own.visit) {
                    Some(original) => {
                        out.set(*row, DESCRIPTION, &String::from_utf8_lossy(&original.value));
                        out.route(*row, DUPLICATE);
                    }
                    None => out.route(*row, NON_DUPLICATE),
                }
            }
        }
        Ok(())
    }

    fn rows_per_call(&self) -> usize {
        4096
    }

    /// The first to arrive is then the one that passes.
    fn concurrency(&self) -> usize {
        1
    }
}
