//! Orders stopped processors to run a single time.

use std::time::{Duration, Instant};

use flumen_api::ChangeStateResponse;
use flumen_backend::line_connection;
use flumen_flow::{Flow, ProcessorNode, RunState};
use flumen_processor::{Behaviour, Input, Pace};
use flumen_storage::{FlowRecord, RunOnce};
use tonic::Status;

use crate::flows::{PATIENCE, successor};
use crate::states::select;
use crate::{Coordinator, Result, brief, unavailable};

impl Coordinator {
    pub(crate) async fn run_once(&self, flow: &str, component: &str) -> Result<(ChangeStateResponse, FlowRecord)> {
        loop {
            let head = self.live_entry(flow).await?;
            let deployed = self.deployed(&head).await?;
            let (mut record, mut outcome) = (successor(&head), ChangeStateResponse::default());
            for (path, node) in select(&deployed.flow, component.trim_end_matches('/'))? {
                match self.order(&deployed.flow, path, node, &record).await? {
                    Ok(order) => {
                        record.runs_once.insert(path.to_owned(), order);
                        outcome.changed.push(path.to_owned());
                    }
                    Err(reason) if path.eq_ignore_ascii_case(component) => {
                        return Err(Status::failed_precondition(brief(format!("`{path}` cannot run once: {reason}"))));
                    }
                    Err(reason) => drop(outcome.skipped.insert(path.to_owned(), reason)),
                }
            }
            if outcome.changed.is_empty() {
                return Ok((outcome, head));
            }
            if self.append(record.clone()).await? {
                self.await_claims(&record).await;
                return Ok((outcome, record));
            }
        }
    }

    /// The order for one processor, or why it can have none.
    async fn order(
        &self,
        flow: &Flow,
        path: &str,
        node: &ProcessorNode,
        record: &FlowRecord,
    ) -> Result<std::result::Result<RunOnce, String>> {
        let refuse = |reason: &str| Ok(Err(reason.to_owned()));
        let processor = match (node.run_state(path, record), &node.processor) {
            (RunState::Disabled, _) => return refuse("it is disabled; enable it first"),
            (_, None) => return refuse(&format!("it is invalid: {}", node.problems.join("; "))),
            (RunState::Running, _) => return refuse("it is running; stop it first"),
            (RunState::Stopped, Some(processor)) => processor,
        };
        let drawn = flow.connections.iter().filter(|connection| flow.nodes[connection.to].path == path);
        let line = processor.input_line.as_deref().map(line_connection);
        let inlets: Vec<_> = drawn.map(|connection| connection.name.clone()).chain(line).collect();
        let order = RunOnce { sequence: record.sequence, ..RunOnce::default() };
        let needs_no_input = node.descriptor.is_some_and(|descriptor| descriptor.input == Input::Allowed);
        match &processor.behaviour {
            Behaviour::Source(source) if matches!(source.pace(), Pace::Listening) => {
                return refuse("it listens, and has no firings");
            }
            Behaviour::Source(_) => return Ok(Ok(order)),
            Behaviour::Call(_) if inlets.is_empty() && needs_no_input => return Ok(Ok(order)),
            Behaviour::Gatherer(_) => return refuse("it works on groups, and not on one FlowFile; start it"),
            _ => {}
        }
        for connection in inlets {
            let positions = self.backend.positions(&flow.name, &connection, 1).await.map_err(unavailable)?;
            if let Some(first) = positions.first() {
                return Ok(Ok(RunOnce { connection, slot: first.queue.slot.into(), ..order }));
            }
        }
        refuse("no FlowFile waits for it")
    }

    /// Waits for workers to claim an entry's orders, since a later order would replace an unclaimed one.
    async fn await_claims(&self, record: &FlowRecord) {
        let started = Instant::now();
        if !self.backend.members(None).await.is_ok_and(|members| !members.is_empty()) {
            return;
        }
        for (path, order) in record.runs_once.iter().filter(|(_, order)| order.sequence == record.sequence) {
            while started.elapsed() < PATIENCE
                && !self.catalog.is_claimed(&record.name, path, order).await.unwrap_or(true)
            {
                tokio::time::sleep(Duration::from_millis(20)).await;
            }
        }
    }
}
