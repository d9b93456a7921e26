//! Sends spans to an OTLP receiver over HTTP, from a thread of their own.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use clap::Args;
use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{Protocol, SpanExporter, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider};
use tokio::runtime::Handle;
use tracing_subscriber::{Layer, Registry};

use crate::exit::WrongUsage;

const PATIENCE: Duration = Duration::from_secs(10);
const FAREWELL: Duration = Duration::from_secs(2);

#[derive(Args)]
pub struct Traces {
    /// Send traces to this OTLP/HTTP receiver, such as http://jaeger:4318
    #[arg(long, value_name = "URL")]
    otlp_endpoint: Option<String>,
    /// The share of new traces to record, from 0 to 1
    #[arg(long, value_name = "SHARE", default_value = "1", value_parser = share)]
    trace_sample: f64,
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|share| (0.0..=1.0).contains(share)).ok_or("write a number from 0 to 1, such as 0.01")
}

pub struct Exporter(SdkTracerProvider);

impl Traces {
    /// `None` without an endpoint: then no span is ever made.
    pub fn start(&self, runtime: &Handle) -> Result<Option<Exporter>> {
        let Some(endpoint) = self.otlp_endpoint.as_deref().filter(|endpoint| !endpoint.is_empty()) else {
            return Ok(None);
        };
        let url = reqwest::Url::parse(endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mut url =
            url.ok_or_else(|| WrongUsage("--otlp-endpoint takes a URL such as http://jaeger:4318".to_owned()))?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err(
                WrongUsage("--otlp-endpoint takes no credentials; set OTEL_EXPORTER_OTLP_HEADERS".to_owned()).into()
            );
        }
        url.set_path(&format!("{}/v1/traces", url.path().trim_end_matches('/').trim_end_matches("/v1/traces")));
        let client =
            reqwest::Client::builder().timeout(PATIENCE).redirect(reqwest::redirect::Policy::none()).build()?;
        let exporter = SpanExporter::builder()
            .with_http()
            .with_protocol(Protocol::HttpBinary)
            .with_endpoint(url)
            .with_http_client(Courier { client, runtime: runtime.clone(), is_failing: AtomicBool::new(false) })
            .build()?;
        let host = std::env::var("HOSTNAME").unwrap_or_else(|_| "flumen".to_owned());
        let resource = Resource::builder()
            .with_service_name(std::env::var("OTEL_SERVICE_NAME").unwrap_or_else(|_| "flumen".to_owned()))
            .with_attribute(KeyValue::new("service.version", env!("CARGO_PKG_VERSION")))
            .with_attribute(KeyValue::new("service.instance.id", format!("{host}-{}", std::process::id())));
        let provider = SdkTracerProvider::builder()
            .with_batch_exporter(exporter)
            .with_sampler(Sampler::ParentBased(Box::new(Sampler::TraceIdRatioBased(self.trace_sample))))
            .with_resource(resource.build());
        flumen_telemetry::trace::turn_on();
        Ok(Some(Exporter(provider.build())))
    }
}

impl Exporter {
    pub fn layer(&self) -> impl Layer<Registry> + use<> {
        let layer = tracing_opentelemetry::layer().with_tracer(self.0.tracer("flumen"));
        layer.with_location(false).with_threads(false).with_target(false).with_tracked_inactivity(false)
    }

    /// Sends the last spans, if the receiver is quick to take them.
    pub fn finish(self) {
        let _ = self.0.shutdown_with_timeout(FAREWELL);
    }
}

/// The exporter's thread has no runtime, so its requests run on the process's.
#[derive(Debug)]
struct Courier {
    client: reqwest::Client,
    runtime: Handle,
    is_failing: AtomicBool,
}

#[async_trait::async_trait]
impl HttpClient for Courier {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (client, request) = (self.client.clone(), reqwest::Request::try_from(request)?);
        let answer = self.runtime.spawn(async move { client.execute(request).await?.error_for_status() }).await?;
        let answer = answer.map_err(|error| anyhow::Error::from(error.without_url()));
        match (&answer, self.is_failing.swap(answer.is_err(), Relaxed)) {
            (Err(error), false) => tracing::warn!("cannot send traces to --otlp-endpoint, and drops them: {error:#}"),
            (Ok(_), true) => tracing::info!("traces are being sent again"),
            _ => {}
        }
        Ok(Response::builder().status(answer?.status()).body(Bytes::new())?)
    }
}
