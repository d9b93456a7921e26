//! XPath 1.0, with the parts of XPath 2.0 that NiFi's users lean on. Every value is a sequence of items.

mod evaluate;
mod functions;
mod syntax;

use flumen_expression::CompileError;
use flumen_processor::{Environment, Error, Faults, Kind, PropertyValue, Setting};

pub use evaluate::Item;
use evaluate::{Evaluation, Focus};

use super::tree::Tree;

pub struct XPath(syntax::Expr);

impl XPath {
    pub fn compile(text: &str) -> Result<Self, CompileError> {
        syntax::parse(text).map(Self)
    }

    pub fn evaluate(&self, tree: &Tree) -> Result<Vec<Item>, Error> {
        Evaluation::new(tree).evaluate(&self.0, &Focus { item: Item::Node(0), position: 1, size: 1 })
    }
}

impl PropertyValue for XPath {
    fn kind() -> Kind {
        Kind::Text
    }

    fn parse(setting: &Setting, environment: Environment<'_>) -> Result<Self, Faults> {
        Ok(Self::compile(&setting.resolve(environment)?)?)
    }
}
