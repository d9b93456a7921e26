//! Runs a stopped processor a single time, on an operator's order.
//!
//! Every lane that could do it tries to claim the order in the Store, and one succeeds. A crash after the claim loses
//! the order and no FlowFile.

use anyhow::Result;
use flumen_backend::{Catalog, Message};
use flumen_model::now_ms;
use flumen_processor::Behaviour;
use flumen_storage::RunOnce;
use tokio::task::spawn_blocking;

use super::driver::Driver;

impl Driver {
    pub async fn obey_orders_to_run_once(&mut self) -> Result<()> {
        let lane = self.lane.clone();
        let catalog = Catalog(lane.worker.backend.clone());
        for &node in lane.members() {
            let is_mine = |order: &&RunOnce| !lane.is_partitioned() || order.slot == u32::from(lane.slot);
            let Some(order) = lane.graph.runs_once[node].as_ref().filter(is_mine) else { continue };
            if !catalog.claim(&lane.graph.flow.name, lane.graph.path(node), order).await? {
                continue;
            }
            match lane.graph.behaviour(node) {
                Some(Behaviour::Source(source)) => self.fire_source_once(&**source).await?,
                Some(Behaviour::Call(call)) if order.connection.is_empty() => self.trigger(call, now_ms()).await?,
                _ => self.work_on_first(node, order).await?,
            }
            self.settle().await;
        }
        Ok(())
    }

    async fn work_on_first(&mut self, node: usize, order: &RunOnce) -> Result<()> {
        let (lane, graph) = (self.lane.clone(), self.lane.graph.clone());
        let is_named = |inlet: &usize| graph.flow.connections[*inlet].name == order.connection;
        let Some(connection) = graph.incoming[node].iter().copied().find(is_named) else { return Ok(()) };
        let positions = lane.worker.backend.positions(&graph.flow.name, &order.connection, 1).await?;
        let Some(position) = positions.into_iter().find(|position| u32::from(position.queue.slot) == order.slot) else {
            return Ok(());
        };
        let Some(delivery) = lane.worker.backend.take(&position).await? else { return Ok(()) };
        let whole = delivery.message.clone();
        let Some(mut job) = self.admit(connection, vec![delivery]).await? else { return Ok(()) };
        // An expansion that was cut short has its mark in the whole message, so that is finished.
        let is_half_expanded = job.position() > 0 && matches!(graph.behaviour(node), Some(Behaviour::Expander(_)));
        let end = job.position() + 1;
        if end < job.batch.len() && !is_half_expanded {
            let rest = job.batch.slice(end..job.batch.len());
            job.batch = job.batch.slice(0..end);
            job.mark = job.mark.filter(|(_, mark)| mark.position > 0);
            job.last.commit.counters.values_mut().for_each(|count| *count = 1);
            let rest = spawn_blocking(move || Message::encode(&rest, &*lane.blobs)).await??;
            job.last.commit.replacements.push(position.leave(&whole, rest));
        }
        self.work_on(connection, job).await
    }
}
