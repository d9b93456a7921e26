//! The functions of the `modify` operations. One that cannot use its arguments gives nothing, and nothing is written.

use std::cmp::Ordering;
use std::collections::HashSet;

use flumen_expression::JavaRegex;

use crate::value::{Text, Value};

type Arguments<'a> = Vec<Value<'a>>;
/// Is given at least one argument.
pub type Function = for<'a> fn(Arguments<'a>) -> Option<Value<'a>>;

const WIDEST_PADDING: usize = 500;

pub fn named(name: &str) -> Option<Function> {
    Some(match name {
        "toLower" => |all| each(all, |value| Some(string(as_str(value)?.to_lowercase()))),
        "toUpper" => |all| each(all, |value| Some(string(as_str(value)?.to_uppercase()))),
        "trim" => |all| each(all, |value| Some(string(as_str(value)?.trim().to_owned()))),
        "concat" => |all| Some(string(spread(all).iter().filter(|value| !value.is_null()).map(shown).collect())),
        "join" => join,
        "split" => split,
        "substring" => substring,
        "leftPad" => |all| padding(all).map(|(text, padding)| string(padding + &text)),
        "rightPad" => |all| padding(all).map(|(text, padding)| string(text + &padding)),
        "min" => |all| extreme(all, Ordering::Less),
        "max" => |all| extreme(all, Ordering::Greater),
        "abs" => |all| each(all, |v| exact(v).map_or_else(|| double(real(v)?.abs()), |n| integer(n.checked_abs()?))),
        "avg" => |all| {
            let numbers: Vec<_> = spread(all).iter().filter_map(real).collect();
            double(numbers.iter().sum::<f64>() / numbers.len() as f64)
        },
        "intSum" | "longSum" => |all| integer(spread(all).iter().filter_map(whole).try_fold(0, i128::checked_add)?),
        "doubleSum" => |all| double(spread(all).iter().filter_map(real).fold(0.0, |sum, number| sum + number)),
        "intSubtract" | "longSubtract" => |all| pair(all, whole).and_then(|(a, b)| integer(a.checked_sub(b)?)),
        "doubleSubtract" => |all| pair(all, real).and_then(|(a, b)| double(a - b)),
        "divide" => |all| pair(all, real).and_then(|(a, b)| double(a / b)),
        "divideAndRound" => |mut all| {
            let scale = 10f64.powi(whole(&all.remove(0))?.try_into().ok()?);
            pair(all, real).and_then(|(a, b)| double((a / b * scale).round() / scale))
        },
        "toInteger" | "toLong" => |all| each(all, |value| integer(whole(value)?)),
        "toDouble" => |all| each(all, |value| double(real(value)?)),
        "toBoolean" => |all| each(all, |value| value.scalar()?.to_ascii_lowercase().parse().ok().map(Value::Bool)),
        "toString" => |all| each(all, |value| Some(Value::String(shown(value)))),
        "size" => |all| match single(all) {
            Value::String(text) => integer(text.chars().count() as i128),
            Value::List(items) => integer(items.len() as i128),
            Value::Map(members) => integer(members.len() as i128),
            _ => None,
        },
        "squashNulls" => |all| Some(squashed(single(all), false)),
        "recursivelySquashNulls" => |all| Some(squashed(single(all), true)),
        "squashDuplicates" => |all| match single(all) {
            Value::List(mut items) => {
                let mut seen = HashSet::new();
                items.retain(|item| seen.insert(identity(item)));
                Some(Value::List(items))
            }
            other => Some(other),
        },
        "noop" => |_| None,
        "isPresent" => |all| all.into_iter().next(),
        "notNull" => |all| all.into_iter().next().filter(|value| !value.is_null()),
        "isNull" => |all| all.into_iter().next().filter(Value::is_null),
        "firstElement" => |all| spread(all).into_iter().next(),
        "lastElement" => |all| spread(all).pop(),
        "elementAt" => |all| driven(all).and_then(|(at, items)| items.into_iter().nth(whole(&at)?.try_into().ok()?)),
        "toList" => |all| Some(Value::List(spread(all))),
        "sort" => sort,
        _ => return None,
    })
}

/// One array stands for its elements.
fn spread(mut all: Arguments<'_>) -> Arguments<'_> {
    if let [Value::List(items)] = &mut all[..] { std::mem::take(items) } else { all }
}

/// Several arguments stand for an array.
fn single(mut all: Arguments<'_>) -> Value<'_> {
    if all.len() == 1 { all.remove(0) } else { Value::List(all) }
}

/// The first argument, which says what to do with the others.
fn driven(all: Arguments<'_>) -> Option<(Value<'_>, Arguments<'_>)> {
    let mut all = spread(all).into_iter();
    Some((all.next()?, spread(all.collect())))
}

/// Converts one value, or those elements of an array that can be converted.
fn each<'a>(all: Arguments<'a>, convert: impl Fn(&Value<'a>) -> Option<Value<'a>>) -> Option<Value<'a>> {
    match single(all) {
        Value::List(items) => Some(Value::List(items.into_iter().map(|item| convert(&item).unwrap_or(item)).collect())),
        value => convert(&value),
    }
}

fn pair<T>(all: Arguments<'_>, read: fn(&Value<'_>) -> Option<T>) -> Option<(T, T)> {
    let [a, b] = &spread(all)[..] else { return None };
    read(a).zip(read(b))
}

