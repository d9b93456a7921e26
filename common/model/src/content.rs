//! Content as ranges. A FlowFile's content is a list of pieces, each a range of a source: a buffer in memory, part of a
//! stored blob, or both when a blob has been read.

use std::collections::HashMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::Id;

#[derive(Clone, Debug)]
pub(crate) enum Source {
    Memory(Bytes),
    /// `cached` is the blob's bytes from `offset` on, and covers every piece that refers to this source.
    Blob {
        id: Id,
        offset: u64,
        cached: Option<Bytes>,
    },
}

impl Source {
    #[inline]
    pub fn bytes(&self) -> Option<&Bytes> {
        match self {
            Self::Memory(bytes) => Some(bytes),
            Self::Blob { cached, .. } => cached.as_ref(),
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Piece {
    pub source: u32,
    pub start: u64,
    pub len: u64,
}

impl Piece {
    #[inline]
    pub fn range(&self) -> Range<usize> {
        self.start as usize..(self.start + self.len) as usize
    }
}

/// The content of every FlowFile in a batch.
#[derive(Clone, Debug, Default)]
pub struct Contents {
    pub(crate) sources: Arc<[Source]>,
    pub(crate) pieces: Arc<Vec<Piece>>,
    /// Where each row's pieces end; `None` when each row has exactly one.
    pub(crate) ends: Option<Arc<Vec<u32>>>,
}

/// Content that uses less than this part of the stored bytes it spans is cheaper to copy than to read again.
const SPARSE_BELOW_ONE_IN: u64 = 24;

impl Contents {
    pub fn len(&self) -> usize {
        self.ends.as_ref().map_or(self.pieces.len(), |ends| ends.len())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    #[inline]
    pub fn get(&self, row: usize) -> ContentRef<'_> {
        let range = match &self.ends {
            None => row..row + 1,
            Some(ends) => row.checked_sub(1).map_or(0, |before| ends[before] as usize)..ends[row] as usize,
        };
        ContentRef { sources: &self.sources, pieces: &self.pieces[range] }
    }

    /// All rows, back to back.
    pub fn joined(&self) -> ContentRef<'_> {
        ContentRef { sources: &self.sources, pieces: &self.pieces }
    }

    pub fn select(&self, rows: &[u32]) -> Self {
        let sources = self.sources.clone();
        if self.ends.is_none() {
            let pieces = rows.iter().map(|&row| self.pieces[row as usize]).collect();
            return Self { sources, pieces: Arc::new(pieces), ends: None };
        }
        let mut pieces = Vec::with_capacity(rows.len());
        let mut ends = Vec::with_capacity(rows.len());
        for &row in rows {
            pieces.extend_from_slice(self.get(row as usize).pieces);
            ends.push(pieces.len() as u32);
        }
        Self { sources, pieces: Arc::new(pieces), ends: Some(Arc::new(ends)) }
    }

    pub fn concat<'a>(parts: impl Iterator<Item = &'a Contents> + Clone) -> Self {
        let mut builder = ContentsBuilder::default();
        builder.pieces.reserve_exact(parts.clone().map(|part| part.pieces.len()).sum());
        for part in parts {
            let (first, start) = (builder.first_source(&part.sources), builder.pieces.len() as u32);
            builder.pieces.extend(part.pieces.iter().map(|piece| Piece { source: first + piece.source, ..*piece }));
            match &part.ends {
                Some(ends) => builder.ends.extend(ends.iter().map(|end| start + end)),
                None => builder.ends.extend(start + 1..=builder.pieces.len() as u32),
            }
        }
        builder.row_start = builder.pieces.len();
        builder.finish()
    }

    /// The blobs that it may refer to, perhaps more than once.
    pub fn blobs(&self) -> impl Iterator<Item = Id> {
        self.sources.iter().filter_map(|source| if let Source::Blob { id, .. } = source { Some(*id) } else { None })
    }

    /// The bytes that are not in the Store.
    pub fn unstored_bytes(&self) -> u64 {
        let unstored = |piece: &&Piece| matches!(self.sources[piece.source as usize], Source::Memory(_));
        self.pieces.iter().filter(unstored).map(|piece| piece.len).sum()
    }

    /// The same content, sharing no memory that it does not use: one source for each blob, and one for all the rest.
    pub fn detached(&self) -> Self {
        let mut used = vec![0u64; self.sources.len()];
        for piece in self.pieces.iter() {
            used[piece.source as usize] += piece.len;
        }
        enum Fate<'a> {
            Refer {
                source: u32,
                offset: u64,
            },
            Copy(&'a [u8]),
            /// Pieces overlap, as a repeated demarcator does, so the whole source is smaller than its uses.
            Share {
                offset: u64,
            },
        }
        let mut buffer = Vec::new();
        let mut sources = vec![Source::Memory(Bytes::new())];
        let mut blobs = HashMap::new();
        let mut fates = Vec::with_capacity(used.len());
        for (source, &used) in self.sources.iter().zip(&used) {
            fates.push(match (source, source.bytes()) {
                _ if used == 0 => Fate::Copy(&[]),
                (Source::Blob { .. }, Some(bytes)) if used * SPARSE_BELOW_ONE_IN < bytes.len() as u64 => {
                    Fate::Copy(bytes)
                }
                (&Source::Blob { id, offset, .. }, _) => {
                    let source = *blobs.entry(id).or_insert_with(|| {
                        sources.push(Source::Blob { id, offset: 0, cached: None });
                        sources.len() as u32 - 1
                    });
                    Fate::Refer { source, offset }
                }
                (Source::Memory(bytes), _) if used < bytes.len() as u64 => Fate::Copy(bytes),
                (Source::Memory(bytes), _) => {
                    buffer.extend_from_slice(bytes);
                    Fate::Share { offset: (buffer.len() - bytes.len()) as u64 }
                }
            });
        }
        let moved = |piece: &Piece| match fates[piece.source as usize] {
            _ if piece.len == 0 => Piece { source: 0, start: 0, len: 0 },
            Fate::Refer { source, offset } => Piece { source, start: offset + piece.start, len: piece.len },
            Fate::Share { offset } => Piece { source: 0, start: offset + piece.start, len: piece.len },
            Fate::Copy(bytes) => {
                buffer.extend_from_slice(&bytes[piece.range()]);
                Piece { source: 0, start: buffer.len() as u64 - piece.len, len: piece.len }
            }
        };
        let pieces = self.pieces.iter().map(moved).collect();
        sources[0] = Source::Memory(buffer.into());
        Self { sources: sources.into(), pieces: Arc::new(pieces), ends: self.ends.clone() }
    }
}

/// One FlowFile's content, borrowed. Read it with a [`ContentReader`](crate::ContentReader).
#[derive(Clone, Copy, Debug)]
pub struct ContentRef<'a> {
    pub(crate) sources: &'a Arc<[Source]>,
    pub(crate) pieces: &'a [Piece],
}

