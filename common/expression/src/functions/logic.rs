//! Tests of values, and choices between them.

use std::cmp::Ordering;

use super::{Arguments, Function, SUBJECT, any, boolean, function, number};
use crate::eval::{Datum, Node, Numeric, Row, Text};
use crate::number::Number;
use crate::tree::{Constant, Scalar, Type};

pub(super) const FUNCTIONS: &[Function] = &[
    function("isNull", &[SUBJECT], Type::Boolean, |args| is_null(args, true))
        .about("Whether there is no value, as for an attribute that is absent.")
        .example("${gone:isNull()}", "true"),
    function("notNull", &[SUBJECT], Type::Boolean, |args| is_null(args, false))
        .about("Whether there is a value, even an empty one.")
        .example("${food:notNull()}", "true"),
    function("isEmpty", &[SUBJECT], Type::Boolean, |args| {
        let subject = args.text();
        Node::test(move |row| Some(subject.get(row).is_none_or(is_blank)))
    })
    .about("Whether it is null, empty or only white space.")
    .example("${literal(' '):isEmpty()}", "true"),
    function("equals", &[SUBJECT, any("other")], Type::Boolean, equals)
        .about("Whether both read the same as text, so `20` is not `20.0`. Null equals nothing.")
        .example("${food:equals('pizza')}", "true"),
    function("equalsIgnoreCase", &[SUBJECT, any("other")], Type::Boolean, |args| args.compare(same_but_for_case))
        .about("The same, whatever the case of each letter.")
        .example("${food:equalsIgnoreCase('PIZZA')}", "true"),
    function("in", &[SUBJECT, any("candidate"), any("candidate").many()], Type::Boolean, |args| {
        let (subject, candidates) = (args.text(), args.rest(Arguments::text));
        match candidates.iter().map(Text::as_fixed).collect::<Option<Vec<_>>>() {
            Some(fixed) => Node::test(move |row| {
                let subject = subject.get(row)?.as_bytes();
                Some(fixed.iter().any(|candidate| same(subject, candidate.as_bytes())))
            }),
            None => Node::test(move |row| {
                let subject = subject.get(row)?;
                Some(candidates.iter().any(|candidate| candidate.get(row) == Some(subject)))
            }),
        }
    })
    .about("Whether it is the same text as one of the candidates.")
    .example("${food:in('tacos', 'pizza')}", "true"),
    function("gt", &[number("subject"), number("other")], Type::Boolean, |args| order(args, Ordering::is_gt))
        .about("Whether it is the greater number. False if either is not a number.")
        .example("${amount:gt(900)}", "true"),
    function("ge", &[number("subject"), number("other")], Type::Boolean, |args| order(args, Ordering::is_ge))
        .about("Whether it is greater or equal.")
        .example("${qty:ge(3)}", "true"),
    function("lt", &[number("subject"), number("other")], Type::Boolean, |args| order(args, Ordering::is_lt))
        .about("Whether it is the smaller number. False if either is not a number.")
        .example("${qty:lt(3)}", "false"),
    function("le", &[number("subject"), number("other")], Type::Boolean, |args| order(args, Ordering::is_le))
        .about("Whether it is smaller or equal.")
        .example("${qty:le(3)}", "true"),
    function("and", &[boolean("subject"), boolean("other")], Type::Boolean, |args| unless(args, false))
        .about("False if the subject is false, and otherwise the argument, which is evaluated only then.")
        .example("${qty:gt(1):and(${qty:lt(5)})}", "true"),
    function("or", &[boolean("subject"), boolean("other")], Type::Boolean, |args| unless(args, true))
        .about("True if the subject is true, and otherwise the argument, which is evaluated only then.")
        .example("${qty:gt(5):or(${food:equals('pizza')})}", "true"),
    function("not", &[boolean("subject")], Type::Boolean, |args| {
        let subject = args.flag();
        Node::boolean(move |row| Some(!row.require(subject.get(row), "the subject of not")?))
    })
    .about("The opposite. It fails on null.")
    .example("${food:equals('tacos'):not()}", "true"),
    function("ifElse", &[boolean("subject"), any("then"), any("otherwise")], Type::Text, |args| {
        let (test, branches) = (args.flag(), [args.text(), args.text()]);
        Node::text(move |row| branches[usize::from(!test.holds(row))].get(row))
    })
    .about("The first argument if the subject is true, and otherwise the second, as text.")
    .example("${qty:gt(1):ifElse('several', 'one')}", "several"),
    function("replaceNull", &[SUBJECT, any("fallback")], Type::Text, |args| {
        let (subject, fallback) = (args.text(), args.text());
        Node::text(move |row| subject.get(row).or_else(|| fallback.get(row)))
    })
    .about("The fallback if the subject is null.")
    .example("${gone:replaceNull('none')}", "none"),
    function("replaceEmpty", &[SUBJECT, any("fallback")], Type::Text, |args| {
        let (subject, fallback) = (args.text(), args.text());
        Node::text(move |row| subject.get(row).filter(|text| !is_blank(text)).or_else(|| fallback.get(row)))
    })
    .about("The fallback if the subject is null, empty or only white space.")
    .example("${literal(''):replaceEmpty('none')}", "none"),
];

