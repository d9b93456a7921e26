//! The cluster's commit: note which blobs the outputs need, publish and park them, await every confirm; then write
//! events and state, record progress and acknowledge. The second half is shared by all commits that are ready.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use flumen_model::now_ms;
use futures::FutureExt;
use futures::future::{join_all, try_join_all};
use lapin::Acker;
use prost::Message as _;
use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, timeout_at};

use super::hints::Amounts;
use super::parking::Hold;
use super::{Services, events};
use crate::{Commit, Committed, Outgoing, QueueId, Receipt};

/// How long a commit waits for others to share its writes with. Its outputs are already on their way by then.
const LINGER: Duration = Duration::from_millis(10);
/// A consumer that has this many messages waiting to be acknowledged may soon be sent no more.
const LINGER_RECEIPTS: usize = 8;
const MARK_LIFETIME_SECONDS: u64 = 30 * 24 * 3600;

/// A commit whose outputs are durable.
pub struct Confirmed {
    commit: Commit,
    depths: Amounts,
    /// The queue of each message that it published.
    arrivals: Vec<QueueId>,
    reply: oneshot::Sender<Result<()>>,
}

impl Services {
    pub async fn commit(&self, mut commit: Commit) -> Result<Committed> {
        #[cfg(feature = "sabotage")]
        if std::env::var_os("FLUMEN_SABOTAGE").is_some_and(|value| value == "1") {
            self.acknowledge(&std::mem::take(&mut commit.receipts)).await?;
        }
        let (outgoing, replacements) = (std::mem::take(&mut commit.outgoing), std::mem::take(&mut commit.replacements));
        let replacing = replacements.iter().map(|(position, outgoing)| (Some(position.order), outgoing));
        let messages: Vec<_> = replacing.chain(outgoing.iter().map(|outgoing| (None, outgoing))).collect();
        let mut depths = Amounts::new();
        for (_, outgoing) in &messages {
            self.prepare_queue(&outgoing.queue, !outgoing.is_parked()).await?;
            let shelf = outgoing.is_parked().then_some(outgoing.standing);
            *depths.entry((outgoing.queue.clone(), shelf)).or_default() += outgoing.message.amount();
        }
        self.ledger.refer(messages.iter().map(|(_, outgoing)| *outgoing).collect(), &commit.blobs).await?;
        let (parked, published): (Vec<_>, Vec<_>) =
            messages.into_iter().partition(|(_, outgoing)| outgoing.is_parked());
        // Parking needs Redis and the Store. While either is down, each new try fails before it has published anything.
        let kept = if parked.is_empty() { Vec::new() } else { self.parking.park(&parked).await? };
        let arrivals = published.iter().map(|(_, outgoing)| outgoing.queue.clone()).collect();
        if !published.is_empty() {
            let body =
                |(_, Outgoing { queue, message, .. }): (_, &Outgoing)| (queue.clone(), message.0.encode_to_vec());
            let bodies: Vec<_> = published.into_iter().map(body).collect();
            self.broker.publish(&bodies).await?;
        }
        for receipt in &commit.receipts {
            let shelf = receipt.token.is::<Hold>().then_some(receipt.standing);
            *depths.entry((receipt.queue.clone(), shelf)).or_default() += -receipt.amount;
        }
        self.hints.note(&commit.flow, &depths);
        let (reply, settled) = oneshot::channel();
        self.confirmed.send(Confirmed { commit, depths, arrivals, reply }).ok().context("the backend is closed")?;
        Ok(Committed { kept, settled: async { settled.await? }.boxed() })
    }

    pub async fn settle_commits(self: Arc<Self>, mut confirmed: mpsc::UnboundedReceiver<Confirmed>) {
        while let Some(first) = confirmed.recv().await {
            let deadline = Instant::now() + LINGER;
            let mut group = vec![first];
            let can_linger = |group: &[Confirmed]| {
                !group.iter().any(|member| member.commit.urgent)
                    && group.iter().map(|member| member.commit.receipts.len()).sum::<usize>() < LINGER_RECEIPTS
            };
            while can_linger(&group)
                && let Ok(Some(next)) = timeout_at(deadline, confirmed.recv()).await
            {
                group.push(next);
            }
            group.extend(std::iter::from_fn(|| confirmed.try_recv().ok()));
            self.settle(group).await;
        }
    }

