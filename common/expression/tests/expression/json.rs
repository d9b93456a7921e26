//! The scanner against `serde_json`, the extractor against the general evaluator, and JSONPath itself.

use fastrand::Rng;
use flumen_expression::json::{Document, Extractor, JsonPath};
use serde_json::Value;
use serde_json::value::RawValue;

fn document(rng: &mut Rng, depth: usize) -> String {
    const KEYS: [&str; 6] = ["a", "b", r"\u0061", "", "é", "a key that is longer than a block"];
    const SCALARS: [&str; 14] = [
        "null",
        "true",
        "false",
        "0",
        "-12",
        "1.50",
        "1e2",
        "0.0001",
        "12345678.9",
        "950.5",
        r#""""#,
        r#""é\n\"\ud83d\ude9a\/""#,
        r#""x""#,
        r#""a text that is longer than two blocks of bytes""#,
    ];
    let space = ["", "", " ", "\r\n\t"][rng.usize(..4)];
    let mut several =
        |item: &dyn Fn(&mut Rng) -> String| (0..rng.usize(..5)).map(|_| item(rng)).collect::<Vec<_>>().join(",");
    let (object, array) = match depth {
        0 => return SCALARS[rng.usize(..SCALARS.len())].to_owned(),
        _ => (
            several(&|rng| format!("\"{}\"{space}:{}", KEYS[rng.usize(..6)], document(rng, depth - 1))),
            several(&|rng| document(rng, depth / 2)),
        ),
    };
    if rng.u8(..4) > 0 { format!("{space}{{{object}{space}}}") } else { format!("[{space}{array}]{space}") }
}

/// `serde_json` reads two spellings of one number as doubles that differ in the last bit.
fn rounded(value: Value) -> Value {
    match value {
        Value::Number(number) => format!("number {:.12e}", number.as_f64().unwrap() + 0.0).into(),
        Value::Array(items) => items.into_iter().map(rounded).collect(),
        Value::Object(members) => members.into_iter().map(|(key, value)| (key, rounded(value))).collect(),
        other => other,
    }
}

#[test]
fn the_scanner_and_the_extractor_agree_with_their_references() {
    let paths = ["$", "$.a", "$.a.b", "$.b[1]", "$['']", "$.é.a", "$[0].a", "$..b", "$.a[-1]"]
        .map(|path| JsonPath::compile(path).unwrap());
    let (extractor, mut rng, mut valid) = (Extractor::new(paths.clone()), Rng::with_seed(7), 0);
    let mut reader = extractor.reader();
    for _ in 0..10_000 {
        let depth = rng.usize(..3);
        let mut bytes = document(&mut rng, depth).into_bytes();
        let (at, noise) = (rng.usize(..bytes.len()), *rng.choice(b"{}[]\",:\\ 0-.eu\x00\x1f\xff\xc3").unwrap());
        match rng.u8(..6) {
            0 => bytes[at] = noise,
            1 => bytes.insert(at, noise),
            2 => bytes.truncate(at),
            _ => {}
        }
        let (shown, found) = (String::from_utf8_lossy(&bytes), reader.read(&bytes));
        assert_eq!(found.is_ok(), serde_json::from_slice::<&RawValue>(&bytes).is_ok(), "{shown}");
        let (Ok(found), Ok(expected)) = (found, serde_json::from_slice::<Value>(&bytes)) else { continue };
        let (document, mut written) = (Document::parse(&bytes).unwrap(), String::new());
        document.root().write_json(&mut written);
        assert_eq!(rounded(serde_json::from_str(&written).unwrap()), rounded(expected), "{shown}");
        for (index, path) in paths.iter().enumerate() {
            let (general, mut text) = (path.read(document.root()).unwrap(), String::new());
            general.iter().for_each(|item| item.write_text(&mut text));
            let extracted = found.get(index).map(|found| (found.kind, found.text));
            assert_eq!(extracted, general.map(|item| (item.kind(), &*text)), "{path:?} in {shown}");
        }
        valid += 1;
    }
    assert!((5000..9000).contains(&valid));
}

#[test]
fn a_refusal_names_its_cause() {
    assert!(Document::parse("\u{feff}{}\r\n".as_bytes()).is_ok());
    for (bytes, part) in [
        (&b"{}\n{}"[..], "more than one JSON document: another starts at line 2"),
        (b" ", "no document"),
        (b"{\"a\": 1,}", "expected a key in double quotes, found '}' at line 1, column 9"),
        (b"\"\xe9\"", "byte 2 is not UTF-8"),
    ] {
        assert!(Document::parse(bytes).is_err_and(|error| error.to_string().contains(part)), "{part}");
    }
}

#[test]
fn paths_filter_scan_and_aggregate() {
    let json =
        r#"{"cap":5,"exact":0.12345678901234567890,"rows":[{"k":"A1","n":2,"t":["x"]},{"k":"b2","n":7,"t":[]}]}"#;
    for (path, expected) in [
        ("$.rows[?(@.n < $.cap)].k", "A1"),
        ("$.rows[?(@.k =~ /B\\d/i && (@.n == 7 || @.gone))].n", "7"),
        ("$.rows[?(@.t.length() > 0)].k", "A1"),
        ("$.rows[?(@.t empty true)].k", "b2"),
        ("$.rows[?('x' in @.t)].k", "A1"),
        ("$.rows[?(@.k nin ['A1'])].k", "b2"),
        ("$..[?(@.n)].n", "[2,7]"),
        ("$.rows[*]['k','n']", r#"[{"k":"A1","n":2},{"k":"b2","n":7}]"#),
        ("$.rows[:1].k", "A1"),
        ("$..n.avg()", "4.5"),
        ("$.max($.rows[*].n)", "7.0"),
        ("$..rows.length()", "2"),
        ("$.keys()", r#"["cap","exact","rows"]"#),
        ("$.exact", "0.12345678901234567890"),
    ] {
        assert_eq!(
            crate::evaluate("${json:jsonPath(${path})}", &[("json", json), ("path", path)]).unwrap(),
            expected,
            "{path}"
        );
    }
}
