//! UpdateRecord.

use std::cell::RefCell;
use std::sync::Arc;

use bumpalo::Bump;
use flumen_expression::{Bound, Scope, Template};
use flumen_model::Batch;
use flumen_processor::*;

use crate::convert_record::{COUNT, MIME_TYPE, rewrite};
use crate::path::{self, RecordPath, Spot};
use crate::{RecordReader, RecordWriter, Records, Schema, Shape, Value, Visit, schema};

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "UpdateRecord",
    summary: "Sets fields of each record, from expressions or from other fields.",
    details: "\
The dynamic properties apply in order, and each sees the changes of those before it. A field that is missing is added, \
provided that the record which would hold it exists. [RecordPath](../record-path.md) describes the paths.

A literal value can use `field.name`, `field.value`, `field.type` and `record.index`, which counts from 1. It is text, \
unless it replaces a number or a boolean and reads as one. `field.type` describes the value, not the schema: `STRING`, \
`LONG`, `DOUBLE`, `BOOLEAN`, `ARRAY` or `RECORD`, and nothing for null. A RecordPath value that is relative starts at \
the field that it replaces; it is null if it selects nothing, and an array if it selects several values.

Records are streamed. A writer without a schema of its own gets one that is inferred from the updated records, which \
takes a second pass.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: Some("A RecordPath to the fields to set, and their new value."),
    relationships: RELATIONSHIPS,
    writes: &[COUNT, MIME_TYPE],
    build,
};

relationships! {
    SUCCESS = "success": "The updated FlowFiles.";
    FAILURE = "failure": "FlowFiles with a record that could not be read, updated or written.";
}

choices! {
    enum Strategy {
        /// Text, with expressions.
        Literal = "literal-value" | "Literal Value",
        /// A RecordPath.
        Path = "record-path-value" | "Record Path Value",
    }
}

properties! {
    struct Settings {
        /// The service that reads the content.
        "Record Reader" reader: Service<RecordReader>,
        /// The service that writes the new content.
        "Record Writer" writer: Service<RecordWriter>,
        /// What the values of the dynamic properties are.
        "Replacement Value Strategy" strategy: Strategy = "literal-value",
    }
}

enum Source<L, P> {
    Literal(L),
    Path(P),
}

struct UpdateRecord {
    settings: Settings,
    updates: Vec<(RecordPath, Source<Template, Computed<RecordPath>>)>,
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let settings = setup.properties::<Settings>();
    let mut targets = Vec::new();
    for name in setup.dynamic_names() {
        match RecordPath::from_text(name) {
            Ok(path) if path.is_place() => targets.push(path),
            Ok(_) => {
                setup.report(Place::Dynamic(name.to_owned()), format!("`{name}` must select fields, like `/name`"))
            }
            Err(message) => setup.report(Place::Dynamic(name.to_owned()), message),
        }
    }
    let settings = settings?;
    let sources: Vec<_> = match settings.strategy {
        Strategy::Literal => setup.dynamic()?.into_iter().map(|(_, value)| Source::Literal(value)).collect(),
        Strategy::Path => setup.dynamic()?.into_iter().map(|(_, value)| Source::Path(value)).collect(),
    };
    if sources.is_empty() {
        setup.report(Place::Component, "add a dynamic property for each field to set, such as `/name`");
        return None;
    }
    let is_whole = targets.len() == sources.len();
    is_whole
        .then(|| Processor::transform(UpdateRecord { settings, updates: targets.into_iter().zip(sources).collect() }))
}

impl Transform for UpdateRecord {
    fn transform(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let scope = Scope::new(input).with_locals(["field.name", "field.value", "field.type", "record.index"]);
        let sources: Vec<_> = (self.updates.iter())
            .map(|(_, source)| match source {
                Source::Literal(template) => Source::Literal(RefCell::new(template.bind(&scope))),
                Source::Path(path) => Source::Path(path),
            })
            .collect();
        out.each(|input, out| {
            let mut updates = Vec::new();
            for ((target, _), source) in self.updates.iter().zip(&sources) {
                updates.push(match source {
                    Source::Literal(bound) => (target, Source::Literal(bound)),
                    Source::Path(path) => (target, Source::Path(path.evaluate(input)?)),
                });
            }
            let records = Updated { inner: &*self.settings.reader.open(input, cx)?, updates, row: input.row };
            rewrite(input, &records, &self.settings.writer, out, cx).map(|_| SUCCESS)
        })
    }

    fn reads_content(&self) -> bool {
        true
    }
}

type Update<'r, 's> = (&'r RecordPath, Source<&'r RefCell<Bound<'s>>, RecordPath>);

struct Updated<'r, 's> {
    inner: &'r dyn Records,
    updates: Vec<Update<'r, 's>>,
    row: usize,
}

impl Updated<'_, '_> {
    fn literal<'a>(
        &self,
        bound: &mut Bound<'_>,
        spot: Spot<'a>,
        index: u64,
        arena: &'a Bump,
    ) -> Result<Value<'a>, Error> {
        let kind = match spot.value {
            Value::Absent | Value::Null => None,
            Value::Boolean(_) => Some("BOOLEAN"),
            Value::Number(text) if text.contains(['.', 'e', 'E']) => Some("DOUBLE"),
            Value::Number(_) => Some("LONG"),
            Value::Text(_) => Some("STRING"),
            Value::Array(_) => Some("ARRAY"),
            Value::Record(_) => Some("RECORD"),
        };
        let mut digits = itoa::Buffer::new();
        let locals = [Some(spot.name), spot.value.text(arena), kind, Some(digits.format(index))];
        let text = &*arena.alloc_str(bound.text_with(self.row, &locals)?);
        Ok(match (spot.value, Value::inferred(text)) {
            (Value::Boolean(_), new @ Value::Boolean(_)) | (Value::Number(_), new @ Value::Number(_)) => new,
            (Value::Number(_), _) if text.parse::<serde_json::Number>().is_ok() => Value::Number(text),
            _ => Value::Text(text),
        })
    }
}

impl Records for Updated<'_, '_> {
    fn each(&self, visit: &mut Visit<'_>) -> Result<(), Error> {
        let mut index = 0;
        self.inner.each(&mut |record, arena| {
            index += 1;
            let mut record = record;
            for (target, source) in &self.updates {
                let mut spots = target.select(Spot::root(record), arena)?;
                for spot in &mut spots {
                    spot.value = match source {
                        Source::Literal(bound) => self.literal(&mut bound.borrow_mut(), *spot, index, arena)?,
                        Source::Path(path) => path.value(*spot, arena)?,
                    };
                }
                record = path::replace(record, &spots, arena)?;
            }
            visit(record, arena)
        })
    }

    fn shape(&self) -> Shape {
        Shape::Irregular
    }

    fn schema(&self) -> Result<Arc<Schema>, Error> {
        let inferred = schema::infer(self, &Schema::default())?;
        // Without records, a header can still name the columns.
        if inferred.fields().is_empty() { self.inner.names() } else { Ok(inferred) }
    }
}
