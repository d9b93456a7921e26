//! Prometheus's text format.

use std::collections::BTreeMap;
use std::fmt::{self, Display, Write};

#[derive(Clone, Copy)]
pub enum Kind {
    Counter,
    Gauge,
    Histogram,
}

/// One answer to a scrape. Samples may be added in any order, and come out grouped by their metric.
#[derive(Default)]
pub struct Exposition(BTreeMap<&'static str, String>);

pub struct Metric<'a> {
    name: &'static str,
    text: &'a mut String,
}

impl Exposition {
    /// `name` is without the prefix `flumen_`.
    pub fn metric(&mut self, name: &'static str, kind: Kind, help: &'static str) -> Metric<'_> {
        let kind = match kind {
            Kind::Counter => "counter",
            Kind::Gauge => "gauge",
            Kind::Histogram => "histogram",
        };
        let head = || format!("# HELP flumen_{name} {help}\n# TYPE flumen_{name} {kind}\n");
        Metric { name, text: self.0.entry(name).or_insert_with(head) }
    }
}

impl Metric<'_> {
    pub fn sample(&mut self, labels: &[(&str, &str)], value: impl Display) {
        self.part("", labels, value);
    }

    /// A sample whose name has a suffix, such as a histogram's `_sum`.
    pub fn part(&mut self, suffix: &str, labels: &[(&str, &str)], value: impl Display) {
        let escaped = |text: &str| text.replace('\\', r"\\").replace('"', r#"\""#).replace('\n', r"\n");
        let labels: Vec<_> = labels.iter().map(|(name, text)| format!("{name}=\"{}\"", escaped(text))).collect();
        let _ = writeln!(self.text, "flumen_{}{suffix}{{{}}} {value}", self.name, labels.join(","));
    }
}

impl Display for Exposition {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.values().try_for_each(|text| f.write_str(text))
    }
}
