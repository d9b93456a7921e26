//! The properties that the CSV reader and writer share.

use flumen_model::FlowFile;
use flumen_processor::*;

choices! {
    pub enum Preset {
        /// As the other properties say.
        Custom = "custom" | "Custom Format",
        /// Commas, double quotes and CRLF.
        Rfc4180 = "rfc-4180" | "RFC 4180",
        /// The same.
        Excel = "excel" | "Microsoft Excel",
        /// The same.
        Default = "default" | "Default Format",
        /// Tabs, double quotes and CRLF.
        Tabs = "tdf" | "Tab-Delimited",
    }
}

properties! {
    pub struct DialectSettings {
        /// A set of conventions. Any but `custom` overrides the separators, the quote and the escape character.
        "CSV Format" preset: Preset = "custom",
        /// What stands between values; `\t` is a tab.
        "Value Separator" separator: Computed<Separator> = ",",
        /// What encloses a value that holds a separator or a line end. Inside, it is doubled.
        "Quote Character" quote: Computed<Mark> = "\"",
        /// What takes away the meaning of a following quote, separator, line end or escape character.
        "Escape Character" escape: Option<Computed<Mark>>,
        /// What starts a line that is a comment.
        "Comment Marker" comment: Option<Computed<Mark>>,
        /// The text that stands for null.
        "Null String" null: Option<String>,
        /// The encoding of the text.
        "Character Set" charset: Charset = "UTF-8",
    }
}

#[derive(Clone)]
pub struct Separator(pub String);

impl FromText for Separator {
    fn from_text(text: &str) -> Result<Self, String> {
        let code = text.strip_prefix("\\u").and_then(|hex| char::from_u32(u32::from_str_radix(hex, 16).ok()?));
        match code {
            _ if text.is_empty() => Err("a separator must not be empty".to_owned()),
            Some(character) => Ok(Self(character.into())),
            None => Ok(Self(text.replace("\\t", "\t").replace("\\r", "\r").replace("\\n", "\n"))),
        }
    }
}

/// One ASCII character, or none.
#[derive(Clone)]
pub struct Mark(Option<u8>);

impl FromText for Mark {
    fn from_text(text: &str) -> Result<Self, String> {
        match text.as_bytes() {
            [] => Ok(Self(None)),
            [byte] if byte.is_ascii_graphic() => Ok(Self(Some(*byte))),
            _ => Err(format!("`{text}` is not one visible ASCII character")),
        }
    }
}

/// The settings, as they are for one FlowFile.
#[derive(Clone)]
pub struct Dialect {
    pub separator: String,
    pub quote: Option<u8>,
    pub escape: Option<u8>,
    pub comment: Option<u8>,
    pub null: Option<String>,
    pub charset: Charset,
}

impl DialectSettings {
    pub fn evaluate(&self, input: FlowFile<'_>) -> Result<Dialect, Error> {
        let mark = |mark: &Option<Computed<Mark>>| mark.as_ref().map_or(Ok(Mark(None)), |mark| mark.evaluate(input));
        let (separator, quote, escape) = match self.preset {
            Preset::Custom => (self.separator.evaluate(input)?.0, self.quote.evaluate(input)?.0, mark(&self.escape)?.0),
            Preset::Tabs => ("\t".to_owned(), Some(b'"'), None),
            _ => (",".to_owned(), Some(b'"'), None),
        };
        let escape = escape.filter(|escape| Some(*escape) != quote);
        if separator.bytes().any(|byte| [Some(b'\r'), Some(b'\n'), quote, escape].contains(&Some(byte))) {
            return Err(Error::failed("`Value Separator` must not hold a line end, the quote or the escape character"));
        }
        let (comment, null) = (mark(&self.comment)?.0, self.null.clone());
        Ok(Dialect { separator, quote, escape, comment, null, charset: self.charset })
    }
}

impl Dialect {
    /// The bytes that may end a value, or change what follows.
    pub fn special_bytes(&self) -> [bool; 256] {
        let mut table = [false; 256];
        for byte in [b'\r', b'\n', self.separator.as_bytes()[0]].into_iter().chain(self.escape) {
            table[usize::from(byte)] = true;
        }
        table
    }
}
