//! SplitText.

use std::ops::Range;

use flumen_model::{Content, ContentRef, FlowFile};
use flumen_processor::*;

use crate::fragments::{self, Numbering};
use crate::scan::Scanner;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "SplitText",
    summary: "Splits text into FlowFiles of so many lines or bytes, and can repeat a header in each.",
    details: "\
A line ends with LF, CRLF or CR. The splits refer to the original's bytes, so content and lines of any size take \
little memory. A line is never cut: one that is longer than `Maximum Fragment Size` is a split of its own.

Differences from NiFi:

- A UTF-8 byte-order mark is left out of the splits. Content with a UTF-16 or UTF-32 mark goes to `failure`.
- With a header, blank lines do not give splits that hold the header alone.
- With `Header Line Marker Characters`, the first split has as many lines as the others.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[
        ("text.line.count", "The split's lines, without its header and empty lines."),
        ("fragment.size", "The split's size in bytes."),
        fragments::IDENTIFIER,
        fragments::INDEX_FROM_ONE,
        fragments::COUNT,
        fragments::FILENAME,
    ],
    build,
};

relationships! {
    SPLITS = "splits": "The parts.";
    ORIGINAL = "original": "The FlowFile that was split.";
    FAILURE = "failure": "FlowFiles whose header is incomplete or too large, or whose text is not split by bytes.";
}

properties! {
    struct Settings {
        /// The lines in each split, not counting the header. With 0, only `Maximum Fragment Size` ends a split.
        "Line Split Count" lines: u64,
        /// The most bytes in a split, header included.
        "Maximum Fragment Size" max_size: Option<DataSize>,
        /// How many lines at the top are the header, which starts every split.
        "Header Line Count" header_lines: u64 = "0",
        /// When `Header Line Count` is 0, the lines at the top that start with this text are the header.
        "Header Line Marker Characters" marker: Option<String>,
        /// Whether to drop the line endings at the end of each split, and splits that hold nothing else.
        "Remove Trailing Newlines" trim: bool = "true",
    }
}

const NUMBERING: Numbering<1> =
    Numbering { relationship: SPLITS, first_index: 1, sized: true, counters: ["text.line.count"] };

/// A header up to this size is read once and kept with the splits.
const LOADED_HEADER_BYTES: u64 = 64 << 10;

fn build(setup: &mut Setup) -> Option<Processor> {
    let mut settings: Settings = setup.properties()?;
    if settings.lines == 0 && settings.max_size.is_none() {
        return setup.invalid("Maximum Fragment Size", "is required when `Line Split Count` is 0");
    }
    settings.marker.take_if(|marker| marker.is_empty() || settings.header_lines > 0);
    Some(Processor::expander(settings))
}

/// Consecutive lines.
#[derive(Clone, Copy)]
struct Run {
    start: u64,
    /// Where the last line that is not empty ends, without its line ending.
    text_end: u64,
    end: u64,
    lines: u64,
    filled_lines: u64,
}

impl Run {
    fn at(start: u64) -> Self {
        Self { start, text_end: start, end: start, lines: 0, filled_lines: 0 }
    }

    fn len(&self) -> u64 {
        self.end - self.start
    }
}

impl Settings {
    fn max_bytes(&self) -> u64 {
        self.max_size.map_or(u64::MAX, |size| size.0)
    }

    fn header(&self, content: ContentRef<'_>, cx: &Context) -> Result<Run, Error> {
        if self.header_lines == 0 && self.marker.is_none() {
            return Ok(Run::at(0));
        }
        let mut scanner = Scanner::of_text(content, cx)?;
        let mut header = Run::at(scanner.position());
        while (self.marker.is_some() || header.lines < self.header_lines)
            && let Some(line) = scanner.next_line()?
        {
            if let Some(marker) = &self.marker {
                let head = line.start..line.end.min(line.start + marker.len() as u64);
                if scanner.bytes(head, &mut Vec::new())? != marker.as_bytes() {
                    break;
                }
            }
            header = Run { text_end: line.text_end, end: line.end, lines: header.lines + 1, ..header };
        }
        if (1..self.header_lines).contains(&header.lines) {
            let (found, wanted) = (header.lines, self.header_lines);
            return Err(Error::failed(format!(
                "the header should have {wanted} lines, but the content has only {found}"
            )));
        }
        if header.len() > self.max_bytes() {
            return Err(Error::failed("the header alone is larger than `Maximum Fragment Size`"));
        }
        Ok(header)
    }

    /// Gives `emit` the range of each split's own lines, and how many of them are not empty.
    #[inline]
    fn walk(
        &self,
        content: ContentRef<'_>,
        header: &Run,
        cx: &Context,
        mut emit: impl FnMut(Range<u64>, u64, &Scanner<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let mut scanner = Scanner::of_text(content, cx)?;
        scanner.skip_to(header.end.max(scanner.position()))?;
        let room = self.max_bytes() - header.len();
        let mut close = |run: Run, scanner: &Scanner<'_>| {
            let end = if self.trim { run.text_end } else { run.end };
            if end > run.start {
                emit(run.start..end, run.filled_lines, scanner)?;
            }
            Ok::<_, Error>(Run::at(run.end))
        };
        let mut run = Run::at(scanner.position());
        while let Some(line) = scanner.next_line()? {
            if line.end - run.start > room {
                run = close(run, &scanner)?;
            }
            (run.end, run.lines) = (line.end, run.lines + 1);
            if line.text_end > line.start {
                (run.text_end, run.filled_lines) = (line.text_end, run.filled_lines + 1);
            }
            if run.lines == self.lines {
                run = close(run, &scanner)?;
            }
        }
        close(run, &scanner).map(drop)
    }
}

impl Expander for Settings {
    fn expand(&self, input: FlowFile<'_>, out: &mut Verdicts, cx: &Context) -> Result<Relationship, Error> {
        let content = input.content();
        let header = self.header(content, cx)?;
        let mut count = 0;
        self.walk(content, &header, cx, |_, _, _| {
            count += 1;
            Ok(())
        })?;
        let only_header = count == 0 && header.lines > 0;
        let mut fragments = NUMBERING.start(input, count + u64::from(only_header), out, cx);
        if only_header {
            fragments.push([0], |split| split.append_range(content, header.start..header.text_end))?;
        } else {
            let mut prefix = (header.lines > 0).then(|| content.slice(header.start..header.end));
            if let Some(prefix) = prefix.as_mut().filter(|prefix| prefix.len() <= LOADED_HEADER_BYTES) {
                *prefix = Content::from(cx.read_whole(prefix.view(), &mut Vec::new())?.to_vec());
            }
            self.walk(content, &header, cx, |range, lines, scanner| {
                fragments.push([lines], |split| {
                    prefix.iter().for_each(|prefix| split.append(prefix.view()));
                    scanner.append(range, split);
                })
            })?;
        }
        fragments.finish()?;
        Ok(ORIGINAL)
    }
}
