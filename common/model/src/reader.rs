//! Reading content. Neighbouring pieces of a blob are fetched with one read, so a million lines cost a few hundred.

use std::io::{self, BufRead, Read, Write};
use std::ops::Deref;
use std::sync::Arc;

use bytes::Bytes;

use crate::content::{Piece, Source};
use crate::{Blobs, Content, ContentRef, Contents, Id};

/// Streams one FlowFile's content. Open it again to read it again.
pub struct ContentReader<'a> {
    blobs: &'a dyn Blobs,
    sources: &'a [Source],
    /// What is left, of which `consumed` bytes of the first have been read.
    pieces: &'a [Piece],
    consumed: u64,
    window: Window,
}

/// The part of a blob that was read last.
struct Window {
    blob: Id,
    start: u64,
    bytes: Bytes,
}

/// How many pieces of other sources, such as demarcators, may lie between two that one read fetches.
const LOOKAHEAD_PIECES: usize = 8;

impl<'a> ContentReader<'a> {
    pub fn new(content: ContentRef<'a>, blobs: &'a dyn Blobs) -> Self {
        let window = Window { blob: Id(0), start: 0, bytes: Bytes::new() };
        Self { blobs, sources: content.sources, pieces: content.pieces, consumed: 0, window }
    }

    #[cold]
    fn fetch(&mut self, blob: Id, start: u64) -> io::Result<()> {
        let limit = start + self.blobs.window_bytes();
        let seek_cost = self.blobs.seek_cost_bytes();
        let (mut end, mut skipped) = (start, 0);
        for piece in self.pieces {
            match self.sources[piece.source as usize] {
                Source::Blob { id, offset, .. } if id == blob => {
                    let (from, to) = (offset + piece.start, offset + piece.start + piece.len);
                    if to < start || from > end + seek_cost || from >= limit {
                        break;
                    }
                    (end, skipped) = (end.max(to), 0);
                }
                _ => skipped += 1,
            }
            if skipped > LOOKAHEAD_PIECES || end >= limit {
                break;
            }
        }
        // Freed first, so that the allocator hands back memory that is still in the cache.
        self.window.bytes = Bytes::new();
        self.window = Window { blob, start, bytes: self.blobs.read(blob, start..end.min(limit))? };
        Ok(())
    }

    /// Writes the rest to `writer` in large writes, however small the pieces are.
    pub fn copy_to(&mut self, writer: &mut impl Write) -> io::Result<()> {
        const BUFFER_BYTES: usize = 256 << 10;
        let mut buffer = Vec::new();
        loop {
            let bytes = self.fill_buf()?;
            let len = bytes.len();
            if len == 0 || buffer.len() + len > BUFFER_BYTES {
                writer.write_all(&buffer)?;
                buffer.clear();
            }
            match len {
                0 => return Ok(()),
                BUFFER_BYTES.. => writer.write_all(bytes)?,
                _ => buffer.extend_from_slice(bytes),
            }
            self.consume(len);
        }
    }

    /// The next `len` bytes or fewer, in memory; `None` at the end. Ranges of the result still refer to the Store where
    /// the content does, so children cut from it are neither read nor written again.
    pub fn next_chunk(&mut self, len: usize) -> io::Result<Option<Loaded>> {
        let available = self.fill_buf()?.len().min(len);
        let Some(piece) = self.pieces.first() else { return Ok(None) };
        let start = piece.start + self.consumed;
        let is_whole_or_large = available == len || self.pieces.len() == 1 || available >= 32 << 10;
        let source = if is_whole_or_large {
            let part = |bytes: &Bytes, from: u64| bytes.slice(from as usize..from as usize + available);
            let source = match &self.sources[piece.source as usize] {
                Source::Memory(bytes) => Source::Memory(part(bytes, start)),
                Source::Blob { id, offset, cached } => {
                    let window = || part(&self.window.bytes, offset + start - self.window.start);
                    let cached = cached.as_ref().map_or_else(window, |bytes| part(bytes, start));
                    Source::Blob { id: *id, offset: offset + start, cached: Some(cached) }
                }
            };
            self.consume(available);
            source
        } else {
            let mut bytes = Vec::new();
            self.take(len.min(1 << 20) as u64).read_to_end(&mut bytes)?;
            Source::Memory(bytes.into())
        };
        let bytes = source.bytes().cloned().unwrap_or_default();
        Ok(Some(Loaded { content: Content::of_source(source, bytes.len() as u64), bytes }))
    }
}

