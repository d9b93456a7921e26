//! CountText.

use flumen_model::{Batch, Column, ContentRef};
use flumen_processor::*;

use crate::scan::Scanner;
use crate::wide;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "CountText",
    summary: "Counts the lines, words and characters of text.",
    details: "\
Content of any size is streamed. To count anything but lines, a line can be up to 128 MB, as can all of a text in \
UTF-16. Characters are counted without line endings and as Java does, so an emoji is two.

Unlike NiFi, it does not count a byte-order mark, and keeps no running totals.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: WRITES,
    build: |setup| Some(Processor::transform(setup.properties::<Settings>()?)),
};

const WRITES: &[(&str, &str)] = &[
    ("text.line.count", "The lines."),
    ("text.line.nonempty.count", "The lines that hold more than white space."),
    ("text.word.count", "The words."),
    ("text.character.count", "The characters."),
];

relationships! {
    SUCCESS = "success": "FlowFiles that were counted.";
    FAILURE = "failure": "FlowFiles that could not be read as text.";
}

properties! {
    struct Settings {
        /// Whether to set `text.line.count`.
        "Count Lines" lines: bool = "true",
        /// Whether to set `text.line.nonempty.count`.
        "Count Non-Empty Lines" filled_lines: bool = "false",
        /// Whether to set `text.word.count`.
        "Count Words" words: bool = "false",
        /// Whether to set `text.character.count`.
        "Count Characters" characters: bool = "false",
        /// Whether `-`, `.` and `_` end a word, as white space does.
        "Split Words on Symbols" symbols: bool = "false",
        /// The content's character set.
        "Character Encoding" charset: Charset = "UTF-8",
        /// Has no effect.
        "Call Immediate Adjustment" _immediate: bool = "false",
    }
}

/// Spaces that do not break a line count as text.
fn is_blank(text: &str) -> bool {
    text.chars().all(|character| character.is_whitespace() && !matches!(character, '\u{a0}' | '\u{2007}' | '\u{202f}'))
}

impl Settings {
    /// In the order of `WRITES`.
    fn count(&self, content: ContentRef<'_>, cx: &Context) -> Result<[i64; 4], Error> {
        let narrowed = wide::narrowed(content, self.charset, cx)?;
        let mut scanner = Scanner::of_text(narrowed.as_ref().map_or(content, |content| content.view()), cx)?;
        let (charset, mut buffer) = (wide::working(self.charset), Vec::new());
        let ends_word =
            |character| matches!(character, ' ' | '\t'..='\r') || self.symbols && matches!(character, '-' | '.' | '_');
        let [mut lines, mut filled_lines, mut words, mut characters] = [0; 4];
        while let Some(line) = scanner.next_line()? {
            lines += 1;
            if self.filled_lines || self.words || self.characters {
                let (text, _) = charset.decode_lossy(scanner.bytes(line.start..line.text_end, &mut buffer)?);
                filled_lines += usize::from(!is_blank(&text));
                if self.words {
                    words += text.split(ends_word).filter(|word| !is_blank(word)).count();
                }
                characters += if text.is_ascii() { text.len() } else { text.encode_utf16().count() };
            }
        }
        Ok([lines, filled_lines, words, characters].map(|count| count as i64))
    }
}

impl Transform for Settings {
    fn transform(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let mut counts = vec![[0; 4]; input.len()];
        out.each(|flowfile, _| {
            counts[flowfile.row] = self.count(flowfile.content(), cx)?;
            Ok(SUCCESS)
        })?;
        for (index, wanted) in [self.lines, self.filled_lines, self.words, self.characters].into_iter().enumerate() {
            if wanted {
                out.set_column(WRITES[index].0, Column::numbers(counts.iter().map(|row| row[index]).collect()));
            }
        }
        Ok(())
    }

    fn reads_content(&self) -> bool {
        true
    }
}
