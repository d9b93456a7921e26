//! Where whole requests wait for the next poll, already in the columns of its batch.

use flumen_model::{Batch, BatchBuilder, Column};
use parking_lot::Mutex;
use tokio::sync::{Notify, oneshot};

use crate::body::Received;

const MAX_WAITING_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Lobby {
    waiting: Mutex<Waiting>,
    arrival: Notify,
}

#[derive(Default)]
struct Waiting {
    /// Begun by the first request, whose time of arrival it takes.
    batch: Option<BatchBuilder>,
    answers: Answers,
    bytes: usize,
    is_closed: bool,
}

/// The clients of one batch. Dropping it refuses them.
#[derive(Default)]
pub struct Answers(Vec<oneshot::Sender<()>>);

impl Answers {
    pub fn accept(self) {
        for answer in self.0 {
            let _ = answer.send(());
        }
    }
}

impl Lobby {
    /// The receiver succeeds once the FlowFile is durable. `None` if there is no room.
    pub fn enter<'a>(
        &self,
        body: &Received,
        attributes: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> Option<oneshot::Receiver<()>> {
        let (answer, answered) = oneshot::channel();
        let mut guard = self.waiting.lock();
        let waiting = &mut *guard;
        if waiting.is_closed || waiting.bytes > MAX_WAITING_BYTES {
            return None;
        }
        let batch = waiting.batch.get_or_insert_default();
        let (flowfile, inline_bytes) = match body {
            Received::Small(bytes) => (batch.push_bytes(bytes), bytes.len()),
            Received::Written(content) => {
                (batch.push(content.view()), content.view().as_bytes().map_or(0, <[u8]>::len))
            }
        };
        waiting.bytes += inline_bytes;
        for (name, value) in attributes {
            flowfile.set(name, value);
            waiting.bytes += value.len();
        }
        waiting.answers.0.push(answer);
        let is_first = waiting.answers.0.len() == 1;
        drop(guard);
        if is_first {
            self.arrival.notify_one();
        }
        Some(answered)
    }

    fn take_waiting(&self) -> Option<(BatchBuilder, Answers)> {
        let mut waiting = self.waiting.lock();
        waiting.bytes = 0;
        Some((waiting.batch.take()?, std::mem::take(&mut waiting.answers)))
    }

    /// Every waiting request, as soon as there is one. Cancelling it takes none.
    pub async fn take(&self) -> (Batch, Answers) {
        loop {
            self.arrival.notified().await;
            // Connections that are ready to run get to join this batch.
            tokio::task::yield_now().await;
            if let Some((batch, answers)) = self.take_waiting() {
                return (with_constants(batch.finish()), answers);
            }
        }
    }

    pub fn refuse_waiting(&self) {
        self.take_waiting();
    }

    pub fn close(&self) {
        self.waiting.lock().is_closed = true;
        self.refuse_waiting();
    }
}

/// Requests mostly share their path and type, which are then stored once.
fn with_constants(mut batch: Batch) -> Batch {
    let common =
        |(name, column): (&flumen_model::Name, &Column)| Some((name.clone(), column.common_value(batch.len())?));
    for (name, value) in Vec::from_iter(batch.columns().filter_map(common)) {
        batch.set(name, Column::constant(&value));
    }
    batch
}
