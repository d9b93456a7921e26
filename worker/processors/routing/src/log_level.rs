//! Writes to the worker's log at a level that the flow chooses.

use flumen_processor::{Context, FromText};
use tracing::Level as Severity;

flumen_processor::choices! {
    pub enum Level {
        Trace = "trace",
        Debug = "debug",
        Info = "info",
        Warn = "warn",
        Error = "error",
    }
}

impl FromText for Level {
    fn from_text(text: &str) -> Result<Self, String> {
        let levels = [Self::Trace, Self::Debug, Self::Info, Self::Warn, Self::Error];
        let level = levels.into_iter().find(|level| level.value().eq_ignore_ascii_case(text.trim()));
        level.ok_or_else(|| format!("`{text}` is not one of `trace`, `debug`, `info`, `warn`, `error`"))
    }
}

/// Calls one of tracing's macros, which need their level as a constant.
macro_rules! at_level {
    ($level:expr, $macro:ident $($arguments:tt)*) => {
        match $level {
            Level::Trace => tracing::$macro!(target: "flumen::log", Severity::TRACE $($arguments)*),
            Level::Debug => tracing::$macro!(target: "flumen::log", Severity::DEBUG $($arguments)*),
            Level::Info => tracing::$macro!(target: "flumen::log", Severity::INFO $($arguments)*),
            Level::Warn => tracing::$macro!(target: "flumen::log", Severity::WARN $($arguments)*),
            Level::Error => tracing::$macro!(target: "flumen::log", Severity::ERROR $($arguments)*),
        }
    };
}

impl Level {
    pub fn is_enabled(self) -> bool {
        at_level!(self, enabled)
    }

    pub fn log(self, message: &str, cx: &Context) {
        at_level!(self, event, flow = cx.flow, component = cx.component, "{message}");
    }
}

/// Appends text with its control characters escaped, so that it cannot pass for another entry or steer a terminal.
pub fn push_escaped(text: &str, message: &mut String) {
    for character in text.chars() {
        if character.is_control() { message.extend(character.escape_default()) } else { message.push(character) }
    }
}
