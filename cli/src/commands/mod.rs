//! The subcommands, a module for each job.

mod access;
mod catalogue;
mod check;
mod cluster;
mod deploy;
mod eval;
mod events;
mod queue;
mod revisions;
mod run;
mod states;
mod status;
mod stored_state;
mod tap;
mod test;
mod top;
mod trial;

use clap::Subcommand;
use flumen_api::StateChange;

use crate::exit::Outcome;
use crate::output::Output;

#[derive(Subcommand)]
pub enum Command {
    /// Run a flow in this process, with no other services
    Run(run::Run),
    /// List all that is wrong with a flow
    Check(check::Check),
    /// Show a flow's shards, and why each cut is there
    Plan(check::Plan),
    /// Run a flow's own tests, with no services
    Test(test::Test),
    /// Evaluate a property's value
    Eval(eval::Eval),
    /// Run one processor on given FlowFiles
    Try(trial::Try),
    /// Serve a cluster's control API
    Coordinator(cluster::Coordinator),
    /// Run a cluster's flows
    Worker(cluster::Worker),
    /// Make a flow file the flow's current revision
    Deploy(deploy::Deploy),
    /// Show what went where, and why nothing moves
    Status(status::Status),
    /// Start processors
    Start(states::Target),
    /// Stop processors; their input waits
    Stop(states::Target),
    /// Run stopped processors a single time: one firing, or one FlowFile
    RunOnce(states::Target),
    /// Turn disabled processors into stopped ones
    Enable(states::Target),
    /// Stop processors, and keep them from starting with their group
    Disable(states::Target),
    /// Look at, drop, move or retry waiting FlowFiles
    #[command(subcommand)]
    Queue(queue::Queue),
    /// Show or clear what a processor remembers
    #[command(subcommand)]
    State(stored_state::State),
    /// Search what happened to FlowFiles and processors
    Events(events::Events),
    /// Follow a FlowFile across splits, merges and workers
    Lineage(events::Lineage),
    /// Queue a copy of a FlowFile as it was at an event
    Replay(events::Replay),
    /// Sample what enters a connection, without changing it
    Tap(tap::Tap),
    /// Watch how fast processors and connections move
    Top(top::Top),
    /// Print a revision's flow file
    Export(revisions::Export),
    /// List a flow's revisions
    History(revisions::History),
    /// Compare two revisions, or one with a file
    Diff(revisions::Diff),
    /// Deploy an earlier revision again
    Rollback(deploy::Rollback),
    /// Stop a flow, and remove its queues and state
    Delete(deploy::Delete),
    /// Make, list or revoke named access tokens
    #[command(subcommand)]
    Token(access::Token),
    /// List who changed what, newest first
    Audit(access::Audit),
    /// List the types of processors and services, or describe one
    Processors(catalogue::Processors),
    /// Print the JSON Schema of the flow file, for editors
    Schema,
}

impl Command {
    pub fn traces(&self) -> Option<&crate::telemetry::Traces> {
        match self {
            Self::Run(command) => Some(&command.telemetry.traces),
            Self::Worker(command) => Some(&command.telemetry.traces),
            _ => None,
        }
    }

    pub async fn run(self, output: Output) -> Outcome {
        match self {
            Self::Run(command) => command.run(output).await,
            Self::Check(command) => command.run(output),
            Self::Plan(command) => command.run(output),
            Self::Test(command) => command.run(output).await,
            Self::Eval(command) => command.run(output).await,
            Self::Try(command) => command.run(output).await,
            Self::Coordinator(command) => command.run().await,
            Self::Worker(command) => command.run().await,
            Self::Deploy(command) => command.run(output).await,
            Self::Status(command) => command.run(output).await,
            Self::Start(target) => target.change(StateChange::Start, output).await,
            Self::Stop(target) => target.change(StateChange::Stop, output).await,
            Self::RunOnce(target) => target.change(StateChange::RunOnce, output).await,
            Self::Enable(target) => target.change(StateChange::Enable, output).await,
            Self::Disable(target) => target.change(StateChange::Disable, output).await,
            Self::Queue(command) => command.run(output).await,
            Self::State(command) => command.run(output).await,
            Self::Token(command) => command.run(output).await,
            Self::Audit(command) => command.run(output).await,
            Self::Events(command) => command.run(output).await,
            Self::Lineage(command) => command.run(output).await,
            Self::Replay(command) => command.run(output).await,
            Self::Tap(command) => command.run(output).await,
            Self::Top(command) => command.run(output).await,
            Self::Export(command) => command.run(output).await,
            Self::History(command) => command.run(output).await,
            Self::Diff(command) => command.run(output).await,
            Self::Rollback(command) => command.run(output).await,
            Self::Delete(command) => command.run(output).await,
            Self::Processors(command) => command.run(output),
            Self::Schema => catalogue::print_schema(),
        }
    }
}
