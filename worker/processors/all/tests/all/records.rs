//! Record readers and writers, through ConvertRecord.

use flumen_processor::Configuration;
use flumen_processor::runner::{Outcome, Trial};
use serde_json::{Value, json};

use crate::{Pairs, assert_reason, stored, trial, with_tiny_chunks};

pub type Service<'a> = (&'a str, Pairs<'a>);

pub const CSV_IN: Service = ("CSVReader", &[]);
pub const JSON_IN: Service = ("JsonTreeReader", &[]);
pub const CSV_OUT: Service = ("CSVRecordSetWriter", &[]);
pub const JSON_OUT: Service = ("JsonRecordSetWriter", &[]);

fn with_service(trial: Trial, name: &str, (kind, properties): Service, dynamic: Pairs) -> Trial {
    let settings = |pairs: Pairs| pairs.iter().map(|(name, value)| (name.to_string(), (*value).into())).collect();
    let configuration = Configuration { properties: settings(properties), dynamic: settings(dynamic) };
    trial.service(name, flumen_processors_all::registry().service(kind).unwrap(), configuration)
}

pub fn with_formats(trial: Trial, reader: Service, writer: Service) -> Trial {
    let trial = trial.property("Record Reader", "reader").property("Record Writer", "writer");
    with_service(with_service(trial, "reader", reader, &[]), "writer", writer, &[])
}

fn convert(reader: Service, writer: Service, content: impl AsRef<[u8]>) -> Outcome {
    let mut runner = with_formats(trial("ConvertRecord", &[], &[]), reader, writer).start().unwrap();
    runner.enqueue(content.as_ref().to_vec(), &[]).run_blocking().unwrap()
}

#[track_caller]
fn converted(reader: Service, writer: Service, content: impl AsRef<[u8]>) -> String {
    convert(reader, writer, content).only("success").text().into_owned()
}

