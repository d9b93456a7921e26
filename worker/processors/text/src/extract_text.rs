//! ExtractText.

use std::fmt::Write;
use std::num::NonZeroUsize;

use flumen_expression::JavaRegex;
use flumen_model::Batch;
use flumen_processor::*;

use crate::searchable::searchable;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "ExtractText",
    summary: "Puts what regexes capture in the content into attributes.",
    details: "\
For a property `name`, the first group goes into `name`, each group into `name.1`, `name.2` and so on, and the whole \
match into `name.0`. Further matches go on counting. With named groups, the whole match goes into `name` and each group \
into `name.GROUP`, then `name.GROUP.1` and so on. Empty captures set nothing.

A FlowFile is quarantined with the reason if it has more than 128 MB to search, if it would get more than 10,000 \
attributes or 16 MB of them, or if a regex backtracks without end.

Differences from NiFi:

- All of the content is searched unless `Maximum Buffer Size` is set, where NiFi stops at 1 MB.
- Captures are whole unless `Maximum Capture Group Length` is set, where NiFi cuts them at 1,024 characters.
- A byte-order mark is not part of the text.
- Canonical equivalence is missing.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: Some("The name that the attributes start with, and a regex."),
    relationships: RELATIONSHIPS,
    writes: &[],
    build,
};

relationships! {
    MATCHED = "matched": "FlowFiles that got an attribute.";
    UNMATCHED = "unmatched": "The others.";
}

properties! {
    struct Settings {
        /// The content's character set.
        "Character Set" charset: Charset = "UTF-8",
        /// Looks only at this much of the content's start.
        "Maximum Buffer Size" head: Option<DataSize>,
        /// Cuts each capture to this many characters.
        "Maximum Capture Group Length" max_characters: Option<NonZeroUsize>,
        /// Must be false.
        "Enable Canonical Equivalence" canonical: bool = "false",
        /// The flag `(?i)`: ASCII letters match in either case.
        "Enable Case-insensitive Matching" ignore_case: bool = "false",
        /// The flag `(?x)`: white space and `#` comments in the regex are skipped.
        "Permit Whitespace and Comments in Pattern" comments: bool = "false",
        /// The flag `(?s)`: `.` matches line endings.
        "Enable DOTALL Mode" dot_all: bool = "false",
        /// Whether the regex is plain text to look for.
        "Enable Literal Parsing of the Pattern" literal: bool = "false",
        /// The flag `(?m)`: `^` and `$` match at each line.
        "Enable Multiline Mode" multiline: bool = "false",
        /// The flag `(?u)`: ignoring case applies to all letters.
        "Enable Unicode-aware Case Folding" unicode_case: bool = "false",
        /// The flag `(?U)`: `\w`, `\d` and `\s` go beyond ASCII.
        "Enable Unicode Predefined Character Classes" unicode_classes: bool = "false",
        /// The flag `(?d)`: only LF ends a line.
        "Enable Unix Lines Mode" unix_lines: bool = "false",
        /// Whether the whole match is set too.
        "Include Capture Group 0" whole_match: bool = "true",
        /// Whether every match is taken, not only the first.
        "Enable Repeating Capture Group" repeating: bool = "false",
        /// Whether attributes are named after the groups, which must then all have names.
        "Enable Named Groups" named: bool = "false",
    }
}

const MOST_ATTRIBUTES: usize = 10_000;
const MOST_BYTES: usize = 16 << 20;
const MOST_CELLS: usize = 2_000_000;

struct Extraction {
    name: String,
    regex: JavaRegex,
    /// The attribute for each group of the first match, from group 0.
    attributes: Vec<String>,
}

struct ExtractText {
    settings: Settings,
    extractions: Vec<Extraction>,
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let (settings, patterns) = (setup.properties::<Settings>(), setup.dynamic::<String>());
    let settings = settings?;
    if settings.canonical {
        setup.invalid::<()>("Enable Canonical Equivalence", "is not supported; write both forms into the regex");
    }
    let mut extractions = Vec::new();
    for (name, pattern) in patterns? {
        match settings.extraction(&name, &pattern) {
            Ok(extraction) => extractions.push(extraction),
            Err(reason) => setup.report(Place::Dynamic(name.clone()), format!("`{name}`: {reason}")),
        }
    }
    Some(Processor::transform(ExtractText { settings, extractions }))
}

