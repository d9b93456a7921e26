//! One attribute of every FlowFile in a batch.
//!
//! A column is shared values and an optional list of indexes into them. That one shape is a selection of rows, a
//! dictionary and a parent's attributes repeated for its children. Numbers, uuids and concatenations become text only
//! when somebody reads them.

use std::fmt::{self, Write};
use std::sync::{Arc, OnceLock};

use crate::Header;

#[derive(Clone)]
pub struct Column {
    pub(crate) data: Arc<Data>,
    pub(crate) indexes: Option<Arc<[u32]>>,
}

pub(crate) enum Data {
    Constant(Option<Box<str>>),
    Texts(Texts),
    Lazy(Recipe, OnceLock<Texts>),
}

pub(crate) enum Recipe {
    Numbers(Vec<i64>),
    Uuids(Arc<[Header]>),
    /// Columns one after the other, each with its number of rows.
    Chain(Vec<(Column, usize)>),
}

#[derive(Default)]
pub(crate) struct Texts {
    pub buffer: String,
    pub spans: Vec<Span>,
}

/// Start and end in a buffer.
pub(crate) type Span = (u32, u32);
pub(crate) const ABSENT: Span = (u32::MAX, 0);

impl Column {
    pub(crate) fn new(data: Data) -> Self {
        Self { data: Arc::new(data), indexes: None }
    }

    pub(crate) fn lazy(recipe: Recipe) -> Self {
        Self::new(Data::Lazy(recipe, OnceLock::new()))
    }

    /// The same value for any number of rows.
    pub fn constant(value: &str) -> Self {
        Self::new(Data::Constant(Some(value.into())))
    }

    /// No value for any row.
    pub fn absent() -> Self {
        Self::new(Data::Constant(None))
    }

    /// Decimal integers, one for each row.
    pub fn numbers(numbers: Vec<i64>) -> Self {
        Self::lazy(Recipe::Numbers(numbers))
    }

    /// The column's values, ready to be read row by row. Call it once per batch.
    #[inline]
    pub fn values(&self) -> Values<'_> {
        let texts = match &*self.data {
            Data::Constant(value) => return Values::constant(value.as_deref()),
            Data::Texts(texts) => texts,
            Data::Lazy(recipe, texts) => texts.get_or_init(|| recipe.make()),
        };
        Values { constant: None, buffer: &texts.buffer, spans: &texts.spans, indexes: self.indexes.as_deref() }
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<&str> {
        self.values().get(row)
    }

    /// The value of every row, if the column is known to have only one without looking at the rows.
    pub fn as_constant(&self) -> Option<Option<&str>> {
        match &*self.data {
            Data::Constant(value) => Some(value.as_deref()),
            _ => None,
        }
    }

    /// The value that the first `rows` rows share, if they are all the same and not absent.
    pub fn common_value(&self, rows: usize) -> Option<String> {
        if let Some(value) = self.as_constant() {
            return value.map(str::to_owned);
        }
        match (&*self.data, &self.indexes) {
            (Data::Lazy(Recipe::Chain(parts), _), None) if parts.iter().map(|part| part.1).sum::<usize>() == rows => {
                let first = parts.first().and_then(|(column, rows)| column.common_value(*rows))?;
                let same = |(column, rows): &(Column, usize)| column.common_value(*rows).as_ref() == Some(&first);
                parts[1..].iter().all(same).then_some(first)
            }
            (Data::Lazy(Recipe::Numbers(numbers), _), _) if rows > 0 => {
                let first = numbers[self.index(0)];
                (1..rows).all(|row| numbers[self.index(row)] == first).then(|| first.to_string())
            }
            _ => {
                let values = self.values();
                let first = (rows > 0).then(|| values.get(0))??;
                (1..rows).all(|row| values.get(row) == Some(first)).then(|| first.to_owned())
            }
        }
    }

    #[inline]
    pub(crate) fn index(&self, row: usize) -> usize {
        self.indexes.as_ref().map_or(row, |indexes| indexes[row] as usize)
    }

    /// The given rows, which may repeat. Selecting from a few distinct values makes a dictionary.
    pub fn select(&self, rows: &Arc<[u32]>) -> Self {
        let indexes = match (&*self.data, &self.indexes) {
            (Data::Constant(_), _) => None,
            (_, None) => Some(rows.clone()),
            (_, Some(indexes)) => Some(rows.iter().map(|&row| indexes[row as usize]).collect()),
        };
        Self { data: self.data.clone(), indexes }
    }

    /// Columns one after the other, each given with its number of rows.
    pub fn concat(parts: Vec<(Column, usize)>) -> Self {
        let Some((first, _)) = parts.first() else { return Self::absent() };
        let constant = first.as_constant();
        if parts.len() == 1 || constant.is_some() && parts.iter().all(|(part, _)| part.as_constant() == constant) {
            return first.clone();
        }
        Self::lazy(Recipe::Chain(parts))
    }

    /// This column's values, and those of `fallback` in the rows where it has none.
    pub fn or(&self, fallback: &Column, rows: usize) -> Self {
        match (self.as_constant(), &*self.data) {
            (Some(None), _) => return fallback.clone(),
            (Some(_), _) | (_, Data::Lazy(Recipe::Numbers(_) | Recipe::Uuids(_), _)) => return self.clone(),
            _ => {}
        }
        let values = self.values();
        if (0..rows).all(|row| values.get(row).is_some()) {
            return self.clone();
        }
        let fallback = fallback.values();
        (0..rows).map(|row| values.get(row).or_else(|| fallback.get(row))).collect()
    }