/// Bytes in memory, together with the content that they are.
pub struct Loaded {
    pub bytes: Bytes,
    pub content: Content,
}

impl Deref for Loaded {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.bytes
    }
}

impl BufRead for ContentReader<'_> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while let [first, rest @ ..] = self.pieces
            && first.len == self.consumed
        {
            (self.pieces, self.consumed) = (rest, 0);
        }
        let Some(piece) = self.pieces.first() else { return Ok(&[]) };
        match &self.sources[piece.source as usize] {
            Source::Memory(bytes) | Source::Blob { cached: Some(bytes), .. } => {
                Ok(&bytes[piece.range()][self.consumed as usize..])
            }
            &Source::Blob { id, offset, cached: None } => {
                let position = offset + piece.start + self.consumed;
                let Window { blob, start, bytes } = &self.window;
                if *blob != id || !(*start..start + bytes.len() as u64).contains(&position) {
                    self.fetch(id, position)?;
                }
                let bytes = &self.window.bytes[(position - self.window.start) as usize..];
                Ok(&bytes[..bytes.len().min((piece.len - self.consumed) as usize)])
            }
        }
    }

    #[inline]
    fn consume(&mut self, amount: usize) {
        self.consumed += amount as u64;
    }
}

impl Read for ContentReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let amount = self.fill_buf()?.read(buffer)?;
        self.consume(amount);
        Ok(amount)
    }
}

impl Contents {
    /// The same content, with small stored rows read into memory, `budget` bytes at most.
    pub fn preloaded(&self, blobs: &dyn Blobs, mut budget: u64) -> io::Result<Self> {
        const SMALL_BYTES: u64 = 64 << 10;
        if self.sources.iter().all(|source| source.bytes().is_some()) {
            return Ok(self.clone());
        }
        let (mut wanted, mut first_piece) = (Vec::new(), 0);
        for content in (0..self.len()).map(|row| self.get(row)) {
            for (index, piece) in (first_piece..).zip(if content.len() <= SMALL_BYTES { content.pieces } else { &[] }) {
                if let Source::Blob { id, offset, cached: None } = self.sources[piece.source as usize] {
                    wanted.push((id, offset + piece.start, index));
                }
            }
            first_piece += content.pieces.len();
        }
        if wanted.is_empty() {
            return Ok(self.clone());
        }
        wanted.sort_unstable();
        let (mut sources, mut pieces) = (self.sources.to_vec(), self.pieces.to_vec());
        let mut rest = &wanted[..];
        while let Some(&(blob, first, _)) = rest.first() {
            let (mut end, mut count) = (first, 0);
            for &(id, start, index) in rest {
                let next_end = end.max(start + pieces[index].len);
                if id != blob || start > end + blobs.seek_cost_bytes() || next_end - first > budget {
                    break;
                }
                (end, count) = (next_end, count + 1);
            }
            if count == 0 {
                break;
            }
            budget -= end - first;
            sources.push(Source::Blob { id: blob, offset: first, cached: Some(blobs.read(blob, first..end)?) });
            for &(_, start, index) in &rest[..count] {
                pieces[index] =
                    Piece { source: sources.len() as u32 - 1, start: start - first, len: pieces[index].len };
            }
            rest = &rest[count..];
        }
        Ok(Self { sources: sources.into(), pieces: Arc::new(pieces), ends: self.ends.clone() })
    }

    /// The same content, with all of it written to one new blob.
    pub fn stored(&self, blobs: &dyn Blobs) -> io::Result<Self> {
        let mut writer = blobs.create()?;
        ContentReader::new(self.joined(), blobs).copy_to(&mut writer)?;
        let source = Source::Blob { id: writer.finish()?, offset: 0, cached: None };
        let mut end = 0;
        let piece = |row| {
            let len = self.get(row).len();
            end += len;
            Piece { source: 0, start: end - len, len }
        };
        Ok(Self { sources: Arc::new([source]), pieces: Arc::new((0..self.len()).map(piece).collect()), ends: None })
    }
}
