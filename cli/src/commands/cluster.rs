//! `coordinator` and `worker`: the processes of a cluster.

use clap::Args;
use flumen_api::Token;
use flumen_model::Id;
use flumen_processors_all::registry;

use crate::client::{KeyOption, Server};
use crate::exit::{Exit, Outcome};
use crate::retention::RetentionOptions;
use crate::serving::{Listening, Services, Station, shutdown_on_signal};
use crate::telemetry::{Metrics, Telemetry};

#[derive(Args)]
pub struct Coordinator {
    #[command(flatten)]
    services: Services,
    #[command(flatten)]
    listening: Listening,
    #[command(flatten)]
    metrics: Metrics,
}

impl Coordinator {
    pub async fn run(self) -> Outcome {
        let shutdown = shutdown_on_signal()?;
        let Some(backend) = self.services.connect(None, &shutdown).await? else { return Ok(Exit::Done) };
        let serving = async {
            let vault = self.listening.vault(backend.clone(), self.listening.passphrase(true)?.as_deref()).await?;
            let coordinator = flumen_coordinator::Coordinator::with_vault(vault, registry(), None, shutdown);
            self.metrics.serve(Some(coordinator.clone())).await?;
            coordinator.serve(self.listening.open().await?).await
        };
        let served = serving.await;
        backend.close().await;
        served.map(|()| Exit::Done)
    }
}

#[derive(Args)]
pub struct Worker {
    #[command(flatten)]
    services: Services,
    #[command(flatten)]
    server: Server,
    #[command(flatten)]
    station: Station,
    #[command(flatten)]
    pub telemetry: Telemetry,
    #[command(flatten)]
    key: KeyOption,
    #[command(flatten)]
    retention: RetentionOptions,
}

impl Worker {
    pub async fn run(self) -> Outcome {
        let (shutdown, coordinator) = (shutdown_on_signal()?, self.server.transport()?);
        self.telemetry.metrics.serve(None).await?;
        let Some(backend) = self.services.connect(Some(self.retention.into()), &shutdown).await? else {
            return Ok(Exit::Done);
        };
        // Leases are held by name, so no two processes may share one, not even in turn.
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "worker".to_owned());
        let id = format!("{host}-{:08x}", Id::random().salt() as u32);
        tracing::info!("working as {id}");
        let options = flumen_worker::Options {
            commands: Some(flumen_worker::commands::attach(coordinator, id.clone())),
            id,
            labels: self.station.labels.into_iter().collect(),
            listen_address: self.station.listen_address,
            only_flow: None,
            until_idle: false,
            // The coordinator that would make the token may start later.
            passphrase: self
                .key
                .passphrase(self.server.token.given()?)
                .or_else(|| self.key.passphrase(Token::stored_or_new().ok())),
        };
        let worked = flumen_worker::run(backend.clone(), registry(), options, shutdown).await;
        backend.close().await;
        worked.map(|()| Exit::Done)
    }
}
