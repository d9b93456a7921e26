//! Which worker runs a leased shard. Every worker works it out alike from the plan and the live workers, so failover
//! needs no coordinator; the lease only settles the moments in which they disagree.

use std::collections::BTreeMap;

use flumen_model::Id;
use flumen_storage::Member;

pub fn has_labels(member: &Member, placement: &BTreeMap<String, String>) -> bool {
    placement.iter().all(|(name, value)| member.labels.get(name) == Some(value))
}

/// The workers that can run a shard, best first. Partition `n` goes to the `n`th, going round. A worker's score does
/// not depend on the others, so a single shard moves only to a worker that joins or from one that leaves.
pub fn ranked<'a>(members: &'a [Member], flow: &str, head: &str, placement: &BTreeMap<String, String>) -> Vec<&'a str> {
    let is_able =
        |member: &Member| member.flows.get(flow).is_none_or(|report| !report.unable.iter().any(|path| path == head));
    let candidates =
        members.iter().filter(|member| !member.leaving && has_labels(member, placement) && is_able(member));
    let mut ids: Vec<&str> = candidates.map(|member| member.id.as_str()).collect();
    ids.sort_by_cached_key(|id| Id::of(format!("{flow}/{head}@{id}")));
    ids
}

#[cfg(test)]
mod tests {
    use super::*;

    fn members(count: usize) -> Vec<Member> {
        let zone = |number| [("zone".to_owned(), format!("z{}", number % 2))].into();
        (0..count)
            .map(|number| Member { id: format!("w{number}"), labels: zone(number), ..Member::default() })
            .collect()
    }

    #[test]
    fn a_shard_moves_only_to_a_worker_that_joins() {
        let (before, after) = (members(4), members(5));
        let owner = |members, head: usize| ranked(members, "flow", &head.to_string(), &BTreeMap::new())[0];
        let moved: Vec<_> = (0..500).filter(|&head| owner(&before, head) != owner(&after, head)).collect();
        assert!(moved.iter().all(|&head| owner(&after, head) == "w4"));
        assert!((60..140).contains(&moved.len()), "{} of 500 moved", moved.len());
    }

    #[test]
    fn only_staying_workers_with_the_labels_qualify() {
        let mut members = members(4);
        members[3].leaving = true;
        assert_eq!(ranked(&members, "flow", "head", &[("zone".to_owned(), "z1".to_owned())].into()), ["w1"]);
    }
}
