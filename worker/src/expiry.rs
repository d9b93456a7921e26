//! Expires FlowFiles that no lane is taking. A lane expires those that it takes itself.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use flumen_model::now_ms;
use flumen_storage::Member;
use tokio::sync::watch;

use crate::revisions::Graphs;
use crate::{Worker, placement};

pub async fn sweep(worker: Arc<Worker>, graphs: watch::Receiver<Graphs>, members: watch::Receiver<Vec<Member>>) {
    loop {
        tokio::time::sleep(Duration::from_secs(1)).await;
        let (graphs, members) = (graphs.borrow().clone(), members.borrow().clone());
        for (flow, graph) in &graphs {
            for connection in &graph.flow.connections {
                let Some(lifetime) = connection.expire_after else { continue };
                let destination = graph.path(connection.to);
                let reports = || members.iter().filter_map(|member| member.flows.get(flow));
                let is_stalled =
                    !graph.running[connection.to] || reports().any(|report| report.blocked.contains_key(destination));
                let is_mine = placement::ranked(&members, flow, &connection.name, &BTreeMap::new()).first()
                    == Some(&&*worker.options.id);
                if is_stalled
                    && is_mine
                    && worker.backend.view(flow).connection(&connection.name).pressing().messages > 0
                {
                    let born_before_ms = now_ms() - lifetime.as_millis() as i64;
                    if let Err(error) =
                        flumen_backend::expire(&worker.backend, flow, &connection.name, born_before_ms).await
                    {
                        worker.note_trouble(flow, destination, &format!("cannot expire FlowFiles: {error:#}"));
                    }
                }
            }
        }
    }
}
