//! The engine's own settings of a processor or connection.

use std::collections::BTreeMap;
use std::time::Duration;

use flumen_processor::{DataSize, parse_duration};
use jiff::tz::TimeZone;

use crate::diagnostic::{Reporter, quoted};
use crate::parameters::Scope;
use crate::schedule::{Cron, Missed, Overlap, Times};
use crate::shape::Fields;
use crate::yaml::Yaml;
use crate::{BackPressure, Prioritizer, RunState, Schedule, limits};

pub(crate) const STATES: [(&str, RunState); 3] =
    [("running", RunState::Running), ("stopped", RunState::Stopped), ("disabled", RunState::Disabled)];
pub(crate) const PRIORITIZERS: [(&str, Prioritizer); 4] = [
    ("fifo", Prioritizer::Fifo),
    ("oldest_first", Prioritizer::OldestFirst),
    ("newest_first", Prioritizer::NewestFirst),
    ("priority_attribute", Prioritizer::PriorityAttribute),
];
pub(crate) const OVERLAPS: [(&str, Overlap); 2] = [("skip", Overlap::Skip), ("queue", Overlap::Queue)];
pub(crate) const MISSES: [(&str, Missed); 2] = [("run_once", Missed::RunOnce), ("skip", Missed::Skip)];
pub(crate) const SCHEDULE_KEYS: [&str; 5] = ["every", "cron", "zone", "overlap", "missed"];
pub(crate) const BACK_PRESSURE_KEYS: [&str; 2] = ["count", "size"];

/// Each method gives `None` for a setting that is left out, or that it has reported.
pub(crate) struct Settings<'a> {
    pub fields: Fields<'a>,
    pub scope: &'a Scope,
    pub reporter: Reporter<'a>,
}

impl<'a> Settings<'a> {
    /// The settings in the map under `key`.
    pub fn nested(&self, key: &str, keys: &[&'static str]) -> Option<Settings<'a>> {
        let fields = self.reporter.fields(self.fields.get(key)?, &format!("`{key}`"), keys);
        Some(Settings { fields, ..*self })
    }

    fn read<T>(&self, key: &str, read: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        self.scope.read(self.fields.get(key)?, key, self.reporter, read)
    }

    fn read_as<T>(&self, key: &str, expected: &str, read: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        self.read(key, |text| read(text).ok_or_else(|| format!("is not {expected}")))
    }

    pub fn text(&self, key: &str) -> Option<String> {
        self.read_as(key, "a name", |text| (!text.is_empty()).then(|| text.to_owned()))
    }

    pub fn flag(&self, key: &str) -> Option<bool> {
        self.read_as(key, "`true` or `false`", |text| text.to_ascii_lowercase().parse().ok())
    }

    pub fn number<T: std::str::FromStr>(&self, key: &str) -> Option<T> {
        self.read_as(key, "a whole number, 0 or more", |text| text.parse().ok())
    }

    pub fn duration(&self, key: &str) -> Option<Duration> {
        self.read_as(key, "a duration such as `30 sec`", parse_duration)
    }

    pub fn choice<T: Copy>(&self, key: &str, choices: &[(&'static str, T)]) -> Option<T> {
        self.read(key, |text| {
            let names = || choices.iter().map(|(name, _)| *name);
            let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
            found.map(|(_, choice)| *choice).ok_or_else(|| {
                format!("is not one of {}{}", quoted(names()), self.reporter.suggest(text, names()).unwrap_or_default())
            })
        })
    }

    pub fn concurrency(&self) -> Option<usize> {
        let expected = format!("a whole number from 1 to {}", limits::CONCURRENCY);
        self.read_as("concurrency", &expected, |text| {
            text.parse().ok().filter(|n| (1..=limits::CONCURRENCY).contains(n))
        })
    }

    pub fn placement(&self) -> BTreeMap<String, String> {
        let label = |value: &Yaml| self.scope.read(value, "placement", self.reporter, |text| Ok(text.to_owned()));
        let entries = self.reporter.entries(self.fields.get("placement"), "`placement`");
        entries.iter().filter_map(|entry| Some((entry.key.to_string(), label(&entry.value)?))).collect()
    }

    pub fn schedule(&self) -> Option<Schedule> {
        let (at, settings) = (self.fields.entry("schedule")?.at, self.nested("schedule", &SCHEDULE_KEYS)?);
        let zone = settings.read_as("zone", "a time zone such as `Europe/Berlin`", |name| TimeZone::get(name).ok());
        let overlap = settings.choice("overlap", &OVERLAPS).unwrap_or(Overlap::Skip);
        let missed = settings.choice("missed", &MISSES).unwrap_or(Missed::RunOnce);
        let times = match ["every", "cron", "zone"].map(|key| settings.fields.get(key).is_some()) {
            [true, false, false] => Times::Every(settings.duration("every")?),
            [false, true, _] => Times::Cron(Box::new(settings.read("cron", |text| {
                let cron = Cron::parse(text, zone.unwrap_or(TimeZone::UTC));
                let cron = cron.map_err(|error| format!("is not a cron expression: {error}"))?;
                cron.after(0).map(|_| cron).ok_or_else(|| "names no time that exists".to_owned())
            })?)),
            [true, false, true] => return self.reporter.refuse(at, "`zone` goes with `cron`, not with `every`"),
            _ => return self.reporter.refuse(at, "`schedule` needs either `every` or `cron`"),
        };
        Some(Schedule { times, overlap, missed })
    }

    /// As in NiFi, 0 is no limit.
    pub fn back_pressure(&self) -> BackPressure {
        let default = BackPressure::default();
        let Some(settings) = self.nested("back_pressure", &BACK_PRESSURE_KEYS) else { return default };
        let limit = |given: u64| if given == 0 { u64::MAX } else { given };
        let size = |text: &str| if text == "0" { Some(0) } else { DataSize::parse(text).map(|size| size.0) };
        BackPressure {
            count: settings.number("count").map_or(default.count, limit),
            bytes: settings.read_as("size", "a size such as `1 GB`", size).map_or(default.bytes, limit),
        }
    }
}
