//! `try`: one processor, on FlowFiles from the command line.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use flumen_processor::runner::run_case;
use flumen_processor::{Input, Kind, Registry};
use flumen_processors_all::registry;
use serde_json::{Map, Value, json};

use crate::exit::{Exit, Outcome, WrongUsage};
use crate::flow_file::key_and_value;
use crate::lines;
use crate::output::{Output, counted, printable};

/// The most that is read of one input, all of which is held in memory.
const INPUT_BYTES: u64 = 256 << 20;
const SHOWN_CHARACTERS: usize = 2000;

#[derive(Args)]
pub struct Try {
    /// The processor's type. It really runs: PutFile writes, and InvokeHTTP calls
    #[arg(value_name = "TYPE", required_unless_present = "lines")]
    kind: Option<String>,
    /// A FlowFile's content; `-` is standard input [default: one empty FlowFile]
    #[arg(value_name = "FILE")]
    files: Vec<PathBuf>,
    /// A built-in property; JSON where it takes a list or a map
    #[arg(long = "property", value_name = "NAME=VALUE", value_parser = key_and_value)]
    properties: Vec<(String, String)>,
    /// A property of your own
    #[arg(long, value_name = "NAME=VALUE", value_parser = key_and_value)]
    dynamic: Vec<(String, String)>,
    /// An attribute of each FlowFile
    #[arg(long = "attr", value_name = "NAME=VALUE", value_parser = key_and_value)]
    attributes: Vec<(String, String)>,
    /// A parameter's value
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = key_and_value)]
    parameters: Vec<(String, String)>,
    /// A controller service: its type, or JSON such as {"type": …, "properties": {…}}
    #[arg(long = "service", value_name = "NAME=TYPE", value_parser = key_and_value)]
    services: Vec<(String, String)>,
    /// Read a JSON case from each line of standard input, and print a line for each
    #[arg(long, conflicts_with_all = ["kind", "properties", "dynamic", "attributes", "services"])]
    lines: bool,
}

fn object(pairs: &[(String, String)], value: impl Fn(&str, &str) -> Value) -> Map<String, Value> {
    pairs.iter().map(|(name, text)| (name.clone(), value(name, text))).collect()
}

fn read(path: &Path) -> Result<Vec<u8>> {
    let source: Box<dyn Read> =
        if path == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
    let mut content = Vec::new();
    if source.take(INPUT_BYTES + 1).read_to_end(&mut content)? as u64 > INPUT_BYTES {
        bail!("it is larger than {} MB; use `flumen run`", INPUT_BYTES >> 20);
    }
    Ok(content)
}

impl Try {
    pub async fn run(self, output: Output) -> Outcome {
        let registry = registry();
        let Some(kind) = &self.kind else {
            return lines::answer_each(async |case| match case {
                Ok(case) => run_case(&registry, &case).await,
                Err(message) => json!({ "invalid": true, "message": message }),
            })
            .await;
        };
        let result = run_case(&registry, &self.case(kind, &registry)?).await;
        if output.is_json || result["message"].is_null() {
            output.print(|| result.clone(), || as_text(&result))?;
        }
        match result["message"].as_str() {
            Some(message) if result["invalid"] == true => bail!(WrongUsage(message.to_owned())),
            Some(message) => bail!("{message}"),
            None => Ok(Exit::Done),
        }
    }

    fn case(&self, kind: &str, registry: &Registry) -> Result<Value> {
        let descriptor = registry.processor(kind);
        let specs = descriptor.map(|descriptor| (descriptor.properties)()).unwrap_or_default();
        let property = |name: &str, text: &str| {
            let kind = specs.iter().find(|spec| spec.name.eq_ignore_ascii_case(name)).map(|spec| &spec.kind);
            let is_structured = matches!(kind, Some(Kind::List { .. } | Kind::Map { .. } | Kind::Fields { .. }));
            serde_json::from_str(text).ok().filter(|_| is_structured).unwrap_or_else(|| text.into())
        };
        let plain = |_: &str, text: &str| text.into();
        let input = |filename: Option<&str>, content: &[u8]| {
            let mut attributes = Map::from_iter(filename.map(|name| ("filename".to_owned(), name.into())));
            attributes.extend(object(&self.attributes, plain));
            json!({ "attributes": attributes, "content_base64": BASE64_STANDARD.encode(content) })
        };
        let mut inputs = Vec::new();
        for path in &self.files {
            let content = read(path).with_context(|| format!("cannot read `{}`", path.display()))?;
            inputs.push(input(path.file_name().and_then(|name| name.to_str()).filter(|name| *name != "-"), &content));
        }
        match (descriptor.is_some_and(|descriptor| descriptor.input == Input::Forbidden), inputs.is_empty()) {
            (true, false) => bail!(WrongUsage(format!("{kind} is a source, which takes no FlowFiles"))),
            (false, true) => inputs.push(input(None, &[])),
            _ => {}
        }
        Ok(json!({
            "type": kind,
            "properties": object(&self.properties, property),
            "dynamic": object(&self.dynamic, plain),
            "parameters": object(&self.parameters, plain),
            "services": object(&self.services, |_, text| serde_json::from_str(text).unwrap_or(json!({ "type": text }))),
            "inputs": inputs,
            "flush": true,
        }))
    }
}

fn as_text(result: &Value) -> String {
    let others = ["quarantined", "returned", "parked"].map(|way| (format!("({way})"), &result[way]));
    let routed = result["outputs"].as_object().into_iter().flatten().map(|(name, samples)| (name.clone(), samples));
    let mut text = String::new();
    for (name, samples) in routed.chain(others) {
        let Some(samples) = samples.as_array() else { continue };
        text += &format!("{}: {}\n", printable(&name), counted(samples.len(), "FlowFile"));
        for sample in samples {
            let attributes = sample["attributes"].as_object().into_iter().flatten();
            text.extend(attributes.map(|(name, value)| format!("  {} = {value}\n", printable(name))));
            text.extend(sample["reason"].as_str().map(|reason| format!("  because {reason}\n")));
            let content = sample["content"].as_str().unwrap_or_default();
            let shown = &content[..content.floor_char_boundary(SHOWN_CHARACTERS)];
            text.extend(shown.lines().map(|line| format!("  | {line}\n")));
            text += if shown.len() < content.len() { "  … --json prints all of it\n\n" } else { "\n" };
        }
    }
    text.extend(result["waiting"].as_u64().map(|count| format!("{} still held\n", counted(count, "FlowFile"))));
    if text.is_empty() { "No FlowFile came out.".to_owned() } else { text }
}
