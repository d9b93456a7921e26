use std::fs;

use flumen_flow::{Prioritizer, RunState, read_bundle, read_parameters};

use super::*;

const WHOLE: &str = r##"name: t
x-patient: &patient { penalty: 1 min, yield: 2 sec }
parameters: { lanes: 3 }
processors:
  first:
    <<: *patient
    type: Start
    yield: 5 sec
    state: stopped
    concurrency: "#{lanes}"
    singleton: true
    placement: { zone: dmz }
    schedule: { cron: "0 0 2 * * ?", zone: Europe/Berlin }
    retry: { relationships: failure, attempts: 2 }
    dynamic: { big: "${size:gt(9)}" }
funnels:
  end:
groups:
  outer:
    inputs: [in]
    outputs: [out]
    processors:
      trim: { type: Step }
    connections:
      - { from: in, to: trim }
      - { from: trim, via: success, to: out, name: trimmed }
connections:
  - { from: first, via: [success, big], to: outer.in }
  - from: outer.out
    to: end
    back_pressure: { count: 0, size: 2 KB }
    expire_after: 1 hour
    prioritizer: newest_first
    partition_by: customer
    durable: true
"##;

fn names(flow: &Flow) -> Vec<&str> {
    flow.connections.iter().map(|connection| &*connection.name).collect()
}

#[test]
fn every_setting_reaches_the_graph() {
    let flow = valid(check(WHOLE));
    assert_eq!(names(&flow), ["first->outer.in", "outer.out->end", "outer/in->trim", "outer/trimmed"]);
    let first = processor(&flow, "first");
    assert_eq!((first.state, first.concurrency, first.singleton), (RunState::Stopped, Some(3), true));
    assert_eq!((first.penalty.as_secs(), first.yield_for.as_secs(), &*first.placement["zone"]), (60, 5, "dmz"));
    let retry = first.retry.as_ref().unwrap();
    assert_eq!((&*retry.relationships, retry.attempts), (&[FAILURE][..], 2));
    assert_eq!(flow.connections[0].via, [SUCCESS, Relationship(2)]);
    let last = &flow.connections[1];
    assert_eq!((&*flow.nodes[last.from].path, &*flow.nodes[last.to].path), ("outer/out", "end"));
    assert_eq!((last.back_pressure.count, last.back_pressure.bytes), (u64::MAX, 2048));
    assert_eq!((last.expire_after.unwrap().as_secs(), last.prioritizer), (3600, Prioritizer::NewestFirst));
    assert_eq!((last.partition_by.as_deref(), last.durable), (Some("customer"), true));
}

#[test]
fn the_way_a_file_is_saved_changes_nothing() {
    let identity = |text: &str| {
        let flow = valid(check(text));
        format!(
            "{:?} {:?}",
            flow.nodes.iter().map(|node| (&node.path, node.fingerprint)).collect::<Vec<_>>(),
            flow.connections
        )
    };
    let recased = WHOLE
        .replace("type: Start", "Type: START")
        .replace("to: outer.in", "to: Outer.IN")
        .replace("via: [success", "via: [Success");
    for variant in
        [format!("\u{feff}{}", WHOLE.replace('\n', "\r\n")), format!("# Title\n---\n{WHOLE}\n\n---\n"), recased]
    {
        assert_eq!(identity(&variant), identity(WHOLE));
    }
}

#[test]
fn json_is_read_too() {
    let json = "{\n\t\"name\":\"t\",\n\t\"processors\":{\"a\":{\"type\":\"Start\",\"schedule\":null,\n\t\t\"terminate\":[\"success\"],\
                \"properties\":{\"Text\":\"\\ud83d\\ude00\\/\",\"Port\":80}}}\n}";
    assert_eq!(text_of(&valid(check(json)), "a"), "😀/");
}

#[test]
fn scalars_keep_their_text() {
    for text in ["007", "1.10", "0x1F", "1e3", "no", "True", "2024-01-01", "12:30", ".inf"] {
        assert_eq!(text_of(&valid(check(&with_processor(&format!("properties: {{ Text: {text} }}")))), "a"), text);
    }
    for text in ["", "~", "null"] {
        assert_errors(
            &check(&with_processor(&format!("properties:\n      Text: {text}"))),
            &[":7:7…`Text` has no value"],
        );
    }
}

#[test]
fn an_unquoted_parameter_is_caught_wherever_it_stands() {
    for value in ["#{x}", "out #{x} more", "\n        #{x}"] {
        let compiled = check(&with_processor(&format!("properties:\n      Text: {value}\n      Port: 1")));
        assert_errors(&compiled, &["unquoted `#{x}`"]);
        assert!(!can_start(&compiled, "a"));
    }
    assert_errors(&check(&with_processor("concurrency: #{x}")), &[":6:18…unquoted"]);
    let in_brackets = listed(&check(&with_processor("properties: { Text: #{x} }")), Severity::Error);
    assert!(in_brackets.iter().any(|error| error.contains(":6:25") && error.contains("unquoted")), "{in_brackets:?}");
    valid(check(&with_processor("notes: text # uses #{x}\n    #{ type: Old }")));
}

