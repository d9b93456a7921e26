//! Batches as protobuf. The encoded columns are the in-memory buffers, minus whatever no row uses.

use std::io;
use std::sync::Arc;

use bytes::Bytes;
use flumen_storage::{self as stored, attribute, source::Place};
use prost::Message;

use crate::column::{ABSENT, Data, Recipe, Texts};
use crate::content::{Piece, Source};
use crate::{Batch, Column, Contents, Header, Id};

/// No batch comes near this; a count above it is damage.
const MAX_ROWS: usize = 1 << 26;

fn damaged(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("a stored batch is damaged: {what}"))
}

/// The encoded batch, and the blobs that it refers to.
pub fn encode(batch: &Batch) -> (Bytes, Vec<Id>) {
    let headers = batch.headers();
    let contents = batch.contents().detached();
    let message = stored::Batch {
        rows: batch.len() as u32,
        ids: Some(encode_ids(headers.iter().map(|header| header.id))),
        laps: Some(encode_runs(headers.iter().map(|header| header.laps.into()))),
        attempts: Some(encode_runs(headers.iter().map(|header| header.attempts.into()))),
        born_ms: Some(encode_runs(headers.iter().map(|header| header.born_ms))),
        attributes: batch.columns().filter_map(|(name, column)| encode_attribute(name, column, batch.len())).collect(),
        contents: Some(encode_contents(&contents)),
    };
    (message.encode_to_vec().into(), contents.blobs().collect())
}

pub fn decode(bytes: Bytes) -> io::Result<Batch> {
    let message = stored::Batch::decode(bytes)?;
    let rows = message.rows as usize;
    let numbers = |runs: Option<stored::Runs>| exactly(rows, decode_runs(&runs.unwrap_or_default())?);
    let ids = exactly(rows, decode_ids(&message.ids.unwrap_or_default())?)?;
    let (laps, attempts, born_ms) = (numbers(message.laps)?, numbers(message.attempts)?, numbers(message.born_ms)?);
    let header = |row: usize| Header {
        id: ids[row],
        born_ms: born_ms[row],
        laps: laps[row] as u32,
        attempts: attempts[row] as u32,
    };
    let mut batch =
        Batch::new((0..rows).map(header).collect(), decode_contents(message.contents.unwrap_or_default(), rows)?);
    for attribute in message.attributes {
        batch.set(attribute.name, decode_column(attribute.values, rows)?);
    }
    Ok(batch)
}

fn exactly<T>(rows: usize, values: Vec<T>) -> io::Result<Vec<T>> {
    if values.len() == rows { Ok(values) } else { Err(damaged("a column has the wrong number of rows")) }
}

pub fn encode_runs(numbers: impl Iterator<Item = i64>) -> stored::Runs {
    const SHORTEST_RUN: i32 = 4;
    let mut runs = stored::Runs::default();
    let mut flush = |value: i64, count: i32| {
        if count >= SHORTEST_RUN {
            runs.values.push(value);
            return runs.counts.push(count);
        }
        (0..count).for_each(|_| runs.values.push(value));
        match runs.counts.last_mut() {
            Some(literals) if *literals < 0 => *literals -= count,
            _ if count > 0 => runs.counts.push(-count),
            _ => {}
        }
    };
    let (mut value, mut count) = (0, 0);
    for number in numbers {
        if number != value {
            flush(value, count);
            (value, count) = (number, 0);
        }
        count += 1;
    }
    flush(value, count);
    runs
}

pub fn decode_runs(runs: &stored::Runs) -> io::Result<Vec<i64>> {
    let total: usize = runs.counts.iter().map(|count| count.unsigned_abs() as usize).sum();
    if total > MAX_ROWS {
        return Err(damaged("too many rows"));
    }
    let mut numbers = Vec::with_capacity(total);
    let mut values = &runs.values[..];
    for &count in &runs.counts {
        let taken = if count < 0 { count.unsigned_abs() as usize } else { 1 };
        let (head, rest) = values.split_at_checked(taken).ok_or_else(|| damaged("a run has no value"))?;
        match usize::try_from(count) {
            Ok(count) => numbers.resize(numbers.len() + count, head[0]),
            Err(_) => numbers.extend_from_slice(head),
        }
        values = rest;
    }
    Ok(numbers)
}

