//! The baselines of `wire` and `latency`: plain messages through quorum queues.

use std::time::Instant;

use flumen_tests::RUNTIME;
use futures::{StreamExt, stream};
use lapin::{
    BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, Consumer, PublisherConfirm,
    message::Delivery,
    options::{BasicAckOptions, QueueDeclareOptions},
    types::{AMQPValue, FieldTable},
};

const MESSAGE: [u8; 400] = [b'x'; 400];
const MESSAGES: usize = 100_000;
const CONFIRMS_IN_FLIGHT: usize = 1000;
const PERSISTENT: u8 = 2;

/// A fresh quorum queue, with one connection to publish to it and one to consume.
struct Queue {
    name: String,
    publisher: Channel,
    consumer: Consumer,
    connections: [Connection; 2],
}

impl Queue {
    async fn declare(url: &str) -> lapin::Result<Self> {
        let connect = || Connection::connect(url, ConnectionProperties::default());
        let connections = [connect().await?, connect().await?];
        let name = format!("baseline-{}", fastrand::u64(..));
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));

        let publisher = connections[0].create_channel().await?;
        publisher.confirm_select(Default::default()).await?;
        let durable = QueueDeclareOptions { durable: true, ..Default::default() };
        publisher.queue_declare(name.as_str().into(), durable, arguments).await?;
        let channel = connections[1].create_channel().await?;
        channel.basic_qos(2 * CONFIRMS_IN_FLIGHT as u16, Default::default()).await?;
        let consumer =
            channel.basic_consume(name.as_str().into(), "".into(), Default::default(), Default::default()).await?;
        Ok(Self { name, publisher, consumer, connections })
    }

    async fn publish(&self) -> lapin::Result<PublisherConfirm> {
        let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
        self.publisher
            .basic_publish("".into(), self.name.as_str().into(), Default::default(), &MESSAGE, properties)
            .await
    }

    async fn publish_confirmed(&self) -> lapin::Result<()> {
        let confirmation = self.publish().await?.await?;
        assert!(matches!(confirmation, Confirmation::Ack(None)), "the broker refused a message");
        Ok(())
    }

    async fn receive(&self) -> lapin::Result<Delivery> {
        let delivery = self.consumer.clone().next().await.expect("the consumer goes on")?;
        assert_eq!(delivery.data, MESSAGE);
        Ok(delivery)
    }

    async fn delete(self) -> lapin::Result<()> {
        self.publisher.queue_delete(self.name.as_str().into(), Default::default()).await?;
        for connection in self.connections {
            connection.close(200, "done".into()).await?;
        }
        Ok(())
    }
}

/// From the first publish to the last acknowledgement.
pub fn messages_per_second(url: &str, acknowledge_every: usize) -> f64 {
    let run = async {
        let queue = Queue::declare(url).await?;
        let started = Instant::now();
        let publish = stream::iter(0..MESSAGES).for_each_concurrent(CONFIRMS_IN_FLIGHT, async |_| {
            queue.publish_confirmed().await.expect("publish a message");
        });
        let consume = async {
            for count in 1..=MESSAGES {
                let delivery = queue.receive().await?;
                if count.is_multiple_of(acknowledge_every) {
                    delivery.ack(BasicAckOptions { multiple: acknowledge_every > 1 }).await?;
                }
            }
            lapin::Result::Ok(())
        };
        tokio::join!(publish, consume).1?;
        let rate = MESSAGES as f64 / started.elapsed().as_secs_f64();
        queue.delete().await.map(|()| rate)
    };
    RUNTIME.block_on(run).expect("run the baseline on RabbitMQ")
}

/// The milliseconds that each of `samples` messages takes through three queues in a row, one at a time.
pub fn three_trips(url: &str, samples: usize) -> Vec<f64> {
    let run = async {
        let queues = [Queue::declare(url).await?, Queue::declare(url).await?, Queue::declare(url).await?];
        let mut times = Vec::new();
        for _ in 0..samples {
            let started = Instant::now();
            for queue in &queues {
                queue.publish_confirmed().await?;
                queue.receive().await?.ack(BasicAckOptions::default()).await?;
            }
            times.push(started.elapsed().as_secs_f64() * 1e3);
        }
        for queue in queues {
            queue.delete().await?;
        }
        lapin::Result::Ok(times)
    };
    RUNTIME.block_on(run).expect("run the baseline on RabbitMQ")
}
