//! Deploys and deletes flows, and never lets either strand a FlowFile.

use std::collections::{HashMap, HashSet};

use flumen_api::{DeployOptions, Deployment};
use flumen_flow::{Compiled, Flow, Node, Severity};
use flumen_storage::{Bundle, FlowRecord, Revision};
use tonic::Status;

use crate::flows::{Deployed, places, successor};
use crate::{Coordinator, Result, brief, plan, unavailable};

impl Coordinator {
    /// Makes a sealed bundle its flow's current revision, and gives the entry that says so.
    pub async fn deploy(
        &self,
        mut bundle: Bundle,
        compiled: Compiled,
        options: DeployOptions,
    ) -> Result<(Deployment, FlowRecord)> {
        let flow = self.accept(compiled, options.allow_invalid)?;
        let plan = plan(&flow);
        loop {
            let head = self.catalog.head(&flow.name).await.map_err(unavailable)?;
            let current = match head.as_ref().filter(|head| !head.deleted) {
                Some(head) => Some(self.deployed(head).await?),
                None => None,
            };
            let head = head.unwrap_or_else(|| FlowRecord { name: flow.name.clone(), ..FlowRecord::default() });
            check_base(&head, current.is_some(), options.base_revision)?;
            let mut deployment = compare(current.as_ref().map(|current| &current.flow), &flow);
            let mut record = FlowRecord { runs_once: Default::default(), ..successor(&head) };
            if let Some(current) = &current {
                if bundle.folder.is_empty() {
                    bundle.folder.clone_from(&current.bundle.folder);
                }
                if (&current.bundle, &current.plan) == (&bundle, &plan) {
                    return Ok((
                        Deployment {
                            flow: flow.name,
                            revision: head.revision_number,
                            unchanged: true,
                            ..Deployment::default()
                        },
                        head,
                    ));
                }
                let kept: HashSet<_> = places(&flow).collect();
                let removed: HashSet<_> = places(&current.flow).filter(|place| !kept.contains(place)).collect();
                if !removed.is_empty() {
                    self.refuse_to_orphan(&flow.name, "this deployment", |place| removed.contains(place)).await?;
                }
                let (before, after) = (nodes_by_path(&current.flow), nodes_by_path(&flow));
                let state = |node: Option<&&Node>| Some(node?.as_processor()?.state);
                record.states.retain(|path, _| state(before.get(&**path)) == state(after.get(&**path)));
            }
            (record.revision_number, record.revision_sequence) = (head.revision_number + 1, record.sequence);
            deployment.revision = record.revision_number;
            if options.dry_run {
                return Ok((deployment, head));
            }
            let revision = Some(Revision { bundle: Some(bundle.clone()), plan: Some(plan.clone()) });
            if self.append(FlowRecord { revision, ..record.clone() }).await? {
                tracing::debug!("deployed revision {} of `{}`", record.revision_number, record.name);
                self.remember(Deployed { sequence: record.sequence, bundle, plan, flow });
                return Ok((deployment, record));
            }
        }
    }

    fn accept(&self, compiled: Compiled, allow_invalid: bool) -> Result<Flow> {
        let is_allowed = allow_invalid || compiled.is_valid();
        let Some(flow) = compiled.flow.filter(|_| is_allowed) else {
            let errors = compiled.diagnostics.iter().filter(|diagnostic| diagnostic.severity == Severity::Error);
            let listed: String = errors.map(|error| format!("\n{error}")).collect();
            return Err(Status::invalid_argument(brief(format!("the flow is invalid:{listed}"))));
        };
        match &self.only_flow {
            Some(only) if *only != flow.name => Err(Status::failed_precondition(format!(
                "this `flumen run` runs `{only}` alone, so it cannot take `{}`",
                flow.name
            ))),
            _ => Ok(flow),
        }
    }

    pub(crate) async fn delete(&self, name: &str) -> Result<FlowRecord> {
        loop {
            let head = self.live_entry(name).await?;
            self.refuse_to_orphan(name, "deleting the flow", |_| true).await?;
            let record = FlowRecord { deleted: true, states: Default::default(), ..successor(&head) };
            if self.append(record.clone()).await? {
                return Ok(record);
            }
        }
    }

    async fn refuse_to_orphan(&self, flow: &str, action: &str, is_removed: impl Fn(&str) -> bool) -> Result<()> {
        let waiting = self.waiting(flow).await?;
        let counts = waiting.iter().map(|(place, depth)| (place, depth.total().count));
        let orphans: Vec<_> = counts.filter(|(place, count)| *count > 0 && is_removed(place)).collect();
        let Some((first, _)) = orphans.first() else { return Ok(()) };
        let listed: Vec<_> = orphans.iter().map(|(place, count)| format!("{count} in `{place}`")).collect();
        Err(Status::failed_precondition(brief(format!(
            "{action} would orphan waiting FlowFiles: {}. Let them drain, or use `flumen queue move` or \
             `flumen queue empty '{flow}/{first}'`",
            listed.join(", ")
        ))))
    }
}

fn check_base(head: &FlowRecord, is_live: bool, base: Option<u64>) -> Result<()> {
    let current = if is_live { head.revision_number } else { 0 };
    match base {
        Some(base) if base != current => Err(Status::aborted(format!(
            "the edit started from revision {base} of `{}`, but the flow is now at revision {current}",
            head.name
        ))),
        _ => Ok(()),
    }
}

fn nodes_by_path(flow: &Flow) -> HashMap<&str, &Node> {
    flow.nodes.iter().map(|node| (&*node.path, node)).collect()
}

fn compare(before: Option<&Flow>, after: &Flow) -> Deployment {
    let mut deployment = Deployment { flow: after.name.clone(), ..Deployment::default() };
    let mut earlier = before.map(nodes_by_path).unwrap_or_default();
    for node in &after.nodes {
        match earlier.remove(&*node.path) {
            None => deployment.added.push(node.path.clone()),
            Some(old) if old.fingerprint != node.fingerprint => deployment.changed.push(node.path.clone()),
            Some(_) => {}
        }
    }
    deployment.removed = earlier.into_keys().map(str::to_owned).collect();
    deployment.removed.sort();
    deployment
}
