use std::time::Duration;

use flumen_processor::runner::{Runner, World};

use crate::{send, start};

const SIGNAL: (&str, &str) = ("Release Signal Identifier", "${key}");
const KEEP: (&str, &str) = ("Wait Mode", "keep");

fn pair(wait: &[(&str, &str)], notify: &[(&str, &str)]) -> (Runner, Runner) {
    let world = World::default();
    (start("Wait", &world, &[&[SIGNAL], wait].concat()), start("Notify", &world, &[&[SIGNAL], notify].concat()))
}

#[test]
fn a_replayed_signal_counts_once_even_after_it_was_used_up() {
    let (mut wait, mut notify) = pair(&[KEEP, ("Target Signal Count", "2")], &[]);
    assert_eq!(send(&mut notify, &[("n1", "x"), ("n1", "x")]).attributes("success", "notified"), [Some("true"); 2]);
    send(&mut notify, &[("n1", "x")]);
    assert_eq!(send(&mut wait, &[("a", "x")]).returned.len(), 1);
    send(&mut notify, &[("n2", "x")]);
    assert_eq!(send(&mut wait, &[("a", "x"), ("b", "x"), ("c", "y")]).texts("success"), ["a"]);
    send(&mut notify, &[("n1", "x"), ("n2", "x")]);
    assert_eq!(send(&mut wait, &[("b", "x")]).returned.len(), 1);
}

#[test]
fn a_replayed_waiter_passes_again_with_the_same_attributes() {
    let (mut wait, mut notify) =
        pair(&[("Attribute Copy Mode", "replace")], &[("Attribute Cache Regular Expression", "n.*")]);
    send(&mut notify, &[("n1", "x")]);
    let first = send(&mut wait, &[("a", "x")]).only("success").clone();
    assert_eq!(
        ["name", "wait.counter.default", "wait.counter.total"].map(|name| first.attribute(name).unwrap()),
        ["n1", "1", "1"]
    );
    assert_eq!(send(&mut wait, &[("a", "x")]).only("success"), &first);
    send(&mut notify, &[("n2", "x")]);
    assert_eq!(send(&mut wait, &[("a", "x"), ("b", "x"), ("c", "x")]).texts("success"), ["a", "b"]);
}

#[test]
fn one_count_of_a_named_counter_releases_several() {
    let (mut wait, mut notify) = pair(
        &[("Signal Counter Name", "good"), ("Releasable FlowFile Count", "2")],
        &[("Signal Counter Name", "${name}"), ("Attribute Cache Regular Expression", "name")],
    );
    send(&mut notify, &[("bad", "x")]);
    assert_eq!(send(&mut wait, &[("a", "x")]).texts("wait"), ["a"]);
    send(&mut notify, &[("good", "x")]);
    assert_eq!(send(&mut wait, &[("a", "x")]).only("success").attribute("name"), Some("a"));
    assert_eq!(send(&mut wait, &[("b", "x"), ("c", "x")]).texts("success"), ["b"]);
}

#[test]
fn a_gate_opens_and_closes() {
    let (mut wait, mut notify) = pair(&[("Releasable FlowFile Count", "0")], &[("Signal Counter Delta", "${name}")]);
    assert_eq!(send(&mut notify, &[("1", "x"), ("many", "x")]).texts("failure"), ["many"]);
    assert_eq!(send(&mut wait, &[("a", "x"), ("b", "x")]).texts("success"), ["a", "b"]);
    send(&mut notify, &[("0", "x")]);
    assert_eq!(send(&mut wait, &[("c", "x")]).texts("wait"), ["c"]);
}

#[test]
fn a_waiter_goes_round_once_then_stays_and_expires() {
    let (mut wait, _) = pair(&[], &[]);
    let marked = send(&mut wait, &[("a", "x")]).only("wait").attribute("wait.start.timestamp").unwrap().to_owned();
    for (name, started) in [("a", marked.as_str()), ("old", "1000"), ("odd", "soon")] {
        wait.enqueue(name, &[("key", "x"), ("wait.start.timestamp", started)]);
    }
    let outcome = wait.run_blocking().unwrap();
    assert_eq!(outcome.returned[0].attribute("wait.start.timestamp"), Some(marked.as_str()));
    assert_eq!(outcome.only("expired").attribute("wait.start.timestamp"), None);
    assert_eq!(outcome.texts("failure"), ["odd"]);
}

#[test]
fn a_waiter_that_stays_upstream_expires() {
    let (mut wait, _) = pair(&[KEEP, ("Expiration Duration", "500 millis")], &[]);
    send(&mut wait, &[("a", "x")]);
    std::thread::sleep(Duration::from_millis(510));
    assert_eq!(send(&mut wait, &[("a", "x")]).texts("expired"), ["a"]);
}
