//! The unit of work: FlowFiles in columns.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::column::Recipe;
use crate::{Column, ColumnBuilder, ContentRef, Contents, ContentsBuilder, Id, Values, now_ms};

/// An attribute's name.
pub type Name = Arc<str>;

/// What the engine knows about a FlowFile beside its attributes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    pub id: Id,
    /// When its lineage started.
    pub born_ms: i64,
    /// How often it has gone round a loop or been sent back by an operator.
    pub laps: u32,
    /// How often it has been retried at the processor that it is waiting for.
    pub attempts: u32,
}

impl Header {
    pub fn new(id: Id, born_ms: i64) -> Self {
        Self { id, born_ms, laps: 0, attempts: 0 }
    }

    /// Names this FlowFile's present visit to a component: the same in a replay, different the next time round a loop.
    #[inline]
    pub fn visit(&self, component_salt: u64) -> Id {
        self.id.derive(component_salt.wrapping_add(self.laps.into()))
    }
}

/// FlowFiles in columns. Cloning shares everything.
#[derive(Clone, Debug, Default)]
pub struct Batch {
    headers: Arc<[Header]>,
    /// Sorted by name, without `uuid`.
    attributes: Vec<(Name, Column)>,
    contents: Contents,
    uuids: OnceLock<Column>,
}

impl Batch {
    pub fn new(headers: Arc<[Header]>, contents: Contents) -> Self {
        assert_eq!(headers.len(), contents.len(), "every FlowFile has content");
        Self { headers, attributes: Vec::new(), contents, uuids: OnceLock::new() }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.headers.len()
    }

    pub fn is_empty(&self) -> bool {
        self.headers.is_empty()
    }

    #[inline]
    pub fn headers(&self) -> &[Header] {
        &self.headers
    }

    #[inline]
    pub fn contents(&self) -> &Contents {
        &self.contents
    }

    /// The size of all content.
    pub fn bytes(&self) -> u64 {
        self.contents.joined().len()
    }

    /// Roughly the size of the batch when encoded.
    pub fn weight(&self) -> usize {
        let per_row: usize = self.attributes.iter().map(|(_, column)| column.weight_per_row()).sum();
        let constants: usize = self.columns().filter_map(|(_, column)| column.as_constant()?.map(str::len)).sum();
        constants
            + (per_row + 2) * self.len()
            + 4 * self.contents.pieces.len()
            + self.contents.unstored_bytes() as usize
    }

    /// The attributes that any FlowFile has, by name, without `uuid`.
    pub fn columns(&self) -> impl Iterator<Item = (&Name, &Column)> {
        self.attributes.iter().map(|(name, column)| (name, column))
    }

    fn position(&self, name: &str) -> Result<usize, usize> {
        self.attributes.binary_search_by(|(known, _)| (**known).cmp(name))
    }

    /// One attribute, which may be `uuid`.
    pub fn column(&self, name: &str) -> Option<&Column> {
        if name == "uuid" {
            return Some(self.uuids.get_or_init(|| Column::lazy(Recipe::Uuids(self.headers.clone()))));
        }
        self.position(name).ok().map(|index| &self.attributes[index].1)
    }

