//! Tests of the whole product, through the `flumen` binary.
//!
//! `scripts/test` leaves tests out by name when it lacks a server, so the name of a test or its module holds
//! `cluster` if it needs RabbitMQ or Redis, `s3` if it needs S3, `tls` if it needs certificates, and
//! `grpcurl`, `buf_lint` or `python` if it needs that tool.

mod access;
mod api;
mod checking;
mod cluster_faults;
mod cluster_workers;
mod content;
mod events;
mod files;
mod graph;
mod harness;
mod http;
mod merging;
mod metro;
mod queues;
mod records;
mod revisions;
mod roles;
mod route;
mod routing;
mod schedules;
mod secrets;
mod stateful;
mod telemetry;

use flumen_tests::http::Request;
use serde_json::Value;

#[track_caller]
fn attribute<'a>(flowfile: &'a Value, name: &str) -> &'a str {
    flowfile["attributes"][name].as_str().unwrap_or_else(|| panic!("no attribute {name} in {flowfile}"))
}

/// The attribute `id` of each listed FlowFile, sorted.
fn ids(flowfiles: &[Value]) -> Vec<u64> {
    sorted(flowfiles.iter().map(|flowfile| attribute(flowfile, "id").parse().unwrap()))
}

/// The number that each request's path starts with, in the order of arrival.
fn called_ids(requests: &[Request]) -> Vec<u64> {
    requests.iter().map(|request| request.number(0)).collect()
}

fn sorted<T: Ord>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut items = Vec::from_iter(items);
    items.sort();
    items
}
