use crate::*;

const SHOP: &str = r#"<shop xmlns:p="urn:p" city="Oulu"><a id="1">x<b>y</b></a><!--c--><a id="2" p:k="v">10</a><p:c>2.5</p:c><a id="3"/></shop>"#;

fn evaluate(path: &str, document: &str) -> Outcome {
    run("EvaluateXPath", &[("Destination", "flowfile-attribute"), ("Allow DTD", "true")], &[("v", path)], document)
}

#[test]
fn paths_give_what_the_standard_says() {
    for (path, expected) in [
        ("/", "xy102.5"),
        ("//a[last()]/@id", "3"),
        ("(//a)[position() = 2]", "10"),
        ("//a[3]/preceding-sibling::a[1]/@id", "2"),
        ("count(//a[1]/preceding-sibling::node())", "0"),
        ("//b/ancestor::*[2]/@city", "Oulu"),
        ("name(//b/following::*[2])", "p:c"),
        ("count(//a[3]/preceding::*)", "4"),
        ("count(//a[1]/following-sibling::node())", "4"),
        ("count(//@*) + count(/shop/node())", "10"),
        ("count(//a | //b | //a/..)", "5"),
        ("//comment()", "c"),
        ("//p:c * 2 - -1", "6"),
        ("7 mod 4 div 2", "1.5"),
        ("1 + 2 * 3 = 7 and not(//c)", "true"),
        ("namespace-uri(//@*:k)", "urn:p"),
        ("//a[. = 10]/@id", "2"),
        ("//a[not(node())]/@id", "3"),
        ("string-join(//a/concat(@id, '!'), '''')", "1!'2!'3!"),
        ("if (//b) then upper-case(//b) else 'none'", "Y"),
        ("substring('12345', 1.5, 2.6) || translate('bar', 'abr', 'AB')", "234BA"),
        ("tokenize(replace(/shop/@city, 'u', '-'), '-')[2]", "l"),
        ("max(//@id) idiv 2", "1"),
        ("number(//b)", "NaN"),
    ] {
        assert_eq!(evaluate(path, SHOP).only("matched").attributes["v"], expected, "{path}");
    }
}

#[test]
fn a_node_is_written_with_its_namespaces() {
    let outcome = run("EvaluateXPath", &[], &[("v", "//a[2]")], SHOP);
    assert_eq!(
        outcome.texts("matched"),
        [r#"<?xml version="1.0" encoding="UTF-8"?><a id="2" p:k="v" xmlns:p="urn:p">10</a>"#]
    );
}

#[test]
fn random_paths_are_refused_or_evaluated() {
    let tokens = [
        "a", "/", "//", "[", "]", "(", ")", "@", "*", ".", "..", "1", "'", "|", "-", "=", ",", "::", "count", "if",
        " ", "é", ":",
    ];
    let (mut random, mut valid) = (fastrand::Rng::with_seed(3), 0);
    for _ in 0..3000 {
        let path: String = (0..random.usize(1..8)).map(|_| random.choice(tokens).unwrap()).collect();
        if let Ok(mut runner) = trial("EvaluateXPath", &[("Return Type", "string")], &[("v", &path)]).start() {
            valid += 1;
            let outcome = runner.enqueue(SHOP, &[]).run_blocking().unwrap().to_json().to_string();
            assert!(!outcome.contains("panicked"), "{path}: {outcome}");
        }
    }
    assert!(valid > 200, "{valid}");
    for path in ["(".repeat(10_000), "1+".repeat(10_000) + "1", "nope()".to_owned(), "count()".to_owned()] {
        assert!(trial("EvaluateXPath", &[], &[("v", &path)]).start().is_err());
    }
}

#[test]
fn entities_are_bounded_and_never_fetched() {
    let secret = tempfile::NamedTempFile::new().unwrap();
    let external = format!(r#"<!DOCTYPE a [<!ENTITY x SYSTEM "file://{}">]><a>&x;</a>"#, secret.path().display());
    assert_reason(evaluate("/a", &external).only("failure"), "never read");
    let levels: String =
        (1..12).map(|level| format!(r#"<!ENTITY e{level} "{}">"#, format!("&e{};", level - 1).repeat(10))).collect();
    let nested = |level| format!(r#"<!DOCTYPE a [<!ENTITY e0 "ha">{levels}]><a>&e{level};</a>"#);
    assert_eq!(evaluate("/a", &nested(1)).only("matched").attributes["v"], "ha".repeat(10));
    assert_reason(evaluate("/a", &nested(11)).only("failure"), "entities expand");
    assert_reason(run("SplitXml", &[], &[], nested(1)).only("failure"), "DOCTYPE");
}

#[test]
fn documents_that_are_not_well_formed_fail_before_any_split() {
    let deep = "<a>".repeat(2000) + &"</a>".repeat(2000);
    for document in [
        "<r><a/></r><r/>",
        "<r><a/>",
        "<r><a/></r>x",
        "<r><p:a/></r>",
        "<r><a b='1' b='2'/></r>",
        "<r><a>&</a></r>",
        "<r><1/></r>",
        &deep,
    ] {
        let outcome = run("SplitXml", &[], &[], document);
        assert_eq!(outcome.outputs.keys().collect::<Vec<_>>(), ["failure"], "{document:.40}");
    }
}

#[test]
fn splits_are_the_same_in_any_encoding_and_keep_inner_namespaces() {
    let body = "<r xmlns='urn:r'><a t='é\"'>\r\n<q:b xmlns:q='urn:q'/></a></r>";
    let latin1 =
        format!("<?xml version='1.0' encoding='ISO-8859-1'?>{body}").chars().map(|character| character as u8).collect();
    let utf16 = format!("\u{feff}{body}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for document in [body.as_bytes().to_vec(), format!("\u{feff}{body}\r\n").into_bytes(), latin1, utf16] {
        let expected = "<?xml version=\"1.0\" encoding=\"UTF-8\"?><a t=\"é&quot;\" xmlns=\"urn:r\">\n<q:b xmlns:q=\"urn:q\"></q:b></a>";
        assert_eq!(run("SplitXml", &[], &[], document).texts("split"), [expected]);
    }
}
