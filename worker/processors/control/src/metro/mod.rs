//! Metro lines, which move FlowFiles without a drawn connection.

pub mod exit;
pub mod get;
pub mod merge;
pub mod put;

use std::fmt::Write;
use std::sync::Arc;
use std::time::Duration;

use flumen_model::{Batch, FlowFile};
use flumen_processor::{Context, Error, Parked, Properties, ServiceApi, ServiceDescriptor, Verdicts};

use crate::patience;

pub static SERVICE: ServiceDescriptor = ServiceDescriptor {
    name: "MetroLineController",
    summary: "Names a metro line, which moves FlowFiles between processors and groups without a connection.",
    details: "\
PutMetro parks FlowFiles on the line, durably. GetMetro and MergeMetro take single ones by their correlation \
attributes, and ExitMetro takes all, so a line with an ExitMetro is of no use to the other two. The service's path is \
the line's identity.",
    properties: <()>::specs,
    dynamic: None,
    build: |setup| Some(Arc::new(Line { path: setup.environment.path.to_owned() })),
};

pub struct Line {
    path: String,
}

impl ServiceApi for Line {
    const NAME: &'static str = "metro line";
}

/// The attributes whose values, in order, make a FlowFile's key on a line.
struct Correlation(Vec<String>);

impl Correlation {
    fn new(names: &str) -> Self {
        Self(names.split(',').map(str::trim).filter(|name| !name.is_empty()).map(str::to_owned).collect())
    }

    fn key(&self, flowfile: FlowFile<'_>) -> Result<String, Error> {
        let mut key = String::new();
        for name in &self.0 {
            let missing = || Error::failed(format!("the correlation attribute `{name}` is missing"));
            let value = flowfile.attribute(name).ok_or_else(missing)?;
            // The length keeps `a`, `bc` apart from `ab`, `c`.
            let _ = write!(key, "{}:{value}", value.len());
        }
        Ok(key)
    }
}

/// What GetMetro and MergeMetro share.
struct Taker {
    line: String,
    correlation: Correlation,
    timeout: Duration,
}

impl Taker {
    const ROWS_PER_CALL: usize = 64;

    /// Gives `meet` each trigger with its parked FlowFile. The other triggers wait, or fail once their time is up.
    async fn take(
        &self,
        input: &Batch,
        out: &mut Verdicts,
        cx: &Context,
        meet: impl Fn(FlowFile<'_>, Parked, &mut Verdicts),
    ) -> Result<(), Error> {
        let mut unmatched = Vec::new();
        for trigger in input.iter() {
            match self.correlation.key(trigger) {
                Ok(key) => match cx.lines.take(&self.line, &key).await? {
                    Some(parked) => meet(trigger, parked, out),
                    None => unmatched.push(trigger.row),
                },
                Err(error) => out.error(trigger.row, &error),
            }
        }
        for (&row, waited) in unmatched.iter().zip(patience::waited(input, &unmatched, self.timeout, cx).await?) {
            if waited < self.timeout {
                out.defer(row, patience::pause(waited));
            } else {
                out.fail(
                    row,
                    format!("no matching FlowFile was on the line `{}` within {:?}", self.line, self.timeout),
                );
            }
        }
        Ok(())
    }
}
