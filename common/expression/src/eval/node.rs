//! Bound expressions by type, and the conversions between them.
//!
//! Columns and constants are variants rather than closures, so that the function that uses one reads it inline.

use flumen_model::Values;

use super::{Datum, Row};
use crate::number::{Number, java_trim};
use crate::time::Moment;
use crate::tree::{Constant, Scalar};

type Compute<'a, T> = Box<dyn for<'r> Fn(&Row<'r, 'a>) -> Option<T> + Send + 'a>;
type ComputeText<'a> = Box<dyn for<'r> Fn(&Row<'r, 'a>) -> Option<&'r str> + Send + 'a>;
type ComputeAny<'a> = Box<dyn for<'r> Fn(&Row<'r, 'a>) -> Option<Datum<'r>> + Send + 'a>;

pub(crate) enum Node<'a> {
    Constant(&'a Constant),
    Prepared(&'a (dyn std::any::Any + Send + Sync)),
    Text(Text<'a>),
    Boolean(Flag<'a>),
    Number(Numeric<'a>),
    Any(Any<'a>),
}

pub(crate) enum Text<'a> {
    Column(Values<'a>),
    Computed(ComputeText<'a>),
}

pub(crate) enum Numeric<'a> {
    Fixed(Option<Number>),
    Parsed(Values<'a>),
    Computed(Compute<'a, Number>),
}

pub(crate) struct Flag<'a>(Compute<'a, bool>);

pub(crate) struct Any<'a>(ComputeAny<'a>);

impl<'a> Text<'a> {
    pub fn fixed(text: Option<&'a str>) -> Self {
        Self::Column(Values::constant(text))
    }

    pub fn computed(compute: impl for<'r> Fn(&Row<'r, 'a>) -> Option<&'r str> + Send + 'a) -> Self {
        Self::Computed(Box::new(compute))
    }

    /// The value for every row, if there is only one.
    pub fn as_fixed(&self) -> Option<&'a str> {
        match self {
            Self::Column(values) => values.as_constant()?,
            Self::Computed(_) => None,
        }
    }

    #[inline(always)]
    pub fn get<'r>(&self, row: &Row<'r, 'a>) -> Option<&'r str> {
        match self {
            Self::Column(values) => values.get(row.index),
            Self::Computed(compute) => compute(row),
        }
    }
}

impl<'a> Numeric<'a> {
    #[inline(always)]
    pub fn get(&self, row: &Row<'_, 'a>) -> Option<Number> {
        match self {
            Self::Fixed(number) => *number,
            Self::Parsed(values) => parse_number(values.get(row.index)?, row),
            Self::Computed(compute) => compute(row),
        }
    }

    #[inline]
    pub fn whole(&self, row: &Row<'_, 'a>) -> Option<i64> {
        self.get(row).map(Number::whole)
    }
}

impl<'a> Flag<'a> {
    #[inline(always)]
    pub fn get(&self, row: &Row<'_, 'a>) -> Option<bool> {
        (self.0)(row)
    }

    /// Counts null as false.
    #[inline(always)]
    pub fn holds(&self, row: &Row<'_, 'a>) -> bool {
        self.get(row) == Some(true)
    }
}

impl<'a> Any<'a> {
    #[inline]
    pub fn get<'r>(&self, row: &Row<'r, 'a>) -> Option<Datum<'r>> {
        (self.0)(row)
    }

    pub fn date(&self, row: &Row<'_, 'a>) -> Option<Moment> {
        self.get(row)?.moment(row, crate::time::read_date).map(Moment::whole_millis)
    }

    pub fn instant(&self, row: &Row<'_, 'a>) -> Option<Moment> {
        self.get(row)?.moment(row, crate::time::read_instant)
    }
}

#[inline]
pub(super) fn parse_number(text: &str, row: &Row<'_, '_>) -> Option<Number> {
    Number::parse_plain(text).or_else(|| row.check(Number::parse(text))?)
}

impl<'a> Node<'a> {
    pub fn text(compute: impl for<'r> Fn(&Row<'r, 'a>) -> Option<&'r str> + Send + 'a) -> Self {
        Self::Text(Text::computed(compute))
    }

    pub fn boolean(compute: impl Fn(&Row<'_, 'a>) -> Option<bool> + Send + 'a) -> Self {
        Self::Boolean(Flag(Box::new(compute)))
    }

    /// A boolean that is false where `compute` gives null.
    pub fn test(compute: impl Fn(&Row<'_, 'a>) -> Option<bool> + Send + 'a) -> Self {
        Self::boolean(move |row| Some(compute(row) == Some(true)))
    }

    pub fn number(compute: impl Fn(&Row<'_, 'a>) -> Option<Number> + Send + 'a) -> Self {
        Self::Number(Numeric::Computed(Box::new(compute)))
    }

    pub fn whole(compute: impl Fn(&Row<'_, 'a>) -> Option<i64> + Send + 'a) -> Self {
        Self::number(move |row| compute(row).map(Number::Whole))
    }

    pub fn any(compute: impl for<'r> Fn(&Row<'r, 'a>) -> Option<Datum<'r>> + Send + 'a) -> Self {
        Self::Any(Any(Box::new(compute)))
    }

    pub fn into_text(self) -> Text<'a> {
        match self {
            Self::Text(text) => text,
            Self::Constant(constant) => Text::fixed(constant.text.as_deref()),
            Self::Number(number) => Text::computed(move |row| Datum::Number(number.get(row)?).text(row)),
            other => {
                let any = other.into_any();
                Text::computed(move |row| any.get(row)?.text(row))
            }
        }
    }

    pub fn into_number(self) -> Numeric<'a> {
        match self {
            Self::Number(number) => number,
            Self::Constant(Constant { value: Scalar::Number(number), .. }) => Numeric::Fixed(Some(*number)),
            Self::Constant(Constant { value: Scalar::Text, .. }) | Self::Text(_) => match self.into_text() {
                text if let Some(Ok(number)) = text.as_fixed().map(Number::parse) => Numeric::Fixed(number),
                Text::Column(values) => Numeric::Parsed(values),
                text => Numeric::Computed(Box::new(move |row| parse_number(text.get(row)?, row))),
            },
            other => {
                let any = other.into_any();
                Numeric::Computed(Box::new(move |row| any.get(row)?.number(row)))
            }
        }
    }

    pub fn into_flag(self) -> Flag<'a> {
        match self {
            Self::Boolean(flag) => flag,
            other => {
                let any = other.into_any();
                Flag(Box::new(move |row| match any.get(row)? {
                    Datum::Boolean(boolean) => Some(boolean),
                    Datum::Text(text) => Some(java_trim(text).eq_ignore_ascii_case("true")),
                    other => other.mismatch(row, "true or false"),
                }))
            }
        }
    }

    pub fn into_any(self) -> Any<'a> {
        match self {
            Self::Any(any) => any,
            Self::Text(text) => Any(Box::new(move |row| text.get(row).map(Datum::Text))),
            Self::Boolean(flag) => Any(Box::new(move |row| flag.get(row).map(Datum::Boolean))),
            Self::Number(number) => Any(Box::new(move |row| number.get(row).map(Datum::Number))),
            Self::Constant(constant) => Any(Box::new(move |_| match constant.value {
                Scalar::Text => constant.text.as_deref().map(Datum::Text),
                Scalar::Boolean(boolean) => Some(Datum::Boolean(boolean)),
                Scalar::Number(number) => Some(Datum::Number(number)),
                Scalar::Date(moment) => Some(Datum::Date(moment)),
                Scalar::Instant(moment) => Some(Datum::Instant(moment)),
            })),
            Self::Prepared(_) => unreachable!("only a function that declares a pattern is given one"),
        }
    }
}
