//! Walks through content of any size by offsets, so that its parts can be passed on as ranges.

use std::ops::Range;

use flumen_model::{ContentReader, ContentRef, ContentsBuilder, Loaded};
use flumen_processor::{Context, Error};

const CHUNK_BYTES: usize = 1 << 20;

pub const UTF8_MARK: &[u8] = b"\xef\xbb\xbf";

/// Offsets in the content. The line ending lies between `text_end` and `end`.
#[derive(Clone, Copy, Debug)]
pub struct Line {
    pub start: u64,
    pub text_end: u64,
    pub end: u64,
}

/// A position in some content, and the chunk of it that is in memory.
pub struct Scanner<'a> {
    content: ContentRef<'a>,
    cx: &'a Context,
    reader: ContentReader<'a>,
    /// All of the content, if it is in memory in one piece. No chunk is then loaded.
    whole: Option<&'a [u8]>,
    loaded: Option<Loaded>,
    chunk_start: u64,
    cursor: usize,
}

impl<'a> Scanner<'a> {
    #[inline]
    pub fn new(content: ContentRef<'a>, cx: &'a Context) -> Self {
        let (reader, whole) = (cx.read(content), content.as_bytes());
        Self { content, cx, reader, whole, loaded: None, chunk_start: 0, cursor: 0 }
    }

    /// Starts after a UTF-8 byte-order mark. Refuses UTF-16 and UTF-32, in which a line ending is not one byte.
    pub fn of_text(content: ContentRef<'a>, cx: &'a Context) -> Result<Self, Error> {
        let mut scanner = Self::new(content, cx);
        scanner.peek()?;
        match scanner.bytes(0..content.len().min(3), &mut Vec::new())? {
            UTF8_MARK => scanner.skip_to(3)?,
            [0xff, 0xfe, ..] | [0xfe, 0xff, ..] | [0, 0, 0xfe] => {
                return Err(Error::failed(
                    "the content starts with a UTF-16 or UTF-32 byte-order mark; convert it to UTF-8",
                ));
            }
            _ => {}
        }
        Ok(scanner)
    }

    #[inline]
    fn chunk(&self) -> &[u8] {
        self.whole.or(self.loaded.as_deref()).unwrap_or_default()
    }

    #[inline]
    pub fn position(&self) -> u64 {
        self.chunk_start + self.cursor as u64
    }

    /// Moves to the start of the next chunk, if there is one.
    #[cold]
    fn advance(&mut self) -> Result<bool, Error> {
        self.cursor = self.chunk().len();
        if self.whole.is_some() {
            return Ok(false);
        }
        let Some(next) = self.reader.next_chunk(CHUNK_BYTES)? else { return Ok(false) };
        (self.chunk_start, self.cursor, self.loaded) = (self.position(), 0, Some(next));
        Ok(true)
    }

    #[inline]
    fn peek(&mut self) -> Result<Option<u8>, Error> {
        if self.cursor == self.chunk().len() {
            self.advance()?;
        }
        Ok(self.chunk().get(self.cursor).copied())
    }

    pub fn skip_to(&mut self, position: u64) -> Result<(), Error> {
        while position > self.chunk_start + self.chunk().len() as u64 {
            if !self.advance()? {
                return Ok(());
            }
        }
        self.cursor = (position - self.chunk_start) as usize;
        Ok(())
    }

    /// The next line, which ends with LF, CRLF, CR or the content.
    #[inline]
    pub fn next_line(&mut self) -> Result<Option<Line>, Error> {
        let start = self.position();
        loop {
            let rest = &self.chunk()[self.cursor..];
            if let Some(index) = memchr::memchr2(b'\n', b'\r', rest) {
                let (is_return, text_end) = (rest[index] == b'\r', self.position() + index as u64);
                self.cursor += index + 1;
                if is_return && self.peek()? == Some(b'\n') {
                    self.cursor += 1;
                }
                return Ok(Some(Line { start, text_end, end: self.position() }));
            }
            if !self.advance()? {
                let end = self.position();
                return Ok((end > start).then_some(Line { start, text_end: end, end }));
            }
        }
    }

    /// Moves past the next occurrence of a byte sequence, and says where it starts.
    pub fn find(&mut self, finder: &memchr::memmem::Finder<'_>) -> Result<Option<u64>, Error> {
        let len = finder.needle().len();
        // The bytes before this chunk in which an occurrence may have begun.
        let mut seam = Vec::new();
        loop {
            let rest = &self.chunk()[self.cursor..];
            let carried = seam.len();
            if carried > 0 {
                seam.extend_from_slice(&rest[..rest.len().min(len - 1)]);
            }
            if let Some(index) = finder.find(&seam).or_else(|| Some(carried + finder.find(rest)?)) {
                self.cursor += index + len - carried;
                return Ok(Some(self.position() - len as u64));
            }
            seam.truncate(carried);
            seam.extend_from_slice(&rest[rest.len().saturating_sub(len - 1)..]);
            seam.drain(..seam.len().saturating_sub(len - 1));
            if !self.advance()? {
                return Ok(None);
            }
        }
    }

    #[inline]
    fn within_chunk(&self, range: &Range<u64>) -> Option<Range<u64>> {
        let (start, end) = (range.start.checked_sub(self.chunk_start)?, range.end - self.chunk_start);
        (end <= self.chunk().len() as u64).then_some(start..end)
    }

    /// Refers to a part of the content, through the chunk if it can, so that the next processor need not read it.
    #[inline]
    pub fn append(&self, range: Range<u64>, builder: &mut ContentsBuilder) {
        match (&self.loaded, self.within_chunk(&range)) {
            (Some(loaded), Some(range)) => builder.append_range(loaded.content.view(), range),
            _ => builder.append_range(self.content, range),
        }
    }

    /// A part of the content: borrowed from the chunk, or else read into `buffer`.
    #[inline]
    pub fn bytes<'b>(&'b self, range: Range<u64>, buffer: &'b mut Vec<u8>) -> Result<&'b [u8], Error> {
        if let Some(range) = self.within_chunk(&range) {
            return Ok(&self.chunk()[range.start as usize..range.end as usize]);
        }
        *buffer = self.cx.read_whole(self.content.slice(range).view(), &mut Vec::new())?.to_vec();
        Ok(buffer)
    }
}
