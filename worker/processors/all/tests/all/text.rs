use crate::*;

const TO_ATTRIBUTES: Pairs = &[("Destination", "flowfile-attribute")];

#[test]
fn a_line_that_is_not_one_json_document_fails_alone() {
    let mut runner = start("EvaluateJsonPath", TO_ATTRIBUTES, &[("a", "$.a"), ("b", "$.b")]);
    for line in [r#"{"a":1,"b":2}"#, r#"{"a":3}{"a":4}"#, "nonsense", r#"{"a":5,"b":[]}"#, r#"{"a":6,"b":7}"#] {
        runner.enqueue(line, &[]);
    }
    let outcome = runner.run_blocking().unwrap();
    assert_eq!(outcome.attributes("matched", "a"), [Some("1"), Some("6")]);
    assert_eq!(outcome.attributes("matched", "b"), [Some("2"), Some("7")]);
    assert_eq!(outcome.attributes("failure", "a"), [None; 3]);
    assert_reason(&outcome.get("failure")[0], "document");
    assert_reason(&outcome.get("failure")[2], "Return Type");
}

#[test]
fn an_absent_path_keeps_an_existing_attribute() {
    let mut runner = start("EvaluateJsonPath", TO_ATTRIBUTES, &[("a", "$.a")]);
    let outcome = runner.enqueue("{}", &[("a", "old")]).enqueue("{}", &[]).run_blocking().unwrap();
    assert_eq!(outcome.attributes("matched", "a"), [Some("old"), Some("")]);
}

#[test]
fn a_long_capture_is_whole() {
    let capture = "é".repeat(5000);
    let outcome = run("ExtractText", &[], &[("v", "<(.*)>")], format!("<{capture}>"));
    assert_eq!(outcome.only("matched").attributes["v"], capture);
    let outcome = run("ExtractText", &[("Maximum Capture Group Length", "2")], &[("v", "<(.*)>")], "<éàü>");
    assert_eq!(outcome.only("matched").attributes["v"], "éà");
}

#[test]
fn endless_captures_are_refused() {
    let outcome =
        run("ExtractText", &[("Enable Repeating Capture Group", "true")], &[("v", "(x)")], "x".repeat(20_000));
    assert_reason(&outcome.quarantined[0], "10,000");
}

#[test]
fn a_match_deep_in_the_content_is_found() {
    let mut runner =
        start("RouteOnContent", &[("Match Requirement", "content must contain match")], &[("hit", "${word}")]);
    let content = stored(&runner, format!("{}a.c", "x".repeat(3 << 20)).as_bytes());
    let outcome =
        runner.enqueue(content, &[("word", "a.c")]).enqueue("abc", &[("word", "a.c")]).run_blocking().unwrap();
    assert_eq!(outcome.only("hit").content.len(), (3 << 20) + 3);
    assert_eq!(outcome.texts("unmatched"), ["abc"]);
}

#[test]
fn a_runaway_regex_stops_only_its_flowfile() {
    let mut runner = start("RouteOnContent", &[], &[("hit", r"(a|a?)+\1(?=b)b")]);
    let outcome = runner.enqueue("a".repeat(60), &[]).enqueue("aab", &[]).run_blocking().unwrap();
    assert_eq!(outcome.texts("hit"), ["aab"]);
    assert_reason(&outcome.quarantined[0], "backtracks");
}

fn replaced(properties: Pairs, content: impl Into<Content>, attributes: Pairs) -> Vec<u8> {
    start("ReplaceText", properties, &[])
        .enqueue(content, attributes)
        .run_blocking()
        .unwrap()
        .only("success")
        .content
        .clone()
}

#[test]
fn attributes_stay_text_in_a_regex_and_its_replacement() {
    let properties = [("Search Value", "(<)${old}"), ("Replacement Value", r"$1${new} \$1 $ $7 $$${new:length()}")];
    assert_eq!(
        replaced(&properties, "<a.b <axb", &[("old", "a.b"), ("new", r"C:\new$1")]),
        br"<C:\new$1 $1 $ $7 $8 <axb"
    );
}

