//! `lineage`: one FlowFile's lineage, after the route flow has taken its input ten times.

use std::{collections::HashSet, fs, time::Instant};

use flumen_tests::{files::read_text, process::Outcome, site::Site};

use crate::{
    Bench,
    input::{Input, shared_file},
    report::{Series, Target::AtMost, judge},
};

const ROUNDS: usize = 10;

pub fn run(bench: &Bench) {
    println!("\nlineage: one FlowFile among {}", ROUNDS * bench.options.orders);
    let (input, flow) = (Input::in_files(1, bench.options), read_text(&shared_file("flows/route.yaml")));

    let site = Site::default();
    site.put("flow.yaml", &flow);
    let work = || drop(site.spawn_run("--until-idle --name test").finish().expect_code(0));
    measure("embedded", bench, &site, &input, work, |words| site.flumen(&format!("{words} --data-dir data")));

    let cluster = bench.cluster(0, 2);
    cluster.try_deploy(&flow, "--name test").expect_code(0);
    let work = || {
        input.await_whole(&cluster.path("out"), false);
        cluster.await_status("empty queues", |status| status.queued_in_all() == 0);
    };
    measure("cluster", bench, &cluster, &input, work, |words| cluster.client(words));
}

fn measure(label: &str, bench: &Bench, site: &Site, input: &Input, work: impl Fn(), ask: impl Fn(&str) -> Outcome) {
    let mut uuids = Vec::new();
    fs::create_dir(site.path("staged")).expect("create a folder");
    for round in 0..ROUNDS {
        input.stage(&site.path("staged"));
        for file in fs::read_dir(site.path("staged")).expect("list the input") {
            fs::rename(file.expect("a file").path(), site.path(&format!("in/{round}"))).expect("move the input");
        }
        work();
        fs::remove_dir_all(site.path("out")).expect("remove the output");
        let last = ask("events test --component extract --limit 1 --json").expect_code(0).json();
        uuids.push(last[0]["uuid"].as_str().expect("an event of a FlowFile").to_owned());
    }
    let mut time = Series::new(format!("Flumen, {label}"), "s");
    for uuid in uuids.iter().cycle().take(bench.runs()) {
        let started = Instant::now();
        let outcome = ask(&format!("lineage test {uuid} --json")).expect_code(0);
        time.push(started.elapsed().as_secs_f64());
        let events = outcome.json();
        let types: HashSet<_> =
            events.as_array().expect("a list").iter().filter_map(|event| event["type"].as_str()).collect();
        assert!(["created", "forked", "joined", "sent"].iter().all(|kind| types.contains(kind)), "only {types:?}");
    }
    time.print();
    judge("  seconds", time.median(), &[AtMost(1.0)]);
}
