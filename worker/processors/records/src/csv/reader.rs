//! CSVReader.

use std::collections::HashSet;
use std::sync::Arc;

use flumen_model::FlowFile;
use flumen_processor::*;

use super::dialect::{Dialect, DialectSettings};
use super::rows::Splitter;
use crate::reader::at;
use crate::schema::access::{self, SchemaSource};
use crate::schema::{self, Type};
use crate::window::Window;
use crate::{Member, Reader, RecordReader, Records, Schema, Shape, Value, Visit};

pub static SERVICE: ServiceDescriptor = ServiceDescriptor {
    name: "CSVReader",
    summary: "Reads records from text with separated values.",
    details: "\
The content is streamed; a row can have 10,000 values and 128 MB. Lines end in LF, CRLF or CR, and a byte-order mark \
or a first line such as `sep=;` is obeyed. Rows that are empty, or have only separators, are skipped. An empty value \
is null, as are those that a short row lacks. A first column without a name is called `column_1`. Unless `Value \
Separator` is set, a first row that is separated by `;`, tabs or `|` sets it.

These send the FlowFile to `failure`, with the line: a row with too many values, a quote that is left open, two \
columns of one name, a value in a later column without a name, a header with none of the schema's fields, and a first \
row that leaves the separator in doubt.

Inference types each value by itself. `true` and `false` are booleans. Whole numbers of 64 bits and decimals of up to \
18 digits are numbers. All else stays text, such as `007`, `+1`, `1e3`, `1,5`, `TRUE` and a number of 20 digits. Give a \
schema if a column must have one type throughout.

Differences from NiFi:

- There is no escape character by default, so `C:\\temp\\new` stays as it is.
- Spaces inside quotes are kept.
- A header's names match the schema's in any letter case.
- There is no `Date Format`, `Time Format`, `Timestamp Format`, `CSV Parser`, `Trim Double Quote` or `Allow Duplicate \
Header Names`, and no format for MySQL or Informix.",
    properties: || [Settings::specs(), access::specs(), DialectSettings::specs()].concat(),
    dynamic: None,
    build: |setup| {
        let (settings, dialect) = (setup.properties::<Settings>(), setup.properties());
        let settings = settings?;
        let source = SchemaSource::read(setup, settings.strategy.value())?;
        let knows_separator = setup.is_set("Value Separator");
        Some(RecordReader::service(CsvReader { settings, dialect: dialect?, source, knows_separator }))
    },
};

choices! {
    enum Strategy {
        /// Names from the header, and types from the values.
        Infer = "infer-schema" | "Infer Schema",
        /// Names from the header; every value is text.
        Header = "csv-header-derived" | "Use String Fields From Header",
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
        /// With an explicit schema, whether the first row names the columns. If unset, it does when it has only names
        /// of the schema's fields. Without one, it always does.
        "Treat First Line as Header" has_header: Option<bool>,
        /// With an explicit schema, whether to skip the header and take the columns in the schema's order.
        "Ignore CSV Header Column Names" ignores_names: bool = "false",
        /// Whether to drop spaces around values.
        "Trim Fields" trims: bool = "true",
    }
}

struct CsvReader {
    settings: Settings,
    dialect: DialectSettings,
    source: Option<SchemaSource>,
    knows_separator: bool,
}

impl Reader for CsvReader {
    fn open<'a>(&'a self, input: FlowFile<'a>, cx: &'a Context) -> Result<Box<dyn Records + 'a>, Error> {
        let schema = self.source.as_ref().map(|source| source.get(input)).transpose()?;
        Ok(Box::new(CsvRecords { reader: self, dialect: self.dialect.evaluate(input)?, schema, input, cx }))
    }
}

struct CsvRecords<'a> {
    reader: &'a CsvReader,
    dialect: Dialect,
    schema: Option<Arc<Schema>>,
    input: FlowFile<'a>,
    cx: &'a Context,
}

#[derive(Default)]
struct Columns {
    names: Vec<String>,
    /// Includes the nameless columns that spreadsheets leave at the end.
    width: usize,
    /// Columns amid the named ones that have no name, and so must have no values.
    gaps: Vec<usize>,
    is_header: bool,
}

