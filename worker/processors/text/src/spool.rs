//! New content, written piece by piece into a buffer that is reused from one FlowFile to the next.

use std::io::Write;

use flumen_model::{Content, ContentWriter, ContentsBuilder};
use flumen_processor::{Context, Error, Verdicts};

pub struct Spool<'a> {
    cx: &'a Context,
    /// The end of the content. Call [`Self::spill`] now and then after adding to it.
    pub buffer: Vec<u8>,
    writer: Option<ContentWriter>,
    stored: Option<Content>,
}

impl<'a> Spool<'a> {
    pub fn new(cx: &'a Context) -> Self {
        Self { cx, buffer: Vec::new(), writer: None, stored: None }
    }

    pub fn clear(&mut self) {
        self.buffer.clear();
        (self.writer, self.stored) = (None, None);
    }

    /// Moves the buffer to the Store if it has grown large.
    #[inline]
    pub fn spill(&mut self) -> Result<(), Error> {
        if self.buffer.len() > ContentWriter::INLINE_BYTES {
            self.writer.get_or_insert_with(|| self.cx.writer()).write_all(&self.buffer)?;
            self.buffer.clear();
        }
        Ok(())
    }

    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> Result<(), Error> {
        self.buffer.extend_from_slice(bytes);
        self.spill()
    }

    /// Ends the content, and gives what appends it to a builder.
    #[inline]
    pub fn seal(&mut self) -> Result<impl FnOnce(&mut ContentsBuilder), Error> {
        self.spill()?;
        if let Some(mut writer) = self.writer.take() {
            writer.write_all(&self.buffer)?;
            self.stored = Some(writer.finish()?);
        }
        Ok(move |content: &mut ContentsBuilder| {
            match &self.stored {
                Some(stored) => content.append(stored.view()),
                None => content.append_bytes(&self.buffer),
            }
            self.clear();
        })
    }

    #[inline]
    pub fn replace_content(&mut self, row: usize, out: &mut Verdicts) -> Result<(), Error> {
        out.set_content(row, self.seal()?);
        Ok(())
    }
}
