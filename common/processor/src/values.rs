//! Properties that hold expressions, patterns, secrets and structured values.

use std::fmt;

use flumen_expression::json::JsonPath;
use flumen_expression::{Condition, JavaRegex, Template};
use indexmap::IndexMap;

use crate::setup::read_fields;
use crate::{Charset, Environment, Fault, Faults, Kind, Place, Problem, Properties, PropertyValue, Setting};

/// A condition that is either one `${…}` or a call expression.
#[derive(Clone, Debug)]
pub struct AnyCondition(pub Condition);

/// Text that is never shown.
#[derive(Clone)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(…)")
    }
}

macro_rules! parse_with {
    ($($type:ty: $kind:ident, |$setting:ident, $environment:ident| $parse:expr;)*) => {$(
        impl PropertyValue for $type {
            fn kind() -> Kind {
                Kind::$kind
            }

            fn parse($setting: &Setting, $environment: Environment<'_>) -> Result<Self, Faults> {
                Ok($parse?)
            }
        }
    )*};
}

parse_with! {
    Template: Template, |setting, environment| Template::compile(setting.text()?, environment.parameters);
    Condition: Condition, |setting, environment| Condition::compile(setting.text()?, environment.parameters);
    AnyCondition: Condition, |setting, environment|
        Condition::compile_any(setting.text()?, environment.parameters).map(AnyCondition);
    JavaRegex: Regex, |setting, environment| JavaRegex::new(&setting.resolve(environment)?);
    JsonPath: Text, |setting, environment| JsonPath::compile(&setting.resolve(environment)?);
    Secret: Secret, |setting, environment| setting.resolve(environment).map(Secret);
    Charset: Text, |setting, environment| setting.read(environment, Charset::EXPECTED, Charset::named);
}

/// Parses every part, so that all their faults come at once, each with the way to its part.
fn parse_parts<'s, T: PropertyValue>(
    parts: impl Iterator<Item = (String, &'s Setting)>,
    environment: Environment<'_>,
) -> Result<Vec<(String, T)>, Faults> {
    let (mut values, mut faults) = (Vec::new(), Vec::new());
    for (step, setting) in parts {
        match T::parse(setting, environment) {
            Ok(value) => values.push((step, value)),
            Err(Faults(found)) => faults.extend(found.into_iter().map(|mut fault| {
                fault.path.insert(0, step.clone());
                fault
            })),
        }
    }
    if faults.is_empty() { Ok(values) } else { Err(Faults(faults)) }
}

/// A single value stands for a list of one.
impl<T: PropertyValue> PropertyValue for Vec<T> {
    fn kind() -> Kind {
        Kind::List { items: Box::new(T::kind()) }
    }

    fn parse(setting: &Setting, environment: Environment<'_>) -> Result<Self, Faults> {
        let Setting::List(items) = setting else { return Ok(vec![T::parse(setting, environment)?]) };
        let parts = items.iter().enumerate().map(|(index, item)| (index.to_string(), item));
        Ok(parse_parts(parts, environment)?.into_iter().map(|(_, value)| value).collect())
    }
}

impl<T: PropertyValue> PropertyValue for IndexMap<String, T> {
    fn kind() -> Kind {
        Kind::Map { values: Box::new(T::kind()) }
    }

    fn parse(setting: &Setting, environment: Environment<'_>) -> Result<Self, Faults> {
        let Setting::Map(entries) = setting else { return Err("must be a map of names to values".to_owned().into()) };
        let parts = entries.iter().map(|(name, value)| (name.clone(), value));
        Ok(parse_parts(parts, environment)?.into_iter().collect())
    }
}

/// A map with fixed keys, which are declared with [`properties!`](crate::properties).
pub struct Fields<P>(pub P);

impl<P> std::ops::Deref for Fields<P> {
    type Target = P;

    fn deref(&self) -> &P {
        &self.0
    }
}

impl<P: Properties> PropertyValue for Fields<P> {
    fn kind() -> Kind {
        Kind::Fields { fields: P::specs() }
    }

    fn parse(setting: &Setting, environment: Environment<'_>) -> Result<Self, Faults> {
        let Setting::Map(fields) = setting else {
            let names: Vec<_> = P::specs().iter().map(|spec| format!("`{}`", spec.name)).collect();
            return Err(format!("expected a map with the keys {}", names.join(", ")).into());
        };
        let fault = |Problem { place, message, mut path, offset }| {
            if let Place::Property(name) = place {
                path.insert(0, name);
            }
            Fault { message, path, offset }
        };
        read_fields(fields, environment).map(Self).map_err(|problems| Faults(problems.into_iter().map(fault).collect()))
    }
}
