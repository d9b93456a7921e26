//! Consuming one queue of a cluster: its parked messages that are due, then the broker's.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use async_trait::async_trait;
use futures::stream::{self, BoxStream, StreamExt};
use lapin::Channel;
use tokio::sync::watch;
use tokio::time::{Instant, sleep_until, timeout};

use super::Services;
use crate::{Delivery, FlowView, Message, QueueId, Receipt, Standing, Subscription};

/// How often to look for parked messages while the hints say that there are some, and while they do not.
const EAGER_POLL: Duration = Duration::from_millis(50);
const IDLE_POLL: Duration = Duration::from_secs(3);

pub struct Consumer {
    services: Arc<Services>,
    channel: Channel,
    /// A stream keeps a look-up going when its caller is cancelled.
    deliveries: BoxStream<'static, Result<Delivery>>,
}

struct Sources {
    services: Arc<Services>,
    queue: QueueId,
    broker: lapin::Consumer,
    view: Arc<FlowView>,
    view_changes: watch::Receiver<()>,
    /// When no parked message was last due; `None` if there may be one now.
    found_none: Option<Instant>,
    /// How many parked messages others were then known to have.
    parked_then: i64,
}

pub fn from_broker(queue: &QueueId, delivery: lapin::message::Delivery) -> Result<Delivery> {
    let message = Message::from_bytes(delivery.data.into())
        .with_context(|| format!("cannot read a message in `{}`", queue.connection))?;
    let receipt = Receipt::new(queue.clone(), &message, Standing::Queued, delivery.acker);
    Ok(Delivery { message, receipt, redelivered: delivery.redelivered })
}

impl Consumer {
    pub async fn open(services: Arc<Services>, queue: &QueueId, prefetch: u16) -> Result<Self> {
        services.prepare_queue(queue, true).await?;
        let (channel, broker) = services.broker.consume(queue, prefetch).await?;
        let view = services.hints.view(&queue.flow);
        let view_changes = view.changes();
        let sources = Sources {
            services: services.clone(),
            queue: queue.clone(),
            broker,
            view,
            view_changes,
            found_none: None,
            parked_then: 0,
        };
        let deliveries = stream::unfold(sources, async |mut sources| Some((sources.next().await, sources))).boxed();
        Ok(Self { services, channel, deliveries })
    }
}

impl Sources {
    async fn next(&mut self) -> Result<Delivery> {
        loop {
            let parked = self.view.slot(&self.queue.connection, self.queue.slot).map_or(0, |depth| depth.parked);
            let parked = parked - self.services.parking.held(&self.queue);
            let next_poll = self.found_none.map(|time| time + if parked > 0 { EAGER_POLL } else { IDLE_POLL });
            let Some(next_poll) = next_poll.filter(|time| *time > Instant::now() && parked <= self.parked_then) else {
                // Without Redis the broker's messages still flow.
                if let Ok(Some(delivery)) = self.services.parking.take_first(&self.queue, "").await {
                    self.found_none = None;
                    return Ok(delivery);
                }
                (self.found_none, self.parked_then) = (Some(Instant::now()), parked);
                continue;
            };
            tokio::select! {
                biased;
                delivery = self.broker.next() => {
                    let delivery = delivery.context("RabbitMQ ended a consumer")?.context("lost a consumer of RabbitMQ")?;
                    return from_broker(&self.queue, delivery);
                }
                _ = self.view_changes.changed() => {}
                () = sleep_until(next_poll) => {}
            }
        }
    }
}

#[async_trait]
impl Subscription for Consumer {
    async fn next(&mut self) -> Result<Delivery> {
        self.deliveries.next().await.context("the consumer has ended")?
    }

    async fn close(self: Box<Self>) {
        // If this fails, the channel is gone already, which gives the messages back too.
        let _ = timeout(Duration::from_secs(5), self.channel.close(200, "done".into())).await;
        drop(self.deliveries);
        self.services.parking.offer_dropped().await;
    }
}
