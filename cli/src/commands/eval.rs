//! `eval`: one expression, outside any flow.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Context, bail};
use clap::Args;
use flumen_expression::{CompileError, EvalError, Expression, Parameters, Scope, Template};
use flumen_model::BatchBuilder;
use serde_json::{Value, json};

use crate::exit::{Exit, Outcome, WrongUsage};
use crate::flow_file::{excerpt, key_and_value};
use crate::lines;
use crate::output::{Output, printable_lines};

#[derive(Args)]
pub struct Eval {
    /// A property's value, such as '${food:toUpper()}'
    #[arg(required_unless_present = "lines", allow_hyphen_values = true)]
    expression: Option<String>,
    /// An attribute of the FlowFile
    #[arg(long = "attr", value_name = "NAME=VALUE", value_parser = key_and_value)]
    attributes: Vec<(String, String)>,
    /// A parameter's value
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = key_and_value)]
    parameters: Vec<(String, String)>,
    /// Take it as a call expression, and print its value as JSON
    #[arg(long)]
    call: bool,
    /// The FlowFile's content
    #[arg(long, value_name = "FILE")]
    content: Option<PathBuf>,
    /// Read a JSON case from each line of standard input, and print a line for each
    #[arg(long, conflicts_with = "expression")]
    lines: bool,
}

enum Fault {
    Compile(CompileError),
    Evaluate(EvalError),
}

fn as_json(result: &Result<Value, Fault>) -> Value {
    match result {
        Ok(value) => json!({ "value": value }),
        Err(Fault::Compile(error)) => json!({ "error": "compile", "message": error.to_string() }),
        Err(Fault::Evaluate(error)) => json!({ "error": "evaluate", "message": error.message }),
    }
}

/// The entries of a case's map that have a value.
fn pairs(map: &Value) -> impl Iterator<Item = (String, String)> {
    let entries = map.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
    entries.map(|(name, value)| (name.clone(), value.as_str().map_or_else(|| value.to_string(), str::to_owned)))
}

impl Eval {
    pub async fn run(self, output: Output) -> Outcome {
        let read = |path: &PathBuf| std::fs::read(path).with_context(|| format!("cannot read `{}`", path.display()));
        let content = self.content.as_ref().map(read).transpose()?.unwrap_or_default();
        let Some(text) = &self.expression else {
            return lines::answer_each(async |case| {
                let answer = case.and_then(|case| {
                    let text = case["expression"].as_str().ok_or("the case has no text under `expression`")?;
                    Ok(as_json(&self.evaluate(text, Parameters::default().undefined_as_null(), &case, &content)))
                });
                answer.unwrap_or_else(|message| json!({ "error": "compile", "message": message }))
            })
            .await;
        };
        let result = self.evaluate(text, Parameters::default(), &Value::Null, &content);
        if output.is_json {
            output.print(|| as_json(&result), String::new)?;
        }
        match result {
            Ok(_) if output.is_json => {}
            Ok(Value::String(text)) if !self.call => writeln!(std::io::stdout(), "{}", printable_lines(&text))?,
            Ok(value) => writeln!(std::io::stdout(), "{value}")?,
            Err(Fault::Evaluate(error)) => bail!(error),
            Err(Fault::Compile(error)) => {
                bail!(WrongUsage(format!("{error}\n{}", excerpt(text, 1, error.offset + 1).trim_end())))
            }
        }
        Ok(Exit::Done)
    }

    /// The case's attributes and parameters override those of the command line.
    fn evaluate(&self, text: &str, mut parameters: Parameters, case: &Value, content: &[u8]) -> Result<Value, Fault> {
        for (name, value) in self.parameters.iter().cloned().chain(pairs(&case["parameters"])) {
            parameters.insert(name, value, false);
        }
        let attributes: std::collections::BTreeMap<_, _> =
            self.attributes.iter().cloned().chain(pairs(&case["attributes"])).collect();
        let mut batch = BatchBuilder::default();
        match attributes.get("uuid").and_then(|uuid| uuid.parse().ok()) {
            Some(id) => batch.push_as(id, flumen_model::Content::from(content.to_vec()).view()),
            None => batch.push_bytes(content),
        };
        for (name, value) in &attributes {
            batch.set(name, value);
        }
        let batch = batch.finish();
        let value = if self.call {
            let expression = Expression::compile(text, &parameters).map_err(Fault::Compile)?;
            expression.evaluate(&Scope::new(&batch).with_contents([content]), 0)
        } else {
            Template::compile(text, &parameters).map_err(Fault::Compile)?.evaluate(batch.flowfile(0)).map(Value::from)
        };
        value.map_err(Fault::Evaluate)
    }
}
