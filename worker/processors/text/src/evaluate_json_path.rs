//! EvaluateJsonPath.

use flumen_expression::json::{self, Extracted, Extractor, Found, JsonPath};
use flumen_model::{Batch, ColumnBuilder};
use flumen_processor::*;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "EvaluateJsonPath",
    summary: "Takes values from JSON content into attributes, or replaces the content with one.",
    details: "\
The content must be exactly one JSON document in UTF-8, of at most 128 MB and 256 levels. Strings come without their \
quotes, and objects and arrays as compact JSON. A path with a wildcard, a filter or `..` gives an array.

Differences from NiFi:

- Several documents in one FlowFile go to `failure`, where NiFi reads the first alone.
- A path that is absent leaves an existing attribute as it is, where NiFi empties it.
- No number loses digits.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: Some(
        "An attribute's name, and the JSONPath of its value. For the content there is exactly one, of any name.",
    ),
    relationships: RELATIONSHIPS,
    writes: &[],
    build,
};

relationships! {
    MATCHED = "matched": "FlowFiles that were evaluated.";
    UNMATCHED = "unmatched": "FlowFiles that lack the path, when the destination is the content.";
    FAILURE = "failure": "FlowFiles that are not JSON, or give an object or array where a scalar is wanted.";
}

choices! {
    pub enum Destination {
        /// The result replaces the content.
        Content = "flowfile-content",
        /// Each result goes into an attribute.
        Attribute = "flowfile-attribute",
    }
}

impl Destination {
    /// Reports a problem unless the number of paths suits it.
    pub fn is_content(self, paths: usize, setup: &mut Setup) -> Option<bool> {
        if self == Self::Content && paths != 1 {
            return setup.invalid(
                "Destination",
                format!("is `flowfile-content`, which takes one path under `dynamic`, not {paths}"),
            );
        }
        Some(self == Self::Content)
    }
}

choices! {
    enum ReturnType {
        /// `scalar` for attributes, and `json` for the content.
        Auto = "auto-detect",
        /// Any value.
        Json = "json",
        /// No object or array.
        Scalar = "scalar",
    }
}

choices! {
    enum NotFound {
        /// A new attribute is empty.
        Ignore = "ignore",
        /// The same, with a warning in the log.
        Warn = "warn",
        /// No attribute is added.
        Skip = "skip",
    }
}

choices! {
    pub enum Null {
        Empty = "empty string",
        Word = "the string 'null'",
    }
}

impl Null {
    pub fn text(self) -> &'static str {
        if self == Self::Word { "null" } else { "" }
    }
}

properties! {
    struct Settings {
        /// Where results go.
        "Destination" destination: Destination = "flowfile-content",
        /// Which results are accepted.
        "Return Type" return_type: ReturnType = "auto-detect",
        /// What an absent path does to its attribute.
        "Path Not Found Behavior" not_found: NotFound = "ignore",
        /// What a JSON null becomes.
        "Null Value Representation" null: Null = "empty string",
        /// The longest string that a path may give.
        "Max String Length" max_string: DataSize = "20 MB",
    }
}

struct EvaluateJsonPath {
    settings: Settings,
    paths: Vec<(String, JsonPath)>,
    extractor: Extractor,
    scalars_only: bool,
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let (settings, paths) = (setup.properties::<Settings>(), setup.dynamic::<JsonPath>());
    let (settings, paths) = (settings?, paths?);
    let to_content = settings.destination.is_content(paths.len(), setup)?;
    let scalars_only =
        settings.return_type == ReturnType::Scalar || settings.return_type == ReturnType::Auto && !to_content;
    let extractor = Extractor::new(paths.iter().map(|(_, path)| path.clone()));
    Some(Processor::transform(EvaluateJsonPath { settings, paths, extractor, scalars_only }))
}

impl EvaluateJsonPath {
    #[inline]
    fn value<'r>(&self, extracted: &Extracted<'r>, index: usize) -> Result<Option<&'r str>, Error> {
        let Some(Found { kind, text }) = extracted.get(index) else { return Ok(None) };
        let refuse = |reason: &str| Err(Error::failed(format!("`{}` gives {reason}", self.paths[index].1.as_str())));
        match kind {
            json::Kind::Null => Ok(Some(self.settings.null.text())),
            json::Kind::Array | json::Kind::Object if self.scalars_only => {
                refuse("an object or array; set `Return Type` to `json` to accept it")
            }
            json::Kind::String if text.len() as u64 > self.settings.max_string.0 => {
                refuse("a string that is longer than `Max String Length`")
            }
            _ => Ok(Some(text)),
        }
    }

    fn to_attributes(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let (mut reader, mut buffer) = (self.extractor.reader(), Vec::new());
        let column = |(name, _): &(String, _)| (ColumnBuilder::with_capacity(input.len()), input.values(name), 0u64);
        let mut columns: Vec<_> = self.paths.iter().map(column).collect();
        out.route_all(MATCHED);
        for row in 0..input.len() {
            let mut extract = || {
                let extracted =
                    reader.read(cx.read_whole(input.contents().get(row), &mut buffer)?).map_err(Error::failed)?;
                for (index, (column, existing, misses)) in columns.iter_mut().enumerate() {
                    match self.value(&extracted, index)? {
                        Some(text) => column.push(text),
                        None => {
                            let adds = self.settings.not_found != NotFound::Skip && existing.get(row).is_none();
                            column.push_option(adds.then_some(""));
                            *misses += 1;
                        }
                    }
                }
                Ok(())
            };
            if let Err(error) = extract() {
                out.error(row, &error);
                columns.iter_mut().for_each(|(column, ..)| column.resize(row + 1));
            }
        }
        for ((name, path), (column, _, misses)) in self.paths.iter().zip(columns) {
            if misses > 0 && self.settings.not_found == NotFound::Warn {
                tracing::warn!(flow = cx.flow, component = cx.component, "{misses} FlowFiles lack `{}`", path.as_str());
            }
            out.set_column(name.as_str(), column.finish());
        }
        Ok(())
    }
}

impl Transform for EvaluateJsonPath {
    fn transform(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        if self.settings.destination == Destination::Attribute {
            return self.to_attributes(input, out, cx);
        }
        let (mut reader, mut buffer) = (self.extractor.reader(), Vec::new());
        out.each(|flowfile, out| {
            let extracted = reader.read(cx.read_whole(flowfile.content(), &mut buffer)?).map_err(Error::failed)?;
            let Some(text) = self.value(&extracted, 0)? else { return Ok(UNMATCHED) };
            out.set_bytes(flowfile.row, text.as_bytes())?;
            Ok(MATCHED)
        })
    }

    fn reads_content(&self) -> bool {
        true
    }
}
