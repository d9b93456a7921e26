//! LogMessage.

use flumen_expression::{Scope, Template};
use flumen_model::Batch;
use flumen_processor::*;

use crate::log_level::{Level, push_escaped};

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "LogMessage",
    summary: "Writes a line to the worker's log for each FlowFile.",
    details: "Control characters, line breaks too, are written as escapes. A sensitive parameter cannot be logged.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[],
    build: |setup| {
        let settings: Settings = setup.properties()?;
        for (name, text) in [("Log Prefix", &settings.prefix), ("Log Message", &settings.message)] {
            if text.as_ref().is_some_and(Template::is_sensitive) {
                setup.invalid::<()>(name, "would write a sensitive parameter to the log");
            }
        }
        Some(Processor::transform(settings))
    },
};

relationships! {
    SUCCESS = "success": "All FlowFiles.";
}

properties! {
    struct Settings {
        /// `trace`, `debug`, `info`, `warn` or `error`.
        "Log Level" level: Computed<Level> = "info",
        /// Goes before the message.
        "Log Prefix" prefix: Option<Template>,
        /// What to write.
        "Log Message" message: Option<Template>,
    }
}

impl Transform for Settings {
    fn transform(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let scope = Scope::new(input);
        let mut level = self.level.bind(&scope);
        let mut parts: Vec<_> = self.prefix.iter().chain(&self.message).map(|part| part.bind(&scope)).collect();
        let mut message = String::new();
        out.each(|flowfile, _| {
            let level = level.get(flowfile.row)?;
            if level.is_enabled() {
                message.clear();
                for part in &mut parts {
                    push_escaped(part.text(flowfile.row)?, &mut message);
                }
                level.log(&message, cx);
            }
            Ok(SUCCESS)
        })
    }
}
