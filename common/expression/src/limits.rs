//! The bounds on what an expression may ask for.

/// Brackets inside brackets, in an expression, a regex or a JSONPath.
pub const NESTING: usize = 64;
/// Function calls that feed one another.
pub const CHAIN: usize = 400;
/// The size of a text that a function makes.
pub const TEXT_BYTES: usize = 16 << 20;
/// The size of all texts that one evaluation makes.
pub const EVALUATION_BYTES: usize = 256 << 20;
/// The size of one expression's results for a batch.
pub const COLUMN_BYTES: usize = 1 << 30;
/// `evaluateELString` inside `evaluateELString`.
pub const REEVALUATION_DEPTH: usize = 4;
/// Calls of `evaluateELString` in one evaluation.
pub const REEVALUATIONS: usize = 10_000;
/// Arrays and objects inside one another in a JSON document.
pub const JSON_DEPTH: usize = 256;
/// The steps that a JSONPath may take, beside [`STEPS_PER_UNIT`] for each value in the document.
pub const JSON_PATH_STEPS: usize = 1_000_000;
/// The times that a regex may backtrack in one search, beside [`STEPS_PER_UNIT`] for each byte of a long text.
pub const REGEX_BACKTRACKS: usize = 1_000_000;
/// How the budget of a search grows with its input.
pub const STEPS_PER_UNIT: usize = 16;
/// The size of a compiled regex.
pub const REGEX_BYTES: usize = 10 << 20;
