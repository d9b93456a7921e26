//! `deploy`, `rollback` and `delete`, which change what a flow runs.

use clap::Args;
use flumen_api::{
    CheckFlowRequest, DeleteFlowRequest, DeployFlowRequest, DeployOptions, Deployment, RollbackFlowRequest, Source,
};
use flumen_flow::{Diagnostic, Severity};
use flumen_storage::Bundle;
use serde_json::json;

use crate::client::{Server, warn_of_lagging};
use crate::exit::{Exit, Outcome};
use crate::flow_file::FlowFile;
use crate::output::Output;
use crate::progress::waiting;

#[derive(Args)]
struct Manner {
    /// Make every check, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Run the valid processors of an invalid flow
    #[arg(long)]
    allow_invalid: bool,
    /// Refuse unless this is the current revision; 0 unless the flow is new
    #[arg(long, value_name = "REVISION")]
    base_revision: Option<u64>,
}

impl Manner {
    fn options(&self) -> Option<DeployOptions> {
        Some(DeployOptions {
            dry_run: self.dry_run,
            allow_invalid: self.allow_invalid,
            base_revision: self.base_revision,
        })
    }

    fn report(&self, deployment: Option<Deployment>, output: Output) -> Outcome {
        let Deployment { flow, revision, unchanged, added, changed, removed, lagging_workers } =
            deployment.unwrap_or_default();
        let as_json = || {
            json!({
                "name": flow, "revision": revision, "unchanged": unchanged, "dry_run": self.dry_run,
                "added": added, "changed": changed, "removed": removed,
            })
        };
        let as_text = || {
            let headline = match (unchanged, self.dry_run) {
                (true, _) => format!("{flow} is unchanged, at revision {revision}."),
                (false, true) => format!("This would deploy revision {revision} of {flow}."),
                (false, false) => format!("Deployed revision {revision} of {flow}."),
            };
            let lists = [("Added", &added), ("Changed", &changed), ("Removed", &removed)];
            let lines = lists
                .iter()
                .filter(|(_, paths)| !paths.is_empty())
                .map(|(what, paths)| format!("\n{what}: {}", paths.join(", ")));
            headline + &lines.collect::<String>()
        };
        output.print(as_json, as_text)?;
        warn_of_lagging(&lagging_workers);
        Ok(Exit::Done)
    }
}

#[derive(Args)]
pub struct Deploy {
    #[command(flatten)]
    flow: FlowFile,
    #[command(flatten)]
    manner: Manner,
    #[command(flatten)]
    server: Server,
}

impl Deploy {
    pub async fn run(self, output: Output) -> Outcome {
        let bundle = self.flow.read()?;
        let Bundle { main, files, parameters, name, .. } = bundle.clone();
        let source = Some(Source { main, files, parameters, name });
        let mut flows = self.server.flows()?;
        // The server's catalogue decides, since it may be of another release.
        let checked = flows.check_flow(CheckFlowRequest { source: source.clone() }).await?.into_inner();
        let diagnostics = checked.diagnostics.into_iter().map(|found| Diagnostic {
            severity: if found.is_error { Severity::Error } else { Severity::Warning },
            file: found.file,
            line: found.line as usize,
            column: found.column as usize,
            component: Some(found.component).filter(|component| !component.is_empty()),
            message: found.message,
        });
        self.flow.vet(&bundle, &diagnostics.collect::<Vec<_>>(), self.manner.allow_invalid)?;
        let deployed =
            waiting("Deploying", flows.deploy_flow(DeployFlowRequest { source, options: self.manner.options() }))
                .await?;
        self.manner.report(deployed.into_inner().deployment, output)
    }
}

#[derive(Args)]
pub struct Rollback {
    /// The flow
    name: String,
    /// The revision to deploy again [default: the one before the current]
    #[arg(value_parser = clap::value_parser!(u64).range(1..))]
    revision: Option<u64>,
    #[command(flatten)]
    manner: Manner,
    #[command(flatten)]
    server: Server,
}

impl Rollback {
    pub async fn run(self, output: Output) -> Outcome {
        let request = RollbackFlowRequest {
            flow: self.name,
            revision: self.revision.unwrap_or(0),
            options: self.manner.options(),
        };
        self.manner.report(
            waiting("Deploying", self.server.flows()?.rollback_flow(request)).await?.into_inner().deployment,
            output,
        )
    }
}

#[derive(Args)]
pub struct Delete {
    /// The flow
    name: String,
    #[command(flatten)]
    server: Server,
}

impl Delete {
    pub async fn run(self, output: Output) -> Outcome {
        let deleted = self.server.flows()?.delete_flow(DeleteFlowRequest { flow: self.name.clone() }).await?;
        output.print(|| json!({ "name": self.name, "deleted": true }), || format!("Deleted {}.", self.name))?;
        warn_of_lagging(&deleted.get_ref().lagging_workers);
        Ok(Exit::Done)
    }
}
