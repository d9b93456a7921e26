//! The harness's own tools do what the other tests rely on.

use flumen_tests::{
    RUNTIME,
    http::{Recorder, post},
    net::Proxy,
    orders::{self, Differences},
    servers::{Broker, Redis},
    site::Site,
};
use lapin::{Connection, ConnectionProperties};

#[test]
fn the_order_check_sees_each_kind_of_mistake() {
    let order = |id: u8| format!("{{\"id\":{id},\"food\":\"pizza\",\"amount\":900}}\n");
    let site = Site::default();
    site.put("out/pizza/a", order(1) + &order(1) + &order(2).replace('\n', "\r\n"));
    site.put("out/review/a", order(3));
    let differences = orders::compare(&(order(1) + &order(2) + &order(3)), &site.path("out"));
    assert_eq!(differences, Differences { missing: 1, repeated: 1, misrouted: 1, damaged: 1 });
}

#[test]
fn the_proxy_cuts_and_mends() {
    let recorder = Recorder::start();
    let proxy = Proxy::to(recorder.url().rsplit(':').next().unwrap().parse().unwrap());
    assert_eq!(post(proxy.port, "before", ""), Ok(200));
    proxy.cut();
    assert!(post(proxy.port, "during", "").is_err());
    proxy.mend();
    assert_eq!(post(proxy.port, "after", ""), Ok(200));
    assert_eq!(recorder.count(), 2);
}

#[test]
fn a_clusters_redis_goes_back_to_its_snapshot_or_to_nothing() {
    let mut redis = Redis::start();
    redis.ask("SET key older");
    redis.take_snapshot();
    redis.ask("SET key newer");
    redis.restart_from_snapshot();
    flumen_tests::wait::wait_until("the older value", || redis.ask("GET key").contains("older"));
    redis.restart_empty();
    assert!(redis.ask("DBSIZE").contains(":0"));
}

#[test]
fn each_cluster_gets_a_vhost_of_its_own() {
    let ((port, vhost), other) = (Broker::shared_vhost(), Broker::shared_vhost());
    assert_ne!((port, vhost), other);
    RUNTIME.block_on(Connection::connect(&Broker::url_at(&[port], vhost), ConnectionProperties::default())).unwrap();
}
