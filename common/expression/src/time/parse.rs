//! Reads a moment by a pattern: first the fields that the text gives, then the moment that they mean.

use super::calendar::{self, Day, SECONDS_PER_DAY};
use super::format::{JULIAN_EPOCH, Local};
use super::pattern::{Digits, Field, Piece, Sign, Style};
use super::{DatePattern, Moment, Zone};
use crate::EvalError;
use crate::error::excerpt;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mode {
    /// Any letter case, any number of digits, and short or full names.
    Lenient,
    /// Exact widths, but any letter case and any number of digits in a fraction.
    Standard,
    Exact,
}

#[derive(Clone)]
struct Reader<'t> {
    rest: &'t str,
    mode: Mode,
    fields: [Option<i64>; Field::COUNT],
    offset: Option<i64>,
    zone: Option<Zone>,
}

struct Resolved {
    moment: Moment,
    /// Whether the day is in its month and the clocks ever showed the time.
    is_real: bool,
    /// Whether the text gave a date and a time.
    is_complete: bool,
}

impl DatePattern {
    /// Reads as NiFi's `toDate` does: leniently, with 1970-01-01 00:00 for what the pattern leaves out. `zone` counts
    /// unless the text names its own.
    pub fn parse(&self, text: &str, zone: &Zone) -> Result<Moment, EvalError> {
        self.resolve(text, Mode::Lenient, zone)
            .map(|resolved| resolved.moment)
            .map_err(|reason| self.failure(text, &reason))
    }

    /// Reads as NiFi's `toInstant` does: exactly as the pattern prints, which must give a date and a time.
    pub fn parse_exact(&self, text: &str, zone: &Zone) -> Result<Moment, EvalError> {
        match self.resolve(text, Mode::Exact, zone) {
            Ok(resolved) if resolved.is_complete => Ok(resolved.moment),
            Ok(_) => Err(self.failure(text, "an instant needs a whole date and an hour")),
            Err(reason) => Err(self.failure(text, &reason)),
        }
    }

    /// Whether `text` fits the pattern and names a time that exists in `zone`.
    pub fn is_valid(&self, text: &str, zone: &Zone) -> bool {
        // A leap year lets February 29 pass where no year is given.
        self.read(text, Mode::Lenient)
            .and_then(|reader| reader.resolve(zone, 2000))
            .is_ok_and(|resolved| resolved.is_real)
    }

    /// The moment, in UTC unless the text has an offset, and whether it exists.
    pub(super) fn parse_standard(&self, text: &str) -> Option<(Moment, bool)> {
        self.resolve(text, Mode::Standard, Zone::utc()).ok().map(|resolved| (resolved.moment, resolved.is_real))
    }

    fn resolve(&self, text: &str, mode: Mode, zone: &Zone) -> Result<Resolved, String> {
        self.read(text, mode)?.resolve(zone, 1970)
    }

    fn read<'t>(&self, text: &'t str, mode: Mode) -> Result<Reader<'t>, String> {
        let mut reader = Reader { rest: text, mode, fields: [None; Field::COUNT], offset: None, zone: None };
        if reader.read(&self.pieces).is_some() && reader.rest.is_empty() {
            return Ok(reader);
        }
        Err(format!("it differs at character {}", text[..text.len() - reader.rest.len()].chars().count() + 1))
    }

    fn failure(&self, text: &str, reason: &str) -> EvalError {
        EvalError::new(format!("{:?} is not a date of the form {}: {reason}", excerpt(text), excerpt(&self.source)))
    }
}

