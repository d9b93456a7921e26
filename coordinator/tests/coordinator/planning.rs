use std::collections::{BTreeSet, HashMap};

use flumen_coordinator::plan;
use flumen_flow::{Flow, Secrets, compile};
use flumen_storage::Spread;

use super::*;

/// The nodes are `n0`, `n1` and so on, each with its kind and more settings.
fn flow(nodes: &[(&str, &str)], connections: &[(usize, usize, &str)]) -> Flow {
    let (mut processors, mut funnels, mut lines) = (String::new(), String::new(), String::new());
    for (index, (is, settings)) in nodes.iter().enumerate() {
        match *is {
            "funnel" => funnels += &format!("n{index}: {{}}, "),
            _ => processors += &format!("n{index}: {{ type: Any, properties: {{ Is: {is} }}, {settings} }}, "),
        }
    }
    for (index, (from, to, settings)) in connections.iter().enumerate() {
        let via = if nodes[*from].0 == "funnel" { "" } else { "via: out, " };
        lines += &format!("{{ name: c{index}, from: n{from}, to: n{to}, {via}{settings} }},\n ");
    }
    let text = format!("name: t\nprocessors: {{ {processors} }}\nfunnels: {{ {funnels} }}\nconnections: [ {lines} ]");
    compile(&bundle(&text), &registry(), Secrets::Unknown).flow.unwrap()
}

fn shards(flow: &Flow) -> Vec<String> {
    plan(flow).shards.iter().map(|shard| format!("{} {:?}", shard.members.join("+"), shard.spread())).collect()
}

#[test]
fn a_typical_flow_is_cut_after_its_source_and_before_its_call() {
    let nodes = [
        ("source", "singleton: true"),
        ("expander", ""),
        ("transform", ""),
        ("bins", ""),
        ("call", ""),
        ("transform", ""),
    ];
    let flow = flow(&nodes, &[(0, 1, ""), (1, 2, ""), (2, 3, ""), (3, 4, ""), (4, 5, "")]);
    assert_eq!(shards(&flow), ["n0 Single", "n1+n2+n3 Everywhere", "n4+n5 Everywhere"]);
    let cuts = plan(&flow).cuts;
    assert!(cuts[0].reason.contains("`n0` is a source") && cuts[1].reason.contains("side effect"), "{cuts:?}");
}

#[test]
fn a_loop_is_cut_once_where_it_is_entered() {
    let nodes = [("transform", ""), ("transform", ""), ("transform", ""), ("expander", "")];
    let flow = flow(&nodes, &[(3, 2, ""), (2, 0, ""), (0, 1, ""), (1, 2, "")]);
    assert_eq!(shards(&flow), ["n2+n0+n1 Everywhere", "n3 Everywhere"]);
    assert_eq!(plan(&flow).loops[0].connections, ["c1", "c2", "c3"]);
}

#[test]
fn a_long_chain_is_one_shard() {
    let connections: Vec<_> = (1..9000).map(|node| (node - 1, node, "")).collect();
    assert_eq!(plan(&flow(&[("transform", ""); 9000], &connections)).shards.len(), 1);
}

