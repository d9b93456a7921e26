//! Functions for text that holds JSON, or expressions of its own.

use std::cell::RefCell;

use super::{Arguments, Function, Parameter, Pattern, SUBJECT, any, function, pattern};
use crate::error::excerpt;
use crate::eval::{self, Datum, Node, Row, Text};
use crate::json::{self, Edit, JsonPath, Kind, Tape};
use crate::number::java_trim;
use crate::tree::Type;
use crate::{Parameters, limits, syntax};

const PATH: Parameter = pattern::<JsonPath>("path");

pub(super) const FUNCTIONS: &[Function] = &[
    function("isJson", &[SUBJECT], Type::Boolean, |args| {
        let subject = args.text();
        Node::test(move |row| {
            let text = java_trim(subject.get(row)?);
            let is_bracketed = matches!(text.as_bytes(), [b'{', .., b'}'] | [b'[', .., b']']);
            Some(is_bracketed && json::Document::parse(text.as_bytes()).is_ok())
        })
    })
    .about("Whether it is exactly one JSON object or array.")
    .example("${order:isJson()}", "true"),
    function("jsonPath", &[SUBJECT, PATH], Type::Text, |args| {
        with_document(args, |_| {
            Box::new(|path, root, row, out| {
                let mut item = row.check(path.read(root))?.unwrap_or(json::Item::Null);
                while let Ok([only]) = <[_; 1]>::try_from(item.elements()) {
                    item = only;
                }
                if item.kind() != Kind::Null {
                    item.write_text(out);
                }
                Some(())
            })
        })
    })
    .about("What a JSONPath finds. A list of one gives its element; null and a missing path give the empty text.")
    .example("${order:jsonPath('$.items[?(@.qty > 1)].sku')}", "A1"),
    function("jsonPathDelete", &[SUBJECT, PATH], Type::Text, |args| edit(args, |_| Vec::new(), |_| Edit::Delete))
        .about("The document without what the path finds.")
        .example("${order:jsonPathDelete('$.items')}", r#"{"id":7}"#),
    function("jsonPathSet", &[SUBJECT, PATH, any("value")], Type::Text, |args| {
        edit(args, |args| vec![as_json(args.node())], |values| Edit::Set(values[0]))
    })
    .about("The document with what the path finds replaced. A number or boolean keeps its type.")
    .example("${order:jsonPathSet('$.items', 0)}", r#"{"id":7,"items":0}"#),
    function("jsonPathAdd", &[SUBJECT, PATH, any("value")], Type::Text, |args| {
        edit(args, |args| vec![as_json(args.node())], |values| Edit::Add(values[0]))
    })
    .about("The document with an element added to the arrays that the path finds. Empty if it finds something else.")
    .example("${literal('[1,2]'):jsonPathAdd('$', 3)}", "[1,2,3]"),
    function("jsonPathPut", &[SUBJECT, PATH, any("key"), any("value")], Type::Text, |args| {
        edit(args, |args| vec![args.text(), as_json(Node::Text(args.text()))], |values| Edit::Put(values[0], values[1]))
    })
    .about("The document with a key set to a string in the objects that the path finds. Empty if it finds none.")
    .example("${literal('{}'):jsonPathPut('$', 'n', 1)}", r#"{"n":"1"}"#),
    function("evaluateELString", &[SUBJECT], Type::Text, reevaluate)
        .varying()
        .about("Evaluates the expressions that the text holds. They see the FlowFile and no parameters.")
        .example("${literal('$${food}'):evaluateELString()}", "pizza"),
];

impl Pattern for JsonPath {
    fn prepare(text: &str) -> Result<Self, String> {
        Self::compile(text).map_err(|error| format!("the JSONPath `{}` is not valid: {}", excerpt(text), error.message))
    }
}

type Writer<'a> = Box<dyn for<'r> Fn(&JsonPath, json::Node<'_>, &Row<'r, 'a>, &mut String) -> Option<()> + Send + 'a>;

/// Takes the subject and the path, and leaves the other arguments to what writes the result.
fn with_document<'a>(args: &mut Arguments<'a>, writer: impl FnOnce(&mut Arguments<'a>) -> Writer<'a>) -> Node<'a> {
    let (subject, path, write) = (args.text(), args.pattern::<JsonPath>(), writer(args));
    let tape = RefCell::new(Tape::default());
    Node::text(move |row| {
        let text = row.require(subject.get(row), "the JSON document")?;
        let mut tape = tape.borrow_mut();
        tape.clear();
        let root = row.check(tape.append(text)).map(|root| tape.node(root, text))?;
        row.require((root.kind() != Kind::Null).then_some(()), "the JSON document")?;
        path.with(row, "the JSONPath", |path| row.try_write(|out| write(path, root, row, out)))
    })
}

fn edit<'a>(
    args: &mut Arguments<'a>,
    values: fn(&mut Arguments<'a>) -> Vec<Text<'a>>,
    change: for<'v> fn(&[&'v str]) -> Edit<'v>,
) -> Node<'a> {
    with_document(args, |args| {
        let values = values(args);
        Box::new(move |path, root, row, out| {
            let values = row.collect(values.iter().map(|value| row.require(value.get(row), "the key").unwrap_or("")));
            row.check(change(values).apply(path, root, out))
        })
    })
}

fn as_json(value: Node<'_>) -> Text<'_> {
    let value = value.into_any();
    Text::computed(move |row| match value.get(row) {
        Some(number @ Datum::Number(value)) if value.decimal().is_finite() => number.text(row),
        other => row.keep(&Datum::to_value(other).to_string()),
    })
}

fn reevaluate<'a>(args: &mut Arguments<'a>) -> Node<'a> {
    let scope = args.scope;
    args.map(move |text, row| {
        let (calls, depth) = (&row.scratch.reevaluations, &row.scratch.reevaluation_depth);
        if calls.replace(calls.get() + 1) >= limits::REEVALUATIONS || depth.get() >= limits::REEVALUATION_DEPTH {
            return row.fail("evaluateELString calls itself too deeply or too often");
        }
        // The text may come from outside the flow, so it must not be able to read a parameter.
        let parameters = Parameters::default().undefined_as_null();
        let parsed = syntax::template::property(text, &mut syntax::Context::new(&parameters));
        let expr =
            row.check(parsed.map_err(|error| format!("{:?} is not valid: {}", excerpt(text), error.within(text))))?;
        let bound = eval::bind(&expr, scope).into_text();
        depth.set(depth.get() + 1);
        let result = bound.get(&Row::new(row.index, row.locals, row.scratch)).unwrap_or("");
        depth.set(depth.get() - 1);
        row.keep(result)
    })
}
