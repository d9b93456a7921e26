//! Shows and clears what a processor remembers between runs.

use flumen_api::state_service_server::StateService;
use flumen_api::*;
use flumen_backend::Commit;
use flumen_flow::{RunState, find_named};
use flumen_storage::{ProcessorState as Stored, check_version};
use prost::Message as _;
use tonic::{Request, Status, async_trait};

use crate::access::Caller;
use crate::services::Reply;
use crate::{Coordinator, Result, not_found, unavailable};

struct Found {
    path: String,
    is_at_rest: bool,
    /// By partition.
    states: Vec<(u16, Stored)>,
}

impl Coordinator {
    async fn stored_state(&self, flow: &str, processor: &str) -> Result<Found> {
        let head = self.live_entry(flow).await?;
        let deployed = self.deployed(&head).await?;
        let processors = || deployed.flow.nodes.iter().filter_map(|node| Some((&*node.path, node.as_processor()?)));
        let found = find_named(processors().map(|named| (named.0, named)), processor);
        let (path, node) = found.ok_or_else(|| not_found("processor", processor, processors().map(|named| named.0)))?;
        // A worker that lags may still be running it, and would write its state again.
        let is_at_rest = node.run_state(path, &head) != RunState::Running && self.lagging(&head).await?.is_empty();
        let mut states = Vec::new();
        for slot in 0..self.backend.partitions() {
            if let Some(body) =
                self.backend.document(&Commit::state_path(flow, path, slot)).await.map_err(unavailable)?
            {
                let state = Stored::decode(body).map_err(unavailable)?;
                check_version(state.format_version).map_err(unavailable)?;
                states.push((slot, state));
            }
        }
        Ok(Found { path: path.to_owned(), is_at_rest, states })
    }
}

#[async_trait]
impl StateService for Coordinator {
    async fn get_processor_state(
        &self,
        request: Request<GetProcessorStateRequest>,
    ) -> Reply<GetProcessorStateResponse> {
        let GetProcessorStateRequest { flow, processor } = request.get_ref();
        let entries = self.stored_state(flow, processor).await?.states.into_iter().flat_map(|(slot, state)| {
            state.values.into_iter().map(move |(key, value)| StateEntry { partition: slot.into(), key, value })
        });
        Ok(GetProcessorStateResponse { entries: entries.collect() }.into())
    }

    async fn clear_processor_state(
        &self,
        request: Request<ClearProcessorStateRequest>,
    ) -> Reply<ClearProcessorStateResponse> {
        let ClearProcessorStateRequest { flow, processor } = request.get_ref();
        Caller::of(&request).note(flow, processor);
        let Found { path, is_at_rest, states } = self.stored_state(flow, processor).await?;
        if !is_at_rest {
            return Err(Status::failed_precondition(format!(
                "`{path}` may be running; stop it before clearing its state"
            )));
        }
        let (mut commit, mut count) = (Commit { urgent: true, ..Commit::new(flow) }, 0);
        for (slot, mut state) in states {
            // When its schedule last fired stays, so that clearing causes no extra firing.
            count += std::mem::take(&mut state.values).len() as u64;
            commit.states.insert(Commit::state_path(flow, &path, slot), state);
        }
        self.backend.commit(commit).await.map_err(unavailable)?.settled.await.map_err(unavailable)?;
        Ok(ClearProcessorStateResponse { count }.into())
    }
}
