//! Which queues a flow has, and what is really in them.

use anyhow::Result;
use flumen_storage::{FORMAT_VERSION, QueueRecord, check_version};
use futures::{StreamExt, TryStreamExt, stream};
use prost::Message as _;

use super::Services;
use super::broker::Census;
use super::consumer::from_broker;
use super::hints::{Amounts, add_to_depth};
use super::parking::parked_ms;
use crate::{Amount, Depth, Outgoing, Position, QueueId};

/// A queue according to the broker and the Store.
pub struct Survey {
    pub queue: QueueId,
    pub census: Census,
    pub parked: Vec<Position>,
}

fn record_path(queue: &QueueId) -> String {
    format!("queues/{}/{}", queue.flow, queue.key())
}

/// What `messages` messages amount to, if they are like those of `hint`.
pub fn scaled(hint: Amount, messages: i64) -> Amount {
    let scale =
        |total: i64| (i128::from(total.max(0)) * i128::from(messages) / i128::from(hint.messages.max(1))) as i64;
    Amount { messages, count: scale(hint.count).max(messages), bytes: scale(hint.bytes) }
}

impl Services {
    /// Records a queue in the Store before its first use, so that it is found again whatever Redis loses.
    pub async fn prepare_queue(&self, queue: &QueueId, in_broker: bool) -> Result<()> {
        // The broker refuses a publish to a queue that was retired, but nothing would refuse parking, so that looks again.
        let is_recent = || self.recorded.get(queue).is_some_and(|time| time.elapsed().as_secs() < 1);
        let is_ready = if in_broker { self.broker.is_declared(queue) } else { is_recent() };
        if is_ready {
            return Ok(());
        }
        let is_new = self.store.get(&record_path(queue)).await?.is_none();
        if is_new {
            let record = QueueRecord {
                format_version: FORMAT_VERSION,
                connection: queue.connection.to_string(),
                slot: queue.slot.into(),
            };
            self.store.put(&record_path(queue), record.encode_to_vec().into()).await?;
        }
        self.recorded.insert(queue.clone(), std::time::Instant::now());
        if in_broker || is_new { self.broker.declare(queue).await } else { Ok(()) }
    }

    pub async fn queues(&self, flow: &str) -> Result<Vec<QueueId>> {
        let mut queues = Vec::new();
        for key in self.store.list(&format!("queues/{flow}")).await? {
            if let Some(queue) = self.queues_by_key.get(&key) {
                queues.push(queue.clone());
            } else if let Some(record) = self.store.get(&format!("queues/{flow}/{key}")).await? {
                let record = QueueRecord::decode(record)?;
                check_version(record.format_version)?;
                queues.push(
                    self.queues_by_key
                        .entry(key)
                        .or_insert(QueueId::new(flow, &record.connection, record.slot as u16))
                        .clone(),
                );
            }
        }
        queues.sort();
        Ok(queues)
    }

    async fn slots(&self, flow: &str, connection: &str) -> Result<Vec<QueueId>> {
        Ok(self.queues(flow).await?.into_iter().filter(|queue| &*queue.connection == connection).collect())
    }

    pub async fn survey(&self, flow: &str) -> Result<Vec<Survey>> {
        let survey = |queue: QueueId| async move {
            // In this order, a message that is being parked is seen at least once.
            let census = self.broker.census(&queue).await?;
            anyhow::Ok(Survey { census, parked: self.parking.list(&queue).await?, queue })
        };
        stream::iter(self.queues(flow).await?).map(survey).buffered(8).try_collect().await
    }

    pub async fn depths(&self, flow: &str) -> Result<Vec<(QueueId, Depth)>> {
        let surveys = self.survey(flow).await?;
        let (hints, _) = self.hints.read(flow).await?;
        let arrivals = self.oldest_arrivals(flow, &hints).await?;
        let depth = |Survey { queue, census, parked }: Survey| {
            let oldest_ms = parked.iter().map(parked_ms).chain(arrivals.get(&queue.key()).copied()).min();
            let mut depth = Depth { oldest_ms, ..Depth::default() };
            parked.iter().for_each(|position| add_to_depth(&mut depth, Some(position.standing), position.amount));
            let hint = hints.get(&(queue.clone(), None)).copied().unwrap_or_default();
            // The broker does not say how many messages its consumers have.
            let messages = if census.consumers == 0 { census.ready } else { census.ready.max(hint.messages) };
            add_to_depth(&mut depth, None, scaled(hint, messages));
            (queue, depth)
        };
        Ok(surveys.into_iter().map(depth).collect())
    }

    /// Moves messages from the front of the broker's queue to the back of the parked ones, which are served first,
    /// until `count` FlowFiles have moved.
    pub async fn park_head(&self, queue: &QueueId, mut count: u64) -> Result<()> {
        const MESSAGES_AT_ONCE: usize = 32;
        let mut left = self.broker.census(queue).await?.ready;
        while left > 0 && count > 0 {
            let (left, count) = (&mut left, &mut count);
            let parking = self.broker.with_channel(|channel| async move {
                let (mut parked, mut receipts, mut depths) = (Vec::new(), Vec::new(), Amounts::new());
                while *left > 0 && *count > 0 && parked.len() < MESSAGES_AT_ONCE {
                    let Some(delivery) = self.broker.get(&channel, queue).await? else {
                        *left = 0;
                        break;
                    };
                    let delivery = from_broker(queue, delivery)?;
                    (*left, *count) = (*left - 1, count.saturating_sub(delivery.message.0.count));
                    let outgoing =
                        Outgoing { rank: Some(String::new()), ..Outgoing::queued(queue.clone(), delivery.message) };
                    *depths.entry((queue.clone(), None)).or_default() += -outgoing.message.amount();
                    *depths.entry((queue.clone(), Some(outgoing.standing))).or_default() += outgoing.message.amount();
                    parked.push(outgoing);
                    // The parked message keeps its id, and with it its blobs and its mark.
                    receipts.push(crate::Receipt { has_blobs: false, ..delivery.receipt });
                }
                self.parking.park(&parked.iter().map(|outgoing| (None, outgoing)).collect::<Vec<_>>()).await?;
                self.acknowledge(&receipts).await?;
                channel.close(200, "done".into()).await?;
                self.hints.correct(&queue.flow, &depths).await
            });
            parking.await?;
        }
        Ok(())
    }

    pub async fn positions(&self, flow: &str, connection: &str, count: u64) -> Result<Vec<Position>> {
        let total = |positions: &[Position]| positions.iter().map(|position| position.amount.count as u64).sum::<u64>();
        let mut positions = Vec::new();
        for queue in self.slots(flow, connection).await? {
            let mut parked = self.parking.list(&queue).await?;
            let missing = count.saturating_sub(total(&positions) + total(&parked));
            if missing > 0 {
                self.park_head(&queue, missing).await?;
                parked = self.parking.list(&queue).await?;
            }
            positions.extend(parked);
        }
        Ok(positions)
    }

    pub async fn retire(&self, flow: &str, connection: &str) -> Result<bool> {
        let retire = |queue: QueueId| async move {
            let has_none_parked = async || anyhow::Ok(self.parking.list(&queue).await?.is_empty());
            if !(has_none_parked().await? && self.broker.retire(&queue).await? && has_none_parked().await?) {
                return anyhow::Ok(false);
            }
            self.store.delete(&record_path(&queue)).await?;
            self.hints.forget_queue(&queue).await?;
            Ok(true)
        };
        let retired =
            futures::future::try_join_all(self.slots(flow, connection).await?.into_iter().map(retire)).await?;
        Ok(retired.into_iter().all(|is_retired| is_retired))
    }
}
