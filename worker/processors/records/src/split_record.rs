//! SplitRecord.

use flumen_model::FlowFile;
use flumen_processor::*;

use crate::fragments::{self, Fragments};
use crate::{RecordReader, RecordWriter};

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "SplitRecord",
    summary: "Cuts a FlowFile's records into FlowFiles of a given number of records.",
    details: "\
Records are streamed, and all are checked before the first split is made, so a FlowFile with a bad record gives no \
splits. With one record per split, JSON is written as a bare object, not as an array.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: fragments::WRITES,
    build: |setup| Some(Processor::expander(setup.properties::<Settings>()?)),
};

relationships! {
    SPLITS = "splits": "The splits.";
    ORIGINAL = "original": "The FlowFile that was split.";
    FAILURE = "failure": "FlowFiles with a record that could not be read or written.";
}

properties! {
    struct Settings {
        /// The service that reads the content.
        "Record Reader" reader: Service<RecordReader>,
        /// The service that writes the splits.
        "Record Writer" writer: Service<RecordWriter>,
        /// The records in each split but the last, which has the rest.
        "Records Per Split" size: Computed<Size>,
    }
}

#[derive(Clone)]
struct Size(u64);

impl FromText for Size {
    fn from_text(text: &str) -> Result<Self, String> {
        let size = text.trim().parse().ok().filter(|size| *size > 0);
        size.map(Self).ok_or_else(|| format!("`{text}` is not a number of records, 1 or more"))
    }
}

impl Expander for Settings {
    fn expand(&self, input: FlowFile<'_>, out: &mut Verdicts, cx: &Context) -> Result<Relationship, Error> {
        let (Size(size), records) = (self.size.evaluate(input)?, self.reader.open(input, cx)?);
        let sets = self.writer.prepare(input, &*records, cx)?;
        let mut fragments = Fragments::start(input, sets.rehearse(&*records)?.div_ceil(size), &sets, out, cx);
        let mut open = None;
        records.each(&mut |record, arena| {
            open.get_or_insert_with(|| sets.start(size == 1)).write(record, arena)?;
            open.take_if(|set| set.count() == size).map_or(Ok(()), |set| fragments.push(set, SPLITS, out).map(drop))
        })?;
        if let Some(set) = open {
            fragments.push(set, SPLITS, out)?;
        }
        Ok(ORIGINAL)
    }
}
