//! Prints a moment by a pattern.

use std::fmt::Write;

use super::calendar::{self, Day, SECONDS_PER_DAY};
use super::pattern::{Digits, Field, Piece, Sign, Style};
use super::zone::write_offset;
use super::{DatePattern, Moment, Zone};

/// The Modified Julian Day of 1970-01-01.
pub(super) const JULIAN_EPOCH: i64 = 40_587;

/// A moment as the clocks and calendars of one zone show it.
pub(super) struct Local {
    pub number: i64,
    pub day: Day,
    pub second_of_day: i64,
    pub nanos: i64,
}

impl Local {
    #[inline]
    pub fn get(&self, field: Field) -> i64 {
        let (Day { year, month, day }, hour) = (self.day, self.second_of_day / 3600);
        match field {
            Field::Era => (year > 0).into(),
            Field::Year => year,
            Field::YearOfEra => self.day.year_of_era(),
            Field::WeekYear => calendar::week(self.number).0,
            Field::Quarter => (month + 2) / 3,
            Field::Month => month,
            Field::WeekOfYear => calendar::week(self.number).1,
            Field::WeekOfMonth => (self.number - calendar::week_start(self.number - day + 1)) / 7 + 1,
            Field::WeekdayInMonth => (day + 6) / 7,
            Field::DayOfYear => self.number - calendar::new_year(year) + 1,
            Field::Day => day,
            Field::JulianDay => self.number + JULIAN_EPOCH,
            Field::Weekday => calendar::weekday(self.number),
            Field::DayOfWeek => calendar::day_of_week(self.number),
            Field::HalfOfDay => hour / 12,
            Field::PeriodOfDay => match (self.second_of_day / 60, hour) {
                (0, _) => 0,
                (720, _) => 1,
                (_, ..6 | 21..) => 2,
                _ => 2 + hour / 6,
            },
            Field::Hour => hour,
            Field::ClockHour => (hour + 23) % 24 + 1,
            Field::HourOfHalf => hour % 12,
            Field::ClockHourOfHalf => (hour + 11) % 12 + 1,
            Field::Minute => self.second_of_day / 60 % 60,
            Field::Second => self.second_of_day % 60,
            Field::Fraction | Field::Nano => self.nanos,
            Field::MilliOfDay => self.second_of_day * 1000 + self.nanos / 1_000_000,
            Field::NanoOfDay => self.second_of_day * 1_000_000_000 + self.nanos,
        }
    }
}

struct Printer<'z> {
    local: Local,
    seconds: i64,
    offset: i64,
    zone: &'z Zone,
}

impl DatePattern {
    /// Appends `moment` as it is written in `zone`.
    pub fn format(&self, moment: Moment, zone: &Zone, out: &mut String) {
        let offset = zone.offset_at(moment.seconds);
        let seconds = moment.seconds.saturating_add(offset);
        let (number, second_of_day) = (seconds.div_euclid(SECONDS_PER_DAY), seconds.rem_euclid(SECONDS_PER_DAY));
        let local = Local { number, day: Day::from_number(number), second_of_day, nanos: moment.nanos.into() };
        Printer { local, seconds: moment.seconds, offset, zone }.print(&self.pieces, out);
    }
}

impl Printer<'_> {
    fn print(&self, pieces: &[Piece], out: &mut String) {
        for piece in pieces {
            match piece {
                Piece::Literal(text) if let &[byte] = text.as_bytes() => out.push(byte.into()),
                Piece::Literal(text) => out.push_str(text),
                Piece::Digits(digits) => write_digits(digits, self.local.get(digits.field), out),
                Piece::Name(field, style) => {
                    let (first, names) = field.names(*style);
                    let name = names[(self.local.get(*field) - first) as usize];
                    out.push_str(if *style == Style::Narrow { &name[..1] } else { name });
                }
                Piece::Offset(letter, count) => self.print_offset(*letter, *count, out),
                Piece::ZoneId => out.push_str(self.zone.id()),
                Piece::ZoneName { in_words } => self.zone.write_name(self.seconds, *in_words, out),
                Piece::Optional(pieces) => self.print(pieces, out),
                Piece::Padded(width, piece) => {
                    let mut text = String::new();
                    self.print(std::slice::from_ref(piece), &mut text);
                    out.extend(std::iter::repeat_n(' ', width.saturating_sub(text.len())));
                    out.push_str(&text);
                }
            }
        }
    }

    fn print_offset(&self, letter: char, count: usize, out: &mut String) {
        match (letter, self.offset) {
            ('X', 0) => out.push('Z'),
            ('O', 0) => out.push_str("GMT"),
            ('O', offset) => {
                let mut text = String::new();
                write_offset(offset, ":", count == 4, true, &mut text);
                let digits = if count == 4 { &text[1..] } else { text[1..].strip_prefix('0').unwrap_or(&text[1..]) };
                let _ = write!(out, "GMT{}{digits}", &text[..1]);
            }
            (_, offset) => {
                write_offset(offset, if matches!(count, 3 | 5) { ":" } else { "" }, count > 1, count > 3, out)
            }
        }
    }
}

#[inline]
fn write_digits(digits: &Digits, value: i64, out: &mut String) {
    let value = match digits.field {
        Field::Fraction => value / 10i64.pow(9 - digits.least as u32),
        _ if digits.is_short_year() => value.abs() % 100,
        _ => value,
    };
    if digits.least == 2 && (0..100).contains(&value) {
        out.push((b'0' + value as u8 / 10).into());
        return out.push((b'0' + value as u8 % 10).into());
    }
    let mut buffer = itoa::Buffer::new();
    let text = buffer.format(value.unsigned_abs());
    if value < 0 || digits.sign == Sign::IfWider && text.len() > digits.least {
        out.push(if value < 0 { '-' } else { '+' });
    }
    (text.len()..digits.least).for_each(|_| out.push('0'));
    out.push_str(text);
}
