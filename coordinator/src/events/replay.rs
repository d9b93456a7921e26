//! Gets at a FlowFile as it was at an event: to read its content, or to queue a copy.

use std::io;

use flumen_backend::{Commit, Message, Outgoing, QueueId};
use flumen_model::{
    Batch, BatchBuilder, Blobs, Content, ContentReader, ContentWriter, Id, MissingContent, now_ms, trace, wire,
};
use flumen_storage::{Event, EventType};
use tonic::Status;

use super::history::{Reach, Record, State};
use super::table::{Depth, Table};
use crate::{Result, brief, unavailable};

fn not_retained() -> Status {
    Status::failed_precondition("its content is not retained: it is past --content-retention, or too much to copy")
}

pub fn content_of(state: &State) -> Result<Content> {
    state.content.as_ref().and_then(|traced| traced.content.clone()).ok_or_else(not_retained)
}

pub fn unreadable(error: io::Error) -> Status {
    if error.get_ref().is_some_and(|cause| cause.is::<MissingContent>()) { not_retained() } else { unavailable(error) }
}

/// With content of its own, since the retained content may go at any moment.
fn copy_of(state: &State, content: &Content, blobs: std::sync::Arc<dyn Blobs>) -> io::Result<Batch> {
    let (mut writer, mut batch) = (ContentWriter::new(blobs.clone()), BatchBuilder::default());
    ContentReader::new(content.view(), &*blobs).copy_to(&mut writer)?;
    batch.push(writer.finish()?.view());
    for (name, value) in state.attributes.iter() {
        batch.set(name, value);
    }
    Ok(batch.finish())
}

impl Table {
    pub async fn event(&self, id: &str) -> Result<Record> {
        let uuid = id.split_once('.').and_then(|(uuid, _)| uuid.parse::<Id>().ok());
        let uuid = uuid.ok_or_else(|| Status::invalid_argument(brief(format!("`{id}` is not the id of an event"))))?;
        let mut steps = Vec::new();
        self.add_steps(&mut steps, &[uuid], Depth::WITH_CONTENT, Reach::All).await?;
        let mut records = self.with_states(steps, Depth::WITH_CONTENT).await?.into_iter();
        let found = records.find(|record| record.id().eq_ignore_ascii_case(id));
        found.ok_or_else(|| Status::not_found(brief(format!("there is no event `{id}`; it may be past its retention"))))
    }

    /// Gives the copy's uuid.
    pub async fn replay(&self, record: &Record, state: &State, connection: &str) -> Result<Id> {
        if !state.is_complete {
            return Err(Status::failed_precondition(
                "its earlier events are past their retention, so its attributes are not known",
            ));
        }
        let (content, blobs) = (content_of(state)?, self.backend.blobs());
        let batch = tokio::task::block_in_place(|| copy_of(state, &content, blobs.clone())).map_err(unreadable)?;
        let message = tokio::task::block_in_place(|| Message::encode(&batch, &*blobs)).map_err(unavailable)?;
        let (id, mut commit) = (batch.flowfile(0).id(), Commit::new(&self.flow));
        commit.outgoing.push(Outgoing::queued(QueueId::new(&self.flow, connection, 0), message));
        commit.events.push(&Event {
            time_ms: now_ms(),
            r#type: EventType::Replayed.into(),
            component: connection.to_owned(),
            connection: connection.to_owned(),
            details: format!("from the event {}", record.id()),
            ids: Some(wire::encode_ids([id].into_iter())),
            parents: Some(wire::encode_ids(record.step.id.into_iter())),
            attributes: batch.columns().filter_map(|(name, column)| wire::encode_attribute(name, column, 1)).collect(),
            content: Some(trace::encode(batch.contents())),
            ..Event::default()
        });
        self.backend.commit(commit).await.map_err(unavailable)?.settled.await.map_err(unavailable)?;
        Ok(id)
    }
}
