//! The reference pages of both syntaxes, made from the function table and the limits.

use std::fmt::Write;

use crate::functions::{Function, Place, SECTIONS};
use crate::limits;

/// The text of `docs/expressions.md`.
pub fn reference_markdown() -> String {
    page(include_str!("expressions.md"), false).replace("{{limits}}\n", &limits_table())
}

/// The text of `docs/call-expressions.md`.
pub fn call_reference_markdown() -> String {
    page(include_str!("call-expressions.md"), true)
}

/// Each example on the pages, with the result that they state: text for `${…}`, and JSON for a call expression.
pub fn reference_examples() -> impl Iterator<Item = (&'static str, &'static str)> {
    SECTIONS.iter().flat_map(|(_, functions)| *functions).filter_map(|function| function.example)
}

fn page(frame: &str, is_call: bool) -> String {
    let mut tables = String::new();
    for (title, functions) in SECTIONS.iter().filter(|(_, functions)| (functions[0].place == Place::Call) == is_call) {
        let _ = write!(tables, "## {title}\n\n| Written | Gives | Meaning | Example |\n|---|---|---|---|\n");
        tables.extend(functions.iter().map(table_row).chain(["\n".to_owned()]));
    }
    let notice =
        "<!-- Generated from common/expression/src. FLUMEN_BLESS=1 cargo test -p flumen-expression rewrites it. -->";
    format!("{notice}\n{}", frame.replace("{{functions}}\n\n", &tables))
}

fn table_row(function: &Function) -> String {
    let written = match function.place {
        Place::Chained => format!(":{}", function.signature(1)),
        _ if function.name.starts_with(char::is_alphabetic) => function.signature(0),
        _ => format!("a {} b", function.name),
    };
    let example = function.example.map(|(expression, result)| format!("`{expression}` gives `{result}`"));
    let cells = [&format!("`{written}`"), function.gives.name(), function.about, &example.unwrap_or_default()];
    format!("| {} |\n", cells.map(|cell| cell.replace('|', r"\|")).join(" | "))
}

fn limits_table() -> String {
    let mebibytes = |bytes: usize| format!("{} MiB", bytes >> 20);
    let per_unit = limits::STEPS_PER_UNIT;
    let rows = [
        ("Nesting of an expression, regex or JSONPath; steps in a JSONPath", limits::NESTING.to_string()),
        ("Functions that feed one another", limits::CHAIN.to_string()),
        ("A text that a function makes", mebibytes(limits::TEXT_BYTES)),
        ("All texts of one evaluation", mebibytes(limits::EVALUATION_BYTES)),
        ("One property's values for a batch", mebibytes(limits::COLUMN_BYTES)),
        ("`evaluateELString`", format!("{} deep, {} calls", limits::REEVALUATION_DEPTH, limits::REEVALUATIONS)),
        ("A compiled regex", mebibytes(limits::REGEX_BYTES)),
        (
            "Backtracking in one regex search",
            format!("{} steps, or at least {per_unit} per byte of text", limits::REGEX_BACKTRACKS),
        ),
        ("Nesting of a JSON document", limits::JSON_DEPTH.to_string()),
        ("One JSONPath search", format!("{} steps, and {per_unit} for each value and key", limits::JSON_PATH_STEPS)),
    ];
    let rows = rows.map(|(what, limit)| format!("| {what} | {limit} |\n"));
    format!("| What | Limit |\n|---|---|\n{}", rows.concat())
}
