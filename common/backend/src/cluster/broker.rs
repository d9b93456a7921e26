//! RabbitMQ: quorum queues, confirmed publishes and consumers.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use dashmap::DashSet;
use lapin::options::*;
use lapin::types::{AMQPValue, FieldTable};
use lapin::uri::AMQPUri;
use lapin::{BasicProperties, Channel, Confirmation, Connection, ConnectionProperties, Consumer, ExchangeKind};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::address::without_secrets;
use crate::QueueId;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
/// The broker gives a frozen worker's messages to others after two or three of these.
const HEARTBEAT_SECONDS: u16 = 5;

pub struct Broker {
    nodes: Vec<(AMQPUri, String)>,
    next_node: AtomicUsize,
    /// The exchange's name, and the start of every queue's.
    namespace: String,
    /// An alarm blocks a publishing connection, so consumers and their acknowledgements have their own.
    publishing: Link,
    consuming: Link,
    /// Each runs one commit at a time, because a return cannot be told from another publish's.
    idle_channels: Mutex<Vec<Channel>>,
    declared: DashSet<QueueId>,
}

type Link = tokio::sync::Mutex<Option<Arc<Connection>>>;

pub struct Census {
    pub ready: i64,
    pub consumers: u32,
}

impl Broker {
    pub fn new(urls: &str, namespace: &str) -> Result<Self> {
        let node = |url: &str| {
            let shown = without_secrets(url);
            let mut uri: AMQPUri = url
                .trim()
                .parse()
                .map_err(|_| anyhow!("{shown} is not a RabbitMQ URL like amqp://user:password@host:5672"))?;
            uri.query.heartbeat.get_or_insert(HEARTBEAT_SECONDS);
            // A trailing slash is meant as the default virtual host, since none is called "".
            if uri.vhost.is_empty() {
                uri.vhost.push('/');
            }
            Ok((uri, shown))
        };
        // Splitting before each scheme leaves a comma in a password alone.
        let urls = urls.replace(",amqp", "\namqp").replace(", amqp", "\namqp");
        let nodes = urls.split('\n').map(node).collect::<Result<Vec<_>>>()?;
        let (publishing, consuming, idle_channels, declared) = Default::default();
        let next_node = fastrand::usize(..nodes.len()).into();
        Ok(Self { nodes, next_node, namespace: namespace.to_owned(), publishing, consuming, idle_channels, declared })
    }

    fn queue_name(&self, queue: &QueueId) -> String {
        let readable = format!("{}.{}", queue.flow, queue.connection);
        format!("{}.{}.{}", self.namespace, &readable[..readable.floor_char_boundary(150)], queue.key())
    }

    async fn connection(&self, link: &Link) -> Result<Arc<Connection>> {
        let mut link = link.lock().await;
        if let Some(connection) = link.as_ref().filter(|connection| connection.status().connected()) {
            return Ok(connection.clone());
        }
        let mut failures = Vec::new();
        for _ in &self.nodes {
            let (uri, shown) = &self.nodes[self.next_node.load(Ordering::Relaxed) % self.nodes.len()];
            let properties = ConnectionProperties::default().with_connection_name("flumen".into());
            match timeout(CONNECT_TIMEOUT, Connection::connect_uri(uri.clone(), properties)).await {
                Ok(Ok(connection)) => return Ok(link.insert(Arc::new(connection)).clone()),
                Ok(Err(error)) => failures.push(format!("{shown}: {error}")),
                Err(_) => failures.push(format!("{shown}: no answer")),
            }
            self.next_node.fetch_add(1, Ordering::Relaxed);
        }
        bail!("cannot reach RabbitMQ at {}", failures.join(", or at "))
    }

    /// Runs `work` on a channel of its own, which closes when its last handle is dropped.
    pub async fn with_channel<T, F: Future<Output = Result<T>>>(&self, work: impl FnOnce(Channel) -> F) -> Result<T> {
        let connection = self.connection(&self.consuming).await?;
        let work = async { work(connection.create_channel().await?).await };
        timeout(ANSWER_TIMEOUT, work).await.context("RabbitMQ does not answer")?.context("RabbitMQ failed")
    }

    pub fn is_declared(&self, queue: &QueueId) -> bool {
        self.declared.contains(queue)
    }

    pub async fn declare(&self, queue: &QueueId) -> Result<()> {
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
        // The default limit drops messages, and -1 does so on 3.x. With a limit, they also return to the front.
        arguments.insert("x-delivery-limit".into(), AMQPValue::LongInt(i32::MAX));
        // If a policy sets a maximum length, the default would drop the oldest messages.
        arguments.insert("x-overflow".into(), AMQPValue::LongString("reject-publish".into()));
        let (name, exchange) = (self.queue_name(queue), self.namespace.as_str());
        self.with_channel(async |channel| {
            let durable = ExchangeDeclareOptions { durable: true, ..Default::default() };
            channel.exchange_declare(exchange.into(), ExchangeKind::Direct, durable, FieldTable::default()).await?;
            channel.queue_declare(name.as_str().into(), QueueDeclareOptions::durable(), arguments).await?;
            let options = QueueBindOptions::default();
            Ok(channel
                .queue_bind(name.as_str().into(), exchange.into(), queue.key().into(), options, FieldTable::default())
                .await?)
        })
        .await?;
        self.declared.insert(queue.clone());
        Ok(())
    }

