use flumen_flow::{compile_sealed, seal_locally, sealed_names};

use super::*;

/// Checks that no `hunter` is left, that sealing again changes nothing, and that `Text` is read as before.
#[track_caller]
fn assert_sealed(bundle: &Bundle) -> Bundle {
    let (sealed, values) = seal_locally(bundle, &registry());
    assert!(!format!("{sealed:?}").contains("hunter"), "{sealed:?}");
    assert_eq!(seal_locally(&sealed, &registry()), (sealed.clone(), Default::default()));
    assert_eq!(sealed_names(&sealed), Vec::from_iter(values.keys().cloned()));
    let (before, after) = (
        valid(compile(bundle, &registry(), Secrets::Read)),
        valid(compile_sealed(&sealed, &registry(), Secrets::Read, &values)),
    );
    assert_eq!(text_of(&before, "a"), text_of(&after, "a"));
    sealed
}

fn using(text: &str, parameters: &str) -> Bundle {
    bundle(&(with_processor(&format!("properties: {{ Text: '{text}' }}")) + &format!("parameters:\n  {parameters}\n")))
}

#[test]
fn a_secret_is_sealed_in_every_style_of_scalar() {
    let styles = [
        "hunter2",
        "hunter2 # note",
        "'hunter''2'",
        r#""hunter\"2 ü""#,
        "hunter\n    hunter",
        "|\n    hunter\n\n    hunter > 2\n",
        ">- # a > b\n    hunter\n    hunter",
        "&anchor hunter2\n  other_token: *anchor",
        "{ default: hunter2, notes: n }",
        "hunter##{2}",
    ];
    for style in styles {
        let plain =
            using("#{password}", &format!("ü: ü\n  password: {style}\n  last: kept")).files["flow.yaml"].clone();
        for text in [plain.clone(), plain.replace('\n', "\r\n"), format!("\u{feff}{plain}")] {
            let sealed = assert_sealed(&bundle(&text));
            assert_eq!(sealed.files["flow.yaml"].lines().count(), text.lines().count(), "{style}");
        }
    }
}

#[test]
fn inline_credentials_are_sealed_and_the_rest_stays() {
    for (text, kept) in [
        ("https://me:hunter2@host/a", "@host/a"),
        ("https://hunter2@host/a", "https://#{sealed."),
        ("http://host/?q=1&api_key=hunter2&r=2", "&r=2"),
        ("jdbc:x://host;user=me;Password=hunter2", "user=me"),
        ("https://#{who}:#{word}@host", "who: me"),
    ] {
        let word = if text.contains("#{word}") { "hunter2" } else { "plain" };
        let sealed = assert_sealed(&using(text, &format!("base: {word}\n  word: '#{{base}}'\n  who: me")));
        assert!(sealed.files["flow.yaml"].contains(kept), "{sealed:?}");
    }
}

#[test]
fn given_and_included_values_are_sealed_if_sensitive() {
    let declared = "pin: { required: true, sensitive: true }\n  url:\n  dir:\n  private_key: { include: key.pem }";
    let mut flow = using("#{pin} #{url} #{dir} #{private_key}", declared);
    flow.files.insert("key.pem".into(), "hunter\n".into());
    let given = [("pin", "hunter2"), ("url", "amqp://u:hunter3@h"), ("dir", "in")];
    flow.parameters = given.map(|(name, value)| (name.into(), value.into())).into();
    assert_eq!(assert_sealed(&flow).parameters["dir"], "in");
}

#[test]
fn what_is_no_secret_stays_as_written() {
    let flow = using("http://host:80/a@b?tokens=1", "token_count: 3\n  page_token: { default: a, sensitive: false }");
    assert_eq!(seal_locally(&flow, &registry()).0, flow);
}

#[test]
fn a_secret_that_cannot_be_opened_stops_only_its_users() {
    let mut flow = using("#{password}", "password: hunter2");
    let text = flow.files.get_mut("flow.yaml").unwrap();
    *text = text.replace("processors:\n", "processors:\n  b: { type: Start, terminate: success }\n");
    let (sealed, mut values) = seal_locally(&flow, &registry());
    values.values_mut().for_each(|value| *value = Err("wrong key".into()));
    let compiled = compile_sealed(&sealed, &registry(), Secrets::Read, &values);
    assert_errors(&compiled, &["wrong key"]);
    assert!(!can_start(&compiled, "a") && can_start(&compiled, "b"));
}

#[test]
fn any_text_survives_sealing() {
    let pieces = ["://", "u:", "@", "?", "&", ";", "token=", "ü", "/", "x", "$", "#", "=", "\\", "\""];
    let mut random = fastrand::Rng::with_seed(5);
    for _ in 0..300 {
        let text: String = (0..random.usize(1..12)).map(|_| pieces[random.usize(..pieces.len())]).collect();
        assert_sealed(&using(&format!("a{text}"), "unused: 1"));
    }
}
