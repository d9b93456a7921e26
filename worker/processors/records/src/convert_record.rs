//! ConvertRecord.

use flumen_model::{Batch, FlowFile};
use flumen_processor::*;

use crate::{RecordReader, RecordWriter, Records};

pub const COUNT: (&str, &str) = ("record.count", "The number of records in the FlowFile.");
pub const MIME_TYPE: (&str, &str) = ("mime.type", "The media type of the writer's format.");

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "ConvertRecord",
    summary: "Reads records in one format and writes them in another.",
    details: "\
Records are streamed, so the content can be of any size. If one cannot be read or written, the whole FlowFile goes to \
`failure` unchanged, and `error.message` gives the place and the reason.

NiFi has no relationship `empty`, and always drops what goes there.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[COUNT, MIME_TYPE],
    build: |setup| {
        let settings = setup.properties::<Settings>()?;
        setup.set_presence(EMPTY, if settings.keep_empty { Presence::Omitted } else { Presence::Optional });
        Some(Processor::transform(settings))
    },
};

relationships! {
    SUCCESS = "success": "The converted FlowFiles.";
    FAILURE = "failure": "FlowFiles with a record that could not be read or written.";
    EMPTY = "empty": "FlowFiles without records, if those are not included. Dropped unless it is connected.";
}

properties! {
    struct Settings {
        /// The service that reads the content.
        "Record Reader" reader: Service<RecordReader>,
        /// The service that writes the new content.
        "Record Writer" writer: Service<RecordWriter>,
        /// Whether a FlowFile without records goes to `success`, or else to `empty`.
        "Include Zero Record FlowFiles" keep_empty: bool = "true",
    }
}

/// Replaces a FlowFile's content with `records`, and says how many they are.
pub fn rewrite(
    input: FlowFile<'_>,
    records: &dyn Records,
    writer: &RecordWriter,
    out: &mut Verdicts,
    cx: &Context,
) -> Result<u64, Error> {
    let sets = writer.prepare(input, records, cx)?;
    let mut set = sets.start(false);
    records.each(&mut |record, arena| set.write(record, arena))?;
    let written = set.finish()?;
    out.set_content(input.row, |content| written.append_to(content));
    out.set(input.row, COUNT.0, itoa::Buffer::new().format(written.count));
    sets.attributes.iter().for_each(|(name, value)| out.set(input.row, name, value));
    Ok(written.count)
}

impl Transform for Settings {
    fn transform(&self, _: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        out.each(|input, out| {
            let count = rewrite(input, &*self.reader.open(input, cx)?, &self.writer, out, cx)?;
            Ok(if count > 0 || self.keep_empty { SUCCESS } else { EMPTY })
        })
    }

    fn reads_content(&self) -> bool {
        true
    }
}