#[test]
fn replacing_respects_marks_and_character_sets() {
    assert_eq!(
        replaced(&[("Search Value", "^a"), ("Replacement Value", "b")], "\u{feff}a\r\na", &[]),
        "\u{feff}b\r\nb".as_bytes()
    );
    let prepend =
        [("Replacement Strategy", "Prepend"), ("Replacement Value", "h\n"), ("Evaluation Mode", "Entire text")];
    assert_eq!(replaced(&prepend, "\u{feff}a", &[]), "\u{feff}h\na".as_bytes());
    let in_charset = |charset| [("Search Value", "é"), ("Replacement Value", "ü"), ("Character Set", charset)];
    assert_eq!(replaced(&in_charset("ISO-8859-1"), b"\xe9\x80\n".to_vec(), &[]), b"\xfc\x80\n");
    assert_eq!(
        replaced(&in_charset("UTF-16LE"), b"\xff\xfe\xe9\0\n\0\xe9\0".to_vec(), &[]),
        b"\xff\xfe\xfc\0\n\0\xfc\0"
    );
    assert_reason(run("ReplaceText", &in_charset("UTF-8"), &[], b"\xe9".to_vec()).only("failure"), "not valid UTF-8");
}

#[test]
fn large_texts_are_rewritten_routed_and_counted_line_by_line() {
    let lines = |prefix: &str, step| {
        (0..40_000).step_by(step).map(|number| format!("{prefix}{number:020}\n")).collect::<String>()
    };
    let streamed = |name, properties: Pairs, dynamic: Pairs| {
        let mut runner = start(name, properties, dynamic);
        let content = stored(&runner, lines("", 1).as_bytes());
        runner.enqueue(content, &[]).run_blocking().unwrap()
    };
    let rewritten = streamed("ReplaceText", &[("Replacement Strategy", "Prepend"), ("Replacement Value", "> ")], &[]);
    assert!(rewritten.only("success").text() == lines("> ", 1));
    let routed = streamed("RouteText", &[("Matching Strategy", "Ends With")], &[("round", "0")]);
    assert!(routed.only("round").text() == lines("", 10));
    let counted = streamed("CountText", &[("Count Characters", "true")], &[]);
    assert_eq!(counted.only("success").attributes["text.character.count"], "800000");
}

#[test]
fn a_condition_sees_a_line_without_its_ending() {
    let dynamic = [("hit", "${line:equals('b'):or(${lineNo:equals(1)})}")];
    let outcome = run("RouteText", &[("Matching Strategy", "Satisfies Expression")], &dynamic, "a\r\nb\r\nc\r\n");
    assert_eq!(outcome.texts("hit"), ["a\r\nb\r\n"]);
}

#[test]
fn decoding_undoes_encoding() {
    let mut random = fastrand::Rng::with_seed(2);
    for round in 0..60 {
        let bytes: Vec<u8> =
            (0..if round < 3 { 300_001 } else { random.usize(..200) }).map(|_| random.u8(..)).collect();
        let (encoding, width) = (["base64", "base32", "hex"][round % 3], random.usize(1..90).to_string());
        let properties =
            [("Encoding", encoding), ("Line Output Mode", "Multiple Lines"), ("Encoded Line Length", &width)];
        let encoded = run("EncodeContent", &properties, &[], scattered(&bytes, 5000, &mut random));
        let encoded = scattered(&encoded.only("success").content, 77, &mut random);
        assert!(
            run("EncodeContent", &[("Encoding", encoding), ("Mode", "Decode")], &[], encoded).only("success").content
                == bytes
        );
    }
    assert_eq!(run("EncodeContent", &[("Mode", "Decode")], &[], "aw==\naw==\n").texts("success"), ["kk"]);
    assert_reason(run("EncodeContent", &[("Mode", "Decode")], &[], "a2l0a").only("failure"), "within a byte");
}

#[test]
fn a_firing_makes_its_whole_batch() {
    let mut runner =
        start("GenerateFlowFile", &[("Batch Size", "10000"), ("Custom Text", "${literal(2):plus(3)}")], &[("k", "v")]);
    let outcome = runner.run_blocking().unwrap();
    assert_eq!(outcome.texts("success"), ["5"; 10_000]);
    assert_eq!(outcome.attributes("success", "k"), [Some("v"); 10_000]);
    assert_eq!(outcome.attributes("success", "filename"), outcome.attributes("success", "uuid"));
    for (unique, are_equal) in [("true", false), ("false", true)] {
        let properties =
            [("Batch Size", "2"), ("File Size", "1 MB"), ("Data Format", "Binary"), ("Unique FlowFiles", unique)];
        let outcome = start("GenerateFlowFile", &properties, &[]).run_blocking().unwrap();
        let [first, second] = outcome.get("success") else { panic!("expected two FlowFiles") };
        assert_eq!((first.content.len(), first.content == second.content), (1 << 20, are_equal));
    }
}
