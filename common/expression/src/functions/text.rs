//! Functions that cut, join and reshape text.
//!
//! Lengths and positions count UTF-16 units, as Java's do. A position inside a surrogate pair moves to its end.

use super::search::{find, find_last};
use super::{Arguments, Function, Parameter, SUBJECT, any, boolean, function, number};
use crate::eval::{Node, Row, Text};
use crate::number::java_trim;
use crate::tree::Type;

const MARK: &[Parameter] = &[SUBJECT, any("mark")];
const LIST: &[Parameter] = &[SUBJECT, any("delimiter")];
const PAD: &[Parameter] = &[SUBJECT, number("length"), any("padding").optional()];
const FIELD: &[Parameter] = &[
    SUBJECT,
    number("index"),
    any("delimiter").optional(),
    any("quote").optional(),
    any("escape").optional(),
    boolean("strip").optional(),
];

pub(super) const FUNCTIONS: &[Function] = &[
    function("toString", &[SUBJECT], Type::Text, |args| Node::Text(args.text()))
        .about("The value as text.")
        .example("${qty:toDecimal():toString()}", "3.0"),
    function("length", &[SUBJECT], Type::Number, |args| {
        let subject = args.text();
        Node::whole(move |row| Some(subject.get(row).map_or(0, units) as i64))
    })
    .about("The number of characters, and 0 for null. An emoji counts as two, as in Java.")
    .example("${food:length()}", "5"),
    function("toUpper", &[SUBJECT], Type::Text, |args| {
        args.map(|text, row| recase(text, row, str::make_ascii_uppercase, str::to_uppercase))
    })
    .about("In capitals.")
    .example("${food:toUpper()}", "PIZZA"),
    function("toLower", &[SUBJECT], Type::Text, |args| {
        args.map(|text, row| recase(text, row, str::make_ascii_lowercase, str::to_lowercase))
    })
    .about("In small letters.")
    .example("${filename:toLower()}", "orders.2026.csv"),
    function("trim", &[SUBJECT], Type::Text, |args| args.map(|text, _| Some(java_trim(text))))
        .about("Without spaces and control characters at its ends.")
        .example("${literal(' a b '):trim()}", "a b"),
    function("append", &[SUBJECT, any("suffix")], Type::Text, |args| concat(vec![args.text(), args.text()]))
        .about("With the suffix after it. Null counts as empty.")
        .example("${food:append('s')}", "pizzas"),
    function("prepend", &[SUBJECT, any("prefix")], Type::Text, |args| {
        let subject = args.text();
        concat(vec![args.text(), subject])
    })
    .about("With the prefix before it. Null counts as empty.")
    .example("${food:prepend('hot ')}", "hot pizza"),
    function("substring", &[SUBJECT, number("start"), number("end").optional()], Type::Text, substring)
        .about("From `start`, counted from 0, up to but not including `end`. Empty if either is outside the text.")
        .example("${food:substring(1, 3)}", "iz"),
    function("substringBefore", MARK, Type::Text, |args| {
        args.cut(|text, mark, _| Some(first(text, mark).map_or(text, |(start, _)| &text[..start])))
    })
    .about("What comes before the first `mark`, or all of it if there is none.")
    .example("${filename:substringBefore('.')}", "Orders"),
    function("substringAfter", MARK, Type::Text, |args| {
        args.cut(|text, mark, _| Some(first(text, mark).map_or(text, |(_, end)| &text[end..])))
    })
    .about("What comes after the first `mark`, or all of it if there is none.")
    .example("${filename:substringAfter('.')}", "2026.csv"),
    function("substringBeforeLast", MARK, Type::Text, |args| {
        args.cut(|text, mark, row| Some(find_last(text, row.require(mark, "the mark")?).map_or(text, |at| &text[..at])))
    })
    .about("What comes before the last `mark`, or all of it if there is none.")
    .example("${filename:substringBeforeLast('.')}", "Orders.2026"),
    function("substringAfterLast", MARK, Type::Text, |args| {
        args.cut(|text, mark, row| {
            let mark = row.require(mark, "the mark")?;
            Some(find_last(text, mark).filter(|at| *at < text.len()).map_or(text, |at| &text[at + mark.len()..]))
        })
    })
    .about("What comes after the last `mark`, or all of it if there is none.")
    .example("${filename:substringAfterLast('.')}", "csv"),
    function("padLeft", PAD, Type::Text, |args| pad(args, true))
        .about("Filled up to `length` at the front, with `_` unless another padding is given.")
        .example("${qty:padLeft(3, '0')}", "003"),
    function("padRight", PAD, Type::Text, |args| pad(args, false))
        .about("Filled up to `length` at the end.")
        .example("${qty:padRight(3)}", "3__"),
    function("repeat", &[SUBJECT, number("times"), number("most").optional()], Type::Text, repeat)
        .varying()
        .about("Repeated `times` times, or a random number of times from `times` to `most`.")
        .example("${qty:repeat(4)}", "3333"),
    function("getDelimitedField", FIELD, Type::Text, delimited_field)
        .about(
            "One field of a CSV line, counted from 1. The three characters are `,`, `\"` and `\\` by default; \
             `strip` removes quotes and escapes from the result.",
        )
        .example("${tags:getDelimitedField(2)}", "vip"),
    function("unique", LIST, Type::Text, |args| {
        list(args, |text, delimiter, row| {
            row.join(text.split(delimiter).collect::<indexmap::IndexSet<_>>().into_iter(), delimiter)
        })
    })
    .about("A delimited list without its repeats.")
    .example("${tags:unique(',')}", "new,vip"),
    function("compactDelimitedList", LIST, Type::Text, |args| {
        list(args, |text, delimiter, row| row.join(text.split(delimiter).filter(|item| !item.is_empty()), delimiter))
    })
    .about("A delimited list without its empty items.")
    .example("${literal('/a//b/'):compactDelimitedList('/')}", "a/b"),
    function("trimDelimitedList", LIST, Type::Text, |args| {
        list(args, |text, delimiter, _| {
            let text = text.trim_start_matches(delimiter);
            let empties = text.split(delimiter).fold(0, |run, item| if item.is_empty() { run + 1 } else { 0 });
            Some(&text[..text.len().saturating_sub(empties * delimiter.len())])
        })
    })
    .about("A delimited list without the empty items at its ends.")
    .example("${literal('/a//b/'):trimDelimitedList('/')}", "a//b"),
];

