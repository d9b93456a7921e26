//! The Gregorian calendar, over the whole range of a 64-bit count of milliseconds. Days are numbered from 1970.

pub(super) const SECONDS_PER_DAY: i64 = 86_400;
pub(super) const MONTHS: [&str; 12] = [
    "January",
    "February",
    "March",
    "April",
    "May",
    "June",
    "July",
    "August",
    "September",
    "October",
    "November",
    "December",
];
pub(super) const WEEKDAYS: [&str; 7] = ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];

/// The calendar repeats after 400 years, which lets a library with a narrower range do the work.
const DAYS_PER_CYCLE: i64 = 146_097;
const FIRST_GREGORIAN_DAY: i64 = -141_427;
const EPOCH: jiff::civil::Date = jiff::civil::date(1970, 1, 1);

#[derive(Clone, Copy)]
pub(super) struct Day {
    pub year: i64,
    pub month: i64,
    pub day: i64,
}

/// From 1 for Monday to 7 for Sunday.
pub(super) fn weekday(number: i64) -> i64 {
    (number + 3).rem_euclid(7) + 1
}

/// From 1 for Sunday to 7 for Saturday: weeks are those of the United States, as in NiFi.
pub(super) fn day_of_week(number: i64) -> i64 {
    weekday(number) % 7 + 1
}

/// The Sunday that starts the week in which a day is.
pub(super) fn week_start(number: i64) -> i64 {
    number + 1 - day_of_week(number)
}

pub(super) fn new_year(year: i64) -> i64 {
    Day { year, month: 1, day: 1 }.number()
}

/// The year that a day's week ends in, and the number of the week in it.
pub(super) fn week(number: i64) -> (i64, i64) {
    let year = Day::from_number(week_start(number) + 6).year;
    (year, (number - week_start(new_year(year))) / 7 + 1)
}

impl Day {
    #[inline]
    pub fn from_number(number: i64) -> Self {
        let within = jiff::Timestamp::from_second(number.rem_euclid(DAYS_PER_CYCLE) * SECONDS_PER_DAY);
        let date = jiff::tz::Offset::UTC.to_datetime(within.expect("400 years are in range"));
        let year = i64::from(date.year()) + 400 * number.div_euclid(DAYS_PER_CYCLE);
        Self { year, month: date.month().into(), day: date.day().into() }
    }

    /// The date that people used: Julian until the reform of 1582.
    pub fn historical(number: i64) -> Self {
        if number >= FIRST_GREGORIAN_DAY {
            return Self::from_number(number);
        }
        // From 1901 to 2099 both calendars have the same four-year cycle, thirteen days apart.
        let day = Self::from_number((number - 13).rem_euclid(1461));
        Self { year: day.year + 4 * (number - 13).div_euclid(1461), ..day }
    }

    fn first_of_month(self) -> jiff::civil::Date {
        jiff::civil::date(self.year.rem_euclid(400) as i16, self.month as i8, 1)
    }

    pub fn number(self) -> i64 {
        let within = self.first_of_month().duration_since(EPOCH).as_secs() / SECONDS_PER_DAY;
        within + self.year.div_euclid(400) * DAYS_PER_CYCLE + self.day - 1
    }

    pub fn year_of_era(self) -> i64 {
        if self.year > 0 { self.year } else { 1 - self.year }
    }

    /// The month's last day, if this one is past it.
    pub fn clamped(self) -> Self {
        Self { day: self.day.min(self.first_of_month().days_in_month().into()), ..self }
    }

    pub fn plus_months(self, months: i64) -> Self {
        let months = self.year * 12 + self.month - 1 + months;
        Self { year: months.div_euclid(12), month: months.rem_euclid(12) + 1, day: self.day }.clamped()
    }
}
