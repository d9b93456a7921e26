use crate::{assert_reason, run, start, trial};

fn chain(operation: &str, spec: &str) -> String {
    format!(r#"[{{"operation": "{operation}", /* why */ "spec": {spec}}}] // end"#)
}

#[track_caller]
fn check(operation: &str, spec: &str, input: &str, wanted: &str) {
    let outcome = run("JoltTransformJSON", &[("Jolt Specification", &chain(operation, spec))], &[], input.to_owned());
    assert_eq!(outcome.only("success").text(), wanted);
}

#[test]
fn shift_follows_references() {
    check("shift", r#"{"t-*-*":"&(0,2).&(0,1)"}"#, r#"{"t-a-b-c":1,"t--":2}"#, r#"{"b-c":{"a":1}}"#);
    check("shift", r#"{"*":{"$":"[#2].k","@":"[#2].v"}}"#, r#"{"a":1,"b":2}"#, r#"[{"k":"a","v":1},{"k":"b","v":2}]"#);
    check("shift", r#"{"*":{"v":"@(1,k)"}}"#, r#"[{"k":"x","v":1},{"k":"x","v":2},{"v":3}]"#, r#"{"x":[1,2]}"#);
    check("shift", r#"{"@t":{"A":{"@(2,n)":"a"}}}"#, r#"{"t":"A","n":5}"#, r#"{"a":5}"#);
    check("shift", r#"{"\\@id|b":["x\\.y","z[1]"]}"#, r#"{"@id":1}"#, r#"{"x.y":1,"z":[null,1]}"#);
    check("shift", r#"{"a":""}"#, "\u{feff}{\"a\":[1.10,123456789012345678901]}", "[1.10,123456789012345678901]");
}

#[test]
fn the_other_operations_reach_into_arrays() {
    check("default", r#"{"l[]":{"*":{"a":0},"1":{}}}"#, r#"{"l":[{"a":1}]}"#, r#"{"l":[{"a":1},{"a":0}]}"#);
    check("remove", r#"{"l":{"0|2":""}}"#, r#"{"l":[0,1,2,3]}"#, r#"{"l":[1,3]}"#);
    check("cardinality", r#"{"l":{"@":"ONE","*":"MANY"}}"#, r#"{"l":[{"a":1,"b":null}]}"#, r#"{"l":{"a":[1],"b":[]}}"#);
    check("modify-define-beta", r#"{"*":{"a":1,"+b?":2}}"#, r#"[{"a":null},{"b":0}]"#, r#"[{"a":null},{"b":2,"a":1}]"#);
}

#[test]
fn functions_compute_or_give_way() {
    for (call, wanted) in [
        ("=split('[,;]',@(1,s))", r#"["b","","a"]"#),
        ("=join(', ',@(1,l))", r#""3, 1, 2""#),
        ("=sort(@(1,l))", "[1,2,3]"),
        ("=avg(@(1,l))", "2.0"),
        ("=intSum(2147483647,1)", "2147483648"),
        ("=divideAndRound(2,2,3)", "0.67"),
        ("=divide(1,0)", r#""none""#),
        ("=leftPad('é',3,'0')", r#""00é""#),
        ("=substring('héllo',1,3)", r#""él""#),
        ("=elementAt(1,@(1,l))", "1"),
        ("=toInteger(@(1,absent))", r#""none""#),
    ] {
        let (spec, members) = (format!(r#"{{"r":["{call}","none"]}}"#), r#""s":"b,;a,","l":[3,1,2]"#);
        check("modify-overwrite-beta", &spec, &format!("{{{members}}}"), &format!(r#"{{{members},"r":{wanted}}}"#));
    }
}

#[test]
fn faults_are_named() {
    for (operation, spec, part) in [
        ("shift", r#"{"a":{"b":"&5"}}"#, "in `a`: in `b`: it looks 5 levels up"),
        ("modify-default-beta", r#"{"a":"=toUper"}"#, "no function `toUper`"),
    ] {
        let problems = trial("JoltTransformJSON", &[("Jolt Specification", &chain(operation, spec))], &[]).configure();
        assert!(problems.problems[0].message.contains(part), "{}", problems.problems[0].message);
    }
    let spec = chain("shift", r#"{"*":"[&]"}"#);
    let properties = [("Jolt Specification", &*spec), ("JSON Source", "JSON_LINES")];
    let outcome = run("JoltTransformJSON", &properties, &[], "{}\n{\"99999999999\":1}");
    assert_reason(outcome.only("failure"), "line 2: the index 99999999999");
}

#[test]
fn each_flowfile_may_have_its_own_specification() {
    let properties = [("Jolt Transform", "Shift"), ("Jolt Specification", r#"{"a":"${to}"}"#)];
    let mut runner = start("JoltTransformJSON", &properties, &[]);
    for to in ["x", "*", "y"] {
        runner.enqueue(r#"{"a":1}"#, &[("to", to)]);
    }
    let outcome = runner.run_blocking().unwrap();
    assert_eq!(outcome.texts("success"), [r#"{"x":1}"#, r#"{"y":1}"#]);
    assert_reason(outcome.only("failure"), "cannot hold `*`");
}

fn flatten(mode: &str, direction: &str, json: &str) -> crate::Outcome {
    run("FlattenJson", &[("Flatten Mode", mode), ("Return Type", direction)], &[], json.to_owned())
}

#[test]
fn each_mode_flattens_its_way() {
    let nested = r#"{"a":{"b":[1,{"c":{"d":2.50}}],"p":[1],"x.y":{}}}"#;
    for (mode, flat) in [
        ("keep arrays", r#"{"a.b":[1,{"c.d":2.50}],"a.p":[1],"a[\"x.y\"]":{}}"#),
        ("normal", r#"{"a.b[0]":1,"a.b[1].c.d":2.50,"a.p[0]":1,"a[\"x.y\"]":{}}"#),
        ("keep primitive arrays", r#"{"a.b[0]":1,"a.b[1].c.d":2.50,"a.p":[1],"a[\"x.y\"]":{}}"#),
        ("dot notation", r#"{"a.b.0":1,"a.b.1.c.d":2.50,"a.p.0":1,"a[\"x.y\"]":{}}"#),
    ] {
        assert_eq!(flatten(mode, "flatten", nested).only("success").text(), flat);
    }
}

#[test]
fn unflattening_undoes_flattening() {
    use serde_json::Value;
    fn any(random: &mut fastrand::Rng, depth: u8) -> Value {
        let names = ["a", "b", "", "x.y", "[0]", "é\"", "\\[\"]", " "];
        match random.u8(0..if depth == 0 { 2 } else { 6 }) {
            0 => Value::Null,
            1 => random.u8(..).into(),
            2 | 3 => (0..random.u8(0..4)).map(|_| any(random, depth - 1)).collect(),
            _ => (0..random.u8(0..4)).map(|_| (names[random.usize(..8)], any(random, depth - 1))).collect(),
        }
    }
    let mut random = fastrand::Rng::with_seed(3);
    for mode in ["keep arrays", "normal", "keep primitive arrays", "dot notation"].repeat(100) {
        let nested = any(&mut random, 4).to_string();
        let flat = flatten(mode, "flatten", &nested);
        assert_eq!(flatten(mode, "unflatten", &flat.only("success").text()).only("success").text(), nested, "{mode}");
    }
}

#[test]
fn flattening_loses_nothing_and_has_limits() {
    let outcome = run("FlattenJson", &[("Ignore Reserved Characters", "true")], &[], r#"{"a.b":1,"a":{"b":2}}"#);
    assert_reason(outcome.only("failure"), "the key `a.b`");
    let deep = format!(r#"{{"{}":1}}"#, "a.".repeat(100_000));
    for (json, reason) in [(r#"{"a":1,"a.b":2}"#, "clashes"), (r#"{"a[9999999999]":1}"#, "gaps"), (&deep, "levels")] {
        assert_reason(flatten("normal", "unflatten", json).only("failure"), reason);
    }
}
