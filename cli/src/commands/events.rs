//! `events`, `lineage` and `replay`.

use std::io::{IsTerminal, Write};

use anyhow::Result;
use clap::Args;
use flumen_api::client::Transport;
use flumen_api::event_service_client::EventServiceClient;
use flumen_api::{
    Event, EventType, GetEventRequest, GetLineageRequest, ListEventsRequest, MESSAGE_BYTES, ReadEventContentRequest,
    ReplayEventRequest,
};
use serde_json::json;

use crate::client::ServerOrDirectory;
use crate::event_report::{as_json, as_table, in_full};
use crate::exit::{Exit, Outcome};
use crate::flow_file::key_and_value;
use crate::output::{Output, printable_lines};
use crate::progress::waiting;

pub fn client(transport: Transport) -> EventServiceClient<Transport> {
    EventServiceClient::new(transport).max_decoding_message_size(MESSAGE_BYTES)
}

fn print(events: &[Event], output: Output) -> Result<()> {
    Ok(output.print(|| events.iter().map(as_json).collect(), || as_table(events))?)
}

#[derive(Args)]
pub struct Events {
    /// The flow
    name: String,
    /// Show this one event in full
    #[arg(conflicts_with_all = ["component", "uuid", "attributes", "types", "since", "until", "limit", "page"])]
    event: Option<String>,
    /// Print the FlowFile's content at that event, and nothing else
    #[arg(long, requires = "event")]
    content: bool,
    /// With --content: as it was before the event
    #[arg(long, requires = "content")]
    before: bool,
    /// Only events of this processor, group or connection
    #[arg(long)]
    component: Option<String>,
    /// Only events of this FlowFile
    #[arg(long)]
    uuid: Option<String>,
    /// Only events after which the FlowFile had this attribute
    #[arg(long = "attr", value_name = "NAME=VALUE", value_parser = key_and_value)]
    attributes: Vec<(String, String)>,
    /// Only these types, such as `sent,dropped` [default: all but `executed`]
    #[arg(long = "type", value_name = "TYPE", value_delimiter = ',', value_parser = event_type)]
    types: Vec<EventType>,
    /// Only events from this time on: 2030-01-31T09:00:00Z, or how long ago, such as `10 min`
    #[arg(long, value_name = "TIME", value_parser = moment)]
    since: Option<i64>,
    /// Only events before this time
    #[arg(long, value_name = "TIME", value_parser = moment)]
    until: Option<i64>,
    /// How many of the newest to list [default: 100, or 10000 with --json]
    #[arg(long, value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    limit: Option<u32>,
    /// Go on with the older events, as the note under a list says
    #[arg(long, value_name = "TOKEN")]
    page: Option<String>,
    #[command(flatten)]
    place: ServerOrDirectory,
}

fn event_type(text: &str) -> Result<EventType, String> {
    let known = || (1..).map_while(|number| EventType::try_from(number).ok());
    let word = crate::event_report::word;
    let found = known().find(|kind| word(*kind).eq_ignore_ascii_case(text.trim()));
    found.ok_or_else(|| format!("the types are {}", known().map(word).collect::<Vec<_>>().join(", ")))
}

fn moment(text: &str) -> Result<i64, &'static str> {
    let ago = || Some(flumen_model::now_ms() - flumen_processor::parse_duration(text)?.as_millis() as i64);
    let time = text.parse().ok().map(jiff::Timestamp::as_millisecond).or_else(ago);
    time.ok_or("write a time with its zone, such as 2030-01-31T09:00:00Z, or how long ago, such as `10 min`")
}

