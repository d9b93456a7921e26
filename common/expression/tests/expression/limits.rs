//! What is past a limit is refused, and what is just inside it works on an ordinary stack.

use flumen_expression::json::{Document, JsonPath};
use flumen_expression::{Expression, JavaRegex, Parameters, limits};

use crate::evaluate;

#[test]
fn deep_expressions_are_refused() {
    let nested = |depth: usize| format!("{}${{a}}{}", "${a:append(".repeat(depth - 1), ")}".repeat(depth - 1));
    let chained = |length| format!("${{a{}}}", ":append('x')".repeat(length));
    assert_eq!(evaluate(&nested(limits::NESTING), &[("a", "x")]).unwrap().len(), limits::NESTING);
    assert_eq!(evaluate(&chained(limits::CHAIN), &[]).unwrap().len(), limits::CHAIN);
    assert!(evaluate(&nested(10_000), &[]).unwrap_err().contains("nested"));
    assert!(evaluate(&chained(10_000), &[]).unwrap_err().contains("feed one another"));
    for text in ["(", "!", "list(", "a + "] {
        assert!(Expression::compile(&(text.repeat(10_000) + "a"), &Parameters::default()).is_err());
    }
    assert!(JavaRegex::new(&"(".repeat(10_000)).unwrap_err().message.contains("nested"));
    assert!(JsonPath::compile(&format!("$[?{}", "(".repeat(10_000))).unwrap_err().message.contains("nested"));
}

#[test]
fn huge_and_endless_results_are_refused() {
    let runaway = "a".repeat(50);
    for (text, part) in [
        ("${a:repeat(2000000000)}", "over the limit"),
        ("${a:padLeft(2000000000)}", "over the limit"),
        ("${a:length():toRadix(2, 2000000000)}", "over the limit"),
        ("${a:repeat(999):replace('a', ${a:repeat(999)})}", "over the limit"),
        ("${a:repeat(999):replaceAll('a', ${a:repeat(999)})}", "size limit"),
        (r"${a:find('(a|aa)+\1(?=b)')}", "backtracks too much"),
        ("${a:find('((a{999}){999}){999}')}", "compiles to over"),
        ("${again:evaluateELString()}", "too deeply"),
    ] {
        let result = evaluate(text, &[("a", &runaway), ("again", "${again:evaluateELString()}")]);
        assert!(result.as_ref().is_err_and(|message| message.contains(part)), "{text}: {result:?}");
    }
    assert_eq!(evaluate("${a:matches('(a+)+b')}", &[("a", &runaway)]).unwrap(), "false");
}

#[test]
fn deep_documents_and_runaway_paths_are_refused() {
    let nested = |depth| "[".repeat(depth) + &"]".repeat(depth);
    assert!(Document::parse(nested(100_000).as_bytes()).is_err_and(|error| error.to_string().contains("nested")));
    let deepest = nested(limits::JSON_DEPTH);
    assert_eq!(evaluate("${a:jsonPathDelete('$..b')}", &[("a", &deepest)]).unwrap(), deepest);
    assert!(evaluate("${a:jsonPath('$..*..*..*..*..*')}", &[("a", &deepest)]).unwrap_err().contains("too many steps"));
}
