//! The orders that the route flow takes, and the check that each came out once, unchanged, in the right folder.

use std::{collections::HashMap, path::Path};

use serde_json::Value;

use crate::files::{read_text, visible_under};

/// Seeded orders, numbered from `first`, one JSON object a line.
pub fn generate(first: usize, count: usize) -> String {
    let mut random = fastrand::Rng::with_seed(first as u64);
    let order = |id| {
        let food = ["pizza", "tacos", "sushi", "crêpe"][random.usize(..4)];
        let amount = if id % 50 == 0 { 900.0 } else { f64::from(random.u32(100..100_000)) / 100.0 };
        let note = "ring \\\"twice\\\" ".repeat(random.usize(..20));
        format!("{{\"id\":{id},\"country\":\"FR\", \"food\":\"{food}\",\"amount\":{amount},\"note\":\"{note}\"}}\n")
    };
    (first..first + count).map(order).collect()
}

fn route_of(order: &str) -> &'static str {
    let order: Value = serde_json::from_str(order).expect("an order is JSON");
    if order["amount"].as_f64().expect("an order has an amount") > 900.0 {
        return "review";
    }
    ["pizza", "tacos"].into_iter().find(|food| order["food"] == *food).unwrap_or("other")
}

/// How the output differs from what it should be. The default is no difference.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Differences {
    pub missing: usize,
    pub repeated: usize,
    pub misrouted: usize,
    /// Lines that are no order, byte for byte with its newline.
    pub damaged: usize,
}

/// Compares `input` with the files in `output`, which are named after their route or lie in a folder that is.
pub fn compare(input: &str, output: &Path) -> Differences {
    let mut seen: HashMap<&str, bool> = input.split_inclusive('\n').map(|order| (order, false)).collect();
    let mut differences = Differences::default();
    for file in visible_under(output) {
        let top = file.strip_prefix(output).ok().and_then(|path| path.iter().next()).expect("it lies in the output");
        let route = Path::new(top).file_stem().expect("it has a name");
        for line in read_text(&file).split_inclusive('\n') {
            let Some(was_seen) = seen.get_mut(line) else {
                differences.damaged += 1;
                continue;
            };
            differences.misrouted += usize::from(route != route_of(line));
            differences.repeated += usize::from(std::mem::replace(was_seen, true));
        }
    }
    differences.missing = seen.values().filter(|was_seen| !**was_seen).count();
    differences
}

#[track_caller]
pub fn assert_routed(input: &str, output: &Path) {
    assert_eq!(compare(input, output), Differences::default(), "the orders in {}", output.display());
}
