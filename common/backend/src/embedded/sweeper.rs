//! The thread that removes old events, and blobs that no message has referred to for the retention.

use std::collections::VecDeque;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use super::events;
use super::queues::Queues;
use crate::Retention;

const PERIOD: Duration = Duration::from_secs(1);

pub struct Sweeper {
    queues: Arc<Queues>,
    retention: Retention,
    /// Since when each blob has been unneeded, and its size; oldest first.
    retained: VecDeque<(SystemTime, u64, PathBuf)>,
    retained_bytes: u64,
}

impl Sweeper {
    /// `found` are the unneeded blobs of earlier runs, whose retention counts from when they were stored.
    pub fn new(queues: Arc<Queues>, retention: Retention, found: impl Iterator<Item = PathBuf>) -> Self {
        let describe = |path: PathBuf| {
            // A linked file has the modification time of its original.
            let file = fs::metadata(&path).ok()?;
            Some((UNIX_EPOCH + Duration::from_secs(file.ctime().try_into().ok()?), file.len(), path))
        };
        let mut retained: Vec<_> = found.filter_map(describe).collect();
        retained.sort();
        let retained_bytes = retained.iter().map(|(_, bytes, _)| bytes).sum();
        Self { queues, retention, retained: retained.into(), retained_bytes }
    }

    pub fn run(mut self, unneeded: Receiver<PathBuf>) {
        let mut trimmed = Instant::now();
        loop {
            let received = unneeded.recv_timeout(PERIOD);
            let is_closed = received == Err(RecvTimeoutError::Disconnected);
            if let Ok(path) = received {
                self.retain(path);
            }
            self.remove_blobs();
            if is_closed || trimmed.elapsed() >= PERIOD {
                trimmed = Instant::now();
                if let Err(error) = events::trim(&self.queues.database, &self.retention) {
                    tracing::warn!("cannot remove old events: {error:#}");
                }
            }
            if is_closed {
                return;
            }
        }
    }

    fn retain(&mut self, path: PathBuf) {
        let Ok(file) = fs::metadata(&path) else { return };
        self.retained_bytes += file.len();
        // One that can never fit must not push the others out first.
        match file.len() > self.retention.content_bytes {
            true => self.retained.push_front((SystemTime::now(), file.len(), path)),
            false => self.retained.push_back((SystemTime::now(), file.len(), path)),
        }
    }

    fn remove_blobs(&mut self) {
        while let Some((since, bytes, path)) = self.retained.front()
            && (self.retained_bytes > self.retention.content_bytes
                || since.elapsed().is_ok_and(|age| age >= self.retention.content_age))
        {
            // A file that cannot be deleted now is tried again at the next start.
            let _ = fs::remove_file(path);
            self.retained_bytes -= bytes;
            self.retained.pop_front();
        }
    }
}
