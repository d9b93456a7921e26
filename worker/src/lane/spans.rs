//! A span for each batch that a lane takes. It lasts until the batch is committed, and what is sent on names it.

use flumen_backend::Delivery;
use flumen_processor::Output;
use flumen_telemetry::trace::{self, Parent, TRACEPARENT};
use tracing::Span;

use super::Lane;
use super::unit::Unit;

fn start(lane: &Lane, node: usize, count: u64, parents: impl Iterator<Item = Parent>) -> Span {
    trace::batch_span(&lane.graph.flow.name, lane.graph.path(node), count, parents)
}

pub fn of_deliveries(lane: &Lane, connection: usize, deliveries: &[Delivery]) -> Span {
    if !trace::is_on() {
        return Span::none();
    }
    let envelopes = || deliveries.iter().map(|delivery| &delivery.message.0);
    let (node, count) = (lane.graph.flow.connections[connection].to, envelopes().map(|envelope| envelope.count).sum());
    start(lane, node, count, envelopes().filter_map(|envelope| Parent::parse(&envelope.traceparent)))
}

/// What a source brings in continues the traces that its FlowFiles name.
pub fn of_emission(lane: &Lane, outputs: &[Output]) -> Span {
    if !trace::is_on() || outputs.is_empty() {
        return Span::none();
    }
    let parents = outputs
        .iter()
        .flat_map(|output| output.batch.iter())
        .filter_map(|flowfile| Parent::parse(flowfile.attribute(TRACEPARENT)?));
    start(lane, lane.head, outputs.iter().map(|output| output.batch.len() as u64).sum(), parents)
}

/// Bins continue the traces in which their FlowFiles arrived.
pub fn of_bins(lane: &Lane, node: usize, rows: usize, parents: Vec<Parent>) -> Option<Span> {
    trace::is_on().then(|| start(lane, node, rows as u64, parents.into_iter()))
}

pub fn current() -> Option<Span> {
    trace::is_on().then(Span::current)
}

/// Makes a unit part of a span's work.
pub fn attach(span: Option<Span>, mut unit: Unit) -> Unit {
    let Some(span) = span else { return unit };
    let parent = Parent::of(&span);
    unit.parcels.iter_mut().for_each(|parcel| parcel.trace = parent);
    unit.arrivals.iter_mut().for_each(|arrival| arrival.trace = parent);
    unit.guards.push(Box::new(span));
    unit
}
