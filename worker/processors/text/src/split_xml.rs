//! SplitXml.

use std::collections::BTreeMap;
use std::num::NonZeroUsize;

use flumen_model::FlowFile;
use flumen_processor::*;

use crate::fragments::{self, Numbering};
use crate::spool::Spool;
use crate::xml::events::{self, Event};
use crate::xml::{DECLARATION, is_declaration, write_attribute, write_escaped};

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "SplitXml",
    summary: "Makes a document of each element at a given depth of an XML document.",
    details: "\
A document in UTF-8 is streamed, so only each single text must fit in memory; in another encoding it can be up to \
128 MB. Elements can be 1,000 deep and have 1,000 attributes. A document with a DOCTYPE goes to `failure`.

Each split is in UTF-8 and declares the namespaces that are in force. Comments and processing instructions are left out.

Unlike NiFi, it keeps the namespaces that are declared inside a split.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[fragments::IDENTIFIER, fragments::INDEX_FROM_ZERO, fragments::COUNT, fragments::FILENAME],
    build: |setup| Some(Processor::expander(setup.properties::<Settings>()?)),
};

relationships! {
    SPLIT = "split": "The elements.";
    ORIGINAL = "original": "The FlowFile that was split.";
    FAILURE = "failure": "FlowFiles that are not well-formed XML.";
}

properties! {
    struct Settings {
        /// 1 for the children of the root element, 2 for their children, and so on.
        "Split Depth" depth: NonZeroUsize = "1",
    }
}

const NUMBERING: Numbering<0> = Numbering { relationship: SPLIT, first_index: 0, sized: false, counters: [] };

impl Expander for Settings {
    fn expand(&self, input: FlowFile<'_>, out: &mut Verdicts, cx: &Context) -> Result<Relationship, Error> {
        let (wanted, mut depth, mut count) = (self.depth.get(), 0, 0);
        events::read(input.content(), false, cx, |event| {
            match event {
                Event::Start { .. } => (depth, count) = (depth + 1, count + u64::from(depth == wanted)),
                Event::End(_) => depth -= 1,
                _ => {}
            }
            Ok(())
        })?;
        let (mut fragments, mut spool) = (NUMBERING.start(input, count, out, cx), Spool::new(cx));
        events::read(input.content(), false, cx, |event| {
            let split = &mut spool.buffer;
            match event {
                Event::Start { name, attributes, scope } if depth >= wanted => {
                    let is_top = depth == wanted;
                    split.extend_from_slice(if is_top { DECLARATION } else { b"" });
                    split.push(b'<');
                    split.extend_from_slice(name.as_bytes());
                    let own = attributes.iter().filter(|(name, _)| !(is_top && is_declaration(name)));
                    own.for_each(|(name, value)| write_attribute(name, value, split));
                    let in_force: BTreeMap<_, _> =
                        scope.iter().filter(|_| is_top).map(|(name, uri)| (name, uri)).collect();
                    in_force.iter().for_each(|(name, uri)| write_attribute(name, uri, split));
                    split.push(b'>');
                    depth += 1;
                }
                Event::Start { .. } => depth += 1,
                Event::Text(text) if depth > wanted => write_escaped(text, false, split),
                Event::End(name) => {
                    depth -= 1;
                    if depth >= wanted {
                        ["</", name, ">"].iter().for_each(|text| split.extend_from_slice(text.as_bytes()));
                    }
                    if depth == wanted {
                        fragments.push([], spool.seal()?)?;
                    }
                }
                _ => {}
            }
            spool.spill()
        })?;
        fragments.finish()?;
        Ok(ORIGINAL)
    }
}
