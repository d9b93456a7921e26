//! CSVRecordSetWriter.

use bumpalo::Bump;
use flumen_model::FlowFile;
use flumen_processor::*;

use super::dialect::{Dialect, DialectSettings, Preset, Separator};
use crate::{Encoder, Format, Layout, Need, Record, RecordWriter, Schema, Shape, Value};

pub static SERVICE: ServiceDescriptor = ServiceDescriptor {
    name: "CSVRecordSetWriter",
    summary: "Writes records as text with separated values.",
    details: "\
Without records, the content is the header alone. Null is an empty value unless `Null String` is set, and a nested \
record or an array is written as JSON. A value that `Character Set` cannot hold sends the FlowFile to `failure`.

Differences from NiFi:

- There is no escape character by default, so a quote is doubled and a backslash stays as it is.
- Values keep their spaces, in quotes, unless `Trim Fields` is set.
- Text that a spreadsheet would run is marked as text, unless `Protect Formulas` is turned off.
- There is no `Date Format`, `Time Format`, `Timestamp Format` or `CSV Writer`, and no format for MySQL or Informix.",
    properties: || [RecordWriter::specs::<Settings>(), DialectSettings::specs()].concat(),
    dynamic: None,
    build: |setup| {
        let format = setup.properties().zip(setup.properties());
        RecordWriter::service(setup, format.map(|(settings, dialect)| CsvFormat { settings, dialect }))
    },
};

choices! {
    enum Quoting {
        /// Those that could not be read back otherwise.
        Minimal = "MINIMAL" | "Quote Minimal",
        /// All but nulls.
        All = "ALL" | "Quote All Values",
        /// All but nulls and numbers.
        NonNumeric = "NON_NUMERIC" | "Quote Non-Numeric Values",
        /// None. A value with a separator or a line end needs `Escape Character`.
        None = "NONE" | "Do Not Quote Values",
    }
}

properties! {
    struct Settings {
        /// Whether the first line names the columns.
        "Include Header Line" has_header: bool = "true",
        /// Which values are put in quotes.
        "Quote Mode" quoting: Quoting = "MINIMAL",
        /// What ends each row; `\n` and `\r` are LF and CR.
        "Record Separator" row_end: Computed<Separator> = "\\n",
        /// Whether a separator follows the last value too.
        "Include Trailing Delimiter" has_trailing_separator: bool = "false",
        /// Whether to drop spaces around values.
        "Trim Fields" trims: bool = "false",
        /// Whether to put `'` before text that starts with `=`, or that starts with `+`, `-` or `@` and has a call or a
        /// link to a program in it, such as `@SUM(A1)`. Numbers, phone numbers and handles stay as they are.
        "Protect Formulas" protects: bool = "true",
    }
}

struct CsvFormat {
    settings: Settings,
    dialect: DialectSettings,
}

impl Format for CsvFormat {
    fn mime_type(&self) -> &'static str {
        "text/csv"
    }

    fn need(&self, _: Shape) -> Need {
        Need::Names
    }

    fn layout(&self, input: FlowFile<'_>, schema: Option<&Schema>, _: Shape) -> Result<Box<dyn Layout>, Error> {
        let Settings { has_header, quoting, has_trailing_separator, trims, protects, .. } = self.settings;
        let mut dialect = self.dialect.evaluate(input)?;
        let is_custom = self.dialect.preset == Preset::Custom;
        let mut row_end = if is_custom { self.settings.row_end.evaluate(input)?.0 } else { "\r\n".to_owned() };
        let mut special = dialect.special_bytes();
        let quote = dialect.quote.filter(|_| quoting != Quoting::None);
        row_end.bytes().take(1).chain(quote).for_each(|byte| special[usize::from(byte)] = true);
        if has_trailing_separator {
            row_end.insert_str(0, &dialect.separator);
        }
        let mut header = Vec::new();
        // The mark belongs before the first row only.
        if dialect.charset == Charset::Utf16 {
            header.extend([0xfe, 0xff]);
            dialect.charset = Charset::Standard(encoding_rs::UTF_16BE);
        }
        let rows = Rows { dialect, special, quote, quoting, row_end, trims, protects, header: Vec::new() };
        if let Some(schema) = schema.filter(|schema| has_header && !schema.fields().is_empty()) {
            rows.row(schema.fields().iter().map(|field| Value::Text(&field.name)), &Bump::new(), &mut header)?;
        }
        Ok(Box::new(Rows { header, ..rows }))
    }
}

