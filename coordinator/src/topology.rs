//! Orders and cycles of a flow's graph. Nothing here recurses, so a long chain cannot overflow the stack.

use std::collections::BTreeMap;

use flumen_flow::Flow;

pub(crate) struct Topology {
    /// Each connection's source and destination.
    ends: Vec<(usize, usize)>,
    /// Connections, by node.
    pub incoming: Vec<Vec<usize>>,
    pub outgoing: Vec<Vec<usize>>,
}

pub(crate) struct Walk {
    /// Each node stands after those that lead to it, unless it is a start or a loop's entry.
    pub order: Vec<usize>,
    /// Every cycle passes through a start or one of these.
    pub loop_entries: Vec<usize>,
}

impl Topology {
    pub fn of(flow: &Flow) -> Self {
        let ends: Vec<_> = flow.connections.iter().map(|connection| (connection.from, connection.to)).collect();
        let (mut incoming, mut outgoing) = (vec![Vec::new(); flow.nodes.len()], vec![Vec::new(); flow.nodes.len()]);
        for (connection, &(from, to)) in ends.iter().enumerate() {
            outgoing[from].push(connection);
            incoming[to].push(connection);
        }
        Self { ends, incoming, outgoing }
    }

    /// Walks depth first from the starts, and then from whatever is left, never following a connection into a start.
    pub fn walk(&self, is_start: impl Fn(usize) -> bool) -> Walk {
        let nodes = 0..self.outgoing.len();
        let (mut is_seen, mut is_open) = (vec![false; nodes.len()], vec![false; nodes.len()]);
        let mut walk = Walk { order: Vec::new(), loop_entries: Vec::new() };
        for root in nodes.clone().filter(|&node| is_start(node)).chain(nodes) {
            let mut path = Vec::from_iter((!is_seen[root]).then(|| (root, self.outgoing[root].iter())));
            while let Some((node, rest)) = path.last_mut() {
                (is_seen[*node], is_open[*node]) = (true, true);
                match rest.next().map(|&connection| self.ends[connection].1) {
                    Some(next) if is_start(next) => {}
                    Some(next) if is_open[next] => walk.loop_entries.push(next),
                    Some(next) if is_seen[next] => {}
                    Some(next) => path.push((next, self.outgoing[next].iter())),
                    None => {
                        is_open[*node] = false;
                        walk.order.push(*node);
                        path.pop();
                    }
                }
            }
        }
        walk.order.reverse();
        walk
    }

    /// The connections inside each strongly connected part, by Kosaraju's method.
    pub fn loops(&self) -> Vec<Vec<usize>> {
        let mut parts = vec![None; self.incoming.len()];
        for root in self.walk(|_| false).order {
            let mut frontier = vec![root];
            while let Some(node) = frontier.pop() {
                if parts[node].is_none() {
                    parts[node] = Some(root);
                    frontier.extend(self.incoming[node].iter().map(|&connection| self.ends[connection].0));
                }
            }
        }
        let mut loops = BTreeMap::<_, Vec<usize>>::new();
        for (connection, &(from, to)) in self.ends.iter().enumerate() {
            if parts[from] == parts[to] {
                loops.entry(parts[from]).or_default().push(connection);
            }
        }
        loops.into_values().collect()
    }
}
