//! Sends record sets on as the numbered parts of one FlowFile.

use flumen_model::FlowFile;
use flumen_processor::{Child, Context, Error, Relationship, Verdicts};

use crate::convert_record::{COUNT, MIME_TYPE};
use crate::{RecordSet, RecordSets};

pub const WRITES: &[(&str, &str)] = &[
    COUNT,
    MIME_TYPE,
    ("fragment.identifier", "The same on all parts of a FlowFile and on the original."),
    ("fragment.index", "The part's position, from 0."),
    ("fragment.count", "The number of parts; also set on the original."),
    ("segment.original.filename", "The original's `filename`."),
];

pub struct Fragments {
    row: usize,
    shared: Vec<(&'static str, String)>,
    next_index: u64,
}

impl Fragments {
    pub fn start(parent: FlowFile<'_>, count: u64, sets: &RecordSets<'_>, out: &mut Verdicts, cx: &Context) -> Self {
        // A series of ids from the visit itself numbers the children.
        let identifier = cx.visit(parent).derive(1).to_string();
        let mut shared = vec![("fragment.identifier", identifier), ("fragment.count", count.to_string())];
        shared.iter().for_each(|(name, value)| out.set(parent.row, name, value));
        shared.extend(parent.attribute("filename").map(|name| ("segment.original.filename", name.to_owned())));
        shared.extend_from_slice(&sets.attributes);
        Self { row: parent.row, shared, next_index: 0 }
    }

    pub fn push<'o>(
        &mut self,
        set: RecordSet<'_>,
        to: Relationship,
        out: &'o mut Verdicts,
    ) -> Result<Child<'o>, Error> {
        let (written, mut digits) = (set.finish()?, itoa::Buffer::new());
        let mut child = out.child(self.row, to, |content| written.append_to(content))?;
        for (name, value) in &self.shared {
            child.set(name, value);
        }
        child.set("fragment.index", digits.format(self.next_index));
        child.set(COUNT.0, digits.format(written.count));
        self.next_index += 1;
        Ok(child)
    }
}
