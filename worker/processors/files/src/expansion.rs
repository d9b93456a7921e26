//! Feeds content to a decoder, and bounds what comes out of it.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{self, BufRead, Read, Seek, SeekFrom, Write};

use flumen_model::{ContentRef, ContentWriter, FlowFile};
use flumen_processor::{Context, DataSize, Error};

/// One FlowFile's content, in a format that makes it larger.
pub struct Packed<'a> {
    pub content: ContentRef<'a>,
    pub cx: &'a Context,
    format: &'static str,
    limit: DataSize,
    /// Decoders wrap errors as they like, but a fault of the Store must not be blamed on the content.
    store_fault: Cell<Option<Error>>,
}

impl<'a> Packed<'a> {
    pub fn new(content: ContentRef<'a>, format: &'static str, limit: DataSize, cx: &'a Context) -> Self {
        Self { content, cx, format, limit, store_fault: Cell::new(None) }
    }

    pub fn reader(&self) -> PackedReader<'_> {
        PackedReader { packed: self, position: 0, window: Vec::new(), window_start: 0 }
    }

    /// What a decoder's error means.
    pub fn blame(&self, error: impl Display) -> Error {
        let invalid = || Error::failed(format!("the content cannot be read as {}: {error}", self.format));
        self.store_fault.take().unwrap_or_else(invalid)
    }

    pub fn check_size(&self, expanded_bytes: u64) -> Result<(), Error> {
        if expanded_bytes > self.limit.0 {
            return Err(Error::failed(format!("the content expands past `Maximum Expanded Size`, {}", self.limit)));
        }
        Ok(())
    }

    /// Copies all that the decoder gives. `check` sees the running total before each write.
    pub fn drain(
        &self,
        decoder: &mut dyn Read,
        writer: &mut dyn Write,
        check: impl Fn(u64) -> Result<(), Error>,
    ) -> Result<u64, Error> {
        let (mut buffer, mut total) = ([0; 32 << 10], 0);
        while let len @ 1.. = decoder.read(&mut buffer).map_err(|error| self.blame(error))? {
            total += len as u64;
            check(total)?;
            writer.write_all(&buffer[..len])?;
        }
        Ok(total)
    }
}

pub struct PackedReader<'a> {
    packed: &'a Packed<'a>,
    position: u64,
    window: Vec<u8>,
    window_start: u64,
}

impl BufRead for PackedReader<'_> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        const WINDOW_BYTES: u64 = 4 * ContentWriter::INLINE_BYTES as u64;
        let Packed { content, cx, store_fault, .. } = self.packed;
        if self.position >= content.len() {
            return Ok(&[]);
        }
        if let Some(bytes) = content.as_bytes() {
            return Ok(&bytes[self.position as usize..]);
        }
        if !(self.window_start..self.window_start + self.window.len() as u64).contains(&self.position) {
            // Aligned, so that a search backwards does not fetch at every step.
            self.window_start = self.position - self.position % WINDOW_BYTES;
            self.window.clear();
            let part = content.slice(self.window_start..content.len().min(self.window_start + WINDOW_BYTES));
            if let Err(error) = cx.read(part.view()).copy_to(&mut self.window) {
                store_fault.set(Some(error.into()));
                return Err(io::ErrorKind::Other.into());
            }
        }
        Ok(&self.window[(self.position - self.window_start) as usize..])
    }

    fn consume(&mut self, len: usize) {
        self.position += len as u64;
    }
}

impl Read for PackedReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.fill_buf()?.read(buffer)?;
        self.consume(len);
        Ok(len)
    }
}

impl Seek for PackedReader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
            SeekFrom::End(offset) => self.packed.content.len().checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}

/// The format that `mime.type` names: `gzip` for `Application/x-gzip; a=b`.
pub fn subtype(flowfile: FlowFile<'_>) -> Result<String, Error> {
    let missing = || Error::failed("the format should come from `mime.type`, but the FlowFile has none");
    let media_type = flowfile.attribute("mime.type").ok_or_else(missing)?.to_ascii_lowercase();
    let essence = media_type.split(';').next().unwrap_or_default().trim();
    Ok(essence.strip_prefix("application/").unwrap_or_default().trim_start_matches("x-").to_owned())
}
