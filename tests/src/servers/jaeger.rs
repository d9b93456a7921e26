//! A private Jaeger, which keeps its traces in memory.
//!
//! conda-forge's Jaeger, 1.31, is older than its OTLP receiver. A relay therefore decodes OTLP with OpenTelemetry's
//! own message types, and hands the spans to Jaeger's Zipkin receiver.

use std::process::Command;

use axum::{Router, body::Bytes, routing::post};
use opentelemetry_proto::tonic::{collector::trace::v1::ExportTraceServiceRequest, common::v1::any_value};
use prost::Message;
use serde_json::{Map, Value, json};

use crate::{
    http::{Server, client, get},
    net::{free_port, is_listening},
    process::{Process, find_program},
};

pub struct Jaeger {
    relay: Server,
    query_port: u16,
    _process: Process,
}

impl Jaeger {
    pub fn start() -> Self {
        let (query_port, zipkin_port) = (free_port(), free_port());
        let mut command = Command::new(find_program(&["jaeger-all-in-one"]));
        let mut bind = |option: &str, port: u16| _ = command.arg(format!("--{option}host-port=127.0.0.1:{port}"));
        bind("query.http-server.", query_port);
        bind("collector.zipkin.", zipkin_port);
        for option in
            ["admin.http.", "collector.grpc-server.", "collector.http-server.", "http-server.", "query.grpc-server."]
        {
            bind(option, free_port());
        }
        for protocol in ["jaeger-binary", "jaeger-compact", "zipkin-compact"] {
            bind(&format!("processor.{protocol}.server-"), free_port());
        }
        let mut process = Process::spawn("jaeger", command.env("JAEGER_DISABLED", "true"));
        process.await_ready(|_| is_listening(query_port) && is_listening(zipkin_port));
        let relay = async move |body: Bytes| {
            let request = client().post(format!("http://127.0.0.1:{zipkin_port}/api/v2/spans"));
            let request = request.header("content-type", "application/json").body(as_zipkin(body).to_string());
            request.send().await.and_then(|answer| answer.error_for_status()).expect("Jaeger takes the spans");
        };
        Self { relay: Server::start(Router::new().route("/v1/traces", post(relay))), query_port, _process: process }
    }

    pub fn otlp_endpoint(&self) -> &str {
        &self.relay.url
    }

    /// The spans that Jaeger has of a trace.
    pub fn spans(&self, trace: &str) -> Vec<Value> {
        let (_, text) = get(self.query_port, &format!("api/traces/{trace}"), "").expect("Jaeger answers");
        let answer: Value = serde_json::from_str(&text).expect("Jaeger answers in JSON");
        answer["data"][0]["spans"].as_array().cloned().unwrap_or_default()
    }
}

fn as_zipkin(body: Bytes) -> Value {
    let hex =
        |bytes: &[u8]| (!bytes.is_empty()).then(|| bytes.iter().map(|byte| format!("{byte:02x}")).collect::<String>());
    let mut spans = Vec::new();
    for process in ExportTraceServiceRequest::decode(body).expect("an OTLP request").resource_spans {
        let resource = process.resource.unwrap_or_default();
        for span in process.scope_spans.into_iter().flat_map(|scope| scope.spans) {
            let tags = resource.attributes.iter().chain(&span.attributes).filter_map(|attribute| {
                let text = match attribute.value.as_ref()?.value.as_ref()? {
                    any_value::Value::StringValue(text) => text.clone(),
                    any_value::Value::IntValue(number) => number.to_string(),
                    _ => return None,
                };
                Some((attribute.key.clone(), text.into()))
            });
            let tags: Map<_, _> = tags.collect();
            spans.push(json!({
                "traceId": hex(&span.trace_id),
                "id": hex(&span.span_id),
                "parentId": hex(&span.parent_span_id),
                "name": span.name,
                "timestamp": span.start_time_unix_nano / 1000,
                "duration": (span.end_time_unix_nano - span.start_time_unix_nano) / 1000 + 1,
                "localEndpoint": { "serviceName": tags["service.name"] },
                "tags": tags,
            }));
        }
    }
    spans.into()
}
