//! Dates, which are exact to the millisecond, and instants, which are exact to the nanosecond.

use super::arguments::Prepared;
use super::{Arguments, Function, Kind, Parameter, Pattern, SUBJECT, function, number, parameter, pattern};
use crate::error::excerpt;
use crate::eval::{Datum, Node, Row};
use crate::number::{all_digits, java_trim};
use crate::time::{self, DatePattern, Moment, Zone};
use crate::tree::Type;

const TIME: Parameter = parameter("subject", Kind::Time);
const INSTANT: Parameter = parameter("subject", Kind::Instant);
const PATTERN: Parameter = pattern::<DatePattern>("pattern");
const ZONE: Parameter = pattern::<Zone>("zone");
const AMOUNT: Parameter = pattern::<Amount>("amount");

pub(super) const FUNCTIONS: &[Function] = &[
    function("toDate", &[number("subject"), PATTERN.optional(), ZONE.optional()], Type::Date, |args| read(args, false))
        .about(
            "The date that the text gives by the pattern, or that a number gives as milliseconds since 1970. Letter \
             case and leading zeros do not matter, and what the pattern leaves out is taken from 1970-01-01 00:00.",
        )
        .example("${day:toDate('yyyy-MM-dd'):toNumber()}", "1773446400000"),
    function("format", &[TIME, PATTERN, ZONE.optional()], Type::Text, |args| {
        let (subject, pattern, zone) = (args.any(), args.pattern(), args.optional(Arguments::pattern));
        Node::text(move |row| format(subject.date(row)?, &pattern, zone.as_ref(), row))
    })
    .about("A date, or milliseconds since 1970, written by the pattern.")
    .example("${millis:format('EEE d MMM, HH:mm', 'Asia/Tokyo')}", "Sat 14 Mar, 18:26"),
    function("plusDuration", &[TIME, AMOUNT, ZONE.optional()], Type::Date, |args| shift_date(args, 1))
        .about(
            "A date later by a whole number of `nanoseconds`, `seconds`, `minutes`, `hours`, `days`, `weeks`, \
             `months` or `years`. Days and longer units follow the zone's calendar.",
        )
        .example("${millis:plusDuration('1 month'):format('yyyy-MM-dd')}", "2026-04-14"),
    function("minusDuration", &[TIME, AMOUNT, ZONE.optional()], Type::Date, |args| shift_date(args, -1))
        .about("A date earlier by that amount.")
        .example("${millis:minusDuration('2 weeks'):format('yyyy-MM-dd')}", "2026-02-28"),
    function("isValidDate", &[SUBJECT, PATTERN, ZONE.optional()], Type::Boolean, |args| {
        let (subject, pattern, zone) =
            (args.text(), args.pattern::<DatePattern>(), args.optional(Arguments::pattern::<Zone>));
        Node::test(move |row| {
            let text = java_trim(subject.get(row)?);
            let is_valid = |zone: Option<&Zone>| {
                pattern.with_any(row, |pattern| Some(pattern.ok()??.is_valid(text, zone.unwrap_or(Zone::utc()))))
            };
            zone.as_ref().map_or_else(|| is_valid(None), |zone| zone.with_any(row, |zone| is_valid(zone.ok()?)))
        })
    })
    .about("Whether the text fits the pattern and names a day, and a time in the zone, that exists.")
    .example("${literal('2026-02-30'):isValidDate('yyyy-MM-dd')}", "false"),
    function(
        "toInstant",
        &[number("subject"), PATTERN.unchecked().optional(), ZONE.unchecked().optional()],
        Type::Instant,
        |args| read(args, true),
    )
    .about(
        "The instant that the text gives by the pattern, which it must fit exactly, or that a number gives as \
         milliseconds since 1970.",
    )
    .example("${millis:toInstant()}", "2026-03-14T09:26:53.589Z"),
    function("formatInstant", &[TIME, PATTERN.unchecked(), ZONE.unchecked()], Type::Text, |args| {
        let (subject, pattern, zone) = (args.any(), args.pattern(), args.pattern());
        Node::text(move |row| format(subject.instant(row)?, &pattern, Some(&zone), row))
    })
    .about("An instant written by the pattern. The subject may also be text in ISO 8601 or RFC 1123.")
    .example("${literal('2026-03-14T09:26:53Z'):formatInstant('HH:mm', '-05:00')}", "04:26"),
    function("plusInstantDuration", &[TIME, AMOUNT], Type::Instant, |args| shift_instant(args, 1))
        .about("An instant later by an amount as in `plusDuration`, in UTC.")
        .example("${millis:plusInstantDuration('3 hours')}", "2026-03-14T12:26:53.589Z"),
    function("minusInstantDuration", &[TIME, AMOUNT], Type::Instant, |args| shift_instant(args, -1))
        .about("An instant earlier by that amount.")
        .example("${millis:minusInstantDuration('1 year')}", "2025-03-14T09:26:53.589Z"),
    function("toMicros", &[INSTANT], Type::Number, |args| since_epoch(args, 1000))
        .about("An instant's microseconds since 1970.")
        .example("${millis:toInstant():toMicros()}", "1773480413589000"),
    function("toNanos", &[INSTANT], Type::Number, |args| since_epoch(args, 1))
        .about("An instant's nanoseconds since 1970.")
        .example("${millis:toInstant():toNanos()}", "1773480413589000000"),
    function("isValidInstant", &[SUBJECT], Type::Boolean, |args| {
        let subject = args.text();
        Node::test(move |row| Some(time::read_standard_instant(java_trim(subject.get(row)?)).is_some()))
    })
    .about("Whether the text is an instant in ISO 8601 with an offset, or in RFC 1123.")
    .example("${day:isValidInstant()}", "false"),
];