pub fn encode_ids(ids: impl Iterator<Item = Id>) -> stored::Ids {
    let mut starts = Vec::new();
    let mut previous = None;
    let gaps = encode_runs(ids.map(|id| {
        let gap =
            previous.replace(id).and_then(|previous: Id| i32::try_from(id.0.wrapping_sub(previous.0) as i128).ok());
        gap.filter(|&gap| gap != 0).map(i64::from).unwrap_or_else(|| {
            starts.extend_from_slice(&id.to_bytes());
            0
        })
    }));
    stored::Ids { starts: starts.into(), gaps: Some(gaps) }
}

pub fn decode_ids(ids: &stored::Ids) -> io::Result<Vec<Id>> {
    let mut starts = ids.starts.chunks(16).filter_map(Id::from_bytes);
    let gaps = ids.gaps.as_ref().map(decode_runs).transpose()?.unwrap_or_default();
    let mut id = Id(0);
    let mut decoded = Vec::with_capacity(gaps.len());
    for gap in gaps {
        id = match gap {
            0 => starts.next().ok_or_else(|| damaged("a series of uuids has no start"))?,
            _ => Id(id.0.wrapping_add_signed(gap.into())),
        };
        decoded.push(id);
    }
    Ok(decoded)
}

/// `None` if no row has the attribute.
pub fn encode_attribute(name: &str, column: &Column, rows: usize) -> Option<stored::Attribute> {
    let values = match (&*column.data, &column.indexes) {
        (Data::Constant(value), _) => attribute::Values::Constant(value.as_deref()?.to_owned()),
        (Data::Lazy(Recipe::Numbers(numbers), _), _) => {
            let mut previous = 0;
            let difference = |row| {
                let number = numbers[column.index(row)];
                number.wrapping_sub(std::mem::replace(&mut previous, number))
            };
            attribute::Values::Differences(encode_runs((0..rows).map(difference)))
        }
        (Data::Texts(texts), Some(indexes)) if texts.spans.len() * 2 <= rows => {
            let dictionary = Column { data: column.data.clone(), indexes: None };
            let texts = encode_texts(&dictionary, texts.spans.len())?;
            attribute::Values::Texts(stored::Texts { indexes: indexes.to_vec(), ..texts })
        }
        _ => match encode_texts(column, rows)? {
            texts if texts.lengths[1..].iter().all(|&length| length == 1) => attribute::Values::Constant(texts.buffer),
            texts => attribute::Values::Texts(texts),
        },
    };
    Some(stored::Attribute { name: name.to_owned(), values: Some(values) })
}

fn encode_texts(column: &Column, rows: usize) -> Option<stored::Texts> {
    let values = column.values();
    let mut buffer = String::with_capacity(column.weight_per_row() * rows);
    let mut previous = None;
    let length = |row| match (values.get(row), previous) {
        (None, _) => {
            previous = None;
            0
        }
        (value, previous) if value == previous => 1,
        (Some(value), _) => {
            buffer.push_str(value);
            previous = Some(value);
            value.len() as u32 + 2
        }
    };
    let lengths: Vec<u32> = (0..rows).map(length).collect();
    lengths.iter().any(|&length| length != 0).then_some(stored::Texts { buffer, lengths, indexes: Vec::new() })
}

