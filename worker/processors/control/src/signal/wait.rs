//! Wait: holds FlowFiles until their signal has been counted up.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use flumen_expression::{Scope, Template};
use flumen_model::{Batch, FlowFile, now_ms};
use flumen_processor::{
    Call, Computed, Context, Descriptor, Error, Input, Presence, Processor, Properties, Service, Setup, Verdicts,
    async_trait, choices, properties, relationships,
};

use super::{CONSUMED, IDENTIFIER, ROWS_PER_CALL, Signal, TABLE, total};
use crate::cache::{Change, NameSpace, Table};
use crate::patience;
use crate::rows::{self, Keyed};

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "Wait",
    summary: "Holds a FlowFile until Notify has counted its signal up to a target.",
    details: "\
It is right on any number of workers, and a FlowFile that is repeated after a crash passes again without using up \
another count. Waiting FlowFiles do not hold up others. Each looks for its signal every 100 ms at first, and every 2 \
seconds once it has waited for 30.

Differences from NiFi:

- No cache service is needed. Processors without one share the flow's default signals.
- A FlowFile goes to `wait` once. When it comes back with `wait.start.timestamp`, it stays in that connection.
- A FlowFile whose signal has come passes, even if its time has also run out.
- The target, the counter and the releasable count are computed for each FlowFile.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[
        (STARTED, "On FlowFiles for `wait`, when they arrived, in milliseconds since 1970."),
        ("wait.counter.NAME", "On released and expired FlowFiles, each of the signal's counters."),
        ("wait.counter.total", "The sum of those."),
    ],
    build,
};

const STARTED: &str = "wait.start.timestamp";

relationships! {
    SUCCESS = "success": "FlowFiles whose signal came.";
    WAIT = "wait": "FlowFiles that must wait. Connect it back to this processor. Optional in the mode `keep`.";
    EXPIRED = "expired": "FlowFiles whose signal did not come in time.";
    FAILURE = "failure": "FlowFiles whose identifier is empty, or whose counts are not whole numbers.";
}

choices! {
    enum CopyMode {
        /// The signal's attribute wins.
        Replace = "replace" | "Replace if present",
        /// The FlowFile's attribute wins.
        Keep = "keeporiginal" | "Keep original",
    }
}

choices! {
    enum Mode {
        /// In the connection from `wait`, which leaves the incoming one free.
        Transfer = "wait" | "Transfer to wait relationship",
        /// In the incoming connection, where they count towards backpressure.
        Keep = "keep" | "Keep in the upstream connection",
    }
}

properties! {
    struct Settings {
        /// The signal's name.
        "Release Signal Identifier" identifier: Template,
        /// The count that releases, and is then taken off the signal.
        "Target Signal Count" target: Computed<u64> = "1",
        /// The counter to watch. By default, the sum of all.
        "Signal Counter Name" counter: Template = "",
        /// The most FlowFiles to check in one step; by default 4,096.
        "Wait Buffer Count" rows: Option<NonZeroUsize>,
        /// How many FlowFiles pass each time the target is reached. With zero all do, and the count stays: a gate.
        "Releasable FlowFile Count" passes: Computed<u64> = "1",
        /// How long a FlowFile waits.
        "Expiration Duration" expiration: Duration = "10 min",
        /// Watches the signals that were sent through this service.
        "Distributed Cache Service" service: Option<Service<NameSpace>>,
        /// What happens when a FlowFile and its signal have the same attribute.
        "Attribute Copy Mode" copy_mode: CopyMode = "keeporiginal",
        /// Where FlowFiles wait.
        "Wait Mode" mode: Mode = "wait",
        /// A fixed time between two looks for a signal.
        "Wait Penalty Duration" pause: Option<Duration>,
    }
}

const SHORTEST_PAUSE: Duration = Duration::from_millis(10);

fn build(setup: &mut Setup) -> Option<Processor> {
    let settings: Settings = setup.properties()?;
    if settings.mode == Mode::Keep {
        setup.set_presence(WAIT, Presence::Optional);
    }
    Some(Processor::call(Wait { table: Table::shared(TABLE, &settings.service), settings }))
}

struct Wait {
    settings: Settings,
    table: Table,
}

struct Waiter {
    visit: u64,
    counter: String,
    target: i64,
    passes: u64,
    started_ms: Option<i64>,
}

/// What the waiters of one signal found.
#[derive(Default)]
struct Finding {
    is_released: Vec<bool>,
    /// The attributes of the signal, and those for its counts.
    attributes: BTreeMap<String, String>,
    counts: Vec<(String, String)>,
}