    /// One attribute's values, all absent if no FlowFile has it.
    pub fn values(&self, name: &str) -> Values<'_> {
        self.column(name).map_or(Values::constant(None), Column::values)
    }

    #[inline]
    pub fn flowfile(&self, row: usize) -> FlowFile<'_> {
        FlowFile { batch: self, row }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = FlowFile<'_>> {
        (0..self.len()).map(|row| self.flowfile(row))
    }

    /// Replaces an attribute in every row. `uuid` cannot be changed.
    pub fn set(&mut self, name: impl Into<Name>, column: Column) {
        let name = name.into();
        match self.position(&name) {
            _ if &*name == "uuid" => {}
            Ok(index) => self.attributes[index].1 = column,
            Err(index) => self.attributes.insert(index, (name, column)),
        }
    }

    /// Sets an attribute in the rows where `column` has a value.
    pub fn update(&mut self, name: Name, column: Column) {
        let column = self.column(&name).map(|old| column.or(old, self.len())).unwrap_or(column);
        self.set(name, column);
    }

    pub fn remove(&mut self, name: &str) {
        if let Ok(index) = self.position(name) {
            self.attributes.remove(index);
        }
    }

    /// Every FlowFile has a `filename` and a `path`, as in NiFi.
    pub fn with_core_attributes(mut self) -> Self {
        let uuids = self.column("uuid").cloned().unwrap_or_else(Column::absent);
        for (name, default) in [("filename", uuids), ("path", Column::constant("./"))] {
            let column = self.column(name).map(|given| given.or(&default, self.len()));
            self.set(name, column.unwrap_or(default));
        }
        self
    }

    pub fn with_contents(self, contents: Contents) -> Self {
        assert_eq!(self.len(), contents.len(), "every FlowFile has content");
        Self { contents, ..self }
    }

    pub fn map_headers(self, change: impl FnMut(Header) -> Header) -> Self {
        Self { headers: self.headers.iter().copied().map(change).collect(), uuids: OnceLock::new(), ..self }
    }

    /// The same FlowFiles under new uuids, which are the same in a replay.
    pub fn into_copies(self, salt: u64) -> Self {
        self.map_headers(|header| Header { id: header.id.sibling(salt.wrapping_add(header.laps.into())), ..header })
    }

    /// The given rows, which may repeat, in that order.
    pub fn select(&self, rows: &[u32]) -> Self {
        if rows.len() == self.len() && rows.iter().zip(0..).all(|(&row, index)| row == index) {
            return self.clone();
        }
        let headers = rows.iter().map(|&row| self.headers[row as usize]).collect();
        self.children(rows, headers, self.contents.select(rows))
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        self.select(&(rows.start as u32..rows.end as u32).collect::<Vec<_>>())
    }

    /// New FlowFiles, each with the attributes of its row in `parents`.
    pub fn children(&self, parents: &[u32], headers: Arc<[Header]>, contents: Contents) -> Self {
        let only_parent = parents.first().filter(|first| parents.iter().all(|parent| parent == *first));
        let rows: Arc<[u32]> = if only_parent.is_some() { Arc::default() } else { parents.into() };
        // Columns that were selected together share their indexes, which are then composed once.
        let mut composed: Option<(&Arc<[u32]>, Column)> = None;
        let mut attributes = Vec::with_capacity(self.attributes.len());
        for (name, column) in &self.attributes {
            let selected = match (only_parent, &column.indexes, &composed) {
                _ if column.as_constant().is_some() => column.clone(),
                (Some(&parent), _, _) => match column.get(parent as usize) {
                    Some(value) => Column::constant(value),
                    None => continue,
                },
                (_, Some(indexes), Some((known, result))) if Arc::ptr_eq(indexes, known) => {
                    Column { data: column.data.clone(), indexes: result.indexes.clone() }
                }
                _ => {
                    let selected = column.select(&rows);
                    composed = column.indexes.as_ref().map(|indexes| (indexes, selected.clone())).or(composed);
                    selected
                }
            };
            attributes.push((name.clone(), selected));
        }
        Self { attributes, ..Self::new(headers, contents) }
    }

    pub fn concat(parts: &[Batch]) -> Self {
        if let [only] = parts {
            return only.clone();
        }
        let mut headers = Vec::with_capacity(parts.iter().map(Batch::len).sum());
        /// The parts of one attribute, and the rows that they cover.
        type Chain = (Vec<(Column, usize)>, usize);
        let mut columns: BTreeMap<&Name, Chain> = BTreeMap::new();
        let pad = |(chain, filled): &mut Chain, rows: usize| {
            if *filled < rows {
                chain.push((Column::absent(), rows - *filled));
            }
        };
        for part in parts.iter().filter(|part| !part.is_empty()) {
            for (name, column) in part.columns() {
                let entry = columns.entry(name).or_default();
                pad(entry, headers.len());
                entry.0.push((column.clone(), part.len()));
                entry.1 = headers.len() + part.len();
            }
            headers.extend_from_slice(&part.headers);
        }
        columns.values_mut().for_each(|entry| pad(entry, headers.len()));
        let attributes = columns.into_iter().map(|(name, (chain, _))| (name.clone(), Column::concat(chain))).collect();
        Self { attributes, ..Self::new(headers.into(), Contents::concat(parts.iter().map(Batch::contents))) }
    }

    /// The rows that share each value of `keys`, in the order in which the values first appear.
    pub fn rows_by_key<'k>(&self, keys: &'k Column) -> Vec<(Option<&'k str>, Vec<u32>)> {
        let values = keys.values();
        if let Some(key) = values.as_constant() {
            return vec![(key, (0..self.len() as u32).collect())];
        }
        let mut groups: Vec<(Option<&str>, Vec<u32>)> = Vec::new();
        let mut positions = HashMap::new();
        let mut position = 0;
        for row in 0..self.len() {
            let key = values.get(row);
            if groups.get(position).is_none_or(|group| group.0 != key) {
                position = *positions.entry(key).or_insert_with(|| {
                    groups.push((key, Vec::new()));
                    groups.len() - 1
                });
            }
            groups[position].1.push(row as u32);
        }
        groups
    }
}

