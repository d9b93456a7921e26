//! The long fault test and the reliability measurements. `scripts/faults` builds and runs this.

use std::{process::ExitCode, time::Duration};

use clap::{Parser, ValueEnum};
use flumen_tests::{
    faults::{self, Fault, Plan, Violation},
    rig::{Backend, Rig},
    scenarios,
};

const MEMORY_TARGET_BYTES: u64 = 256_000_000;
const FAILOVER_TARGET: Duration = Duration::from_secs(5);
const FAILOVERS: u64 = 10;
const LARGE_RUN_PATIENCE: Duration = Duration::from_secs(1800);

#[derive(Parser)]
struct Options {
    part: Part,
    #[arg(long, default_value_t = 200)]
    faults: usize,
    #[arg(long, default_value_t = u64::from(fastrand::u32(..)))]
    seed: u64,
    #[arg(long, default_value_t = 5)]
    gigabytes: usize,
    #[arg(long, default_value_t = 10_000_000)]
    backlog: u64,
}

#[derive(Clone, ValueEnum)]
enum Part {
    Long,
    Sabotage,
    Failover,
    Large,
    Backlog,
}

fn main() -> ExitCode {
    let options = Options::parse();
    let passed = match options.part {
        Part::Long => long(&options),
        Part::Sabotage => sabotage(&options),
        Part::Failover => failover(),
        Part::Large => memory(&format!("A FlowFile of {} GB", options.gigabytes), |backend| {
            let rig = Rig::start(backend, scenarios::copying_flow());
            scenarios::pass_large_file(&rig, options.gigabytes * 1000, LARGE_RUN_PATIENCE);
            rig
        }),
        Part::Backlog => memory(&format!("A backlog of {}", options.backlog), |backend| {
            scenarios::pass_backlog(backend, options.backlog, LARGE_RUN_PATIENCE)
        }),
    };
    if passed { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}

/// Three quarters of the faults strike a broker of one node, and the rest one of three.
fn long(options: &Options) -> bool {
    let on_three = options.faults / 4;
    let node_kills = [Fault::KillBrokerNode; 4];
    let plans = [
        Plan::new(options.seed, 1, &Fault::ON_ONE_NODE, options.faults - on_three),
        Plan::new(options.seed, 3, &[&Fault::ON_ONE_NODE[..], &node_kills].concat(), on_three),
    ];
    plans.iter().all(|plan| {
        let report = faults::run(plan);
        println!("{report}");
        report.violation.is_none()
    })
}

fn sabotage(options: &Options) -> bool {
    let faults = [Fault::CrashUnderAlarm, Fault::KillBroker, Fault::KillWorker, Fault::CutConnections];
    let report = faults::run(&Plan { sabotage: true, ..Plan::new(options.seed, 1, &faults, 12) });
    println!("With inputs acknowledged before the confirm: {report}");
    let caught = matches!(report.violation, Some((_, Violation::Lost { .. })));
    println!("{}\n", if caught { "The test found the loss, as it must." } else { "FAILED: the test found no loss." });
    caught
}

fn failover() -> bool {
    let mut gaps = scenarios::fail_over(FAILOVERS);
    gaps.sort();
    let (median, longest) = (gaps[gaps.len() / 2], gaps[gaps.len() - 1]);
    let met = longest <= FAILOVER_TARGET;
    println!(
        "Work flows again after SIGKILL of a worker, in {FAILOVERS} kills: median {median:.1?}, longest {longest:.1?} \
         (target {FAILOVER_TARGET:?}: {})\n",
        verdict(met)
    );
    met
}

fn memory(title: &str, run: impl Fn(Backend) -> Rig) -> bool {
    let mut all_met = true;
    for backend in [Backend::Embedded, Backend::Cluster] {
        println!("{title}, {backend:?}: peak resident memory (target under {} MB)", MEMORY_TARGET_BYTES / 1_000_000);
        for process in run(backend).processes() {
            let peak = process.peak_memory_bytes();
            let role = process.name().split(' ').nth(1).unwrap_or_default();
            println!("  {role:12} {:5} MB  {}", peak / 1_000_000, verdict(peak < MEMORY_TARGET_BYTES));
            all_met &= peak < MEMORY_TARGET_BYTES;
        }
    }
    all_met
}

fn verdict(met: bool) -> &'static str {
    if met { "met" } else { "MISSED" }
}
