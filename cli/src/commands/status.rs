//! `status`.

use clap::Args;
use flumen_api::status_service_client::StatusServiceClient;
use flumen_api::{GetStatusRequest, MESSAGE_BYTES};

use crate::client::ServerOrDirectory;
use crate::exit::{Exit, Outcome};
use crate::output::Output;
use crate::report;

#[derive(Args)]
pub struct Status {
    /// The flow [default: all flows]
    name: Option<String>,
    #[command(flatten)]
    place: ServerOrDirectory,
}

impl Status {
    pub async fn run(self, output: Output) -> Outcome {
        let show = async |transport| {
            let mut client = StatusServiceClient::new(transport).max_decoding_message_size(MESSAGE_BYTES);
            let flows = client
                .get_status(GetStatusRequest { flow: self.name.clone().unwrap_or_default() })
                .await?
                .into_inner()
                .flows;
            let as_json = || match (&self.name, &*flows) {
                (Some(_), [flow]) => report::as_json(flow),
                _ => flows.iter().map(report::as_json).collect(),
            };
            let as_text = || match &*flows {
                [] => "No flow is deployed.".to_owned(),
                flows => flows.iter().map(report::as_text).collect::<Vec<_>>().join("\n\n"),
            };
            output.print(as_json, as_text)?;
            Ok(Exit::Done)
        };
        self.place.with(show).await
    }
}
