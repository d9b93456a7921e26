//! Puts a client's FlowFiles into the queue of an input port, from which workers pass them on.

use std::collections::HashSet;

use flumen_api::{NewFlowFile, SendFlowFilesRequest};
use flumen_backend::{Commit, Message, Outgoing, QueueId, port_connection};
use flumen_flow::Flow;
use flumen_model::{Batch, BatchBuilder, wire};
use flumen_storage::EventType;
use tonic::Status;

use super::{event, find_port};
use crate::{Coordinator, Result, unavailable};

const MOST_FLOWFILES: usize = 10_000;
/// Each name is a column as long as the batch.
const MOST_NAMES: usize = 1_000;

impl Coordinator {
    /// Gives the uuids, once the FlowFiles are durable.
    pub(super) async fn send(&self, request: SendFlowFilesRequest) -> Result<Vec<String>> {
        let SendFlowFilesRequest { flow, port, flowfiles } = request;
        let names: HashSet<_> = flowfiles.iter().flat_map(|flowfile| flowfile.attributes.keys()).collect();
        if flowfiles.len() > MOST_FLOWFILES || names.len() > MOST_NAMES {
            return Err(Status::invalid_argument(format!(
                "one call takes at most {MOST_FLOWFILES} FlowFiles, with {MOST_NAMES} different attribute names"
            )));
        }
        let deployed = self.deployed(&self.live_entry(&flow).await?).await?;
        let node = find_port(&deployed.flow, &port, true)?;
        self.check_room(&deployed.flow, node).await?;
        if flowfiles.is_empty() {
            return Ok(Vec::new());
        }
        let port = &deployed.flow.nodes[node].path;
        let (queue, blobs) = (QueueId::new(&flow, &port_connection(port), 0), self.backend.blobs());
        let encode = move || {
            let batch = batch_of(flowfiles);
            let messages = Message::divide(batch.clone()).into_iter().map(|part| Message::encode(&part, &*blobs));
            let outgoing = messages.map(|message| Ok(Outgoing::queued(queue.clone(), message?)));
            outgoing.collect::<std::io::Result<Vec<_>>>().map(|outgoing| (batch, outgoing))
        };
        let (batch, outgoing) = tokio::task::spawn_blocking(encode).await.map_err(unavailable)?.map_err(unavailable)?;
        let mut created = event(EventType::Created, port, &batch);
        let attributes = batch.columns().filter_map(|(name, column)| wire::encode_attribute(name, column, batch.len()));
        created.attributes.extend(attributes);
        created.content = Some(flumen_model::trace::encode(batch.contents()));
        self.commit_with(Commit { outgoing, ..Commit::new(&flow) }, &created).await?;
        Ok(batch.iter().map(|flowfile| flowfile.id().to_string()).collect())
    }

    /// What still waits at the port is bound for each of its connections, and so counts towards their limits.
    async fn check_room(&self, flow: &Flow, node: usize) -> Result<()> {
        let port = &flow.nodes[node].path;
        let outgoing: Vec<_> = flow.connections.iter().filter(|connection| connection.from == node).collect();
        if outgoing.is_empty() {
            return Err(Status::failed_precondition(format!("no connection leads on from the port `{port}`")));
        }
        let waiting = self.waiting(&flow.name).await?;
        let pressing = |name: &str| waiting.get(name).copied().unwrap_or_default().pressing();
        for connection in outgoing {
            let mut amount = pressing(&port_connection(port));
            amount += pressing(&connection.name);
            if connection.back_pressure.is_reached(amount.count, amount.bytes) {
                return Err(Status::resource_exhausted(format!("`{}` is full; send again later", connection.name)));
            }
        }
        Ok(())
    }
}

fn batch_of(flowfiles: Vec<NewFlowFile>) -> Batch {
    let mut batch = BatchBuilder::default();
    for NewFlowFile { attributes, content } in flowfiles {
        batch.push_bytes(&content);
        for (name, value) in attributes.iter().filter(|(name, _)| *name != "uuid") {
            batch.set(name, value);
        }
    }
    batch.finish().with_core_attributes()
}
