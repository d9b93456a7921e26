//! A value whose type is known only while a row is evaluated.

use serde_json::Value;

use super::Row;
use super::node::parse_number;
use crate::json::{self, Kind};
use crate::number::Number;
use crate::time::Moment;

/// Null is the `None` around it.
#[derive(Clone, Copy)]
pub(crate) enum Datum<'r> {
    Boolean(bool),
    Number(Number),
    Text(&'r str),
    Date(Moment),
    Instant(Moment),
    List(&'r [Option<Datum<'r>>]),
    Object(&'r [(&'r str, Option<Datum<'r>>)]),
}

impl<'r> Datum<'r> {
    pub fn from_json(node: json::Node<'r>, row: &Row<'r, '_>) -> Option<Self> {
        let string = |node: json::Node<'r>| node.plain_str().or_else(|| row.write(|out| node.write_text(out)));
        Some(match node.kind() {
            Kind::Null => return None,
            Kind::Boolean => Self::Boolean(node.raw() == "true"),
            Kind::Number => Self::Number(node.number()?),
            Kind::String => Self::Text(string(node)?),
            Kind::Array => Self::List(row.collect(node.elements().map(|element| Self::from_json(element, row)))),
            Kind::Object => {
                let member = |(key, value)| (string(key).unwrap_or(""), Self::from_json(value, row));
                Self::Object(row.collect(node.members().map(member)))
            }
        })
    }

    pub fn from_value(value: &'r Value, row: &Row<'r, '_>) -> Option<Self> {
        Some(match value {
            Value::Null => return None,
            Value::Bool(boolean) => Self::Boolean(*boolean),
            Value::Number(number) => {
                Self::Number(number.as_i64().map(Number::Whole).or(number.as_f64().map(Number::Decimal))?)
            }
            Value::String(text) => Self::Text(text),
            Value::Array(items) => Self::List(row.collect(items.iter().map(|item| Self::from_value(item, row)))),
            Value::Object(members) => {
                Self::Object(row.collect(members.iter().map(|(key, value)| (&**key, Self::from_value(value, row)))))
            }
        })
    }

    /// Dates, instants and the numbers that JSON lacks become their text.
    pub fn to_value(datum: Option<Self>) -> Value {
        match datum {
            None => Value::Null,
            Some(Self::Boolean(boolean)) => boolean.into(),
            Some(Self::Number(Number::Whole(whole))) => whole.into(),
            Some(Self::Number(Number::Decimal(decimal))) if decimal.is_finite() => decimal.into(),
            Some(Self::List(items)) => items.iter().map(|item| Self::to_value(*item)).collect(),
            Some(Self::Object(members)) => members.iter().map(|(key, value)| (*key, Self::to_value(*value))).collect(),
            Some(other) => {
                let mut text = String::new();
                other.write_text(&mut text);
                text.into()
            }
        }
    }

    #[inline]
    pub fn text(self, row: &Row<'r, '_>) -> Option<&'r str> {
        match self {
            Self::Text(text) => Some(text),
            Self::Boolean(boolean) => Some(if boolean { "true" } else { "false" }),
            Self::Number(Number::Whole(whole)) => row.keep(itoa::Buffer::new().format(whole)),
            _ => row.write(|out| self.write_text(out)),
        }
    }

    fn write_text(self, out: &mut String) {
        match self {
            Self::Text(text) => out.push_str(text),
            Self::Number(number) => number.write_to(out),
            Self::Date(moment) => crate::time::write_date(moment, out),
            Self::Instant(moment) => crate::time::write_instant(moment, out),
            Self::Boolean(_) | Self::List(_) | Self::Object(_) => out.push_str(&Self::to_value(Some(self)).to_string()),
        }
    }

    #[inline]
    pub fn number(self, row: &Row<'_, '_>) -> Option<Number> {
        match self {
            Self::Number(number) => Some(number),
            Self::Text(text) => parse_number(text, row),
            Self::Date(moment) | Self::Instant(moment) => Some(Number::Whole(moment.millis())),
            _ => self.mismatch(row, "a number"),
        }
    }

    pub fn moment(self, row: &Row<'_, '_>, read: fn(&str) -> Result<Moment, String>) -> Option<Moment> {
        match self {
            Self::Date(moment) | Self::Instant(moment) => Some(moment),
            Self::Number(number) => Some(Moment::from_millis(number.whole())),
            Self::Text(text) => row.check(read(text)),
            _ => self.mismatch(row, "a date"),
        }
    }

    pub fn list(self, row: &Row<'_, '_>) -> Option<&'r [Option<Self>]> {
        match self {
            Self::List(items) => Some(items),
            _ => self.mismatch(row, "a list"),
        }
    }

    pub fn mismatch<T>(self, row: &Row<'_, '_>, wanted: &str) -> Option<T> {
        let found = match self {
            Self::Boolean(_) => "a boolean",
            Self::Number(_) => "a number",
            Self::Text(text) => {
                return row.fail(format_args!("expected {wanted}, found {:?}", crate::error::excerpt(text)));
            }
            Self::Date(_) | Self::Instant(_) => "a date",
            Self::List(_) => "a list",
            Self::Object(_) => "an object",
        };
        row.fail(format_args!("expected {wanted}, found {found}"))
    }
}