impl Settings {
    fn extraction(&self, name: &str, pattern: &str) -> Result<Extraction, String> {
        let flags = [
            self.ignore_case,
            self.comments,
            self.dot_all,
            self.multiline,
            self.unicode_case,
            self.unicode_classes,
            self.unix_lines,
        ];
        let flags: String =
            flags.into_iter().zip("ixsmuUd".chars()).filter_map(|(is_set, flag)| is_set.then_some(flag)).collect();
        let pattern = if self.literal { JavaRegex::quote(pattern) } else { pattern.to_owned() };
        let regex = JavaRegex::with_flags(&pattern, &flags).map_err(|error| error.to_string())?;
        if regex.group_count() == 0 && !self.whole_match {
            return Err("the regex needs a group in brackets, since `Include Capture Group 0` is false".to_owned());
        }
        let attribute = |group: usize| match group {
            0 if self.named => Some(name.to_owned()),
            _ if self.named => Some(format!("{name}.{}", regex.group_names().find(|named| named.1 == group)?.0)),
            _ => Some(format!("{name}.{group}")),
        };
        let attributes = (0..=regex.group_count()).map(attribute).collect::<Option<_>>();
        let attributes = attributes.ok_or("every group needs a name, since `Enable Named Groups` is true")?;
        Ok(Extraction { name: name.to_owned(), regex, attributes })
    }

    /// Gives `set` each attribute's name and value.
    fn extract(
        &self,
        extraction: &Extraction,
        text: &str,
        mut set: impl FnMut(&str, &str) -> Result<(), Error>,
    ) -> Result<(), Error> {
        let Extraction { name, regex, attributes } = extraction;
        let (mut earlier_matches, mut later) = (0, String::new());
        let mut search = regex.search(text);
        while let Some(groups) = search.next_match()? {
            let first = usize::from(earlier_matches > 0 || !self.whole_match);
            for (group, attribute) in attributes.iter().enumerate().skip(first) {
                let Some(value) = groups.get(group).filter(|value| !value.is_empty()) else { continue };
                let end = self.max_characters.and_then(|most| value.char_indices().nth(most.get()));
                let value = end.map_or(value, |(end, _)| &value[..end]);
                later.clear();
                _ = match earlier_matches {
                    0 => Ok(()),
                    _ if self.named => write!(later, "{attribute}.{earlier_matches}"),
                    _ => write!(later, "{name}.{}", group + earlier_matches * regex.group_count()),
                };
                set(if earlier_matches == 0 { attribute } else { &later }, value)?;
                if group == 1 && earlier_matches == 0 && !self.named {
                    set(name, value)?;
                }
            }
            earlier_matches += 1;
            if !self.repeating || attributes.len() == 1 {
                break;
            }
        }
        Ok(())
    }
}

impl Transform for ExtractText {
    fn transform(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let (mut buffer, mut widest) = (Vec::new(), 0);
        out.each(|flowfile, out| {
            let text = searchable(flowfile.content(), self.settings.head, self.settings.charset, &mut buffer, cx)?;
            let (mut count, mut bytes) = (0, 0);
            for extraction in &self.extractions {
                self.settings.extract(extraction, &text, |name, value| {
                    (count, bytes) = (count + 1, bytes + value.len());
                    widest = widest.max(count);
                    if count > MOST_ATTRIBUTES || bytes > MOST_BYTES {
                        return Err(Error::failed(
                            "the captures are more than 10,000 or 16 MB; split the content first",
                        ));
                    }
                    // Every attribute takes room in every row of the batch.
                    if widest * input.len() <= MOST_CELLS {
                        out.set(flowfile.row, name, value);
                    }
                    Ok(())
                })?;
            }
            Ok(if count > 0 { MATCHED } else { UNMATCHED })
        })?;
        // The engine then calls again with each half.
        if widest * input.len() > MOST_CELLS { Err(Error::failed("the batch would be too wide")) } else { Ok(()) }
    }

    fn reads_content(&self) -> bool {
        true
    }
}
