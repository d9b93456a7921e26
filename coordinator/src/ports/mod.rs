//! Carries FlowFiles between clients and a flow's top-level ports.

mod receive;
mod send;

use flumen_api::port_service_server::PortService;
use flumen_api::*;
use flumen_backend::Commit;
use flumen_flow::{Flow, NodeKind, find_named};
use flumen_model::{Batch, now_ms, wire};
use flumen_storage::{Event, EventType};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Streaming, async_trait};

use crate::services::Reply;
use crate::{Coordinator, Result, not_found, unavailable};

/// The service, which shares the coordinator with the tasks of its streams.
pub(crate) struct Ports(pub std::sync::Arc<Coordinator>);

/// The position of a top-level port among the flow's nodes.
fn find_port(flow: &Flow, name: &str, is_input: bool) -> Result<usize> {
    let ports = || {
        let fitting = flow.nodes.iter().zip(0..).filter(|(node, _)| match is_input {
            true => node.is_entrance(),
            false => matches!(node.kind, NodeKind::OutputPort) && !node.path.contains('/'),
        });
        fitting.map(|(node, index)| (&*node.path, index))
    };
    let what = if is_input { "top-level input port" } else { "top-level output port" };
    find_named(ports(), name).ok_or_else(|| not_found(what, name, ports().map(|(path, _)| path)))
}

fn event(kind: EventType, port: &str, batch: &Batch) -> Event {
    let ids = Some(wire::encode_ids(batch.headers().iter().map(|header| header.id)));
    Event { time_ms: now_ms(), r#type: kind.into(), component: port.to_owned(), ids, ..Event::default() }
}

impl Coordinator {
    async fn commit_with(&self, mut commit: Commit, event: &Event) -> Result<()> {
        commit.events.push(event);
        let committed = self.backend.commit(Commit { urgent: true, ..commit }).await.map_err(unavailable)?;
        committed.settled.await.map_err(unavailable)
    }
}

#[async_trait]
impl PortService for Ports {
    type ReceiveFlowFilesStream = ReceiverStream<Result<ReceiveFlowFilesResponse>>;

    async fn send_flow_files(&self, request: Request<SendFlowFilesRequest>) -> Reply<SendFlowFilesResponse> {
        Ok(SendFlowFilesResponse { uuids: self.0.send(request.into_inner()).await? }.into())
    }

    async fn receive_flow_files(
        &self,
        request: Request<Streaming<ReceiveFlowFilesRequest>>,
    ) -> Reply<Self::ReceiveFlowFilesStream> {
        Ok(ReceiverStream::new(receive::start(self.0.clone(), request.into_inner())).into())
    }
}
