//! Starts, stops, enables and disables processors on an operator's order.

use flumen_api::{ChangeStateResponse, StateChange};
use flumen_flow::{Flow, ProcessorNode, RunState, find_named};
use flumen_storage::{FlowRecord, RunState as Stored};
use tonic::Status;

use crate::flows::successor;
use crate::{Coordinator, Result, brief, not_found};

impl Coordinator {
    pub(crate) async fn change_state(
        &self,
        flow: &str,
        component: &str,
        change: StateChange,
    ) -> Result<(ChangeStateResponse, FlowRecord)> {
        loop {
            let head = self.live_entry(flow).await?;
            let deployed = self.deployed(&head).await?;
            let (mut record, mut outcome) = (successor(&head), ChangeStateResponse::default());
            for (path, node) in select(&deployed.flow, component.trim_end_matches('/'))? {
                let before = node.run_state(path, &head);
                let after = match transition(node, before, change) {
                    Ok(after) => after,
                    Err(reason) if path.eq_ignore_ascii_case(component) => {
                        return Err(Status::failed_precondition(brief(format!("`{path}` cannot start: {reason}"))));
                    }
                    Err(reason) => {
                        outcome.skipped.insert(path.to_owned(), reason);
                        continue;
                    }
                };
                outcome.changed.extend((after != before).then(|| path.to_owned()));
                record.runs_once.retain(|ordered, _| ordered != path || after == RunState::Stopped);
                match after {
                    _ if after == node.state => record.states.remove(path),
                    RunState::Running => record.states.insert(path.to_owned(), Stored::Running.into()),
                    RunState::Stopped => record.states.insert(path.to_owned(), Stored::Stopped.into()),
                    RunState::Disabled => record.states.insert(path.to_owned(), Stored::Disabled.into()),
                };
            }
            if outcome.changed.is_empty() {
                return Ok((outcome, head));
            }
            if self.append(record.clone()).await? {
                return Ok((outcome, record));
            }
        }
    }
}

fn transition(node: &ProcessorNode, state: RunState, change: StateChange) -> std::result::Result<RunState, String> {
    match (change, state) {
        (StateChange::Start, RunState::Disabled) => Err("it is disabled; enable it first".to_owned()),
        (StateChange::Start, _) if node.processor.is_none() => {
            Err(format!("it is invalid: {}", node.problems.join("; ")))
        }
        (StateChange::Start, _) => Ok(RunState::Running),
        (StateChange::Stop, RunState::Running) | (StateChange::Enable, RunState::Disabled) => Ok(RunState::Stopped),
        (StateChange::Disable, _) => Ok(RunState::Disabled),
        _ => Ok(state),
    }
}

/// The processor at a path, or all those below it.
pub(crate) fn select<'f>(flow: &'f Flow, component: &str) -> Result<Vec<(&'f str, &'f ProcessorNode)>> {
    let processors = || flow.nodes.iter().filter_map(|node| Some((&*node.path, node.as_processor()?)));
    if component.is_empty() {
        return Ok(processors().collect());
    }
    let groups = |path: &'f str| path.match_indices('/').map(move |(slash, _)| &path[..slash]);
    let mut known: Vec<_> = processors().flat_map(|(path, _)| groups(path).chain([path])).collect();
    known.sort_unstable();
    known.dedup();
    let found = find_named(known.iter().map(|path| (*path, *path)), component);
    let found = found.ok_or_else(|| not_found("processor or group of processors", component, known))?;
    Ok(processors().filter(|(path, _)| groups(path).chain([*path]).any(|part| part == found)).collect())
}
