//! What the long-running commands share: their services, their port and their signals.

use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Args;
use flumen_api::Token;
use flumen_backend::{Backend, Cluster, ClusterOptions, Retention, Vault};
use flumen_coordinator::Access;
use futures::FutureExt;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tokio_util::sync::CancellationToken;
use tonic::transport::Identity;

use crate::client::{KeyOption, TokenOption};
use crate::flow_file::key_and_value;

pub const DEFAULT_ADDRESS: &str = "127.0.0.1:7650";

#[derive(Args)]
pub struct Services {
    /// RabbitMQ, such as amqp://user:password@host:5672
    #[arg(long, value_name = "URL")]
    amqp_url: String,
    /// Redis, such as redis://host:6379
    #[arg(long, value_name = "URL")]
    redis_url: String,
    /// The Store: file:///dir, shared by all, or s3://bucket/prefix
    #[arg(long, value_name = "URL")]
    store_url: String,
}

impl Services {
    /// Gives `None` if the shutdown comes first.
    pub async fn connect(
        self,
        retention: Option<Retention>,
        shutdown: &CancellationToken,
    ) -> Result<Option<Arc<dyn Backend>>> {
        let Self { amqp_url, redis_url, store_url } = self;
        let connect = Cluster::connect(ClusterOptions { amqp_url, redis_url, store_url, retention });
        shutdown.run_until_cancelled(connect).await.transpose()
    }
}

#[derive(Args)]
pub struct Listening {
    /// Where the control API listens [default: 127.0.0.1:7650]
    #[arg(long, value_name = "ADDR")]
    pub listen: Option<String>,
    /// Serve over TLS with this PEM certificate chain
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The PEM private key of --tls-cert
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    #[command(flatten)]
    token: TokenOption,
    #[command(flatten)]
    key: KeyOption,
    /// The secret key, or else the token, that was in use before: its secrets pass to the current one
    #[arg(long, value_name = "KEY")]
    previous_secret_key: Option<String>,
}

impl Listening {
    /// With `is_needed`, a token is made if there is neither a key nor a token.
    pub fn passphrase(&self, is_needed: bool) -> Result<Option<String>> {
        match self.key.passphrase(self.token.given()?) {
            None if is_needed => {
                let token =
                    Token::stored_or_new().context("cannot make an access token (FLUMEN_TOKEN can give one)")?;
                Ok(self.key.passphrase(Some(token)))
            }
            found => Ok(found),
        }
    }

    pub async fn vault(&self, backend: Arc<dyn Backend>, passphrase: Option<&str>) -> Result<Vault> {
        let vault = Vault::new(backend, passphrase);
        if let Some(previous) = self.previous_secret_key.as_deref().map(str::trim).filter(|key| !key.is_empty()) {
            match vault.take_over_from(previous).await? {
                true => tracing::info!("the secrets have passed to the current key"),
                false => tracing::warn!("the previous secret key opens nothing: it is wrong, or no longer needed"),
            }
        }
        Ok(vault)
    }

    pub async fn open(&self) -> Result<Access> {
        let read = |path: &PathBuf| std::fs::read(path).with_context(|| format!("cannot read `{}`", path.display()));
        let tls = match self.tls_cert.as_ref().zip(self.tls_key.as_ref()) {
            Some((certificate, key)) => Some(Identity::from_pem(read(certificate)?, read(key)?)),
            None => None,
        };
        let (token, origin) = match self.token.given()? {
            Some(token) => (token, "the one given".to_owned()),
            None => (
                Token::stored_or_new().context("cannot make an access token (FLUMEN_TOKEN can give one)")?,
                format!("in {}", Token::file().unwrap_or_default().display()),
            ),
        };
        let wanted = self.listen.as_deref().unwrap_or(DEFAULT_ADDRESS);
        let listener = TcpListener::bind(wanted)
            .await
            .with_context(|| format!("cannot listen on {wanted} (--listen takes another address)"))?;
        let (address, scheme) = (listener.local_addr()?, if tls.is_some() { "https" } else { "http" });
        tracing::info!("listening on {scheme}://{address}; the access token is {origin}");
        if tls.is_none() && !address.ip().is_loopback() {
            tracing::warn!("without --tls-cert and --tls-key, the token and FlowFiles cross the network unencrypted");
        }
        Ok(Access { listener, token, tls })
    }
}

/// Where a process that runs processors stands.
#[derive(Args)]
pub struct Station {
    /// A label that a processor's `placement` can ask for
    #[arg(long = "label", value_name = "NAME=VALUE", value_delimiter = ',', value_parser = key_and_value)]
    pub labels: Vec<(String, String)>,
    /// The address that listening processors, such as ListenHTTP, bind
    #[arg(long, value_name = "IP", default_value = "127.0.0.1")]
    pub listen_address: IpAddr,
}

/// The first SIGINT or SIGTERM cancels the result. A second ends the process, which is as safe as a crash.
pub fn shutdown_on_signal() -> Result<CancellationToken> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let shutdown = CancellationToken::new();
    let cancelled = shutdown.clone();
    tokio::spawn(async move {
        for is_first in [true, false] {
            tokio::select! {
                _ = interrupt.recv() => {}
                _ = terminate.recv() => {}
            }
            if is_first {
                tracing::info!("finishing the work under way; a second signal stops at once");
                cancelled.cancel();
                // Some senders, such as `timeout`, signal the process and then its group. That is one request.
                tokio::time::sleep(std::time::Duration::from_millis(200)).await;
                let _ = (interrupt.recv().now_or_never(), terminate.recv().now_or_never());
            }
        }
        std::process::exit(crate::exit::Exit::Failed as i32);
    });
    Ok(shutdown)
}
