//! EnforceOrder: lets each group's FlowFiles pass in the order of a number.

mod progress;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use flumen_expression::{Scope, Template};
use flumen_model::{Batch, Column, ColumnBuilder, now_ms};
use flumen_processor::{
    Computed, Context, Descriptor, Due, Error, Gatherer, Input, Presence, Processor, Properties, Setup, State, Tally,
    Urge, Verdicts, Way, properties, relationships,
};

use crate::rows;
use progress::Progress;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "EnforceOrder",
    summary: "Holds FlowFiles back until all with a lower number in their group have passed.",
    details: "\
Each group meets on one worker, and what is held is durable. To keep the order beyond this processor on a cluster, give \
the connections after it a `partition_by`.

A FlowFile that is repeated after a crash takes the same relationship again if it is among the last 8,192 that passed \
in its partition. An older one goes to `skipped`; its first copy has gone on already.

Differences from NiFi:

- The processor holds waiting FlowFiles itself, so nothing goes to `wait`, and there is no `Batch Count` and no \
`EnforceOrder.startedAt`. The time that they have waited starts again when they move to another worker.
- A second FlowFile with the `Maximum Order` goes to `skipped`, like any other number that has passed.
- `Maximum Order` is computed for each FlowFile.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[
        (RESULT, "The relationship that the FlowFile took."),
        (EXPECTED, "For `overtook` and `skipped`, the number that the group was waiting for."),
        (DETAIL, "For `skipped` and `failure`, the reason."),
    ],
    build,
};

const RESULT: &str = "EnforceOrder.result";
const EXPECTED: &str = "EnforceOrder.expectedOrder";
const DETAIL: &str = "EnforceOrder.detail";

relationships! {
    SUCCESS = "success": "FlowFiles whose turn has come.";
    OVERTOOK = "overtook": "The first FlowFile after a gap that was not filled in time.";
    SKIPPED = "skipped": "FlowFiles whose number the group has already passed.";
    FAILURE = "failure": "FlowFiles without a group, or without a valid number.";
    WAIT = "wait": "Optional and unused; a flow from NiFi may connect it.";
}

properties! {
    struct Settings {
        /// The group within which FlowFiles are ordered.
        "Group Identifier" group: Template = "${filename}",
        /// The attribute that holds a FlowFile's number.
        "Order Attribute" attribute: String,
        /// The number with which a group starts.
        "Initial Order" initial: Computed<i64> = "0",
        /// The highest valid number.
        "Maximum Order" maximum: Option<Computed<i64>>,
        /// How long a FlowFile waits for those before it.
        "Wait Timeout" timeout: Duration = "10 min",
        /// How long a group in which nothing passes or waits is remembered. It then starts again.
        "Inactive Timeout" lifetime: Duration = "30 min",
    }
}

fn build(setup: &mut Setup) -> Option<Processor> {
    setup.set_presence(WAIT, Presence::Optional);
    let settings: Settings = setup.properties()?;
    if settings.lifetime <= settings.timeout {
        return setup.invalid("Inactive Timeout", "must be longer than `Wait Timeout`");
    }
    Some(Processor::gatherer(EnforceOrder(Arc::new(settings))).stateful(true))
}

struct EnforceOrder(Arc<Settings>);

/// Where a FlowFile belongs.
struct Position<'a> {
    group: &'a str,
    number: i64,
    initial: i64,
}

impl Settings {
    fn each_position(&self, batch: &Batch, mut visit: impl FnMut(usize, Result<Position<'_>, Error>)) {
        let (scope, numbers) = (Scope::new(batch), batch.values(&self.attribute));
        let (mut group, mut initial) = (self.group.bind(&scope), self.initial.bind(&scope));
        let mut maximum = self.maximum.as_ref().map(|maximum| maximum.bind(&scope));
        for row in 0..batch.len() {
            let position = rows::key("Group Identifier", &mut group, row).and_then(|group| {
                let number = numbers.get(row).and_then(|text| text.trim().parse().ok()).ok_or_else(|| {
                    Error::failed(format!("the attribute `{}` is missing or is not a whole number", self.attribute))
                })?;
                match maximum.as_mut().map(|maximum| maximum.get(row)).transpose()? {
                    Some(&maximum) if number > maximum => {
                        Err(Error::failed(format!("its number, {number}, is above the `Maximum Order` of {maximum}")))
                    }
                    _ => Ok(Position { group, number, initial: *initial.get(row)? }),
                }
            });
            visit(row, position);
        }
    }

    fn progress<'a>(&self, state: &'a mut State) -> Progress<'a> {
        Progress { state, now_ms: now_ms(), lifetime: self.lifetime }
    }
}

