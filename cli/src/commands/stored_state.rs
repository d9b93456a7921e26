//! `state`: what a processor remembers between runs.

use clap::{Args, Subcommand};
use flumen_api::state_service_client::StateServiceClient;
use flumen_api::{ClearProcessorStateRequest, GetProcessorStateRequest, MESSAGE_BYTES, StateEntry};
use serde_json::json;

use crate::client::{ServerOrDirectory, flow_and_rest};
use crate::exit::{Exit, Outcome, WrongUsage};
use crate::output::{Output, counted, table};

#[derive(Subcommand)]
pub enum State {
    /// Show a processor's stored state
    Show(Whose),
    /// Make a stopped processor forget its state
    Clear(Whose),
}

#[derive(Args)]
pub struct Whose {
    /// A flow's processor
    #[arg(value_name = "NAME/PROCESSOR")]
    target: String,
    #[command(flatten)]
    place: ServerOrDirectory,
}

impl State {
    pub async fn run(self, output: Output) -> Outcome {
        let (Self::Show(whose) | Self::Clear(whose)) = &self;
        let (flow, processor) = flow_and_rest(&whose.target);
        if processor.is_empty() {
            return Err(WrongUsage(format!("name a processor, as in `{flow}/PROCESSOR`")).into());
        }
        let act = async |transport| {
            let mut client = StateServiceClient::new(transport).max_decoding_message_size(MESSAGE_BYTES);
            if let Self::Clear(_) = self {
                let count =
                    client.clear_processor_state(ClearProcessorStateRequest { flow, processor }).await?.get_ref().count;
                output.print(|| json!({ "count": count }), || format!("Cleared {}.", counted(count, "value")))?;
                return Ok(Exit::Done);
            }
            let entries =
                client.get_processor_state(GetProcessorStateRequest { flow, processor }).await?.into_inner().entries;
            let entry = |e: &StateEntry| json!({ "partition": e.partition, "key": e.key, "value": e.value });
            let row = |e: &StateEntry| [e.partition.to_string(), e.key.clone(), e.value.clone()];
            let as_text = || match entries.is_empty() {
                true => "It has no state.".to_owned(),
                false => table([">PARTITION", "KEY", "VALUE"], entries.iter().map(row)),
            };
            output.print(|| entries.iter().map(entry).collect(), as_text)?;
            Ok(Exit::Done)
        };
        whose.place.with(act).await
    }
}
