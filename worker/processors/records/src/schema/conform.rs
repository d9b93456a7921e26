//! Fits records to a schema, converting values only where nothing is lost.

use bumpalo::Bump;
use flumen_processor::Error;

use super::{Schema, Type};
use crate::{Member, Record, Value};

struct Misfit {
    path: String,
    reason: String,
}

impl Misfit {
    fn within(self, name: &str) -> Self {
        Self { path: format!("/{name}{}", self.path), ..self }
    }
}

impl Schema {
    /// The record with exactly this schema's fields, in order.
    pub fn conform<'a>(&'a self, record: Record<'a>, arena: &'a Bump) -> Result<Record<'a>, Error> {
        self.fit(record, arena).map_err(|Misfit { path, reason }| Error::failed(format!("the field `{path}` {reason}")))
    }

    fn fit<'a>(&'a self, record: Record<'a>, arena: &'a Bump) -> Result<Record<'a>, Misfit> {
        let members = arena
            .alloc_slice_fill_iter(self.fields.iter().map(|field| Member { name: &field.name, value: Value::Absent }));
        for (index, member) in record.iter().enumerate() {
            if let Some(position) = self.position(member.name, index) {
                members[position].value = member.value;
            }
        }
        for (member, field) in members.iter_mut().zip(&self.fields) {
            if let (Value::Absent, Some(default)) = (member.value, &field.default) {
                member.value = from_json(default, arena);
            }
            member.value = field.kind.fit(member.value, arena).map_err(|misfit| misfit.within(&field.name))?;
        }
        Ok(members)
    }
}

impl Type {
    pub(super) fn is_kind_of(&self, value: Value<'_>) -> bool {
        matches!(
            (self, value),
            (Self::Boolean, Value::Boolean(_))
                | (Self::Int | Self::Long | Self::Double | Self::Decimal | Self::Temporal, Value::Number(_))
                | (Self::String | Self::Enum(_) | Self::Temporal, Value::Text(_))
                | (Self::Array(_), Value::Array(_))
                | (Self::Record(_) | Self::Map(_), Value::Record(_))
        )
    }

    fn fit<'a>(&'a self, value: Value<'a>, arena: &'a Bump) -> Result<Value<'a>, Misfit> {
        let fitted = match (self, value) {
            (_, Value::Absent | Value::Null) | (Self::Boolean, Value::Boolean(_)) => Some(value),
            (Self::Double | Self::Decimal | Self::Temporal, Value::Number(_)) => Some(value),
            (Self::String, _) => value.text(arena).map(Value::Text),
            (Self::Boolean, Value::Text(text)) => ["false", "true"]
                .iter()
                .position(|word| word.eq_ignore_ascii_case(text))
                .map(|index| Value::Boolean(index == 1)),
            (Self::Int | Self::Long, Value::Number(text) | Value::Text(text)) => {
                let range =
                    if matches!(self, Self::Int) { i32::MIN.into()..=i32::MAX.into() } else { i64::MIN..=i64::MAX };
                let number = whole(text, arena).filter(|number| range.contains(number));
                number.map(|number| Value::Number(arena.alloc_str(itoa::Buffer::new().format(number))))
            }
            (Self::Double | Self::Decimal, Value::Text(text)) => number(text, arena).map(Value::Number),
            (Self::Temporal, Value::Text(text)) => Some(Value::inferred(text)),
            (Self::Enum(symbols), Value::Text(text)) => symbols.iter().any(|symbol| symbol == text).then_some(value),
            (Self::Record(schema), Value::Record(record)) => Some(Value::Record(schema.fit(record, arena)?)),
            (Self::Array(items), Value::Array(values)) => {
                let values = arena.alloc_slice_copy(values);
                for value in &mut *values {
                    *value = items.fit(*value, arena)?;
                }
                Some(Value::Array(values))
            }
            (Self::Map(values), Value::Record(record)) => {
                let members = arena.alloc_slice_copy(record);
                for member in &mut *members {
                    member.value = values.fit(member.value, arena).map_err(|misfit| misfit.within(member.name))?;
                }
                Some(Value::Record(members))
            }
            (Self::Choice(kinds), _) => {
                // A record goes to the type that drops the fewest of its fields.
                let dropped = |kind: &Self| match (kind, value) {
                    (Self::Record(schema), Value::Record(record)) => {
                        record.iter().filter(|member| schema.position(member.name, 0).is_none()).count()
                    }
                    _ if kind.is_kind_of(value) => 0,
                    _ => usize::MAX,
                };
                let ranked = arena.alloc_slice_fill_iter(kinds.iter().map(|kind| (dropped(kind), kind)));
                ranked.sort_by_key(|(dropped, _)| *dropped);
                ranked.iter().find_map(|(_, kind)| kind.fit(value, arena).ok())
            }
            _ => None,
        };
        fitted.ok_or_else(|| {
            let shown: String = value.text(arena).unwrap_or_default().chars().take(60).collect();
            Misfit { path: String::new(), reason: format!("holds `{shown}`, which is not {}", self.described()) }
        })
    }

    fn described(&self) -> String {
        match self {
            Self::Null => "null",
            Self::Boolean => "`true` or `false`",
            Self::Int => "a whole number of 32 bits",
            Self::Long => "a whole number of 64 bits",
            Self::Double | Self::Decimal => "a number",
            Self::String => "text",
            Self::Temporal => "a date or a time",
            Self::Array(_) => "an array",
            Self::Map(_) | Self::Record(_) => "an object",
            Self::Enum(symbols) => return format!("one of {}", symbols.join(", ")),
            Self::Choice(kinds) => return kinds.iter().map(Self::described).collect::<Vec<_>>().join(" or "),
        }
        .to_owned()
    }
}

