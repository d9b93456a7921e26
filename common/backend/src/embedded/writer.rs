//! The thread that commits. Everything that waits goes into one transaction, so commits share their syncs.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, mpsc};

use anyhow::Result;
use flumen_model::Id;
use flumen_storage::Entry;
use parking_lot::Mutex;
use prost::Message as _;
use redb::{ReadableDatabase, ReadableTable, WriteTransaction};
use tokio::sync::oneshot;

use super::queues::{Hold, Queues};
use super::tables::*;
use crate::{Broken, Commit, Counter, Outgoing, Position, Receipt};

pub type Job = (Commit, oneshot::Sender<Result<Vec<Receipt>>>);
pub type Counters = Arc<Mutex<HashMap<String, HashMap<Counter, u64>>>>;

pub struct Writer {
    queues: Arc<Queues>,
    counters: Counters,
    next_order: u64,
    /// How many messages refer to each blob. Counting is safe here, because a commit happens exactly once.
    references: HashMap<Id, u64>,
    blob_folder: PathBuf,
    /// To the thread that deletes files, which takes a while for large ones.
    unneeded: mpsc::Sender<PathBuf>,
}

/// What one commit added.
#[derive(Default)]
struct Added {
    messages: Vec<(Position, Vec<Id>)>,
    kept: Vec<Receipt>,
}

impl Writer {
    /// Counts what the database holds, and gives up the blobs that a crash left behind.
    pub fn recover(
        queues: Arc<Queues>,
        counters: Counters,
        next_order: u64,
        blob_folder: PathBuf,
        unneeded: mpsc::Sender<PathBuf>,
    ) -> Result<Self> {
        let mut writer =
            Self { queues: queues.clone(), counters, next_order, references: HashMap::new(), blob_folder, unneeded };
        for entry in queues.database.begin_read()?.open_table(ENTRIES)?.iter()? {
            let (key, entry) = entry?;
            let (position, message) = read_entry(key.value(), entry.value())?;
            writer.count(&position, message.blobs());
        }
        for file in std::fs::read_dir(&writer.blob_folder)? {
            let file = file?;
            let id = file.file_name().to_str().and_then(|name| name.parse::<Id>().ok());
            if id.is_none_or(|id| !writer.references.contains_key(&id)) {
                writer.unneeded.send(file.path())?;
            }
        }
        Ok(writer)
    }

    fn count(&mut self, position: &Position, blobs: impl Iterator<Item = Id>) {
        let view = self.queues.view(&position.queue.flow);
        view.update(&position.queue, |depth| depth.amounts[position.standing as usize] += position.amount);
        blobs.for_each(|blob| *self.references.entry(blob).or_default() += 1);
    }

    pub fn run(mut self, jobs: mpsc::Receiver<Job>) {
        while let Ok(first) = jobs.recv() {
            let (mut commits, replies): (Vec<_>, Vec<_>) = std::iter::once(first).chain(jobs.try_iter()).unzip();
            match self.write(&mut commits) {
                Ok(added) => {
                    for ((commit, added), reply) in commits.into_iter().zip(added).zip(replies) {
                        let _ = reply.send(Ok(self.apply(commit, added)));
                    }
                }
                Err(error) => {
                    replies.into_iter().for_each(|reply| drop(reply.send(Err(Broken(format!("{error:#}")).into()))))
                }
            }
        }
    }

    fn write(&mut self, commits: &mut [Commit]) -> Result<Vec<Added>> {
        let transaction = self.queues.database.begin_write()?;
        let added = commits.iter_mut().map(|commit| self.write_one(&transaction, commit)).collect::<Result<_>>()?;
        super::events::write(&transaction, commits, &mut self.next_order)?;
        transaction.open_table(NUMBERS)?.insert(NEXT_ORDER, self.next_order)?;
        transaction.commit()?;
        Ok(added)
    }

    fn write_one(&mut self, transaction: &WriteTransaction, commit: &mut Commit) -> Result<Added> {
        let mut entries = transaction.open_table(ENTRIES)?;
        let mut batches = transaction.open_table(BATCHES)?;
        let mut marks = transaction.open_table(MARKS)?;
        for (message, mark) in &commit.marks {
            marks.insert(message.0, (mark.configuration, mark.position))?;
        }
        for receipt in &commit.receipts {
            entries.remove(&receipt.token.downcast_ref::<Hold>().expect("the receipt is this backend's").key[..])?;
            batches.remove(receipt.id.0)?;
            marks.remove(receipt.id.0)?;
        }
        let mut added = Added::default();
        let replacements = commit.replacements.drain(..).map(|(position, outgoing)| (Some(position.order), outgoing));
        for (order, outgoing) in replacements.chain(commit.outgoing.drain(..).map(|outgoing| (None, outgoing))) {
            self.next_order += 1;
            let is_kept = outgoing.is_kept();
            let unranked = if outgoing.is_parked() { "" } else { PLAIN };
            let Outgoing { queue, mut message, standing, rank, wake_ms } = outgoing;
            let (rank, order) = (rank.unwrap_or_else(|| unranked.to_owned()), order.unwrap_or(self.next_order - 1));
            batches.insert(message.id().0, &std::mem::take(&mut message.0.batch)[..])?;
            let position =
                Position { queue, standing, rank, order, wake_ms, id: message.id(), amount: message.amount() };
            added.kept.extend(is_kept.then(|| self.queues.keep(&position, &message)));
            let blobs = message.blobs().collect();
            let entry = Entry {
                flow: position.queue.flow.to_string(),
                connection: position.queue.connection.to_string(),
                slot: position.queue.slot.into(),
                standing: standing.into(),
                rank: position.rank.clone(),
                wake_ms,
                envelope: Some(message.0),
            };
            entries.insert(&key_of(&position)[..], &entry.encode_to_vec()[..])?;
            added.messages.push((position, blobs));
        }
        for (path, state) in &commit.states {
            transaction.open_table(DOCUMENTS)?.insert(path.as_str(), &state.encode_to_vec()[..])?;
        }
        Ok(added)
    }

    /// Brings memory up to date with a commit that is durable.
    fn apply(&mut self, commit: Commit, added: Added) -> Vec<Receipt> {
        let view = self.queues.view(&commit.flow);
        for (position, blobs) in &added.messages {
            self.count(position, blobs.iter().copied());
        }
        let mut candidates: HashSet<Id> = commit.blobs.into_iter().collect();
        for mut receipt in commit.receipts {
            view.update(&receipt.queue, |depth| depth.amounts[receipt.standing as usize] += -receipt.amount);
            let hold = receipt.token.downcast_mut::<Hold>().expect("the receipt is this backend's");
            hold.acknowledged = true;
            for blob in &hold.blobs {
                self.references.entry(*blob).and_modify(|count| *count -= 1);
                candidates.insert(*blob);
            }
        }
        for blob in candidates {
            if self.references.get(&blob).is_none_or(|&count| count == 0) {
                self.references.remove(&blob);
                let _ = self.unneeded.send(self.blob_folder.join(blob.to_string()));
            }
        }
        let mut counters = self.counters.lock();
        let counters = counters.entry(commit.flow).or_default();
        commit.counters.into_iter().for_each(|(counter, count)| *counters.entry(counter).or_default() += count);
        added.messages.iter().for_each(|(position, _)| self.queues.announce_arrival(&position.queue));
        view.notify();
        added.kept
    }
}
