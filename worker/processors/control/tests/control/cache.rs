use std::time::Duration;

use flumen_processor::runner::World;

use crate::{problem, send, start, trial};

const KEY: (&str, &str) = ("Cache Entry Identifier", "${key}");

#[test]
fn the_first_of_each_key_passes_even_when_replayed() {
    let mut seen = start("DetectDuplicate", &World::default(), &[KEY, ("FlowFile Description", "from ${name}")]);
    for _ in 0..2 {
        let outcome = send(&mut seen, &[("a", "x"), ("b", "y"), ("c", "x"), ("d", " ")]);
        assert_eq!(outcome.texts("non-duplicate"), ["a", "b"]);
        assert_eq!(outcome.only("duplicate").attribute("original.flowfile.description"), Some("from a"));
        assert!(outcome.only("failure").attribute("error.message").unwrap().contains("Cache Entry Identifier"));
    }
}

#[test]
fn workers_that_race_pass_each_key_once() {
    let world = World::default();
    let work = |worker: usize| {
        let mut seen = start("DetectDuplicate", &world, &[KEY]);
        let passes = |key: &usize| {
            !send(&mut seen, &[(&format!("{worker}/{key}"), &key.to_string())]).get("non-duplicate").is_empty()
        };
        (0..300).filter(passes).count()
    };
    let passed: usize = std::thread::scope(|scope| {
        Vec::from_iter((0..4).map(|worker| scope.spawn(move || work(worker))))
            .into_iter()
            .flat_map(|it| it.join())
            .sum()
    });
    assert_eq!(passed, 300);
}

#[test]
fn detectors_share_keys_only_through_a_service() {
    let world = World::default();
    let is_duplicate = |name: &str, properties: &[(&str, &str)]| {
        let mut trial = trial("DetectDuplicate", &world, properties).property(KEY.0, KEY.1);
        trial.name = name.to_owned();
        !send(&mut trial.start().unwrap(), &[(name, "x")]).get("duplicate").is_empty()
    };
    let (one, two) = (("Distributed Cache Service", "one"), ("Distributed Cache Service", "two"));
    let only_looks = ("Cache The Entry Identifier", "false");
    assert!(!is_duplicate("a", &[]) && !is_duplicate("b", &[]));
    assert!(!is_duplicate("c", &[one, only_looks]) && !is_duplicate("d", &[one]) && !is_duplicate("e", &[two]));
    assert!(is_duplicate("f", &[one]) && is_duplicate("g", &[one, only_looks]));
    assert!(problem(trial("DetectDuplicate", &world, &[only_looks])).contains("Distributed Cache Service"));
}

#[test]
fn a_key_ages_off() {
    let mut seen = start("DetectDuplicate", &World::default(), &[KEY, ("Age Off Duration", "20 millis")]);
    send(&mut seen, &[("a", "x")]);
    std::thread::sleep(Duration::from_millis(30));
    assert_eq!(send(&mut seen, &[("b", "x")]).texts("non-duplicate"), ["b"]);
}

#[test]
fn what_was_put_last_is_fetched() {
    let world = World::default();
    let mut put = start("PutDistributedMapCache", &world, &[KEY, ("Max Cache Size", "5 B")]);
    let outcome = send(&mut put, &[("old", "x"), ("new", "x"), ("too long", "y")]);
    assert_eq!(outcome.attributes("success", "cached"), [Some("true"); 2]);
    assert_eq!(outcome.texts("failure"), ["too long"]);
    let outcome = send(&mut start("FetchDistributedMapCache", &world, &[KEY]), &[("a", "x"), ("b", "y")]);
    assert_eq!((outcome.texts("success"), outcome.texts("not-found")), (vec!["new".into()], vec!["b".into()]));
    let mut elsewhere = start("FetchDistributedMapCache", &world, &[KEY, ("Distributed Cache Service", "one")]);
    assert_eq!(send(&mut elsewhere, &[("a", "x")]).texts("not-found"), ["a"]);
}

#[test]
fn the_original_is_kept_and_its_replay_succeeds() {
    let mut put = start("PutDistributedMapCache", &World::default(), &[KEY, ("Cache Update Strategy", "keeporiginal")]);
    for _ in 0..2 {
        let outcome = send(&mut put, &[("a", "x"), ("b", "x")]);
        assert_eq!(outcome.texts("success"), ["a"]);
        assert_eq!(outcome.only("failure").attribute("cached"), Some("false"));
    }
}

#[test]
fn attributes_get_whole_values_and_lists_of_keys() {
    let (world, long) = (World::default(), "é".repeat(5000));
    send(&mut start("PutDistributedMapCache", &world, &[KEY]), &[(&long, "Doe, J"), ("1", "x"), ("2", "y")]);
    let into = ("Put Cache Value In Attribute", "value");
    let mut fetch = start("FetchDistributedMapCache", &world, &[KEY, into]);
    let outcome = send(&mut fetch, &[("a", "Doe, J"), ("b", "x, y"), ("c", "x, z")]);
    assert_eq!(outcome.attributes("success", "value"), [Some(long.as_str()), None]);
    assert_eq!(outcome.attributes("success", "value.y"), [None, Some("2")]);
    assert_eq!(outcome.only("not-found").attribute("value.x"), None);
    let mut cutting = start("FetchDistributedMapCache", &world, &[KEY, into, ("Max Length To Put In Attribute", "3")]);
    assert_eq!(send(&mut cutting, &[("a", "Doe, J")]).only("success").attribute("value"), Some("ééé"));
}
