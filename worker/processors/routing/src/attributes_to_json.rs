//! AttributesToJSON.

use flumen_expression::JavaRegex;
use flumen_expression::json::{self, Document, Node};
use flumen_model::Batch;
use flumen_processor::*;

use crate::export::{self, CORE, Destination};

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "AttributesToJSON",
    summary: "Writes attributes as a JSON object, into an attribute or as the content.",
    details: "Listed attributes come in the order of the list, and others by name with `uuid` last. NiFi's order is arbitrary.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[
        ("JSONAttributes", "The object, when the destination is an attribute."),
        ("mime.type", "`application/json`, when the destination is the content."),
    ],
    build: |setup| Some(Processor::transform(setup.properties::<Settings>()?)),
};

relationships! {
    SUCCESS = "success": "FlowFiles with their object.";
    FAILURE = "failure": "FlowFiles with a value that is to be nested, and only looks like JSON.";
}

choices! {
    enum Handling {
        /// It is a string like any other.
        Escaped = "ESCAPED" | "Escaped",
        /// It becomes an object or array.
        Nested = "NESTED" | "Nested",
    }
}

properties! {
    struct Settings {
        /// The names to write, separated by commas. Without this and the regex, all are written.
        "Attributes List" list: Option<String>,
        /// Also writes the attributes whose whole name matches.
        "Attributes Regular Expression" regex: Option<Computed<JavaRegex>>,
        /// Where the object goes.
        "Destination" destination: Destination = "flowfile-attribute",
        /// Whether all attributes include `path`, `absolute.path`, `filename`, `uuid`, `priority`, `mime.type`,
        /// `discard.reason` and `alternate.identifier`.
        "Include Core Attributes" core: bool = "true",
        /// Whether a listed attribute that is absent is null rather than empty.
        "Null Value" null: bool = "false",
        /// What becomes of a value in braces or square brackets.
        "JSON Handling Strategy" handling: Handling = "Escaped",
        /// Whether the content is indented.
        "Pretty Print" pretty: bool = "false",
    }
}

impl Settings {
    fn write_value(&self, name: &str, value: &str, object: &mut String) -> Result<(), Error> {
        match value.trim().as_bytes() {
            nested @ ([b'{', .., b'}'] | [b'[', .., b']']) if self.handling == Handling::Nested => {
                let document =
                    Document::parse(nested).map_err(|error| Error::failed(format!("`{name}` is {error}")))?;
                document.root().write_json(object);
            }
            _ => json::write_string(value, object),
        }
        Ok(())
    }
}

/// Lays JSON out as NiFi does: a line for each key, and arrays on the line where they start.
fn write_pretty(node: Node<'_>, depth: usize, out: &mut String) {
    let new_line =
        |depth: usize, out: &mut String| out.extend(["\n"].into_iter().chain(std::iter::repeat_n("  ", depth)));
    match node.kind() {
        json::Kind::Object if node.members().next().is_none() => out.push_str("{ }"),
        json::Kind::Object => {
            for (index, (key, value)) in node.members().enumerate() {
                out.push(if index == 0 { '{' } else { ',' });
                new_line(depth + 1, out);
                key.write_json(out);
                out.push_str(" : ");
                write_pretty(value, depth + 1, out);
            }
            new_line(depth, out);
            out.push('}');
        }
        json::Kind::Array => {
            out.push('[');
            for (index, element) in node.elements().enumerate() {
                out.push_str(if index == 0 { " " } else { ", " });
                write_pretty(element, depth, out);
            }
            out.push_str(" ]");
        }
        _ => node.write_json(out),
    }
}

impl Transform for Settings {
    fn transform(&self, input: &Batch, out: &mut Verdicts, _: &Context) -> Result<(), Error> {
        let names = self.list.iter().flat_map(|list| list.split(',')).map(str::trim).filter(|name| !name.is_empty());
        let listed: Vec<_> = names.map(str::to_owned).collect();
        let regex = self.regex.as_ref().map(Computed::evaluate_alone).transpose()?;
        let mut fields = export::choose(input, &listed, regex.as_ref())?;
        if listed.is_empty() && regex.is_none() && !self.core {
            fields.retain(|name, _| !CORE.contains(&name.as_str()));
        }
        if self.destination == Destination::Content {
            out.label(SUCCESS, "mime.type", "application/json");
        }
        let (mut object, mut pretty) = (String::new(), String::new());
        out.each(|flowfile, out| {
            object.clear();
            object.push('{');
            for (name, field) in &fields {
                let value = field.values.get(flowfile.row);
                if value.is_some() || field.is_listed {
                    object.push_str(if object.len() > 1 { "," } else { "" });
                    json::write_string(name, &mut object);
                    object.push(':');
                    match value {
                        Some(value) => self.write_value(name, value, &mut object)?,
                        None => object.push_str(if self.null { "null" } else { "\"\"" }),
                    }
                }
            }
            object.push('}');
            match self.destination {
                Destination::Attribute => out.set(flowfile.row, "JSONAttributes", &object),
                Destination::Content if !self.pretty => out.set_bytes(flowfile.row, object.as_bytes())?,
                Destination::Content => {
                    pretty.clear();
                    write_pretty(Document::parse(object.as_bytes()).map_err(Error::failed)?.root(), 0, &mut pretty);
                    out.set_bytes(flowfile.row, pretty.as_bytes())?;
                }
            }
            Ok(SUCCESS)
        })
    }
}
