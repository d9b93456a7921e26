use std::time::{Duration, Instant};

use flumen_processor::Way;
use flumen_processor::runner::World;

use crate::{problem, send, start, trial};

const COUNT: (&str, &str) = ("Rate Control Criteria", "flowfile count");
const TWO: (&str, &str) = ("Maximum Rate", "2");
const ROUTE: (&str, &str) = ("Rate Exceeded Strategy", "Route to 'rate exceeded'");
const FIVE: [(&str, &str); 5] = [("a", "1"), ("bb", "1"), ("c", "1"), ("d", "2"), ("e", "x")];

#[test]
fn held_flowfiles_pass_in_order_at_the_rate() {
    let mut rate = start("ControlRate", &World::default(), &[COUNT, TWO, ("Time Duration", "50 millis")]);
    let started = Instant::now();
    assert_eq!(send(&mut rate, &FIVE).texts("success"), FIVE.map(|(name, _)| name));
    assert!(started.elapsed() >= Duration::from_millis(100));
    assert!(rate.processor().singleton);
}

#[test]
fn a_stop_hands_back_what_is_held() {
    let mut rate = start("ControlRate", &World::default(), &[COUNT, TWO]);
    rate.context().stopping.cancel();
    let outcome = send(&mut rate, &FIVE);
    assert_eq!((outcome.get("success").len(), outcome.returned.len()), (2, 3));
}

#[test]
fn one_group_does_not_hold_up_another() {
    let outcome =
        send(&mut start("ControlRate", &World::default(), &[COUNT, TWO, ("Grouping Attribute", "key")]), &FIVE);
    assert_eq!(outcome.texts("success"), ["a", "bb", "d", "e"]);
    assert_eq!(outcome.returned[0].way, Way::Deferred(Duration::from_secs(60)));
}

#[test]
fn bytes_and_attributes_are_counted() {
    let run =
        |properties: &[_]| send(&mut start("ControlRate", &World::default(), &[&[ROUTE], properties].concat()), &FIVE);
    assert_eq!(run(&[("Maximum Rate", "2 B")]).texts("success"), ["a", "c"]);
    let outcome = run(&[("Rate Control Criteria", "attribute value"), ("Rate Controlled Attribute", "key"), TWO]);
    assert_eq!(outcome.texts("rate exceeded"), ["c", "d"]);
    assert_eq!(outcome.texts("failure"), ["e"]);
    let both = ("Rate Control Criteria", "data rate or flowfile count");
    assert_eq!(run(&[both, ("Maximum Data Rate", "1 MB"), ("Maximum FlowFile Rate", "1")]).texts("success"), ["a"]);
    assert!(problem(trial("ControlRate", &World::default(), &[TWO])).contains("must be a size"));
}

#[test]
fn load_is_dealt_by_weight_across_batches() {
    let dealing = trial("DistributeLoad", &World::default(), &[("Number of Relationships", "2")]);
    let mut deal = dealing.clone().dynamic("1", "2").start().unwrap();
    assert_eq!(send(&mut deal, &FIVE).texts("1"), ["a", "bb", "d", "e"]);
    assert_eq!(send(&mut deal, &FIVE[..1]).only("2").attribute("distribute.load.relationship"), Some("2"));
    assert!(problem(dealing.dynamic("3", "1")).contains("from 1 to 2"));
}

#[test]
fn a_retry_is_penalized_and_a_foreign_count_fails() {
    let mut retry = start("RetryFlowFile", &World::default(), &[]);
    retry.enqueue("own", &[("flowfile.retries", "1"), ("flowfile.retries.uuid", "RetryFlowFile")]);
    retry.enqueue("foreign", &[("flowfile.retries", "1"), ("flowfile.retries.uuid", "other")]);
    retry.enqueue("done", &[("flowfile.retries", "3"), ("flowfile.retries.uuid", "RetryFlowFile")]);
    let outcome = retry.run_blocking().unwrap();
    assert!(matches!(outcome.only("retry").way, Way::Penalized(_)));
    assert_eq!(outcome.only("retry").attribute("flowfile.retries"), Some("2"));
    assert!(outcome.only("failure").attribute("error.message").unwrap().contains("`other`"));
    assert!(outcome.only("retries_exceeded").attributes.keys().all(|name| !name.starts_with("flowfile.retries")));
}