/// Equality that needs no call to `memcmp` for the short texts that attributes and keys mostly are.
#[inline(always)]
pub(crate) fn same(left: &[u8], right: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(bytes: &[u8]) -> Option<([u8; N], [u8; N])> {
        Some((*bytes.first_chunk()?, *bytes.last_chunk()?))
    }
    left.len() == right.len()
        && match left.len() {
            4..8 => ends::<4>(left) == ends::<4>(right),
            2..4 => ends::<2>(left) == ends::<2>(right),
            8..=16 => ends::<8>(left) == ends::<8>(right),
            _ => left == right,
        }
}

/// Java's white space leaves out the spaces that do not break.
pub(super) fn is_blank(text: &str) -> bool {
    text.chars().all(|character| match character {
        '\u{85}' | '\u{a0}' | '\u{2007}' | '\u{202f}' => false,
        other => other.is_whitespace() || matches!(other, '\x1c'..='\x1f'),
    })
}

fn is_null<'a>(args: &mut Arguments<'a>, wanted: bool) -> Node<'a> {
    match args.node() {
        Node::Text(subject) => Node::test(move |row| Some(subject.get(row).is_none() == wanted)),
        other => {
            let subject = other.into_any();
            Node::test(move |row| Some(subject.get(row).is_none() == wanted))
        }
    }
}

fn equals<'a>(args: &mut Arguments<'a>) -> Node<'a> {
    let is_number =
        |node: &Node<'_>| matches!(node, Node::Number(_) | Node::Constant(Constant { value: Scalar::Number(_), .. }));
    let may_be_date =
        |node: &Node<'_>| matches!(node, Node::Any(_) | Node::Constant(Constant { value: Scalar::Date(_), .. }));
    if args.remaining().iter().all(is_number) {
        let (left, right) = (args.number(), args.number());
        return Node::test(move |row| {
            Some(match (left.get(row)?, right.get(row)?) {
                (Number::Decimal(left), Number::Decimal(right)) => {
                    left.to_bits() == right.to_bits() || left.is_nan() && right.is_nan()
                }
                (left, right) => left == right,
            })
        });
    }
    if !args.remaining().iter().any(may_be_date) {
        return args.compare(|left, right| same(left.as_bytes(), right.as_bytes()));
    }
    fn comparable<'r>(datum: Datum<'r>, row: &Row<'r, '_>) -> Option<&'r str> {
        match datum {
            Datum::Date(moment) => Datum::Number(Number::Whole(moment.millis())).text(row),
            other => other.text(row),
        }
    }
    let (left, right) = (args.any(), args.any());
    Node::test(move |row| Some(comparable(left.get(row)?, row)? == comparable(right.get(row)?, row)?))
}

/// Java compares character by character, so `ß` is not `SS`.
fn same_but_for_case(left: &str, right: &str) -> bool {
    let fold = |character: char| {
        let mut upper = character.to_uppercase();
        let upper = if upper.len() == 1 { upper.next().unwrap_or(character) } else { character };
        upper.to_lowercase().next()
    };
    match left.is_ascii() && right.is_ascii() {
        true => left.eq_ignore_ascii_case(right),
        false => left.chars().map(fold).eq(right.chars().map(fold)),
    }
}

fn order<'a>(args: &mut Arguments<'a>, wanted: impl Fn(Ordering) -> bool + Send + 'a) -> Node<'a> {
    match (args.number(), args.number()) {
        (left, Numeric::Fixed(Some(right))) => Node::test(move |row| left.get(row)?.compare(right).map(&wanted)),
        (left, right) => Node::test(move |row| left.get(row)?.compare(right.get(row)?).map(&wanted)),
    }
}

/// The argument, unless the subject already is the `deciding` value.
fn unless<'a>(args: &mut Arguments<'a>, deciding: bool) -> Node<'a> {
    let (subject, other) = (args.flag(), args.flag());
    Node::boolean(move |row| subject.get(row).filter(|result| *result == deciding).or_else(|| other.get(row)))
}
