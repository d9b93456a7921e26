//! PartitionRecord.

use flumen_model::FlowFile;
use flumen_processor::*;
use indexmap::IndexMap;

use crate::fragments::{self, Fragments};
use crate::json::print::without_spare_zeros;
use crate::path::{RecordPath, Spot};
use crate::{RecordReader, RecordWriter, Value};

const MAX_PARTITIONS: usize = 100_000;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "PartitionRecord",
    summary: "Groups a FlowFile's records by their values, into a FlowFile for each group.",
    details: "\
Records for which every [RecordPath](../record-path.md) gives the same text go together, in their order. Each value \
becomes an attribute; one that is null, an array or a record removes the attribute.

Records are streamed, but each group keeps up to 256 KB of its content in memory until all are read. A FlowFile with more \
than 100,000 groups goes to `failure`, as does one with a bad record, and then no group is sent on.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: Some("An attribute's name, and the RecordPath that gives its value."),
    relationships: RELATIONSHIPS,
    writes: fragments::WRITES,
    build: |setup| {
        let (settings, paths) = (setup.properties(), setup.dynamic()?);
        if paths.is_empty() {
            setup.report(Place::Component, "add a dynamic property for each value to group by, such as `city: /city`");
            return None;
        }
        Some(Processor::expander(PartitionRecord { settings: settings?, paths }))
    },
};

relationships! {
    SUCCESS = "success": "The groups.";
    ORIGINAL = "original": "The FlowFile that was partitioned.";
    FAILURE = "failure": "FlowFiles with a record that could not be read or written, or with too many groups.";
}

properties! {
    struct Settings {
        /// The service that reads the content.
        "Record Reader" reader: Service<RecordReader>,
        /// The service that writes the groups.
        "Record Writer" writer: Service<RecordWriter>,
    }
}

struct PartitionRecord {
    settings: Settings,
    paths: Vec<(String, Computed<RecordPath>)>,
}

impl Expander for PartitionRecord {
    fn expand(&self, input: FlowFile<'_>, out: &mut Verdicts, cx: &Context) -> Result<Relationship, Error> {
        let paths = self.paths.iter().map(|(_, path)| path.evaluate(input)).collect::<Result<Vec<_>, _>>()?;
        let records = self.settings.reader.open(input, cx)?;
        let sets = self.settings.writer.prepare(input, &*records, cx)?;
        let (mut groups, mut key) = (IndexMap::new(), Vec::new());
        records.each(&mut |record, arena| {
            key.clear();
            let values = arena.alloc_slice_fill_copy(paths.len(), Value::Null);
            for (value, path) in values.iter_mut().zip(&paths) {
                *value = match path.value(Spot::root(record), arena)? {
                    Value::Number(text) => Value::Number(without_spare_zeros(text)),
                    other => other,
                };
                // Neither of these bytes occurs in text.
                key.extend_from_slice(value.text(arena).map_or(&[0xfe], str::as_bytes));
                key.push(0xff);
            }
            let index = match groups.get_index_of(&key) {
                Some(index) => index,
                None if groups.len() == MAX_PARTITIONS => {
                    return Err(Error::failed(format!(
                        "there are more than {MAX_PARTITIONS} groups; use SplitRecord first"
                    )));
                }
                None => {
                    let attributes: Vec<_> = values.iter().map(|value| value.scalar().map(str::to_owned)).collect();
                    groups.insert_full(key.clone(), (attributes, sets.start(false))).0
                }
            };
            groups[index].1.write(record, arena)
        })?;
        let mut fragments = Fragments::start(input, groups.len() as u64, &sets, out, cx);
        for (attributes, set) in groups.into_values() {
            let mut child = fragments.push(set, SUCCESS, out)?;
            for ((name, _), value) in self.paths.iter().zip(attributes) {
                match value {
                    Some(value) => child.set(name, &value),
                    None => child.remove(name.as_str().into()),
                };
            }
        }
        Ok(ORIGINAL)
    }
}
