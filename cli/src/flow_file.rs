//! The flow file that a command is given, and how its problems are shown.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use anyhow::Result;
use clap::Args;
use flumen_flow::{Compiled, Diagnostic, Secrets, Severity, compile_sealed, seal_locally};
use flumen_processors_all::registry;
use flumen_storage::Bundle;

use crate::exit::WrongUsage;
use crate::output::{counted, printable};

#[derive(Args)]
pub struct FlowFile {
    /// The flow file, YAML or JSON
    #[arg(value_name = "FLOW")]
    pub path: PathBuf,
    /// A parameter's value; `GROUP/NAME=VALUE` for one that a group declares
    #[arg(long = "param", value_name = "NAME=VALUE", value_parser = key_and_value)]
    parameters: Vec<(String, String)>,
    /// A YAML or JSON map of parameters' values, which --param overrides
    #[arg(long = "params", value_name = "FILE")]
    parameter_file: Option<PathBuf>,
    /// The flow's name, in place of the one in the file
    #[arg(long)]
    name: Option<String>,
}

pub fn key_and_value(text: &str) -> Result<(String, String), &'static str> {
    let (key, value) = text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("write it as NAME=VALUE")?;
    Ok((key.to_owned(), value.to_owned()))
}

pub fn read_bundle(path: &Path) -> Result<Bundle, WrongUsage> {
    flumen_flow::read_bundle(path).map_err(|error| WrongUsage(error.to_string()))
}

/// Compiles a flow as a server would, so that no diagnostic quotes a secret.
pub fn compile(bundle: &Bundle, secrets: Secrets) -> Compiled {
    let (sealed, values) = seal_locally(bundle, &registry());
    compile_sealed(&sealed, &registry(), secrets, &values)
}

pub fn has_secrets(bundle: &Bundle) -> bool {
    !seal_locally(bundle, &registry()).1.is_empty()
}

impl FlowFile {
    pub fn read(&self) -> Result<Bundle, WrongUsage> {
        let mut bundle = read_bundle(&self.path)?;
        if let Some(path) = &self.parameter_file {
            bundle.parameters = flumen_flow::read_parameters(path).map_err(|error| WrongUsage(error.to_string()))?;
        }
        bundle.parameters.extend(self.parameters.iter().cloned());
        Ok(Bundle { name: self.name.clone().unwrap_or_default(), ..bundle })
    }

    /// Names the diagnostic's file as the user would from here.
    pub fn locate(&self, diagnostic: &Diagnostic) -> Diagnostic {
        Diagnostic { file: self.path.with_file_name(&diagnostic.file).display().to_string(), ..diagnostic.clone() }
    }

    /// Each diagnostic, with a mark under its place in the line.
    pub fn explain(&self, bundle: &Bundle, diagnostics: &[Diagnostic]) -> String {
        if diagnostics.is_empty() {
            return String::new();
        }
        let (bundle, _) = seal_locally(bundle, &registry());
        let mut files = HashMap::<&str, Vec<&str>>::new();
        let mut text = String::new();
        for diagnostic in diagnostics {
            let read = || bundle.files.get(&diagnostic.file).into_iter().flat_map(|text| text.lines()).collect();
            let line = files.entry(&diagnostic.file).or_insert_with(read).get(diagnostic.line.saturating_sub(1));
            text += &format!("{}\n", printable(&self.locate(diagnostic).to_string()));
            text.extend(line.map(|line| excerpt(line, diagnostic.line, diagnostic.column)));
        }
        text
    }

    /// Shows the diagnostics on standard error, and fails if there are errors that are not allowed.
    pub fn vet(&self, bundle: &Bundle, diagnostics: &[Diagnostic], allow_invalid: bool) -> Result<(), WrongUsage> {
        crate::telemetry::tell(tracing::Level::WARN, &self.explain(bundle, diagnostics));
        if allow_invalid || diagnostics.iter().all(|diagnostic| diagnostic.severity == Severity::Warning) {
            return Ok(());
        }
        Err(WrongUsage(format!("the flow is invalid: {}", tally(diagnostics))))
    }
}

/// Such as `2 errors, 1 warning`.
pub fn tally(diagnostics: &[Diagnostic]) -> String {
    let errors = diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error).count();
    let more = if errors >= flumen_flow::limits::DIAGNOSTICS { "at least " } else { "" };
    format!("{more}{}, {}", counted(errors, "error"), counted(diagnostics.len() - errors, "warning"))
}

pub fn excerpt(line: &str, number: usize, column: usize) -> String {
    const BEFORE: usize = 80;
    const WIDTH: usize = 120;
    let skipped = column.saturating_sub(BEFORE + 1);
    let shown = line.chars().skip(skipped).take(WIDTH);
    let shown: String = shown.map(|character| if character.is_control() { ' ' } else { character }).collect();
    let indent = " ".repeat(column.saturating_sub(skipped + 1));
    format!("{number:>5} | {shown}\n      | {indent}^\n")
}
