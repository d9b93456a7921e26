//! What a processor says about each FlowFile. The engine applies it afterwards, so a FlowFile that fails is unchanged
//! and one that is forgotten is noticed.

use std::any::Any;
use std::collections::HashMap;
use std::io::Write;
use std::time::Duration;

use flumen_model::{
    AttributesBuilder, Batch, Column, ColumnBuilder, ContentRef, ContentWriter, Contents, ContentsBuilder, FlowFile,
    Header, Id, Name,
};

use crate::{Context, Edit, Error, Lineage, Output, Relationship, Way};

/// The right to remove a parked FlowFile from its line with this commit.
pub type Claim = Box<dyn Any + Send + Sync>;

/// Takes an expander's children; `Err` stops it.
pub(crate) type Sink = Box<dyn FnMut(Vec<Output>) -> Result<(), Error> + Send>;

/// Children are sent on when they reach either of these.
const CHUNK_ROWS: usize = 8192;
const CHUNK_BYTES: u64 = 1 << 20;

#[derive(Clone, PartialEq, Eq, Hash)]
struct Verdict {
    way: Way,
    changed: bool,
    failed: bool,
}

const UNDECIDED: u32 = u32::MAX;
/// Codes below this are plain relationships, which need no look-up.
const FIRST_SPECIAL: u32 = 1 << 16;

pub struct Verdicts {
    input: Batch,
    cx: Context,
    codes: Vec<u32>,
    specials: Vec<Verdict>,
    special_codes: HashMap<Verdict, u32>,
    reasons: ColumnBuilder,
    columns: Vec<(Name, Column)>,
    attributes: AttributesBuilder,
    removed: Vec<(Name, Option<Vec<u32>>)>,
    labels: HashMap<Relationship, Vec<(Name, Column)>>,
    contents: ContentsBuilder,
    content_rows: Vec<u32>,
    copies: Vec<Vec<u32>>,
    broods: Vec<Brood>,
    brood_size: (usize, u64),
    /// The parent whose children are being numbered: its row, its visit and how many it has.
    parent: (usize, Id, u64),
    children_so_far: HashMap<usize, u64>,
    joined_id: Option<Id>,
    ready: Vec<Output>,
    claims: Vec<Claim>,
    pub(crate) sink: Option<Sink>,
}

/// Children for one relationship that have not been sent on.
#[derive(Default)]
struct Brood {
    parents: Vec<u32>,
    headers: Vec<Header>,
    contents: ContentsBuilder,
    attributes: AttributesBuilder,
    removed: HashMap<Name, Vec<u32>>,
}

/// A new FlowFile, which has its parent's attributes and those set here.
pub struct Child<'a>(&'a mut Brood, &'a mut u64);

impl Child<'_> {
    #[inline]
    pub fn set(&mut self, name: &str, value: &str) -> &mut Self {
        self.0.attributes.set(self.0.parents.len() - 1, name, value);
        *self.1 += value.len() as u64;
        self
    }

    /// Leaves out one of the parent's attributes.
    pub fn remove(&mut self, name: Name) -> &mut Self {
        self.0.removed.entry(name).or_default().push(self.0.parents.len() as u32 - 1);
        self
    }
}

fn remove_from_rows(batch: &mut Batch, name: &Name, rows: &[u32]) {
    let values = batch.values(name);
    let mut values: Vec<_> = (0..batch.len()).map(|row| values.get(row)).collect();
    rows.iter().for_each(|&row| values[row as usize] = None);
    let column = values.into_iter().collect();
    batch.set(name.clone(), column);
}

fn slot<T: Default>(list: &mut Vec<T>, relationship: Relationship) -> &mut T {
    if list.len() <= relationship.index() {
        list.resize_with(relationship.index() + 1, T::default);
    }
    &mut list[relationship.index()]
}

/// Where each FlowFile goes. A later verdict on a row replaces an earlier one.
impl Verdicts {
    #[inline]
    pub fn route(&mut self, row: usize, relationship: Relationship) {
        self.codes[row] = relationship.0.into();
    }

    pub fn route_all(&mut self, relationship: Relationship) {
        self.codes.fill(relationship.0.into());
    }