impl<'a> ContentRef<'a> {
    #[inline]
    pub fn len(&self) -> u64 {
        self.pieces.iter().map(|piece| piece.len).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The bytes, if they lie in memory in one piece.
    #[inline]
    pub fn as_bytes(&self) -> Option<&'a [u8]> {
        match self.pieces {
            [] => Some(&[]),
            [piece] => self.sources[piece.source as usize].bytes().map(|bytes| &bytes[piece.range()]),
            _ => None,
        }
    }

    /// Whether reading it needs no I/O.
    pub fn is_in_memory(&self) -> bool {
        self.pieces.iter().all(|piece| self.sources[piece.source as usize].bytes().is_some())
    }

    pub fn to_content(self) -> Content {
        let ends = Some(Arc::new(vec![self.pieces.len() as u32]));
        Content(Contents { sources: self.sources.clone(), pieces: Arc::new(self.pieces.to_vec()), ends })
    }

    /// A part of the content, without reading it. The range is clipped to the content.
    pub fn slice(self, range: Range<u64>) -> Content {
        let mut builder = ContentsBuilder::default();
        builder.append_range(self, range);
        builder.finish_one()
    }
}

/// One FlowFile's content, owned.
#[derive(Clone, Debug, Default)]
pub struct Content(Contents);

impl Content {
    pub(crate) fn of_source(source: Source, len: u64) -> Self {
        let pieces = Arc::new(vec![Piece { source: 0, start: 0, len }]);
        Self(Contents { sources: Arc::new([source]), pieces, ends: None })
    }

    /// A whole stored blob.
    pub fn blob(id: Id, len: u64) -> Self {
        Self::of_source(Source::Blob { id, offset: 0, cached: None }, len)
    }

