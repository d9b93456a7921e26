//! When a processor fires.

use std::time::Duration;

use croner::parser::{CronParser, FixedTimeRule};
use jiff::Timestamp;
use jiff::tz::TimeZone;

/// A time counts as missed once it lies this far back, which leaves room for a failover.
const GRACE_MS: i64 = 60_000;

#[derive(Clone, Debug)]
pub struct Schedule {
    pub times: Times,
    pub overlap: Overlap,
    pub missed: Missed,
}

#[derive(Clone, Debug)]
pub enum Times {
    /// At once, and then this long after each firing began.
    Every(Duration),
    Cron(Box<Cron>),
}

/// What becomes of times that come while a firing is still under way.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Overlap {
    Skip,
    /// They make one firing, as soon as that one ends.
    Queue,
}

/// What becomes of times that passed while the processor could not run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Missed {
    Skip,
    /// They make one firing, as soon as it can.
    RunOnce,
}

#[derive(Clone, Debug)]
pub struct Cron {
    pattern: croner::Cron,
    zone: TimeZone,
}

impl Cron {
    /// Five fields are a crontab's, with Sunday as 0 or 7. Six or seven are Quartz's, with Sunday as 1.
    pub fn parse(text: &str, zone: TimeZone) -> Result<Self, String> {
        let is_quartz = text.split_whitespace().count() > 5;
        let parser = CronParser::builder().alternative_weekdays(is_quartz).sloppy_ranges(true);
        let pattern = parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(text);
        Ok(Self { pattern: pattern.map_err(|error| error.to_string())?, zone })
    }

    /// The first time after `time_ms`.
    pub fn after(&self, time_ms: i64) -> Option<i64> {
        let start = Timestamp::from_second(time_ms.div_euclid(1000)).ok()?.to_zoned_datetime(self.zone.clone());
        Some(self.pattern.find_next_occurrence(&start, false).ok()?.timestamp().as_millisecond())
    }

    pub(crate) fn describe(&self) -> String {
        format!("{} {:?}", self.pattern.as_str(), self.zone.iana_name())
    }
}

impl Schedule {
    pub fn every(interval: Duration) -> Self {
        Self { times: Times::Every(interval), overlap: Overlap::Skip, missed: Missed::RunOnce }
    }

    /// When to fire next, or `None` for never. A time that is not after `now_ms` means now, and `now_ms` then becomes
    /// the time of the last firing. Ask only between firings.
    ///
    /// A cron schedule that has never fired names its first time after `now_ms`, so fire then without asking again.
    pub fn next_fire(&self, last_fired_ms: Option<i64>, now_ms: i64, last_ended_ms: Option<i64>) -> Option<i64> {
        let Some(fired_ms) = last_fired_ms else {
            return match &self.times {
                Times::Every(_) => Some(now_ms),
                Times::Cron(cron) => cron.after(now_ms),
            };
        };
        let ended_ms = last_ended_ms.unwrap_or(fired_ms).max(fired_ms);
        let mut since_ms = if self.overlap == Overlap::Skip { ended_ms } else { fired_ms };
        if self.missed == Missed::Skip && ended_ms < now_ms - GRACE_MS {
            since_ms = now_ms - GRACE_MS;
        }
        match &self.times {
            Times::Cron(cron) => cron.after(since_ms),
            Times::Every(interval) => match interval.as_millis() as i64 {
                0 => Some(now_ms),
                // A clock that was set back must not hold the processor up.
                step if fired_ms > now_ms + step => Some(now_ms),
                step => Some(fired_ms + ((since_ms - fired_ms) / step + 1) * step),
            },
        }
    }
}
