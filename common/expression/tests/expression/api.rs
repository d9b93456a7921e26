//! Templates, conditions, scopes and parameters, as processors use them.

use std::collections::{HashMap, HashSet};

use flumen_expression::{Condition, Parameters, Scope, Template};
use flumen_model::Column;

use crate::{batch, evaluate};

fn template(text: &str) -> Template {
    Template::compile(text, &Parameters::default()).unwrap()
}

#[test]
fn a_failure_is_that_of_its_row_alone() {
    let batch = batch(&[&[("n", "4")], &[("n", "0")], &[("n", "2")]]);
    let (column, failures) = template("${literal(8):divide(${n})}").column(&Scope::new(&batch));
    assert_eq!([0, 1, 2].map(|row| column.get(row)), [Some("2"), None, Some("4")]);
    assert!(matches!(&failures[..], [(1, error)] if error.message.ends_with("division by zero")));
}

#[test]
fn constants_are_folded_and_plain_columns_shared() {
    assert_eq!(template("a${literal(1):plus(2)}").as_constant(), Some("a3"));
    assert_eq!(template("${now():format('yyyy')}").as_constant(), None);
    let mut batch = batch(&[&[("a", "x"), ("b", "1")], &[("a", "y")]]);
    batch.set("same", Column::constant("s"));
    let column = |text| template(text).column(&Scope::new(&batch)).0;
    assert_eq!(column("${same:toUpper()}-${gone}").as_constant(), Some(Some("S-")));
    assert!(std::ptr::eq(column("${a}").get(1).unwrap(), batch.values("a").get(1).unwrap()));
    assert_eq!(column("${b}").get(1), Some(""));
    for text in ["${UUID()}", "${nextInt()}", "${random()}", "${uuid}"] {
        assert_ne!(column(text).get(0), column(text).get(1));
        assert_eq!(column(text).as_constant(), None);
    }
}

#[test]
fn functions_without_a_subject_read_the_machine_but_not_its_environment() {
    let alone = |text| template(text).evaluate_alone().unwrap();
    assert!((alone("${now():toNumber()}").parse::<i64>().unwrap() - flumen_model::now_ms()).abs() < 60_000);
    assert!(alone("${ip()}").parse::<std::net::IpAddr>().is_ok());
    assert!(!alone("${hostname()}").is_empty());
    assert_eq!(alone("${thread()}"), std::thread::current().name().unwrap());
    assert_eq!(
        alone("${UUID():matches('[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[89ab][0-9a-f]{3}-[0-9a-f]{12}')}"),
        "true"
    );
    assert_eq!((0..200).map(|_| alone("${UUID()}")).collect::<HashSet<_>>().len(), 200);
    assert!(std::env::var_os("PATH").is_some());
    assert_eq!(alone("${PATH}${uuid}${fileSize}"), "");
    assert_eq!(evaluate("${fileSize}", &[]).unwrap(), "7");
}

#[test]
fn a_scope_adds_variables_locals_and_state() {
    let batch = batch(&[&[("line", "hidden"), ("n", "hidden")]]);
    let state = HashMap::from([("sum".to_owned(), "40".to_owned())]);
    let scope =
        Scope::new(&batch).with_variable("n", Column::constant("2")).with_locals(["line", "$1"]).with_state(&state);
    let template = template("${line}/${'$1':toUpper()}/${getStateValue('sum'):plus(${n})}");
    assert_eq!(template.bind(&scope).text_with(0, &[Some("a"), Some("b")]).unwrap(), "a/B/42");
}

#[test]
fn parameters_are_substituted_and_listed() {
    let mut parameters = Parameters::default();
    parameters.insert("a b", "1", false);
    parameters.insert("input", "in", false);
    assert_eq!(parameters.substitute("#{'a b'} ##{x} ${#{input}}").unwrap(), "1 #{x} ${in}");
    let error = parameters.substitute("é #{inptu}").unwrap_err();
    assert_eq!((error.offset, error.message.ends_with("did you mean `input`?")), (2, true));
    assert_eq!(Parameters::references("#{a} ##{b} ${#{'c d'}:append('#{e}')} #{a}"), ["a", "c d"]);
    let lenient = Template::compile("#{gone}${#{gone}:isNull()}", &parameters.undefined_as_null());
    assert_eq!(lenient.unwrap().as_constant(), Some("true"));
}

#[test]
fn secrets_reach_no_message() {
    let mut parameters = Parameters::default();
    parameters.insert("key", "hunter2(", true);
    for text in ["${#{key}:toUpper():toDate('yyyy')}", "${literal('a'):matches(#{key})}", "${#{key}:fromRadix(2)}"] {
        let template = Template::compile(text, &parameters).unwrap();
        let shown = format!("{} {template:?} {parameters:?}", template.evaluate_alone().unwrap_err());
        assert!(!shown.to_lowercase().contains("hunter"), "{shown}");
    }
    let template = Template::compile("${outside:evaluateELString()}", &parameters).unwrap();
    assert_eq!(template.evaluate(batch(&[&[("outside", "#{key}${#{key}}")]]).flowfile(0)).unwrap(), "");
}

#[test]
fn a_condition_is_one_boolean_expression() {
    let parameters = Parameters::default();
    for text in ["true", "${a}", "${a:isNull()}x", "${a:isNull()}${b:isNull()}", "isNull(null)", "${a:isNull()", ""] {
        assert!(Condition::compile(text, &parameters).is_err(), "{text}");
    }
    assert_eq!(Condition::compile("${literal(1):gt(2)}\n", &parameters).unwrap().as_constant(), Some(false));
    assert_eq!(Condition::compile_any(" ${a:isNull()}", &parameters).unwrap().as_constant(), None);
    assert!(Condition::compile_any("food == 1", &parameters).unwrap_err().message.contains(r#"attribute("food")"#));
}

#[test]
fn errors_point_at_the_character() {
    for (text, offset, part) in [
        ("é ${a:toUper()}", 6, "did you mean `toUpper`"),
        ("${a:replace('x' 'y')}", 16, "expected `,`"),
        ("${count}", 2, "${'count'}"),
        ("${a:substring()}", 4, "substring(start, [end])"),
    ] {
        let error = Template::compile(text, &Parameters::default()).unwrap_err();
        assert!(error.offset == offset && error.message.contains(part), "{text}: {error}");
    }
}