impl Gatherer for EnforceOrder {
    /// FlowFiles that will fail have no key.
    fn keys(&self, input: &Batch) -> Column {
        let mut keys = ColumnBuilder::with_capacity(input.len());
        self.0.each_position(input, |_, position| keys.push_option(position.ok().map(|position| position.group)));
        keys.finish()
    }

    fn is_keyed(&self) -> bool {
        true
    }

    fn tally(&self, key: Option<&str>) -> Box<dyn Tally> {
        Box::new(Queue {
            settings: self.0.clone(),
            group: key.map(str::to_owned),
            initial: None,
            members: BTreeSet::new(),
        })
    }

    /// A bin is of one group and in order, and any gap in it has timed out.
    fn gather(&self, bin: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let mut state = cx.state();
        let mut progress = self.0.progress(&mut state);
        let (mut reached, mut passes) = (None::<(String, i64)>, Vec::new());
        self.0.each_position(bin, |row, position| {
            let Position { group, number, initial } = match position {
                Ok(position) => position,
                Err(error) => {
                    out.set(row, DETAIL, &error.to_string());
                    return out.reject(row, Way::To(FAILURE), error);
                }
            };
            let (_, next) = reached.get_or_insert_with(|| (group.to_owned(), progress.next(group).unwrap_or(initial)));
            let visit = cx.visit(bin.flowfile(row));
            let recalled = || passes.iter().find(|(passed, _)| *passed == visit).map(|&(_, overtook)| overtook);
            let overtook =
                if number >= *next { Some(number > *next) } else { progress.recall(visit).or_else(recalled) };
            if overtook != Some(false) {
                out.set(row, EXPECTED, itoa::Buffer::new().format(*next));
            }
            if overtook.is_none() {
                out.set(row, DETAIL, &format!("its number is {number}, and the group is already at {next}"));
            }
            out.route(row, overtook.map_or(SKIPPED, |overtook| if overtook { OVERTOOK } else { SUCCESS }));
            if number >= *next {
                passes.push((visit, number > *next));
                *next = number.saturating_add(1);
            }
        });
        if let Some((group, next)) = reached.filter(|_| !passes.is_empty()) {
            progress.set_next(&group, next);
            progress.remember(&passes);
        }
        for stale in [EXPECTED, DETAIL].into_iter().filter(|name| bin.column(name).is_some()) {
            out.remove(stale, None);
        }
        for relationship in [SUCCESS, OVERTOOK, SKIPPED, FAILURE] {
            out.label(relationship, RESULT, RELATIONSHIPS[relationship.index()].name);
        }
        Ok(())
    }
}

/// One group's waiting FlowFiles.
struct Queue {
    settings: Arc<Settings>,
    group: Option<String>,
    initial: Option<i64>,
    /// Each one's number, and its place in the order of arrival.
    members: BTreeSet<(i64, u32)>,
}

impl Tally for Queue {
    fn add(&mut self, arrivals: &Batch) {
        self.settings.each_position(arrivals, |_, position| {
            let (number, initial) = position.map_or((0, 0), |position| (position.number, position.initial));
            self.initial.get_or_insert(initial);
            self.members.insert((number, self.members.len() as u32));
        });
    }

    /// No urge opens a gap: only its time does.
    fn due(&mut self, age: Duration, _: Urge, cx: &Context) -> Due {
        let Some(group) = &self.group else { return Due::Bins(vec![(0..self.members.len() as u32).collect()]) };
        let mut state = cx.state();
        let mut progress = self.settings.progress(&mut state);
        let known = progress.next(group);
        let mut next = known.or(self.initial).unwrap_or_default();
        let first = self.members.first().map_or(next, |&(number, _)| number);
        if known.is_none() || first > next {
            progress.set_next(group, next);
        }
        if first > next && age < self.settings.timeout {
            return Due::At(self.settings.timeout);
        }
        // A bin keeps the order of arrival, so a new one starts wherever that differs. One that overtakes goes alone,
        // or it would leave after its successors.
        let overtakes = first > next;
        let mut bins: Vec<Vec<u32>> = Vec::new();
        next = next.max(first);
        for (index, &(number, place)) in self.members.iter().enumerate() {
            if number > next {
                break;
            }
            next = next.max(number.saturating_add(1));
            match bins.last_mut() {
                Some(bin) if bin.last() < Some(&place) && !(overtakes && index == 1) => bin.push(place),
                _ => bins.push(vec![place]),
            }
        }
        Due::Bins(bins)
    }
}
