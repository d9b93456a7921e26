//! Numbers the parts of a split FlowFile, so that MergeContent can put them together again.

use flumen_model::{Column, ContentsBuilder, FlowFile, Name};
use flumen_processor::{Context, Error, Relationship, Verdicts};

const CHUNK_ROWS: usize = 8192;
const CHUNK_BYTES: u64 = 1 << 20;
/// Fewer fragments than this share a batch with those of other FlowFiles.
const OWN_BATCH_FROM: u64 = 64;

pub const IDENTIFIER: (&str, &str) =
    ("fragment.identifier", "The same on all splits of a FlowFile and on the original.");
pub const COUNT: (&str, &str) = ("fragment.count", "The number of splits; also set on the original.");
pub const INDEX_FROM_ZERO: (&str, &str) = ("fragment.index", "The split's position, from 0.");
pub const INDEX_FROM_ONE: (&str, &str) = ("fragment.index", "The split's position, from 1.");
pub const FILENAME: (&str, &str) = ("segment.original.filename", "The original's `filename`.");

/// What is the same for all fragments that a processor makes.
pub struct Numbering<const N: usize> {
    pub relationship: Relationship,
    pub first_index: i64,
    /// Whether to set `fragment.size`.
    pub sized: bool,
    /// Further attributes that hold a number.
    pub counters: [&'static str; N],
}

/// Sends on one FlowFile's fragments, a chunk at a time.
pub struct Fragments<'a, const N: usize> {
    numbering: &'a Numbering<N>,
    parent: FlowFile<'a>,
    out: &'a mut Verdicts,
    shared: Vec<(&'static str, String)>,
    in_columns: bool,
    next_index: i64,
    contents: ContentsBuilder,
    sizes: Vec<i64>,
    bytes: u64,
    counters: [Vec<i64>; N],
}

impl<const N: usize> Numbering<N> {
    pub fn start<'a>(
        &'a self,
        parent: FlowFile<'a>,
        count: u64,
        out: &'a mut Verdicts,
        cx: &Context,
    ) -> Fragments<'a, N> {
        // A series of ids from the visit itself numbers the children.
        let identifier = cx.visit(parent).derive(1).to_string();
        let mut shared = vec![(IDENTIFIER.0, identifier), (COUNT.0, count.to_string())];
        shared.iter().for_each(|(name, value)| out.set(parent.row, name, value));
        shared.extend(parent.attribute("filename").map(|name| (FILENAME.0, name.to_owned())));
        Fragments {
            numbering: self,
            parent,
            out,
            shared,
            in_columns: count >= OWN_BATCH_FROM,
            next_index: self.first_index,
            contents: ContentsBuilder::default(),
            sizes: Vec::new(),
            bytes: 0,
            counters: std::array::from_fn(|_| Vec::new()),
        }
    }
}

impl<const N: usize> Fragments<'_, N> {
    #[inline]
    pub fn push(&mut self, counters: [u64; N], append: impl FnOnce(&mut ContentsBuilder)) -> Result<(), Error> {
        if !self.in_columns {
            return self.push_child(counters, append);
        }
        append(&mut self.contents);
        let size = self.contents.row_bytes();
        self.contents.end_row();
        self.sizes.push(size as i64);
        self.counters.iter_mut().zip(counters).for_each(|(column, value)| column.push(value as i64));
        self.bytes += size;
        if self.sizes.len() >= CHUNK_ROWS || self.bytes >= CHUNK_BYTES { self.flush() } else { Ok(()) }
    }

    fn push_child(&mut self, counters: [u64; N], append: impl FnOnce(&mut ContentsBuilder)) -> Result<(), Error> {
        let (mut size, mut digits) = (0, itoa::Buffer::new());
        let mut child = self.out.child(self.parent.row, self.numbering.relationship, |content| {
            append(content);
            size = content.row_bytes();
        })?;
        for (name, value) in &self.shared {
            child.set(name, value);
        }
        child.set("fragment.index", digits.format(self.next_index));
        let size = self.numbering.sized.then_some(("fragment.size", size));
        for (name, value) in self.numbering.counters.into_iter().zip(counters).chain(size) {
            child.set(name, digits.format(value));
        }
        self.next_index += 1;
        Ok(())
    }

    fn flush(&mut self) -> Result<(), Error> {
        let rows = self.sizes.len();
        let indexes = self.next_index..self.next_index + rows as i64;
        (self.next_index, self.bytes) = (indexes.end, 0);
        let column = |numbers: &mut Vec<i64>| match std::mem::replace(numbers, Vec::with_capacity(rows)) {
            numbers if numbers.iter().all(|number| *number == numbers[0]) => Column::constant(&numbers[0].to_string()),
            numbers => Column::numbers(numbers),
        };
        let sizes = column(&mut self.sizes);
        let attributes = (self.shared.iter().map(|(name, value)| (*name, Column::constant(value))))
            .chain([("fragment.index", Column::numbers(indexes.collect()))])
            .chain(self.numbering.sized.then_some(("fragment.size", sizes)))
            .chain(self.numbering.counters.into_iter().zip(self.counters.iter_mut().map(column)))
            .map(|(name, column)| (Name::from(name), column))
            .collect();
        let contents = std::mem::take(&mut self.contents).finish();
        self.out.children(self.parent.row, self.numbering.relationship, contents, attributes)
    }

    pub fn finish(mut self) -> Result<(), Error> {
        if self.sizes.is_empty() { Ok(()) } else { self.flush() }
    }
}
