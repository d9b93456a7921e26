//! SplitContent.

use std::ops::Range;

use flumen_model::{ContentRef, FlowFile};
use flumen_processor::*;
use memchr::memmem::Finder;

use crate::fragments::{self, Numbering};
use crate::scan::Scanner;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "SplitContent",
    summary: "Splits content wherever a sequence of bytes occurs.",
    details: "\
The splits refer to the original's bytes, so content of any size takes little memory. Empty splits are left out. \
Content without the sequence gives one split.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[fragments::IDENTIFIER, fragments::INDEX_FROM_ONE, fragments::COUNT, fragments::FILENAME],
    build,
};

relationships! {
    SPLITS = "splits": "The parts.";
    ORIGINAL = "original": "The FlowFile that was split.";
}

choices! {
    enum Format {
        /// Two hex digits for each byte, as in `0d0a`.
        Hexadecimal = "Hexadecimal",
        /// Text in UTF-8.
        Text = "Text",
    }
}

choices! {
    enum Location {
        /// At the end of the split before it.
        Trailing = "Trailing",
        /// At the start of the split after it.
        Leading = "Leading",
    }
}

properties! {
    struct Settings {
        /// How `Byte Sequence` is written.
        "Byte Sequence Format" format: Format = "Hexadecimal",
        /// Where to split.
        "Byte Sequence" sequence: String,
        /// Whether the sequence stays in the splits.
        "Keep Byte Sequence" keep: bool = "false",
        /// Where it stays.
        "Byte Sequence Location" location: Location = "Trailing",
    }
}

const NUMBERING: Numbering<0> = Numbering { relationship: SPLITS, first_index: 1, sized: false, counters: [] };

struct SplitContent {
    finder: Finder<'static>,
    kept: Option<Location>,
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let Settings { format, sequence, keep, location } = setup.properties()?;
    let bytes = match format {
        Format::Text => Ok(sequence.into_bytes()),
        Format::Hexadecimal => data_encoding::HEXLOWER_PERMISSIVE.decode(sequence.as_bytes()),
    };
    match bytes {
        Err(_) => {
            setup.invalid("Byte Sequence", "must be pairs of hex digits, unless `Byte Sequence Format` is `Text`")
        }
        Ok(bytes) if bytes.is_empty() => setup.invalid("Byte Sequence", "must not be empty"),
        Ok(bytes) => Some(Processor::expander(SplitContent {
            finder: Finder::new(&bytes).into_owned(),
            kept: keep.then_some(location),
        })),
    }
}

impl SplitContent {
    fn walk(
        &self,
        content: ContentRef<'_>,
        cx: &Context,
        mut emit: impl FnMut(Range<u64>, &Scanner<'_>) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let (mut scanner, mut start) = (Scanner::new(content, cx), 0);
        while let Some(before) = scanner.find(&self.finder)? {
            let after = scanner.position();
            let end = if self.kept == Some(Location::Trailing) { after } else { before };
            if end > start {
                emit(start..end, &scanner)?;
            }
            start = if self.kept == Some(Location::Leading) { before } else { after };
        }
        let end = scanner.position();
        if end > start || end == 0 { emit(start..end, &scanner) } else { Ok(()) }
    }
}

impl Expander for SplitContent {
    fn expand(&self, input: FlowFile<'_>, out: &mut Verdicts, cx: &Context) -> Result<Relationship, Error> {
        let mut count = 0;
        self.walk(input.content(), cx, |_, _| {
            count += 1;
            Ok(())
        })?;
        let mut fragments = NUMBERING.start(input, count, out, cx);
        self.walk(input.content(), cx, |range, scanner| fragments.push([], |split| scanner.append(range, split)))?;
        fragments.finish()?;
        Ok(ORIGINAL)
    }
}
