//! Finds the FlowFiles that an operator means, and where they should go.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;
use std::sync::Arc;

use flumen_api::Selection;
use flumen_backend::{Fate, QUARANTINE, browse, extract, line_connection};
use flumen_expression::{Condition, Documents, Parameters, Scope};
use flumen_flow::{Flow, find_named};
use flumen_model::{Batch, Blobs, ContentReader, FlowFile, Id};
use tonic::Status;

use crate::flows::places;
use crate::{Coordinator, Result, brief, not_found, unavailable};

/// A condition that reads content selects no larger FlowFile.
const DOCUMENT_BYTES: u64 = 64 << 20;

struct Selector {
    flow: String,
    connection: String,
    condition: Option<Condition>,
    uuid: Option<Id>,
    blobs: Arc<dyn Blobs>,
}

impl Selector {
    fn rows(&self, batch: &Batch) -> anyhow::Result<Vec<u32>> {
        let has_uuid = |row: &u32| self.uuid.is_none_or(|uuid| batch.flowfile(*row as usize).id() == uuid);
        let rows = (0..batch.len() as u32).filter(has_uuid);
        let Some(condition) = &self.condition else { return Ok(rows.collect()) };
        if condition.needs_content(&Documents::default()) {
            let test = |row| Ok(self.holds_for_content(condition, &batch.select(&[row]))?.then_some(row));
            return tokio::task::block_in_place(|| rows.map(test).filter_map(anyhow::Result::transpose).collect());
        }
        let scope = Scope::new(batch);
        let mut bound = condition.bind(&scope);
        Ok(rows.filter(|&row| bound.test(row as usize).unwrap_or(false)).collect())
    }

    fn holds_for_content(&self, condition: &Condition, one: &Batch) -> std::io::Result<bool> {
        if one.bytes() > DOCUMENT_BYTES {
            return Ok(false);
        }
        let mut content = Vec::new();
        ContentReader::new(one.flowfile(0).content(), &*self.blobs).read_to_end(&mut content)?;
        let scope = Scope::new(one).with_contents([&*content]);
        Ok(condition.bind(&scope).test(0).unwrap_or(false))
    }
}

fn find_connection(known: Vec<String>, name: &str) -> Result<String> {
    let found = find_named(known.iter().map(|place| (&**place, place.clone())), name);
    found.ok_or_else(|| not_found("connection", name, known.iter().map(String::as_str)))
}

impl Coordinator {
    async fn selector(&self, selection: Option<Selection>) -> Result<Selector> {
        let Selection { flow, connection, condition, uuid } = selection.unwrap_or_default();
        let deployed = self.deployed(&self.last_entry(&flow).await?).await?;
        let mut known: Vec<_> = places(&deployed.flow).collect();
        if !known.contains(&connection) {
            known.extend(self.waiting(&flow).await?.into_keys());
            known.sort();
            known.dedup();
        }
        let invalid = |message: String| Status::invalid_argument(brief(message));
        let condition = condition.map(|text| Condition::compile_any(&text, &Parameters::default())).transpose();
        let uuid = uuid.map(|text| text.parse::<Id>()).transpose();
        Ok(Selector {
            connection: find_connection(known, &connection)?,
            condition: condition.map_err(|error| invalid(format!("the condition is invalid: {error}")))?,
            uuid: uuid.map_err(|error| invalid(error.to_string()))?,
            blobs: self.backend.blobs(),
            flow,
        })
    }

    pub(crate) async fn list(&self, selection: Option<Selection>, limit: usize) -> Result<Vec<Batch>> {
        let selector = self.selector(selection).await?;
        browse(&self.backend, &selector.flow, &selector.connection, limit, |batch| selector.rows(batch))
            .await
            .map_err(unavailable)
    }

    async fn take(
        &self,
        selector: &Selector,
        mut decide: impl FnMut(&Batch, Vec<u32>) -> Vec<(Fate, Vec<u32>)> + Send,
    ) -> Result<u64> {
        let decide = |batch: &Batch| Ok(decide(batch, selector.rows(batch)?));
        extract(&self.backend, &selector.flow, &selector.connection, decide).await.map_err(unavailable)
    }

    pub(crate) async fn drop_flowfiles(&self, selection: Option<Selection>) -> Result<u64> {
        self.take(&self.selector(selection).await?, |_, rows| vec![(Fate::Drop, rows)]).await
    }

    pub(crate) async fn move_flowfiles(&self, selection: Option<Selection>, destination: &str) -> Result<u64> {
        let selector = self.selector(selection).await?;
        let deployed = self.deployed(&self.live_entry(&selector.flow).await?).await?;
        let drawn = deployed.flow.connections.iter().map(|connection| connection.name.clone());
        let known: Vec<_> = drawn.chain([QUARANTINE.to_owned()]).collect();
        let in_flow = destination.strip_prefix(&format!("{}/", selector.flow));
        let destination = in_flow.filter(|_| !known.iter().any(|name| name == destination)).unwrap_or(destination);
        let destination = find_connection(known, destination)?;
        if destination == selector.connection {
            return Err(Status::invalid_argument(format!("the FlowFiles are already in `{destination}`")));
        }
        self.take(&selector, |_, rows| vec![(Fate::MoveTo(destination.clone()), rows)]).await
    }

    /// Counts those that were sent back, and those that have no way back.
    pub(crate) async fn retry_flowfiles(&self, selection: Option<Selection>) -> Result<(u64, u64)> {
        let selector = self.selector(selection).await?;
        let deployed = self.deployed(&self.live_entry(&selector.flow).await?).await?;
        let ways = WaysBack::of(&deployed.flow);
        let mut stranded = 0;
        let decide = |batch: &Batch, rows: Vec<u32>| {
            let mut by_destination = BTreeMap::<&str, Vec<u32>>::new();
            for row in rows {
                match ways.find(batch.flowfile(row as usize)) {
                    Some(destination) => by_destination.entry(destination).or_default().push(row),
                    None => stranded += 1,
                }
            }
            by_destination.into_iter().map(|(destination, rows)| (Fate::MoveTo(destination.to_owned()), rows)).collect()
        };
        Ok((self.take(&selector, decide).await?, stranded))
    }
}

struct WaysBack<'f> {
    /// The component that each connection leads to.
    destinations: HashMap<String, &'f str>,
    /// The first connection into each component.
    entrances: HashMap<&'f str, String>,
}

impl<'f> WaysBack<'f> {
    fn of(flow: &'f Flow) -> Self {
        let drawn =
            flow.connections.iter().map(|connection| (connection.name.clone(), &*flow.nodes[connection.to].path));
        let lines = flow.nodes.iter().filter_map(|node| {
            let line = node.as_processor()?.processor.as_ref()?.input_line.as_ref()?;
            Some((line_connection(line), &*node.path))
        });
        let ways: Vec<_> = drawn.chain(lines).collect();
        let entrances = ways.iter().rev().map(|(connection, component)| (*component, connection.clone())).collect();
        Self { destinations: ways.into_iter().collect(), entrances }
    }

    /// A connection that leads elsewhere than to `error.component` is left from an earlier failure, or was redrawn.
    fn find(&self, flowfile: FlowFile<'_>) -> Option<&str> {
        let component = flowfile.attribute("error.component");
        let entrance = component.and_then(|component| self.entrances.get(component));
        let named = flowfile.attribute("error.connection").and_then(|name| self.destinations.get_key_value(name));
        let named = named.filter(|(_, destination)| entrance.is_none() || Some(**destination) == component);
        named.map(|(connection, _)| connection).or(entrance).map(String::as_str)
    }
}
