//! The seeded fault test.
//!
//! Numbered lines go through `flow.yaml`, which splits them, fans them out, loops and merges them. Each round feeds
//! some files, strikes with one fault while they are under way, heals it, feeds some more, and waits until every line
//! has come out of every branch. One that has not after a minute is lost. The seed fixes the order of the faults,
//! their victims and their delays.

mod inject;
mod ledger;

use std::{
    collections::BTreeMap,
    fmt,
    time::{Duration, Instant},
};

use inject::Stage;
pub use inject::{Fault, limit_file_size, survive_file_size_limit};
pub use ledger::Violation;

use crate::wait::{PATIENCE, poll};

pub struct Plan {
    pub seed: u64,
    pub broker_nodes: usize,
    /// Each strikes once, in a seeded order, before any strikes again.
    pub faults: Vec<Fault>,
    pub rounds: usize,
    /// Tells a build with the feature `sabotage` to acknowledge inputs before the confirm.
    pub sabotage: bool,
}

impl Plan {
    pub fn new(seed: u64, broker_nodes: usize, faults: &[Fault], rounds: usize) -> Self {
        Self { seed, broker_nodes, faults: faults.to_vec(), rounds, sabotage: false }
    }
}

#[derive(Default)]
pub struct Report {
    pub seed: u64,
    pub broker_version: String,
    pub broker_nodes: usize,
    pub figures: BTreeMap<Fault, Figures>,
    /// What ended the run early, after which fault.
    pub violation: Option<(Fault, Violation)>,
}

#[derive(Default)]
pub struct Figures {
    pub strikes: usize,
    pub lines: usize,
    /// Arrivals of a line at the end of a branch that it had come out of before.
    pub repeats: usize,
    /// From the end of the fault until every line was out.
    pub longest_recovery: Duration,
}

pub fn run(plan: &Plan) -> Report {
    eprintln!("fault test with seed {}", plan.seed);
    let mut stage = Stage::set_up(plan);
    let broker_version = stage.broker.version();
    let mut report = Report { seed: plan.seed, broker_version, broker_nodes: plan.broker_nodes, ..Report::default() };
    let mut order = fastrand::Rng::with_seed(plan.seed);
    let mut deck = Vec::new();
    for round in 0..plan.rounds {
        if deck.is_empty() {
            deck.clone_from(&plan.faults);
            order.shuffle(&mut deck);
        }
        let fault = deck.pop().expect("the plan has faults");
        eprintln!("round {} of {}: {fault:?}", round + 1, plan.rounds);
        if let Err(violation) = play_round(&mut stage, fault, report.figures.entry(fault).or_default()) {
            eprintln!("{}", stage.evidence());
            report.violation = Some((fault, violation));
            break;
        }
    }
    report
}

fn play_round(stage: &mut Stage, fault: Fault, figures: &mut Figures) -> Result<(), Violation> {
    stage.ledger.begin_round(fault.may_repeat_work());
    let (lines, repeats) = (stage.ledger.lines(), stage.ledger.repeats());
    stage.strike(fault);
    let healed = Instant::now();
    stage.feed(2);

    let all_out = poll(PATIENCE, || {
        stage.ledger.collect(&stage.cluster);
        if stage.ledger.missing().is_none() { Ok(()) } else { Err(String::new()) }
    });
    let recovery = healed.elapsed();
    // Repeats may still be on their way, and the counts must find their way back to zero.
    let drained = all_out.and_then(|()| {
        poll(PATIENCE, || {
            let status = stage.cluster.try_status()?;
            if status.queued_in_all() == 0 { Ok(()) } else { Err(status.0.to_string()) }
        })
    });
    stage.ledger.collect(&stage.cluster);

    figures.strikes += 1;
    figures.lines += stage.ledger.lines() - lines;
    figures.repeats += stage.ledger.repeats() - repeats;
    figures.longest_recovery = figures.longest_recovery.max(recovery);
    if let Some(name) = stage.cluster.processes().find_map(|each| (!each.is_running()).then(|| each.name().to_owned()))
    {
        return Err(Violation::Died(name));
    }
    stage.ledger.verdict()?;
    drained.map_err(Violation::NeverDrained)
}

impl fmt::Display for Report {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "RabbitMQ {} on {} node(s), seed {}\n", self.broker_version, self.broker_nodes, self.seed)?;
        writeln!(out, "| Fault | Times | Lines fed | Repeats | Longest recovery |\n|---|---|---|---|---|")?;
        for (fault, Figures { strikes, lines, repeats, longest_recovery }) in &self.figures {
            writeln!(out, "| {fault:?} | {strikes} | {lines} | {repeats} | {:.1} s |", longest_recovery.as_secs_f64())?;
        }
        let strikes: usize = self.figures.values().map(|figures| figures.strikes).sum();
        match &self.violation {
            None => writeln!(out, "\n{strikes} rounds, and no line lost."),
            Some((fault, violation)) => writeln!(out, "\nIn round {strikes}, after {fault:?}: {violation:?}"),
        }
    }
}
