//! EncodeContent.

use std::io::{BufRead, Read};

use data_encoding::{BASE32, BASE64, Encoding, HEXUPPER};
use flumen_expression::Scope;
use flumen_model::{Batch, ContentReader};
use flumen_processor::*;

use crate::spool::Spool;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "EncodeContent",
    summary: "Encodes content as Base64, Base32 or hex, or decodes it.",
    details: "\
Content of any size is streamed. Decoding skips white space and a byte-order mark, needs no padding, and accepts \
Base64's URL alphabet and either letter case of Base32 and hex.

Unlike NiFi, it goes on decoding after padding, so encoded texts that were joined lose nothing, and content that is \
cut off within a byte goes to `failure`.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[],
    build,
};

relationships! {
    SUCCESS = "success": "FlowFiles with their new content.";
    FAILURE = "failure": "FlowFiles that could not be decoded.";
}

choices! {
    enum Mode {
        Encode = "Encode",
        Decode = "Decode",
    }
}

choices! {
    enum Alphabet {
        Base64 = "base64" | "Base64",
        Base32 = "base32" | "Base32",
        Hex = "hex" | "Hexadecimal",
    }
}

choices! {
    enum Layout {
        Single = "SINGLE_LINE" | "Single Line",
        Multiple = "MULTIPLE_LINES" | "Multiple Lines",
    }
}

properties! {
    struct Settings {
        /// The direction.
        "Mode" mode: Mode = "Encode",
        /// The encoding.
        "Encoding" alphabet: Alphabet = "base64",
        /// Whether Base64 and Base32 are written in lines, each ending with LF.
        "Line Output Mode" layout: Layout = "Single Line",
        /// The characters in each line, rounded down to a multiple of 4 for Base64 and of 8 for Base32.
        "Encoded Line Length" line_length: Computed<u64> = "76",
    }
}

/// A multiple of every encoding's block.
const READ_BYTES: usize = 15 << 12;

struct EncodeContent {
    settings: Settings,
    encoding: Encoding,
    /// The characters that stand for a whole number of bytes.
    block: usize,
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let settings: Settings = setup.properties()?;
    if settings.line_length.as_constant() == Some(&0) {
        return setup.invalid("Encoded Line Length", "must be 1 or more");
    }
    let (mut encoding, block, other_spelling) = match settings.alphabet {
        Alphabet::Base64 => (BASE64, 4, ("-_", "+/")),
        Alphabet::Base32 => (BASE32, 8, ("abcdefghijklmnopqrstuvwxyz", "ABCDEFGHIJKLMNOPQRSTUVWXYZ")),
        Alphabet::Hex => (HEXUPPER, 2, ("abcdef", "ABCDEF")),
    };
    if settings.mode == Mode::Decode {
        let mut lenient = encoding.specification();
        (lenient.padding, lenient.check_trailing_bits) = (None, false);
        (lenient.translate.from, lenient.translate.to) = (other_spelling.0.to_owned(), other_spelling.1.to_owned());
        encoding = lenient.encoding().expect("the specification is consistent");
    }
    Some(Processor::transform(EncodeContent { settings, encoding, block }))
}

impl EncodeContent {
    /// With a `width` of 0 there is one line, with no ending.
    fn encode(
        &self,
        mut reader: ContentReader<'_>,
        width: usize,
        work: &mut Vec<u8>,
        spool: &mut Spool<'_>,
    ) -> Result<(), Error> {
        let (mut column, mut wrapped) = (0, Vec::new());
        loop {
            work.clear();
            if reader.by_ref().take(READ_BYTES as u64).read_to_end(work)? == 0 {
                return if column > 0 { spool.write(b"\n") } else { Ok(()) };
            }
            let target = if width == 0 { &mut spool.buffer } else { &mut wrapped };
            let start = target.len();
            target.resize(start + self.encoding.encode_len(work.len()), 0);
            self.encoding.encode_mut(work, &mut target[start..]);
            let mut rest = &wrapped[..];
            while let Some(line) = rest.split_off(..rest.len().min(width - column)).filter(|line| !line.is_empty()) {
                spool.buffer.extend_from_slice(line);
                column = (column + line.len()) % width;
                spool.buffer.extend((column == 0).then_some(b'\n'));
            }
            wrapped.clear();
            spool.spill()?;
        }
    }

    fn decode(&self, mut reader: ContentReader<'_>, symbols: &mut Vec<u8>, spool: &mut Spool<'_>) -> Result<(), Error> {
        symbols.clear();
        if reader.fill_buf()?.starts_with(crate::scan::UTF8_MARK) {
            reader.consume(3);
        }
        while let bytes @ [_, ..] = reader.fill_buf()? {
            let bytes = &bytes[..bytes.len().min(READ_BYTES)];
            let padding = memchr::memchr(b'=', bytes).filter(|_| self.settings.alphabet != Alphabet::Hex);
            for run in bytes[..padding.unwrap_or(bytes.len())].split(u8::is_ascii_whitespace) {
                symbols.extend_from_slice(run);
            }
            let used = padding.map_or(bytes.len(), |padding| padding + 1);
            reader.consume(used);
            let ready = symbols.len() - if padding.is_some() { 0 } else { symbols.len() % self.block };
            self.decode_symbols(&symbols[..ready], spool)?;
            symbols.drain(..ready);
        }
        self.decode_symbols(symbols, spool)
    }

    fn decode_symbols(&self, symbols: &[u8], spool: &mut Spool<'_>) -> Result<(), Error> {
        let name = self.settings.alphabet.value();
        let len = self.encoding.decode_len(symbols.len());
        let len = len.map_err(|_| Error::failed(format!("the content is not {name}: it ends within a byte")))?;
        let start = spool.buffer.len();
        spool.buffer.resize(start + len, 0);
        self.encoding.decode_mut(symbols, &mut spool.buffer[start..]).map_err(|partial| {
            let culprit = symbols[partial.error.position].escape_ascii();
            Error::failed(format!("the content is not {name}: it holds `{culprit}`"))
        })?;
        spool.spill()
    }
}

impl Transform for EncodeContent {
    fn transform(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let Settings { mode, alphabet, layout, line_length } = &self.settings;
        let scope = Scope::new(input);
        let (mut line_length, mut work, mut spool) = (line_length.bind(&scope), Vec::new(), Spool::new(cx));
        out.each(|flowfile, out| {
            spool.clear();
            let reader = cx.read(flowfile.content());
            if *mode == Mode::Decode {
                self.decode(reader, &mut work, &mut spool)?;
            } else {
                let wraps = *layout == Layout::Multiple && *alphabet != Alphabet::Hex;
                let width = if wraps { *line_length.get(flowfile.row)? as usize / self.block * self.block } else { 0 };
                self.encode(reader, width, &mut work, &mut spool)?;
            }
            spool.replace_content(flowfile.row, out)?;
            Ok(SUCCESS)
        })
    }

    fn reads_content(&self) -> bool {
        true
    }
}
