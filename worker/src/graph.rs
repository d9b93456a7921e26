//! A revision of a flow with its plan and its processors' states, indexed for running.

use std::collections::HashMap;
use std::fmt::Write;
use std::sync::Arc;

use flumen_backend::{line_connection, port_connection};
use flumen_flow::{BackPressure, Connection, Flow, Prioritizer, ProcessorNode, RunState};
use flumen_model::Id;
use flumen_processor::{Behaviour, Gatherer, Processor};
use flumen_storage::{FlowRecord, Plan, RunOnce, Spread};

pub struct Graph {
    pub flow: Flow,
    /// The entry of the flow's log that this is.
    pub sequence: u64,
    pub shards: Vec<Shard>,
    /// By node.
    pub running: Vec<bool>,
    pub runs_once: Vec<Option<RunOnce>>,
    pub incoming: Vec<Vec<usize>>,
    pub outgoing: Vec<Vec<usize>>,
    /// By connection.
    pub links: Vec<Link>,
    /// The connections of each loop.
    pub loops: Vec<Vec<usize>>,
}

pub struct Shard {
    /// Nodes, each after all that lead to it.
    pub members: Vec<usize>,
    pub spread: Spread,
}

/// How a connection carries FlowFiles.
pub struct Link {
    pub is_cut: bool,
    pub in_loop: Option<usize>,
    /// The loop that it leads into from outside.
    pub enters_loop: Option<usize>,
    pub key: Option<PartitionKey>,
    /// How many queues it has.
    pub slots: u16,
    /// Differs whenever the same FlowFile might belong in another slot.
    pub partitioning: u64,
}

pub enum PartitionKey {
    Attribute(String),
    Groups(Arc<dyn Gatherer>),
}

impl Graph {
    pub fn new(mut flow: Flow, plan: &Plan, record: &FlowRecord, partitions: u16) -> Self {
        let (mut incoming, mut outgoing) = (vec![Vec::new(); flow.nodes.len()], vec![Vec::new(); flow.nodes.len()]);
        for (index, connection) in flow.connections.iter().enumerate() {
            outgoing[connection.from].push(index);
        }
        let drawn = flow.connections.len();
        flow.connections.extend(outside_connections(&flow));
        for (index, connection) in flow.connections.iter().enumerate() {
            incoming[connection.to].push(index);
        }
        let running = (flow.nodes.iter().zip(&outgoing))
            .map(|(node, outgoing)| match node.as_processor() {
                Some(settings) => {
                    settings.processor.is_some() && settings.run_state(&node.path, record) == RunState::Running
                }
                None => !outgoing.is_empty(),
            })
            .collect();
        let order = |node: &flumen_flow::Node| {
            node.as_processor()?.processor.as_ref().and(record.runs_once.get(&node.path)).cloned()
        };
        let runs_once = flow.nodes.iter().map(order).collect();
        let nodes: HashMap<&str, usize> = flow.nodes.iter().map(|node| node.path.as_str()).zip(0..).collect();
        let connections: HashMap<&str, usize> =
            flow.connections.iter().map(|connection| connection.name.as_str()).zip(0..).collect();
        let find = |known: &HashMap<&str, usize>, names: &[String]| -> Vec<usize> {
            names.iter().filter_map(|name| known.get(name.as_str()).copied()).collect()
        };
        let shards =
            plan.shards.iter().map(|shard| Shard { members: find(&nodes, &shard.members), spread: shard.spread() });
        let shards = shards.filter(|shard| !shard.members.is_empty()).collect();
        let loops = plan.loops.iter().map(|cycle| find(&connections, &cycle.connections)).collect();
        let mut graph = Self {
            flow,
            sequence: record.sequence,
            shards,
            running,
            runs_once,
            incoming,
            outgoing,
            links: Vec::new(),
            loops,
        };
        graph.links = graph.link_connections(drawn, partitions);
        graph
    }