impl Pattern for DatePattern {
    fn prepare(text: &str) -> Result<Self, String> {
        Self::compile(text)
            .map_err(|error| format!("the date pattern `{}` is not valid: {}", excerpt(text), error.message))
    }
}

impl Pattern for Zone {
    fn prepare(text: &str) -> Result<Self, String> {
        Self::named(text)
    }
}

#[inline]
fn in_zone<'a, T>(
    zone: Option<&Prepared<'a, Zone>>,
    row: &Row<'_, 'a>,
    apply: impl FnOnce(&Zone) -> Option<T>,
) -> Option<T> {
    match zone {
        Some(zone) => zone.with_optional(row, |zone| apply(zone.unwrap_or(Zone::local()))),
        None => apply(Zone::local()),
    }
}

fn format<'r, 'a>(
    moment: Moment,
    pattern: &Prepared<'a, DatePattern>,
    zone: Option<&Prepared<'a, Zone>>,
    row: &Row<'r, 'a>,
) -> Option<&'r str> {
    pattern.with(row, "the date pattern", |pattern| {
        in_zone(zone, row, |zone| row.write(|out| pattern.format(moment, zone, out)))
    })
}

fn read<'a>(args: &mut Arguments<'a>, is_instant: bool) -> Node<'a> {
    let (subject, pattern, zone) =
        (args.any(), args.optional(Arguments::pattern::<DatePattern>), args.optional(Arguments::pattern));
    let parse = if is_instant { DatePattern::parse_exact } else { DatePattern::parse };
    Node::any(move |row| {
        let moment = match (subject.get(row)?, &pattern) {
            (Datum::Text(text), Some(pattern)) => pattern.with_optional(row, |pattern| {
                let pattern = pattern?;
                in_zone(zone.as_ref(), row, |zone| row.check(parse(pattern, text, zone)))
            })?,
            (other, _) => Moment::from_millis(other.number(row)?.whole()),
        };
        Some(if is_instant { Datum::Instant(moment) } else { Datum::Date(moment.whole_millis()) })
    })
}

#[derive(Clone, Copy)]
enum Amount {
    Nanos(i128),
    Days(i64),
    Months(i64),
}

impl Pattern for Amount {
    fn prepare(text: &str) -> Result<Self, String> {
        let amount = || {
            let (count, unit) = text.trim_ascii().split_once(|character: char| character.is_ascii_whitespace())?;
            let count: i64 = count.parse().ok().filter(|_| all_digits(count, 10))?;
            let seconds = |seconds: i128| Self::Nanos(i128::from(count) * seconds * 1_000_000_000);
            let unit = unit.trim_ascii().to_ascii_lowercase();
            Some(match unit.strip_suffix('s').unwrap_or(&unit) {
                "nanosecond" => Self::Nanos(count.into()),
                "second" => seconds(1),
                "minute" => seconds(60),
                "hour" => seconds(3600),
                "day" => Self::Days(count),
                "week" => Self::Days(count.saturating_mul(7)),
                "month" => Self::Months(count),
                "year" => Self::Months(count.saturating_mul(12)),
                _ => return None,
            })
        };
        let units = "nanoseconds, seconds, minutes, hours, days, weeks, months or years";
        amount().ok_or_else(|| format!("{:?} is not a whole number of {units}, such as '2 weeks'", excerpt(text)))
    }
}

fn shift<'a>(
    moment: Moment,
    amount: &Prepared<'a, Amount>,
    sign: i64,
    zone: &Zone,
    row: &Row<'_, 'a>,
) -> Option<Moment> {
    let shifted = match amount.with(row, "the amount", |amount| Some(*amount))? {
        Amount::Nanos(nanos) => moment.plus_nanos(nanos * i128::from(sign)),
        Amount::Days(days) => moment.plus_calendar(0, days * sign, zone),
        Amount::Months(months) => moment.plus_calendar(months * sign, 0, zone),
    };
    shifted.or_else(|| row.fail("the date would be out of range"))
}

fn shift_date<'a>(args: &mut Arguments<'a>, sign: i64) -> Node<'a> {
    let (subject, amount, zone) = (args.any(), args.pattern(), args.optional(Arguments::pattern));
    Node::any(move |row| {
        let date = subject.date(row)?;
        in_zone(zone.as_ref(), row, |zone| shift(date, &amount, sign, zone, row))
            .map(|date| Datum::Date(date.whole_millis()))
    })
}

fn shift_instant<'a>(args: &mut Arguments<'a>, sign: i64) -> Node<'a> {
    let (subject, amount) = (args.any(), args.pattern());
    Node::any(move |row| shift(subject.instant(row)?, &amount, sign, Zone::utc(), row).map(Datum::Instant))
}

fn since_epoch<'a>(args: &mut Arguments<'a>, unit_nanos: i128) -> Node<'a> {
    let subject = args.any();
    Node::whole(move |row| {
        let count = i64::try_from(subject.instant(row)?.total_nanos() / unit_nanos);
        row.check(count.map_err(|_| "the instant is too far from 1970 to count in 64 bits"))
    })
}
