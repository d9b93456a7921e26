//! XPath's functions. One that is called with no arguments gets the context item as its first.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use flumen_expression::{JavaRegex, Replacement, limits};
use flumen_processor::Error;

use super::evaluate::{Evaluation, Focus, Item, truth};
use crate::xml::tree::Tree;

type Items = Result<Vec<Item>, Error>;

pub struct Function {
    name: &'static str,
    pub arguments: RangeInclusive<usize>,
    pub call: fn(&Evaluation<'_>, &[Vec<Item>], &Focus) -> Items,
}

pub fn named(name: &str) -> Option<&'static Function> {
    FUNCTIONS.iter().find(|function| function.name == name)
}

fn text(value: impl Into<String>) -> Items {
    Ok(vec![Item::Text(value.into())])
}

fn number(value: f64) -> Items {
    Ok(vec![Item::Number(value)])
}

fn boolean(value: bool) -> Items {
    Ok(vec![Item::Boolean(value)])
}

fn name_of(e: &Evaluation<'_>, items: &[Item], part: fn(&Tree, u32) -> &str) -> Items {
    text(items.first().and_then(Item::node).map_or("", |node| part(e.tree, node)))
}

fn texts(e: &Evaluation<'_>, items: &[Item]) -> Result<Vec<String>, Error> {
    items.chunks(1).map(|item| Ok(e.text(item)?.into_owned())).collect()
}

/// Nothing for no items.
fn reduce(e: &Evaluation<'_>, items: &[Item], combine: fn(f64, f64) -> f64) -> Result<Option<f64>, Error> {
    let numbers = items.chunks(1).map(|item| e.number(item)).collect::<Result<Vec<_>, _>>()?;
    Ok(numbers.into_iter().reduce(|a, b| if a.is_nan() || b.is_nan() { f64::NAN } else { combine(a, b) }))
}

fn round(value: f64) -> f64 {
    (value + 0.5).floor()
}

fn substring(e: &Evaluation<'_>, arguments: &[Vec<Item>]) -> Items {
    let start = round(e.number(&arguments[1])?);
    let end = arguments
        .get(2)
        .map(|length| e.number(length))
        .transpose()?
        .map_or(f64::INFINITY, |length| start + round(length));
    let subject = e.text(&arguments[0])?;
    let inside = subject.chars().zip(1u32..).filter(|(_, position)| (start..end).contains(&f64::from(*position)));
    text(inside.map(|(character, _)| character).collect::<String>())
}

fn translate(e: &Evaluation<'_>, arguments: &[Vec<Item>]) -> Items {
    let (subject, from, to) = (e.text(&arguments[0])?, e.text(&arguments[1])?, e.text(&arguments[2])?);
    e.spend(subject.len() * from.len() / 16)?;
    let swap =
        |character| from.chars().position(|known| known == character).map_or(Some(character), |at| to.chars().nth(at));
    text(subject.chars().filter_map(swap).collect::<String>())
}

/// The second argument as a pattern, with the flags that the argument at `flags` may hold.
fn regex(e: &Evaluation<'_>, arguments: &[Vec<Item>], flags: usize) -> Result<JavaRegex, Error> {
    e.spend(2000)?;
    let flags = e.text(arguments.get(flags).map_or(&[], Vec::as_slice))?;
    JavaRegex::with_flags(&e.text(&arguments[1])?, &format!("u{flags}")).map_err(Error::failed)
}

macro_rules! functions {
    ($($name:literal $arguments:expr, |$e:tt, $a:tt, $focus:tt| $body:expr;)*) => {
        static FUNCTIONS: &[Function] = &[$(Function { name: $name, arguments: $arguments, call: |$e, $a, $focus| $body }),*];
    };
}