    async fn settle(&self, group: Vec<Confirmed>) {
        let mut flows: HashMap<String, (Commit, Amounts)> = HashMap::new();
        let (mut waiting, mut published) = (Vec::new(), Vec::new());
        for Confirmed { mut commit, depths, arrivals, reply } in group {
            published.extend(arrivals);
            waiting.push((std::mem::take(&mut commit.receipts), reply));
            let merged = flows.entry(commit.flow.clone()).or_default();
            depths.into_iter().for_each(|(place, amount)| *merged.1.entry(place).or_default() += amount);
            merged.0.absorb(commit);
        }
        join_all(flows.iter_mut().map(|(flow, (commit, _))| self.write_records(flow, commit))).await;
        self.write_progress(&flows, &published, waiting.iter().flat_map(|(receipts, _)| receipts).collect()).await;
        let acknowledge = async |(receipts, reply): (Vec<Receipt>, oneshot::Sender<Result<()>>)| {
            let result = self.acknowledge(&receipts).await;
            drop(receipts);
            let _ = reply.send(result);
        };
        join_all(waiting.into_iter().map(acknowledge)).await;
    }

    /// Tries until it works: failing would repeat outputs that are already published.
    async fn write_records(&self, flow: &str, commit: &mut Commit) {
        let page = events::frames(flow, now_ms(), &mut commit.events);
        loop {
            let states = commit.states.iter().map(|(path, state)| self.store.put(path, state.encode_to_vec().into()));
            let events = async {
                match &page {
                    Some((folder, frames)) => self.store.append(folder, frames.clone()).await,
                    None => Ok(()),
                }
            };
            let Err(error) = tokio::try_join!(try_join_all(states), events) else { return };
            tracing::warn!("cannot finish a commit, and will try again: {error}");
            tokio::time::sleep(Duration::from_millis(500)).await;
        }
    }

    /// Work goes on without Redis: the reconciler mends the depths, and a lost mark only repeats work.
    async fn write_progress(
        &self,
        flows: &HashMap<String, (Commit, Amounts)>,
        published: &[QueueId],
        acknowledged: Vec<&Receipt>,
    ) {
        let mut pipeline = redis::pipe();
        self.write_arrivals(pipeline.atomic(), published);
        for (flow, (commit, depths)) in flows {
            self.hints.write_depths(&mut pipeline, flow, depths);
            self.hints.write_counters(&mut pipeline, flow, &commit.counters);
            for (message, mark) in &commit.marks {
                let value = format!("{} {}", mark.configuration, mark.position);
                pipeline.set_ex(self.mark_key(*message), value, MARK_LIFETIME_SECONDS).ignore();
            }
        }
        // The mark stays a while, since the acknowledgement may yet be lost.
        for receipt in acknowledged {
            pipeline.expire(self.mark_key(receipt.id), 300).ignore();
        }
        if let Err(error) = self.redis.run::<()>(&pipeline).await {
            tracing::debug!("queue depths were not recorded: {error:#}");
        }
        flows.iter().for_each(|(flow, (_, depths))| self.hints.sent(flow, depths));
    }

    pub async fn acknowledge(&self, receipts: &[Receipt]) -> Result<()> {
        let holds: Vec<&Hold> = receipts.iter().filter_map(|receipt| receipt.token.downcast_ref()).collect();
        self.parking.remove(&holds).await?;
        for acker in receipts.iter().filter_map(|receipt| receipt.token.downcast_ref::<Acker>()) {
            let sent = acker
                .ack(Default::default())
                .await
                .map_err(|error| anyhow!("cannot acknowledge to RabbitMQ: {error}"))?;
            ensure!(sent, "the channel to RabbitMQ closed before a message was acknowledged");
        }
        self.ledger.release(receipts.iter().filter(|receipt| receipt.has_blobs).map(|receipt| receipt.id));
        Ok(())
    }
}