    /// Routes each FlowFile to where `decide` says, or fails it alone.
    pub fn each(
        &mut self,
        mut decide: impl FnMut(FlowFile<'_>, &mut Self) -> Result<Relationship, Error>,
    ) -> Result<(), Error> {
        for flowfile in self.input.clone().iter() {
            match decide(flowfile, self) {
                Ok(relationship) => self.route(flowfile.row, relationship),
                Err(Error::Stopped) => return Err(Error::Stopped),
                Err(error) => self.error(flowfile.row, &error),
            }
        }
        Ok(())
    }

    fn decide(&mut self, row: usize, way: Way, changed: bool, reason: Option<&str>) {
        let next = FIRST_SPECIAL + self.specials.len() as u32;
        let verdict = Verdict { way, changed, failed: reason.is_some() };
        self.codes[row] = *self.special_codes.entry(verdict).or_insert_with_key(|verdict| {
            self.specials.push(verdict.clone());
            next
        });
        if let Some(reason) = reason {
            self.reasons.set(row, &reason[..reason.floor_char_boundary(2000)]);
        }
    }

    /// Sends the FlowFile to `failure`, or else to quarantine, with the reason and without any change, copy or child.
    pub fn fail(&mut self, row: usize, reason: impl ToString) {
        self.decide(row, self.cx.failure.map_or(Way::Quarantined, Way::To), false, Some(&reason.to_string()));
    }

    /// Routes the FlowFile with its changes and the reason why something went wrong.
    pub fn reject(&mut self, row: usize, way: Way, reason: impl ToString) {
        self.decide(row, way, true, Some(&reason.to_string()));
    }

    pub fn error(&mut self, row: usize, error: &Error) {
        match error {
            Error::Failed(reason) => self.fail(row, reason),
            Error::Damaged(reason) => self.decide(row, Way::Quarantined, false, Some(reason)),
            Error::Unavailable(reason) => self.decide(row, Way::Yielded(reason.clone()), false, None),
            Error::Stopped => self.defer(row, Duration::ZERO),
        }
    }

    pub fn penalize(&mut self, row: usize, relationship: Relationship) {
        self.decide(row, Way::Penalized(relationship), true, None);
    }

    /// Leaves the FlowFile in its connection, unchanged, to be offered again after `delay`.
    pub fn defer(&mut self, row: usize, delay: Duration) {
        self.decide(row, Way::Deferred(delay), false, None);
    }

    /// Puts the FlowFile on a metro line.
    pub fn park(&mut self, row: usize, line: &str, key: &str) {
        self.decide(row, Way::Parked { line: line.to_owned(), key: key.to_owned() }, true, None);
    }

    pub fn is_decided(&self, row: usize) -> bool {
        self.codes[row] != UNDECIDED
    }

    /// Also sends a copy, with the row's changes and a uuid of its own. At most once for a row and relationship.
    #[inline]
    pub fn copy(&mut self, row: usize, relationship: Relationship) {
        slot(&mut self.copies, relationship).push(row as u32);
    }
}

/// Changes to the FlowFiles. Removals apply first, then whole columns, single values and labels.
impl Verdicts {
    /// Sets an attribute in every row where `column` has a value.
    pub fn set_column(&mut self, name: impl Into<Name>, column: Column) {
        self.columns.push((name.into(), column));
    }

    #[inline]
    pub fn set(&mut self, row: usize, name: &str, value: &str) {
        self.attributes.set(row, name, value);
    }

    /// Sets an attribute on every input and copy that leaves by `relationship`.
    pub fn label(&mut self, relationship: Relationship, name: impl Into<Name>, value: &str) {
        self.labels.entry(relationship).or_default().push((name.into(), Column::constant(value)));
    }

    /// Removes an attribute from the given rows, or from all.
    pub fn remove(&mut self, name: impl Into<Name>, rows: Option<Vec<u32>>) {
        self.removed.push((name.into(), rows));
    }

