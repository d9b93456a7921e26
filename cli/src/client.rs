//! How a command reaches the control API.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use flumen_api::Token;
use flumen_api::client::{Transport, in_process, remote};
use flumen_api::flow_service_client::FlowServiceClient;
use flumen_backend::Embedded;
use flumen_coordinator::Coordinator;
use flumen_processors_all::registry;
use tokio_util::sync::CancellationToken;

use crate::exit::{Outcome, WrongUsage};
use crate::serving::DEFAULT_ADDRESS;

#[derive(Args)]
pub struct TokenOption {
    /// The access token. Prefer the variable, since other users can see a command's options
    #[arg(long)]
    token: Option<String>,
}

impl TokenOption {
    /// Not left to clap, whose error would quote it.
    pub fn given(&self) -> Result<Option<Token>, WrongUsage> {
        let text = self.token.as_deref().filter(|text| !text.is_empty());
        text.map(str::parse).transpose().map_err(|error: std::io::Error| WrongUsage(error.to_string()))
    }
}

#[derive(Args)]
pub struct KeyOption {
    /// Encrypts the secrets of flows; the same for all processes. Prefer the variable [default: the access token]
    #[arg(long, value_name = "KEY")]
    secret_key: Option<String>,
}

impl KeyOption {
    pub fn passphrase(&self, token: Option<Token>) -> Option<String> {
        let given = self.secret_key.as_deref().map(str::trim).filter(|key| !key.is_empty());
        given.or(token.or_else(Token::stored).as_ref().map(Token::reveal)).map(str::to_owned)
    }
}

#[derive(Args)]
pub struct Server {
    /// A coordinator, or a `flumen run` [default: http://127.0.0.1:7650]
    #[arg(long, value_name = "URL")]
    server: Option<String>,
    #[command(flatten)]
    pub token: TokenOption,
}

impl Server {
    pub fn transport(&self) -> Result<Transport, WrongUsage> {
        let url = self.server.as_deref().unwrap_or(DEFAULT_ADDRESS);
        remote(url, self.token.given()?).map_err(|error| WrongUsage(format!("cannot use the --server URL: {error}")))
    }

    pub fn flows(&self) -> Result<FlowServiceClient<Transport>, WrongUsage> {
        Ok(FlowServiceClient::new(self.transport()?).max_decoding_message_size(flumen_api::MESSAGE_BYTES))
    }
}

#[derive(Args)]
pub struct ServerOrDirectory {
    #[command(flatten)]
    server: Server,
    /// The data directory of a `flumen run` that has ended; unused if --server is given
    #[arg(long, value_name = "DIR")]
    data_dir: Option<PathBuf>,
}

impl ServerOrDirectory {
    pub async fn with(&self, work: impl AsyncFnOnce(Transport) -> Outcome) -> Outcome {
        let Some(directory) = self.data_dir.as_ref().filter(|_| self.server.server.is_none()) else {
            return work(self.server.transport()?).await;
        };
        // Opening would make one out of any folder.
        ensure!(
            directory.join("flumen.redb").is_file(),
            "`{}` is not the data directory of a run",
            directory.display()
        );
        let backend =
            Embedded::open(directory).context("cannot open --data-dir (use --server while `flumen run` is going)")?;
        let coordinator = Coordinator::new(backend.clone(), registry(), None, CancellationToken::new());
        let outcome = work(in_process(coordinator.local_routes())).await;
        backend.close().await;
        outcome
    }
}

/// Splits `NAME/REST`; the rest may be empty.
pub fn flow_and_rest(target: &str) -> (String, String) {
    let (flow, rest) = target.split_once('/').unwrap_or((target, ""));
    (flow.to_owned(), rest.to_owned())
}

pub fn warn_of_lagging(workers: &[String]) {
    if !workers.is_empty() {
        eprintln!("warning: the change is saved, but these workers have not taken it up yet: {workers:?}");
    }
}
