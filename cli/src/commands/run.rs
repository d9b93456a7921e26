//! `run`: a coordinator and a worker in one process, on the embedded backend.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Result;
use clap::Args;
use flumen_api::{DeployOptions, FlowStatus};
use flumen_backend::{Backend, Embedded};
use flumen_coordinator::Coordinator;
use flumen_flow::Secrets;
use flumen_processors_all::registry;
use flumen_storage::Bundle;
use tonic::Code;

use crate::exit::{Exit, Outcome, WrongUsage};
use crate::flow_file::{FlowFile, compile, has_secrets};
use crate::output::Output;
use crate::retention::RetentionOptions;
use crate::serving::{Listening, Station, shutdown_on_signal};
use crate::telemetry::Telemetry;
use crate::{progress, report};

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    flow: FlowFile,
    /// Take what the sources have now, and exit once nothing can move. Opens no port without --listen
    #[arg(long)]
    until_idle: bool,
    /// Where queues and state are kept [default: .flumen/NAME]
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Run the valid processors of an invalid flow
    #[arg(long)]
    allow_invalid: bool,
    #[command(flatten)]
    listening: Listening,
    #[command(flatten)]
    station: Station,
    #[command(flatten)]
    pub telemetry: Telemetry,
    #[command(flatten)]
    retention: RetentionOptions,
}

impl Run {
    pub async fn run(self, output: Output) -> Outcome {
        let mut bundle = self.flow.read()?;
        bundle.folder = std::path::absolute(&self.flow.path)?.with_file_name("").to_string_lossy().into_owned();
        let compiled = compile(&bundle, Secrets::Read);
        self.flow.vet(&bundle, &compiled.diagnostics, self.allow_invalid)?;
        let Some(name) = compiled.flow.as_ref().map(|flow| flow.name.clone()) else {
            return Err(WrongUsage("no part of the flow can run".to_owned()).into());
        };
        let directory = self.data_dir.clone().unwrap_or_else(|| Path::new(".flumen").join(&name));
        let backend = Embedded::open_with(&directory, self.retention.into())?;
        let status = self.work(backend.clone(), &directory, name.clone(), bundle).await;
        backend.close().await;

        let status = status?;
        let occupied =
            status.connections.iter().find(|connection| connection.count > 0).map(|connection| &*connection.name);
        let occupied = occupied.or((status.quarantined > 0).then_some(flumen_backend::QUARANTINE));
        let hint = occupied.map(|connection| {
            let (target, directory) =
                (shell_word(&format!("{name}/{connection}")), shell_word(&directory.to_string_lossy()));
            format!("\nTo see them: flumen queue list {target} --data-dir {directory}")
        });
        // The one worker is this process.
        let as_text =
            || report::as_text(&FlowStatus { workers: Vec::new(), ..status.clone() }) + &hint.unwrap_or_default();
        output.print(|| report::as_json(&status), as_text)?;
        Ok(if self.until_idle && occupied.is_some() { Exit::LeftWaiting } else { Exit::Done })
    }

    async fn work(
        &self,
        backend: Arc<dyn Backend>,
        directory: &Path,
        name: String,
        bundle: Bundle,
    ) -> Result<FlowStatus> {
        let shutdown = shutdown_on_signal()?;
        let listens = !self.until_idle || self.listening.listen.is_some();
        let access = if listens { Some(self.listening.open().await?) } else { None };
        let passphrase = self.listening.passphrase(listens || has_secrets(&bundle))?;
        let vault = self.listening.vault(backend.clone(), passphrase.as_deref()).await?;
        let coordinator = Coordinator::with_vault(vault, registry(), Some(name.clone()), shutdown.clone());
        self.telemetry.metrics.serve(Some(coordinator.clone())).await?;
        let options = DeployOptions { allow_invalid: self.allow_invalid, ..DeployOptions::default() };
        let (deployment, _) = coordinator.seal_and_deploy(bundle, Secrets::Read, options).await.map_err(|refusal| {
            match refusal.code() {
                Code::FailedPrecondition => {
                    anyhow::anyhow!("{} with `--data-dir {}`", refusal.message(), directory.display())
                }
                _ => refusal.into(),
            }
        })?;
        coordinator.audit_start(&deployment).await;

        let options = flumen_worker::Options {
            id: "local".to_owned(),
            labels: self.station.labels.iter().cloned().collect(),
            listen_address: self.station.listen_address,
            only_flow: Some(name.clone()),
            until_idle: self.until_idle,
            commands: None,
            passphrase,
        };
        let serving = access.map(|access| {
            let (coordinator, ends_all) = (coordinator.clone(), shutdown.clone().drop_guard());
            tokio::spawn(async move {
                let _ends_all = ends_all;
                coordinator.serve(access).await
            })
        });
        let working = flumen_worker::run(backend, registry(), options, shutdown.clone());
        let describe =
            async || coordinator.status(&name).await.map(|status| progress::of_flow(&status)).unwrap_or_default();
        let worked = if self.until_idle { progress::showing(describe, working).await } else { working.await };
        shutdown.cancel();
        if let Some(serving) = serving {
            serving.await??;
        }
        worked?;
        match coordinator.status(&name).await {
            Err(gone) if gone.code() == Code::NotFound => {
                Ok(FlowStatus { name, deleted: true, ..FlowStatus::default() })
            }
            status => Ok(status?),
        }
    }
}

fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_ascii_alphanumeric() || "-_./".contains(c));
    if is_plain { text.to_owned() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}
