//! Durations and sizes as NiFi's users write them.

use std::fmt;
use std::time::Duration;

fn number_and_unit(text: &str) -> Option<(f64, String)> {
    let text = text.trim();
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit() && c != '.')?);
    Some((number.parse().ok()?, unit.trim().to_ascii_lowercase()))
}

/// Reads `30 sec`, `100 millis`, `1.5h` and the like, up to 100 years.
pub fn parse_duration(text: &str) -> Option<Duration> {
    let (number, unit) = number_and_unit(text)?;
    let nanoseconds: f64 = match unit.as_str() {
        "ns" | "nano" | "nanos" | "nanosecond" | "nanoseconds" => 1.0,
        "ms" | "milli" | "millis" | "millisecond" | "milliseconds" => 1e6,
        "s" | "sec" | "secs" | "second" | "seconds" => 1e9,
        "m" | "min" | "mins" | "minute" | "minutes" => 60e9,
        "h" | "hr" | "hrs" | "hour" | "hours" => 3600e9,
        "d" | "day" | "days" => 86_400e9,
        "w" | "wk" | "wks" | "week" | "weeks" => 604_800e9,
        _ => return None,
    };
    let total = (number * nanoseconds).round();
    (total <= 36_525.0 * 86_400e9).then(|| Duration::from_nanos(total as u64))
}

/// A number of bytes. A kilobyte is 1,024 of them, as in NiFi.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct DataSize(pub u64);

const UNITS: [&str; 5] = ["B", "KB", "MB", "GB", "TB"];

impl DataSize {
    /// Reads `0 B`, `1.5 MB`, `2GiB` and the like.
    pub fn parse(text: &str) -> Option<Self> {
        let (number, unit) = number_and_unit(text)?;
        let unit = unit.replace("ib", "b").replace("bytes", "b");
        let power = UNITS.iter().position(|known| known.eq_ignore_ascii_case(&unit))?;
        Some(Self((number * 1024f64.powi(power as i32)) as u64))
    }
}

impl fmt::Display for DataSize {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let power = (self.0.max(1).ilog2() / 10).min(4);
        let number = self.0 as f64 / 1024f64.powi(power as i32);
        write!(f, "{} {}", (number * 10.0).round() / 10.0, UNITS[power as usize])
    }
}
