//! The event table's gRPC service.
//!
//! A stored event is about a whole batch and holds only what changed. All else is worked out when somebody asks.

mod history;
mod ids;
mod lineage;
mod replay;
mod search;
mod table;
mod tap;

use std::collections::BTreeMap;
use std::io::Read;

use flumen_api::event_service_server::EventService;
use flumen_api::*;
use flumen_backend::{PageKey, QUARANTINE};
use flumen_flow::find_named;
use flumen_model::{ContentReader, Id};
use futures::stream::{BoxStream, StreamExt};
use prost::Message as _;
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Request, Status, async_trait};

use self::history::{Record, State};
use self::search::Search;
use self::table::{Depth, Place, Table, is_origin};
use crate::access::Caller;
use crate::services::Reply;
use crate::{Coordinator, Result, brief, not_found};

/// Below what gRPC clients take by default.
const REPLY_BYTES: usize = 3 << 20;
const CHUNK_BYTES: u64 = 512 << 10;

fn describe(record: &Record, sees_data: bool) -> Event {
    let Record { step, before, after } = record;
    let attributes = |state: &State| -> BTreeMap<_, _> {
        let shown = state.attributes.iter().filter(|_| sees_data);
        shown.map(|(name, value)| (name.to_string(), value.to_string())).collect()
    };
    Event {
        id: record.id(),
        time_ms: step.event.time_ms,
        r#type: step.event.r#type,
        component: step.event.component.clone(),
        uuid: step.id.map(|id| id.to_string()).unwrap_or_default(),
        relationship: step.event.relationship.clone(),
        connection: step.event.connection.clone(),
        worker: step.event.worker.clone(),
        details: if sees_data { step.event.details.clone() } else { String::new() },
        parents: step.parents.iter().take(Depth::USUAL.parents).map(Id::to_string).collect(),
        parent_count: step.parent_count as u64,
        attributes_before: attributes(before),
        attributes: attributes(after),
        incomplete: !after.is_complete,
        size: after.content.as_ref().map(|content| content.size),
        execution: step.event.execution.map(|done| Execution {
            taken: done.taken,
            sent: done.sent,
            failed: done.failed,
        }),
    }
}

/// As many as fit in `bytes`, and at least one.
fn fitting(records: &[Record], sees_data: bool, bytes: usize) -> Vec<Event> {
    let mut used = 0;
    let fits = |event: &Event| {
        let is_first = used == 0;
        used += event.encoded_len() + 8;
        is_first || used <= bytes
    };
    records.iter().map(|record| describe(record, sees_data)).take_while(fits).collect()
}

fn token_of(Place(page, index, row): Place) -> String {
    format!("{}-{}-{index}-{row}", page.written_ms, page.order)
}

fn place_of(token: &str) -> Result<Option<Place>> {
    let read = || {
        let [time, order, index, row] = token.split('-').collect::<Vec<_>>()[..] else { return None };
        let page = PageKey { written_ms: time.parse().ok()?, order: order.parse().ok()? };
        Some(Place(page, index.parse().ok()?, row.parse().ok()?))
    };
    match read() {
        None if !token.is_empty() => Err(Status::invalid_argument("the page token is not one that was given out")),
        place => Ok(place),
    }
}

fn uuid_of(text: &str) -> Result<Id> {
    text.trim().parse::<Id>().map_err(|error| Status::invalid_argument(brief(error.to_string())))
}

fn bounded(asked: u32, usual: u32, most: u32) -> usize {
    (if asked == 0 { usual } else { asked.min(most) }) as usize
}

impl Coordinator {
    async fn events_of(&self, flow: &str) -> Result<Table> {
        Ok(Table { backend: self.backend.clone(), flow: self.last_entry(flow).await?.name })
    }

    async fn drawn_connection(&self, flow: &str, name: &str) -> Result<String> {
        let deployed = self.deployed(&self.live_entry(flow).await?).await?;
        let known = || deployed.flow.connections.iter().map(|connection| &*connection.name).chain([QUARANTINE]);
        let found = find_named(known().map(|known| (known, known)), name);
        found.map(str::to_owned).ok_or_else(|| not_found("connection", name, known()))
    }
}

#[async_trait]
impl EventService for Coordinator {
    type ReadEventContentStream = ReceiverStream<Result<ReadEventContentResponse>>;
    type TapConnectionStream = BoxStream<'static, Result<TapConnectionResponse>>;

