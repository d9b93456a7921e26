//! SplitJson.

use flumen_expression::json::{self, Document, Item, JsonPath};
use flumen_model::FlowFile;
use flumen_processor::*;

use crate::evaluate_json_path::Null;
use crate::fragments::{self, Fragments, Numbering};
use crate::json_array;
use crate::spool::Spool;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "SplitJson",
    summary: "Makes a FlowFile of each element of a JSON array.",
    details: "\
The content must be exactly one JSON document in UTF-8, of at most 256 levels. If it is an array and the path is `$`, \
`$.*` or `$[*]`, it is streamed and each element can be up to 128 MB; otherwise that is the limit of the document. \
Strings come without their quotes, and objects and arrays as compact JSON.

Differences from NiFi:

- Several documents in one FlowFile go to `failure`, where NiFi reads the first alone. Use SplitText for JSON Lines.
- No number loses digits.",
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
    FAILURE = "failure": "FlowFiles that are not JSON, or in which the path gives no array.";
}

properties! {
    struct Settings {
        /// A path that gives an array, such as `$.orders`, or several values, such as `$.*`.
        "JsonPath Expression" path: JsonPath,
        /// What an element that is null becomes.
        "Null Value Representation" null: Null = "empty string",
        /// The longest string that may be an element.
        "Max String Length" max_string: DataSize = "20 MB",
    }
}

const NUMBERING: Numbering<0> = Numbering { relationship: SPLIT, first_index: 0, sized: false, counters: [] };

/// A larger array is streamed if it can be, which parses it twice.
const STREAMED_FROM_BYTES: u64 = 4 << 20;

impl Settings {
    fn check(&self, element: &Item<'_>) -> Result<(), Error> {
        let is_long = |len: usize| len as u64 > self.max_string.0;
        match element {
            Item::Node(node)
                if node.kind() == json::Kind::String && is_long(node.raw().len()) && is_long(node.text().len()) =>
            {
                Err(Error::failed("an element is longer than `Max String Length`"))
            }
            _ => Ok(()),
        }
    }

    /// Makes a split of each element that `elements` gives to its argument.
    fn emit(
        &self,
        mut fragments: Fragments<'_, 0>,
        cx: &Context,
        elements: impl FnOnce(&mut dyn FnMut(&Item<'_>) -> Result<(), Error>) -> Result<(), Error>,
    ) -> Result<Relationship, Error> {
        let (mut text, mut spool) = (String::new(), Spool::new(cx));
        elements(&mut |element| {
            text.clear();
            if element.kind() == json::Kind::Null {
                text.push_str(self.null.text())
            } else {
                element.write_text(&mut text)
            }
            spool.write(text.as_bytes())?;
            fragments.push([], spool.seal()?)
        })?;
        fragments.finish().map(|()| ORIGINAL)
    }
}

/// Gives `visit` each element of content that is an array, and says how many there are.
fn stream(
    input: FlowFile<'_>,
    cx: &Context,
    visit: &mut dyn FnMut(&Item<'_>) -> Result<(), Error>,
) -> Result<u64, Error> {
    let (mut reader, mut count) = (cx.read(input.content()), 0);
    json_array::enter(&mut reader)?;
    json_array::each_element(reader, |element| {
        count += 1;
        let document =
            Document::parse(element).map_err(|error| Error::failed(format!("element {count} is {error}")))?;
        visit(&Item::Node(document.root()))
    })?;
    Ok(count)
}

impl Expander for Settings {
    fn expand(&self, input: FlowFile<'_>, out: &mut Verdicts, cx: &Context) -> Result<Relationship, Error> {
        let path = self.path.as_str();
        if input.size() >= STREAMED_FROM_BYTES
            && matches!(path.trim(), "$" | "$.*" | "$[*]" | "$.[*]")
            && json_array::enter(&mut cx.read(input.content()))?
        {
            let count = stream(input, cx, &mut |element| self.check(element))?;
            return self.emit(NUMBERING.start(input, count, out, cx), cx, |visit| stream(input, cx, visit).map(drop));
        }
        let mut buffer = Vec::new();
        let document = Document::parse(cx.read_whole(input.content(), &mut buffer)?).map_err(Error::failed)?;
        let elements = match self.path.read(document.root()).map_err(Error::failed)? {
            Some(array) if array.kind() == json::Kind::Array => array.elements(),
            Some(_) => return Err(Error::failed(format!("`{path}` does not give an array"))),
            None => return Err(Error::failed(format!("the document has no `{path}`"))),
        };
        elements.iter().try_for_each(|element| self.check(element))?;
        self.emit(NUMBERING.start(input, elements.len() as u64, out, cx), cx, |visit| {
            elements.iter().try_for_each(visit)
        })
    }
}
