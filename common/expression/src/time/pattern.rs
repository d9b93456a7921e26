//! The pattern letters of Java's `DateTimeFormatter`, compiled to the pieces that they print and read.

use super::calendar::{MONTHS, WEEKDAYS};
use crate::syntax::{Cursor, Parsed};
use crate::{CompileError, limits};

/// A pattern such as `yyyy-MM-dd'T'HH:mm:ss`, with English names.
#[derive(Clone, Debug)]
pub struct DatePattern {
    pub(super) source: String,
    pub(super) pieces: Vec<Piece>,
}

#[derive(Clone, Debug)]
pub(super) enum Piece {
    Literal(String),
    Digits(Digits),
    Name(Field, Style),
    /// The letter (`X`, `x` or `O`) and how often it was written.
    Offset(char, usize),
    ZoneId,
    ZoneName {
        in_words: bool,
    },
    Optional(Vec<Piece>),
    /// Filled up to a width with spaces in front.
    Padded(usize, Box<Piece>),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Digits {
    pub field: Field,
    pub least: usize,
    pub most: usize,
    pub sign: Sign,
    /// The digits that have to be left for numbers that follow with nothing between, as in `yyyyMMdd`.
    pub reserved: usize,
    /// Whether it is in such a run, and so has exactly its width however leniently it is read.
    pub is_packed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Sign {
    Never,
    IfNegative,
    /// Also a `+` before a number that is wider than its pattern.
    IfWider,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Style {
    Short,
    Full,
    Narrow,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Field {
    Era,
    Year,
    YearOfEra,
    WeekYear,
    Quarter,
    Month,
    WeekOfYear,
    WeekOfMonth,
    WeekdayInMonth,
    DayOfYear,
    Day,
    JulianDay,
    /// From Monday.
    Weekday,
    /// From Sunday.
    DayOfWeek,
    HalfOfDay,
    PeriodOfDay,
    Hour,
    ClockHour,
    HourOfHalf,
    ClockHourOfHalf,
    Minute,
    Second,
    Fraction,
    Nano,
    MilliOfDay,
    NanoOfDay,
}

impl Field {
    pub const COUNT: usize = Self::NanoOfDay as usize + 1;

    /// The lowest value, and the names of the values from it on. A narrow name is the first character.
    pub fn names(self, style: Style) -> (i64, &'static [&'static str]) {
        const SHORT_MONTHS: [&str; 12] =
            ["Jan", "Feb", "Mar", "Apr", "May", "Jun", "Jul", "Aug", "Sep", "Oct", "Nov", "Dec"];
        match (self, style) {
            (Self::Era, Style::Full) => (0, &["Before Christ", "Anno Domini"]),
            (Self::Era, _) => (0, &["BC", "AD"]),
            (Self::Quarter, Style::Short) => (1, &["Q1", "Q2", "Q3", "Q4"]),
            (Self::Quarter, _) => (1, &["1st quarter", "2nd quarter", "3rd quarter", "4th quarter"]),
            (Self::Month, Style::Short) => (1, &SHORT_MONTHS),
            (Self::Month, _) => (1, &MONTHS),
            (Self::Weekday, Style::Short) => (1, &["Mon", "Tue", "Wed", "Thu", "Fri", "Sat", "Sun"]),
            (Self::Weekday, _) => (1, &WEEKDAYS),
            (Self::PeriodOfDay, _) => {
                (0, &["midnight", "noon", "at night", "in the morning", "in the afternoon", "in the evening"])
            }
            _ => (0, &["AM", "PM"]),
        }
    }
}

impl Digits {
    /// `yy`: two digits for a year from 2000 to 2099.
    pub fn is_short_year(&self) -> bool {
        self.least == 2 && matches!(self.field, Field::Year | Field::YearOfEra | Field::WeekYear)
    }

    pub fn is_fixed(&self) -> bool {
        self.least == self.most && self.sign == Sign::Never
    }
}

impl DatePattern {
    pub fn compile(pattern: &str) -> Result<Self, CompileError> {
        let pieces = pieces(&mut Cursor::new(pattern, 0), 0).map_err(|error| error.within(pattern))?;
        Ok(Self { source: pattern.to_owned(), pieces })
    }

    pub fn as_str(&self) -> &str {
        &self.source
    }
}

fn pieces(cursor: &mut Cursor<'_>, depth: usize) -> Parsed<Vec<Piece>> {
    let mut all = Vec::new();
    // The number that starts the present run of numbers.
    let mut run: Option<usize> = None;
    loop {
        let start = *cursor;
        let mut piece = match cursor.peek() {
            None => return Ok(all),
            Some(letter) if letter.is_ascii_alphabetic() => letters(cursor)?,
            Some(_) => match cursor.take_char().unwrap_or_default() {
                ']' if depth > 0 => return Ok(all),
                '[' if depth < limits::NESTING => Piece::Optional(pieces(cursor, depth + 1)?),
                '\'' => Piece::Literal(quoted(cursor).ok_or_else(|| start.error("this quote is never closed"))?),
                reserved @ ('[' | ']' | '{' | '}' | '#') => {
                    return Err(start.error(format!("`{reserved}` needs quotes here")));
                }
                literal => Piece::Literal(literal.into()),
            },
        };
        run = match (&mut piece, run.and_then(|first| all.get_mut(first))) {
            (Piece::Digits(digits), Some(Piece::Digits(first))) if digits.is_fixed() => {
                first.reserved += digits.most;
                digits.is_packed = true;
                run
            }
            (Piece::Digits(_), Some(Piece::Digits(first))) => {
                (first.reserved, first.is_packed) = (0, true);
                Some(all.len())
            }
            (Piece::Digits(_), _) => Some(all.len()),
            _ => None,
        };
        all.push(piece);
    }
}

/// Reads what follows an opening quote. Two quotes stand for one, inside quotes and out.
fn quoted(cursor: &mut Cursor<'_>) -> Option<String> {
    let mut text = String::new();
    loop {
        text += cursor.take_while(|character| character != '\'');
        if !cursor.eat("''") {
            return cursor.eat("'").then(|| if text.is_empty() { "'".into() } else { text });
        }
        text.push('\'');
    }
}

fn letters(cursor: &mut Cursor<'_>) -> Parsed<Piece> {
    let start = *cursor;
    let letter = cursor.peek().unwrap_or_default();
    let count = cursor.take_while(|character| character == letter).len();
    if letter == 'p' && cursor.rest.starts_with(|next: char| next.is_ascii_alphabetic()) {
        return Ok(Piece::Padded(count, Box::new(letters(cursor)?)));
    }
    piece(letter, count).ok_or_else(|| match piece(letter, 1).or(piece(letter, 2)) {
        Some(_) => start.error(format!("`{letter}` cannot be written {count} times")),
        None => start.error(format!("`{letter}` is not a pattern letter; plain text goes in single quotes")),
    })
}

fn piece(letter: char, count: usize) -> Option<Piece> {
    let digits =
        |field, most, sign| Piece::Digits(Digits { field, least: count, most, sign, reserved: 0, is_packed: false });
    let number =
        |field| if count == 1 { digits(field, 19, Sign::IfNegative) } else { digits(field, count, Sign::Never) };
    let year = |field| match count {
        2 => number(field),
        _ => digits(field, 19, if count < 4 { Sign::IfNegative } else { Sign::IfWider }),
    };
    let name = |field| Piece::Name(field, [Style::Short, Style::Full, Style::Narrow][count.saturating_sub(3)]);
    Some(match (letter, count) {
        ('G', ..=5) => name(Field::Era),
        ('u', ..=19) => year(Field::Year),
        ('y', ..=19) => year(Field::YearOfEra),
        ('Y', ..=19) => year(Field::WeekYear),
        ('Q' | 'q', ..=2) => number(Field::Quarter),
        ('Q' | 'q', ..=5) => name(Field::Quarter),
        ('M' | 'L', ..=2) => number(Field::Month),
        ('M' | 'L', ..=5) => name(Field::Month),
        ('w', ..=2) => digits(Field::WeekOfYear, 2, Sign::Never),
        ('W', 1) => digits(Field::WeekOfMonth, 1, Sign::Never),
        ('F', 1) => number(Field::WeekdayInMonth),
        ('D', 1) => number(Field::DayOfYear),
        ('D', ..=3) => digits(Field::DayOfYear, 3, Sign::Never),
        ('d', ..=2) => number(Field::Day),
        ('g', ..=19) => digits(Field::JulianDay, 19, Sign::IfNegative),
        ('e', ..=2) | ('c', 1) => digits(Field::DayOfWeek, count, Sign::Never),
        ('E', ..=5) | ('e' | 'c', 3..=5) => name(Field::Weekday),
        ('a', 1) => name(Field::HalfOfDay),
        ('B', 1 | 4) => name(Field::PeriodOfDay),
        ('H', ..=2) => number(Field::Hour),
        ('k', ..=2) => number(Field::ClockHour),
        ('K', ..=2) => number(Field::HourOfHalf),
        ('h', ..=2) => number(Field::ClockHourOfHalf),
        ('m', ..=2) => number(Field::Minute),
        ('s', ..=2) => number(Field::Second),
        ('S', ..=9) => digits(Field::Fraction, count, Sign::Never),
        ('n', ..=19) => digits(Field::Nano, 19, Sign::Never),
        ('A', ..=19) => digits(Field::MilliOfDay, 19, Sign::Never),
        ('N', ..=19) => digits(Field::NanoOfDay, 19, Sign::Never),
        ('V', 2) => Piece::ZoneId,
        ('z', ..=4) => Piece::ZoneName { in_words: count == 4 },
        ('Z', ..=3) => Piece::Offset('x', 2),
        ('Z', 4) | ('O', 1 | 4) => Piece::Offset('O', count),
        ('Z', 5) => Piece::Offset('X', 5),
        ('X' | 'x', ..=5) => Piece::Offset(letter, count),
        _ => return None,
    })
}
