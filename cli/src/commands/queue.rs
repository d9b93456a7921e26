//! `queue`: looks at the FlowFiles that wait in a connection, and takes them out.

use std::io::{IsTerminal, Write};

use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use clap::{Args, Subcommand};
use flumen_api::client::Transport;
use flumen_api::queue_service_client::QueueServiceClient;
use flumen_api::{
    DropFlowFilesRequest, FlowFile, ListFlowFilesRequest, MESSAGE_BYTES, MoveFlowFilesRequest, ReadContentRequest,
    RetryFlowFilesRequest, Selection,
};
use flumen_processor::DataSize;
use serde_json::{Value, json};

use crate::client::{ServerOrDirectory, flow_and_rest};
use crate::exit::{Exit, Outcome, WrongUsage};
use crate::output::{Output, counted, printable, printable_lines, table};
use crate::progress::waiting;

/// How much content `show` prints beside the attributes.
const PREVIEW_BYTES: usize = 64 << 10;

type Client = QueueServiceClient<Transport>;

#[derive(Subcommand)]
pub enum Queue {
    /// List waiting FlowFiles, in the order in which they will be served
    List {
        #[command(flatten)]
        which: Which,
        /// The most to list [default: 100, or 10000 with --json]
        #[arg(long, value_parser = clap::value_parser!(u32).range(1..1_000_000))]
        limit: Option<u32>,
    },
    /// Show the first selected FlowFile's attributes and content
    Show {
        #[command(flatten)]
        which: Which,
        /// Print the whole content, and nothing else
        #[arg(long)]
        content: bool,
    },
    /// Drop FlowFiles for good
    Empty(Which),
    /// Move FlowFiles to another connection
    Move {
        #[command(flatten)]
        which: Which,
        /// A connection of the same flow
        #[arg(long, value_name = "CONNECTION")]
        to: String,
    },
    /// Send failed FlowFiles back to where they failed
    Retry(Which),
}

#[derive(Args)]
pub struct Which {
    /// A connection, or NAME/quarantine. Quote a name with `->` in it
    #[arg(value_name = "NAME/CONNECTION")]
    target: String,
    /// Only FlowFiles for which this is true, such as '${food:equals("pizza")}'
    #[arg(long = "where", value_name = "EXPR")]
    condition: Option<String>,
    /// Only this FlowFile
    #[arg(long)]
    uuid: Option<String>,
    #[command(flatten)]
    place: ServerOrDirectory,
}

impl Queue {
    pub async fn run(self, output: Output) -> Outcome {
        let (Self::List { which, .. }
        | Self::Show { which, .. }
        | Self::Move { which, .. }
        | Self::Empty(which)
        | Self::Retry(which)) = &self;
        let (flow, connection) = flow_and_rest(&which.target);
        if connection.is_empty() {
            return Err(WrongUsage(format!(
                "name a connection, as in `{flow}/quarantine`; `flumen status {flow}` shows where FlowFiles wait"
            ))
            .into());
        }
        let selection = Selection { flow, connection, condition: which.condition.clone(), uuid: which.uuid.clone() };
        let act = async |transport| {
            self.act(Client::new(transport).max_decoding_message_size(MESSAGE_BYTES), selection, output).await
        };
        which.place.with(act).await
    }

    async fn act(&self, mut client: Client, selection: Selection, output: Output) -> Outcome {
        let done = |verb: &str, count: u64| {
            output.print(|| json!({ "count": count }), || format!("{verb} {}.", counted(count, "FlowFile")))
        };
        match self {
            Self::List { limit, .. } => {
                list(client, selection, limit.unwrap_or(if output.is_json { 10_000 } else { 100 }), output).await?
            }
            Self::Show { content: true, .. } => copy_content(client, selection).await?,
            Self::Show { .. } => show(client, selection, output).await?,
            Self::Empty(_) => {
                let request = DropFlowFilesRequest { selection: Some(selection) };
                done("Dropped", waiting("Dropping", client.drop_flow_files(request)).await?.get_ref().count)?;
            }
            Self::Move { to, .. } => {
                let request = MoveFlowFilesRequest { selection: Some(selection), destination: to.clone() };
                done("Moved", waiting("Moving", client.move_flow_files(request)).await?.get_ref().count)?;
            }
            Self::Retry(_) => {
                let retried = waiting(
                    "Sending back",
                    client.retry_flow_files(RetryFlowFilesRequest { selection: Some(selection) }),
                )
                .await?
                .into_inner();
                done("Sent back", retried.count)?;
                anyhow::ensure!(
                    retried.stranded == 0,
                    "{} stayed, having no `error.connection` or `error.component` that leads anywhere in the flow; use `flumen queue move`",
                    counted(retried.stranded, "FlowFile")
                );
            }
        }
        Ok(Exit::Done)
    }
}

