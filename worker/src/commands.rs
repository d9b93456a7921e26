//! Takes commands from a coordinator. They only make changes arrive sooner, so a worker goes on without them.

use std::time::Duration;

use flumen_api::AttachRequest;
use flumen_api::attach_response::Command;
use flumen_api::client::Transport;
use flumen_api::worker_service_client::WorkerServiceClient;
use tokio::sync::watch;
use tonic::Status;

const RETRY: Duration = Duration::from_secs(1);

/// Counts the orders to reload flows. Stays attached, through any failure, for as long as the result is held.
pub fn attach(coordinator: Transport, worker: String) -> watch::Receiver<u64> {
    let (reloads, receiver) = watch::channel(0);
    tokio::spawn(async move {
        tokio::select! {
            () = stay_attached(WorkerServiceClient::new(coordinator), worker, &reloads) => {}
            () = reloads.closed() => {}
        }
    });
    receiver
}

async fn stay_attached(mut client: WorkerServiceClient<Transport>, worker: String, reloads: &watch::Sender<u64>) {
    let mut last_trouble = None;
    loop {
        let follow = async {
            let mut commands = client.attach(AttachRequest { worker: worker.clone() }).await?.into_inner();
            tracing::info!("attached to the coordinator");
            last_trouble = None;
            while let Some(message) = commands.message().await? {
                if let Some(Command::Reload(_)) = message.command {
                    reloads.send_modify(|count| *count += 1);
                }
            }
            Ok::<_, Status>(())
        };
        let trouble =
            follow.await.map_or_else(|status| status.message().to_owned(), |()| "it has shut down".to_owned());
        if last_trouble.as_ref() != Some(&trouble) {
            tracing::warn!("working without the coordinator, and trying it again: {trouble}");
            last_trouble = Some(trouble);
        }
        tokio::time::sleep(RETRY).await;
    }
}
