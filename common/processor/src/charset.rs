//! Character sets, under the names that Java gives them.

use std::borrow::Cow;

use encoding_rs::{Encoding, UTF_8, UTF_16BE, UTF_16LE, mem};

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Charset {
    /// The web's standard, which the library follows, reads this name and the next as windows-1252.
    Latin1,
    Ascii,
    /// Big-endian unless a byte-order mark says otherwise, and written with one.
    Utf16,
    Standard(&'static Encoding),
}

impl Charset {
    pub const UTF8: Self = Self::Standard(&encoding_rs::UTF_8_INIT);
    pub(crate) const EXPECTED: &str = "a character set such as `UTF-8`, `ISO-8859-1` or `windows-1252`";

    pub fn named(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().replace(['-', '_'], "").as_str() {
            "iso88591" | "latin1" | "l1" => Some(Self::Latin1),
            "usascii" | "ascii" => Some(Self::Ascii),
            "utf16" => Some(Self::Utf16),
            _ => Encoding::for_label_no_replacement(name.as_bytes()).map(Self::Standard),
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Latin1 => "ISO-8859-1",
            Self::Ascii => "US-ASCII",
            Self::Utf16 => "UTF-16",
            Self::Standard(encoding) => encoding.name(),
        }
    }

    /// Whether the bytes of LF and CR are those of ASCII, and are part of no other character.
    pub fn has_ascii_line_endings(self) -> bool {
        self != Self::Utf16 && ![UTF_16BE, UTF_16LE].map(Self::Standard).contains(&self)
    }

    /// The text, and whether some bytes were not valid and became U+FFFD.
    #[inline]
    pub fn decode_lossy(self, bytes: &[u8]) -> (Cow<'_, str>, bool) {
        match self {
            Self::Latin1 => (mem::decode_latin1(bytes), false),
            Self::Ascii => (String::from_utf8_lossy(bytes), !bytes.is_ascii()),
            Self::Utf16 => {
                let (text, _, is_damaged) = UTF_16BE.decode(bytes);
                (text, is_damaged)
            }
            Self::Standard(encoding) => encoding.decode_without_bom_handling(bytes),
        }
    }

    #[inline]
    pub fn decode(self, bytes: &[u8]) -> Result<Cow<'_, str>, Error> {
        match self.decode_lossy(bytes) {
            (text, false) => Ok(text),
            _ => Err(Error::failed(format!("the content is not valid {}; check its character set", self.name()))),
        }
    }

    #[inline]
    pub fn encode(self, text: &str) -> Result<Cow<'_, [u8]>, Error> {
        let units = || text.encode_utf16();
        let bytes = match self {
            Self::Standard(encoding) if encoding == UTF_8 => Some(text.as_bytes().into()),
            Self::Latin1 => mem::is_str_latin1(text).then(|| mem::encode_latin1_lossy(text)),
            Self::Ascii => text.is_ascii().then(|| text.as_bytes().into()),
            Self::Utf16 => Some([0xfeff].into_iter().chain(units()).flat_map(u16::to_be_bytes).collect()),
            Self::Standard(encoding) if encoding == UTF_16BE => Some(units().flat_map(u16::to_be_bytes).collect()),
            Self::Standard(encoding) if encoding == UTF_16LE => Some(units().flat_map(u16::to_le_bytes).collect()),
            Self::Standard(encoding) => Some(encoding.encode(text)).filter(|result| !result.2).map(|result| result.0),
        };
        bytes.ok_or_else(|| Error::failed(format!("the text has a character that {} lacks", self.name())))
    }
}
