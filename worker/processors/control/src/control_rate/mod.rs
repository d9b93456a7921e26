//! ControlRate: limits how much passes in a period.

mod window;

use std::collections::HashMap;
use std::num::NonZeroUsize;
use std::time::Duration;

use flumen_model::{Batch, FlowFile};
use flumen_processor::{
    Call, Context, DataSize, Descriptor, Error, Input, Presence, Processor, Properties, Setup, Verdicts, async_trait,
    choices, properties, relationships,
};
use parking_lot::Mutex;
use tokio::time::Instant;

use window::Window;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "ControlRate",
    summary: "Limits the FlowFiles, bytes or sum of an attribute that pass in a period.",
    details: "\
It runs once in the whole cluster, so the limit holds for all workers together, where NiFi's holds for each node. No \
stretch of time as long as the period lets more than the limit through. A FlowFile that is over the limit by itself \
passes alone, and uses up as many periods as it is worth.

Held FlowFiles keep their order, unless there is a `Grouping Attribute`: they then step aside, so that one group does \
not hold up the others. What has passed is counted in memory, and starts from nothing when the processor is changed or \
moves to another worker.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[],
    build,
};

relationships! {
    SUCCESS = "success": "FlowFiles within the limit.";
    FAILURE = "failure": "FlowFiles whose `Rate Controlled Attribute` is not a whole number, 0 or more.";
    EXCEEDED = "rate exceeded": "FlowFiles over the limit. It exists only if the strategy routes to it.";
}

choices! {
    enum Criteria {
        /// Bytes of content.
        Data = "data rate",
        /// FlowFiles.
        Count = "flowfile count",
        /// The sum of `Rate Controlled Attribute`.
        Attribute = "attribute value",
        /// Both `Maximum Data Rate` and `Maximum FlowFile Rate`.
        DataOrCount = "data rate or flowfile count",
    }
}

choices! {
    enum Strategy {
        /// It waits until it fits.
        Hold = "Hold FlowFile",
        /// It goes to `rate exceeded`.
        Route = "Route to 'rate exceeded'",
    }
}

properties! {
    struct Settings {
        /// What is counted.
        "Rate Control Criteria" criteria: Criteria = "data rate",
        /// The period.
        "Time Duration" period: Duration = "1 min",
        /// The limit for each period: a size for `data rate`, and otherwise a whole number.
        "Maximum Rate" rate: Option<String>,
        /// The limit on bytes, for `data rate or flowfile count`.
        "Maximum Data Rate" data_rate: Option<DataSize>,
        /// The limit on FlowFiles, for `data rate or flowfile count`.
        "Maximum FlowFile Rate" count_rate: Option<NonZeroUsize>,
        /// What happens to a FlowFile over the limit.
        "Rate Exceeded Strategy" strategy: Strategy = "Hold FlowFile",
        /// The attribute to add up, for `attribute value`.
        "Rate Controlled Attribute" attribute: Option<String>,
        /// Gives each value of this attribute a limit of its own.
        "Grouping Attribute" grouping: Option<String>,
    }
}

enum Measure {
    Bytes,
    FlowFiles,
    Attribute(String),
}

fn limits(settings: &Settings, setup: &mut Setup) -> Option<Vec<(Measure, u64)>> {
    let rate = settings.rate.as_deref().unwrap_or_default().trim();
    let mut require = |property, expected: &str, value: Option<u64>| {
        let predicate = format!("must be {expected} for `{}`", settings.criteria.value());
        value.filter(|&value| (1..=i64::MAX as u64).contains(&value)).or_else(|| setup.invalid(property, predicate))
    };
    let (size, number) = ("a size such as `1 MB`", "a whole number, 1 or more,");
    Some(match settings.criteria {
        Criteria::Data => vec![(Measure::Bytes, require("Maximum Rate", size, DataSize::parse(rate).map(|it| it.0))?)],
        Criteria::Count => vec![(Measure::FlowFiles, require("Maximum Rate", number, rate.parse().ok())?)],
        Criteria::Attribute => {
            let limit = require("Maximum Rate", number, rate.parse().ok());
            let missing = || setup.invalid("Rate Controlled Attribute", "is required for `attribute value`");
            vec![(Measure::Attribute(settings.attribute.clone().or_else(missing)?), limit?)]
        }
        Criteria::DataOrCount => {
            let bytes = require("Maximum Data Rate", size, settings.data_rate.map(|size| size.0));
            let count = require("Maximum FlowFile Rate", number, settings.count_rate.map(|count| count.get() as u64));
            vec![(Measure::Bytes, bytes?), (Measure::FlowFiles, count?)]
        }
    })
}

