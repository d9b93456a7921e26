//! What the runtime relies on from a backend, and through it from RabbitMQ, Redis and the Store.

use std::{io::Write, sync::Arc, time::Duration};

use flumen_backend::*;
use flumen_model::{BatchBuilder, Content, Id, now_ms};
use flumen_storage::CacheEntry;
use flumen_tests::{
    RUNTIME, on_both_backends, rig,
    wait::{PATIENCE, wait_until},
};

use crate::place::Place;

on_both_backends!(
    a_message_survives_any_number_of_deliveries,
    parked_messages_come_first_by_rank_and_not_before_their_time,
    listing_keeps_the_order,
    a_kept_message_is_delivered_only_once_it_is_dropped,
    a_blob_stays_while_any_message_needs_it,
    only_one_writer_wins,
    a_queue_that_holds_a_message_is_not_retired,
);

fn queue() -> QueueId {
    QueueId::new("flow", "a->b", 0)
}

struct Client(Arc<dyn Backend>);

fn wait<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.block_on(async { tokio::time::timeout(PATIENCE, work).await.expect("no answer") })
}

impl Client {
    fn message(&self, name: &str, content: &Content) -> Outgoing {
        let mut batch = BatchBuilder::default();
        batch.push(content.view()).set("name", name);
        Outgoing::queued(queue(), Message::encode(&batch.finish(), &*self.0.blobs()).unwrap())
    }

    fn named(&self, name: &str) -> Outgoing {
        self.message(name, &Content::default())
    }

    fn commit(&self, outgoing: Vec<Outgoing>, receipts: Vec<Receipt>) -> Vec<Receipt> {
        let committed = wait(self.0.commit(Commit { outgoing, receipts, ..Commit::new("flow") })).unwrap();
        wait(committed.settled).unwrap();
        committed.kept
    }

    fn subscribe(&self) -> Box<dyn Subscription> {
        wait(self.0.subscribe(&queue(), 1)).unwrap()
    }

    fn name(&self, message: &Message) -> String {
        message.decode(&*self.0.blobs()).unwrap().flowfile(0).attribute("name").unwrap().to_owned()
    }

    fn consume(&self, count: usize) -> Vec<String> {
        let mut subscription = self.subscribe();
        let take = |_| {
            let delivery = wait(subscription.next()).unwrap();
            self.commit(vec![], vec![delivery.receipt]);
            self.name(&delivery.message)
        };
        let names = (0..count).map(take).collect();
        wait(subscription.close());
        names
    }

    fn count(&self) -> i64 {
        wait(self.0.depths("flow")).unwrap().iter().map(|(_, depth)| depth.total().count).sum()
    }
}

/// RabbitMQ 4 drops a message after 20 deliveries unless it is told otherwise.
fn a_message_survives_any_number_of_deliveries(backend: rig::Backend) {
    let place = Place::new(backend);
    let client = Client(place.open());
    client.commit(vec![client.named("first"), client.named("second")], vec![]);
    for round in 0..30 {
        let mut subscription = client.subscribe();
        let delivery = wait(subscription.next()).unwrap();
        assert_eq!((client.name(&delivery.message).as_str(), delivery.redelivered), ("first", round > 0));
        drop(delivery);
        wait(subscription.close());
    }
    assert_eq!(client.consume(2), ["first", "second"]);
    assert_eq!(client.count(), 0);
}

fn parked_messages_come_first_by_rank_and_not_before_their_time(backend: rig::Backend) {
    let place = Place::new(backend);
    let client = Client(place.open());
    let ranked = |name: &str| Outgoing { rank: Some(name.to_owned()), ..client.named(name) };
    client.commit(vec![client.named("plain"), ranked("b"), ranked("ab"), ranked("a")], vec![]);
    assert_eq!(client.consume(4), ["a", "ab", "b", "plain"]);

    let wake_ms = now_ms() + 700;
    client.commit(vec![Outgoing { standing: Standing::Delayed, wake_ms, ..client.named("late") }], vec![]);
    assert_eq!(client.consume(1), ["late"]);
    assert!(now_ms() >= wake_ms - 2);
}

