//! JoltTransformJSON.

use std::collections::HashMap;
use std::io::{BufRead, Read, Write};

use flumen_expression::{Scope, Template};
use flumen_model::{Batch, FlowFile};
use flumen_processor::*;

use crate::jolt::{Jolt, Operation};
use crate::value::parse;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "JoltTransformJSON",
    summary: "Reshapes JSON with a Jolt specification.",
    details: "\
A chain's operations are `shift`, `default`, `remove`, `cardinality`, `sort`, `modify-overwrite-beta`, \
`modify-default-beta` and `modify-define-beta`. Write the specification as text; it may hold `//` and `/* */` comments.

| In `shift` | As a key | In an output path |
|---|---|---|
| `*` | Any key, or a part of one | |
| `&1`, `&(1,2)` | The key one level up; what its second `*` matched | The same |
| `$`, `$1` | Writes a matched key as the value | |
| `#` | `#text` writes that text | `[#2]` counts the matches two levels up |
| `@`, `@(1,a.b)` | Writes, or matches on, a value of the input | Uses that value as a key |
| `[]` | | Appends to an array |

In `modify`, a key that starts with `+`, `~` or `_` overwrites, defaults or defines whatever the operation is, so write \
`\\\\_id` for `_id`. One that ends with `?` applies only if it exists. A function that cannot use its arguments writes \
nothing. The functions:

- Text: `toLower`, `toUpper`, `trim`, `concat`, `join`, `split`, `substring`, `leftPad`, `rightPad` (to at most 500).
- Numbers: `min`, `max`, `abs`, `avg`, `intSum`, `longSum`, `doubleSum`, `intSubtract`, `longSubtract`, \
`doubleSubtract`, `divide`, `divideAndRound`.
- Types: `toInteger`, `toLong`, `toDouble`, `toBoolean`, `toString`, `toList`.
- Arrays and objects: `size`, `firstElement`, `lastElement`, `elementAt`, `sort`, `squashNulls`, \
`recursivelySquashNulls`, `squashDuplicates`.
- Tests: `isPresent`, `notNull`, `isNull`, `noop`.

A document, or a line of JSON Lines, is held in memory and may have 128 MB and 256 levels. An operation may leave 4 million gaps in \
arrays, which it fills with null.

Differences from NiFi:

- Numbers that are only moved keep their digits, and whole numbers do not wrap round at 32 or 64 bits.
- Objects and arrays become JSON text in `toString`, `concat` and `join`.
- An unknown function, a nested call and `^` make the specification invalid.
- In `modify-define`, a `*` also applies to an element that an `[index]` beside it has just added.
- A `shift` that writes below a value that is not an object or array goes to `failure`, as does content with a second \
document after the first.
- There are no custom transforms, the specification cannot be a file's path, and `\\u` escapes are not retained.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[("mime.type", "`application/json` or `application/jsonl`, unless the source is an attribute.")],
    build,
};

relationships! {
    SUCCESS = "success": "FlowFiles with their new JSON.";
    FAILURE = "failure": "FlowFiles that are not JSON, or that the specification cannot be applied to.";
}

choices! {
    enum JsonSource {
        /// The content is one document.
        Content = "FLOW_FILE",
        /// An attribute holds the document, and gets the result.
        Attribute = "ATTRIBUTE",
        /// Each line of the content that is not blank is a document. The content is streamed.
        Lines = "JSON_LINES",
    }
}

properties! {
    struct Settings {
        /// What kind of specification it is.
        "Jolt Transform" operation: Operation = "jolt-transform-chain",
        /// The specification, as JSON. `Sort` needs none.
        "Jolt Specification" specification: Option<Template>,
        /// Where the JSON is.
        "JSON Source" source: JsonSource = "FLOW_FILE",
        /// The attribute's name, if that is the source.
        "JSON Source Attribute" attribute: Option<String>,
        /// Whether to indent the result. JSON Lines are never indented.
        "Pretty Print" is_pretty: bool = "false",
        /// How many specifications to keep ready within a batch, if expressions make them differ.
        "Transform Cache Size" cache_size: u64 = "1",
        /// Has no effect: only the document's size is limited.
        "Max String Length" _max_string: Option<String>,
        /// Must be `false`.
        "Retain Unicode Escape Sequences" retains_escapes: bool = "false",
    }
}