struct Rows {
    dialect: Dialect,
    special: [bool; 256],
    quote: Option<u8>,
    quoting: Quoting,
    row_end: String,
    trims: bool,
    protects: bool,
    header: Vec<u8>,
}

fn is_formula(text: &str) -> bool {
    match text.trim_ascii_start().as_bytes() {
        [b'=', _, ..] => true,
        [b'+' | b'-' | b'@', rest @ ..] => {
            rest.contains(&b'|') && rest.contains(&b'!')
                || rest.windows(2).any(|pair| pair[0].is_ascii_alphabetic() && pair[1] == b'(')
        }
        _ => false,
    }
}

impl Rows {
    fn row<'a>(
        &self,
        values: impl Iterator<Item = Value<'a>> + Clone,
        arena: &'a Bump,
        out: &mut Vec<u8>,
    ) -> Result<(), Error> {
        let start = out.len();
        // Readers skip a row that has nothing but separators.
        if values.clone().all(|value| value == Value::Text("") || value.is_null() && self.dialect.null.is_none())
            && let (Some(quote), Quoting::Minimal, _) | (Some(quote), _, true) =
                (self.quote, self.quoting, values.clone().all(Value::is_null))
        {
            out.extend([quote, quote]);
        }
        for (index, value) in values.enumerate() {
            if index > 0 {
                out.extend_from_slice(self.dialect.separator.as_bytes());
            }
            match value.text(arena) {
                Some(text) if self.protects && is_formula(text) => self.value(&format!("'{text}"), false, out)?,
                Some(text) => self.value(text, matches!(value, Value::Number(_)), out)?,
                None => out.extend_from_slice(self.dialect.null.as_deref().unwrap_or_default().as_bytes()),
            }
        }
        out.extend_from_slice(self.row_end.as_bytes());
        if self.dialect.charset != Charset::UTF8 {
            let row = out.split_off(start);
            out.extend_from_slice(&self.dialect.charset.encode(&String::from_utf8_lossy(&row))?);
        }
        Ok(())
    }

    #[inline]
    fn value(&self, text: &str, is_number: bool, out: &mut Vec<u8>) -> Result<(), Error> {
        let bytes = if self.trims { text.trim_ascii() } else { text }.as_bytes();
        let is_special = |byte: u8| self.special[usize::from(byte)];
        let has_special = bytes.iter().fold(false, |found, byte| found | is_special(*byte));
        let wants_quotes = match self.quoting {
            Quoting::All => true,
            Quoting::NonNumeric if !is_number => true,
            _ => {
                let is_comment = bytes.first().is_some_and(|first| Some(*first) == self.dialect.comment);
                has_special || is_comment || bytes.trim_ascii().len() != bytes.len()
            }
        };
        let quote = self.quote.filter(|_| wants_quotes);
        out.extend(quote);
        if has_special {
            for &byte in bytes {
                match (quote, self.dialect.escape) {
                    (Some(quote), escape) if byte == quote || Some(byte) == escape => out.push(byte),
                    (None, Some(escape)) if is_special(byte) => out.push(escape),
                    (None, None) if is_special(byte) => {
                        return Err(Error::failed(
                            "a value holds a separator or a line end; allow quotes, or set `Escape Character`",
                        ));
                    }
                    _ => {}
                }
                out.push(byte);
            }
        } else {
            out.extend_from_slice(bytes);
        }
        out.extend(quote);
        Ok(())
    }
}

impl Layout for Rows {
    fn start(&self, _: bool, out: &mut Vec<u8>) -> Box<dyn Encoder + '_> {
        out.extend_from_slice(&self.header);
        Box::new(self)
    }
}

impl Encoder for &Rows {
    fn write(&mut self, record: Record<'_>, arena: &Bump, out: &mut Vec<u8>) -> Result<(), Error> {
        self.row(record.iter().map(|member| member.value), arena, out)
    }
}
