//! Delivers what waits before an output port to a client, and lets go of it once the client has acknowledged it.

use std::sync::Arc;
use std::time::Duration;

use flumen_api::receive_flow_files_request::Step;
use flumen_api::receive_flow_files_response::Part;
use flumen_api::{Delivered, ReceiveFlowFilesRequest, ReceiveFlowFilesResponse, Subscription};
use flumen_backend::{Commit, Delivery, Message, Position};
use flumen_model::now_ms;
use flumen_storage::EventType;
use tokio::sync::mpsc;
use tokio::task::spawn_blocking;
use tonic::{Status, Streaming};

use super::{event, find_port};
use crate::services::{chunks, listed};
use crate::{Coordinator, Result, unavailable};

const DEFAULT_LIMIT: u32 = 1000;
const ACKNOWLEDGE_WITHIN: Duration = Duration::from_secs(10 * 60);
const POLL: Duration = Duration::from_millis(200);

type Replies = mpsc::Sender<Result<ReceiveFlowFilesResponse>>;

pub fn start(
    coordinator: Arc<Coordinator>,
    requests: Streaming<ReceiveFlowFilesRequest>,
) -> mpsc::Receiver<Result<ReceiveFlowFilesResponse>> {
    let (replies, receiver) = mpsc::channel(4);
    tokio::spawn(async move {
        let shutdown = coordinator.shutdown.clone();
        let mut session = Session { coordinator, requests, replies: replies.clone() };
        let ending = tokio::select! {
            // First, so that an acknowledgement that has arrived is committed even if the client has left.
            biased;
            ending = session.run() => ending,
            () = shutdown.cancelled() => Err(Status::unavailable("the coordinator is shutting down")),
        };
        if let Err(status) = ending {
            let _ = replies.send(Err(status)).await;
        }
    });
    receiver
}

fn reply(part: Part) -> Result<ReceiveFlowFilesResponse> {
    Ok(ReceiveFlowFilesResponse { part: Some(part) })
}

fn gone<T>(_: T) -> Status {
    Status::cancelled("the client has gone")
}

struct Session {
    coordinator: Arc<Coordinator>,
    requests: Streaming<ReceiveFlowFilesRequest>,
    replies: Replies,
}

impl Session {
    async fn run(&mut self) -> Result<()> {
        let Some(Step::Subscribe(subscription)) = self.requests.message().await?.and_then(|request| request.step)
        else {
            return Err(Status::invalid_argument("the first message must be `subscribe`"));
        };
        let mut number = 1;
        while !self.replies.is_closed() {
            if let Some((port, position, delivery)) = self.take(&subscription, number).await? {
                let limit = if subscription.limit == 0 { DEFAULT_LIMIT } else { subscription.limit };
                if !self.deliver(&port, position, delivery, limit as usize, number).await? {
                    break;
                }
                number += 1;
            } else if let Ok(request) = tokio::time::timeout(POLL, self.requests.message()).await {
                let early = |_| Err(Status::invalid_argument("there is no delivery to acknowledge"));
                return request?.map_or(Ok(()), early);
            }
        }
        Ok(())
    }

    /// The first message that is due and that no other client has. The port's connections take turns.
    async fn take(&self, subscription: &Subscription, turn: u64) -> Result<Option<(String, Position, Delivery)>> {
        let (coordinator, backend) = (&self.coordinator, &self.coordinator.backend);
        let deployed = coordinator.deployed(&coordinator.live_entry(&subscription.flow).await?).await?;
        let (flow, node) = (&deployed.flow, find_port(&deployed.flow, &subscription.port, false)?);
        let incoming: Vec<_> = flow.connections.iter().filter(|connection| connection.to == node).collect();
        for connection in incoming.iter().cycle().skip(turn as usize % incoming.len().max(1)).take(incoming.len()) {
            let mut depth = 1;
            loop {
                let positions = backend.positions(&flow.name, &connection.name, depth).await.map_err(unavailable)?;
                let seen: u64 = positions.iter().map(|position| position.amount.count as u64).sum();
                for position in positions.into_iter().filter(|position| position.wake_ms <= now_ms()) {
                    if let Some(delivery) = backend.take(&position).await.map_err(unavailable)? {
                        return Ok(Some((flow.nodes[node].path.clone(), position, delivery)));
                    }
                }
                if seen < depth {
                    break;
                }
                depth = 2 * seen;
            }
        }
        Ok(None)
    }

    /// Says whether the client acknowledged it. If not, the message goes back.
    async fn deliver(
        &mut self,
        port: &str,
        position: Position,
        delivery: Delivery,
        limit: usize,
        number: u64,
    ) -> Result<bool> {
        let Delivery { message, receipt, .. } = delivery;
        let (replies, blobs) = (self.replies.clone(), self.coordinator.backend.blobs());
        let sending = spawn_blocking(move || {
            let whole = message.decode(&*blobs).map_err(unavailable)?;
            let batch = whole.slice(0..whole.len().min(limit));
            for flowfile in batch.iter() {
                replies.blocking_send(reply(Part::Flowfile(listed(flowfile)))).map_err(gone)?;
                for chunk in chunks(flowfile, &*blobs) {
                    replies.blocking_send(reply(Part::Chunk(chunk?))).map_err(gone)?;
                }
            }
            let rest = (whole.len() > limit).then(|| Message::encode(&whole.slice(limit..whole.len()), &*blobs));
            let rest = rest.transpose().map_err(unavailable)?.map(|rest| position.leave(&message, rest));
            replies.blocking_send(reply(Part::Delivered(Delivered { number }))).map_err(gone)?;
            Result::Ok((batch, rest))
        });
        let answered = async { Result::Ok((sending.await.map_err(unavailable)??, self.requests.message().await?)) };
        let late = |_| Status::deadline_exceeded(format!("delivery {number} was not acknowledged within 10 minutes"));
        let ((batch, rest), answer) = tokio::time::timeout(ACKNOWLEDGE_WITHIN, answered).await.map_err(late)??;
        match answer.map(|request| request.step) {
            None => return Ok(false),
            Some(step) if step == Some(Step::Acknowledge(number)) => {}
            Some(_) => {
                return Err(Status::invalid_argument(format!("the next message must acknowledge delivery {number}")));
            }
        }
        let mut commit = Commit::new(&receipt.queue.flow);
        commit.replacements.extend(rest);
        commit.receipts.push(receipt);
        self.coordinator.commit_with(commit, &event(EventType::Sent, port, &batch)).await?;
        self.replies.send(reply(Part::Acknowledged(number))).await.map(|()| true).map_err(gone)
    }
}