    #[inline]
    pub fn view(&self) -> ContentRef<'_> {
        self.0.joined()
    }

    pub fn len(&self) -> u64 {
        self.view().len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

impl From<Bytes> for Content {
    fn from(bytes: Bytes) -> Self {
        let len = bytes.len() as u64;
        Self::of_source(Source::Memory(bytes), len)
    }
}

impl From<Vec<u8>> for Content {
    fn from(bytes: Vec<u8>) -> Self {
        Bytes::from(bytes).into()
    }
}

impl From<String> for Content {
    fn from(text: String) -> Self {
        Bytes::from(text).into()
    }
}

impl From<&str> for Content {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

/// Builds [`Contents`] row by row: `append…` any number of parts, then [`end_row`](Self::end_row); or `push…` a row.
#[derive(Default)]
pub struct ContentsBuilder {
    /// Source 0.
    buffer: Vec<u8>,
    /// The source lists that were appended from, kept alive so that their addresses identify them.
    lists: Vec<Arc<[Source]>>,
    first_source_by_address: HashMap<usize, u32>,
    /// The last two of those: a merge alternates between its members and a demarcator.
    recent: [(usize, u32); 2],
    sources: u32,
    pieces: Vec<Piece>,
    ends: Vec<u32>,
    row_start: usize,
}

impl ContentsBuilder {
    /// The rows that have been ended.
    #[inline]
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    #[inline]
    fn first_source(&mut self, list: &Arc<[Source]>) -> u32 {
        let address = list.as_ptr() as usize;
        match self.recent {
            [(known, first), _] | [_, (known, first)] if known == address => first,
            _ => self.adopt(list),
        }
    }

    #[cold]
    fn adopt(&mut self, list: &Arc<[Source]>) -> u32 {
        let address = list.as_ptr() as usize;
        let first = *self.first_source_by_address.entry(address).or_insert_with(|| {
            self.lists.push(list.clone());
            self.sources += list.len() as u32;
            1 + self.sources - list.len() as u32
        });
        self.recent = [(address, first), self.recent[0]];
        first
    }

    #[inline]
    fn append_piece(&mut self, piece: Piece) {
        match self.pieces[self.row_start..].last_mut() {
            _ if piece.len == 0 => {}
            Some(last) if last.source == piece.source && last.start + last.len == piece.start => last.len += piece.len,
            _ => self.pieces.push(piece),
        }
    }

    /// Refers to `content` without copying it.
    #[inline]
    pub fn append(&mut self, content: ContentRef<'_>) {
        let first = self.first_source(content.sources);
        for piece in content.pieces {
            self.append_piece(Piece { source: first + piece.source, ..*piece });
        }
    }

    /// Refers to a part of `content` without copying it. The range is clipped to the content.
    #[inline]
    pub fn append_range(&mut self, content: ContentRef<'_>, range: Range<u64>) {
        let first = self.first_source(content.sources);
        let mut position = 0;
        for piece in content.pieces {
            let (from, to) = (range.start.max(position), range.end.min(position + piece.len));
            if from < to {
                self.append_piece(Piece {
                    source: first + piece.source,
                    start: piece.start + from - position,
                    len: to - from,
                });
            }
            position += piece.len;
            if position >= range.end {
                break;
            }
        }
    }

    #[inline]
    pub fn append_bytes(&mut self, bytes: &[u8]) {
        self.append_with(|buffer| buffer.extend_from_slice(bytes));
    }

    /// Appends what `write` adds to the end of the buffer.
    #[inline]
    pub fn append_with<T>(&mut self, write: impl FnOnce(&mut Vec<u8>) -> T) -> T {
        let start = self.buffer.len() as u64;
        let result = write(&mut self.buffer);
        self.append_piece(Piece { source: 0, start, len: self.buffer.len() as u64 - start });
        result
    }

    /// The size of the row that has not been ended.
    #[inline]
    pub fn row_bytes(&self) -> u64 {
        self.pieces[self.row_start..].iter().map(|piece| piece.len).sum()
    }

    #[inline]
    pub fn end_row(&mut self) {
        if self.pieces.len() == self.row_start {
            self.pieces.push(Piece { source: 0, start: 0, len: 0 });
        }
        self.row_start = self.pieces.len();
        self.ends.push(self.row_start as u32);
    }

    #[inline]
    pub fn push(&mut self, content: ContentRef<'_>) {
        self.append(content);
        self.end_row();
    }

    #[inline]
    pub fn push_range(&mut self, content: ContentRef<'_>, range: Range<u64>) {
        self.append_range(content, range);
        self.end_row();
    }

    #[inline]
    pub fn push_bytes(&mut self, bytes: &[u8]) {
        self.append_bytes(bytes);
        self.end_row();
    }

    /// The rows that have been ended.
    pub fn finish(mut self) -> Contents {
        self.pieces.truncate(self.row_start);
        let adopted = self.lists.iter().flat_map(|list| list.iter().cloned());
        let sources = std::iter::once(Source::Memory(self.buffer.into())).chain(adopted).collect();
        let ends = (self.ends.len() != self.pieces.len()).then(|| Arc::new(self.ends));
        Contents { sources, pieces: Arc::new(self.pieces), ends }
    }

    /// Everything that was appended, as one FlowFile's content.
    pub fn finish_one(mut self) -> Content {
        self.end_row();
        Content(self.finish())
    }
}
