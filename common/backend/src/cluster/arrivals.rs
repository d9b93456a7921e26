//! How long the oldest message in the broker has waited, without touching its queue.
//!
//! Redis counts the messages that were published to each queue in each second. A queue is served in order, so if it holds
//! `n` messages, its oldest is the `n`th latest to arrive.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use flumen_model::now_ms;
use redis::Pipeline;

use super::Services;
use super::hints::Amounts;
use crate::{QueueId, Standing};

/// Counts of messages that have left stay this long, since depths lag a little.
const SPARE_SECONDS: i64 = 30;

impl Services {
    pub fn arrivals_key(&self, flow: &str) -> String {
        self.redis.key(format_args!("arrivals:{flow}"))
    }

    /// `queues` has an item for each message.
    pub fn write_arrivals(&self, pipeline: &mut Pipeline, queues: &[QueueId]) {
        let second = now_ms() / 1000;
        for same in queues.chunk_by(|a, b| a == b) {
            let field = format!("{second}:{}", same[0].key());
            pipeline.hincr(self.arrivals_key(&same[0].flow), field, same.len()).ignore();
        }
    }

    /// When the oldest waiting message of each queue was published, to the second. Forgets what is older.
    pub async fn oldest_arrivals(&self, flow: &str, hints: &Amounts) -> Result<HashMap<String, i64>> {
        let mut waiting = HashMap::<String, i64>::new();
        // Listing parks the head of a queue, which makes it no younger.
        for ((queue, _), amount) in hints.iter().filter(|((_, shelf), _)| shelf.is_none_or(|s| s == Standing::Queued)) {
            *waiting.entry(queue.key()).or_default() += amount.messages;
        }
        let key = self.arrivals_key(flow);
        let (counts,): (BTreeMap<String, i64>,) = self.redis.run(redis::pipe().hgetall(&key)).await?;
        let (mut oldest, mut spent) = (HashMap::new(), Vec::new());
        for (field, count) in counts.iter().rev() {
            let Some((Ok(second), queue)) = field.split_once(':').map(|(time, queue)| (time.parse::<i64>(), queue))
            else {
                continue;
            };
            if let Some(left) = waiting.get_mut(queue).filter(|left| **left > 0) {
                *left -= count;
                oldest.insert(queue.to_owned(), second * 1000);
            } else if second < now_ms() / 1000 - SPARE_SECONDS {
                spent.push(field);
            }
        }
        if !spent.is_empty() {
            self.redis.run::<()>(redis::pipe().hdel(&key, spent).ignore()).await?;
        }
        Ok(oldest)
    }
}