functions! {
    "last" 0..=0, |_, _, focus| number(focus.size as f64);
    "position" 0..=0, |_, _, focus| number(focus.position as f64);
    "count" 1..=1, |_, a, _| number(a[0].len() as f64);
    "name" 0..=1, |e, a, _| name_of(e, &a[0], Tree::name);
    "local-name" 0..=1, |e, a, _| name_of(e, &a[0], Tree::local_name);
    "namespace-uri" 0..=1, |e, a, _| name_of(e, &a[0], Tree::namespace);
    "string" 0..=1, |e, a, _| text(e.text(&a[0])?);
    "data" 0..=1, |e, a, _| Ok(texts(e, &a[0])?.into_iter().map(Item::Text).collect());
    "concat" 2..=usize::MAX, |e, a, _| text(a.iter().map(|part| e.text(part)).collect::<Result<String, _>>()?);
    "string-join" 1..=2, |e, a, _| {
        let separator = e.text(a.get(1).map_or(&[], Vec::as_slice))?;
        e.spend(a[0].len() * separator.len() / 16)?;
        text(texts(e, &a[0])?.join(&separator))
    };
    "starts-with" 2..=2, |e, a, _| boolean(e.text(&a[0])?.starts_with(&*e.text(&a[1])?));
    "ends-with" 2..=2, |e, a, _| boolean(e.text(&a[0])?.ends_with(&*e.text(&a[1])?));
    "contains" 2..=2, |e, a, _| boolean(e.text(&a[0])?.contains(&*e.text(&a[1])?));
    "substring-before" 2..=2, |e, a, _| text(e.text(&a[0])?.split_once(&*e.text(&a[1])?).unwrap_or_default().0);
    "substring-after" 2..=2, |e, a, _| text(e.text(&a[0])?.split_once(&*e.text(&a[1])?).unwrap_or_default().1);
    "substring" 2..=3, |e, a, _| substring(e, a);
    "string-length" 0..=1, |e, a, _| number(e.text(&a[0])?.chars().count() as f64);
    "normalize-space" 0..=1, |e, a, _| text(e.text(&a[0])?.split_ascii_whitespace().collect::<Vec<_>>().join(" "));
    "translate" 3..=3, |e, a, _| translate(e, a);
    "upper-case" 1..=1, |e, a, _| text(e.text(&a[0])?.to_uppercase());
    "lower-case" 1..=1, |e, a, _| text(e.text(&a[0])?.to_lowercase());
    "matches" 2..=3, |e, a, _| boolean(regex(e, a, 2)?.find(&e.text(&a[0])?)?);
    "replace" 3..=4, |e, a, _| {
        let (replacement, mut replaced) = (Replacement::new(&e.text(&a[2])?), String::new());
        regex(e, a, 3)?.replace(&e.text(&a[0])?, &replacement, usize::MAX, limits::TEXT_BYTES, &mut replaced)?;
        text(replaced)
    };
    "tokenize" 2..=3, |e, a, _| {
        let mut parts = Vec::new();
        regex(e, a, 2)?.split(&e.text(&a[0])?, |part| parts.push(Item::Text(part.to_owned())))?;
        Ok(parts)
    };
    "boolean" 1..=1, |_, a, _| boolean(truth(&a[0]));
    "not" 1..=1, |_, a, _| boolean(!truth(&a[0]));
    "true" 0..=0, |_, _, _| boolean(true);
    "false" 0..=0, |_, _, _| boolean(false);
    "exists" 1..=1, |_, a, _| boolean(!a[0].is_empty());
    "empty" 1..=1, |_, a, _| boolean(a[0].is_empty());
    "reverse" 1..=1, |_, a, _| Ok(a[0].iter().rev().cloned().collect());
    "distinct-values" 1..=1, |e, a, _| {
        let mut seen = HashSet::new();
        Ok(texts(e, &a[0])?.into_iter().filter(|value| seen.insert(value.clone())).map(Item::Text).collect())
    };
    "number" 0..=1, |e, a, _| number(e.number(&a[0])?);
    "floor" 1..=1, |e, a, _| number(e.number(&a[0])?.floor());
    "ceiling" 1..=1, |e, a, _| number(e.number(&a[0])?.ceil());
    "round" 1..=1, |e, a, _| number(round(e.number(&a[0])?));
    "abs" 1..=1, |e, a, _| number(e.number(&a[0])?.abs());
    "sum" 1..=1, |e, a, _| number(reduce(e, &a[0], |a, b| a + b)?.unwrap_or(0.0));
    "avg" 1..=1, |e, a, _| reduce(e, &a[0], |a, b| a + b)?.map_or(Ok(Vec::new()), |sum| number(sum / a[0].len() as f64));
    "min" 1..=1, |e, a, _| reduce(e, &a[0], f64::min)?.map_or(Ok(Vec::new()), number);
    "max" 1..=1, |e, a, _| reduce(e, &a[0], f64::max)?.map_or(Ok(Vec::new()), number);
}