struct JoltTransform {
    settings: Settings,
    constant: Option<Jolt>,
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let settings: Settings = setup.properties()?;
    if settings.source == JsonSource::Attribute && settings.attribute.is_none() {
        return setup.invalid("JSON Source Attribute", "is needed when `JSON Source` is `ATTRIBUTE`");
    }
    if settings.retains_escapes {
        return setup.invalid("Retain Unicode Escape Sequences", "must be `false`");
    }
    let constant = match &settings.specification {
        _ if settings.operation == Operation::Sort => Some(Jolt::Sort),
        None => return setup.invalid("Jolt Specification", "is needed for every transform but `Sort`"),
        Some(template) => match template.as_constant().map(|text| compile(&settings, text)).transpose() {
            Ok(constant) => constant,
            Err(fault) => return setup.invalid("Jolt Specification", fault),
        },
    };
    Some(Processor::transform(JoltTransform { settings, constant }))
}

fn compile(settings: &Settings, text: &str) -> Result<Jolt, String> {
    let is_sensitive = settings.specification.as_ref().is_some_and(Template::is_sensitive);
    Jolt::compile(settings.operation, text)
        .map_err(|fault| if is_sensitive { "is not valid".to_owned() } else { format!("is not valid: {fault}") })
}

fn reshape(jolt: &Jolt, json: &[u8], is_pretty: bool, result: &mut String) -> Result<(), String> {
    result.clear();
    jolt.apply(parse(json)?.root().into())?.write(is_pretty.then_some(0), result);
    Ok(())
}

#[derive(Default)]
struct Buffers {
    input: Vec<u8>,
    result: String,
}

impl JoltTransform {
    fn one(
        &self,
        jolt: &Jolt,
        flowfile: FlowFile<'_>,
        Buffers { input, result }: &mut Buffers,
        out: &mut Verdicts,
        cx: &Context,
    ) -> Result<(), Error> {
        let is_pretty = self.settings.is_pretty;
        match self.settings.source {
            JsonSource::Content => {
                reshape(jolt, cx.read_whole(flowfile.content(), input)?, is_pretty, result).map_err(Error::Failed)?;
                out.set_bytes(flowfile.row, result.as_bytes())?;
            }
            JsonSource::Attribute => {
                let name = self.settings.attribute.as_deref().unwrap_or_default();
                let json = flowfile.attribute(name);
                let json = json.ok_or_else(|| Error::failed(format!("the attribute `{name}` is missing")))?;
                reshape(jolt, json.as_bytes(), is_pretty, result).map_err(Error::Failed)?;
                out.set(flowfile.row, name, result);
            }
            JsonSource::Lines => {
                let (mut reader, mut writer) = (cx.read(flowfile.content()), cx.writer());
                for number in 1u64.. {
                    let fail = |fault: String| Error::failed(format!("line {number}: {fault}"));
                    input.clear();
                    match reader.by_ref().take(Context::WHOLE_DOCUMENT_BYTES + 1).read_until(b'\n', input)? as u64 {
                        0 => break,
                        len if len > Context::WHOLE_DOCUMENT_BYTES => {
                            return Err(fail(format!("it is longer than {}", DataSize(len - 1))));
                        }
                        _ if input.trim_ascii().is_empty() => continue,
                        _ => reshape(jolt, input, false, result).map_err(fail)?,
                    }
                    result.push('\n');
                    writer.write_all(result.as_bytes())?;
                }
                let lines = writer.finish()?;
                out.set_content(flowfile.row, |content| content.append(lines.view()));
            }
        }
        Ok(())
    }
}

impl Transform for JoltTransform {
    fn transform(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        match self.settings.source {
            JsonSource::Content => out.label(SUCCESS, "mime.type", "application/json"),
            JsonSource::Lines => out.label(SUCCESS, "mime.type", "application/jsonl"),
            JsonSource::Attribute => {}
        }
        let (scope, mut buffers, mut known) = (Scope::new(input), Buffers::default(), HashMap::new());
        let mut specification = self.settings.specification.as_ref().map(|template| template.bind(&scope));
        out.each(|flowfile, out| {
            let jolt = match (&self.constant, &mut specification) {
                (None, Some(specification)) => {
                    let text = specification.text(flowfile.row)?;
                    if !known.contains_key(text) {
                        if known.len() as u64 >= self.settings.cache_size {
                            known.clear();
                        }
                        let fail = |fault| Error::failed(format!("`Jolt Specification` {fault}"));
                        known.insert(text.to_owned(), compile(&self.settings, text).map_err(fail)?);
                    }
                    &known[text]
                }
                (constant, _) => constant.as_ref().expect("a specification is constant or has a template"),
            };
            self.one(jolt, flowfile, &mut buffers, out, cx)?;
            Ok(SUCCESS)
        })
    }

    fn reads_content(&self) -> bool {
        self.settings.source != JsonSource::Attribute
    }
}
