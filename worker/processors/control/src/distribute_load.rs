//! DistributeLoad: deals FlowFiles out to numbered relationships.

use std::num::NonZeroUsize;
use std::sync::atomic::{AtomicUsize, Ordering};

use flumen_model::Batch;
use flumen_processor::{
    Context, Descriptor, Error, Input, Place, Processor, Properties, Relationship, Setup, Transform, Verdicts, choices,
    properties,
};

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "DistributeLoad",
    summary: "Deals FlowFiles out to the relationships `1`, `2` and so on.",
    details: "\
Each worker deals in turn by itself, so the shares differ by at most one round for each worker. Backpressure is looked \
at once for a batch. A FlowFile that is repeated after a crash may take another relationship.

Spreading work over workers needs no processor: Flumen does that by itself.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: Some("Named after a relationship: how many FlowFiles it gets in each round, instead of one."),
    relationships: &[],
    writes: &[("distribute.load.relationship", "The relationship that the FlowFile took.")],
    build,
};

choices! {
    enum Strategy {
        /// Every relationship in turn.
        RoundRobin = "round robin",
        /// In turn, leaving out those under backpressure.
        NextAvailable = "next available",
        /// The first that is not under backpressure.
        Overflow = "overflow",
    }
}

properties! {
    struct Settings {
        /// How many relationships there are, up to 1,000.
        "Number of Relationships" count: NonZeroUsize = "1",
        /// How the next relationship is picked.
        "Distribution Strategy" strategy: Strategy = "round robin",
    }
}

const MAX_RELATIONSHIPS: usize = 1000;
const MAX_WEIGHT: usize = 1_000_000;

fn build(setup: &mut Setup) -> Option<Processor> {
    let (settings, weights) = (setup.properties::<Settings>(), setup.dynamic::<NonZeroUsize>());
    let Settings { count, strategy } = settings?;
    if count.get() > MAX_RELATIONSHIPS {
        return setup.invalid("Number of Relationships", "must be at most 1,000");
    }
    let target = |number: usize| Target { relationship: setup.route(&number.to_string()), number, weight: 1 };
    let mut targets = Vec::from_iter((1..=count.get()).map(target));
    for (name, weight) in weights? {
        match targets.iter_mut().find(|target| name.trim().parse() == Ok(target.number)) {
            Some(target) if weight.get() <= MAX_WEIGHT => target.weight = weight.get(),
            Some(_) => setup.report(Place::Dynamic(name), "a weight must be at most 1,000,000"),
            None => setup.report(Place::Dynamic(name.clone()), format!("`{name}` is not a number from 1 to {count}")),
        }
    }
    let processor = Processor::transform(DistributeLoad { strategy, targets, dealt: AtomicUsize::new(0) });
    Some(Processor { avoids_full: strategy != Strategy::RoundRobin, ..processor })
}

struct Target {
    relationship: Relationship,
    number: usize,
    weight: usize,
}

struct DistributeLoad {
    strategy: Strategy,
    targets: Vec<Target>,
    dealt: AtomicUsize,
}

impl Transform for DistributeLoad {
    fn transform(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let is_open =
            |target: &&Target| self.strategy == Strategy::RoundRobin || !(cx.is_full)(Some(target.relationship));
        let mut open = Vec::from_iter(self.targets.iter().filter(is_open));
        if open.is_empty() {
            // The batch is already under way, and backpressure holds back the next.
            open.extend(&self.targets);
        }
        if self.strategy == Strategy::Overflow {
            open.truncate(1);
        }
        let (mut ends, mut round) = (Vec::new(), 0);
        for target in &open {
            round += target.weight;
            ends.push(round);
            out.label(target.relationship, "distribute.load.relationship", itoa::Buffer::new().format(target.number));
        }
        let first = self.dealt.fetch_add(input.len(), Ordering::Relaxed);
        for row in 0..input.len() {
            let turn = first.wrapping_add(row) % round;
            out.route(row, open[ends.partition_point(|&end| end <= turn)].relationship);
        }
        Ok(())
    }
}
