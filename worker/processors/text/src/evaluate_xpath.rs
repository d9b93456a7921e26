//! EvaluateXPath.

use flumen_model::Batch;
use flumen_processor::*;

use crate::evaluate_json_path::Destination;
use crate::xml::tree::Tree;
use crate::xml::xpath::{Item, XPath};

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "EvaluateXPath",
    summary: "Takes values from XML content into attributes, or replaces the content with one.",
    details: "\
It has XPath 1.0 without `id()`, `lang()`, variables and the namespace axis. From XPath 2.0 it has `*:name`, sequences, \
`if`, `eq` and its kin, `idiv`, `||`, a function as a step, and `abs`, `avg`, `data`, `distinct-values`, `empty`, \
`ends-with`, `exists`, `lower-case`, `matches`, `max`, `min`, `replace`, `reverse`, `string-join`, `tokenize` and \
`upper-case`. A plain name matches only outside any namespace, so write `*:name` for a document that has a default one.

Limits: 32 MB of content, elements 1,000 deep, 1,000 attributes each, and 1 MB of expanded entities, which hold no \
markup. A path may take 10 million steps and 200 for each node. External entities and DTDs are never read.

Differences from NiFi:

- NiFi has all of XPath 3.1.
- A prefix in a path means the prefix that the document uses, where NiFi refuses it.
- A node is written as it stands, not indented anew.
- A path that finds nothing leaves an existing attribute as it is, where NiFi empties it.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: Some("An attribute's name, and the XPath of its value. For the content there is exactly one, of any name."),
    relationships: RELATIONSHIPS,
    writes: &[],
    build,
};

relationships! {
    MATCHED = "matched": "FlowFiles that were evaluated.";
    UNMATCHED = "unmatched": "FlowFiles in which a path finds no node, when a node is wanted.";
    FAILURE = "failure": "FlowFiles that are not XML, or in which a path finds several nodes when one is wanted.";
}

choices! {
    enum ReturnType {
        /// `string` for attributes, and `nodeset` for the content.
        Auto = "auto-detect",
        /// Exactly one node: an element as a document of its own, and anything else as its text.
        Node = "nodeset",
        /// The text of the first result.
        Text = "string",
    }
}

properties! {
    struct Settings {
        /// Where results go.
        "Destination" destination: Destination = "flowfile-content",
        /// How results are written.
        "Return Type" return_type: ReturnType = "auto-detect",
        /// Whether a document may have a DOCTYPE, and entities of its own.
        "Allow DTD" allow_doctype: bool = "false",
    }
}

struct EvaluateXPath {
    paths: Vec<(String, XPath)>,
    to_content: bool,
    wants_node: bool,
    allow_doctype: bool,
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let (settings, paths) = (setup.properties::<Settings>(), setup.dynamic::<XPath>());
    let (Settings { destination, return_type, allow_doctype }, paths) = (settings?, paths?);
    let to_content = destination.is_content(paths.len(), setup)?;
    let wants_node = return_type == ReturnType::Node || return_type == ReturnType::Auto && to_content;
    Some(Processor::transform(EvaluateXPath { paths, to_content, wants_node, allow_doctype }))
}

impl EvaluateXPath {
    fn result(&self, name: &str, path: &XPath, tree: &Tree) -> Result<Option<String>, Error> {
        match &path.evaluate(tree)?[..] {
            [] => Ok(None),
            [Item::Node(node)] if self.wants_node => {
                let mut bytes = Vec::new();
                tree.write(*node, &mut bytes);
                String::from_utf8(bytes).map(Some).map_err(Error::failed)
            }
            [_] if self.wants_node => {
                Err(Error::failed(format!("`{name}` gives no node; set `Return Type` to `string`")))
            }
            items if self.wants_node => Err(Error::failed(format!("`{name}` finds {} nodes, not one", items.len()))),
            [first, ..] => Ok(Some(first.text(tree).into_owned())),
        }
    }
}

impl Transform for EvaluateXPath {
    fn transform(&self, _: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let mut tree = Tree::default();
        out.each(|flowfile, out| {
            tree.read(flowfile.content(), self.allow_doctype, cx)?;
            let results = self.paths.iter().map(|(name, path)| self.result(name, path, &tree));
            let results = results.collect::<Result<Vec<_>, _>>()?;
            if results.is_empty() || self.wants_node && results.contains(&None) {
                return Ok(UNMATCHED);
            }
            for ((name, _), result) in self.paths.iter().zip(results) {
                if self.to_content {
                    out.set_bytes(flowfile.row, result.unwrap_or_default().as_bytes())?;
                } else if result.is_some() || flowfile.attribute(name).is_none() {
                    out.set(flowfile.row, name, &result.unwrap_or_default());
                }
            }
            Ok(MATCHED)
        })
    }

    fn reads_content(&self) -> bool {
        true
    }
}
