//! The parsers of both syntaxes. They check and fold as they go, and give an [`Expr`].

pub(crate) mod call;
mod cursor;
pub(crate) mod language;
pub(crate) mod template;

pub(crate) use cursor::Cursor;

use crate::tree::Expr;
use crate::{CompileError, Parameters, limits};

pub(crate) type Parsed<T = Expr> = Result<T, CompileError>;

/// What the parsers share while they read one property.
pub(crate) struct Context<'p> {
    parameters: &'p Parameters,
    nesting: usize,
    /// Whether a sensitive parameter has been used.
    pub sensitive: bool,
}

impl<'p> Context<'p> {
    pub fn new(parameters: &'p Parameters) -> Self {
        Self { parameters, nesting: 0, sensitive: false }
    }

    fn nested<T>(&mut self, at: usize, parse: impl FnOnce(&mut Self) -> Parsed<T>) -> Parsed<T> {
        if self.nesting == limits::NESTING {
            return Err(CompileError::at(at, format!("the expression is nested more than {} deep", limits::NESTING)));
        }
        self.nesting += 1;
        let parsed = parse(self);
        self.nesting -= 1;
        parsed
    }

    /// Reads `#{name}`, at which the cursor stands.
    fn parameter(&mut self, cursor: &mut Cursor<'_>) -> Parsed {
        let at = cursor.position();
        cursor.expect("#{")?;
        let name = crate::parameters::unquote(cursor.take_while(|character| character != '}'));
        cursor.expect("}")?;
        let parameter = self.parameters.find(name, at)?;
        self.sensitive |= parameter.is_some_and(|parameter| parameter.sensitive);
        Ok(Expr::text(parameter.map(|parameter| parameter.value.clone()), false))
    }
}
