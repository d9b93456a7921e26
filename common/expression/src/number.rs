//! Numbers as NiFi reads and prints them: 64-bit whole numbers and doubles.

use std::cmp::Ordering;
use std::fmt::Write;

use crate::error::excerpt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Number {
    Whole(i64),
    Decimal(f64),
}

const POWERS_OF_TEN: [f64; 16] = [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15];

impl Number {
    /// Truncates, and saturates at the ends of the range.
    #[inline]
    pub fn whole(self) -> i64 {
        match self {
            Self::Whole(whole) => whole,
            Self::Decimal(decimal) => decimal as i64,
        }
    }

    #[inline]
    pub fn decimal(self) -> f64 {
        match self {
            Self::Whole(whole) => whole as f64,
            Self::Decimal(decimal) => decimal,
        }
    }

    #[inline]
    pub(crate) fn compare(self, other: Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Whole(left), Self::Whole(right)) => Some(left.cmp(&right)),
            _ => self.decimal().partial_cmp(&other.decimal()),
        }
    }

    /// Reads a short run of digits with at most one point inside it, which is nearly every number in a flow.
    /// Fifteen digits and their power of ten are both exact as doubles, so one division rounds correctly.
    #[inline]
    pub(crate) fn parse_plain(text: &str) -> Option<Self> {
        let bytes = text.as_bytes();
        if bytes.is_empty() || bytes.len() > 15 {
            return None;
        }
        let (mut digits, mut point) = (0i64, usize::MAX);
        for (index, &byte) in bytes.iter().enumerate() {
            match byte {
                b'0'..=b'9' => digits = digits * 10 + i64::from(byte - b'0'),
                b'.' if point == usize::MAX && index + 1 < bytes.len() => point = index,
                _ => return None,
            }
        }
        Some(match point {
            usize::MAX => Self::Whole(digits),
            _ => Self::Decimal(digits as f64 / POWERS_OF_TEN[bytes.len() - 1 - point]),
        })
    }

    /// `None` for text that is no number, and an error for one that is too large.
    pub(crate) fn parse(text: &str) -> Result<Option<Self>, String> {
        let text = java_trim(text);
        let unsigned = text.strip_prefix(['+', '-']).unwrap_or(text);
        let too_large = || format!("{} does not fit a 64-bit whole number", excerpt(text));
        if all_digits(unsigned, 10) {
            return text.parse().map(|whole| Some(Self::Whole(whole))).map_err(|_| too_large());
        }
        let sign = if text.starts_with('-') { -1 } else { 1 };
        if let Some(hex) = unsigned.strip_prefix("0x").or_else(|| unsigned.strip_prefix("0X")) {
            if !all_digits(hex, 16) {
                return Ok(hex_decimal(hex)?.map(|decimal| Self::Decimal(decimal * sign as f64)));
            }
            let whole = i128::from_str_radix(hex, 16).ok().and_then(|whole| i64::try_from(whole * sign).ok());
            return whole.map(|whole| Some(Self::Whole(whole))).ok_or_else(too_large);
        }
        // Without a point and a digit after it, NiFi sees no number, so that an id such as `2e1` stays text.
        let has_fraction = |(_, rest): (&str, &str)| rest.starts_with(|first: char| first.is_ascii_digit());
        let is_decimal = matches!(unsigned, "Infinity" | "NaN") || unsigned.split_once('.').is_some_and(has_fraction);
        Ok(text.parse().ok().filter(|_| is_decimal).map(Self::Decimal))
    }

    /// Appends the number as Java prints it: `42`, `42.0`, `1.0E7`.
    #[inline]
    pub fn write_to(self, out: &mut String) {
        match self {
            Self::Whole(whole) => out.push_str(itoa::Buffer::new().format(whole)),
            Self::Decimal(decimal) => Self::write_decimal(decimal, out),
        }
    }

    fn write_decimal(decimal: f64, out: &mut String) {
        if decimal.is_infinite() {
            return out.push_str(if decimal > 0.0 { "Infinity" } else { "-Infinity" });
        }
        let start = out.len();
        if decimal == 0.0 || decimal.is_nan() || (1e-3..1e7).contains(&decimal.abs()) {
            let _ = write!(out, "{decimal:?}");
            return;
        }
        let _ = write!(out, "{decimal:E}");
        if !out[start..].contains('.') {
            out.truncate(start);
            let _ = write!(out, "{decimal:.1E}");
        }
    }
}

pub(crate) fn all_digits(text: &str, radix: u32) -> bool {
    !text.is_empty() && text.chars().all(|digit| digit.is_digit(radix))
}

/// Java's `trim`: spaces and control characters, and nothing beyond ASCII.
#[inline]
pub(crate) fn java_trim(text: &str) -> &str {
    text.trim_matches(|character| character <= ' ')
}

/// What follows `0x` in a literal such as `0x1.8p1`.
fn hex_decimal(hex: &str) -> Result<Option<f64>, String> {
    let Some((mantissa, exponent)) = hex.split_once(['p', 'P']) else {
        let lacks_exponent = hex.strip_prefix('.').is_some_and(|fraction| all_digits(fraction, 16));
        return if lacks_exponent { Err(format!("0x{} lacks an exponent", excerpt(hex))) } else { Ok(None) };
    };
    let (whole, fraction) = mantissa.split_once('.').unwrap_or((mantissa, ""));
    let mut digits = whole.chars().chain(fraction.chars());
    let value = digits.try_fold(0.0, |value, digit| Some(value * 16.0 + f64::from(digit.to_digit(16)?)));
    let exponent = exponent.parse::<i32>().ok().filter(|_| whole.len() + fraction.len() > 0);
    let scale = |exponent: i32| (f64::from(exponent) - 4.0 * fraction.len() as f64).exp2();
    Ok(value.zip(exponent).map(|(value, exponent)| value * scale(exponent)))
}
