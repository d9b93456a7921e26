use std::time::Duration;

use flumen_processor::runner::{Runner, World};

use crate::{problem, send, start, trial};

/// A FlowFile's name is its group's letter and whatever tells it apart; its key is its number.
const ORDER: [(&str, &str); 2] = [("Group Identifier", "${name:substring(0, 1)}"), ("Order Attribute", "key")];

fn ordering(properties: &[(&str, &str)]) -> Runner {
    start("EnforceOrder", &World::default(), &[&ORDER, properties].concat())
}

#[test]
fn any_shuffle_comes_out_in_order() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let numbered = |group| (0..60).map(move |number| (format!("{group}{number}"), number.to_string()));
        let sorted = Vec::from_iter(numbered('a').chain(numbered('b')));
        let mut shuffled = Vec::from_iter(sorted.iter().map(|(name, key)| (name.as_str(), key.as_str())));
        random.shuffle(&mut shuffled);
        let (mut order, mut passed) = (ordering(&[]), Vec::new());
        for chunk in shuffled.chunks(random.usize(1..40)) {
            passed.extend(send(&mut order, chunk).texts("success").into_iter().map(String::from));
        }
        passed.sort_by_key(|name| name.starts_with('b'));
        assert_eq!(passed, Vec::from_iter(sorted.into_iter().map(|(name, _)| name)), "seed {seed}");
    }
}

#[test]
fn a_gap_is_overtaken_in_time_and_a_replay_gets_the_same_answer() {
    let mut order = ordering(&[("Initial Order", "1")]);
    let early = [("a1", "1"), ("a3", "3"), ("a4", "4")];
    let outcome = send(&mut order, &early);
    assert_eq!((outcome.texts("success"), outcome.waiting), (vec!["a1".into()], 2));
    let outcome = order.skip_time(Duration::from_secs(601)).run_blocking().unwrap();
    assert_eq!(outcome.only("overtook").attribute("EnforceOrder.expectedOrder"), Some("2"));
    assert_eq!(outcome.only("success").attribute("EnforceOrder.result"), Some("success"));
    let outcome = send(&mut order, &[&early[..], &[("a2", "2"), ("another 4", "4")]].concat());
    assert_eq!(outcome.texts("success"), ["a1", "a4"]);
    assert_eq!(outcome.texts("overtook"), ["a3"]);
    assert_eq!(outcome.texts("skipped"), ["a2", "another 4"]);
}

#[test]
fn a_state_that_is_a_commit_behind_catches_up_with_the_replay() {
    let mut order = ordering(&[]);
    send(&mut order, &[("a0", "0")]);
    let saved = order.context().state().clone();
    send(&mut order, &[("a1", "1")]);
    let mut successor = ordering(&[]);
    *successor.context().state() = saved;
    assert_eq!(send(&mut successor, &[("a2", "2"), ("a1", "1")]).texts("success"), ["a1", "a2"]);
}

#[test]
fn an_inactive_group_starts_again() {
    let mut order = ordering(&[("Wait Timeout", "100 millis"), ("Inactive Timeout", "200 millis")]);
    send(&mut order, &[("a0", "0")]);
    std::thread::sleep(Duration::from_millis(220));
    assert_eq!(send(&mut order, &[("again", "0")]).texts("success"), ["again"]);
}

#[test]
fn bad_numbers_fail_at_once() {
    let outcome = send(&mut ordering(&[("Maximum Order", "5")]), &[("a", "x"), ("a6", "6"), (" ", "0"), ("a0", "0")]);
    assert_eq!(outcome.texts("failure"), ["a", "a6", " "]);
    assert!(outcome.get("failure")[1].attribute("EnforceOrder.detail").unwrap().contains("Maximum Order"));
    assert_eq!(outcome.texts("success"), ["a0"]);
    let hasty = trial("EnforceOrder", &World::default(), &ORDER).property("Inactive Timeout", "1 min");
    assert!(problem(hasty).contains("longer than `Wait Timeout`"));
}
