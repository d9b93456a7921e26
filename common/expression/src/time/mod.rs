//! Moments in time, and Java's patterns for printing and reading them.

mod calendar;
mod format;
mod parse;
mod pattern;
mod zone;

use std::fmt::Write;
use std::sync::LazyLock;

use calendar::{Day, SECONDS_PER_DAY};
pub use pattern::DatePattern;
pub use zone::Zone;

use crate::error::excerpt;
use crate::number::{all_digits, java_trim};

/// A point on the timeline.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Moment {
    /// Since 1970.
    pub seconds: i64,
    pub nanos: u32,
}

impl Moment {
    pub fn from_millis(millis: i64) -> Self {
        Self { seconds: millis.div_euclid(1000), nanos: millis.rem_euclid(1000) as u32 * 1_000_000 }
    }

    /// Milliseconds since 1970.
    pub fn millis(self) -> i64 {
        self.seconds.wrapping_mul(1000).wrapping_add((self.nanos / 1_000_000).into())
    }

    pub(crate) fn total_nanos(self) -> i128 {
        i128::from(self.seconds) * 1_000_000_000 + i128::from(self.nanos)
    }

    /// A date is less exact than an instant.
    pub(crate) fn whole_millis(self) -> Self {
        Self { nanos: self.nanos - self.nanos % 1_000_000, ..self }
    }

    /// `None` beyond the milliseconds that 64 bits can count.
    pub(crate) fn plus_nanos(self, nanos: i128) -> Option<Self> {
        let total = self.total_nanos() + nanos;
        i64::try_from(total / 1_000_000).ok()?;
        Some(Self { seconds: total.div_euclid(1_000_000_000) as i64, nanos: total.rem_euclid(1_000_000_000) as u32 })
    }

    /// Moves along the calendar of `zone`, keeping the time of day. A day past the end of a month becomes its last.
    pub(crate) fn plus_calendar(self, months: i64, days: i64, zone: &Zone) -> Option<Self> {
        let (months, days) = (i64::from(i32::try_from(months).ok()?), i64::from(i32::try_from(days).ok()?));
        let offset = zone.offset_at(self.seconds);
        let local = self.seconds + offset;
        let day = Day::from_number(local.div_euclid(SECONDS_PER_DAY)).plus_months(months).number() + days;
        let local = day * SECONDS_PER_DAY + local.rem_euclid(SECONDS_PER_DAY);
        // In an hour that occurs twice, the offset stays what it was.
        let offset = if zone.offset_at(local - offset) == offset { offset } else { zone.offset_for_local(local).0 };
        Self { seconds: local - offset, ..self }.plus_nanos(0)
    }
}

fn fixed(pattern: &str) -> DatePattern {
    DatePattern::compile(pattern).expect("the pattern is valid")
}

/// Appends a date as Java's `Date` prints itself, which is in the Julian calendar before October 1582.
pub(crate) fn write_date(moment: Moment, out: &mut String) {
    static CLOCK: LazyLock<DatePattern> = LazyLock::new(|| fixed("HH:mm:ss zzz"));
    let zone = Zone::local();
    let number = (moment.seconds + zone.offset_at(moment.seconds)).div_euclid(SECONDS_PER_DAY);
    let day = Day::historical(number);
    let (weekday, month) =
        (calendar::WEEKDAYS[calendar::weekday(number) as usize - 1], calendar::MONTHS[day.month as usize - 1]);
    let _ = write!(out, "{} {} {:02} ", &weekday[..3], &month[..3], day.day);
    CLOCK.format(moment, zone, out);
    let _ = write!(out, " {}", day.year_of_era());
}

/// Appends an instant in ISO 8601, with as many groups of three digits after the seconds as it needs.
pub(crate) fn write_instant(moment: Moment, out: &mut String) {
    static SECONDS: LazyLock<DatePattern> = LazyLock::new(|| fixed("uuuu-MM-dd'T'HH:mm:ss"));
    SECONDS.format(moment, Zone::utc(), out);
    let _ = match moment.nanos {
        0 => write!(out, "Z"),
        nanos if nanos % 1_000_000 == 0 => write!(out, ".{:03}Z", nanos / 1_000_000),
        nanos if nanos % 1000 == 0 => write!(out, ".{:06}Z", nanos / 1000),
        nanos => write!(out, ".{nanos:09}Z"),
    };
}

fn read_millis(text: &str) -> Option<Moment> {
    all_digits(text, 10).then(|| text.parse().ok().map(Moment::from_millis))?
}

/// Reads text where a date is needed and no pattern is given.
pub(crate) fn read_date(text: &str) -> Result<Moment, String> {
    static FORMS: LazyLock<[DatePattern; 2]> =
        LazyLock::new(|| ["yyyy/MM/dd HH:mm:ss[.SSS]", "EEE MMM dd HH:mm:ss zzz yyyy"].map(fixed));
    let text = java_trim(text);
    let found = read_millis(text).or_else(|| FORMS.iter().find_map(|form| form.parse_exact(text, Zone::local()).ok()));
    found.ok_or_else(|| format!("{:?} is not a date; read it with toDate and a pattern first", excerpt(text)))
}

/// Reads text where an instant is needed and no pattern is given.
pub(crate) fn read_instant(text: &str) -> Result<Moment, String> {
    let text = java_trim(text);
    let found = read_millis(text).or_else(|| read_standard_instant(text));
    found.ok_or_else(|| format!("{:?} is not an instant; read it with toInstant and a pattern first", excerpt(text)))
}

/// Reads ISO 8601 with an offset, or the date format of mail and HTTP.
pub(crate) fn read_standard_instant(text: &str) -> Option<Moment> {
    static FORMS: LazyLock<[DatePattern; 3]> = LazyLock::new(|| {
        ["uuuu-MM-dd'T'HH:mm[:ss[.S]]XXX", "[EEE, ]d MMM uuuu HH:mm[:ss] 'GMT'", "[EEE, ]d MMM uuuu HH:mm[:ss] xx"]
            .map(fixed)
    });
    let [iso, mail @ ..] = &*FORMS;
    match iso.parse_standard(text) {
        // The ISO form has no day that is past the end of its month.
        Some((moment, is_real)) => is_real.then_some(moment),
        None => mail.iter().find_map(|form| form.parse_standard(text)).map(|(moment, _)| moment),
    }
}
