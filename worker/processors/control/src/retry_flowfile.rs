//! RetryFlowFile: counts a FlowFile's laps round a retry loop.

use flumen_expression::{Bound, Scope, Template};
use flumen_model::Batch;
use flumen_processor::{
    Computed, Context, Descriptor, Error, Input, Processor, Properties, Setup, Transform, Verdicts, choices,
    properties, relationships,
};

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "RetryFlowFile",
    summary: "Counts how often a FlowFile has been retried, and takes it out of the loop at a limit.",
    details: "\
The count is an attribute, so it is right on any number of workers. To retry one processor with a growing delay, its \
`retry` setting needs no loop.

Differences from NiFi:

- `failure` is not terminated by default, since that would drop a FlowFile that another RetryFlowFile has counted.
- The `.uuid` attribute holds the processor's path.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: Some("An attribute to set on FlowFiles for `retries_exceeded`, unless its value comes out blank."),
    relationships: RELATIONSHIPS,
    writes: &[
        ("flowfile.retries", "The count, under the name in `Retry Attribute`. Removed when the limit is passed."),
        ("flowfile.retries.uuid", "The processor that counted. Removed with the count."),
    ],
    build,
};

relationships! {
    RETRY = "retry": "FlowFiles that may be tried again.";
    EXCEEDED = "retries_exceeded": "FlowFiles that have used up their retries.";
    FAILURE = "failure": "FlowFiles whose count or limit cannot be used.";
}

choices! {
    enum Reuse {
        /// Routes the FlowFile to `failure`.
        Fail = "fail" | "Fail on Reuse",
        /// Counts from one, and logs a warning.
        Warn = "warn" | "Warn on Reuse",
        /// Counts from one.
        Reset = "reset" | "Reset Reuse",
    }
}

properties! {
    struct Settings {
        /// The attribute that holds the count.
        "Retry Attribute" attribute: String = "flowfile.retries",
        /// How often a FlowFile may go to `retry`.
        "Maximum Retries" maximum: Computed<u64> = "3",
        /// Whether FlowFiles for `retry` wait out the processor's penalty.
        "Penalize Retries" penalizes: bool = "true",
        /// Whether a count that is not a whole number is a failure. Otherwise counting starts again.
        "Fail on Nonnumerical Overwrite" fails_on_text: bool = "false",
        /// What to do with a count that another RetryFlowFile left.
        "Reuse Mode" reuse: Reuse = "fail",
    }
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let (settings, on_exceeded) = (setup.properties::<Settings>(), setup.dynamic());
    let settings = settings?;
    let owner_attribute = format!("{}.uuid", settings.attribute);
    Some(Processor::transform(RetryFlowFile { settings, owner_attribute, on_exceeded: on_exceeded? }))
}

struct RetryFlowFile {
    settings: Settings,
    owner_attribute: String,
    on_exceeded: Vec<(String, Template)>,
}

impl RetryFlowFile {
    /// The number of the retry that would come next.
    fn next_count(&self, count: Option<&str>, owner: Option<&str>, cx: &Context) -> Result<i64, Error> {
        let Settings { attribute, fails_on_text, reuse, .. } = &self.settings;
        let count = match count.map(|text| text.trim().parse::<i64>()) {
            Some(Err(_)) if *fails_on_text => {
                return Err(Error::failed(format!("`{attribute}` is not a whole number")));
            }
            count => count.and_then(Result::ok).unwrap_or(0),
        };
        let Some(other) = owner.filter(|owner| !owner.trim().is_empty() && *owner != cx.component) else {
            return Ok(count.saturating_add(1));
        };
        let reason =
            format!("`{attribute}` was counted by `{other}`; give each RetryFlowFile its own `Retry Attribute`");
        match reuse {
            Reuse::Fail => return Err(Error::Failed(reason)),
            Reuse::Warn => tracing::warn!(component = cx.component, "{reason}"),
            Reuse::Reset => {}
        }
        Ok(1)
    }
}

impl Transform for RetryFlowFile {
    fn transform(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let scope = Scope::new(input);
        let mut maximum = self.settings.maximum.bind(&scope);
        let mut on_exceeded: Vec<(&str, Bound<'_>)> =
            self.on_exceeded.iter().map(|(name, value)| (name.as_str(), value.bind(&scope))).collect();
        let (counts, owners) = (input.values(&self.settings.attribute), input.values(&self.owner_attribute));
        let (mut retried, mut exceeded) = (Vec::new(), Vec::new());
        out.each(|flowfile, out| {
            let row = flowfile.row;
            let count = self.next_count(counts.get(row), owners.get(row), cx)?;
            if i128::from(count) <= i128::from(*maximum.get(row)?) {
                out.set(row, &self.settings.attribute, itoa::Buffer::new().format(count));
                retried.push(row);
                return Ok(RETRY);
            }
            for (name, value) in &mut on_exceeded {
                match value.text(row)? {
                    blank if blank.trim().is_empty() => {}
                    value => out.set(row, name, value),
                }
            }
            exceeded.push(row as u32);
            Ok(EXCEEDED)
        })?;
        if self.settings.penalizes {
            retried.into_iter().for_each(|row| out.penalize(row, RETRY));
        }
        out.label(RETRY, self.owner_attribute.as_str(), &cx.component);
        if !exceeded.is_empty() {
            out.remove(self.settings.attribute.as_str(), Some(exceeded.clone()));
            out.remove(self.owner_attribute.as_str(), Some(exceeded));
        }
        Ok(())
    }
}