fn as_str<'v>(value: &'v Value<'_>) -> Option<&'v str> {
    if let Value::String(text) = value { Some(text) } else { None }
}

fn shown<'a>(value: &Value<'a>) -> Text<'a> {
    value.scalar().unwrap_or_else(|| {
        let mut text = String::new();
        value.write(None, &mut text);
        text.into()
    })
}

/// The same text for values that differ only in the order of their members.
fn identity(value: &Value<'_>) -> String {
    let (mut value, mut text) = (value.clone(), String::new());
    super::sort(&mut value);
    value.write(None, &mut text);
    text
}

fn exact(value: &Value<'_>) -> Option<i128> {
    value.scalar()?.trim().parse().ok()
}

fn real(value: &Value<'_>) -> Option<f64> {
    value.scalar()?.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

fn whole(value: &Value<'_>) -> Option<i128> {
    exact(value).or_else(|| real(value).filter(|number| number.abs() < 1e38).map(|number| number as i128))
}

fn string<'a>(text: String) -> Value<'a> {
    Value::String(text.into())
}

fn integer<'a>(number: i128) -> Option<Value<'a>> {
    Some(Value::Number(number.to_string().into()))
}

fn double<'a>(number: f64) -> Option<Value<'a>> {
    number.is_finite().then(|| Value::Number(format!("{number:?}").into()))
}

/// Whole numbers that are too near for a double to tell apart are still ordered.
fn by_number(a: &Value<'_>, b: &Value<'_>) -> Ordering {
    (real(a), whole(a)).partial_cmp(&(real(b), whole(b))).unwrap_or(Ordering::Equal)
}

fn extreme(all: Arguments<'_>, wanted: Ordering) -> Option<Value<'_>> {
    let numbers = spread(all).into_iter().filter(|value| real(value).is_some());
    let best = numbers.reduce(|best, next| if by_number(&next, &best) == wanted { next } else { best })?;
    exact(&best).map_or_else(|| double(real(&best)?), integer)
}

fn sort(all: Arguments<'_>) -> Option<Value<'_>> {
    let mut items = spread(all);
    if items.iter().all(|item| matches!(item, Value::Number(_))) {
        items.sort_by(by_number);
    } else if items.iter().all(|item| as_str(item).is_some()) {
        items.sort_by(|a, b| as_str(a).cmp(&as_str(b)));
    } else {
        return None;
    }
    Some(Value::List(items))
}

fn join(all: Arguments<'_>) -> Option<Value<'_>> {
    let (separator, items) = driven(all)?;
    let texts = items.iter().filter(|item| !item.is_null()).map(shown).filter(|text| !text.is_empty());
    Some(string(texts.collect::<Vec<_>>().join(as_str(&separator)?)))
}

fn split(all: Arguments<'_>) -> Option<Value<'_>> {
    thread_local! {
        static LAST: std::cell::RefCell<Option<(String, JavaRegex)>> = const { std::cell::RefCell::new(None) };
    }
    let [Value::String(pattern), Value::String(text)] = &all[..] else { return None };
    let mut parts = Vec::new();
    LAST.with_borrow_mut(|last| {
        if last.as_ref().is_none_or(|last| last.0 != *pattern) {
            *last = Some((pattern.to_string(), JavaRegex::new(pattern).ok()?));
        }
        last.as_ref()?.1.split(text, |part| parts.push(part)).ok()
    })?;
    Some(Value::List(parts.into_iter().map(|part| string(part.to_owned())).collect()))
}

fn substring(all: Arguments<'_>) -> Option<Value<'_>> {
    let [Value::String(text), start, end] = &spread(all)[..] else { return None };
    let (start, end) = (usize::try_from(exact(start)?).ok()?, usize::try_from(exact(end)?).ok()?);
    (start < end && end <= text.chars().count()).then(|| string(text.chars().take(end).skip(start).collect()))
}

/// The text, and what it lacks of its width.
fn padding(all: Arguments<'_>) -> Option<(String, String)> {
    let [Value::String(text), width, Value::String(filler)] = &spread(all)[..] else { return None };
    let width = usize::try_from(exact(width)?).ok().filter(|width| (1..=WIDEST_PADDING).contains(width))?;
    (filler.chars().count() == 1).then(|| (text.to_string(), filler.repeat(width.saturating_sub(text.chars().count()))))
}

fn squashed(mut value: Value<'_>, is_deep: bool) -> Value<'_> {
    match &mut value {
        Value::List(items) => items.retain(|item| !item.is_null()),
        Value::Map(members) => members.retain(|_, member| !member.is_null()),
        _ => {}
    }
    if is_deep {
        value.for_each_mut(|_, child| *child = squashed(std::mem::take(child), true));
    }
    value
}
