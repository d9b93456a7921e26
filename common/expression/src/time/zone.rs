//! Time zones, named as Java names them.

use std::fmt::Write;
use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::tz::{AmbiguousOffset, Offset, TimeZone};

use crate::error::excerpt;
use crate::number::all_digits;

#[derive(Clone, Debug)]
pub struct Zone {
    id: String,
    rules: Rules,
}

#[derive(Clone, Debug)]
enum Rules {
    /// Seconds ahead of UTC.
    Fixed(i64),
    Region(TimeZone),
}

/// The zones that have names in words: a region with those rules, then its abbreviations and its names in winter
/// and in summer.
const NAMES: [(&str, [&str; 2], [&str; 2]); 20] = [
    ("UTC", ["UTC", "UTC"], ["Coordinated Universal Time"; 2]),
    ("GMT", ["GMT", "GMT"], ["Greenwich Mean Time"; 2]),
    ("Europe/London", ["GMT", "BST"], ["Greenwich Mean Time", "British Summer Time"]),
    ("Europe/Lisbon", ["WET", "WEST"], ["Western European Standard Time", "Western European Summer Time"]),
    ("Europe/Paris", ["CET", "CEST"], ["Central European Standard Time", "Central European Summer Time"]),
    ("Europe/Bucharest", ["EET", "EEST"], ["Eastern European Standard Time", "Eastern European Summer Time"]),
    ("Europe/Moscow", ["MSK", "MSD"], ["Moscow Standard Time", "Moscow Summer Time"]),
    ("America/Halifax", ["AST", "ADT"], ["Atlantic Standard Time", "Atlantic Daylight Time"]),
    ("America/New_York", ["EST", "EDT"], ["Eastern Standard Time", "Eastern Daylight Time"]),
    ("America/Chicago", ["CST", "CDT"], ["Central Standard Time", "Central Daylight Time"]),
    ("America/Denver", ["MST", "MDT"], ["Mountain Standard Time", "Mountain Daylight Time"]),
    ("America/Los_Angeles", ["PST", "PDT"], ["Pacific Standard Time", "Pacific Daylight Time"]),
    ("America/Juneau", ["AKST", "AKDT"], ["Alaska Standard Time", "Alaska Daylight Time"]),
    ("Pacific/Honolulu", ["HST", "HDT"], ["Hawaii-Aleutian Standard Time", "Hawaii-Aleutian Daylight Time"]),
    ("Asia/Kolkata", ["IST", "IST"], ["India Standard Time"; 2]),
    ("Asia/Shanghai", ["CST", "CDT"], ["China Standard Time", "China Daylight Time"]),
    ("Asia/Tokyo", ["JST", "JDT"], ["Japan Standard Time", "Japan Daylight Time"]),
    ("Asia/Seoul", ["KST", "KDT"], ["Korean Standard Time", "Korean Daylight Time"]),
    ("Australia/Sydney", ["AEST", "AEDT"], ["Australian Eastern Standard Time", "Australian Eastern Daylight Time"]),
    ("Pacific/Auckland", ["NZST", "NZDT"], ["New Zealand Standard Time", "New Zealand Daylight Time"]),
];

impl Zone {
    /// A region such as `Europe/Berlin`, or an offset such as `Z`, `-04:30` or `GMT+3`.
    pub fn named(id: &str) -> Result<Self, String> {
        let unknown =
            || format!("there is no time zone {:?}; write one like Europe/Berlin, UTC or +02:00", excerpt(id));
        let prefix = ["UTC", "GMT", "UT"].into_iter().find(|prefix| id.starts_with(prefix)).unwrap_or("");
        match &id[prefix.len()..] {
            "" if !prefix.is_empty() => Ok(Self { id: id.into(), rules: Rules::Fixed(0) }),
            "Z" if prefix.is_empty() => Ok(Self::fixed("", 0)),
            offset if offset.starts_with(['+', '-']) => {
                Ok(Self::fixed(prefix, read_offset(offset).ok_or_else(unknown)?))
            }
            _ if matches!(id, "EST" | "MST" | "HST") => Err(unknown()),
            _ => {
                let region = TimeZone::get(id).ok().filter(|region| region.iana_name() == Some(id));
                Ok(Self { id: id.into(), rules: Rules::Region(region.ok_or_else(unknown)?) })
            }
        }
    }

    fn fixed(prefix: &str, offset: i64) -> Self {
        let mut id = String::from(if offset == 0 && prefix.is_empty() { "Z" } else { prefix });
        if offset != 0 {
            write_offset(offset, ":", true, true, &mut id);
        }
        Self { id, rules: Rules::Fixed(offset) }
    }