fn release(mut signal: Signal, waiters: &[(usize, Waiter)]) -> (Change<Signal>, Finding) {
    let mut released = signal.replays(waiters.iter().map(|(_, waiter)| waiter.visit));
    let is_known = !signal.is_spent || !released.is_empty();
    let before = if signal.is_spent { signal.released_at.clone() } else { signal.counts.clone() };
    let (mut finding, mut visits) = (Finding::default(), Vec::new());
    for (_, Waiter { visit, counter, target, passes, .. }) in waiters {
        let is_reached = signal.count(counter) >= *target;
        let is_replay = released.contains(visit);
        if *passes > 0 && !is_replay && (signal.passes > 0 || is_reached) {
            if signal.passes == 0 {
                signal.add(if counter.is_empty() { CONSUMED } else { counter }, -target);
                signal.passes = *passes;
            }
            signal.passes -= 1;
            visits.push(*visit);
            released.insert(*visit);
        }
        finding.is_released.push(released.contains(visit) || *passes == 0 && is_reached);
    }
    if is_known && !before.is_empty() {
        let counts = before.iter().map(|(name, count)| (name.as_str(), *count)).chain([("total", total(&before))]);
        finding.counts = counts.map(|(name, count)| (format!("wait.counter.{name}"), count.to_string())).collect();
        finding.attributes = signal.attributes.clone();
    }
    signal.is_spent = signal.passes == 0 && total(&signal.counts) == 0;
    if signal.is_spent {
        signal.counts.clear();
    }
    signal.released_at = before;
    (signal.changed_by(visits), finding)
}

impl Wait {
    fn waiters(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Vec<Keyed<Waiter>> {
        let (settings, scope, started) = (&self.settings, Scope::new(input), input.values(STARTED));
        let (mut counter, mut target) = (settings.counter.bind(&scope), settings.target.bind(&scope));
        let mut passes = settings.passes.bind(&scope);
        rows::by_key((IDENTIFIER, &settings.identifier), input, out, |row| {
            let started_ms = started.get(row).map(str::parse).transpose();
            Ok(Waiter {
                visit: cx.visit(input.flowfile(row)).salt(),
                counter: counter.text(row)?.to_owned(),
                target: i64::try_from(*target.get(row)?).unwrap_or(i64::MAX),
                passes: *passes.get(row)?,
                started_ms: started_ms.map_err(|_| Error::failed(format!("`{STARTED}` is not a whole number")))?,
            })
        })
    }

    fn copy(&self, finding: &Finding, flowfile: FlowFile<'_>, out: &mut Verdicts) {
        let wins = |name: &str| self.settings.copy_mode == CopyMode::Replace || flowfile.attribute(name).is_none();
        let attributes = finding.attributes.iter().filter(|(name, _)| wins(name));
        for (name, value) in attributes.chain(finding.counts.iter().map(|(name, count)| (name, count))) {
            out.set(flowfile.row, name, value);
        }
    }
}

#[async_trait]
impl Call for Wait {
    fn touches_world(&self) -> bool {
        false
    }

    async fn call(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let settings = &self.settings;
        let groups = self.waiters(input, out, cx);
        let look = |index: usize, signal: Option<Signal>| release(signal.unwrap_or_default(), &groups[index].rows);
        let findings = self.table.update(&rows::keys(&groups), cx, look).await?;
        // A value that is set below outlasts this.
        if input.column(STARTED).is_some() {
            out.remove(STARTED, None);
        }
        let (now, mut waiting, mut unmarked) = (now_ms().to_string(), Vec::new(), Vec::new());
        for (group, finding) in groups.iter().zip(&findings) {
            for (&(row, ref waiter), &is_released) in group.rows.iter().zip(&finding.is_released) {
                match (waiter.started_ms, settings.mode) {
                    _ if is_released => {
                        self.copy(finding, input.flowfile(row), out);
                        out.route(row, SUCCESS);
                    }
                    (Some(started_ms), _) => waiting.push(((row, finding), patience::since(started_ms))),
                    (None, Mode::Keep) => unmarked.push((row, finding)),
                    (None, Mode::Transfer) => {
                        out.set(row, STARTED, &now);
                        out.route(row, WAIT);
                    }
                }
            }
        }
        let unmarked_rows = Vec::from_iter(unmarked.iter().map(|(row, _)| *row));
        waiting
            .extend(unmarked.into_iter().zip(patience::waited(input, &unmarked_rows, settings.expiration, cx).await?));
        for ((row, finding), waited) in waiting {
            if waited >= settings.expiration {
                self.copy(finding, input.flowfile(row), out);
                out.route(row, EXPIRED);
            } else {
                out.defer(row, settings.pause.unwrap_or_else(|| patience::pause(waited)).max(SHORTEST_PAUSE));
            }
        }
        Ok(())
    }

    fn rows_per_call(&self) -> usize {
        self.settings.rows.map_or(ROWS_PER_CALL, usize::from)
    }

    fn concurrency(&self) -> usize {
        1
    }
}
