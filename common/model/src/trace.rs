//! Says where a batch's content lies, in about two bytes for each FlowFile, so that an event can find it again.

use std::collections::HashMap;
use std::io;

use bytes::Bytes;
use flumen_storage::ContentTrace;
use prost::encoding::{decode_varint, encode_varint};

use crate::content::Source;
use crate::{Content, ContentWriter, Contents, ContentsBuilder, Id};

/// Of content in more pieces than this, as a large merge has, only the size is kept.
const MAX_PIECES: usize = 4096;
const INLINE: usize = 0;
const NOWHERE: usize = 1;
const FIRST_BLOB: usize = 2;

struct Encoder {
    bytes: Vec<u8>,
    /// By place.
    ends: Vec<u64>,
    last_move: (usize, i64),
}

impl Encoder {
    #[inline]
    fn push(&mut self, place: usize, start: u64, len: u64, goes_on: bool) {
        let gap = start as i64 - std::mem::replace(&mut self.ends[place], start + len) as i64;
        let moves = std::mem::replace(&mut self.last_move, (place, gap)) != (place, gap);
        encode_varint(len << 2 | u64::from(goes_on) << 1 | u64::from(moves), &mut self.bytes);
        if moves {
            encode_varint(place as u64, &mut self.bytes);
            encode_varint((gap << 1 ^ gap >> 63) as u64, &mut self.bytes);
        }
    }
}

/// Refers to what is stored. The rest is copied only if all of it is small enough to travel in a message.
pub fn encode(contents: &Contents) -> ContentTrace {
    let (mut blobs, mut places, mut inline) = (Vec::new(), HashMap::new(), Vec::new());
    let place = |source: &Source| match *source {
        Source::Memory(_) => (INLINE, 0),
        Source::Blob { id, offset, .. } => {
            let place = places.entry(id).or_insert_with(|| {
                blobs.push(Bytes::copy_from_slice(&id.to_bytes()));
                FIRST_BLOB + blobs.len() - 1
            });
            (*place, offset)
        }
    };
    let sources: Vec<_> = contents.sources.iter().map(place).collect();
    let ends = vec![0; FIRST_BLOB + blobs.len()];
    let mut encoder = Encoder { bytes: Vec::with_capacity(2 * contents.len() + 16), ends, last_move: (INLINE, 0) };
    for content in (0..contents.len()).map(|row| contents.get(row)) {
        if !(1..=MAX_PIECES).contains(&content.pieces.len()) {
            encoder.push(NOWHERE, 0, content.len(), false);
            continue;
        }
        for (index, piece) in content.pieces.iter().enumerate() {
            let (place, offset) = sources[piece.source as usize];
            let start = if place == INLINE { encoder.ends[INLINE] } else { offset + piece.start };
            if place == INLINE
                && start + piece.len <= ContentWriter::INLINE_BYTES as u64
                && let Some(bytes) = contents.sources[piece.source as usize].bytes()
            {
                inline.extend_from_slice(&bytes[piece.range()]);
            }
            encoder.push(place, start, piece.len, index + 1 < content.pieces.len());
        }
    }
    if inline.len() as u64 != encoder.ends[INLINE] {
        inline = Vec::new();
    }
    ContentTrace { pieces: encoder.bytes.into(), inline: inline.into(), blobs }
}

/// What an event knows of one FlowFile's content.
#[derive(Clone, Debug)]
pub struct Traced {
    pub size: u64,
    /// `None` if it was not kept, or not asked for. Its blobs may have gone since.
    pub content: Option<Content>,
}

/// The given rows, which must ascend.
pub fn decode(trace: &ContentTrace, rows: &[u32], with_content: bool) -> io::Result<Vec<Traced>> {
    let damaged = || io::Error::new(io::ErrorKind::InvalidData, "an event's content is damaged");
    let (mut bytes, mut ends) = (&trace.pieces[..], vec![0u64; FIRST_BLOB + trace.blobs.len()]);
    let (mut place, mut gap, mut row) = (INLINE, 0, 0);
    let mut found = Vec::with_capacity(rows.len());
    for &wanted in rows {
        let (mut size, mut builder) = (0u64, with_content.then(ContentsBuilder::default));
        while row <= wanted {
            let word = decode_varint(&mut bytes)?;
            if word & 1 == 1 {
                place = decode_varint(&mut bytes)? as usize;
                let zigzag = decode_varint(&mut bytes)?;
                gap = (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64);
            }
            let end = ends.get_mut(place).ok_or_else(damaged)?;
            let start = end.checked_add_signed(gap).ok_or_else(damaged)?;
            *end = start.checked_add(word >> 2).ok_or_else(damaged)?;
            if row == wanted && *end > start {
                size = size.saturating_add(*end - start);
                match (place, &mut builder) {
                    (INLINE, Some(builder)) if *end <= trace.inline.len() as u64 => {
                        builder.append_bytes(&trace.inline[start as usize..*end as usize]);
                    }
                    (FIRST_BLOB.., Some(builder)) => {
                        let id = Id::from_bytes(&trace.blobs[place - FIRST_BLOB]).ok_or_else(damaged)?;
                        builder.append_range(Content::blob(id, *end).view(), start..*end);
                    }
                    _ => builder = None,
                }
            }
            row += u32::from(word & 2 == 0);
        }
        found.push(Traced { size, content: builder.map(ContentsBuilder::finish_one) });
    }
    Ok(found)
}

#[cfg(test)]
mod tests {
    use std::io::{Read, Write};

    use super::*;
    use crate::{Blobs, ContentReader, MemoryBlobs};

    #[test]
    fn any_rows_read_back_the_same() {
        let (mut random, blobs) = (fastrand::Rng::with_seed(7), MemoryBlobs::default());
        let bytes: Vec<u8> = (0..1000).map(|_| random.u8(..)).collect();
        let mut writer = blobs.create().unwrap();
        writer.write_all(&bytes).unwrap();
        let sources = [Content::blob(writer.finish().unwrap(), 1000), Content::from(bytes.clone())];
        for _ in 0..200 {
            let (mut builder, mut expected) = (ContentsBuilder::default(), Vec::new());
            for _ in 0..20 {
                let mut row = Vec::new();
                for _ in 0..random.usize(..4) {
                    let start = random.usize(..900);
                    let end = start + random.usize(..100);
                    builder.append_range(sources[random.usize(..2)].view(), start as u64..end as u64);
                    row.extend_from_slice(&bytes[start..end]);
                }
                builder.end_row();
                expected.push(row);
            }
            let rows: Vec<u32> = (0..20).filter(|_| random.bool()).collect();
            for (traced, &row) in decode(&encode(&builder.finish()), &rows, true).unwrap().into_iter().zip(&rows) {
                let mut read = Vec::new();
                ContentReader::new(traced.content.unwrap().view(), &blobs).read_to_end(&mut read).unwrap();
                assert_eq!((traced.size, &read), (read.len() as u64, &expected[row as usize]));
            }
        }
    }

    #[test]
    fn bulk_content_is_not_copied() {
        let mut builder = ContentsBuilder::default();
        (0..3).for_each(|_| builder.push_bytes(&[1; 100_000]));
        let trace = encode(&builder.finish());
        let traced = decode(&trace, &[0], true).unwrap().remove(0);
        assert_eq!((trace.inline.len(), traced.size, traced.content.is_none()), (0, 100_000, true));
    }
}
