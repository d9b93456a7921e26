//! Notify: counts up a signal.

use std::num::NonZeroUsize;

use flumen_expression::{JavaRegex, Scope, Template};
use flumen_model::{Batch, Name};
use flumen_processor::{
    Call, Computed, Context, Descriptor, Error, Input, Processor, Properties, Service, Setup, Verdicts, async_trait,
    properties, relationships,
};

use super::{IDENTIFIER, ROWS_PER_CALL, Signal, TABLE};
use crate::cache::{Change, NameSpace, Table};
use crate::rows;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "Notify",
    summary: "Adds to a signal's count, which releases FlowFiles that a Wait holds.",
    details: "\
Signals are durable and shared by all workers of the flow, and one stays until a Wait uses it up. A FlowFile that is \
repeated after a crash counts once: a signal remembers the FlowFiles of its last hour, up to 100,000, and always its \
last 1,000, until a day after it was used up.

Differences from NiFi:

- No cache service is needed. Processors without one share the flow's default signals.
- Signals are apart from the entries of PutDistributedMapCache.
- FlowFiles that are there are counted together by default. None waits for others.
- A FlowFile for `failure` gets `error.message`, and not `notified`.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[("notified", "`true`.")],
    build,
};

relationships! {
    SUCCESS = "success": "FlowFiles that were counted.";
    FAILURE = "failure": "FlowFiles whose identifier is empty, or whose delta is not a whole number.";
}

properties! {
    struct Settings {
        /// The signal's name.
        "Release Signal Identifier" identifier: Template,
        /// Which of the signal's counters to change.
        "Signal Counter Name" counter: Template = "default",
        /// What to add to the counter. Zero sets it back to zero, which closes a gate.
        "Signal Counter Delta" delta: Computed<i64> = "1",
        /// The most FlowFiles to count in one step; by default 4,096.
        "Signal Buffer Count" rows: Option<NonZeroUsize>,
        /// Keeps the signals apart from those of processors that do not name this service.
        "Distributed Cache Service" service: Option<Service<NameSpace>>,
        /// Attributes whose whole name matches this are passed on to the released FlowFiles.
        "Attribute Cache Regular Expression" attribute_pattern: Option<JavaRegex>,
    }
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let settings: Settings = setup.properties()?;
    Some(Processor::call(Notify { table: Table::shared(TABLE, &settings.service), settings }))
}

struct Notify {
    settings: Settings,
    table: Table,
}

struct Notice {
    visit: u64,
    counter: String,
    delta: i64,
}

fn apply(mut signal: Signal, notices: &[(usize, Notice)], input: &Batch, passed_on: &[&Name]) -> Change<Signal> {
    let mut counted = signal.replays(notices.iter().map(|(_, notice)| notice.visit));
    let mut visits = Vec::new();
    for (row, notice) in notices.iter().filter(|(_, notice)| counted.insert(notice.visit)) {
        if signal.is_spent {
            signal = Signal { visits: signal.visits, minutes: signal.minutes, ..Signal::default() };
        }
        match notice.delta {
            0 => drop(signal.counts.insert(notice.counter.clone(), 0)),
            delta => signal.add(&notice.counter, delta),
        }
        let attribute = |name: &&Name| Some((name.to_string(), input.flowfile(*row).attribute(name)?.to_owned()));
        signal.attributes.extend(passed_on.iter().filter_map(attribute));
        visits.push(notice.visit);
    }
    signal.changed_by(visits)
}

#[async_trait]
impl Call for Notify {
    fn touches_world(&self) -> bool {
        false
    }

    async fn call(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let settings = &self.settings;
        let mut passed_on = Vec::new();
        for (name, _) in input.columns() {
            if settings.attribute_pattern.as_ref().map_or(Ok(false), |pattern| pattern.matches(name))? {
                passed_on.push(name);
            }
        }
        let groups = {
            let scope = Scope::new(input);
            let (mut counter, mut delta) = (settings.counter.bind(&scope), settings.delta.bind(&scope));
            rows::by_key((IDENTIFIER, &settings.identifier), input, out, |row| {
                let counter = Some(counter.text(row)?).filter(|name| !name.is_empty()).unwrap_or("default").to_owned();
                Ok(Notice { visit: cx.visit(input.flowfile(row)).salt(), counter, delta: *delta.get(row)? })
            })
        };
        let count = |index: usize, signal: Option<Signal>| {
            (apply(signal.unwrap_or_default(), &groups[index].rows, input, &passed_on), ())
        };
        self.table.update(&rows::keys(&groups), cx, count).await?;
        groups.iter().flat_map(|group| &group.rows).for_each(|(row, _)| out.route(*row, SUCCESS));
        out.label(SUCCESS, "notified", "true");
        Ok(())
    }

    fn rows_per_call(&self) -> usize {
        self.settings.rows.map_or(ROWS_PER_CALL, usize::from)
    }

    /// Opening and closing a gate then keep their order.
    fn concurrency(&self) -> usize {
        1
    }
}
