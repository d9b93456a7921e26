//! The reference pages are current, and their examples true.

use flumen_expression::{
    Expression, Parameters, Scope, call_reference_markdown, reference_examples, reference_markdown,
};

#[test]
fn the_pages_are_current() {
    for (name, page) in [("expressions.md", reference_markdown()), ("call-expressions.md", call_reference_markdown())] {
        let path = format!("{}/../../docs/{name}", env!("CARGO_MANIFEST_DIR"));
        if std::env::var_os("FLUMEN_BLESS").is_some() {
            std::fs::write(&path, &page).unwrap();
        }
        assert!(std::fs::read_to_string(&path).unwrap() == page, "docs/{name} is stale; FLUMEN_BLESS=1 rewrites it");
    }
}

#[test]
fn the_examples_give_what_the_pages_say() {
    let page = reference_markdown();
    let table = page.split("### The examples' FlowFile").nth(1).unwrap().split("\n## ").next().unwrap();
    let cells: Vec<&str> = table.split('`').skip(1).step_by(2).collect();
    let attributes: Vec<_> = cells.chunks(2).map(|pair| (pair[0], pair[1])).collect();
    let batch = crate::batch(&[&attributes]);
    let scope = Scope::new(&batch).with_contents([batch.values("order").get(0).unwrap().as_bytes()]);
    for (text, expected) in reference_examples() {
        let result = match text.starts_with("${") {
            true => crate::evaluate(text, &attributes).unwrap(),
            false => {
                Expression::compile(text, &Parameters::default()).unwrap().evaluate(&scope, 0).unwrap().to_string()
            }
        };
        assert_eq!(result, expected, "{text}");
    }
}
