//! The short form of the seeded fault test. `scripts/faults` runs the long one.

use flumen_tests::faults::{self, Fault, Plan};

const SEED: u64 = 1;

fn assert_survives(broker_nodes: usize, faults: &[Fault]) {
    let report = faults::run(&Plan::new(SEED, broker_nodes, faults, faults.len()));
    println!("{report}");
    assert!(report.violation.is_none());
}

#[test]
fn no_fault_loses_a_line() {
    assert_survives(1, &Fault::ON_ONE_NODE);
}

#[test]
fn losing_one_of_three_broker_nodes_loses_no_line() {
    assert_survives(3, &[Fault::KillBrokerNode; 2]);
}
