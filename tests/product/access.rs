//! The access token, credentials, TLS, Sentinel, and servers that cannot be reached.

use flumen_tests::{
    cluster::Cluster,
    flow::{Flow, lines},
    net::Proxy,
    on_both_backends,
    process::Process,
    rig::{Backend, Rig},
    servers::{Broker, BrokerOptions, Certificates, PASSWORD, Redis, SentinelGroup},
    wait::wait_until,
};

on_both_backends!(a_client_needs_the_token);

fn flow() -> Flow {
    Flow::of_lines().with_sink("sink").connect_with("extract", "matched", "sink", "durable: true")
}

fn assert_works(cluster: &Cluster) {
    cluster.deploy(flow());
    cluster.put("in/a", lines(0..10, 1));
    cluster.await_sent("sink", "success", 10);
}

fn a_client_needs_the_token(backend: Backend) {
    let rig = Rig::start(backend, flow());
    let mut command = rig.command(&format!("stop test --server {}", rig.server_url));
    let refused = Process::spawn("flumen stop", command.env("FLUMEN_TOKEN", "not-the-token")).finish();
    refused.expect_code(1).expect_words(&["token"]);
    assert_eq!(rig.status().state("read"), "running");
}

/// Starts a worker while `proxy` is cut, and the coordinator once it is mended.
fn assert_named_and_retried(mut cluster: Cluster, proxy: &Proxy) {
    proxy.cut();
    cluster.add_worker("");
    cluster.workers[0].await_ready(|worker| worker.log().contains(&format!("127.0.0.1:{}", proxy.port)));
    proxy.mend();
    cluster.start_coordinator("");
    assert_works(&cluster);
    assert!(cluster.processes().all(|process| !process.log().contains(PASSWORD)));
}

#[test]
fn a_cluster_names_and_retries_an_unreachable_broker() {
    let (port, vhost) = Broker::shared_vhost();
    let proxy = Proxy::to(port);
    assert_named_and_retried(Cluster::on_broker(Broker::url_at(&[proxy.port], vhost)), &proxy);
}

#[test]
fn a_cluster_names_and_retries_an_unreachable_redis() {
    let ((port, vhost), redis) = (Broker::shared_vhost(), Redis::start());
    let proxy = Proxy::to(redis.port);
    assert_named_and_retried(Cluster::on(Broker::url_at(&[port], vhost), Redis::url_at(proxy.port)), &proxy);
}

#[test]
fn a_cluster_uses_the_next_broker_node_in_its_list() {
    let (port, vhost) = Broker::shared_vhost();
    let dead = Proxy::to(port);
    dead.cut();
    assert_works(&Cluster::on_broker(Broker::url_at(&[dead.port, port], vhost)).launch(1, ""));
}

#[test]
fn a_cluster_runs_on_tls_throughout() {
    let certificates = Certificates::generate();
    let broker = Broker::start(BrokerOptions { tls: Some(&certificates), ..Default::default() });
    let (_redis, redis_url) = Redis::with_tls(&certificates);
    let mut cluster = Cluster::on(broker.url(0), redis_url);
    cluster.site.server_url = format!("https://localhost:{}", cluster.port);
    cluster.site.environment.push(("SSL_CERT_FILE", certificates.authority.display().to_string()));
    let (certificate, key) = (certificates.certificate.display(), certificates.key.display());
    cluster.start_coordinator(&format!("--tls-cert {certificate} --tls-key {key}"));
    cluster.add_worker("");
    assert_works(&cluster);

    let stranger = Certificates::generate();
    cluster.site.environment.push(("SSL_CERT_FILE", stranger.authority.display().to_string()));
    cluster.client("status test").expect_code(1).expect_words(&["certificate"]);
}

#[test]
fn a_cluster_follows_a_sentinel_failover() {
    let ((port, vhost), mut group) = (Broker::shared_vhost(), SentinelGroup::start());
    let cluster = Cluster::on(Broker::url_at(&[port], vhost), group.url()).launch(2, "");
    cluster.deploy(Flow::of_files().with_write().connect_with("read", "success", "write", "durable: true"));
    cluster.put("in/1", "before");
    wait_until("the first file", || cluster.texts("out") == ["before"]);
    group.fail_over();
    cluster.put("in/2", "after");
    wait_until("the second file", || cluster.texts("out") == ["before", "after"]);
    wait_until("the coordinator to follow", || cluster.try_status().is_ok());
    cluster.await_workers();
}
