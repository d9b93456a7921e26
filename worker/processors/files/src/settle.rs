//! Tells a file that is finished from one that is still being written.

use std::collections::HashMap;
use std::fs::Metadata;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

/// How long a file must be unchanged when nobody has it open for writing, since some writers close it between writes.
const QUIET_WHEN_CLOSED: Duration = Duration::from_secs(1);
/// The same, when open files cannot be told.
const QUIET_WHEN_UNKNOWN: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct Settling {
    /// Files dated in the future, whose age can only be observed: their size and date, and since when they have them.
    watched: HashMap<PathBuf, (u64, SystemTime, Instant)>,
}

impl Settling {
    pub fn is_finished(&mut self, path: &Path, metadata: &Metadata, has_writer: Option<bool>) -> bool {
        let quiet = match has_writer {
            Some(true) => return false,
            Some(false) => QUIET_WHEN_CLOSED,
            None => QUIET_WHEN_UNKNOWN,
        };
        let Ok(modified) = metadata.modified() else { return true };
        let unchanged_for = modified.elapsed().unwrap_or_else(|_| {
            let now = (metadata.len(), modified, Instant::now());
            let seen = self.watched.entry(path.to_owned()).or_insert(now);
            if (seen.0, seen.1) != (now.0, now.1) {
                *seen = now;
            }
            seen.2.elapsed()
        });
        unchanged_for >= quiet
    }

    pub fn forget_missing(&mut self) {
        self.watched.retain(|path, _| path.exists());
    }
}
