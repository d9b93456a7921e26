//! The `flumen` command.

mod allocator;
mod client;
mod commands;
mod event_report;
mod exit;
mod flow_file;
mod lines;
mod output;
mod progress;
mod report;
mod retention;
mod serving;
mod telemetry;

use clap::builder::FalseyValueParser;
use clap::{Arg, ArgAction, CommandFactory, FromArgMatches, Parser};

use crate::commands::Command;
use crate::exit::{Exit, Outcome};
use crate::output::Output;

/// A dataflow engine with NiFi's model.
#[derive(Parser)]
#[command(name = "flumen", version)]
#[command(
    after_help = "Exit status: 0 done, 1 failed, 2 wrong usage or an invalid flow, 3 FlowFiles are left waiting."
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Print JSON alone on standard output
    #[arg(long, global = true, display_order = 100)]
    json: bool,
    #[command(flatten)]
    logs: telemetry::Logs,
}

/// Gives every option its `FLUMEN_` variable. Help never shows their values, which may be secret.
fn with_variables(command: clap::Command) -> clap::Command {
    let add_variable = |option: Arg| {
        let Some(long) = option.get_long() else { return option };
        let variable: &str = format!("FLUMEN_{}", long.to_uppercase().replace('-', "_")).leak();
        let option = option.env(variable).hide_env_values(true);
        if matches!(option.get_action(), ArgAction::SetTrue) {
            option.value_parser(FalseyValueParser::new())
        } else {
            option
        }
    };
    command.mut_args(add_variable).mut_subcommands(with_variables)
}

fn run(cli: Cli) -> Outcome {
    #[allow(deprecated, reason = "ring is the one provider that Flumen links")]
    rustls::crypto::ring::default_provider().install_default().ok();
    let runtime = tokio::runtime::Runtime::new()?;
    let exporter = cli.command.traces().map(|traces| traces.start(runtime.handle())).transpose()?.flatten();
    cli.logs.start(exporter.as_ref())?;
    let outcome = runtime.block_on(cli.command.run(Output { is_json: cli.json }));
    if let Some(exporter) = exporter {
        exporter.finish();
    }
    // All that matters is durable by now, and dropping the runtime would wait for every blocking task.
    std::mem::forget(runtime);
    outcome
}

fn main() -> std::process::ExitCode {
    allocator::tune();
    let matches = with_variables(Cli::command()).get_matches();
    let cli = Cli::from_arg_matches(&matches).unwrap_or_else(|error| error.exit());
    (run(cli).unwrap_or_else(Exit::reporting) as u8).into()
}
