//! What every process of a cluster does in the background.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use flumen_model::now_ms;
use flumen_storage::Reference;
use tokio::time::{Instant, sleep};

use super::hints::{Amounts, SHELVES};
use super::ledger::Collector;
use super::queues::{Survey, scaled};
use super::{Services, events};
use crate::{Amount, LEASE};

const RECONCILE_EVERY: Duration = Duration::from_secs(3);
/// A busy queue's hint may be off by what is on its way; beyond this, something was lost.
const BUSY_SLACK_MESSAGES: i64 = 64;
/// An idle queue of up to this many messages is parked to count its FlowFiles exactly; a longer one is estimated.
const COUNT_EXACTLY_MESSAGES: i64 = 256;

impl Services {
    /// Keeps the views and the number of the latest change up to date.
    pub async fn follow_hints(self: Arc<Self>) {
        let mut last_activity = Instant::now();
        let mut last_check = Instant::now();
        loop {
            if self.hints.refresh().await.unwrap_or(false) {
                last_activity = Instant::now();
            }
            if last_check.elapsed() > Duration::from_millis(200)
                && let Ok((number,)) =
                    self.redis.run::<(Option<u64>,)>(redis::pipe().get(self.redis.key("changes"))).await
            {
                last_check = Instant::now();
                self.changes.send_if_modified(|known| std::mem::replace(known, number.unwrap_or(0)) != *known);
            }
            sleep(Duration::from_millis(if last_activity.elapsed().as_secs() < 2 { 20 } else { 100 })).await;
        }
    }

    pub async fn renew_holds(self: Arc<Self>) {
        loop {
            sleep(LEASE / 6).await;
            self.parking.offer_dropped().await;
            if let Err(error) = self.parking.renew_all().await {
                tracing::debug!("cannot renew the leases on parked FlowFiles: {error:#}");
            }
        }
    }

    pub async fn flush_ledger(self: Arc<Self>) {
        loop {
            sleep(Duration::from_secs(1)).await;
            if let Err(error) = self.ledger.flush().await {
                tracing::debug!("cannot release content: {error:#}");
            }
        }
    }

    /// Whether this process is the one that does a chore.
    async fn has_chore(&self, chore: String, lasts: Duration) -> bool {
        self.redis.lease(&self.process, &[chore], lasts).await.is_ok_and(|held| held[0])
    }

    /// Compares Redis with the broker and the Store.
    pub async fn reconcile_flows(self: Arc<Self>) {
        let mut earlier: HashMap<String, Amounts> = HashMap::new();
        loop {
            let started = Instant::now();
            let mut hints = HashMap::new();
            for flow in self.hints.watched() {
                if self.has_chore(format!("reconcile:{flow}"), 2 * RECONCILE_EVERY).await {
                    match self.reconcile(&flow, earlier.get(&flow)).await {
                        Ok(read) => drop(hints.insert(flow, read)),
                        Err(error) => tracing::debug!("cannot check the queues of `{flow}`: {error:#}"),
                    }
                }
            }
            earlier = hints;
            // Large flows are checked less often, so that this never takes more than a small part of the time.
            sleep(RECONCILE_EVERY.max(started.elapsed().min(Duration::from_secs(2)) * 30)).await;
        }
    }

    /// Messages that workers have been given, by connection.
    async fn in_flight(&self, flow: &str) -> Result<HashSet<String>> {
        let members = self.redis.members(None).await?;
        let reports = members.iter().filter_map(|member| member.flows.get(flow));
        Ok(reports
            .flat_map(|report| &report.in_flight)
            .filter(|(_, count)| **count > 0)
            .map(|(name, _)| name.clone())
            .collect())
    }

