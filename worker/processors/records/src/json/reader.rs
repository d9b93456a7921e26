//! JsonTreeReader.

use std::sync::Arc;

use bumpalo::Bump;
use bumpalo::collections::CollectIn;
use flumen_expression::json::{self, Document, Node};
use flumen_model::FlowFile;
use flumen_processor::*;

use crate::reader::at;
use crate::schema::access::{self, SchemaSource};
use crate::window::Window;
use crate::{Member, Reader, Record, RecordReader, Records, Schema, Shape, Value, Visit, schema};

pub static SERVICE: ServiceDescriptor = ServiceDescriptor {
    name: "JsonTreeReader",
    summary: "Reads records from a JSON array of objects, a single object or JSON Lines.",
    details: "\
The content is UTF-8, or UTF-16 with a byte-order mark, and is streamed. A record can be up to 128 MB and 256 levels \
deep. No number loses digits. An inferred schema covers all records, with up to 10,000 fields for each kind of object.

Unlike NiFi's, this reader cannot start at a nested field (use SplitJson or EvaluateJsonPath first), allows no \
comments, and has no `Date Format`, `Time Format` or `Timestamp Format`: dates stay the text that they are.",
    properties: || [Settings::specs(), access::specs()].concat(),
    dynamic: None,
    build: |setup| {
        let Settings { strategy } = setup.properties()?;
        Some(RecordReader::service(JsonReader(SchemaSource::read(setup, strategy.value())?)))
    },
};

choices! {
    enum Strategy {
        /// The fields and types that the content has.
        Infer = "infer-schema" | "Infer Schema",
        /// The schema that `Schema Registry` has under `Schema Name`.
        Name = "schema-name" | "Use 'Schema Name' Property",
        /// The schema in `Schema Text`.
        Text = "schema-text-property" | "Use 'Schema Text' Property",
    }
}

properties! {
    struct Settings {
        /// Where the schema comes from.
        "Schema Access Strategy" strategy: Strategy = "infer-schema",
    }
}

struct JsonReader(Option<SchemaSource>);

impl Reader for JsonReader {
    fn open<'a>(&'a self, input: FlowFile<'a>, cx: &'a Context) -> Result<Box<dyn Records + 'a>, Error> {
        Ok(Box::new(JsonRecords { input, cx, schema: self.0.as_ref().map(|source| source.get(input)).transpose()? }))
    }
}

struct JsonRecords<'a> {
    input: FlowFile<'a>,
    cx: &'a Context,
    schema: Option<Arc<Schema>>,
}

/// What came last between the records.
#[derive(Clone, Copy, PartialEq)]
enum After {
    Document,
    Bracket,
    Element,
    Comma,
}

impl JsonRecords<'_> {
    fn read(&self, number: &mut u64, line: &mut usize, visit: &mut Visit<'_>) -> Result<(), Error> {
        let mut window = Window::new(self.cx.read(self.input.content()), Charset::UTF8);
        let (mut arena, mut after) = (Bump::new(), After::Document);
        loop {
            let (text, mut len) = (window.text(), 1);
            match (text.chars().next(), after) {
                (None, _) if !window.is_last() => {
                    window.grow()?;
                    continue;
                }
                (None, After::Document) => return Ok(()),
                (None, _) => return Err(Error::failed("the content ends inside the array")),
                (Some('\n'), _) => *line += 1,
                (Some(' ' | '\t' | '\r'), _) => {}
                // Files that were joined each bring their byte-order mark.
                (Some(mark @ '\u{feff}'), After::Document) => len = mark.len_utf8(),
                (Some('['), After::Document) => after = After::Bracket,
                (Some(']'), After::Bracket | After::Element) => after = After::Document,
                (Some(','), After::Element) => after = After::Comma,
                (Some(other), After::Element) => {
                    return Err(Error::failed(format!("expected `,` or `]`, not `{other}`")));
                }
                (Some('{'), _) => {
                    len = match object_len(text.as_bytes()) {
                        Some(len) => len,
                        None if window.is_last() => return Err(Error::failed("the content ends inside the record")),
                        None => {
                            window.grow()?;
                            continue;
                        }
                    };
                    let object = &text.as_bytes()[..len];
                    let document =
                        Document::parse(object).map_err(|error| Error::failed(format!("{error} of the record")))?;
                    arena.reset();
                    let record = members(document.root(), &arena);
                    match &self.schema {
                        Some(schema) => visit(schema.conform(record, &arena)?, &arena)?,
                        None => visit(record, &arena)?,
                    }
                    *number += 1;
                    *line += memchr::memchr_iter(b'\n', object).count();
                    after = if after == After::Document { after } else { After::Element };
                }
                (Some(other), _) => return Err(Error::failed(format!("expected a JSON object, not `{other}`"))),
            }
            window.consume(len);
        }
    }
}

impl Records for JsonRecords<'_> {
    fn each(&self, visit: &mut Visit<'_>) -> Result<(), Error> {
        let (mut number, mut line) = (1, 1);
        self.read(&mut number, &mut line, visit)
            .map_err(|error| at(format_args!("record {number}, line {line}"), error))
    }

    fn shape(&self) -> Shape {
        if self.schema.is_some() { Shape::Regular } else { Shape::Json }
    }

    fn schema(&self) -> Result<Arc<Schema>, Error> {
        self.schema.clone().map_or_else(|| schema::infer(self, &Schema::default()), Ok)
    }
}

/// The length of the object that `bytes` start with, if they hold its end. Only parsing it shows that it is valid.
fn object_len(bytes: &[u8]) -> Option<usize> {
    let (mut depth, mut at) = (0usize, 0);
    loop {
        match bytes.get(at)? {
            b'{' => depth += 1,
            b'}' if depth == 1 => return Some(at + 1),
            b'}' => depth -= 1,
            b'"' => loop {
                at += 1;
                match bytes.get(at)? {
                    b'\\' => at += 1,
                    b'"' => break,
                    b'\n' => return Some(at + 1),
                    _ => {}
                }
            },
            _ => {}
        }
        at += 1;
    }
}

fn text<'a>(node: Node<'a>, arena: &'a Bump) -> &'a str {
    node.plain_str().unwrap_or_else(|| arena.alloc_str(&node.text()))
}

fn members<'a>(object: Node<'a>, arena: &'a Bump) -> Record<'a> {
    let member = |(name, node)| Member { name: text(name, arena), value: value(node, arena) };
    object.members().map(member).collect_in::<bumpalo::collections::Vec<_>>(arena).into_bump_slice()
}

fn value<'a>(node: Node<'a>, arena: &'a Bump) -> Value<'a> {
    match node.kind() {
        json::Kind::Null => Value::Null,
        json::Kind::Boolean => Value::Boolean(node.raw() == "true"),
        json::Kind::Number if node.raw().contains(['e', 'E']) => Value::Number(text(node, arena)),
        json::Kind::Number => Value::Number(node.raw()),
        json::Kind::String => Value::Text(text(node, arena)),
        json::Kind::Object => Value::Record(members(node, arena)),
        json::Kind::Array => {
            let values = node.elements().map(|element| value(element, arena));
            Value::Array(values.collect_in::<bumpalo::collections::Vec<_>>(arena).into_bump_slice())
        }
    }
}
