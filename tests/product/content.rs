//! Large content and long backlogs. `scripts/faults` measures memory on the same runs at full size.

use std::path::Path;

use flumen_tests::{
    cluster::Cluster,
    files, on_both_backends,
    rig::{Backend, Rig},
    scenarios::{copying_flow, pass_backlog, pass_large_file},
    servers::S3,
    wait::{PATIENCE, wait_until},
};

on_both_backends!(a_large_flowfile_is_streamed, a_backlog_waits_and_passes);

fn a_large_flowfile_is_streamed(backend: Backend) {
    let mut rig = Rig::start(backend, copying_flow());
    pass_large_file(&rig, 300, PATIENCE * 2);
    let peak = rig.peak_memory_bytes();
    assert!(peak < 256_000_000, "a process took {peak} bytes");
}

fn a_backlog_waits_and_passes(backend: Backend) {
    assert_eq!(pass_backlog(backend, 120_000, PATIENCE).status().taken("sink"), 120_000);
}

/// Content stays for as long as a FlowFile waits, however short the retention, and goes afterwards.
fn assert_kept_then_collected(cluster: Cluster, store: &Path) {
    const SIZE: u64 = 20_000_000;
    let stored = || files::all_under(store).iter().flat_map(|file| file.metadata()).map(|file| file.len()).sum::<u64>();
    let cluster = cluster.launch(2, "--content-retention 1s");
    cluster.deploy(copying_flow().set("write", "state: stopped"));
    let (mut waiting, mut dropped) = (vec![0; SIZE as usize], vec![0; SIZE as usize]);
    fastrand::fill(&mut waiting);
    fastrand::fill(&mut dropped);
    cluster.put("in/waiting", &waiting);
    cluster.put("in/dropped", &dropped);
    cluster.await_queued("passed", 2);
    assert!(stored() >= 2 * SIZE);

    cluster.order("queue empty test/passed --where ${filename:equals('dropped')}");
    wait_until("the dropped content to be collected", || stored() < 2 * SIZE);
    cluster.order("start test/write");
    cluster.await_sent("write", "success", 1);
    assert!(std::fs::read(cluster.path("out/waiting")).unwrap() == waiting);
    wait_until("the rest to be collected", || stored() < SIZE / 2);
}

#[test]
fn a_cluster_keeps_and_collects_content_in_a_shared_directory() {
    let cluster = Cluster::on_shared_broker();
    let store = cluster.path("store");
    assert_kept_then_collected(cluster, &store);
}

#[test]
fn a_cluster_keeps_and_collects_content_on_s3() {
    let (s3, mut cluster) = (S3::start(), Cluster::on_shared_broker());
    cluster.store_url = S3::STORE_URL.to_owned();
    cluster.site.environment.extend(s3.environment());
    assert_kept_then_collected(cluster, &s3.bucket_folder());
}
