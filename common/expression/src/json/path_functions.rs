//! The functions that can end a JSONPath, such as `length()`.

use super::Kind;
use super::filter::{Operand, Term};
use super::path::{Item, Walk};
use crate::number::Number;

pub(super) struct PathFunction {
    pub operation: Operation,
    pub arguments: Vec<Term>,
}

#[derive(Clone, Copy)]
pub(super) enum Operation {
    Length,
    Keys,
    Aggregate(fn(&[f64]) -> f64),
    /// The element at this index, or at the one that the argument gives.
    Element(Option<i64>),
    Concat,
    Append,
}

pub(super) const ALL: [(&str, Operation); 13] = [
    ("length", Operation::Length),
    ("size", Operation::Length),
    ("keys", Operation::Keys),
    ("min", Operation::Aggregate(|numbers| numbers.iter().copied().fold(f64::INFINITY, f64::min))),
    ("max", Operation::Aggregate(|numbers| numbers.iter().copied().fold(f64::NEG_INFINITY, f64::max))),
    ("sum", Operation::Aggregate(|numbers| numbers.iter().sum())),
    ("avg", Operation::Aggregate(|numbers| numbers.iter().sum::<f64>() / numbers.len() as f64)),
    ("stddev", Operation::Aggregate(deviation)),
    ("first", Operation::Element(Some(0))),
    ("last", Operation::Element(Some(-1))),
    ("index", Operation::Element(None)),
    ("concat", Operation::Concat),
    ("append", Operation::Append),
];

fn deviation(numbers: &[f64]) -> f64 {
    let (count, sum) = (numbers.len() as f64, numbers.iter().sum::<f64>());
    let squares: f64 = numbers.iter().map(|number| number * number).sum();
    (squares / count - sum * sum / count / count).max(0.0).sqrt()
}

impl PathFunction {
    /// After a deep scan the function sees all matches at once, and `length()` counts what they hold.
    pub fn apply_to_matches<'d>(&self, matches: Vec<Item<'d>>, walk: &Walk<'d>) -> Option<Item<'d>> {
        if !matches!(self.operation, Operation::Length) {
            return self.apply(Item::List(matches), walk);
        }
        let sizes = matches.iter().map(|item| match item {
            Item::Node(node) if !node.kind().is_scalar() => node.values().count(),
            _ => 1,
        });
        Some(Item::Number(Number::Whole(sizes.sum::<usize>() as i64)))
    }

    /// `None` where the function has no answer, as for the sum of no numbers.
    pub fn apply<'d>(&self, subject: Item<'d>, walk: &Walk<'d>) -> Option<Item<'d>> {
        let mut arguments = Vec::new();
        for argument in &self.arguments {
            match argument.value(walk.root, walk).into_owned() {
                Operand::List(items) => arguments.extend(items),
                operand => arguments.push(operand),
            }
        }
        let operands = || subject.elements().into_iter().map(Operand::from).chain(arguments.iter().cloned());
        let number = |operand: &Operand<'_>| if let Operand::Number(number) = operand { Some(*number) } else { None };
        Some(match (self.operation, &subject) {
            (Operation::Length, Item::Node(node)) if !node.kind().is_scalar() => {
                Item::Number(Number::Whole(node.values().count() as i64))
            }
            (Operation::Keys, Item::Node(node)) if node.kind() == Kind::Object => {
                Item::List(node.members().map(|(key, _)| Item::Node(key)).collect())
            }
            (Operation::Length | Operation::Keys, _) => Item::Null,
            (Operation::Aggregate(aggregate), _) => {
                let numbers: Vec<f64> =
                    operands().filter_map(|operand| number(&operand)).map(Number::decimal).collect();
                Item::Number(Number::Decimal((!numbers.is_empty()).then(|| aggregate(&numbers))?))
            }
            (Operation::Element(index), _) => {
                let elements = subject.elements();
                let index = index.or_else(|| arguments.first().and_then(number).map(Number::whole))?;
                let index = if index < 0 { elements.len() as i64 + index } else { index };
                elements.into_iter().nth(usize::try_from(index).ok()?)?
            }
            (Operation::Concat, _) => {
                let strings = subject.elements().into_iter().filter(|item| item.kind() == Kind::String);
                let parts = strings.map(Operand::from).chain(arguments.iter().cloned());
                Item::Text(parts.filter_map(|part| Some(part.text()?.into_owned())).collect())
            }
            (Operation::Append, _) if subject.kind() != Kind::Array => subject,
            (Operation::Append, _) => {
                let item =
                    |operand| number(operand).map(Item::Number).or_else(|| Some(Item::Text(operand.text()?.into())));
                Item::List(subject.elements().into_iter().chain(arguments.iter().filter_map(item)).collect())
            }
        })
    }
}
