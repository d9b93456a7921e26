//! How long this process's commits take.

use std::collections::BTreeMap;
use std::time::Instant;

use parking_lot::Mutex;

use crate::{Exposition, Kind};

const BOUNDS_SECONDS: [f64; 12] = [0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0, 5.0, 30.0];

static BY_FLOW: Mutex<BTreeMap<String, Commits>> = Mutex::new(BTreeMap::new());

#[derive(Clone, Default)]
struct Commits {
    within_bound: [u64; BOUNDS_SECONDS.len()],
    count: u64,
    seconds: f64,
    failures: u64,
}

/// Counts a failure unless it is finished.
pub struct CommitTimer<'a> {
    flow: &'a str,
    started: Instant,
    has_succeeded: bool,
}

impl<'a> CommitTimer<'a> {
    pub fn start(flow: &'a str) -> Self {
        Self { flow, started: Instant::now(), has_succeeded: false }
    }

    pub fn finish(mut self) {
        self.has_succeeded = true;
    }
}

impl Drop for CommitTimer<'_> {
    fn drop(&mut self) {
        let (seconds, flow) = (self.started.elapsed().as_secs_f64(), self.flow.to_owned());
        let mut by_flow = BY_FLOW.lock();
        let commits = by_flow.entry(flow).or_default();
        if !self.has_succeeded {
            commits.failures += 1;
            return;
        }
        commits.count += 1;
        commits.seconds += seconds;
        for (count, bound) in commits.within_bound.iter_mut().zip(BOUNDS_SECONDS) {
            *count += u64::from(seconds <= bound);
        }
    }
}

pub fn write_commits(out: &mut Exposition) {
    let by_flow = BY_FLOW.lock().clone();
    for (flow, commits) in &by_flow {
        let flow = ("flow", flow.as_str());
        let mut times = out.metric("commit_duration_seconds", Kind::Histogram, "How long commits took to be durable.");
        for (count, bound) in commits.within_bound.iter().zip(BOUNDS_SECONDS) {
            times.part("_bucket", &[flow, ("le", &bound.to_string())], count);
        }
        times.part("_bucket", &[flow, ("le", "+Inf")], commits.count);
        times.part("_sum", &[flow], commits.seconds);
        times.part("_count", &[flow], commits.count);
        let help = "Commits that failed or were given up. Their input is delivered again.";
        out.metric("commit_failures_total", Kind::Counter, help).sample(&[flow], commits.failures);
    }
}