    /// Returns once every message is on the disks of its queue's majority.
    pub async fn publish(&self, messages: &[(QueueId, Vec<u8>)]) -> Result<()> {
        let connection = self.connection(&self.publishing).await?;
        let mut publishing = std::pin::pin!(self.publish_on(&connection, messages));
        let result = loop {
            match timeout(ANSWER_TIMEOUT, &mut publishing).await {
                Ok(result) => break result,
                // Giving up would only publish the same messages again, behind these.
                Err(_) if connection.status().blocked() => {
                    tracing::warn!("RabbitMQ is short of memory or disk, and holds Flumen back")
                }
                Err(_) => break Err(anyhow!("no confirm came")),
            }
        };
        if result.is_err() {
            messages.iter().for_each(|(queue, _)| drop(self.declared.remove(queue)));
        }
        result.context("cannot publish to RabbitMQ")
    }

    async fn publish_on(&self, connection: &Connection, messages: &[(QueueId, Vec<u8>)]) -> Result<()> {
        let idle = std::iter::from_fn(|| self.idle_channels.lock().pop()).find(|channel| channel.status().connected());
        let channel = match idle {
            Some(channel) => channel,
            None => {
                let channel = connection.create_channel().await?;
                channel.confirm_select(ConfirmSelectOptions::default()).await?;
                channel
            }
        };
        const PERSISTENT: u8 = 2;
        let mut confirms = Vec::with_capacity(messages.len());
        for (queue, body) in messages {
            let options = BasicPublishOptions { mandatory: true, immediate: false };
            let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
            confirms.push(
                channel
                    .basic_publish(self.namespace.as_str().into(), queue.key().into(), options, body, properties)
                    .await?,
            );
        }
        for confirm in confirms {
            match confirm.await? {
                Confirmation::Ack(None) => {}
                Confirmation::Ack(Some(_)) => bail!("a queue has gone"),
                _ => bail!("it refused a message"),
            }
        }
        self.idle_channels.lock().push(channel);
        Ok(())
    }

    pub async fn consume(&self, queue: &QueueId, prefetch: u16) -> Result<(Channel, Consumer)> {
        let consuming = self.with_channel(async |channel| {
            channel.basic_qos(prefetch, BasicQosOptions::default()).await?;
            let options = BasicConsumeOptions::default();
            let consumer =
                channel.basic_consume(self.queue_name(queue).into(), "".into(), options, FieldTable::default()).await?;
            Ok((channel, consumer))
        });
        consuming.await.inspect_err(|_| drop(self.declared.remove(queue)))
    }

    /// The first message, which returns to the front if the channel closes before it is acknowledged.
    pub async fn get(&self, channel: &Channel, queue: &QueueId) -> Result<Option<lapin::message::Delivery>> {
        Ok(channel
            .basic_get(self.queue_name(queue).into(), BasicGetOptions::default())
            .await?
            .map(|message| message.delivery))
    }

    pub async fn census(&self, queue: &QueueId) -> Result<Census> {
        self.with_channel(async |channel| {
            let passive = QueueDeclareOptions { passive: true, ..Default::default() };
            match channel.queue_declare(self.queue_name(queue).into(), passive, FieldTable::default()).await {
                Ok(found) => Ok(Census { ready: found.message_count().into(), consumers: found.consumer_count() }),
                Err(error) if is_absent(&error) => Ok(Census { ready: 0, consumers: 0 }),
                Err(error) => Err(error.into()),
            }
        })
        .await
    }

    /// Deletes a queue if it is empty and unused. Publishers are shut out first, because the broker would confirm a
    /// message that is on its way to a queue being deleted.
    pub async fn retire(&self, queue: &QueueId) -> Result<bool> {
        const PUBLISHES_LAND_WITHIN: Duration = Duration::from_secs(2);
        let is_unused = async || anyhow::Ok(matches!(self.census(queue).await?, Census { ready: 0, consumers: 0 }));
        if !is_unused().await? {
            return Ok(false);
        }
        self.declare(queue).await?;
        self.declared.remove(queue);
        let name = self.queue_name(queue);
        self.with_channel(async |channel| {
            Ok(channel
                .queue_unbind(
                    name.as_str().into(),
                    self.namespace.as_str().into(),
                    queue.key().into(),
                    FieldTable::default(),
                )
                .await?)
        })
        .await?;
        tokio::time::sleep(PUBLISHES_LAND_WITHIN).await;
        if !is_unused().await? {
            return Ok(false);
        }
        self.with_channel(async |channel| {
            Ok(channel.queue_delete(name.as_str().into(), QueueDeleteOptions::default()).await?)
        })
        .await?;
        Ok(true)
    }

    pub async fn close(&self) {
        for link in [&self.consuming, &self.publishing] {
            if let Some(connection) = link.lock().await.take() {
                let _ = timeout(Duration::from_secs(1), connection.close(200, "done".into())).await;
            }
        }
    }
}

/// A queue whose nodes are down is also "not found", but that says "home node" and must not pass for empty.
fn is_absent(error: &lapin::Error) -> bool {
    error.to_string().contains("NOT_FOUND - no queue")
}