    pub fn utc() -> &'static Self {
        static UTC: LazyLock<Zone> = LazyLock::new(|| Zone { id: "UTC".into(), rules: Rules::Fixed(0) });
        &UTC
    }

    /// The zone in `TZ`, or UTC: a flow then gives the same results on a laptop as on a cluster.
    pub fn local() -> &'static Self {
        static LOCAL: LazyLock<Zone> = LazyLock::new(|| match std::env::var_os("TZ").map(|_| TimeZone::system()) {
            Some(region) => Zone { id: region.iana_name().unwrap_or("local").into(), rules: Rules::Region(region) },
            None => Zone::utc().clone(),
        });
        &LOCAL
    }

    pub fn id(&self) -> &str {
        &self.id
    }

    /// Reads the zone that `text` starts with, and gives its length. With `by_name`, `PST` and the like count too.
    pub(super) fn read(text: &str, by_name: bool) -> Option<(Self, usize)> {
        let is_part = |byte: &u8| byte.is_ascii_alphanumeric() || b"/_+-:".contains(byte);
        let longest = text.bytes().take(40).take_while(is_part).count();
        let mut names =
            NAMES.iter().flat_map(|(region, short, long)| short.iter().chain(long).map(move |name| (*name, *region)));
        let named = names
            .find(|(name, _)| by_name && text.get(..name.len()).is_some_and(|start| start.eq_ignore_ascii_case(name)));
        let named = named.and_then(|(name, region)| Some((Self::named(region).ok()?, name.len())));
        let shortest = named.as_ref().map_or(1, |(_, length)| length + 1);
        (shortest..=longest).rev().find_map(|length| Some((Self::named(&text[..length]).ok()?, length))).or(named)
    }

    /// Seconds ahead of UTC.
    #[inline]
    pub(super) fn offset_at(&self, seconds: i64) -> i64 {
        match &self.rules {
            Rules::Fixed(offset) => *offset,
            Rules::Region(region) => region.to_offset(timestamp(seconds)).seconds().into(),
        }
    }

    /// The offset for a local time, and whether the clocks ever show it. Around a change, the earlier offset counts.
    pub(super) fn offset_for_local(&self, local_seconds: i64) -> (i64, bool) {
        let Rules::Region(region) = &self.rules else { return (self.offset_at(0), true) };
        match region.to_ambiguous_timestamp(Offset::UTC.to_datetime(timestamp(local_seconds))).offset() {
            AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Fold { before: offset, .. } => {
                (offset.seconds().into(), true)
            }
            AmbiguousOffset::Gap { before, .. } => (before.seconds().into(), false),
        }
    }

    /// Appends `CEST`, or in words `Central European Summer Time`.
    pub(super) fn write_name(&self, seconds: i64, in_words: bool, out: &mut String) {
        let info = if let Rules::Region(region) = &self.rules {
            Some(region.to_offset_info(timestamp(seconds)))
        } else {
            None
        };
        let short = info.as_ref().map_or(self.id(), |info| info.abbreviation());
        let offset = self.offset_at(seconds);
        // Abbreviations are shared between continents, so the offset has to be near too.
        let is_near =
            |region: &str| Self::named(region).is_ok_and(|zone| (zone.offset_at(seconds) - offset).abs() <= 3600);
        let mut names =
            NAMES.iter().flat_map(|(region, short, long)| short.iter().zip(long).map(move |pair| (region, pair)));
        match names.find(|(region, (known, _))| in_words && **known == short && is_near(region)) {
            Some((_, (_, long))) => out.push_str(long),
            None if info.is_some() && (in_words || short.starts_with(['+', '-'])) => {
                out.push_str(&Self::fixed("GMT", offset).id)
            }
            None => out.push_str(short),
        }
    }
}

fn timestamp(seconds: i64) -> Timestamp {
    Timestamp::from_second(seconds).unwrap_or(if seconds < 0 { Timestamp::MIN } else { Timestamp::MAX })
}

/// Reads `+h`, `+hh`, `+hhmm`, `+hh:mm`, or one of the last two with seconds.
fn read_offset(text: &str) -> Option<i64> {
    let (sign, digits) = text.split_at(1);
    let parts: Vec<&str> = match digits.len() {
        _ if !digits.is_ascii() => return None,
        1 | 2 => vec![digits],
        4 | 6 => (0..digits.len()).step_by(2).map(|at| &digits[at..at + 2]).collect(),
        5 | 8 => digits.split(':').map(|part| if part.len() == 2 { part } else { "" }).collect(),
        _ => return None,
    };
    let value = |(part, unit): (&str, i64)| {
        Some(part.parse::<i64>().ok().filter(|value| all_digits(part, 10) && *value < 60)? * unit)
    };
    let seconds = parts.into_iter().zip([3600, 60, 1]).map(value).sum::<Option<i64>>()?;
    (seconds <= 18 * 3600).then_some(if sign == "-" { -seconds } else { seconds })
}

/// Appends `+02`, then the minutes if they are not zero or `with_minutes`, then any seconds if `with_seconds`.
pub(super) fn write_offset(offset: i64, separator: &str, with_minutes: bool, with_seconds: bool, out: &mut String) {
    let (hours, minutes, seconds) = (offset.abs() / 3600, offset.abs() / 60 % 60, offset.abs() % 60);
    let _ = write!(out, "{}{hours:02}", if offset < 0 { '-' } else { '+' });
    if with_minutes || minutes != 0 {
        let _ = write!(out, "{separator}{minutes:02}");
    }
    if with_seconds && seconds != 0 {
        let _ = write!(out, "{separator}{seconds:02}");
    }
}
