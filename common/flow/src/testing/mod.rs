//! A flow's own tests: FlowFiles go in at any component, through the real processors or their mocks, and what arrives
//! where is compared with what should. Everything happens in memory, and nothing waits.

mod expectation;
mod file;
mod mock;
mod rehearsal;

use std::io;

use flumen_expression::{Condition, Scope};
use flumen_model::Batch;
use flumen_processor::Relationship;

pub use file::read;

use crate::{Diagnostic, Flow};
use expectation::Expectation;
use mock::Mock;
use rehearsal::Rehearsal;

pub struct Test {
    pub name: String,
    line: usize,
    /// Each test has its own, because processors remember things.
    flow: Flow,
    /// By node.
    mocks: std::collections::HashMap<usize, Mock>,
    stimuli: Vec<Stimulus>,
    expectations: Vec<Expectation>,
}

/// Why no test can run.
pub enum Refusal {
    Unreadable(io::Error),
    /// The flow is invalid, with the parameters of one of the tests.
    Flow(Vec<Diagnostic>),
    Tests {
        text: String,
        diagnostics: Vec<Diagnostic>,
    },
}

pub struct Failure {
    /// In the file of tests.
    pub line: usize,
    pub message: String,
    /// Two texts to compare line by line; both may be empty.
    pub expected: String,
    pub actual: String,
}

enum Stimulus {
    Arrive(usize, Batch),
    Leave(usize, Relationship, Batch),
    Fire(usize),
}

/// Where FlowFiles can be seen, by their node or connection.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord)]
enum Place {
    At(usize),
    From(usize, Relationship),
    Connection(usize),
    Quarantine,
}

impl Test {
    /// Gives nothing if the test passes.
    pub async fn run(&self) -> Vec<Failure> {
        let failure = |message| Failure { line: self.line, message, expected: String::new(), actual: String::new() };
        let mut rehearsal = Rehearsal::new(self);
        if let Err(message) = rehearsal.play().await {
            return vec![failure(message)];
        }
        let is_expected = |place| self.expectations.iter().any(|expectation| expectation.covers(place, &self.flow));
        let stranded = rehearsal.stranded().into_iter().filter(|(place, _)| !is_expected(*place));
        let mut failures: Vec<_> = stranded.map(|(_, message)| failure(message)).collect();
        failures.extend(self.expectations.iter().filter_map(|expectation| expectation.judge(&rehearsal)));
        failures
    }
}

/// Tests a batch of one FlowFile.
fn holds(condition: &Condition, flowfile: &Batch, content: &[u8]) -> Result<bool, String> {
    condition.bind(&Scope::new(flowfile).with_contents([content])).test(0).map_err(|error| error.message)
}

fn flowfiles(count: usize) -> String {
    if count == 1 { "1 FlowFile".to_owned() } else { format!("{count} FlowFiles") }
}