impl Events {
    pub async fn run(self, output: Output) -> Outcome {
        let act = async |transport| {
            let (mut client, flow) = (client(transport), self.name.clone());
            match self.event.clone() {
                None => self.list(client, output).await?,
                Some(id) if self.content => {
                    let request = ReadEventContentRequest { flow, id, before: self.before };
                    let (mut parts, mut stdout) =
                        (client.read_event_content(request).await?.into_inner(), std::io::stdout());
                    while let Some(part) = parts.message().await? {
                        match stdout.is_terminal() {
                            true => {
                                stdout.write_all(printable_lines(&String::from_utf8_lossy(&part.chunk)).as_bytes())?
                            }
                            false => stdout.write_all(&part.chunk)?,
                        }
                    }
                    stdout.flush()?;
                }
                Some(id) => {
                    let event =
                        client.get_event(GetEventRequest { flow, id }).await?.into_inner().event.unwrap_or_default();
                    output.print(|| as_json(&event), || in_full(&event))?;
                }
            }
            Ok(Exit::Done)
        };
        self.place.with(act).await
    }

    async fn list(&self, mut client: EventServiceClient<Transport>, output: Output) -> Result<()> {
        let limit = self.limit.unwrap_or(if output.is_json { 10_000 } else { 100 });
        let mut request = ListEventsRequest {
            flow: self.name.clone(),
            component: self.component.clone().unwrap_or_default(),
            uuid: self.uuid.clone().unwrap_or_default(),
            attributes: self.attributes.iter().cloned().collect(),
            types: self.types.iter().map(|&kind| kind.into()).collect(),
            since_ms: self.since.unwrap_or(0),
            until_ms: self.until,
            page_size: limit,
            page_token: self.page.clone().unwrap_or_default(),
        };
        let mut events = Vec::new();
        while request.page_size > 0 {
            let doing = format!("Searching, {} found", events.len());
            let page = waiting(&doing, client.list_events(request.clone())).await?.into_inner();
            events.extend(page.events);
            request.page_token = page.next_page_token;
            request.page_size =
                if request.page_token.is_empty() { 0 } else { limit.saturating_sub(events.len() as u32) };
        }
        events.reverse();
        events.sort_by_key(|event| event.time_ms);
        print(&events, output)?;
        if !request.page_token.is_empty() {
            eprintln!("note: these are the newest {limit}; for those before, add --page {}", request.page_token);
        }
        Ok(())
    }
}

#[derive(Args)]
pub struct Lineage {
    /// The flow
    name: String,
    /// The FlowFile
    uuid: String,
    /// The most ancestors, and the most descendants, to follow
    #[arg(long, default_value_t = 100, value_parser = clap::value_parser!(u32).range(1..=5000))]
    limit: u32,
    #[command(flatten)]
    place: ServerOrDirectory,
}

impl Lineage {
    pub async fn run(self, output: Output) -> Outcome {
        let request = GetLineageRequest { flow: self.name, uuid: self.uuid, limit: self.limit };
        let act = async |transport| {
            let lineage = waiting("Following the lineage", client(transport).get_lineage(request)).await?.into_inner();
            print(&lineage.events, output)?;
            if lineage.truncated {
                eprintln!("note: it has more ancestors or descendants than these; --limit follows more");
            }
            Ok(Exit::Done)
        };
        self.place.with(act).await
    }
}

#[derive(Args)]
pub struct Replay {
    /// The flow
    name: String,
    /// An event, as `flumen events` lists it
    event: String,
    /// Queue the copy here [default: where the FlowFile then waited]
    #[arg(long, value_name = "CONNECTION")]
    to: Option<String>,
    #[command(flatten)]
    place: ServerOrDirectory,
}

impl Replay {
    pub async fn run(self, output: Output) -> Outcome {
        let request = ReplayEventRequest { flow: self.name, id: self.event, connection: self.to.unwrap_or_default() };
        let act = async |transport| {
            let copy = waiting("Copying the FlowFile", client(transport).replay_event(request)).await?.into_inner();
            let as_text = || format!("Queued the copy {} in `{}`.", copy.uuid, copy.connection);
            output.print(|| json!({ "uuid": copy.uuid, "connection": copy.connection }), as_text)?;
            Ok(Exit::Done)
        };
        self.place.with(act).await
    }
}
