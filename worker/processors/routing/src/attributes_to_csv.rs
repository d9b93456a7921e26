//! AttributesToCSV.

use flumen_expression::{JavaRegex, Scope};
use flumen_model::Batch;
use flumen_processor::*;
use indexmap::IndexMap;

use crate::export::{self, CORE, Destination, Field};

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "AttributesToCSV",
    summary: "Writes attributes as a line of CSV, into an attribute or as the content.",
    details: "\
Listed attributes come first, in the order of the list; then the others by name; then the core attributes. Only listed \
ones keep their place when they are absent, so list the columns of a file that has many lines.

Unlike NiFi, it keeps a spreadsheet from running a value as a formula, unless `Escape Formulas` is false.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[
        ("CSVData", "The values, when the destination is an attribute."),
        ("CSVSchema", "The names, when the destination is an attribute and they are asked for."),
        ("mime.type", "`text/csv`, when the destination is the content."),
    ],
    build: |setup| Some(Processor::transform(setup.properties::<Settings>()?)),
};

relationships! {
    SUCCESS = "success": "FlowFiles with their line.";
    FAILURE = "failure": "FlowFiles for which the list or the regex cannot be worked out.";
}

properties! {
    struct Settings {
        /// The names to write, separated by commas, with double quotes around one that holds a comma. Without this
        /// and the regex, all are written.
        "Attribute List" list: Option<Computed<Names>>,
        /// Also writes the attributes whose whole name matches.
        "Attributes Regular Expression" regex: Option<Computed<JavaRegex>>,
        /// Where the line goes.
        "Destination" destination: Destination = "flowfile-attribute",
        /// Whether to add `path`, `absolute.path`, `filename`, `uuid`, `priority`, `mime.type`, `discard.reason` and
        /// `alternate.identifier`. If not, they are written only when listed.
        "Include Core Attributes" core: bool = "true",
        /// Whether a listed or core attribute that is absent or empty is written as `null`.
        "Null Value" null: bool = "false",
        /// Whether to write the names too: as a first line of the content, or into `CSVSchema`.
        "Include Schema" schema: bool = "false",
        /// Whether to put `'` before a value that starts with `=`, or that starts with `+`, `-` or `@` and has a letter
        /// and one of `(`, `|` and `!`.
        "Escape Formulas" escape_formulas: bool = "true",
    }
}

#[derive(Clone)]
struct Names(Vec<String>);

impl FromText for Names {
    fn from_text(text: &str) -> Result<Self, String> {
        let mut is_quoted = false;
        let separates = |character| {
            is_quoted ^= character == '"';
            character == ',' && !is_quoted
        };
        let unquote = |name: &str| match name.strip_prefix('"').and_then(|name| name.strip_suffix('"')) {
            Some(inside) => inside.replace("\"\"", "\""),
            None => name.to_owned(),
        };
        Ok(Self(text.split(separates).map(str::trim).filter(|name| !name.is_empty()).map(unquote).collect()))
    }
}

fn is_formula(value: &str) -> bool {
    let value = value.trim_start();
    let can_call = || value.contains(['(', '|', '!']) && value.contains(char::is_alphabetic);
    value.len() > 1 && value.starts_with('=') || value.starts_with(['+', '-', '@']) && can_call()
}

impl Settings {
    fn fields<'a>(
        &self,
        input: &'a Batch,
        listed: &[String],
        regex: Option<&JavaRegex>,
    ) -> Result<IndexMap<String, Field<'a>>, Error> {
        let mut fields = export::choose(input, listed, regex)?;
        fields.retain(|name, field| field.is_listed || !CORE.contains(&name.as_str()));
        for name in CORE.into_iter().filter(|_| self.core) {
            fields.entry(name.to_owned()).or_insert(Field { values: input.values(name), is_listed: false });
        }
        Ok(fields)
    }

    fn write_line<'v>(&self, values: impl Iterator<Item = &'v str>, line: &mut String) {
        for (index, value) in values.enumerate() {
            let guard = if self.escape_formulas && is_formula(value) { "'" } else { "" };
            line.push_str(if index > 0 { "," } else { "" });
            if value.contains([',', '"', '\r', '\n']) {
                line.extend(["\"", guard, &value.replace('"', "\"\""), "\""]);
            } else {
                line.extend([guard, value]);
            }
        }
    }
}

impl Transform for Settings {
    fn transform(&self, input: &Batch, out: &mut Verdicts, _: &Context) -> Result<(), Error> {
        let scope = Scope::new(input);
        let mut list = self.list.as_ref().map(|list| list.bind(&scope));
        let mut regex = self.regex.as_ref().map(|regex| regex.bind(&scope));
        let varies = self.list.as_ref().is_some_and(|list| list.as_constant().is_none())
            || self.regex.as_ref().is_some_and(|regex| regex.as_constant().is_none());
        if self.destination == Destination::Content {
            out.label(SUCCESS, "mime.type", "text/csv");
        }
        let (mut fields, mut text) = (IndexMap::new(), String::new());
        out.each(|flowfile, out| {
            let row = flowfile.row;
            if varies || fields.is_empty() {
                let listed = list.as_mut().map(|list| list.get(row)).transpose()?.map_or(&[][..], |names| &names.0);
                fields = self.fields(input, listed, regex.as_mut().map(|regex| regex.get(row)).transpose()?)?;
            }
            let cells = fields.iter().filter_map(|(name, field)| match field.values.get(row) {
                None if !field.is_listed => None,
                None | Some("") if self.null && (field.is_listed || CORE.contains(&name.as_str())) => {
                    Some((name, "null"))
                }
                value => Some((name, value.unwrap_or_default())),
            });
            text.clear();
            if self.schema {
                self.write_line(cells.clone().map(|(name, _)| name.as_str()), &mut text);
                if self.destination == Destination::Attribute {
                    out.set(row, "CSVSchema", &text);
                    text.clear();
                } else {
                    text.push('\n');
                }
            }
            self.write_line(cells.map(|(_, value)| value), &mut text);
            match self.destination {
                Destination::Attribute => out.set(row, "CSVData", &text),
                Destination::Content => out.set_bytes(row, text.as_bytes())?,
            }
            Ok(SUCCESS)
        })
    }
}
