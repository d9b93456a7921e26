//! A property value: text with `${…}` and `#{…}` in it.

use std::sync::Arc;

use flumen_model::{Batch, Column, ColumnBuilder, FlowFile};

use crate::eval::{Output, Text};
use crate::program::{Program, Runner};
use crate::scope::Meaning;
use crate::tree::Form;
use crate::{CompileError, EvalError, Parameters, Scope, limits, syntax};

#[derive(Clone, Debug)]
pub struct Template(Arc<Program>);

impl Template {
    pub fn compile(text: &str, parameters: &Parameters) -> Result<Self, CompileError> {
        Program::compile(text, parameters, |context| syntax::template::property(text, context)).map(Self)
    }

    /// Where the outermost `${…}` are in a property's text, in bytes.
    pub fn expression_ranges(text: &str) -> Vec<std::ops::Range<usize>> {
        syntax::template::expression_ranges(text, false)
    }

    /// The text as it was written.
    pub fn source(&self) -> &str {
        &self.0.source
    }

    /// Whether a sensitive parameter goes into its value.
    pub fn is_sensitive(&self) -> bool {
        self.0.sensitive
    }

    /// Its value, if that is the same for every FlowFile at every time.
    pub fn as_constant(&self) -> Option<&str> {
        self.0.expr.as_constant().map(|constant| constant.text.as_deref().unwrap_or(""))
    }

    /// Finds the columns that it reads. Do this once per batch.
    pub fn bind<'a>(&'a self, scope: &'a Scope<'a>) -> Bound<'a> {
        let (node, runner) = self.0.bind(scope);
        Bound { text: node.into_text(), runner }
    }

    /// Its value for every row. A row that fails is absent from the column, and listed with its reason.
    pub fn column(&self, scope: &Scope<'_>) -> (Column, Vec<(usize, EvalError)>) {
        let rows = scope.rows();
        if let Form::Attribute(name) = &self.0.expr.form
            && let Meaning::Column(column) = scope.meaning(name)
        {
            return (column.or(&Column::constant(""), rows), Vec::new());
        }
        if self.is_uniform(scope) {
            return match self.bind(scope).text(0) {
                Ok(text) => (Column::constant(text), Vec::new()),
                Err(error) => (Column::absent(), (0..rows).map(|row| (row, error.clone())).collect()),
            };
        }
        let mut column = ColumnBuilder::with_capacity(rows);
        let mut failures = Vec::new();
        let (output, mut runner) = (Output::bind(&self.0.expr, scope), self.0.runner());
        for index in 0..rows {
            let failed_before = failures.len();
            column.push_with(|out| {
                let start = out.len();
                let written = runner.run(index, &[], |row| {
                    output.write(row, out);
                    if out.len() > limits::COLUMN_BYTES {
                        row.fail::<()>(format_args!("one batch's values are over {} GiB", limits::COLUMN_BYTES >> 30));
                    }
                });
                if let Err(error) = written {
                    out.truncate(start);
                    failures.push((index, error));
                }
            });
            if failures.len() > failed_before {
                column.resize(index);
                column.push_absent();
            }
        }
        (column.finish(), failures)
    }

    /// Whether every row of the scope must give the same value.
    fn is_uniform(&self, scope: &Scope<'_>) -> bool {
        let mut uniform = true;
        self.0.expr.walk(&mut |form| {
            uniform &= match form {
                Form::Constant(_) | Form::Prepared(_) | Form::Item => true,
                Form::Call(function, _) => !function.varies_by_row,
                Form::Each(each) => !matches!(each.source, crate::eval::Source::Matching(_)),
                Form::Attribute(name) => match scope.meaning(name) {
                    Meaning::Column(column) => column.as_constant().is_some(),
                    meaning => matches!(meaning, Meaning::Nothing | Meaning::Value(_)),
                },
                Form::Variable(_) | Form::Field(_) => false,
            }
        });
        uniform
    }

    /// Its value for one FlowFile. In a loop over a batch, use [`Self::bind`].
    pub fn evaluate(&self, flowfile: FlowFile<'_>) -> Result<String, EvalError> {
        self.bind(&Scope::new(flowfile.batch)).text(flowfile.row).map(str::to_owned)
    }

    /// Its value where there is no FlowFile, and so no attribute.
    pub fn evaluate_alone(&self) -> Result<String, EvalError> {
        self.evaluate(Batch::default().flowfile(0))
    }
}

/// A template that has found its columns in one batch.
pub struct Bound<'a> {
    text: Text<'a>,
    runner: Runner<'a>,
}

impl Bound<'_> {
    /// The value for a row. Null is the empty text.
    #[inline]
    pub fn text(&mut self, row: usize) -> Result<&str, EvalError> {
        self.text_with(row, &[])
    }

    /// The same, with the values of the scope's [locals](Scope::with_locals).
    #[inline]
    pub fn text_with<'r>(&'r mut self, row: usize, locals: &'r [Option<&'r str>]) -> Result<&'r str, EvalError> {
        self.runner.run(row, locals, |row| self.text.get(row).unwrap_or(""))
    }
}