pub fn decode_column(values: Option<attribute::Values>, rows: usize) -> io::Result<Column> {
    match values.ok_or_else(|| damaged("an attribute has no values"))? {
        attribute::Values::Constant(value) => Ok(Column::constant(&value)),
        attribute::Values::Differences(runs) => {
            let mut numbers = exactly(rows, decode_runs(&runs)?)?;
            (1..rows).for_each(|row| numbers[row] = numbers[row].wrapping_add(numbers[row - 1]));
            Ok(Column::numbers(numbers))
        }
        attribute::Values::Texts(stored::Texts { buffer, lengths, indexes }) => {
            let (mut end, mut span) = (0u32, ABSENT);
            let next_span = |length: u32| {
                match length {
                    0 => span = ABSENT,
                    1 => {}
                    _ => {
                        span = (end, end.saturating_add(length - 2));
                        end = span.1;
                    }
                }
                span
            };
            let spans: Vec<_> = lengths.into_iter().map(next_span).collect();
            let has_all_rows = if indexes.is_empty() { spans.len() == rows } else { indexes.len() == rows };
            if end as usize != buffer.len()
                || !has_all_rows
                || indexes.iter().any(|&index| index as usize >= spans.len())
            {
                return Err(damaged("an attribute's values do not match its rows"));
            }
            let indexes = (!indexes.is_empty()).then(|| indexes.into());
            Ok(Column { data: Arc::new(Data::Texts(Texts { buffer, spans })), indexes })
        }
    }
}

fn encode_contents(contents: &Contents) -> stored::Contents {
    let place = |source: &Source| match source {
        Source::Memory(bytes) => Place::Inline(bytes.clone()),
        Source::Blob { id, .. } => Place::Blob(Bytes::copy_from_slice(&id.to_bytes())),
    };
    let mut ends = vec![0; contents.sources.len()];
    let gap = |piece: &Piece| {
        piece.start as i64 - std::mem::replace(&mut ends[piece.source as usize], piece.start + piece.len) as i64
    };
    stored::Contents {
        sources: contents.sources.iter().map(|source| stored::Source { place: Some(place(source)) }).collect(),
        pieces_per_row: Some(encode_runs((0..contents.len()).map(|row| contents.get(row).pieces.len() as i64))),
        piece_sources: contents.pieces.iter().map(|piece| piece.source).collect(),
        piece_gaps: contents.pieces.iter().map(gap).collect(),
        piece_lengths: contents.pieces.iter().map(|piece| piece.len).collect(),
    }
}

fn decode_contents(contents: stored::Contents, rows: usize) -> io::Result<Contents> {
    let source = |source: stored::Source| match source.place? {
        Place::Inline(bytes) => Some(Source::Memory(bytes)),
        Place::Blob(id) => Some(Source::Blob { id: Id::from_bytes(&id)?, offset: 0, cached: None }),
    };
    let sources: Option<Arc<[Source]>> = contents.sources.into_iter().map(source).collect();
    let sources = sources.ok_or_else(|| damaged("content has no source"))?;
    let mut source_ends = vec![0u64; sources.len()];
    let mut pieces = Vec::with_capacity(contents.piece_sources.len());
    for ((&source, &gap), &len) in contents.piece_sources.iter().zip(&contents.piece_gaps).zip(&contents.piece_lengths)
    {
        let mut piece = || {
            let end = source_ends.get_mut(source as usize)?;
            let start = end.checked_add_signed(gap)?;
            *end = start.checked_add(len)?;
            let fits = sources[source as usize].bytes().is_none_or(|bytes| *end <= bytes.len() as u64);
            fits.then_some(Piece { source, start, len })
        };
        pieces.push(piece().ok_or_else(|| damaged("content lies outside its source"))?);
    }
    let counts = exactly(rows, decode_runs(&contents.pieces_per_row.unwrap_or_default())?)?;
    if counts.iter().any(|count| !(0..=pieces.len() as i64).contains(count))
        || counts.iter().sum::<i64>() != pieces.len() as i64
    {
        return Err(damaged("the pieces of content do not match the rows"));
    }
    let running_end = |end: &mut u32, &count: &i64| {
        *end += count as u32;
        Some(*end)
    };
    let ends = counts.iter().any(|&count| count != 1).then(|| Arc::new(counts.iter().scan(0, running_end).collect()));
    Ok(Contents { sources, pieces: Arc::new(pieces), ends })
}
