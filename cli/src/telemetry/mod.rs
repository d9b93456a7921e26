//! Where logs, traces and metrics go.

mod json_log;
mod metrics;
mod otlp;

use std::io::IsTerminal;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use anyhow::Result;
use clap::{Args, ValueEnum};
use flumen_telemetry::trace;
use tracing_subscriber::filter::{FilterExt, Targets, filter_fn};
use tracing_subscriber::prelude::*;
use tracing_subscriber::{EnvFilter, fmt};

pub use metrics::Metrics;
pub use otlp::{Exporter, Traces};

use crate::exit::WrongUsage;

static LOGS_JSON: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Format {
    Text,
    Json,
}

#[derive(Args)]
pub struct Logs {
    /// What to log on standard error, such as `debug` or `warn,flumen_worker=debug`
    #[arg(long, global = true, value_name = "FILTER", default_value = "info,lapin=warn", display_order = 100)]
    log: String,
    /// `json` logs one object on each line
    #[arg(long, global = true, value_name = "FORMAT", default_value = "text", ignore_case = true, display_order = 100)]
    log_format: Format,
}

/// The options of the commands that run until they are stopped.
#[derive(Args)]
pub struct Telemetry {
    #[command(flatten)]
    pub metrics: Metrics,
    #[command(flatten)]
    pub traces: Traces,
}

impl Logs {
    pub fn start(&self, exporter: Option<&Exporter>) -> Result<()> {
        let filter = EnvFilter::try_new(&self.log).map_err(|error| WrongUsage(format!("--log: {error}")))?;
        let is_coloured = std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none();
        let lines = fmt::layer().with_writer(std::io::stderr);
        let lines = match self.log_format {
            Format::Text => lines.with_ansi(is_coloured).with_target(false).boxed(),
            Format::Json => lines.with_ansi(false).event_format(json_log::Line).boxed(),
        };
        let spans = exporter.map(|exporter| {
            exporter.layer().with_filter(Targets::new().with_target(trace::TARGET, tracing::Level::INFO))
        });
        let lines = lines.with_filter(
            filter_fn(|metadata| !metadata.is_span()).with_max_level_hint(tracing::Level::TRACE).and(filter),
        );
        tracing_subscriber::registry().with(spans).with(lines).init();
        LOGS_JSON.store(self.log_format == Format::Json, Relaxed);
        Ok(())
    }
}

/// Writes what is shown whatever `--log` says, as lines of the log if those are JSON.
pub fn tell(level: tracing::Level, text: &str) {
    if !LOGS_JSON.load(Relaxed) {
        eprint!("{}", crate::output::printable_lines(text));
    } else if !text.is_empty() {
        let mut line = json_log::head(level, "flumen");
        line["message"] = text.trim_end().into();
        eprintln!("{line}");
    }
}