    /// Replaces the content with what `append` appends. Stream large content through [`Context::writer`].
    #[inline]
    pub fn set_content<T>(&mut self, row: usize, append: impl FnOnce(&mut ContentsBuilder) -> T) -> T {
        self.content_rows.resize(self.codes.len(), UNDECIDED);
        self.content_rows[row] = self.contents.len() as u32;
        let result = append(&mut self.contents);
        self.contents.end_row();
        result
    }

    /// Replaces the content with a copy of `bytes`, which goes to the Store if it is large. Blocks.
    #[inline]
    pub fn set_bytes(&mut self, row: usize, bytes: &[u8]) -> Result<(), Error> {
        if bytes.len() <= ContentWriter::INLINE_BYTES {
            self.set_content(row, |content| content.append_bytes(bytes));
        } else {
            let stored = self.cx.write(|writer| writer.write_all(bytes))?;
            self.set_content(row, |content| content.append(stored.view()));
        }
        Ok(())
    }
}

/// New FlowFiles.
impl Verdicts {
    /// The header of the next child of `row`; `count` children are then numbered from it.
    #[inline]
    fn number_children(&mut self, row: usize, count: usize) -> Header {
        let parent = self.input.headers()[row];
        if self.parent.0 != row {
            self.children_so_far.insert(self.parent.0, self.parent.2);
            self.parent = (row, parent.visit(self.cx.salt()), self.children_so_far.remove(&row).unwrap_or(0));
        }
        self.parent.2 += count as u64;
        Header::new(self.parent.1.nth(self.parent.2 - count as u64), parent.born_ms)
    }

    /// Adds a child whose content is what `append` appends.
    #[inline]
    pub fn child(
        &mut self,
        row: usize,
        relationship: Relationship,
        append: impl FnOnce(&mut ContentsBuilder),
    ) -> Result<Child<'_>, Error> {
        if self.sink.is_some() && (self.brood_size.0 >= CHUNK_ROWS || self.brood_size.1 >= CHUNK_BYTES) {
            self.flush()?;
        }
        let header = self.number_children(row, 1);
        let brood = slot(&mut self.broods, relationship);
        append(&mut brood.contents);
        self.brood_size = (self.brood_size.0 + 1, self.brood_size.1 + brood.contents.row_bytes());
        brood.contents.end_row();
        brood.parents.push(row as u32);
        brood.headers.push(header);
        Ok(Child(brood, &mut self.brood_size.1))
    }

    /// Adds children in columns, which is faster for thousands at a time. Keep to about 8,000 rows and 1 MB a call.
    pub fn children(
        &mut self,
        row: usize,
        relationship: Relationship,
        contents: Contents,
        attributes: Vec<(Name, Column)>,
    ) -> Result<(), Error> {
        self.close_broods();
        let first = self.number_children(row, contents.len());
        let headers = (0..contents.len() as u64).map(|ordinal| Header { id: first.id.nth(ordinal), ..first }).collect();
        self.brood_size = (self.brood_size.0 + contents.len(), self.brood_size.1 + contents.joined().len());
        let parents = vec![row as u32; contents.len()];
        let batch = self.input.children(&parents, headers, contents);
        self.add_children(relationship, batch, parents, attributes);
        if self.brood_size.0 >= CHUNK_ROWS / 2 || self.brood_size.1 >= CHUNK_BYTES / 4 {
            self.flush()?;
        }
        Ok(())
    }

    fn add_children(
        &mut self,
        relationship: Relationship,
        mut batch: Batch,
        rows: Vec<u32>,
        attributes: Vec<(Name, Column)>,
    ) {
        let changed = attributes.iter().map(|(name, _)| name.clone()).collect();
        attributes.into_iter().for_each(|(name, column)| batch.update(name, column));
        self.ready.push(Output {
            way: Way::To(relationship),
            batch,
            rows,
            lineage: Lineage::Forked,
            edit: Edit::Content,
            changed,
            failed: false,
        });
    }

    /// The uuid that [`join`](Self::join) gives its FlowFile.
    pub fn joined_id(&mut self) -> Id {
        // A sum does not depend on the order of arrival, which a replay may change.
        let visits = self.input.headers().iter().map(|header| header.visit(self.cx.salt()).0);
        *self.joined_id.get_or_insert_with(|| Id(visits.fold(0, u128::wrapping_add)).derive(0))
    }

