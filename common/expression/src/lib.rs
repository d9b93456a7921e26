//! NiFi's Expression Language, call expressions and JSONPath, with Java's regex and date patterns.
//!
//! An expression is compiled once per property, bound once per batch, and then evaluated row by row:
//!
//! ```
//! use flumen_expression::{Condition, Parameters, Scope, Template};
//! use flumen_model::BatchBuilder;
//!
//! let mut batch = BatchBuilder::default();
//! batch.push_bytes(b"").set("food", "pizza").set("amount", "950.5");
//! let batch = batch.finish();
//!
//! let name = Template::compile("${food:toUpper()}.json", &Parameters::default())?;
//! let is_large = Condition::compile("${amount:gt(900)}", &Parameters::default())?;
//! let scope = Scope::new(&batch);
//! assert_eq!(name.bind(&scope).text(0)?, "PIZZA.json");
//! assert!(is_large.bind(&scope).test(0)?);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod condition;
mod documents;
mod error;
mod eval;
mod expression;
mod functions;
pub mod json;
pub mod limits;
mod number;
mod parameters;
mod program;
mod reference;
mod regex;
mod scope;
mod syntax;
mod template;
mod time;
mod tree;

pub use condition::{BoundCondition, Condition};
pub use documents::Documents;
pub use error::{CompileError, EvalError};
pub use expression::{BoundExpression, Expression};
pub use number::Number;
pub use parameters::Parameters;
pub use reference::{call_reference_markdown, reference_examples, reference_markdown};
pub use regex::{Groups, JavaRegex, Replacement, Search};
pub use scope::{Scope, State};
/// The result of an [`Expression`]: null, boolean, number, string, list or object.
pub use serde_json::Value;
pub use template::{Bound, Template};
pub use time::{DatePattern, Moment, Zone};
