//! What only call expressions have: functions of typed values, and operators.

use std::cmp::Ordering;

use super::{Arguments, Function, Kind, Parameter, Place, any, boolean, function, number, parameter, pattern, same};
use crate::JavaRegex;
use crate::eval::{Any, Datum, Node, Row};
use crate::number::Number::{self, Decimal, Whole};
use crate::tree::Type;

const fn call(name: &'static str, parameters: &'static [Parameter], gives: Type, build: super::Build) -> Function {
    function(name, parameters, gives, build).at(Place::Call)
}

const TESTS: &[Parameter] = &[boolean("test"), boolean("test").many()];
const VALUES: &[Parameter] = &[any("left"), any("right")];
const NUMBERS: &[Parameter] = &[number("left"), number("right")];
const INDEXING: &[Parameter] = &[parameter("list", Kind::List), number("index")];

pub(super) const FUNCTIONS: &[Function] = &[
    call("attribute", &[any("name")], Type::Text, |args| {
        let scope = args.scope;
        args.map(move |name, row| scope.meaning(name).text(row))
    })
    .varying()
    .about("An attribute's text, or null if the FlowFile lacks it.")
    .example(r#"attribute("food")"#, r#""pizza""#),
    call("if", &[boolean("test"), any("then"), any("otherwise")], Type::Any, |args| {
        let (test, branches) = (args.flag(), [args.any(), args.any()]);
        Node::any(move |row| branches[usize::from(!test.holds(row))].get(row))
    })
    .about("One of two values. The other is not evaluated.")
    .example(r#"if(isNull(attribute("gone")), 0, 1)"#, "0"),
    call("and", TESTS, Type::Boolean, |args| {
        let tests = args.rest(Arguments::flag);
        Node::test(move |row| Some(tests.iter().all(|test| test.holds(row))))
    })
    .about("Whether all are true. It stops at the first that is not.")
    .example("and(true, true, null)", "false"),
    call("or", TESTS, Type::Boolean, |args| {
        let tests = args.rest(Arguments::flag);
        Node::test(move |row| Some(tests.iter().any(|test| test.holds(row))))
    })
    .about("Whether any is true. It stops at the first that is.")
    .example("or(false, null, true)", "true"),
    call("not", &[boolean("test")], Type::Boolean, |args| {
        let test = args.flag();
        Node::test(move |row| Some(!test.holds(row)))
    })
    .about("Whether it is false or null.")
    .example("not(null)", "true"),
    call("eqString", VALUES, Type::Boolean, |args| args.compare(|left, right| same(left.as_bytes(), right.as_bytes())))
        .about("Whether both are the same as text. False if either is null.")
        .example(r#"eqString(attribute("food"), "pizza")"#, "true"),
    call("eqNumber", NUMBERS, Type::Boolean, |args| {
        let (left, right) = (args.number(), args.number());
        Node::test(move |row| left.get(row)?.compare(right.get(row)?).map(Ordering::is_eq))
    })
    .about("Whether both are the same number. False if either is not a number.")
    .example(r#"eqNumber(attribute("qty"), 3.0)"#, "true"),
    call("concat", &[any("part").many()], Type::Text, |args| super::text::concat(args.rest(Arguments::text)))
        .about("The parts as one text. Null counts as empty.")
        .example(r#"concat(attribute("qty"), " x ", attribute("food"))"#, r#""3 x pizza""#),
    call("list", &[any("item").many()], Type::Any, list)
        .about("A list of its arguments.")
        .example(r#"list(1, "a", null)"#, r#"[1,"a",null]"#),
    call("getElemAt", INDEXING, Type::Any, element)
        .about("A list's element, counted from 0. Null outside the list, and for a null list.")
        .example(r#"getElemAt(list("a", "b"), 1)"#, r#""b""#),
    call("nth", INDEXING, Type::Any, element)
        .about("Another name for `getElemAt`.")
        .example(r#"nth(list("a", "b"), 2)"#, "null"),
    call("size", &[parameter("list", Kind::List)], Type::Number, |args| {
        let subject = args.any();
        Node::whole(move |row| match subject.get(row) {
            None => Some(0),
            Some(Datum::Object(members)) => Some(members.len() as i64),
            Some(list) => Some(list.list(row)?.len() as i64),
        })
    })
    .about("The number of elements in a list or keys in an object, and 0 for null.")
    .example("size(readField(<builtin:document/primary|builtin:key/items>))", "2"),
    call("split", &[any("text"), pattern::<JavaRegex>("regex").unchecked()], Type::Any, |args| {
        let (subject, regex) = (args.text(), args.pattern::<JavaRegex>());
        Node::any(move |row| {
            let text = subject.get(row)?;
            row.allow(text.len())?;
            let mut parts = bumpalo::collections::Vec::new_in(&row.scratch.arena);
            regex.with_optional(row, |regex| {
                row.check(regex?.split(text, |part| parts.push(Some(Datum::Text(part)))))
            })?;
            Some(Datum::List(parts.into_bump_slice()))
        })
    })
    .about("The pieces of text between the regex's matches, without empty ones at the end.")
    .example(r#"split(attribute("tags"), ",")"#, r#"["new","vip","new"]"#),
    call("emptyJsonArray", &[], Type::Any, list)
        .about("A list with no elements. It needs no brackets.")
        .example("emptyJsonArray", "[]"),
    call("emptyJsonObject", &[], Type::Any, |_| Node::any(|_| Some(Datum::Object(&[]))))
        .about("An object with no keys. It needs no brackets.")
        .example("emptyJsonObject", "{}"),
];

pub(super) const OPERATORS: &[Function] = &[
    call("==", VALUES, Type::Boolean, |args| equality(args, true))
        .about("Whether both are the same value. Null equals null; text equals the number or boolean that it spells.")
        .example(r#"attribute("qty") == 3"#, "true"),
    call("!=", VALUES, Type::Boolean, |args| equality(args, false))
        .about("The opposite.")
        .example(r#"attribute("gone") != null"#, "false"),
    call("<", NUMBERS, Type::Boolean, |args| order(args, Ordering::is_lt))
        .about("Compares numbers, or two texts by character unless both spell numbers. False if either is null.")
        .example(r#"attribute("qty") < "10""#, "true"),
    call("<=", NUMBERS, Type::Boolean, |args| order(args, Ordering::is_le))
        .about("Smaller or equal.")
        .example(r#""a" <= "b""#, "true"),
    call(">", NUMBERS, Type::Boolean, |args| order(args, Ordering::is_gt)).about("Greater.").example("2.5 > 2", "true"),
    call(">=", NUMBERS, Type::Boolean, |args| order(args, Ordering::is_ge))
        .about("Greater or equal.")
        .example("null >= 0", "false"),
    call("+", NUMBERS, Type::Number, |args| arithmetic(args, |a, b| a.checked_add(b).map(Whole), |a, b| a + b))
        .about("The sum. Arithmetic gives null for null, and fails on a non-number, overflow or division by zero.")
        .example(r#"attribute("qty") + 1"#, "4"),
    call("-", NUMBERS, Type::Number, |args| arithmetic(args, |a, b| a.checked_sub(b).map(Whole), |a, b| a - b))
        .about("The difference, or the negative of one number.")
        .example("1 - -2", "3"),
    call("*", NUMBERS, Type::Number, |args| arithmetic(args, |a, b| a.checked_mul(b).map(Whole), |a, b| a * b))
        .about("The product.")
        .example("1 + 2 * 3", "7"),
    call("/", NUMBERS, Type::Number, |args| {
        let divide = |a: i64, b| Some(if a.checked_rem(b)? == 0 { Whole(a / b) } else { Decimal(a as f64 / b as f64) });
        arithmetic(args, divide, |a, b| a / b)
    })
    .about("The quotient, with its fraction.")
    .example("7 / 2", "3.5"),
    call("%", NUMBERS, Type::Number, |args| arithmetic(args, |a, b| a.checked_rem(b).map(Whole), |a, b| a % b))
        .about("The remainder.")
        .example("7 % 2", "1"),
];

fn list<'a>(args: &mut Arguments<'a>) -> Node<'a> {
    let items = args.rest(Arguments::any);
    Node::any(move |row| Some(Datum::List(row.collect(items.iter().map(|item| item.get(row))))))
}

fn element<'a>(args: &mut Arguments<'a>) -> Node<'a> {
    let (list, index) = (args.any(), args.number());
    Node::any(move |row| *list.get(row)?.list(row)?.get(usize::try_from(index.whole(row)?).ok()?)?)
}

/// The number that a value is or spells.
fn as_number(datum: Datum<'_>) -> Option<Number> {
    match datum {
        Datum::Number(number) => Some(number),
        Datum::Text(text) => Number::parse_plain(text).or_else(|| Number::parse(text).ok()?),
        Datum::Date(moment) | Datum::Instant(moment) => Some(Whole(moment.millis())),
        _ => None,
    }
}

fn equality<'a>(args: &mut Arguments<'a>, wanted: bool) -> Node<'a> {
    let (left, right) = (args.any(), args.any());
    Node::test(move |row| Some(equal(left.get(row), right.get(row)) == wanted))
}

fn equal(left: Option<Datum<'_>>, right: Option<Datum<'_>>) -> bool {
    use Datum::{Boolean, List, Object, Text};
    let (Some(left), Some(right)) = (left, right) else { return left.is_none() && right.is_none() };
    match (left, right) {
        (Text(left), Text(right)) => same(left.as_bytes(), right.as_bytes()),
        (Boolean(left), Boolean(right)) => left == right,
        (Boolean(boolean), Text(text)) | (Text(text), Boolean(boolean)) => text.parse() == Ok(boolean),
        (List(left), List(right)) => left.len() == right.len() && left.iter().zip(right).all(|(a, b)| equal(*a, *b)),
        (Object(left), Object(right)) => {
            let by_key: std::collections::HashMap<_, _> = right.iter().copied().collect();
            left.len() == right.len() && left.iter().all(|(key, a)| by_key.get(key).is_some_and(|b| equal(*a, *b)))
        }
        _ => {
            as_number(left).zip(as_number(right)).and_then(|(left, right)| left.compare(right)) == Some(Ordering::Equal)
        }
    }
}

fn order<'a>(args: &mut Arguments<'a>, wanted: fn(Ordering) -> bool) -> Node<'a> {
    let (left, right) = (args.any(), args.any());
    Node::test(move |row| {
        let (left, right) = (left.get(row)?, right.get(row)?);
        match (as_number(left), as_number(right), left, right) {
            (Some(left), Some(right), ..) => left.compare(right).map(wanted),
            (.., Datum::Text(left), Datum::Text(right)) => Some(wanted(left.cmp(right))),
            (None, _, other, _) | (.., other) => other.mismatch(row, "a number"),
        }
    })
}

fn arithmetic<'a>(
    args: &mut Arguments<'a>,
    whole: fn(i64, i64) -> Option<Number>,
    decimal: fn(f64, f64) -> f64,
) -> Node<'a> {
    fn operand<'a>(side: &Any<'a>, row: &Row<'_, 'a>) -> Option<Number> {
        let datum = side.get(row)?;
        as_number(datum).or_else(|| datum.mismatch(row, "a number"))
    }
    let (left, right) = (args.any(), args.any());
    Node::number(move |row| {
        let result = match (operand(&left, row)?, operand(&right, row)?) {
            (Whole(left), Whole(right)) => whole(left, right),
            (left, right) => {
                Some(decimal(left.decimal(), right.decimal())).filter(|result| result.is_finite()).map(Decimal)
            }
        };
        result.or_else(|| row.fail("the arithmetic overflows or divides by zero"))
    })
}