/// One row of a batch.
#[derive(Clone, Copy, Debug)]
pub struct FlowFile<'a> {
    pub batch: &'a Batch,
    pub row: usize,
}

impl<'a> FlowFile<'a> {
    #[inline]
    pub fn header(&self) -> &'a Header {
        &self.batch.headers[self.row]
    }

    pub fn id(&self) -> Id {
        self.header().id
    }

    /// Looks the column up on every call; in a loop over rows, use [`Batch::values`].
    pub fn attribute(&self, name: &str) -> Option<&'a str> {
        self.batch.column(name)?.get(self.row)
    }

    /// Its attributes by name, then `uuid`.
    pub fn attributes(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        let this = *self;
        let stored = this.batch.columns().filter_map(move |(name, column)| Some((&**name, column.get(this.row)?)));
        stored.chain(std::iter::once("uuid").filter_map(move |name| Some((name, this.attribute(name)?))))
    }

    #[inline]
    pub fn content(&self) -> ContentRef<'a> {
        self.batch.contents.get(self.row)
    }

    #[inline]
    pub fn size(&self) -> u64 {
        self.content().len()
    }
}

/// Collects attributes that are set one FlowFile at a time into columns.
#[derive(Default)]
pub struct AttributesBuilder {
    columns: Vec<(Name, ColumnBuilder)>,
    positions: HashMap<Name, usize>,
    /// Rows tend to set the same names in the same order, so the next column is usually the one after the last.
    last: usize,
    bytes: usize,
}

impl AttributesBuilder {
    #[inline]
    pub fn set(&mut self, row: usize, name: &str, value: &str) {
        let next = if self.last + 1 < self.columns.len() { self.last + 1 } else { 0 };
        self.last = match self.columns.get(next) {
            Some((known, _)) if **known == *name => next,
            _ => self.position(name),
        };
        self.columns[self.last].1.set(row, value);
        self.bytes += value.len();
    }

    fn position(&mut self, name: &str) -> usize {
        self.positions.get(name).copied().unwrap_or_else(|| {
            self.columns.push((name.into(), ColumnBuilder::default()));
            self.positions.insert(name.into(), self.columns.len() - 1);
            self.columns.len() - 1
        })
    }

    /// The size of all values so far.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    pub fn finish(self, rows: usize) -> impl Iterator<Item = (Name, Column)> {
        self.columns.into_iter().map(move |(name, mut column)| {
            column.resize(rows);
            (name, column.finish())
        })
    }
}

/// Builds a batch of new FlowFiles, one at a time.
pub struct BatchBuilder {
    first_id: Id,
    born_ms: i64,
    headers: Vec<Header>,
    attributes: AttributesBuilder,
    contents: ContentsBuilder,
}

impl Default for BatchBuilder {
    fn default() -> Self {
        let (attributes, contents) = Default::default();
        Self { first_id: Id::random(), born_ms: now_ms(), headers: Vec::new(), attributes, contents }
    }
}

impl BatchBuilder {
    pub fn len(&self) -> usize {
        self.headers.len()
    }

    pub fn is_empty(&self) -> bool {
        self.headers.is_empty()
    }

    /// Adds a FlowFile with a new uuid.
    pub fn push(&mut self, content: ContentRef<'_>) -> &mut Self {
        self.push_as(self.first_id.nth(self.len() as u64), content)
    }

    /// Adds a FlowFile whose uuid comes from its origin, and so is the same if it is taken in again after a crash.
    pub fn push_as(&mut self, id: Id, content: ContentRef<'_>) -> &mut Self {
        self.headers.push(Header::new(id, self.born_ms));
        self.contents.push(content);
        self
    }

    /// Adds a FlowFile with a new uuid and a copy of `bytes`.
    pub fn push_bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.headers.push(Header::new(self.first_id.nth(self.len() as u64), self.born_ms));
        self.contents.push_bytes(bytes);
        self
    }

    /// Sets an attribute of the FlowFile that was added last.
    pub fn set(&mut self, name: &str, value: &str) -> &mut Self {
        self.attributes.set(self.headers.len() - 1, name, value);
        self
    }

    pub fn finish(self) -> Batch {
        let mut batch = Batch::new(self.headers.into(), self.contents.finish());
        for (name, column) in self.attributes.finish(batch.len()) {
            batch.set(name, column);
        }
        batch
    }
}