#[test]
fn a_key_that_is_given_twice_is_an_error() {
    let compiled = check(&with_processor("properties: { Text: a, Text: b }\n    State: stopped\n    state: running"));
    assert_errors(&compiled, &[":6:28…`Text` is given twice", ":8:5…`state` is given twice"]);
    let twice = check(&(with_processor("") + "  a: { type: Step }"));
    assert_errors(&twice, &[":7:3…`a` is given twice"]);
    assert!(!can_start(&twice, "a"));
}

#[test]
fn what_is_no_flow_is_refused() {
    let bomb =
        (1..30).fold("x-0: &a0 [x, x]\n".to_owned(), |text, n| format!("{text}x-{n}: &a{n} [*a{0}, *a{0}]\n", n - 1));
    let tower = (1..200).fold("x-0: &a0 [x]\n".to_owned(), |text, n| format!("{text}x-{n}: &a{n} [*a{}]\n", n - 1));
    let crowd = (0..10_002).fold("name: t\nfunnels:\n".to_owned(), |text, n| format!("{text}  f{n}:\n"));
    for (text, expected) in [
        ("", "not a flow"),
        ("name: t\n---\nname: u", "second YAML document"),
        ("name: t\nprocessors: [", "not valid YAML"),
        ("name:\u{a0}t\nfunnels: {}", "line 1 has a no-break space"),
        ("// Orders\n{\n\"name\": \"t\"}", "line 1 starts with `//`"),
        ("name: !secret t", "tag"),
        ("name: &a [*a]", "alias"),
        ("funnels: {}", "no name"),
        ("name: ../up", "cannot name a flow"),
        (&format!("x-deep: {}{}", "[".repeat(200), "]".repeat(200)), "nested more than 128"),
        (&tower, "nested more than 128"),
        (&bomb, "larger than 64 MB"),
        (&crowd, "at most 10000 components"),
        (&"#".repeat(17 << 20), "larger than 16 MB"),
    ] {
        let compiled = check(text);
        assert_errors(&compiled, &[expected]);
        assert!(compiled.flow.is_none());
    }
}

#[test]
fn named_files_are_bundled_from_the_folder_of_the_file_that_names_them() {
    let folder = tempfile::tempdir().unwrap();
    let write = |name: &str, text: &str| fs::write(folder.path().join(name), text).unwrap();
    fs::create_dir(folder.path().join("parts")).unwrap();
    write(
        "flow.yaml",
        "name: t\ngroups:\n  one: { file: ./parts/body.yaml }\n  two: { file: parts/body.yaml, parameters: { p: own } }",
    );
    write(
        "parts/body.yaml",
        "parameters: { p: { include: ../text } }\nprocessors:\n  a: { type: Start, terminate: success, properties: { Text: '#{p}' } }",
    );
    write("text", "\u{feff}as it is: #{p}");
    let read =
        || read_bundle(&folder.path().join("flow.yaml")).map(|bundle| compile(&bundle, &registry(), Secrets::Unknown));
    let flow = valid(read().unwrap());
    assert_eq!((text_of(&flow, "one/a"), text_of(&flow, "two/a")), ("as it is: #{p}", "own"));

    write("parts/body.yaml", "groups:\n  again: { file: body.yaml }\n  lost: { file: lost.yaml }");
    assert_errors(
        &read().unwrap(),
        &["parts/body.yaml:2:18…includes itself", "parts/body.yaml:3:17…no file `lost.yaml`"],
    );
    fs::write(folder.path().join("parts/body.yaml"), b"\nnotes: caf\xe9").unwrap();
    assert!(read().err().unwrap().to_string().contains("body.yaml`: line 2 is not UTF-8"));

    write("values.yaml", "zip: 007\n");
    assert_eq!(read_parameters(&folder.path().join("values.yaml")).unwrap()["zip"], "007");
}

#[test]
fn damaged_flows_never_panic_and_never_leave_a_relationship_unaccounted_for() {
    let mut random = fastrand::Rng::with_seed(7);
    let pieces = [
        "", "é", "\n", " ", ": ", "- ", "[", "}", "#{", "#{x}", "${", "\"", "'", "*patient", "\r", "\\", "|", "~", ".",
    ];
    for _ in 0..3000 {
        let mut text = WHOLE.to_owned();
        for _ in 0..random.usize(1..4) {
            let start = text.floor_char_boundary(random.usize(..text.len()));
            let end = text.floor_char_boundary(start + random.usize(..6));
            text.replace_range(start..end, random.choice(pieces).unwrap());
        }
        let compiled = check(&text);
        assert!(compiled.flow.is_some() || !compiled.is_valid(), "{text}");
        let Some(flow) = &compiled.flow else { continue };
        for (index, node) in flow.nodes.iter().enumerate() {
            let Some(node) = node.as_processor() else { continue };
            assert!(node.processor.is_some() || !compiled.is_valid(), "{text}");
            let sends_success = flow.connections.iter().any(|c| c.from == index && c.via.contains(&SUCCESS));
            assert!(node.processor.is_none() || sends_success, "{text}");
        }
    }
}

#[test]
fn the_schema_has_the_catalogue() {
    let schema = flumen_flow::schema(&registry());
    let processor = &schema["definitions"]["processor"];
    assert_eq!(processor["properties"]["type"]["anyOf"][1]["const"], "Step");
    assert_eq!(processor["allOf"][1]["then"]["properties"]["properties"]["properties"]["Remember"]["default"], "false");
    assert!(processor["properties"]["schedule"]["properties"]["cron"]["description"].is_string());
}