    /// Adds one FlowFile made from all the inputs, with exactly these attributes.
    pub fn join(&mut self, relationship: Relationship, content: ContentRef<'_>, attributes: Vec<(Name, String)>) {
        let id = self.joined_id();
        let headers = self.input.headers();
        let born_ms = headers.iter().map(|header| header.born_ms).min().unwrap_or_default();
        let mut contents = ContentsBuilder::default();
        contents.push(content);
        let mut batch = Batch::new([Header::new(id, born_ms)].into(), contents.finish());
        let changed = attributes.iter().map(|(name, _)| name.clone()).collect();
        attributes.into_iter().for_each(|(name, value)| batch.set(name, Column::constant(&value)));
        let lineage = Lineage::Joined(headers.iter().map(|header| header.id).collect());
        self.ready.push(Output {
            way: Way::To(relationship),
            batch,
            rows: vec![0],
            lineage,
            changed,
            edit: Edit::Content,
            failed: false,
        });
    }

    /// Takes a FlowFile off its metro line on behalf of `row`, and routes it.
    pub fn adopt(&mut self, row: usize, relationship: Relationship, flowfile: Batch, claim: Claim) {
        let (way, rows) = (Way::To(relationship), vec![row as u32; flowfile.len()]);
        self.ready.push(Output {
            way,
            batch: flowfile,
            rows,
            lineage: Lineage::Same,
            changed: Vec::new(),
            edit: Edit::None,
            failed: false,
        });
        self.claims.push(claim);
    }

    fn close_broods(&mut self) {
        for (index, brood) in std::mem::take(&mut self.broods).into_iter().enumerate() {
            if !brood.parents.is_empty() {
                let mut batch = self.input.children(&brood.parents, brood.headers.into(), brood.contents.finish());
                brood.removed.iter().for_each(|(name, rows)| remove_from_rows(&mut batch, name, rows));
                let attributes = brood.attributes.finish(batch.len()).collect();
                self.add_children(Relationship(index as u16), batch, brood.parents, attributes);
                let removed = brood.removed.keys().cloned();
                self.ready.last_mut().expect("the children were just added").changed.extend(removed);
            }
        }
    }

    /// The new FlowFiles so far, without those of inputs that failed or go back.
    fn take_children(&mut self) -> Vec<Output> {
        self.close_broods();
        self.brood_size = (0, 0);
        let mut outputs = std::mem::take(&mut self.ready);
        if self.specials.iter().any(|verdict| !verdict.changed) {
            for output in outputs.iter_mut().filter(|output| output.lineage != Lineage::Same) {
                output.retain(|row| self.takes_changes(row));
            }
        }
        outputs.retain(|output| !output.batch.is_empty());
        outputs
    }

    fn flush(&mut self) -> Result<(), Error> {
        let Some(mut sink) = self.sink.take() else { return Ok(()) };
        let result = sink(self.take_children());
        self.sink = Some(sink);
        result
    }
}

impl Verdicts {
    pub(crate) fn new(input: &Batch, cx: &Context) -> Self {
        Self {
            input: input.clone(),
            cx: cx.clone(),
            codes: vec![UNDECIDED; input.len()],
            specials: Vec::new(),
            special_codes: HashMap::new(),
            reasons: ColumnBuilder::default(),
            columns: Vec::new(),
            attributes: AttributesBuilder::default(),
            removed: Vec::new(),
            labels: HashMap::new(),
            contents: ContentsBuilder::default(),
            content_rows: Vec::new(),
            copies: Vec::new(),
            broods: Vec::new(),
            brood_size: (0, 0),
            parent: (usize::MAX, Id(0), 0),
            children_so_far: HashMap::new(),
            joined_id: None,
            ready: Vec::new(),
            claims: Vec::new(),
            sink: None,
        }
    }

    fn takes_changes(&self, row: u32) -> bool {
        let special =
            self.codes[row as usize].checked_sub(FIRST_SPECIAL).and_then(|index| self.specials.get(index as usize));
        special.is_none_or(|verdict| verdict.changed)
    }

