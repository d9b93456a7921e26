//! `start`, `stop`, `run-once`, `enable` and `disable`.

use clap::Args;
use flumen_api::flow_service_client::FlowServiceClient;
use flumen_api::{ChangeStateRequest, ChangeStateResponse, StateChange};
use serde_json::json;

use crate::client::{ServerOrDirectory, flow_and_rest, warn_of_lagging};
use crate::exit::{Exit, Outcome};
use crate::output::Output;

#[derive(Args)]
pub struct Target {
    /// A flow, or one of its groups or processors
    #[arg(value_name = "NAME[/COMPONENT]")]
    target: String,
    #[command(flatten)]
    place: ServerOrDirectory,
}

impl Target {
    pub async fn change(self, change: StateChange, output: Output) -> Outcome {
        let (flow, component) = flow_and_rest(&self.target);
        let order = async |transport| {
            let request = ChangeStateRequest { flow, component, change: change.into() };
            let ChangeStateResponse { changed, skipped, lagging_workers } =
                FlowServiceClient::new(transport).change_state(request).await?.into_inner();
            let as_text = || {
                let headline = match change {
                    _ if changed.is_empty() => "Nothing changed.".to_owned(),
                    StateChange::Start => format!("Started {}.", changed.join(", ")),
                    StateChange::RunOnce => format!("Running once: {}.", changed.join(", ")),
                    StateChange::Enable => format!("Enabled, and stopped until started: {}.", changed.join(", ")),
                    StateChange::Disable => format!("Disabled {}.", changed.join(", ")),
                    StateChange::Stop | StateChange::Unspecified => format!("Stopped {}.", changed.join(", ")),
                };
                headline
                    + &skipped
                        .iter()
                        .map(|(path, reason)| format!("\n`{path}` cannot run: {reason}"))
                        .collect::<String>()
            };
            output.print(|| json!({ "changed": changed, "skipped": skipped }), as_text)?;
            warn_of_lagging(&lagging_workers);
            Ok(Exit::Done)
        };
        self.place.with(order).await
    }
}