fn one_field(kind: &str) -> String {
    format!(r#"{{"type":"record","name":"r","fields":[{{"name":"n","type":{kind}}}]}}"#)
}

fn explicit(schema: &str) -> [(&str, &str); 2] {
    [("Schema Access Strategy", "schema-text-property"), ("Schema Text", schema)]
}

#[test]
fn inference_changes_no_value() {
    let csv = "a,b,c,d,e,f\n00100,1234567.89,C:\\temp\\new,12345678901234567890,007,-0\n";
    let json = r#"[{"a":"00100","b":1234567.89,"c":"C:\\temp\\new","d":"12345678901234567890","e":"007","f":"-0"}]"#;
    assert_eq!(converted(CSV_IN, JSON_OUT, csv), json);
    assert_eq!(converted(CSV_IN, CSV_OUT, csv), csv);
    let long = "12345678901234567890.123456789";
    assert_eq!(converted(JSON_IN, CSV_OUT, format!(r#"{{"n":{long}}}"#)), format!("n\n{long}\n"));
}

#[test]
fn a_short_row_ends_in_null() {
    assert_eq!(converted(CSV_IN, JSON_OUT, "a,b\n1\n"), r#"[{"a":1,"b":null}]"#);
}

#[test]
fn csv_reads_the_same_however_it_was_saved() {
    let utf16: Vec<u8> = "\u{feff}a,b\r\n1,é\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let saved = [
        "\u{feff}a,b\r\n1,é\r\n",
        "a,b\r1,é\r",
        "\n,\na,b\n\n,\n1,é",
        "sep=;\r\na;b\r\n1;é",
        "a,b,,\n1,é,,\n",
        ";\n\"a\";\"b\"\n1;é",
        "a\tb\n1\té",
        "a|b\n1|é",
    ];
    for csv in saved.into_iter().chain(["\"a\", \"b\"\n \"1\" , é \n"]).map(str::as_bytes).chain([&*utf16]) {
        assert_eq!(converted(CSV_IN, JSON_OUT, csv), r#"[{"a":1,"b":"é"}]"#, "{csv:?}");
    }
    assert_eq!(converted(CSV_IN, JSON_OUT, "a;b\n1,5;2\n"), r#"[{"a":"1,5","b":2}]"#);
    assert_eq!(converted(("CSVReader", &[("Value Separator", ",")]), JSON_OUT, "a;b\n1;2"), r#"[{"a;b":"1;2"}]"#);
    let latin = ("CSVReader", &[("Character Set", "windows-1252")][..]);
    assert_eq!(converted(latin, JSON_OUT, b"a\n\xe9\n"), r#"[{"a":"é"}]"#);
}

#[test]
fn bad_input_fails_with_its_place_and_cause() {
    for (reader, content, reason) in [
        (CSV_IN, &b"a,b\n\"x\ny\",2\n1,2,3\n"[..], "line 4: the row has 3 values, but the header names 2"),
        (CSV_IN, b"a;b, c\n1;2,5\n", "line 1: the values could be separated by `;` or by `,`"),
        (CSV_IN, b"\"a\":\"b\"\n", "check `Value Separator`"),
        (CSV_IN, b"Who,,Where\na,b,c\n", "line 2: column 2 has a value but no name"),
        (CSV_IN, b"Orders,,\na,b,c\n", "is a title"),
        (CSV_IN, b"a,b\n1,\"x\n2,y\n", "line 2: a quote is never closed"),
        (CSV_IN, b"a,a\n1,2\n", "two columns `a`"),
        (CSV_IN, b"a\nx\n\xe9\n", "line 3: the text is not valid UTF-8"),
        (JSON_IN, b"{\"a\":1}\n{\"a\":}\n", "record 2, line 2: "),
        (JSON_IN, b"[{\"a\":1},]", "expected a JSON object"),
        (JSON_IN, b"[{\"a\":1}", "ends inside the array"),
        (JSON_IN, b"[1]", "expected a JSON object"),
    ] {
        let outcome = convert(reader, JSON_OUT, content);
        assert_reason(outcome.only("failure"), reason);
        assert_eq!(outcome.only("failure").content, content);
    }
    assert_reason(convert(CSV_IN, JSON_OUT, "a,".repeat(20_000)).only("failure"), "more than 10000 values");
    let keys: String = (0..20_000).map(|key| format!(r#"{{"k{key}":1}}"#)).collect();
    assert_reason(convert(JSON_IN, CSV_OUT, keys).only("failure"), "more than 10000 different fields");
}

#[test]
fn a_schema_converts_only_without_loss() {
    for (kind, value, expected) in [
        (r#""int""#, "3.9", None),
        (r#""int""#, "3000000000", None),
        (r#""int""#, "3.0", Some("3")),
        (r#""long""#, r#""007""#, Some("7")),
        (r#""double""#, r#""+.50""#, Some("0.5")),
        (r#""double""#, r#""NaN""#, None),
        (r#""boolean""#, r#""TRUE""#, Some("true")),
        (r#""boolean""#, r#""yes""#, None),
        (r#"["null","string","int"]"#, "3", Some("3")),
        (r#"{"type":"array","items":"string"}"#, "[1]", Some(r#"["1"]"#)),
        (r#"{"type":"map","values":"int"}"#, r#"{"k":"x"}"#, None),
        (r#"{"type":"enum","name":"e","symbols":["A"]}"#, r#""B""#, None),
    ] {
        let outcome = convert(("JsonTreeReader", &explicit(&one_field(kind))), JSON_OUT, format!(r#"{{"n":{value}}}"#));
        match expected {
            Some(expected) => assert_eq!(outcome.only("success").text(), format!(r#"[{{"n":{expected}}}]"#)),
            None => assert_reason(outcome.only("failure"), "record 1, line 1: the field `/n"),
        }
    }
}

#[test]
fn a_registry_gives_the_schema_that_an_attribute_names() {
    let trial = trial("ConvertRecord", &[], &[]);
    let trial = with_service(trial, "schemas", ("AvroSchemaRegistry", &[]), &[("codes", &one_field(r#""string""#))]);
    let reader = [("Schema Access Strategy", "schema-name"), ("Schema Registry", "schemas")];
    let mut runner = with_formats(trial, ("CSVReader", &reader), JSON_OUT).start().unwrap();
    runner.enqueue(b"N\n12\n".to_vec(), &[("schema.name", "codes")]);
    let outcome = runner.enqueue(b"12\n".to_vec(), &[("schema.name", "other")]).run_blocking().unwrap();
    assert_eq!(outcome.only("success").text(), r#"[{"n":"12"}]"#);
    assert_reason(outcome.only("failure"), "no schema `other`");
}

#[test]
fn an_inferred_schema_reads_its_records_back() {
    let json = r#"[{"a":1,"b":{"c":[1.5,2]},"d":"x"},{"a":"x","b":null,"d":null}]"#;
    let writer = ("JsonRecordSetWriter", &[("Schema Write Strategy", "full-schema-attribute")][..]);
    let outcome = convert(JSON_IN, writer, json);
    let schema = outcome.only("success").attribute("avro.schema").unwrap();
    assert!(schema.contains(r#"{"name":"a","type":["null","long","string"]}"#), "{schema}");
    assert_eq!(converted(("JsonTreeReader", &explicit(schema)), JSON_OUT, json), json);
}

#[test]
fn csv_is_written_so_that_it_reads_back() {
    assert_eq!(converted(JSON_IN, CSV_OUT, r#"{"a":"5\" disk","b":[1]}"#), "a,b\n\"5\"\" disk\",[1]\n");
    assert_eq!(converted(CSV_IN, CSV_OUT, "a,b\n"), "a,b\n");
    assert_eq!(converted(JSON_IN, CSV_OUT, r#"{"a":null,"b":null}"#), "a,b\n\"\",\n");
    let formulas = r#"{"a":"=1+1","b":"@SUM(A1)","c":-1,"d":"+358 (0)12"}"#;
    assert_eq!(converted(JSON_IN, CSV_OUT, formulas), "a,b,c,d\n'=1+1,'@SUM(A1),-1,+358 (0)12\n");
    let bare = ("CSVRecordSetWriter", &[("Quote Mode", "NONE")][..]);
    assert_reason(convert(JSON_IN, bare, r#"{"a":"x,y"}"#).only("failure"), "`Escape Character`");
}

#[test]
fn a_flowfile_without_records_can_be_left_out() {
    let trial = trial("ConvertRecord", &[("Include Zero Record FlowFiles", "false")], &[]);
    let outcome = with_formats(trial, CSV_IN, JSON_OUT).start().unwrap().enqueue(b"a\n".to_vec(), &[]).run_blocking();
    assert_eq!(outcome.unwrap().outputs.keys().collect::<Vec<_>>(), ["empty"]);
}

#[test]
fn random_text_survives_the_way_through_csv() {
    let mut random = fastrand::Rng::with_seed(6);
    let letters: Vec<char> = "ab ,;|\"\\\n\r\té😀#".chars().collect();
    let dialects: [Pairs; 4] = [
        &[],
        &[("Value Separator", "\\t"), ("Comment Marker", "#")],
        &[("Value Separator", "||"), ("Escape Character", "\\")],
        &[("CSV Format", "excel"), ("Character Set", "UTF-16")],
    ];
    for dialect in dialects {
        let mut text = || (0..random.usize(1..30)).map(|_| random.choice(&letters).unwrap()).collect::<String>();
        // Several windows long, so that records straddle their ends.
        let records: Value = (0..5000).map(|_| json!({"a": text(), "b": text()})).collect();
        let mut content = records.to_string().into_bytes();
        for (reader, writer) in [(JSON_IN, ("CSVRecordSetWriter", dialect)), (("CSVReader", dialect), JSON_OUT)] {
            let mut runner = with_tiny_chunks(with_formats(trial("ConvertRecord", &[], &[]), reader, writer), 997);
            let input = stored(&runner, &content);
            content = runner.enqueue(input, &[]).run_blocking().unwrap().only("success").content.clone();
        }
        assert!(serde_json::from_slice::<Value>(&content).unwrap() == records, "{dialect:?}");
    }
}
