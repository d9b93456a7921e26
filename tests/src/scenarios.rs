//! Runs that the tests make at a small size, and the reliability measurements at full size.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{Read, Write},
    time::{Duration, Instant},
};

use crate::{
    cluster::Cluster,
    files,
    flow::{Flow, lines},
    http::Recorder,
    rig::{Backend, Rig},
    site::Site,
    wait::{poll, wait_for},
};

const BLOCK_BYTES: usize = 1_000_000;

pub fn copying_flow() -> Flow {
    Flow::of_files()
        .with("pass", "UpdateAttribute", "")
        .with_write()
        .connect_with("read", "success", "pass", "durable: true")
        .connect_with("pass", "success", "write", "durable: true, name: passed")
}

/// Sends one file of seeded noise through a running [`copying_flow`], and checks every byte.
pub fn pass_large_file(site: &Site, megabytes: usize, patience: Duration) {
    let (staged, output) = (site.path("large"), site.path("out/large"));
    let mut block = vec![0; BLOCK_BYTES];
    fastrand::Rng::with_seed(1).fill(&mut block);
    let number = |block: &mut [u8], index: usize| block[..8].copy_from_slice(&(index as u64).to_le_bytes());

    let mut file = File::create(&staged).expect("create the large file");
    for index in 0..megabytes {
        number(&mut block, index);
        file.write_all(&block).expect("write the large file");
    }
    drop(file);
    files::backdate(&staged);
    fs::rename(staged, site.path("in/large")).expect("move the large file into place");

    let opened = poll(patience, || File::open(&output).map_err(|error| error.to_string()));
    let mut file =
        opened.unwrap_or_else(|error| panic!("the large file did not arrive ({error}): {}", site.status().0));
    assert_eq!(file.metadata().expect("its size").len(), (megabytes * BLOCK_BYTES) as u64, "its size when it appears");
    let mut arrived = vec![0; BLOCK_BYTES];
    for index in 0..megabytes {
        number(&mut block, index);
        file.read_exact(&mut arrived).expect("read the large file");
        assert!(arrived == block, "megabyte {index} of the large file differs");
    }
}

/// Lets `count` FlowFiles pile up behind a stopped processor, and then through it. The rig is left running.
pub fn pass_backlog(backend: Backend, count: u64, patience: Duration) -> Rig {
    const LINES_PER_FILE: u64 = 1_000_000;
    let limits = format!("name: backlog, back_pressure: {{ count: {}, size: 1000 GB }}", count * 2);
    let flow = Flow::of_lines().with_sink("sink").set("sink", "state: stopped");
    let rig = Rig::start(backend, flow.connect_with("extract", "matched", "sink", &limits));
    for first in (0..count).step_by(LINES_PER_FILE as usize) {
        rig.put(&format!("in/{first}"), lines(first..count.min(first + LINES_PER_FILE), 1000));
    }
    let await_counts = |expected: (u64, u64)| {
        let reached = poll(patience, || {
            let status = rig.try_status()?;
            let counts = (status.queued("backlog"), status.sent("sink", "success"));
            if counts == expected { Ok(()) } else { Err(status.0.to_string()) }
        });
        reached.unwrap_or_else(|seen| panic!("the waiting and passed FlowFiles should be {expected:?}: {seen}"));
    };
    await_counts((count, 0));
    rig.order("start test/sink");
    await_counts((0, count));
    rig
}

/// Kills one of two workers, `kills` times. Gives for each how long it took until a new file had passed, which needs
/// the source and every partition.
pub fn fail_over(kills: u64) -> Vec<Duration> {
    const KEYS: u64 = 64;
    let recorder = Recorder::start();
    let flow = Flow::of_lines().with_call(&format!("{}/${{id}}", recorder.url()));
    let mut cluster = Cluster::start(2);
    cluster.deploy_to_all(flow.connect_with("extract", "matched", "call", "partition_by: key"));

    let pass_file = |site: &Site, number: u64| {
        let ids = number * KEYS..(number + 1) * KEYS;
        site.put(&format!("in/{number}"), lines(ids.clone(), KEYS));
        wait_for("a line of every key", || {
            let arrived: BTreeSet<_> = recorder.requests_after(0).iter().map(|call| call.number(0)).collect();
            let count = arrived.range(ids.clone()).count();
            if count == KEYS as usize { Ok(()) } else { Err(format!("{count} of {KEYS}")) }
        });
    };
    let measure = |kill| {
        cluster.await_workers();
        pass_file(&cluster, kill * 2);
        let killed = Instant::now();
        cluster.kill_worker(kill as usize % 2);
        pass_file(&cluster, kill * 2 + 1);
        let gap = killed.elapsed();
        cluster.add_worker("");
        gap
    };
    (0..kills).map(measure).collect()
}