impl Reader<'_> {
    fn eat(&mut self, wanted: &str) -> Option<()> {
        let (start, rest) = self.rest.split_at_checked(wanted.len())?;
        (self.mode != Mode::Exact && start.eq_ignore_ascii_case(wanted) || start == wanted).then(|| self.rest = rest)
    }

    fn get(&self, field: Field) -> Option<i64> {
        self.fields[field as usize]
    }

    /// A field that is given twice has to agree with itself.
    fn set(&mut self, field: Field, value: i64) -> Option<()> {
        (*self.fields[field as usize].get_or_insert(value) == value).then_some(())
    }

    fn read(&mut self, pieces: &[Piece]) -> Option<()> {
        for piece in pieces {
            match piece {
                Piece::Literal(text) => self.eat(text)?,
                Piece::Digits(digits) => self.digits(digits)?,
                Piece::Name(field, style) => self.name(*field, *style)?,
                Piece::Offset(letter, count) => self.offset = Some(self.read_offset(*letter, *count)?),
                Piece::ZoneId | Piece::ZoneName { .. } => {
                    let (zone, length) = Zone::read(self.rest, !matches!(piece, Piece::ZoneId))?;
                    (self.zone, self.rest) = (Some(zone), &self.rest[length..]);
                }
                Piece::Optional(pieces) => {
                    let mut attempt = self.clone();
                    if attempt.read(pieces).is_some() {
                        *self = attempt;
                    }
                }
                Piece::Padded(_, piece) => {
                    self.rest = self.rest.trim_start_matches(' ');
                    self.read(std::slice::from_ref(piece))?;
                }
            }
        }
        Some(())
    }

    /// Reads from `least` to `most` digits, leaving `reserved` of them, and gives their value and number.
    fn number(&mut self, least: usize, most: usize, reserved: usize) -> Option<(i64, usize)> {
        let available = self.rest.bytes().take(most + reserved).take_while(u8::is_ascii_digit).count();
        let (digits, rest) = self.rest.split_at(available.saturating_sub(reserved).max(least).min(available));
        let value =
            digits.bytes().try_fold(0i64, |value, digit| value.checked_mul(10)?.checked_add((digit - b'0').into()))?;
        (digits.len() >= least).then(|| self.rest = rest).map(|()| (value, digits.len()))
    }

    fn digits(&mut self, digits: &Digits) -> Option<()> {
        let is_lenient = self.mode == Mode::Lenient;
        if digits.field == Field::Fraction {
            let (least, most) = if self.mode == Mode::Exact { (digits.least, digits.most) } else { (0, 9) };
            let (value, length) = self.number(least, most, 0)?;
            return self.set(Field::Nano, value * 10i64.pow(9 - length as u32));
        }
        let is_packed = digits.is_packed || digits.reserved > 0 && digits.is_fixed();
        let (least, most) =
            if is_lenient && (!is_packed || digits.is_short_year()) { (1, 9) } else { (digits.least, digits.most) };
        let takes_sign = digits.sign != Sign::Never || is_lenient && digits.least != digits.most;
        let is_negative = takes_sign && self.eat("-").is_some();
        let is_positive =
            takes_sign && !is_negative && (is_lenient || digits.sign == Sign::IfWider) && self.eat("+").is_some();
        let (value, length) = self.number(least, most, digits.reserved)?;
        if !is_lenient && !is_negative && digits.sign == Sign::IfWider && is_positive != (length > least) {
            return None;
        }
        let century = if digits.is_short_year() && length == 2 { 2000 } else { 0 };
        self.set(digits.field, if is_negative { -value } else { century + value })
    }

    fn name(&mut self, field: Field, style: Style) -> Option<()> {
        let is_lenient = self.mode == Mode::Lenient;
        for style in if is_lenient { [Style::Full, Style::Short] } else { [style; 2] } {
            let (first, names) = field.names(style);
            if let Some(index) = names.iter().position(|name| self.eat(name).is_some()) {
                return self.set(field, first + index as i64);
            }
        }
        let (value, _) = is_lenient.then(|| self.number(1, 9, 0))??;
        self.set(field, value)
    }

    fn read_offset(&mut self, letter: char, count: usize) -> Option<i64> {
        let is_localized = letter == 'O';
        if is_localized {
            self.eat("GMT")?;
        }
        if letter == 'X' && self.eat("Z").is_some() || is_localized && !self.rest.starts_with(['+', '-']) {
            return Some(0);
        }
        let sign = self.eat("+").map(|()| 1).or_else(|| self.eat("-").map(|()| -1))?;
        let separator = if is_localized || matches!(count, 3 | 5) { ":" } else { "" };
        let mut seconds = self.number(if is_localized && count == 1 { 1 } else { 2 }, 2, 0)?.0 * 3600;
        for unit in [60, 1].into_iter().take(if count > 3 || is_localized || self.mode != Mode::Exact { 2 } else { 1 })
        {
            let before = self.rest;
            match self.eat(separator).and_then(|()| self.number(2, 2, 0)) {
                Some((value @ ..60, _)) => seconds += value * unit,
                _ if unit == 60 && count > 1 && self.mode == Mode::Exact => return None,
                _ => {
                    self.rest = before;
                    break;
                }
            }
        }
        (seconds <= 18 * 3600).then_some(sign * seconds)
    }

    fn within(&self, field: Field, least: i64, most: i64, name: &str) -> Result<Option<i64>, String> {
        match self.get(field) {
            Some(value) if !(least..=most).contains(&value) => Err(format!("there is no {name} {value}")),
            value => Ok(value),
        }
    }

    /// The day's number, whether it is in its month, and whether the text gave all of it.
    fn date(&self, default_year: i64) -> Result<(i64, bool, bool), String> {
        const YEARS: i64 = 290_000_000;
        let era = self.within(Field::Era, 0, 1, "era")?;
        let of_era =
            self.within(Field::YearOfEra, 1, YEARS, "year")?.map(|year| if era == Some(0) { 1 - year } else { year });
        let week_year = self.within(Field::WeekYear, -YEARS, YEARS, "year")?;
        // `YYYY` beside a month and a day is a slip for `yyyy`. NiFi would put the date in 1970.
        let year = self.within(Field::Year, -YEARS, YEARS, "year")?.or(of_era).or(week_year);
        let (month, day) = (self.within(Field::Month, 1, 12, "month")?, self.within(Field::Day, 1, 31, "day")?);
        let weekday = self.within(Field::Weekday, 1, 7, "weekday")?.map(|weekday| weekday % 7 + 1);
        let weekday = self.within(Field::DayOfWeek, 1, 7, "weekday")?.or(weekday);
        if let Some(julian) = self.within(Field::JulianDay, -YEARS, YEARS, "day")? {
            return Ok((julian - JULIAN_EPOCH, true, true));
        }
        if let (Some(year), Some(ordinal), None) = (year, self.get(Field::DayOfYear), day) {
            self.within(Field::DayOfYear, 1, calendar::new_year(year + 1) - calendar::new_year(year), "day")?;
            return Ok((calendar::new_year(year) + ordinal - 1, true, true));
        }
        if let (Some(year), Some(week), None) = (week_year, self.within(Field::WeekOfYear, 1, 53, "week")?, day) {
            let number = calendar::week_start(calendar::new_year(year)) + 7 * (week - 1) + weekday.unwrap_or(1) - 1;
            return Ok((number, true, weekday.is_some()));
        }
        let given = Day { year: year.unwrap_or(default_year), month: month.unwrap_or(1), day: day.unwrap_or(1) };
        let (is_real, is_complete) = (given.clamped().day == given.day, year.and(month).and(day).is_some());
        if !is_real && !is_complete {
            return Err(format!(
                "{} {} has no day {}",
                calendar::MONTHS[given.month as usize - 1],
                given.year,
                given.day
            ));
        }
        Ok((given.clamped().number(), is_real, is_complete))
    }

    /// Nanoseconds into the day, and whether the text gave an hour.
    fn time(&self) -> Result<(i64, bool), String> {
        const NANOS_PER_DAY: i64 = SECONDS_PER_DAY * 1_000_000_000;
        let millis = self.within(Field::MilliOfDay, 0, SECONDS_PER_DAY * 1000 - 1, "millisecond")?;
        if let Some(nanos) = self
            .within(Field::NanoOfDay, 0, NANOS_PER_DAY - 1, "nanosecond")?
            .or(millis.map(|millis| millis * 1_000_000))
        {
            return Ok((nanos, true));
        }
        let half = self.within(Field::HalfOfDay, 0, 1, "half of the day")?;
        let of_half =
            self.within(Field::ClockHourOfHalf, 0, 12, "hour")?.or(self.within(Field::HourOfHalf, 0, 11, "hour")?);
        // Without `a`, the hour is taken as it is written. NiFi would drop it.
        let of_half = of_half.map(|hour| half.map_or(hour, |half| hour % 12 + 12 * half));
        let clock = self.within(Field::ClockHour, 0, 24, "hour")?.map(|hour| hour % 24);
        let hour = self.within(Field::Hour, 0, 24, "hour")?.or(clock).or(of_half);
        if hour.zip(half).is_some_and(|(hour, half)| hour % 24 / 12 != half) {
            return Err("the hour is not in that half of the day".into());
        }
        let minute = self.within(Field::Minute, 0, 59, "minute")?.unwrap_or(0);
        let seconds =
            (hour.unwrap_or(0) * 60 + minute) * 60 + self.within(Field::Second, 0, 59, "second")?.unwrap_or(0);
        let nanos = seconds * 1_000_000_000 + self.within(Field::Nano, 0, 999_999_999, "nanosecond")?.unwrap_or(0);
        if nanos > NANOS_PER_DAY { Err("the day ends at 24:00".into()) } else { Ok((nanos, hour.is_some())) }
    }

    fn resolve(&self, zone: &Zone, default_year: i64) -> Result<Resolved, String> {
        let ((number, is_real, has_date), (nanos, has_time)) = (self.date(default_year)?, self.time()?);
        for field in [Field::Weekday, Field::DayOfWeek, Field::DayOfYear, Field::Quarter] {
            if let (Some(given), true) = (self.get(field), has_date)
                && given != (Local { number, day: Day::from_number(number), second_of_day: 0, nanos: 0 }).get(field)
            {
                return Err("its weekday, day of the year or quarter does not fit its date".into());
            }
        }
        let local = number * SECONDS_PER_DAY + nanos / 1_000_000_000;
        let (offset, is_shown) = match self.offset {
            Some(offset) => (offset, true),
            None => self.zone.as_ref().unwrap_or(zone).offset_for_local(local),
        };
        let moment = Moment { seconds: local - offset, nanos: (nanos % 1_000_000_000) as u32 };
        Ok(Resolved { moment, is_real: is_real && (is_shown || !has_time), is_complete: has_date && has_time })
    }
}