fn listing_keeps_the_order(backend: rig::Backend) {
    let place = Place::new(backend);
    let client = Client(place.open());
    let names: Vec<String> = (0..50).map(|number| number.to_string()).collect();
    client.commit(names.iter().map(|name| client.named(name)).collect(), vec![]);
    for count in [3, 40] {
        let positions = wait(client.0.positions("flow", "a->b", count)).unwrap();
        let peek = |position| client.name(&wait(client.0.peek(position)).unwrap().unwrap());
        assert_eq!(positions.iter().map(peek).collect::<Vec<_>>(), names[..count as usize]);
    }
    assert_eq!(client.count(), 50);
    assert_eq!(client.consume(50), names);
}

fn a_kept_message_is_delivered_only_once_it_is_dropped(backend: rig::Backend) {
    let place = Place::new(backend);
    let client = Client(place.open());
    let _view = client.0.view("flow");
    let kept = client.commit(vec![Outgoing { standing: Standing::Held, ..client.named("held") }], vec![]);
    let mut subscription = client.subscribe();
    let longer_than_a_lease = async { tokio::time::timeout(LEASE + Duration::from_secs(1), subscription.next()).await };
    assert!(wait(longer_than_a_lease).is_err());
    drop(kept);
    assert_eq!(client.name(&wait(subscription.next()).unwrap().message), "held");
}

fn a_blob_stays_while_any_message_needs_it(backend: rig::Backend) {
    let place = Place::new(backend);
    let client = Client(place.open());
    let blob = |bytes: &[u8]| {
        let mut writer = client.0.blobs().create().unwrap();
        writer.write_all(bytes).unwrap();
        writer.finish().unwrap()
    };
    let (shared, canary) = (blob(b"shared"), blob(b"canary"));
    let messages = [("canary", canary), ("one", shared), ("two", shared)];
    client.commit(messages.map(|(name, id)| client.message(name, &Content::blob(id, 6))).into(), vec![]);
    assert_eq!(client.consume(2), ["canary", "one"]);
    wait_until("the canary to be collected", || place.blobs() == 1);
    assert_eq!(client.0.blobs().read(shared, 0..6).unwrap(), &b"shared"[..]);
    assert_eq!(client.consume(1), ["two"]);
    wait_until("the blob to be collected", || place.blobs() == 0);
}

fn only_one_writer_wins(backend: rig::Backend) {
    let place = Place::new(backend);
    let backend = place.open();
    let creating = (0..8u8).map(|number| backend.create_document("flows/f/1", vec![number].into()));
    let created = wait(futures::future::try_join_all(creating)).unwrap();
    let winner = wait(backend.document("flows/f/1")).unwrap().unwrap()[0];
    assert_eq!(created, (0..8).map(|number| number == winner).collect::<Vec<_>>());

    for _ in 0..5 {
        let stamp = wait(backend.read_cache("flow", &["key".to_owned()])).unwrap()[0].stamp;
        let entry =
            || CacheEntry { format_version: 1, stamp: Id::random().salt(), value: Some("x".into()), expires_ms: 0 };
        let writing = (0..8).map(|_| backend.write_cache("flow", vec![("key".to_owned(), stamp, entry())]));
        assert_eq!(
            wait(futures::future::try_join_all(writing)).unwrap().iter().filter(|written| written[0]).count(),
            1
        );
    }
}

fn a_queue_that_holds_a_message_is_not_retired(backend: rig::Backend) {
    let place = Place::new(backend);
    let client = Client(place.open());
    client.commit(vec![client.named("last")], vec![]);
    assert!(!wait(client.0.retire("flow", "a->b")).unwrap());
    assert_eq!(client.consume(1), ["last"]);
    wait_until("the queue to be retired", || wait(client.0.retire("flow", "a->b")).unwrap());
    assert!(wait(client.0.depths("flow")).unwrap().is_empty());
}

/// RabbitMQ confirms a publish to a queue that is not there.
#[test]
fn a_cluster_commit_fails_when_another_process_has_retired_its_queue() {
    let place = Place::new(rig::Backend::Cluster);
    let (client, other) = (Client(place.open()), Client(place.open()));
    client.commit(vec![client.named("early")], vec![]);
    assert_eq!(other.consume(1), ["early"]);
    wait_until("the queue to be retired", || wait(other.0.retire("flow", "a->b")).unwrap());

    let commit = || Commit { outgoing: vec![client.named("late")], ..Commit::new("flow") };
    assert!(wait(client.0.commit(commit())).is_err());
    wait(wait(client.0.commit(commit())).unwrap().settled).unwrap();
    assert_eq!(other.count(), 1);
    assert_eq!(other.consume(1), ["late"]);
}
