//! SplitJson.

use flumen_expression::json::{self, Document, Item, JsonPath};
use flumen_model::FlowFile;
use flumen_processor::*;

use crate::evaluate_json_path::Null;
use crate::fragments::{self, Numbering};
use crate::spool::Spool;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "SplitJson",
    summary: "Makes a FlowFile of each element of a JSON array.",
    details: "\
The content must be exactly one JSON document in UTF-8, of at most 128 MB and 256 levels. Strings come without their \
quotes, and objects and arrays as compact JSON.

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

impl Expander for Settings {
    fn expand(&self, input: FlowFile<'_>, out: &mut Verdicts, cx: &Context) -> Result<Relationship, Error> {
        let mut buffer = Vec::new();
        let document = Document::parse(cx.read_whole(input.content(), &mut buffer)?).map_err(Error::failed)?;
        let path = self.path.as_str();
        let elements = match self.path.read(document.root()).map_err(Error::failed)? {
            Some(array) if array.kind() == json::Kind::Array => array.elements(),
            Some(_) => return Err(Error::failed(format!("`{path}` does not give an array"))),
            None => return Err(Error::failed(format!("the document has no `{path}`"))),
        };
        let is_too_long = |element: &Item<'_>| matches!(element, Item::Node(node) if node.kind() == json::Kind::String && node.text().len() as u64 > self.max_string.0);
        if input.size() > self.max_string.0 && elements.iter().any(is_too_long) {
            return Err(Error::failed("an element is longer than `Max String Length`"));
        }
        let mut fragments = NUMBERING.start(input, elements.len() as u64, out, cx);
        let (mut text, mut spool) = (String::new(), Spool::new(cx));
        for element in elements {
            text.clear();
            if element.kind() == json::Kind::Null {
                text.push_str(self.null.text())
            } else {
                element.write_text(&mut text)
            }
            spool.write(text.as_bytes())?;
            fragments.push([], spool.seal()?)?;
        }
        fragments.finish()?;
        Ok(ORIGINAL)
    }
}