#[inline]
pub(super) fn units(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.encode_utf16().count() }
}

/// The byte at which a position is, if the text is that long.
#[inline]
fn byte_at(text: &str, position: i64) -> Option<usize> {
    let position = usize::try_from(position).ok()?;
    if text.as_bytes().get(..position)?.is_ascii() {
        return Some(position);
    }
    let mut seen = 0;
    let reached = |(_, character): &(usize, char)| {
        seen += character.len_utf16();
        seen >= position
    };
    text.char_indices().find(reached).map(|(byte, character)| byte + character.len_utf8())
}

#[inline(always)]
fn recase<'r>(text: &str, row: &Row<'r, '_>, ascii: fn(&mut str), full: fn(&str) -> String) -> Option<&'r str> {
    if !text.is_ascii() {
        return row.keep(&full(text));
    }
    row.allow(text.len())?;
    let copy = row.scratch.arena.alloc_str(text);
    ascii(copy);
    Some(copy)
}

/// Where the first `mark` starts and ends.
#[inline]
fn first(text: &str, mark: Option<&str>) -> Option<(usize, usize)> {
    let mark = mark.filter(|mark| !mark.is_empty())?;
    find(text, mark).map(|start| (start, start + mark.len()))
}

pub(super) fn concat<'a>(parts: Vec<Text<'a>>) -> Node<'a> {
    Node::text(move |row| {
        let mut texts = smallvec::SmallVec::<[&str; 16]>::new();
        for part in &parts {
            texts.push(part.get(row).unwrap_or(""));
        }
        row.concat(&texts)
    })
}