    async fn list_events(&self, request: Request<ListEventsRequest>) -> Reply<ListEventsResponse> {
        let (sees_data, mut asked) = (Caller::of(&request).sees_data(), request.into_inner());
        if !sees_data && !asked.attributes.is_empty() {
            return Err(Status::permission_denied("searching by attribute needs the role operator"));
        }
        let uuid = Some(asked.uuid).filter(|uuid| !uuid.is_empty()).or_else(|| asked.attributes.remove("uuid"));
        let search = Search {
            uuid: uuid.as_deref().map(uuid_of).transpose()?,
            component: asked.component,
            attributes: asked.attributes,
            types: asked.types,
            time_ms: asked.since_ms.max(0)..asked.until_ms.unwrap_or(i64::MAX),
            ..Search::default()
        };
        let (table, count) = (self.events_of(&asked.flow).await?, bounded(asked.page_size, 100, 10_000));
        let (records, has_more) = table.search(&search, place_of(&asked.page_token)?, count).await?;
        let mut events = fitting(&records, sees_data, REPLY_BYTES);
        let last = records[..events.len()].last().filter(|_| has_more || events.len() < records.len());
        events.sort_by_key(|event| std::cmp::Reverse(event.time_ms));
        let next_page_token = last.map(|record| token_of(record.step.place)).unwrap_or_default();
        Ok(ListEventsResponse { events, next_page_token }.into())
    }

    async fn get_lineage(&self, request: Request<GetLineageRequest>) -> Reply<GetLineageResponse> {
        let (sees_data, asked) = (Caller::of(&request).sees_data(), request.into_inner());
        let (table, id) = (self.events_of(&asked.flow).await?, uuid_of(&asked.uuid)?);
        let (records, is_cut) = table.lineage(id, bounded(asked.limit, 100, 5000)).await?;
        if records.is_empty() {
            return Err(Status::not_found(format!("no event names the FlowFile {id}; it may be past its retention")));
        }
        let events = fitting(&records, sees_data, MESSAGE_BYTES / 2);
        Ok(GetLineageResponse { truncated: is_cut || events.len() < records.len(), events }.into())
    }

    async fn get_event(&self, request: Request<GetEventRequest>) -> Reply<GetEventResponse> {
        let record = self.events_of(&request.get_ref().flow).await?.event(&request.get_ref().id).await?;
        Ok(GetEventResponse { event: Some(describe(&record, Caller::of(&request).sees_data())) }.into())
    }

    async fn read_event_content(
        &self,
        request: Request<ReadEventContentRequest>,
    ) -> Reply<Self::ReadEventContentStream> {
        let (asked, blobs) = (request.into_inner(), self.backend.blobs());
        let record = self.events_of(&asked.flow).await?.event(&asked.id).await?;
        if asked.before && is_origin(&record.step.event) && record.before.content.is_none() {
            return Err(Status::failed_precondition("the FlowFile had no content before the event that made it"));
        }
        let content = replay::content_of(if asked.before { &record.before } else { &record.after })?;
        let (sender, receiver) = tokio::sync::mpsc::channel(2);
        tokio::task::spawn_blocking(move || {
            let mut reader = ContentReader::new(content.view(), &*blobs);
            loop {
                let mut chunk = Vec::new();
                let read = reader.by_ref().take(CHUNK_BYTES).read_to_end(&mut chunk);
                let is_last = !matches!(read, Ok(1..));
                let part = read.map(|_| ReadEventContentResponse { chunk }).map_err(replay::unreadable);
                if sender.blocking_send(part).is_err() || is_last {
                    return;
                }
            }
        });
        Ok(ReceiverStream::new(receiver).into())
    }

    async fn replay_event(&self, request: Request<ReplayEventRequest>) -> Reply<ReplayEventResponse> {
        let (caller, asked) = (Caller::of(&request), request.into_inner());
        caller.note(&asked.flow, &asked.id);
        let table = self.events_of(&asked.flow).await?;
        let record = table.event(&asked.id).await?;
        let state = if is_origin(&record.step.event) { &record.after } else { &record.before };
        let name = if asked.connection.is_empty() { &*state.connection } else { &asked.connection };
        if name.is_empty() {
            return Err(Status::failed_precondition("it is not known where the FlowFile waited; name a connection"));
        }
        let connection = self.drawn_connection(&asked.flow, name).await?;
        let uuid = table.replay(&record, state, &connection).await?.to_string();
        caller.note(&asked.flow, format!("{} as {uuid} into `{connection}`", asked.id));
        Ok(ReplayEventResponse { uuid, connection }.into())
    }

    async fn tap_connection(&self, request: Request<TapConnectionRequest>) -> Reply<Self::TapConnectionStream> {
        let asked = request.into_inner();
        let connection = self.drawn_connection(&asked.flow, &asked.connection).await?;
        let samples = tap::samples(self.events_of(&asked.flow).await?, connection, bounded(asked.rate, 10, 1000));
        Ok(samples.take_until(self.shutdown.clone().cancelled_owned()).boxed().into())
    }
}