    /// The input with all changes, and the names of the attributes that they touch.
    fn changed_input(&mut self) -> (Batch, Vec<Name>) {
        let mut batch = self.input.clone();
        let mut names = Vec::new();
        for (name, rows) in std::mem::take(&mut self.removed) {
            match rows {
                Some(rows) => remove_from_rows(&mut batch, &name, &rows),
                None => batch.remove(&name),
            }
            names.push(name);
        }
        for (name, column) in self.columns.drain(..).chain(std::mem::take(&mut self.attributes).finish(batch.len())) {
            batch.update(name.clone(), column);
            names.push(name);
        }
        if !self.content_rows.is_empty() {
            let new = std::mem::take(&mut self.contents).finish();
            let mut contents = ContentsBuilder::default();
            for (row, &index) in self.content_rows.iter().enumerate() {
                contents.push(if index == UNDECIDED { batch.contents().get(row) } else { new.get(index as usize) });
            }
            batch = batch.with_contents(contents.finish());
        }
        (batch, names)
    }

    fn labelled(&self, mut output: Output) -> Output {
        for (name, column) in output.way.relationship().and_then(|way| self.labels.get(&way)).into_iter().flatten() {
            output.batch.set(name.clone(), column.clone());
            output.changed.push(name.clone());
        }
        output
    }

    pub(crate) fn finish(mut self) -> (Vec<Output>, Vec<Claim>) {
        for row in 0..self.codes.len() {
            if !self.is_decided(row) {
                self.fail(row, "the processor gave no verdict on this FlowFile");
            }
        }
        let mut outputs = self.take_children();
        let (changed_input, names) = self.changed_input();
        let edit = if names.is_empty() { Edit::None } else { Edit::Attributes };
        let edit = if self.content_rows.is_empty() { edit } else { Edit::Content };
        let mut plain: Vec<Vec<u32>> = Vec::new();
        let mut special = vec![Vec::new(); self.specials.len()];
        for (&code, row) in self.codes.iter().zip(0..) {
            match code.checked_sub(FIRST_SPECIAL) {
                None => slot(&mut plain, Relationship(code as u16)).push(row),
                Some(index) => special[index as usize].push(row),
            }
        }
        let output = |way: Way, rows: Vec<u32>, lineage| {
            self.labelled(Output {
                way,
                batch: changed_input.select(&rows),
                rows,
                lineage,
                changed: names.clone(),
                edit,
                failed: false,
            })
        };
        for (rows, index) in plain.into_iter().zip(0..).filter(|(rows, _)| !rows.is_empty()) {
            outputs.push(output(Way::To(Relationship(index)), rows, Lineage::Same));
        }
        for (rows, index) in self.copies.iter().zip(0..).filter(|(rows, _)| !rows.is_empty()) {
            let rows = rows.iter().copied().filter(|&row| self.takes_changes(row)).collect();
            let mut copies = output(Way::To(Relationship(index)), rows, Lineage::Cloned);
            copies.batch = copies.batch.into_copies(self.cx.salt().rotate_left(32) ^ u64::from(index) << 32);
            outputs.push(copies);
        }
        let mut reasons = ColumnBuilder::default();
        std::mem::swap(&mut reasons, &mut self.reasons);
        reasons.resize(if self.specials.is_empty() { 0 } else { self.codes.len() });
        let reasons = reasons.finish();
        for (verdict, rows) in self.specials.iter().zip(special) {
            let (base, changed) =
                if verdict.changed { (&changed_input, names.clone()) } else { (&self.input, Vec::new()) };
            let output = Output {
                way: verdict.way.clone(),
                batch: base.select(&rows),
                rows,
                lineage: Lineage::Same,
                changed,
                edit: if verdict.changed { edit } else { Edit::None },
                failed: false,
            };
            let mut output = if verdict.changed { self.labelled(output) } else { output };
            if verdict.failed {
                output.blame(&self.cx.component, reasons.select(&output.rows.as_slice().into()));
            }
            outputs.push(output);
        }
        outputs.retain(|output| !output.batch.is_empty());
        (outputs, self.claims)
    }
}
