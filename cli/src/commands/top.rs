//! `top`: how fast each processor and connection moves, refreshed.

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use clap::Args;
use flumen_api::status_service_client::StatusServiceClient;
use flumen_api::{FlowStatus, GetStatusRequest, MESSAGE_BYTES, ProcessorStatus};
use flumen_processor::DataSize;
use serde::Serialize;

use crate::client::Server;
use crate::exit::{Exit, Outcome};
use crate::output::{Output, printable, table};

const ROWS: usize = 20;

#[derive(Args)]
pub struct Top {
    /// The flow [default: all flows]
    name: Option<String>,
    /// The time between refreshes, at least 100 millis
    #[arg(long, value_name = "DURATION", default_value = "1 sec", value_parser = crate::retention::duration)]
    interval: Duration,
    /// End after this many refreshes
    #[arg(long, value_parser = clap::value_parser!(u64).range(1..))]
    count: Option<u64>,
    #[command(flatten)]
    server: Server,
}

#[derive(Default, Serialize)]
struct Frame {
    /// The busiest first.
    processors: Vec<Processor>,
    /// The fullest first.
    connections: Vec<Connection>,
    notices: Vec<String>,
}

#[derive(Serialize)]
struct Processor {
    name: String,
    state: String,
    in_per_second: f64,
    out_per_second: f64,
    out: u64,
    blocked: String,
}

#[derive(Serialize)]
struct Connection {
    name: String,
    count: u64,
    bytes: u64,
    growth_per_second: f64,
    full: bool,
}

impl Frame {
    fn between(earlier: &[FlowStatus], flows: &[FlowStatus], seconds: f64) -> Self {
        let (mut frame, sent) = (Self::default(), |processor: &ProcessorStatus| processor.sent.values().sum::<u64>());
        for flow in flows {
            let before = earlier.iter().find(|before| before.name == flow.name).unwrap_or(flow);
            for now in &flow.processors {
                let then = before.processors.iter().find(|then| then.path == now.path).unwrap_or(now);
                frame.processors.push(Processor {
                    name: format!("{}/{}", flow.name, now.path),
                    state: now.state().as_str_name().trim_start_matches("PROCESSOR_STATE_").to_lowercase(),
                    in_per_second: now.taken.saturating_sub(then.taken) as f64 / seconds,
                    out_per_second: sent(now).saturating_sub(sent(then)) as f64 / seconds,
                    out: sent(now),
                    blocked: now.blocked.clone(),
                });
            }
            for now in &flow.connections {
                let then = before.connections.iter().find(|then| then.name == now.name).unwrap_or(now);
                frame.connections.extend((now.count + then.count > 0).then(|| Connection {
                    name: format!("{}/{}", flow.name, now.name),
                    count: now.count,
                    bytes: now.bytes,
                    growth_per_second: (now.count as f64 - then.count as f64) / seconds,
                    full: now.full,
                }));
            }
            frame.notices.extend(flow.notices.iter().map(|notice| format!("{}: {notice}", flow.name)));
        }
        let pace = |processor: &Processor| processor.in_per_second.max(processor.out_per_second);
        frame.processors.sort_by(|a, b| pace(b).total_cmp(&pace(a)));
        frame.connections.sort_by_key(|connection| std::cmp::Reverse(connection.count));
        frame
    }

    fn as_text(&self) -> String {
        let processor = |row: &Processor| {
            let (taken, sent) = (format!("{:.0}", row.in_per_second), format!("{:.0}", row.out_per_second));
            [row.name.clone(), row.state.clone(), taken, sent, row.out.to_string(), row.blocked.clone()]
        };
        let connection = |row: &Connection| {
            let (growth, full) = (format!("{:+.0}", row.growth_per_second), if row.full { "full" } else { "" });
            [row.name.clone(), row.count.to_string(), DataSize(row.bytes).to_string(), growth, full.to_owned()]
        };
        let more = |rows: usize| if rows > ROWS { format!("and {} more\n", rows - ROWS) } else { String::new() };
        let headings = ["PROCESSOR", "STATE", ">IN/S", ">OUT/S", ">OUT", "BLOCKED"];
        let mut text = table(headings, self.processors.iter().take(ROWS).map(processor)) + &more(self.processors.len());
        if !self.connections.is_empty() {
            let headings = ["CONNECTION", ">WAITING", ">SIZE", ">GROWTH/S", ""];
            text += &format!("\n{}", table(headings, self.connections.iter().take(ROWS).map(connection)));
            text += &more(self.connections.len());
        }
        self.notices.iter().fold(text, |text, notice| format!("{text}\n{}", printable(notice)))
    }
}

impl Top {
    pub async fn run(self, output: Output) -> Outcome {
        let mut client = StatusServiceClient::new(self.server.transport()?).max_decoding_message_size(MESSAGE_BYTES);
        let request = GetStatusRequest { flow: self.name.unwrap_or_default() };
        let mut last = (client.get_status(request.clone()).await?.into_inner().flows, Instant::now());
        let clear = if std::io::stdout().is_terminal() { "\x1b[H\x1b[J" } else { "" };
        for _ in 0..self.count.unwrap_or(u64::MAX) {
            tokio::time::sleep(self.interval.max(Duration::from_millis(100))).await;
            let flows = client.get_status(request.clone()).await?.into_inner().flows;
            let frame = Frame::between(&last.0, &flows, last.1.elapsed().as_secs_f64());
            last = (flows, Instant::now());
            let shown =
                if output.is_json { serde_json::to_string(&frame)? } else { clear.to_owned() + &frame.as_text() };
            writeln!(std::io::stdout(), "{shown}")?;
        }
        Ok(Exit::Done)
    }
}