    async fn reconcile(&self, flow: &str, earlier: Option<&Amounts>) -> Result<Amounts> {
        let surveys = self.survey(flow).await?;
        let busy = self.in_flight(flow).await?;
        let (hints, was_checked) = self.hints.read(flow).await?;
        let mut corrections = Amounts::new();
        for Survey { queue, census, parked } in surveys {
            self.parking.reindex(&queue, &parked).await?;
            let hint_in = |amounts: &Amounts, shelf| amounts.get(&(queue.clone(), shelf)).copied();
            let is_quiet = earlier
                .is_some_and(|earlier| SHELVES.iter().all(|&shelf| hint_in(earlier, shelf) == hint_in(&hints, shelf)));
            for shelf in SHELVES {
                let hint = hint_in(&hints, shelf).unwrap_or_default();
                let mut truth = Amount::default();
                match shelf {
                    Some(standing) => parked.iter().filter(|p| p.standing == standing).for_each(|p| truth += p.amount),
                    None if busy.contains(&*queue.connection) => truth = scaled(hint, census.ready.max(hint.messages)),
                    None => truth = scaled(hint, census.ready),
                }
                let is_far_too_low = hint.messages < truth.messages - BUSY_SLACK_MESSAGES;
                if truth != hint && (is_quiet || is_far_too_low || !was_checked && hint.messages < truth.messages) {
                    if shelf.is_none() && census.consumers == 0 && (1..=COUNT_EXACTLY_MESSAGES).contains(&census.ready)
                    {
                        self.park_head(&queue, u64::MAX).await?;
                        continue;
                    }
                    truth += -hint;
                    corrections.insert((queue.clone(), shelf), truth);
                } else if shelf.is_none() && hint_in(&hints, shelf).is_none() {
                    // Workers consume the queues that have a hint.
                    corrections.insert((queue.clone(), shelf), Amount::default());
                }
            }
        }
        if !corrections.is_empty() {
            self.hints.correct(flow, &corrections).await?;
        }
        self.hints.mark_checked(flow).await?;
        self.oldest_arrivals(flow, &hints).await?;
        Ok(hints)
    }

    /// Removes content that nothing needs, and old events.
    pub async fn collect(self: Arc<Self>, retention: crate::Retention) {
        let mut trimmer = events::Trimmer::new(retention);
        let period = (retention.content_age / 2).clamp(Duration::from_millis(500), Duration::from_secs(30));
        let mut collector = Collector::new(self.store.clone(), retention);
        let mut empty_since = HashMap::new();
        loop {
            sleep(period).await;
            if !self.has_chore("collect".to_owned(), period * 2 + LEASE).await {
                (collector, empty_since) = (Collector::new(self.store.clone(), retention), HashMap::new());
            } else if let Err(error) = self.collect_once(&mut collector, &mut empty_since).await {
                empty_since.clear();
                tracing::warn!("cannot remove unneeded content: {error:#}");
            } else if let Err(error) = trimmer.trim(&*self.store, now_ms()).await {
                tracing::warn!("cannot remove old events: {error:#}");
            }
        }
    }

    /// A crash can leave a reference whose message was never published, or whose release was never written. It is
    /// known to be lost when it is older than a long time for which its connection has been empty.
    async fn collect_once(
        &self,
        collector: &mut Collector,
        empty_since: &mut HashMap<(String, String), i64>,
    ) -> Result<()> {
        const EMPTY_FOR_MS: i64 = 3_600_000;
        super::cache::sweep(&*self.store, fastrand::u8(..)).await?;
        let now = now_ms();
        let place = |reference: &Reference| (reference.flow.clone(), reference.connection.clone());
        let is_lost = |reference: &Reference| {
            empty_since
                .get(&place(reference))
                .is_some_and(|&since| reference.written_ms < since && now - since > EMPTY_FOR_MS)
        };
        let places: HashSet<_> = collector.collect(is_lost).await?.iter().map(place).collect();
        let mut occupied = HashSet::new();
        for flow in places.iter().map(|(flow, _)| flow).collect::<HashSet<_>>() {
            let holding = self.depths(flow).await?.into_iter().filter(|(_, depth)| depth.total().messages > 0);
            let connections = holding.map(|(queue, _)| queue.connection.to_string()).chain(self.in_flight(flow).await?);
            occupied.extend(connections.map(|connection| (flow.clone(), connection)));
        }
        let since = |place: &(String, String)| (place.clone(), empty_since.get(place).copied().unwrap_or(now));
        *empty_since = places.difference(&occupied).map(since).collect();
        Ok(())
    }
}
