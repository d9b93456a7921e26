//! `tap`: prints samples of what enters a connection.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};
use clap::Args;
use flumen_api::{TapConnectionRequest, TapConnectionResponse};
use serde_json::json;

use crate::client::{Server, flow_and_rest};
use crate::event_report::precise_time;
use crate::exit::{Exit, Outcome, WrongUsage};
use crate::output::{Output, printable};

#[derive(Args)]
pub struct Tap {
    /// The connection. Quote a name with `->` in it
    #[arg(value_name = "NAME/CONNECTION")]
    target: String,
    /// The most samples each second
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u32).range(1..=1000))]
    rate: u32,
    /// End after this many
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    #[command(flatten)]
    server: Server,
}

impl Tap {
    pub async fn run(self, output: Output) -> Outcome {
        let (flow, connection) = flow_and_rest(&self.target);
        if connection.is_empty() {
            return Err(WrongUsage(format!("name a connection; `flumen status {flow} --json` lists them")).into());
        }
        let request = TapConnectionRequest { flow, connection, rate: self.rate };
        let mut samples = super::events::client(self.server.transport()?).tap_connection(request).await?.into_inner();
        eprintln!("Tapping `{}`; Ctrl-C ends it.", printable(&self.target));
        for _ in 0..self.count.unwrap_or(u64::MAX) {
            let Some(sample) = samples.message().await? else { anyhow::bail!("the server has shut down") };
            writeln!(std::io::stdout(), "{}", if output.is_json { as_line(sample) } else { as_text(sample) })?;
        }
        Ok(Exit::Done)
    }
}

fn as_line(TapConnectionResponse { event, content }: TapConnectionResponse) -> String {
    let event = event.unwrap_or_default();
    let mut line = json!({
        "time": precise_time(event.time_ms), "event": event.id, "uuid": event.uuid, "size": event.size,
        "attributes": event.attributes,
    });
    if let Some(content) = content {
        line["truncated"] = (Some(content.len() as u64) < event.size).into();
        match str::from_utf8(&content) {
            Ok(text) => line["content"] = text.into(),
            Err(_) => line["content_base64"] = BASE64_STANDARD.encode(&content).into(),
        }
    }
    line.to_string()
}

fn as_text(TapConnectionResponse { event, content }: TapConnectionResponse) -> String {
    let event = event.unwrap_or_default();
    let attributes: Vec<_> = event.attributes.iter().map(|(name, value)| format!("{name}={value}")).collect();
    let content = match content {
        Some(content) if Some(content.len() as u64) < event.size => format!("{}…", String::from_utf8_lossy(&content)),
        Some(content) => String::from_utf8_lossy(&content).into_owned(),
        None => "(its content is not retained)".to_owned(),
    };
    let (time, attributes) = (precise_time(event.time_ms), printable(&attributes.join("  ")));
    format!("{time}  {}\n  {attributes}\n  {}", event.uuid, printable(&content))
}
