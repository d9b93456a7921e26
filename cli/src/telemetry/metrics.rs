//! Serves `/metrics` on a port of its own, behind a token that opens nothing else.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;
use flumen_api::Token;
use flumen_coordinator::Coordinator;
use flumen_telemetry::{Exposition, Kind, write_commits};
use hyper::header::{CONTENT_TYPE, HeaderValue, WWW_AUTHENTICATE};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use crate::exit::WrongUsage;

const CONNECTIONS: usize = 64;
/// For a whole exchange. Each connection serves one.
const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Args)]
pub struct Metrics {
    /// Serve Prometheus metrics at /metrics on this address, such as 127.0.0.1:7651
    #[arg(long, value_name = "ADDR", requires = "metrics_token")]
    metrics_listen: Option<String>,
    /// The bearer token for /metrics, which opens nothing else
    #[arg(long, value_name = "TOKEN")]
    metrics_token: Option<String>,
}

impl Metrics {
    /// Serves until the process ends. Flows are reported by a coordinator, and commits by whoever makes them.
    pub async fn serve(&self, coordinator: Option<Arc<Coordinator>>) -> Result<()> {
        let Some((address, token)) = self.metrics_listen.as_ref().zip(self.metrics_token.as_ref()) else {
            return Ok(());
        };
        let token: Token = token.parse().map_err(|error| WrongUsage(format!("--metrics-token: {error}")))?;
        let listener =
            TcpListener::bind(address).await.with_context(|| format!("cannot serve metrics on {address}"))?;
        tracing::info!("metrics are at http://{}/metrics", listener.local_addr()?);
        let (endpoint, room) = (Arc::new(Endpoint { token, coordinator }), Arc::new(Semaphore::new(CONNECTIONS)));
        tokio::spawn(async move {
            while let Ok(permit) = room.clone().acquire_owned().await {
                let Ok((stream, _)) = listener.accept().await else {
                    tokio::time::sleep(Duration::from_millis(100)).await;
                    continue;
                };
                let endpoint = endpoint.clone();
                tokio::spawn(async move {
                    let service = service_fn(|request| endpoint.answer(request.map(drop)));
                    let exchange =
                        http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
                    let _ = tokio::time::timeout(PATIENCE, exchange).await;
                    drop(permit);
                });
            }
        });
        Ok(())
    }
}

struct Endpoint {
    token: Token,
    coordinator: Option<Arc<Coordinator>>,
}

impl Endpoint {
    async fn answer(&self, request: Request<()>) -> Result<Response<String>, Infallible> {
        let (status, text) = if request.uri().path() != "/metrics" {
            (StatusCode::NOT_FOUND, "The metrics are at /metrics.\n".to_owned())
        } else if Token::of_request(request.headers()).as_ref() != Some(&self.token) {
            (
                StatusCode::UNAUTHORIZED,
                "Send the server's --metrics-token as `Authorization: Bearer TOKEN`.\n".to_owned(),
            )
        } else {
            // A scrape that fails is better than a backlog of zero, on which an autoscaler would act.
            match self.gather().await {
                Ok(metrics) => (StatusCode::OK, metrics.to_string()),
                Err(error) => (StatusCode::SERVICE_UNAVAILABLE, format!("{}\n", error.message())),
            }
        };
        let mut response = Response::new(text);
        *response.status_mut() = status;
        response
            .headers_mut()
            .insert(CONTENT_TYPE, HeaderValue::from_static("text/plain; version=0.0.4; charset=utf-8"));
        if status == StatusCode::UNAUTHORIZED {
            response.headers_mut().insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        Ok(response)
    }

    async fn gather(&self) -> Result<Exposition, tonic::Status> {
        let mut out = Exposition::default();
        out.metric("build_info", Kind::Gauge, "The release that runs.")
            .sample(&[("version", env!("CARGO_PKG_VERSION"))], 1);
        write_commits(&mut out);
        if let Some(coordinator) = &self.coordinator {
            coordinator.write_metrics(&mut out).await?;
        }
        Ok(out)
    }
}
