//! A compiled property: what [`Template`](crate::Template), [`Condition`](crate::Condition) and
//! [`Expression`](crate::Expression) have in common.

use std::fmt;
use std::sync::Arc;

use crate::error::excerpt;
use crate::eval::{self, Node, Row, Scratch};
use crate::syntax::{Context, Parsed};
use crate::tree::{Expr, Form};
use crate::{CompileError, Documents, EvalError, Parameters, Scope};

pub(crate) struct Program {
    pub source: String,
    pub expr: Expr,
    pub sensitive: bool,
}

impl Program {
    pub fn compile(
        text: &str,
        parameters: &Parameters,
        parse: impl FnOnce(&mut Context<'_>) -> Parsed,
    ) -> Result<Arc<Self>, CompileError> {
        let mut context = Context::new(parameters);
        let expr = parse(&mut context).map_err(|error| error.within(text))?;
        Ok(Arc::new(Self { source: text.to_owned(), expr, sensitive: context.sensitive }))
    }

    pub fn bind<'a>(&'a self, scope: &'a Scope<'a>) -> (Node<'a>, Runner<'a>) {
        (eval::bind(&self.expr, scope), self.runner())
    }

    pub fn runner(&self) -> Runner<'_> {
        Runner { program: self, scratch: Scratch::default() }
    }

    /// The names of the documents that it reads.
    pub fn documents(&self) -> Vec<&str> {
        let mut names = Vec::new();
        self.expr.walk(&mut |form| {
            if let Form::Field(field) = form {
                names.push(field.document.as_str());
            }
        });
        names
    }

    pub fn needs_content(&self, documents: &Documents) -> bool {
        self.documents().iter().any(|name| documents.attribute(name).is_none())
    }
}

/// Shows the text as it was written, which holds references to secrets and never their values.
impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.source.fmt(f)
    }
}

/// Runs a bound program on one row after another.
pub(crate) struct Runner<'a> {
    program: &'a Program,
    scratch: Scratch,
}

impl<'a> Runner<'a> {
    #[inline(always)]
    pub fn run<'r, T>(
        &'r mut self,
        index: usize,
        locals: &'r [Option<&'r str>],
        evaluate: impl FnOnce(&Row<'r, 'a>) -> T,
    ) -> Result<T, EvalError> {
        self.scratch.clear();
        let result = evaluate(&Row::new(index, locals, &self.scratch));
        if self.scratch.has_failed() { Err(self.failure()) } else { Ok(result) }
    }

    #[cold]
    fn failure(&self) -> EvalError {
        // A reason may quote a value that was derived from the secret, so none of it is shown.
        let reason = match self.program.sensitive {
            true => "the reason is withheld because it uses a sensitive parameter".to_owned(),
            false => self.scratch.take_reason(),
        };
        EvalError::new(format!("cannot evaluate {}: {reason}", excerpt(&self.program.source)))
    }
}
