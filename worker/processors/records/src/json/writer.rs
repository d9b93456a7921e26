//! JsonRecordSetWriter.

use bumpalo::Bump;
use flumen_model::FlowFile;
use flumen_processor::*;

use super::print::Printer;
use crate::{Encoder, Format, Layout, Need, Record, RecordWriter, Schema, Shape};

pub static SERVICE: ServiceDescriptor = ServiceDescriptor {
    name: "JsonRecordSetWriter",
    summary: "Writes records as a JSON array, or as JSON Lines.",
    details: "\
The output is UTF-8. No number is rounded, but spare zeros go: `10.50` is written as `10.5`. JSON Lines have no line \
end after the last record.

Unlike NiFi's, this writer does not compress and has no `Date Format`, `Time Format`, `Timestamp Format` or `Allow \
Scientific Notation`, and it writes a whole number in a `double` field without `.0`.",
    properties: RecordWriter::specs::<Settings>,
    dynamic: None,
    build: |setup| {
        let settings = setup.properties::<Settings>();
        if settings.as_ref().is_some_and(|settings| settings.is_pretty && settings.grouping == Grouping::Lines) {
            return setup.invalid("Pretty Print JSON", "must be `false` for one line per object");
        }
        RecordWriter::service(setup, settings)
    },
};

choices! {
    enum Suppress {
        /// Writes null and missing fields as `null`.
        Never = "never-suppress" | "Never Suppress",
        /// Leaves out both.
        Always = "always-suppress" | "Always Suppress",
        /// Leaves out only fields that the record does not have.
        Missing = "suppress-missing" | "Suppress Missing Values",
    }
}

choices! {
    enum Grouping {
        /// One array of all records.
        Array = "output-array" | "Array",
        /// JSON Lines.
        Lines = "output-oneline" | "One Line Per Object",
    }
}

choices! {
    enum Serialized {
        /// Each keeps its own fields and their order, which saves a pass over the content.
        Enabled = "ENABLED",
        /// Each gets the fields of all.
        Disabled = "DISABLED",
    }
}

properties! {
    struct Settings {
        /// Whether to indent, with a line for each field.
        "Pretty Print JSON" is_pretty: bool = "false",
        /// Which fields without a value are left out.
        "Suppress Null Values" suppress: Suppress = "never-suppress",
        /// How the records are put together.
        "Output Grouping" grouping: Grouping = "output-array",
        /// How to write unchanged records that were read from JSON, when there is no explicit schema.
        "Serialized JSON Input Handling" serialized: Serialized = "ENABLED",
    }
}

impl Format for Settings {
    fn mime_type(&self) -> &'static str {
        "application/json"
    }

    fn need(&self, shape: Shape) -> Need {
        match shape {
            Shape::Regular => Need::Nothing,
            Shape::Json if self.serialized == Serialized::Enabled => Need::Nothing,
            _ => Need::Names,
        }
    }

    fn layout(&self, _: FlowFile<'_>, _: Option<&Schema>, shape: Shape) -> Result<Box<dyn Layout>, Error> {
        let printer = Printer {
            is_pretty: self.is_pretty,
            skips_absent: self.suppress != Suppress::Never,
            skips_null: self.suppress == Suppress::Always,
            escapes_pairs: shape != Shape::Json,
        };
        Ok(Box::new(JsonSet { printer, is_array: self.grouping == Grouping::Array, is_empty: true }))
    }
}

struct JsonSet {
    printer: Printer,
    is_array: bool,
    is_empty: bool,
}

impl Layout for JsonSet {
    fn start(&self, is_single: bool, out: &mut Vec<u8>) -> Box<dyn Encoder + '_> {
        let is_array = self.is_array && !is_single;
        out.extend(is_array.then_some(b'['));
        Box::new(Self { is_array, ..*self })
    }
}

impl Encoder for JsonSet {
    fn write(&mut self, record: Record<'_>, _: &Bump, out: &mut Vec<u8>) -> Result<(), Error> {
        if self.is_array {
            self.printer.before_element(self.is_empty, out);
        } else if !self.is_empty {
            out.push(b'\n');
        }
        self.is_empty = false;
        self.printer.record(record, 0, out);
        Ok(())
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<(), Error> {
        if self.is_array {
            self.printer.end_array(out);
        }
        Ok(())
    }
}