/// Reads `3`, `3.0` and `3e2`, but not `3.9`.
fn whole(text: &str, arena: &Bump) -> Option<i64> {
    text.parse().ok().or_else(|| {
        let text = number(text, arena)?;
        let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
        let (integer, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
        let fraction = fraction.trim_end_matches('0');
        let zeros = exponent.parse::<u32>().ok()?.checked_sub(fraction.len() as u32)?;
        [integer, fraction].concat().parse::<i64>().ok()?.checked_mul(10i64.checked_pow(zeros)?)
    })
}

/// Puts a number such as `+01.50` or `.5` into JSON's syntax, with all its digits.
fn number<'a>(text: &'a str, arena: &'a Bump) -> Option<&'a str> {
    if let Value::Number(text) = Value::inferred(text) {
        return Some(text);
    }
    text.parse::<f64>().ok().filter(|number| number.is_finite())?;
    let (mantissa, exponent) = text.split_at(text.find(['e', 'E']).unwrap_or(text.len()));
    let digits = mantissa.trim_start_matches(['+', '-', '0']).trim_end_matches('.');
    let sign = if text.starts_with('-') { "-" } else { "" };
    let zero = if digits.is_empty() || digits.starts_with('.') { "0" } else { "" };
    Some(bumpalo::format!(in arena, "{}{}{}{}", sign, zero, digits, exponent).into_bump_str())
}

fn from_json<'a>(json: &'a serde_json::Value, arena: &'a Bump) -> Value<'a> {
    use serde_json::Value as Json;
    match json {
        Json::Null => Value::Null,
        Json::Bool(truth) => Value::Boolean(*truth),
        Json::Number(number) => Value::Number(bumpalo::format!(in arena, "{}", number).into_bump_str()),
        Json::String(text) => Value::Text(text),
        Json::Array(items) => {
            Value::Array(arena.alloc_slice_fill_iter(items.iter().map(|item| from_json(item, arena))))
        }
        Json::Object(entries) => {
            Value::Record(arena.alloc_slice_fill_iter(
                entries.iter().map(|(name, item)| Member { name, value: from_json(item, arena) }),
            ))
        }
    }
}
