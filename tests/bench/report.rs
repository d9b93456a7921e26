//! Medians, and ratios beside their targets.

/// One figure, from each run.
pub struct Series {
    label: String,
    unit: &'static str,
    values: Vec<f64>,
}

#[derive(Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Series {
    pub fn new(label: impl Into<String>, unit: &'static str) -> Self {
        Self { label: label.into(), unit, values: Vec::new() }
    }

    pub fn push(&mut self, value: f64) {
        self.values.push(value);
    }

    pub fn median(&self) -> Option<f64> {
        (!self.values.is_empty()).then(|| quantile(&self.values, 0.5))
    }

    /// This median over the other's, if both were measured.
    pub fn over(&self, other: &Self) -> Option<f64> {
        Some(self.median()? / other.median()?)
    }

    pub fn print(&self) {
        let Some(median) = self.median() else { return };
        let digits = if median < 100.0 { 2 } else { 0 };
        let (lowest, highest) = (quantile(&self.values, 0.0), quantile(&self.values, 1.0));
        println!("  {:36} {median:10.digits$} {:4} [{lowest:.digits$}, {highest:.digits$}]", self.label, self.unit);
    }
}

pub fn quantile(values: &[f64], fraction: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let position = fraction * (sorted.len() - 1) as f64;
    let (below, above) = (sorted[position.floor() as usize], sorted[position.ceil() as usize]);
    below + (above - below) * position.fract()
}

pub fn judge(label: &str, value: Option<f64>, targets: &[Target]) {
    let Some(value) = value else { return };
    let verdict = |target: &Target| {
        let (words, bound, met) = match *target {
            Target::AtLeast(bound) => ("at least", bound, value >= bound),
            Target::AtMost(bound) => ("at most", bound, value <= bound),
        };
        format!("{words} {bound}: {}", if met { "met" } else { "MISSED" })
    };
    println!("  {label:36} {value:10.2}      {}", targets.iter().map(verdict).collect::<Vec<_>>().join("; "));
}
