//! The Jolt language: a specification mirrors the shape of its input, and says at each leaf what to do there.

mod cardinality;
mod default;
mod functions;
mod key;
mod modify;
mod path;
mod remove;
mod shift;

use flumen_processor::choices;

use crate::value::{Members, Value, parse};

choices! {
    pub enum Operation {
        /// Runs a list of operations, each on the result of the one before.
        Chain = "jolt-transform-chain" | "Chain",
        /// Copies values to new places, and drops the rest.
        Shift = "jolt-transform-shift" | "Shift",
        /// Fills in what is missing or null.
        Default = "jolt-transform-default" | "Default",
        /// Deletes members and elements.
        Remove = "jolt-transform-remove" | "Remove",
        /// Turns arrays into single values, and single values into arrays.
        Cardinality = "jolt-transform-card" | "Cardinality",
        /// Orders members by name, those that start with `~` first.
        Sort = "jolt-transform-sort" | "Sort",
        /// Computes values where they are missing or null.
        ModifyDefault = "jolt-transform-modify-default" | "Modify - Default",
        /// Computes values, replacing those that are there.
        ModifyOverwrite = "jolt-transform-modify-overwrite" | "Modify - Overwrite",
        /// Computes values where they are missing.
        ModifyDefine = "jolt-transform-modify-define" | "Modify - Define",
    }
}

const CHAINED: [(&str, Operation); 8] = [
    ("shift", Operation::Shift),
    ("default", Operation::Default),
    ("remove", Operation::Remove),
    ("cardinality", Operation::Cardinality),
    ("sort", Operation::Sort),
    ("modify-default", Operation::ModifyDefault),
    ("modify-overwrite", Operation::ModifyOverwrite),
    ("modify-define", Operation::ModifyDefine),
];

/// A checked specification.
pub enum Jolt {
    Chain(Vec<Jolt>),
    Shift(shift::Rules),
    Default(default::Rules),
    Remove(remove::Rules),
    Cardinality(cardinality::Rules),
    Sort,
    Modify(modify::Rules),
}

impl Jolt {
    pub fn compile(operation: Operation, text: &str) -> Result<Self, String> {
        Self::new(operation, &parse(&without_comments(text))?.root().into())
    }

    fn new(operation: Operation, spec: &Value<'_>) -> Result<Self, String> {
        let members = || match spec {
            Value::Map(members) => Ok::<&Members<'_>, _>(members),
            _ => Err("the specification must be an object; a list of operations needs `Chain`".to_owned()),
        };
        Ok(match operation {
            Operation::Chain => Self::chain(spec)?,
            Operation::Shift => Self::Shift(shift::Rules::new(members()?, 1)?),
            Operation::Default => Self::Default(default::Rules::new(members()?)?),
            Operation::Remove => Self::Remove(remove::Rules::new(members()?)?),
            Operation::Cardinality => Self::Cardinality(cardinality::Rules::new(members()?)?),
            Operation::Sort => Self::Sort,
            Operation::ModifyDefault => Self::Modify(modify::Rules::new(members()?, modify::When::Null, 1)?),
            Operation::ModifyOverwrite => Self::Modify(modify::Rules::new(members()?, modify::When::Always, 1)?),
            Operation::ModifyDefine => Self::Modify(modify::Rules::new(members()?, modify::When::Missing, 1)?),
        })
    }

    fn chain(spec: &Value<'_>) -> Result<Self, String> {
        let Value::List(steps) = spec else {
            return Err("a chain must be a list of objects, each with an `operation` and a `spec`".to_owned());
        };
        let compile = |step: &Value<'_>| {
            let name = step.get("operation").and_then(Value::scalar).ok_or("it has no `operation`")?;
            let Some((_, operation)) = CHAINED.iter().find(|known| known.0 == name.trim_end_matches("-beta")) else {
                return Err(format!("`{name}` is not one of {}", CHAINED.map(|known| known.0).join(", ")));
            };
            Self::new(*operation, step.get("spec").unwrap_or(&Value::Null))
        };
        let steps = steps.iter().zip(1..).map(|(step, n)| compile(step).map_err(|fault| format!("step {n}: {fault}")));
        steps.collect::<Result<_, _>>().map(Self::Chain)
    }

    pub fn apply<'a>(&'a self, mut value: Value<'a>) -> Result<Value<'a>, String> {
        match self {
            Self::Chain(steps) => return steps.iter().try_fold(value, |value, step| step.apply(value)),
            Self::Shift(rules) => return rules.apply(&value),
            Self::Default(rules) => rules.apply(&mut value)?,
            Self::Remove(rules) => rules.apply(&mut value),
            Self::Cardinality(rules) => rules.apply(&mut value),
            Self::Sort => sort(&mut value),
            Self::Modify(rules) => rules.apply(&mut value)?,
        }
        Ok(value)
    }
}

fn sort(value: &mut Value<'_>) {
    if let Value::Map(members) = value {
        members.sort_unstable_by(|a, _, b, _| (!a.starts_with('~'), a).cmp(&(!b.starts_with('~'), b)));
    }
    value.for_each_mut(|_, child| sort(child));
}

/// Blanks out `//` and `/* */` comments, so that positions in errors stay right.
fn without_comments(text: &str) -> Vec<u8> {
    let (mut bytes, mut at, mut in_string) = (text.as_bytes().to_vec(), 0, false);
    while at < bytes.len() {
        match bytes[at..] {
            [b'\\', ..] => at += 1,
            [b'"', ..] => in_string = !in_string,
            [b'/', kind @ (b'/' | b'*'), ..] if !in_string => {
                let closer = if kind == b'/' { "\n" } else { "*/" };
                let end = text[at + 2..].find(closer).map_or(text.len(), |found| at + 2 + found + closer.len());
                bytes[at..end].iter_mut().filter(|byte| **byte != b'\n').for_each(|byte| *byte = b' ');
            }
            _ => {}
        }
        at += 1;
    }
    bytes
}