async fn fetch(client: &mut Client, selection: Selection, limit: u32) -> Result<Vec<FlowFile>> {
    let mut parts = client
        .list_flow_files(ListFlowFilesRequest { selection: Some(selection), limit, page_token: String::new() })
        .await?
        .into_inner();
    let mut flowfiles = Vec::new();
    while let Some(part) = parts.message().await? {
        flowfiles.extend(part.flowfiles);
    }
    Ok(flowfiles)
}

fn as_json(flowfile: &FlowFile) -> Value {
    json!({ "uuid": flowfile.uuid, "size": flowfile.size, "attributes": flowfile.attributes })
}

async fn list(mut client: Client, selection: Selection, limit: u32, output: Output) -> Result<()> {
    let mut flowfiles = waiting("Looking", fetch(&mut client, selection, limit + 1)).await?;
    let has_more = flowfiles.drain(flowfiles.len().min(limit as usize)..).next().is_some();
    let row = |flowfile: &FlowFile| {
        let attribute = |name: &str| flowfile.attributes.get(name).cloned().unwrap_or_default();
        [flowfile.uuid.clone(), DataSize(flowfile.size).to_string(), attribute("filename"), attribute("error.message")]
    };
    let as_text = || match flowfiles.is_empty() {
        true => "No FlowFiles.".to_owned(),
        false => table(["UUID", ">SIZE", "FILENAME", "ERROR"], flowfiles.iter().map(row)),
    };
    output.print(|| flowfiles.iter().map(as_json).collect(), as_text)?;
    if has_more {
        eprintln!("note: these are the first {limit}; --limit lists more");
    }
    Ok(())
}

async fn copy_content(mut client: Client, selection: Selection) -> Result<()> {
    let mut parts = client.read_content(ReadContentRequest { selection: Some(selection) }).await?.into_inner();
    let mut stdout = std::io::stdout();
    while let Some(part) = parts.message().await? {
        match stdout.is_terminal() {
            true => stdout.write_all(printable_lines(&String::from_utf8_lossy(&part.chunk)).as_bytes())?,
            false => stdout.write_all(&part.chunk)?,
        }
    }
    Ok(stdout.flush()?)
}

async fn show(mut client: Client, selection: Selection, output: Output) -> Result<()> {
    let flowfile = fetch(&mut client, selection.clone(), 1).await?.pop().context("no such FlowFile waits there")?;
    let selection = Some(Selection { uuid: Some(flowfile.uuid.clone()), ..selection });
    let mut parts = client.read_content(ReadContentRequest { selection }).await?.into_inner();
    let mut content = parts.message().await?.unwrap_or_default().chunk;
    content.truncate(PREVIEW_BYTES);
    let is_cut = (content.len() as u64) < flowfile.size;
    let with_content = || {
        let mut shown = as_json(&flowfile);
        match str::from_utf8(&content) {
            Ok(text) => shown["content"] = text.into(),
            Err(_) => shown["content_base64"] = BASE64_STANDARD.encode(&content).into(),
        }
        shown["truncated"] = is_cut.into();
        shown
    };
    let as_text = || {
        let attributes =
            flowfile.attributes.iter().map(|(name, value)| format!("{}: {}\n", printable(name), printable(value)));
        let rest = if is_cut { "\n… (--content prints all of it)" } else { "" };
        let (size, content) = (DataSize(flowfile.size), String::from_utf8_lossy(&content));
        format!("FlowFile {}, {size}\n\n{}\n{content}{rest}", flowfile.uuid, attributes.collect::<String>())
    };
    Ok(output.print(with_content, as_text)?)
}
