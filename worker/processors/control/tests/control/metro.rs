use flumen_processor::runner::World;

use crate::{send, start};

const RED: (&str, &str) = ("Metro Controller", "red");
const BY_KEY: (&str, &str) = ("Correlation Attributes", "key");

fn parked(flowfiles: &[(&str, &str)]) -> World {
    let world = World::default();
    assert_eq!(send(&mut start("PutMetro", &world, &[RED, BY_KEY]), flowfiles).parked.len(), flowfiles.len());
    world
}

#[test]
fn each_trigger_takes_the_oldest_match_or_waits() {
    let world = parked(&[("x1", "x"), ("y1", "y"), ("x2", "x")]);
    let mut get = start("GetMetro", &world, &[RED, BY_KEY]);
    get.enqueue("keyless", &[]);
    let outcome = send(&mut get, &[("a", "x"), ("b", "z"), ("c", "x"), ("d", "x")]);
    assert_eq!(outcome.texts("success"), ["x1", "x2"]);
    assert_eq!(outcome.attributes("success", "metro.source"), [Some("PutMetro"); 2]);
    assert_eq!(outcome.texts("original"), ["a", "c"]);
    assert_eq!(outcome.texts("failure"), ["keyless"]);
    assert_eq!((outcome.returned.len(), world.lines.drain("red").len()), (2, 1));
}

#[test]
fn a_trigger_on_another_line_fails_when_its_time_is_up() {
    let mut get =
        start("GetMetro", &parked(&[("x1", "x")]), &[("Metro Controller", "blue"), BY_KEY, ("Wait Timeout", "0 sec")]);
    assert!(send(&mut get, &[("a", "x")]).only("failure").attribute("error.message").unwrap().contains("`blue`"));
}

#[test]
fn values_do_not_run_into_each_other() {
    let (world, both) = (World::default(), ("Correlation Attributes", "name, key"));
    send(&mut start("PutMetro", &world, &[RED, both]), &[("ab", "c")]);
    assert_eq!(
        send(&mut start("GetMetro", &world, &[RED, both]), &[("a", "bc"), ("ab", "c")]).texts("original"),
        ["ab"]
    );
}

#[test]
fn attributes_and_content_are_joined_as_asked() {
    for (attributes, content, name, text) in
        [("add", "ignore", "a", "a"), ("replace", "append", "x1", "ax1"), ("ignore", "replace", "a", "x1")]
    {
        let properties = [RED, BY_KEY, ("Attribute Strategy", attributes), ("Content Strategy", content)];
        let outcome = send(&mut start("MergeMetro", &parked(&[("x1", "x")]), &properties), &[("a", "x")]);
        let merged = outcome.only("success");
        assert_eq!((merged.attribute("name"), &*merged.text()), (Some(name), text));
        assert_eq!(merged.attribute("metro.line").is_some(), attributes != "ignore");
        assert_eq!(outcome.texts("parked"), ["x1"]);
    }
}
