//! A true/false test of a FlowFile.

use std::sync::Arc;

use flumen_model::FlowFile;

use crate::eval::Flag;
use crate::program::{Program, Runner};
use crate::syntax::template::expression_ranges;
use crate::syntax::{self, Context, Parsed};
use crate::tree::{Scalar, Type};
use crate::{CompileError, Documents, EvalError, Parameters, Scope};

#[derive(Clone, Debug)]
pub struct Condition(Arc<Program>);

impl Condition {
    /// Compiles exactly one `${…}` that gives a boolean. A lone `#{name}` stands for the condition that it holds.
    pub fn compile(text: &str, parameters: &Parameters) -> Result<Self, CompileError> {
        let text = parameters.whole_value(text).unwrap_or(text).trim_end_matches(['\r', '\n']);
        Self::checked(text, parameters, |context| single(text, 0, context))
    }

    /// Compiles one `${…}` or a call expression.
    pub fn compile_any(text: &str, parameters: &Parameters) -> Result<Self, CompileError> {
        let text = parameters.whole_value(text.trim()).unwrap_or(text).trim_end();
        Self::checked(text, parameters, |context| match text.trim_start() {
            trimmed if trimmed.starts_with("${") => single(trimmed, text.len() - trimmed.len(), context),
            _ => syntax::call::parse(text, false, context),
        })
    }

    fn checked(
        text: &str,
        parameters: &Parameters,
        parse: impl FnOnce(&mut Context<'_>) -> Parsed,
    ) -> Result<Self, CompileError> {
        let program = Program::compile(text, parameters, parse)?;
        match program.expr.gives {
            Type::Boolean | Type::Any => Ok(Self(program)),
            other => {
                let advice = "end it with a test such as equals(…)";
                Err(CompileError::at(0, format!("a condition must give a boolean, not {}; {advice}", other.name())))
            }
        }
    }

    /// The text as it was written.
    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// Its result, if that is the same for every FlowFile at every time.
    pub fn as_constant(&self) -> Option<bool> {
        let constant = self.0.expr.as_constant()?;
        match constant.value {
            Scalar::Boolean(result) => Some(result),
            _ => constant.text.is_none().then_some(false),
        }
    }

    /// Whether it uses `readField`.
    pub fn needs_documents(&self) -> bool {
        !self.0.documents().is_empty()
    }

    /// Whether one of the documents that it reads is the content, so that the scope needs
    /// [`with_contents`](Scope::with_contents).
    pub fn needs_content(&self, documents: &Documents) -> bool {
        self.0.needs_content(documents)
    }

    /// Finds the columns that it reads. Do this once per batch.
    pub fn bind<'a>(&'a self, scope: &'a Scope<'a>) -> BoundCondition<'a> {
        let (node, runner) = self.0.bind(scope);
        BoundCondition { flag: node.into_flag(), runner }
    }

    /// Tests one FlowFile's attributes. In a loop over a batch, use [`Self::bind`].
    pub fn evaluate(&self, flowfile: FlowFile<'_>) -> Result<bool, EvalError> {
        self.bind(&Scope::new(flowfile.batch)).test(flowfile.row)
    }
}

/// Parses text that starts at byte `base` and must be one `${…}`.
fn single(text: &str, base: usize, context: &mut Context<'_>) -> Parsed {
    match expression_ranges(text, false).first() {
        None if !text.starts_with("${") => Err(CompileError::at(base, "a condition is written ${…}")),
        Some(range) if *range != (0..text.len()) => {
            let at = if range.start > 0 { 0 } else { range.end };
            Err(CompileError::at(base + at, "a condition is one ${…} with no text around it"))
        }
        _ => syntax::language::whole(syntax::Cursor::new(text, base), context),
    }
}

/// A condition that has found its columns in one batch.
pub struct BoundCondition<'a> {
    flag: Flag<'a>,
    runner: Runner<'a>,
}

impl BoundCondition<'_> {
    /// The result for a row. Null is false.
    #[inline]
    pub fn test(&mut self, row: usize) -> Result<bool, EvalError> {
        self.test_with(row, &[])
    }

    /// The same, with the values of the scope's [locals](Scope::with_locals).
    #[inline]
    pub fn test_with(&mut self, row: usize, locals: &[Option<&str>]) -> Result<bool, EvalError> {
        self.runner.run(row, locals, |row| self.flag.holds(row))
    }
}