impl CsvRecords<'_> {
    /// The content from its first row on.
    fn start(&self) -> Result<(Splitter, Window<'_>), Error> {
        let mut dialect = self.dialect.clone();
        let mut window = Window::new(self.cx.read(self.input.content()), dialect.charset);
        window.grow()?;
        if let [b's', b'e', b'p', b'=', separator @ (b',' | b';' | b'|' | b'\t'), b'\r' | b'\n', ..] =
            window.text().as_bytes()
        {
            dialect.separator = char::from(*separator).into();
            window.consume("sep=;".len());
        } else if !self.reader.knows_separator && self.schema.as_ref().is_none_or(|schema| schema.fields().len() > 1) {
            dialect.separator = self.find_separator(&window)?;
        }
        Ok((Splitter::new(dialect, self.reader.settings.trims), window))
    }

    /// The usual separator, unless the first row clearly has another.
    fn find_separator(&self, window: &Window<'_>) -> Result<String, Error> {
        let width = |separator: &str| {
            let dialect = Dialect { separator: separator.to_owned(), ..self.dialect.clone() };
            Splitter::new(dialect, self.reader.settings.trims).first_width(window).unwrap_or(0)
        };
        let usual = &*self.dialect.separator;
        let usual_width = width(usual);
        if self.schema.as_ref().is_some_and(|schema| schema.fields().len() == usual_width) {
            return Ok(usual.to_owned());
        }
        let is_rival = |other: &&str| {
            let occurs = memchr::memchr(other.as_bytes()[0], window.text().as_bytes()).is_some();
            *other != usual && occurs && width(other) >= usual_width.max(2)
        };
        let mut rivals = [";", "\t", "|"].into_iter().filter(is_rival);
        match (rivals.next(), rivals.next().or((usual_width > 1).then_some(usual))) {
            (None, _) => Ok(usual.to_owned()),
            (Some(only), None) => Ok(only.to_owned()),
            (Some(one), Some(other)) => Err(Error::failed(format!(
                "the values could be separated by `{}` or by `{}`; set `Value Separator`",
                one.escape_debug(),
                other.escape_debug()
            ))),
        }
    }

    fn columns(&self, first: &[&str]) -> Result<Columns, Error> {
        let named = &first[..first.iter().rposition(|name| !name.is_empty()).map_or(0, |last| last + 1)];
        let mut names: Vec<String> = (named.iter().zip(1..))
            .map(|(name, number)| if name.is_empty() { format!("column_{number}") } else { (*name).to_owned() })
            .collect();
        if let Some(schema) = &self.schema {
            let fields = schema.fields();
            let find = |name: &str| {
                schema
                    .position(name, 0)
                    .or_else(|| fields.iter().position(|field| field.name.eq_ignore_ascii_case(name)))
            };
            let known = names.iter().filter(|name| find(name).is_some()).count();
            let is_header = self.reader.settings.has_header.unwrap_or(known > 0 && known == names.len());
            if !is_header || self.reader.settings.ignores_names {
                let names = fields.iter().map(|field| field.name.clone()).collect();
                return Ok(Columns { names, width: fields.len(), gaps: Vec::new(), is_header });
            }
            if known == 0 {
                return Err(Error::failed(
                    "the header names none of the schema's fields; remove a title line, or set `Ignore CSV Header Column Names`",
                ));
            }
            for name in &mut names {
                find(name).into_iter().for_each(|position| name.clone_from(&fields[position].name));
            }
        }
        let mut seen = HashSet::new();
        if let Some(name) = names.iter().find(|name| !seen.insert(*name)) {
            return Err(Error::failed(format!("the header has two columns `{name}`")));
        }
        let gaps = (1..named.len()).filter(|&index| self.schema.is_none() && named[index].is_empty()).collect();
        Ok(Columns { names, width: first.len(), gaps, is_header: true })
    }

    /// Goes through the records, or without a visitor only reads the header.
    fn read(&self, line: &mut u64, mut visit: Option<&mut Visit<'_>>) -> Result<Columns, Error> {
        let (splitter, mut window) = self.start()?;
        let (infers, null) = (self.reader.settings.strategy == Strategy::Infer, self.dialect.null.as_deref());
        let mut found: Option<Columns> = None;
        splitter.each(&mut window, line, &mut |values, arena| {
            let columns = match &mut found {
                Some(columns) => columns,
                empty => match empty.insert(self.columns(values)?) {
                    Columns { is_header: true, .. } => return Ok(visit.is_some()),
                    columns => columns,
                },
            };
            let Some(visit) = &mut visit else { return Ok(false) };
            if values.len() > columns.names.len() || !columns.gaps.is_empty() {
                columns.check(values)?;
            }
            let record = &*arena.alloc_slice_fill_with(columns.names.len(), |index| Member {
                name: &columns.names[index],
                value: match values.get(index).copied() {
                    None => Value::Absent,
                    Some(text) if text.is_empty() || Some(text) == null => Value::Null,
                    Some(text) if infers => Value::inferred(text),
                    Some(text) => Value::Text(text),
                },
            });
            match &self.schema {
                Some(schema) => visit(schema.conform(record, arena)?, arena)?,
                None => visit(record, arena)?,
            }
            Ok(true)
        })?;
        Ok(found.unwrap_or_default())
    }

    fn run(&self, visit: Option<&mut Visit<'_>>) -> Result<Columns, Error> {
        let mut line = 1;
        self.read(&mut line, visit).map_err(|error| at(format_args!("line {line}"), error))
    }
}

impl Columns {
    fn check(&self, values: &[&str]) -> Result<(), Error> {
        if let Some(gap) = self.gaps.iter().find(|gap| values.get(**gap).is_some_and(|value| !value.is_empty())) {
            let number = gap + 1;
            return Err(Error::failed(format!(
                "column {number} has a value but no name; the header must be one row that names every column"
            )));
        }
        let (found, wanted) = (values.len(), self.names.len());
        if found <= self.width && values.iter().skip(wanted).all(|value| value.is_empty()) {
            return Ok(());
        }
        let source = if self.is_header { "header" } else { "schema" };
        let hint = if self.is_header && wanted == 1 { "; if the first line is a title, remove it" } else { "" };
        Err(Error::failed(format!("the row has {found} values, but the {source} names {wanted}{hint}")))
    }
}

impl Records for CsvRecords<'_> {
    fn each(&self, visit: &mut Visit<'_>) -> Result<(), Error> {
        self.run(Some(visit)).map(drop)
    }

    fn shape(&self) -> Shape {
        Shape::Regular
    }

    fn schema(&self) -> Result<Arc<Schema>, Error> {
        let names = self.names()?;
        if self.reader.settings.strategy == Strategy::Infer { schema::infer(self, &names) } else { Ok(names) }
    }

    fn names(&self) -> Result<Arc<Schema>, Error> {
        match &self.schema {
            Some(schema) => Ok(schema.clone()),
            None => Ok(Arc::new(Schema::uniform(self.run(None)?.names.iter().map(String::as_str), &Type::String))),
        }
    }
}
