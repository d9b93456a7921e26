//! Text with `${…}` in it: where the expressions are, and what `$$` means around them.

use std::ops::Range;

use super::{Context, Cursor, Parsed, language};
use crate::functions;
use crate::tree::{Expr, Form, Type};

/// Parses a whole property value.
pub(crate) fn property(text: &str, context: &mut Context<'_>) -> Parsed {
    let ranges = expression_ranges(text, false);
    let literal = |text: &str, at: usize, context: &mut Context<'_>| {
        let filled = context.parameters.fill(text, at, &mut context.sensitive)?;
        Parsed::Ok(Expr::text(Some(filled), false))
    };
    if ranges.is_empty() {
        return literal(&without_escapes(text, halve_leading_dollars), 0, context);
    }
    let mut parts = Vec::new();
    let mut done = 0;
    for range in ranges {
        let expression = language::whole(Cursor::new(&text[range.clone()], range.start), context)?;
        if range.start > done {
            let mut before = halve_leading_dollars(&text[done..range.start]);
            if is_attribute(&expression) && before.contains(|character| character != '$') {
                before = halve_trailing_dollars(&before).to_owned();
            }
            parts.push(literal(&before, done, context)?);
        }
        parts.push(expression);
        done = range.end;
    }
    if done < text.len() {
        parts.push(literal(&halve_leading_dollars(&text[done..]), done, context)?);
    }
    if parts.len() == 1 { Ok(parts.remove(0)) } else { Expr::call(functions::builtin("concat"), parts, 0, 0) }
}

/// Parses what stands between quotes in an expression. Doubled backslashes are still doubled.
pub(super) fn quoted(text: &str, base: usize, context: &mut Context<'_>) -> Parsed {
    let literal = |text: &str| {
        let halve_before_brace = |part: &str| match part.trim_start_matches('$').starts_with('{') {
            true => halve_leading_dollars(part),
            false => part.to_owned(),
        };
        Expr::text(Some(without_escapes(text, halve_before_brace).replace(r"\\", r"\")), true)
    };
    let mut parts = Vec::new();
    let mut done = 0;
    for range in expression_ranges(text, false) {
        let expression = language::whole(Cursor::new(&text[range.clone()], base + range.start), context)?;
        let before = &text[done..range.start];
        if !before.is_empty() {
            parts.push(literal(if is_attribute(&expression) { halve_trailing_dollars(before) } else { before }));
        }
        parts.push(expression);
        done = range.end;
    }
    if done < text.len() || parts.is_empty() {
        parts.push(literal(&text[done..]));
    }
    match &parts[..] {
        [only] if only.gives == Type::Text => Ok(parts.remove(0)),
        [_] => Expr::call(functions::builtin("toString"), parts, 0, base),
        _ => Expr::call(functions::builtin("concat"), parts, 0, base),
    }
}

fn is_attribute(expression: &Expr) -> bool {
    matches!(expression.form, Form::Attribute(_))
}

/// The outermost `${…}`, or with `escaped` the outermost `$${…}` with all their dollars. One that never closes is text.
pub(crate) fn expression_ranges(text: &str, escaped: bool) -> Vec<Range<usize>> {
    let bytes = text.as_bytes();
    let mut ranges = Vec::new();
    let (mut start, mut depth, mut dollars, mut at) = (0, 0, 0, 0);
    while let Some(&byte) = bytes.get(at) {
        match byte {
            b'\\' if depth > 0 && matches!(bytes.get(at + 1), Some(b'\\' | b'\'' | b'"')) => at += 1,
            b'\'' | b'"' if depth > 0 => at = quote_end(bytes, at).unwrap_or(bytes.len()),
            b'{' if depth > 0 => depth += 1,
            b'{' if dollars > 0 && (dollars % 2 == 0) == escaped => {
                (start, depth) = (at - if escaped { dollars } else { 1 }, 1);
            }
            b'}' if depth > 0 => {
                depth -= 1;
                if depth == 0 {
                    ranges.push(start..at + 1);
                }
            }
            _ => {}
        }
        dollars = if byte == b'$' { dollars + 1 } else { 0 };
        at += 1;
    }
    ranges
}

/// Where the quote that opens at `start` closes.
pub(crate) fn quote_end(bytes: &[u8], start: usize) -> Option<usize> {
    let mut at = start + 1;
    while *bytes.get(at)? != bytes[start] {
        at += if bytes[at] == b'\\' { 2 } else { 1 };
    }
    Some(at)
}

/// Applies `unescape` to each `$${…}` and to the text around them, if there are any.
fn without_escapes(text: &str, unescape: impl Fn(&str) -> String) -> String {
    let mut plain = String::new();
    let mut done = 0;
    for range in expression_ranges(text, true) {
        plain += &unescape(&text[done..range.start]);
        done = range.end;
        plain += &unescape(&text[range]);
    }
    if done == 0 { text.to_owned() } else { plain + &unescape(&text[done..]) }
}

/// NiFi reads `$$` as `$` only up to the first brace of a stretch of text.
fn halve_leading_dollars(text: &str) -> String {
    let (head, tail) = text.split_at(text.find('{').unwrap_or(text.len()));
    head.replace("$$", "$") + tail
}

fn halve_trailing_dollars(text: &str) -> &str {
    let dollars = text.len() - text.trim_end_matches('$').len();
    &text[..text.len() - dollars / 2]
}
