//! The status reports as Prometheus metrics.

use std::collections::HashSet;

use flumen_api::{FlowStatus, ProcessorState};
use flumen_telemetry::Exposition;
use flumen_telemetry::Kind::{Counter, Gauge};

use crate::{Coordinator, Result};

impl Coordinator {
    pub async fn write_metrics(&self, out: &mut Exposition) -> Result<()> {
        for report in self.status_of_all().await? {
            write_flow(&report, out);
            write_processors(&report, out);
            write_connections(&report, out);
        }
        Ok(())
    }
}

/// The FlowFiles that more workers could get on with: not those that wait for a time or a bin, before a processor that
/// does not run, or before a funnel or port that leads nowhere.
fn backlog(report: &FlowStatus) -> u64 {
    let mut takers: HashSet<&str> = report.connections.iter().map(|connection| &*connection.from).collect();
    takers.remove("");
    for processor in &report.processors {
        match processor.state() {
            ProcessorState::Running => takers.insert(&processor.path),
            _ => takers.remove(&*processor.path),
        };
    }
    let served = report.connections.iter().filter(|connection| takers.contains(&*connection.to));
    served.map(|connection| connection.count.saturating_sub(connection.parked)).sum()
}

fn write_flow(report: &FlowStatus, out: &mut Exposition) {
    let flow = ("flow", &*report.name);
    for (name, help, value) in [
        ("flow_backlog_flowfiles", "FlowFiles that wait only for a worker.", backlog(report)),
        ("flow_quarantined_flowfiles", "FlowFiles that no processor could deal with.", report.quarantined),
        ("flow_revision", "The current revision.", report.revision),
        ("flow_workers", "Live workers.", report.workers.len() as u64),
    ] {
        out.metric(name, Gauge, help).sample(&[flow], value);
    }
    for worker in &report.workers {
        let labels = [flow, ("worker", &worker.id)];
        out.metric("worker_flowfiles_total", Counter, "FlowFiles that a worker took.").sample(&labels, worker.taken);
        out.metric("worker_lanes", Gauge, "Shards and partitions that a worker runs.")
            .sample(&labels, worker.shards.len());
    }
}

fn write_processors(report: &FlowStatus, out: &mut Exposition) {
    for processor in &report.processors {
        let labels = [("flow", &*report.name), ("processor", &processor.path)];
        out.metric("processor_in_flowfiles_total", Counter, "FlowFiles that a processor took.")
            .sample(&labels, processor.taken);
        for (relationship, count) in &processor.sent {
            out.metric("processor_out_flowfiles_total", Counter, "FlowFiles that a processor sent.")
                .sample(&[labels[0], labels[1], ("relationship", relationship)], count);
        }
        for (name, help, is_so) in [
            ("processor_running", "Whether a processor runs.", processor.state() == ProcessorState::Running),
            ("processor_invalid", "Whether a processor cannot start.", processor.state() == ProcessorState::Invalid),
            ("processor_blocked", "Whether something keeps a processor from its input.", !processor.blocked.is_empty()),
        ] {
            out.metric(name, Gauge, help).sample(&labels, u8::from(is_so));
        }
    }
}

fn write_connections(report: &FlowStatus, out: &mut Exposition) {
    for connection in &report.connections {
        let labels = [("flow", &*report.name), ("connection", &connection.name)];
        for (name, help, value) in [
            ("connection_flowfiles", "FlowFiles in a connection.", connection.count),
            ("connection_bytes", "The size of the content in a connection.", connection.bytes),
            ("connection_parked_flowfiles", "FlowFiles that wait for a time, a retry or a bin.", connection.parked),
            ("connection_full", "Whether a connection has reached its backpressure limit.", connection.full.into()),
        ] {
            out.metric(name, Gauge, help).sample(&labels, value);
        }
        if let Some(age_ms) = connection.oldest_age_ms {
            out.metric("connection_oldest_age_seconds", Gauge, "How long the oldest FlowFile has waited.")
                .sample(&labels, age_ms as f64 / 1000.0);
        }
    }
}
