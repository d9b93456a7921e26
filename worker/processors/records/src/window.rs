//! A sliding window of decoded text over content.

use std::io::BufRead;

use encoding_rs::{Decoder, DecoderResult, UTF_8, UTF_16BE, mem};
use flumen_model::ContentReader;
use flumen_processor::{Charset, Context, DataSize, Error};

/// Small enough to stay in the processor's cache between decoding and parsing.
const STEP_BYTES: usize = 64 << 10;

pub struct Window<'a> {
    content: ContentReader<'a>,
    charset: Charset,
    /// `None` for ISO-8859-1. A byte-order mark overrides the others.
    decoder: Option<Decoder>,
    text: String,
    start: usize,
    is_last: bool,
    /// What follows `text` cannot be decoded. That is reported once the records before it are read, to name its place.
    is_malformed: bool,
}

impl<'a> Window<'a> {
    pub fn new(content: ContentReader<'a>, charset: Charset) -> Self {
        let decoder = match charset {
            Charset::Latin1 => None,
            Charset::Ascii => Some(UTF_8.new_decoder()),
            Charset::Utf16 => Some(UTF_16BE.new_decoder()),
            Charset::Standard(encoding) => Some(encoding.new_decoder()),
        };
        Self { content, charset, decoder, text: String::new(), start: 0, is_last: false, is_malformed: false }
    }

    #[inline]
    pub fn text(&self) -> &str {
        &self.text[self.start..]
    }

    /// Whether the text reaches the end of the content.
    #[inline]
    pub fn is_last(&self) -> bool {
        self.is_last
    }

    #[inline]
    pub fn consume(&mut self, bytes: usize) {
        self.start += bytes;
    }

    /// At least doubles the text, so that starting a long record again stays linear.
    pub fn grow(&mut self) -> Result<(), Error> {
        if self.is_malformed {
            return Err(Error::failed(format!(
                "the text is not valid {}; check its character set",
                self.charset.name()
            )));
        }
        self.text.drain(..std::mem::take(&mut self.start));
        let limit = Context::WHOLE_DOCUMENT_BYTES as usize;
        if self.text.len() > limit {
            let limit = DataSize(limit as u64);
            return Err(Error::failed(format!("a record is larger than {limit}; is a quote or a bracket left open?")));
        }
        let wanted = (self.text.len() * 2).clamp(STEP_BYTES, limit + 1);
        while self.text.len() < wanted && !self.is_last && !self.is_malformed {
            let bytes = self.content.fill_buf()?;
            let bytes = &bytes[..bytes.len().min(STEP_BYTES)];
            let len = bytes.len();
            if let Some(decoder) = &mut self.decoder {
                self.text.reserve(decoder.max_utf8_buffer_length_without_replacement(len).unwrap_or_default());
                let (result, _) = decoder.decode_to_string_without_replacement(bytes, &mut self.text, len == 0);
                self.is_malformed = result != DecoderResult::InputEmpty;
            } else {
                self.text.push_str(&mem::decode_latin1(bytes));
            }
            self.content.consume(len);
            self.is_last = len == 0 && !self.is_malformed;
        }
        Ok(())
    }
}
