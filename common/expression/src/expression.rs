//! An expression in either syntax, with a typed result.

use std::sync::Arc;

use crate::eval::{Any, Datum};
use crate::program::{Program, Runner};
use crate::tree::Form;
use crate::{CompileError, Documents, EvalError, Parameters, Scope, Value, syntax};

#[derive(Clone, Debug)]
pub struct Expression(Arc<Program>);

impl Expression {
    /// Text that starts with `${` is Expression Language; anything else is a call expression.
    pub fn compile(text: &str, parameters: &Parameters) -> Result<Self, CompileError> {
        let program = match text.trim() {
            trimmed if trimmed.starts_with("${") => {
                Program::compile(trimmed, parameters, |context| syntax::template::property(trimmed, context))
            }
            _ => Program::compile(text, parameters, |context| syntax::call::parse(text, true, context)),
        };
        program.map(Self)
    }

    /// The text as it was written.
    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// Whether a sensitive parameter goes into its value.
    pub fn is_sensitive(&self) -> bool {
        self.0.sensitive
    }

    /// The variables that it reads by bare name, without what follows their dots.
    pub fn variables(&self) -> Vec<&str> {
        let mut names = indexmap::IndexSet::new();
        self.0.expr.walk(&mut |form| {
            if let Form::Variable(path) = form {
                names.extend(path.split('.').next());
            }
        });
        names.into_iter().collect()
    }

    /// Whether it uses `readField`.
    pub fn needs_documents(&self) -> bool {
        !self.0.documents().is_empty()
    }

    /// Whether one of the documents that it reads is the content.
    pub fn needs_content(&self, documents: &Documents) -> bool {
        self.0.needs_content(documents)
    }

    /// Finds the columns that it reads. Do this once per batch.
    pub fn bind<'a>(&'a self, scope: &'a Scope<'a>) -> BoundExpression<'a> {
        let (node, runner) = self.0.bind(scope);
        BoundExpression { any: node.into_any(), runner }
    }

    /// Its value for one row. In a loop over a batch, use [`Self::bind`].
    pub fn evaluate(&self, scope: &Scope<'_>, row: usize) -> Result<Value, EvalError> {
        self.bind(scope).value(row)
    }
}

/// An expression that has found its columns in one batch.
pub struct BoundExpression<'a> {
    any: Any<'a>,
    runner: Runner<'a>,
}

impl BoundExpression<'_> {
    pub fn value(&mut self, row: usize) -> Result<Value, EvalError> {
        self.runner.run(row, &[], |row| Datum::to_value(self.any.get(row)))
    }
}