fn substring<'a>(args: &mut Arguments<'a>) -> Node<'a> {
    let (subject, start, end) = (args.text(), args.number(), args.optional(Arguments::number));
    Node::text(move |row| {
        let Some(text) = subject.get(row) else { return Some("") };
        let start = byte_at(text, row.require(start.whole(row), "the start of substring")?);
        let end = match &end {
            Some(end) => byte_at(text, row.require(end.whole(row), "the end of substring")?),
            None => Some(text.len()),
        };
        Some(start.zip(end).and_then(|(start, end)| text.get(start..end)).unwrap_or(""))
    })
}

fn pad<'a>(args: &mut Arguments<'a>, is_left: bool) -> Node<'a> {
    let (subject, length, padding) = (args.text(), args.number(), args.text_or("_"));
    Node::text(move |row| {
        let text = subject.get(row)?;
        let length = length.whole(row).filter(|length| (1..=i32::MAX.into()).contains(length)).unwrap_or(0);
        let mut missing = (length as usize).saturating_sub(units(text));
        row.allow(text.len() + missing)?;
        let padding = padding.get(row).filter(|padding| !padding.is_empty()).unwrap_or("_");
        let fits = |filler: &char| missing.checked_sub(filler.len_utf16()).map(|left| missing = left).is_some();
        row.write(|out| {
            out.push_str(if is_left { "" } else { text });
            out.extend(padding.chars().cycle().take_while(fits));
            out.push_str(if is_left { text } else { "" });
        })
    })
}

fn repeat<'a>(args: &mut Arguments<'a>) -> Node<'a> {
    let (subject, least, most) = (args.text(), args.number(), args.optional(Arguments::number));
    Node::text(move |row| {
        let Some(text) = subject.get(row) else { return Some("") };
        let least = row.require(least.whole(row), "the count of repeat")?;
        let most =
            most.as_ref().map_or(Some(least), |most| row.require(most.whole(row), "the highest count of repeat"))?;
        if least < 1 || most < least {
            return row.fail("repeat needs a count of 1 or more, and a highest count that is no lower");
        }
        row.allow(text.len().saturating_mul(most as usize))?;
        let times = if text.is_empty() { 0 } else { fastrand::i64(least..=most) as usize };
        row.write(|out| out.extend(std::iter::repeat_n(text, times)))
    })
}

fn list<'a>(
    args: &mut Arguments<'a>,
    change: impl for<'r> Fn(&'r str, &str, &Row<'r, 'a>) -> Option<&'r str> + Send + 'a,
) -> Node<'a> {
    args.cut(move |text, delimiter, row| match delimiter {
        None | Some("") => Some(text),
        Some(delimiter) => change(text, delimiter, row),
    })
}

fn delimited_field<'a>(args: &mut Arguments<'a>) -> Node<'a> {
    let (subject, index) = (args.text(), args.number());
    let (marks, strip) = ([",", "\"", "\\"].map(|default| args.text_or(default)), args.optional(Arguments::flag));
    Node::text(move |row| {
        let Some(line) = subject.get(row).filter(|line| !line.is_empty()) else { return Some("") };
        let index = row.require(index.whole(row), "the index of getDelimitedField")?;
        if index < 1 {
            return Some("");
        }
        let (delimiter, quote, escape) = match marks.each_ref().map(|mark| mark.get(row)?.parse::<char>().ok()) {
            [Some(a), Some(b), Some(c)] if a != b && b != c && a != c => (a, b, c),
            _ => return row.fail("getDelimitedField needs three different characters to delimit, quote and escape"),
        };
        let strip = strip.as_ref().is_some_and(|strip| strip.holds(row));
        row.write(|out| {
            let (mut field, mut is_quoted, mut is_escaped) = (1, false, false);
            for character in line.chars() {
                let is_quote = character == quote && !is_escaped;
                is_quoted ^= is_quote;
                if character == delimiter && !is_escaped && !is_quoted {
                    field += 1;
                } else if field == index && !(strip && (is_quote || character == escape)) {
                    out.push(character);
                } else if field > index {
                    break;
                }
                is_escaped = character == escape && !is_escaped;
            }
        })
    })
}
