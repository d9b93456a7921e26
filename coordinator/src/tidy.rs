//! Removes, in the background, what no revision needs any more.

use std::collections::{HashMap, HashSet};
use std::time::Duration;

use flumen_storage::FlowRecord;

use crate::flows::places;
use crate::{Coordinator, Result, unavailable};

const INTERVAL: Duration = Duration::from_secs(5);

impl Coordinator {
    pub(crate) async fn keep_tidy(&self) {
        // The entry of each flow after which nothing was left to remove.
        let mut tidied = HashMap::new();
        loop {
            tokio::time::sleep(INTERVAL).await;
            for name in self.catalog.names().await.unwrap_or_default() {
                let Ok(Some(head)) = self.catalog.head(&name).await else { continue };
                if tidied.get(&name) != Some(&head.sequence) && self.tidy(&head).await {
                    tidied.insert(name, head.sequence);
                }
            }
        }
    }

    /// Says whether it is done.
    pub(crate) async fn tidy(&self, head: &FlowRecord) -> bool {
        let outcome = self.retire_unused(head).await;
        outcome
            .inspect_err(|error| {
                tracing::warn!("cannot remove the unused queues of `{}`: {}", head.name, error.message())
            })
            .unwrap_or(false)
    }

    async fn retire_unused(&self, head: &FlowRecord) -> Result<bool> {
        // A worker on an earlier revision may still publish to a removed connection.
        if !self.lagging(head).await?.is_empty() {
            return Ok(false);
        }
        let used: HashSet<_> =
            if head.deleted { HashSet::new() } else { places(&self.deployed(head).await?.flow).collect() };
        let mut is_done = true;
        for (connection, depth) in self.waiting(&head.name).await?.into_iter().filter(|(name, _)| !used.contains(name))
        {
            is_done &= depth.total().count <= 0
                && self.is_last(head).await?
                && self.backend.retire(&head.name, &connection).await.map_err(unavailable)?;
        }
        if is_done && head.deleted && self.is_last(head).await? {
            self.backend.forget(&head.name).await.map_err(unavailable)?;
            self.compiled.lock().remove(&head.name);
        }
        Ok(is_done)
    }

    async fn is_last(&self, entry: &FlowRecord) -> Result<bool> {
        Ok(self.catalog.entry(&entry.name, entry.sequence + 1).await.map_err(unavailable)?.is_none())
    }
}