    fn link_connections(&self, drawn: usize, partitions: u16) -> Vec<Link> {
        let heads: HashMap<usize, Spread> = self.shards.iter().map(|shard| (shard.members[0], shard.spread)).collect();
        let (mut loop_of_connection, mut loop_of_node) = (HashMap::new(), HashMap::new());
        for (number, cycle) in self.loops.iter().enumerate() {
            for &index in cycle {
                loop_of_connection.insert(index, number);
                loop_of_node.insert(self.flow.connections[index].to, number);
            }
        }
        let link = |(index, connection): (usize, &Connection)| {
            let is_partitioned = heads.get(&connection.to) == Some(&Spread::Partitioned) && index < drawn;
            let (key, key_name) = match (self.behaviour(connection.to), &connection.partition_by) {
                (Some(Behaviour::Gatherer(gatherer)), _) if gatherer.is_keyed() => {
                    (Some(PartitionKey::Groups(gatherer.clone())), self.flow.nodes[connection.to].fingerprint)
                }
                (_, Some(name)) => (Some(PartitionKey::Attribute(name.clone())), Id::of(name)),
                _ => (None, Id(0)),
            };
            let slots = if is_partitioned { partitions } else { 1 };
            let in_loop = loop_of_connection.get(&index).copied();
            Link {
                is_cut: heads.contains_key(&connection.to),
                in_loop,
                enters_loop: loop_of_node.get(&connection.to).copied().filter(|_| in_loop.is_none()),
                partitioning: if slots > 1 && key.is_some() { key_name.derive(slots.into()).salt() } else { 0 },
                key,
                slots,
            }
        };
        self.flow.connections.iter().enumerate().map(link).collect()
    }

    pub fn path(&self, node: usize) -> &str {
        &self.flow.nodes[node].path
    }

    pub fn settings(&self, node: usize) -> Option<&ProcessorNode> {
        self.flow.nodes[node].as_processor()
    }

    pub fn processor(&self, node: usize) -> Option<&Processor> {
        self.settings(node)?.processor.as_ref()
    }

    pub fn behaviour(&self, node: usize) -> Option<&Behaviour> {
        self.processor(node).map(|processor| &processor.behaviour)
    }

    /// Whether a connection hands batches straight to its destination, without its queue.
    pub fn is_direct(&self, connection: usize) -> bool {
        !self.links[connection].is_cut && self.running[self.flow.connections[connection].to]
    }

    /// Changes whenever a shard would behave differently, so that a deployment restarts no other.
    pub fn fingerprint(&self, shard: &Shard) -> Id {
        let mut text = format!("{:?}", shard.spread);
        for &node in &shard.members {
            let _ = write!(text, "\n{} {} {}", self.path(node), self.flow.nodes[node].fingerprint, self.running[node]);
            let _ = write!(text, " {} {:?}", self.processor(node).is_some(), self.runs_once[node]);
            for &index in self.incoming[node].iter().chain(&self.outgoing[node]) {
                let (connection, link) = (&self.flow.connections[index], &self.links[index]);
                // What leaves another processor is that processor's business, and positions in the file are nobody's.
                let via = if connection.from == node { connection.via.clone() } else { Vec::new() };
                let described = Connection {
                    from: (connection.from == node).into(),
                    to: (connection.to == node).into(),
                    via,
                    ..connection.clone()
                };
                let entered = link.enters_loop.into_iter().flat_map(|number| &self.loops[number]);
                let entered: Vec<_> = entered.map(|&index| &self.flow.connections[index].name).collect();
                let _ = write!(
                    text,
                    "\n{described:?} {:?}",
                    (link.is_cut, link.in_loop.is_some(), link.slots, link.partitioning, entered)
                );
            }
        }
        Id::of(text)
    }

    /// How many nodes lead to this one. Outside loops, it is smaller for whatever is upstream.
    pub fn ancestors(&self, node: usize) -> usize {
        let mut seen = vec![false; self.flow.nodes.len()];
        let mut unvisited = vec![node];
        while let Some(node) = unvisited.pop() {
            let sources = self.incoming[node].iter().map(|&index| self.flow.connections[index].from);
            unvisited.extend(sources.filter(|&from| !std::mem::replace(&mut seen[from], true)));
        }
        seen.into_iter().filter(|&is_seen| is_seen).count()
    }
}

/// A connection from nowhere for each top-level input port, and each processor that takes its input from a metro line.
fn outside_connections(flow: &Flow) -> Vec<Connection> {
    let connection = |(to, node): (usize, &flumen_flow::Node)| {
        Some(Connection {
            name: match node.is_entrance() {
                true => port_connection(&node.path),
                false => line_connection(node.as_processor()?.processor.as_ref()?.input_line.as_ref()?),
            },
            from: to,
            to,
            via: Vec::new(),
            back_pressure: BackPressure::default(),
            expire_after: None,
            prioritizer: Prioritizer::Fifo,
            partition_by: None,
            durable: true,
        })
    };
    flow.nodes.iter().enumerate().filter_map(connection).collect()
}
