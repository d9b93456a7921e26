//! ConvertCharacterSet.

use std::io::{BufRead, Write};

use encoding_rs::{DecoderResult, Encoder, EncoderResult, ISO_2022_JP, UTF_16BE};
use flumen_expression::Scope;
use flumen_model::{Batch, ContentReader, ContentWriter};
use flumen_processor::*;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "ConvertCharacterSet",
    summary: "Rewrites text from one character set in another.",
    details: "\
Content of any size is streamed. The character sets are those of the web's Encoding Standard, and `ISO-8859-1` and \
`US-ASCII` proper; there is no EBCDIC or UTF-32. `UTF-16` is read as its byte-order mark says, big-endian without one, \
and is written big-endian with one.

Differences from NiFi:

- Bytes that are not valid, and characters that the output's set lacks, do not become `?`. The FlowFile goes to \
quarantine unchanged, with the reason.
- A byte-order mark at the start of Unicode input is dropped.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[],
    build: |setup| Some(Processor::transform(setup.properties::<Settings>()?)),
};

relationships! {
    SUCCESS = "success": "FlowFiles with their new content.";
}

properties! {
    struct Settings {
        /// What the content is in.
        "Input Character Set" from: Computed<Charset>,
        /// What it should be in.
        "Output Character Set" to: Computed<Charset>,
    }
}

const CHUNK_BYTES: usize = 64 << 10;

/// Gives `write` the text piece by piece, and says which piece is the last.
fn decode(
    mut reader: ContentReader<'_>,
    charset: Charset,
    text: &mut String,
    mut write: impl FnMut(&str, bool) -> Result<(), Error>,
) -> Result<(), Error> {
    let mut decoder = match charset {
        Charset::Latin1 | Charset::Ascii => None,
        Charset::Utf16 => Some(UTF_16BE.new_decoder()),
        Charset::Standard(encoding) => Some(encoding.new_decoder_with_bom_removal()),
    };
    let mut offset = 0;
    loop {
        let bytes = reader.fill_buf()?;
        let (len, is_last) = (bytes.len().min(CHUNK_BYTES), bytes.is_empty());
        if let Some(decoder) = &mut decoder {
            text.clear();
            text.reserve(decoder.max_utf8_buffer_length_without_replacement(len).expect("a chunk is small"));
            let result = decoder.decode_to_string_without_replacement(&bytes[..len], text, is_last);
            if let (DecoderResult::Malformed(bad, after), read) = result {
                let at = (offset + read).saturating_sub(usize::from(bad + after));
                return Err(Error::failed(format!("the content is not valid {} at byte {at}", charset.name())));
            }
            write(text, is_last)?;
        } else {
            write(&charset.decode(&bytes[..len])?, is_last)?;
        }
        if is_last {
            return Ok(());
        }
        reader.consume(len);
        offset += len;
    }
}

struct Encoding {
    charset: Charset,
    /// For the one character set whose bytes depend on what came before.
    stateful: Option<Encoder>,
    writer: ContentWriter,
}

impl Encoding {
    fn write(&mut self, text: &str, is_last: bool) -> Result<(), Error> {
        let lacks = |c: char| Error::failed(format!("{} lacks `{c}` (U+{:04X})", self.charset.name(), u32::from(c)));
        if let Some(encoder) = &mut self.stateful {
            let most = encoder.max_buffer_length_from_utf8_without_replacement(text.len()).expect("a chunk is small");
            let mut bytes = Vec::with_capacity(most);
            return match encoder.encode_from_utf8_to_vec_without_replacement(text, &mut bytes, is_last).0 {
                EncoderResult::Unmappable(c) => Err(lacks(c)),
                _ => Ok(self.writer.write_all(&bytes)?),
            };
        }
        if !text.is_empty() {
            let is_lacking = |c: &char| self.charset.encode(c.encode_utf8(&mut [0; 4])).is_err();
            let bytes =
                self.charset.encode(text).map_err(|error| text.chars().find(is_lacking).map_or(error, lacks))?;
            self.writer.write_all(&bytes)?;
            // The byte-order mark is written once.
            if self.charset == Charset::Utf16 {
                self.charset = Charset::Standard(UTF_16BE);
            }
        }
        Ok(())
    }
}

impl Transform for Settings {
    fn transform(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let scope = Scope::new(input);
        let (mut from, mut to, mut text) = (self.from.bind(&scope), self.to.bind(&scope), String::new());
        out.each(|flowfile, out| {
            let (from, charset) = (*from.get(flowfile.row)?, *to.get(flowfile.row)?);
            let stateful = (charset == Charset::Standard(ISO_2022_JP)).then(|| ISO_2022_JP.new_encoder());
            let mut encoding = Encoding { charset, stateful, writer: cx.writer() };
            decode(cx.read(flowfile.content()), from, &mut text, |text, is_last| encoding.write(text, is_last))?;
            let content = encoding.writer.finish()?;
            out.set_content(flowfile.row, |new| new.append(content.view()));
            Ok(SUCCESS)
        })
    }

    fn reads_content(&self) -> bool {
        true
    }
}