fn build(setup: &mut Setup) -> Option<Processor> {
    setup.set_presence(EXCEEDED, Presence::Omitted);
    let settings: Settings = setup.properties()?;
    if settings.strategy == Strategy::Route {
        setup.set_presence(EXCEEDED, Presence::Required);
    }
    if settings.period.is_zero() {
        setup.invalid::<()>("Time Duration", "must be above zero");
    }
    let limits = limits(&settings, setup)?;
    Some(Processor::call(ControlRate { settings, limits, groups: Mutex::default() }).singleton(true))
}

struct ControlRate {
    settings: Settings,
    limits: Vec<(Measure, u64)>,
    /// Each group's window for each limit.
    groups: Mutex<HashMap<String, Vec<Window>>>,
}

impl Measure {
    fn of(&self, flowfile: FlowFile<'_>) -> Result<u64, Error> {
        match self {
            Self::Bytes => Ok(flowfile.size()),
            Self::FlowFiles => Ok(1),
            Self::Attribute(name) => (flowfile.attribute(name).and_then(|text| text.trim().parse().ok()))
                .ok_or_else(|| Error::failed(format!("the attribute `{name}` is not a whole number, 0 or more"))),
        }
    }
}

impl ControlRate {
    fn sleeps(&self) -> bool {
        self.settings.strategy == Strategy::Hold && self.settings.grouping.is_none()
    }

    /// Counts the FlowFile if it fits, and otherwise says how long until it does.
    fn admit(&self, flowfile: FlowFile<'_>, now: Instant) -> Result<Option<Duration>, Error> {
        let mut amounts = [0; 2];
        for (amount, (measure, _)) in amounts.iter_mut().zip(&self.limits) {
            *amount = measure.of(flowfile)?;
        }
        let group = self.settings.grouping.as_ref().and_then(|name| flowfile.attribute(name)).unwrap_or_default();
        let mut groups = self.groups.lock();
        if !groups.contains_key(group) {
            if groups.len() == groups.capacity() {
                groups.retain(|_, windows| !windows.iter().all(|window| window.is_idle(now)));
                // Room for as many again keeps these sweeps rare.
                let kept = groups.len();
                groups.reserve(kept);
            }
            let windows = self.limits.iter().map(|(_, limit)| Window::new(*limit, self.settings.period));
            groups.insert(group.to_owned(), windows.collect());
        }
        let windows = groups.get_mut(group).expect("it was just added");
        let wait = windows.iter_mut().zip(amounts).map(|(window, amount)| window.wait_for(amount, now)).max();
        let wait = wait.filter(|wait| !wait.is_zero());
        if wait.is_none() {
            windows.iter_mut().zip(amounts).for_each(|(window, amount)| window.add(amount, now));
        }
        Ok(wait)
    }
}

#[async_trait]
impl Call for ControlRate {
    fn touches_world(&self) -> bool {
        false
    }

    async fn call(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let (mut row, mut now) = (0, Instant::now());
        while row < input.len() {
            match self.admit(input.flowfile(row), now) {
                Ok(None) => out.route(row, SUCCESS),
                Ok(Some(wait)) if self.sleeps() => {
                    cx.stopping.run_until_cancelled(tokio::time::sleep(wait)).await.ok_or(Error::Stopped)?;
                    now = Instant::now();
                    continue;
                }
                Ok(Some(wait)) if self.settings.strategy == Strategy::Hold => out.defer(row, wait),
                Ok(Some(_)) => out.route(row, EXCEEDED),
                Err(error) => out.error(row, &error),
            }
            row += 1;
        }
        Ok(())
    }

    /// FlowFiles that have passed would wait for a later one of their call that sleeps.
    fn rows_per_call(&self) -> usize {
        if self.sleeps() { 1 } else { 4096 }
    }

    fn concurrency(&self) -> usize {
        1
    }
}