#[test]
fn random_flows_keep_every_rule() {
    let kinds = ["source", "expander", "call", "keyed", "stateful", "line", "invalid", "bins", "funnel", "funnel"];
    let settings =
        ["singleton: true", "schedule: { every: 1 sec }", "placement: { a: b }", "placement: { a: b, c: d }"];
    let cutting = ["durable: true", "partition_by: key", "prioritizer: oldest_first"];
    for seed in 0..1500 {
        let mut random = fastrand::Rng::with_seed(seed);
        let count = random.usize(1..10);
        let mut sometimes =
            |choices: &[&'static str], among: usize, usual| *choices.get(random.usize(..among)).unwrap_or(&usual);
        let nodes: Vec<_> =
            (0..count).map(|_| (sometimes(&kinds, 20, "transform"), sometimes(&settings, 16, ""))).collect();
        let nodes: Vec<_> =
            nodes.into_iter().map(|(is, settings)| (is, if is == "funnel" { "" } else { settings })).collect();
        let marks: Vec<_> = (0..count * 2).map(|_| sometimes(&cutting, 24, "")).collect();
        let connections: Vec<_> = marks[..random.usize(..count * 2)]
            .iter()
            .map(|mark| (random.usize(..count), random.usize(..count), *mark))
            .collect();
        println!("seed {seed}");
        assert_rules(&nodes, &connections);
    }
}

fn assert_rules(nodes: &[(&str, &str)], connections: &[(usize, usize, &str)]) {
    let plan = plan(&flow(nodes, connections));
    let number = |name: &String| name[1..].parse::<usize>().unwrap();
    let mut places = HashMap::new();
    for shard in &plan.shards {
        for (rank, member) in shard.members.iter().enumerate() {
            assert!(places.insert(number(member), (number(&shard.members[0]), rank, shard)).is_none());
        }
    }
    assert_eq!(places.len(), nodes.len());

    let cuts: BTreeSet<_> = plan.cuts.iter().map(|cut| number(&cut.connection)).collect();
    let mut reaches = vec![vec![false; nodes.len()]; nodes.len()];
    for (index, &(from, to, _)) in connections.iter().enumerate() {
        let ((from_head, from_rank, _), (to_head, to_rank, _)) = (places[&from], places[&to]);
        assert_eq!(cuts.contains(&index), to_rank == 0);
        assert!(to_rank == 0 || from_head == to_head && from_rank < to_rank, "every cycle is cut");
        reaches[from][to] = true;
    }
    for (middle, from, to) in
        (0..nodes.len().pow(3)).map(|n| (n / nodes.len().pow(2), n / nodes.len() % nodes.len(), n % nodes.len()))
    {
        reaches[from][to] |= reaches[from][middle] && reaches[middle][to];
    }
    let part_of = |index| plan.loops.iter().position(|part| part.connections.iter().any(|name| number(name) == index));
    for (index, &(from, to, _)) in connections.iter().enumerate() {
        assert_eq!(part_of(index).is_some(), reaches[to][from]);
        for (other, &(other_from, ..)) in connections.iter().enumerate().filter(|(other, _)| part_of(*other).is_some())
        {
            let is_together = reaches[to][from] && reaches[from][other_from] && reaches[other_from][from];
            assert_eq!(part_of(index) == part_of(other), is_together);
        }
    }

    let is_alone = |node: usize| matches!(nodes[node].0, "source" | "invalid");
    let labels = |node: usize| nodes[node].1.strip_prefix("placement").map_or(0, |labels| labels.matches(':').count());
    for (node, &(is, settings)) in nodes.iter().enumerate() {
        let (_, rank, shard) = places[&node];
        let incoming = || connections.iter().filter(|connection| connection.1 == node);
        let feeding: BTreeSet<_> = incoming().map(|connection| places[&connection.0].0).collect();
        let (is_singleton, has_schedule) = (settings.starts_with("singleton"), settings.starts_with("schedule"));
        let must_head = !matches!(is, "transform" | "bins" | "funnel")
            || is_singleton
            || has_schedule
            || is == "funnel" && connections.iter().all(|connection| connection.0 != node)
            || incoming().any(|&(from, _, mark)| !mark.is_empty() || is_alone(from))
            || feeding.len() != 1
            || feeding.iter().any(|&head| labels(node) > labels(head));
        assert!(if must_head { rank == 0 } else { rank > 0 || reaches[node][node] }, "n{node} in {plan:?}");
        assert!(!is_alone(node) || shard.members.len() == 1);
        let expected = match is {
            "keyed" if !is_singleton => Spread::Partitioned,
            _ if is_singleton || has_schedule || is == "stateful" => Spread::Single,
            "call" if incoming().all(|connection| connection.0 == node) => Spread::Single,
            _ if incoming().any(|connection| connection.2.starts_with("partition")) => Spread::Partitioned,
            _ => Spread::Everywhere,
        };
        assert!(rank > 0 || shard.spread() == expected, "n{node} in {plan:?}");
    }
}
