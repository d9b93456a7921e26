//! DuplicateFlowFile.

use flumen_model::FlowFile;
use flumen_processor::*;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "DuplicateFlowFile",
    summary: "Sends on a FlowFile together with copies of it.",
    details: "\
The copies share their content and are made as they are needed. A FlowFile that asks for more than 100 million, or for \
something that is no number, is quarantined.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[("copy.index", "0 on the original, and from 1 on the copies.")],
    build: |setup| {
        let settings: Settings = setup.properties()?;
        if settings.copies.as_constant().is_some_and(|copies| *copies > MOST_COPIES) {
            return setup.invalid("Number of Copies", format!("must not be above {MOST_COPIES}"));
        }
        Some(Processor::expander(settings))
    },
};

const MOST_COPIES: u64 = 100_000_000;

relationships! {
    SUCCESS = "success": "The original and its copies.";
}

properties! {
    struct Settings {
        /// How many copies to make, beside the original.
        "Number of Copies" copies: Computed<u64> = "100",
    }
}

impl Expander for Settings {
    fn expand(&self, input: FlowFile<'_>, out: &mut Verdicts, _: &Context) -> Result<Relationship, Error> {
        let copies = self.copies.evaluate(input)?;
        if copies > MOST_COPIES {
            return Err(Error::failed(format!("{copies} copies are more than the limit of {MOST_COPIES}")));
        }
        let mut digits = itoa::Buffer::new();
        for index in 1..=copies {
            out.child(input.row, SUCCESS, |content| content.append(input.content()))?
                .set("copy.index", digits.format(index));
        }
        out.set(input.row, "copy.index", "0");
        Ok(SUCCESS)
    }
}
