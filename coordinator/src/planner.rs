//! Divides a flow into shards: components that one worker runs back to back on a batch.
//!
//! A shard has one head, and every connection into a head is cut: it goes through its queue. Every other component is
//! fed only from inside its shard. So planning is choosing heads, each for a reason that can be put in words.

use std::collections::BTreeMap;

use flumen_flow::{Connection, Flow, Prioritizer, ProcessorNode};
use flumen_processor::{Behaviour, Processor};
use flumen_storage::{Cut, Loop, Plan, Shard, Spread};

use crate::topology::Topology;

pub fn plan(flow: &Flow) -> Plan {
    let topology = Topology::of(flow);
    let planner = Planner { flow, topology: &topology };
    let mut reasons: Vec<_> = (0..flow.nodes.len()).map(|node| planner.reason_to_head(node)).collect();
    let walk = topology.walk(|node| reasons[node].is_some());
    for node in walk.loop_entries {
        reasons[node] = Some(format!("`{}` is in a loop", flow.nodes[node].path));
    }

    let mut heads: Vec<usize> = (0..flow.nodes.len()).collect();
    let mut members = BTreeMap::<usize, Vec<String>>::new();
    for node in walk.order {
        if reasons[node].is_none() {
            match planner.head_to_join(node, &heads) {
                Ok(head) => heads[node] = head,
                Err(reason) => reasons[node] = Some(reason),
            }
        }
        members.entry(heads[node]).or_default().push(flow.nodes[node].path.clone());
    }

    let cut = |connection: &Connection| {
        let for_head = reasons[connection.to].clone()?;
        let reason = reason_to_cut(connection).or_else(|| planner.reason_to_be_alone(connection.from));
        Some(Cut { connection: connection.name.clone(), reason: reason.unwrap_or(for_head) })
    };
    let name = |connection: usize| flow.connections[connection].name.clone();
    Plan {
        shards: members
            .into_iter()
            .map(|(head, members)| Shard { members, spread: planner.spread(head).into() })
            .collect(),
        cuts: flow.connections.iter().filter_map(cut).collect(),
        loops: topology
            .loops()
            .into_iter()
            .map(|part| Loop { connections: part.into_iter().map(name).collect() })
            .collect(),
    }
}

fn reason_to_cut(connection: &Connection) -> Option<String> {
    if let Some(attribute) = &connection.partition_by {
        Some(format!("it is partitioned by `{attribute}`"))
    } else if connection.prioritizer != Prioritizer::Fifo {
        Some("its prioritizer needs a queue to sort".to_owned())
    } else {
        connection.durable.then(|| "it is durable".to_owned())
    }
}

fn is_keyed(processor: &Processor) -> bool {
    matches!(&processor.behaviour, Behaviour::Gatherer(gatherer) if gatherer.is_keyed())
}

struct Planner<'a> {
    flow: &'a Flow,
    topology: &'a Topology,
}

impl Planner<'_> {
    fn incoming(&self, node: usize) -> impl Iterator<Item = &Connection> {
        self.topology.incoming[node].iter().map(|&connection| &self.flow.connections[connection])
    }

    fn reason_to_be_alone(&self, node: usize) -> Option<String> {
        let node = &self.flow.nodes[node];
        let predicate = match node.as_processor()?.processor.as_ref().map(|processor| &processor.behaviour) {
            None => "is invalid, so it does not run",
            Some(Behaviour::Source(_)) => {
                "is a source: it lets go of its original at once, and its output spreads over workers"
            }
            Some(_) => return None,
        };
        Some(format!("`{}` {predicate}", node.path))
    }

    /// The reasons that do not depend on other shards.
    fn reason_to_head(&self, node: usize) -> Option<String> {
        let path = &self.flow.nodes[node].path;
        let own = match self.flow.nodes[node].as_processor() {
            Some(settings) => settings.processor.as_ref().and_then(|processor| demand_of(settings, processor)),
            None => {
                self.topology.outgoing[node].is_empty().then_some("leads nowhere, so its queues keep their FlowFiles")
            }
        };
        let is_cut = |connection: &&Connection| {
            reason_to_cut(connection).is_some() || self.reason_to_be_alone(connection.from).is_some()
        };
        let shared = || {
            let cut = self.incoming(node).find(is_cut)?;
            Some(format!("`{path}` also takes `{}`, which is cut", cut.name))
        };
        let unfed = || self.topology.incoming[node].is_empty().then(|| format!("`{path}` has no input"));
        self.reason_to_be_alone(node)
            .or(own.map(|predicate| format!("`{path}` {predicate}")))
            .or_else(shared)
            .or_else(unfed)
    }

    /// The head of the one shard that feeds a node, or why the node cannot join it.
    fn head_to_join(&self, node: usize, heads: &[usize]) -> Result<usize, String> {
        let path = &self.flow.nodes[node].path;
        let mut feeding = self.incoming(node).map(|connection| heads[connection.from]);
        let head = feeding.next().filter(|&first| feeding.all(|other| other == first));
        let head = head.ok_or_else(|| format!("`{path}` is fed from more than one shard"))?;
        let placement = |node: usize| self.flow.nodes[node].as_processor().map(|processor| &processor.placement);
        let is_unmet =
            |(label, value): &(&String, &String)| placement(head).and_then(|labels| labels.get(*label)) != Some(value);
        match placement(node).into_iter().flatten().find(is_unmet) {
            Some((label, value)) => {
                Err(format!("`{path}` has a placement: it runs only on workers with {label}={value}"))
            }
            None => Ok(head),
        }
    }

    fn spread(&self, head: usize) -> Spread {
        let settings = self.flow.nodes[head].as_processor();
        let processor = settings.and_then(|settings| settings.processor.as_ref());
        let has_input = self.incoming(head).any(|connection| connection.from != head);
        let is_singleton = settings.is_some_and(|s| s.singleton) || processor.is_some_and(|p| p.singleton);
        let is_scheduled = settings.is_some_and(|settings| settings.schedule.is_some())
            || processor
                .is_some_and(|p| matches!(p.behaviour, Behaviour::Call(_)) && p.input_line.is_none() && !has_input);
        if processor.is_some_and(is_keyed) && !is_singleton {
            Spread::Partitioned
        } else if is_singleton || is_scheduled || processor.is_some_and(|processor| processor.stateful) {
            Spread::Single
        } else if self.incoming(head).any(|connection| connection.partition_by.is_some()) {
            Spread::Partitioned
        } else {
            Spread::Everywhere
        }
    }
}

/// Why a processor must head a shard, after its name.
fn demand_of(settings: &ProcessorNode, processor: &Processor) -> Option<&'static str> {
    Some(match processor.behaviour {
        _ if settings.singleton || processor.singleton => "runs once in the whole cluster",
        _ if is_keyed(processor) => "must see related FlowFiles together, so its input is partitioned by its key",
        _ if processor.stateful => "keeps state, so it runs in one place",
        _ if settings.schedule.is_some() => "has a schedule, which fires once in the whole cluster",
        _ if processor.input_line.is_some() => "takes its input from a metro line",
        Behaviour::Expander(_) => "makes many FlowFiles from one, and a replay must resume where it got to",
        Behaviour::Call(_) => {
            "deals with the outside world, and a replay must not repeat a side effect or change a decision"
        }
        _ => return None,
    })
}