    /// Roughly the bytes that one row takes when encoded.
    pub(crate) fn weight_per_row(&self) -> usize {
        match &*self.data {
            Data::Constant(_) => 0,
            Data::Texts(texts) => {
                let rows = texts.spans.len().max(self.indexes.as_ref().map_or(0, |indexes| indexes.len()));
                1 + texts.buffer.len() / rows.max(1)
            }
            Data::Lazy(Recipe::Numbers(_), _) => 2,
            Data::Lazy(Recipe::Uuids(_), _) => 37,
            Data::Lazy(Recipe::Chain(parts), _) => {
                let weight = |(part, rows): &(Column, usize)| match part.as_constant() {
                    Some(value) => value.map_or(0, str::len),
                    None => part.weight_per_row() * rows,
                };
                1 + parts.iter().map(weight).sum::<usize>() / parts.iter().map(|part| part.1).sum::<usize>().max(1)
            }
        }
    }
}

impl<S: AsRef<str>> FromIterator<Option<S>> for Column {
    fn from_iter<I: IntoIterator<Item = Option<S>>>(values: I) -> Self {
        let mut builder = ColumnBuilder::default();
        for value in values {
            builder.push_option(value.as_ref().map(AsRef::as_ref));
        }
        builder.finish()
    }
}

impl fmt::Debug for Column {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Column").field("constant", &self.as_constant()).finish_non_exhaustive()
    }
}

impl Recipe {
    fn make(&self) -> Texts {
        let mut builder = ColumnBuilder::default();
        match self {
            Self::Numbers(numbers) => {
                numbers.iter().for_each(|&number| builder.push(itoa::Buffer::new().format(number)))
            }
            Self::Uuids(headers) => {
                headers.iter().for_each(|header| builder.push_with(|text| header.id.write_to(text)))
            }
            Self::Chain(parts) => parts.iter().for_each(|(column, rows)| builder.extend(column, *rows)),
        }
        builder.0
    }
}

/// A column's values, read by row without allocating.
#[derive(Clone, Copy)]
pub struct Values<'a> {
    constant: Option<Option<&'a str>>,
    buffer: &'a str,
    spans: &'a [Span],
    indexes: Option<&'a [u32]>,
}

impl<'a> Values<'a> {
    pub fn constant(value: Option<&'a str>) -> Self {
        Self { constant: Some(value), buffer: "", spans: &[], indexes: None }
    }

    #[inline]
    pub fn get(&self, row: usize) -> Option<&'a str> {
        if let Some(value) = self.constant {
            return value;
        }
        let (start, end) = self.spans[self.indexes.map_or(row, |indexes| indexes[row] as usize)];
        self.buffer.get(start as usize..end as usize)
    }

    pub fn as_constant(&self) -> Option<Option<&'a str>> {
        self.constant
    }
}

/// Builds a column row by row, into one buffer of at most 4 GB.
#[derive(Default)]
pub struct ColumnBuilder(Texts);

impl ColumnBuilder {
    pub fn with_capacity(rows: usize) -> Self {
        Self(Texts { buffer: String::with_capacity(rows * 8), spans: Vec::with_capacity(rows) })
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.0.spans.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.spans.is_empty()
    }

    /// The size of all values so far.
    pub fn bytes(&self) -> usize {
        self.0.buffer.len()
    }

    #[inline]
    pub fn push(&mut self, value: &str) {
        self.push_with(|buffer| buffer.push_str(value));
    }

    #[inline]
    pub fn push_absent(&mut self) {
        self.0.spans.push(ABSENT);
    }

    #[inline]
    pub fn push_option(&mut self, value: Option<&str>) {
        match value {
            Some(value) => self.push(value),
            None => self.push_absent(),
        }
    }

    pub fn push_display(&mut self, value: impl fmt::Display) {
        self.push_with(|buffer| write!(buffer, "{value}").expect("writing to a string succeeds"));
    }

    /// Adds a row whose value is what `write` appends to the buffer.
    #[inline]
    pub fn push_with(&mut self, write: impl FnOnce(&mut String)) {
        let start = self.0.buffer.len() as u32;
        write(&mut self.0.buffer);
        let end = u32::try_from(self.0.buffer.len()).expect("a batch's values for one attribute fit in 4 GB");
        self.0.spans.push((start, end));
    }

    /// Sets any row. Rows that were skipped are absent.
    #[inline]
    pub fn set(&mut self, row: usize, value: &str) {
        if row < self.len() {
            self.push(value);
            self.0.spans.swap_remove(row);
        } else {
            self.resize(row);
            self.push(value);
        }
    }

    /// Drops rows from the end, or adds absent ones.
    #[inline]
    pub fn resize(&mut self, rows: usize) {
        self.0.spans.resize(rows, ABSENT);
    }

    fn extend(&mut self, column: &Column, rows: usize) {
        if let Data::Lazy(Recipe::Numbers(numbers), _) = &*column.data {
            return (0..rows).for_each(|row| self.push(itoa::Buffer::new().format(numbers[column.index(row)])));
        }
        let values = column.values();
        let mut previous: Option<&str> = None;
        for row in 0..rows {
            let value = values.get(row);
            match (value, previous, self.0.spans.last()) {
                // A repeated value is kept once, however many children inherit it.
                (Some(value), Some(previous), Some(&span)) if std::ptr::eq(value, previous) => self.0.spans.push(span),
                _ => self.push_option(value),
            }
            previous = value;
        }
    }

    pub fn finish(self) -> Column {
        Column::new(Data::Texts(self.0))
    }
}
