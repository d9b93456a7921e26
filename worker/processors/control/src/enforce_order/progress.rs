//! How far each group has got, and which FlowFiles passed last, in the processor's state.

use std::fmt::Write;
use std::time::Duration;

use flumen_model::Id;
use flumen_processor::State;

/// The keys end in the version of their format.
const GROUP_PREFIX: &str = "group1:";
const RECENT: &str = "recent1";
const SWEPT: &str = "swept1";

const REMEMBERED_VISITS: usize = 8192;
/// `;`, eight hexadecimal digits, and whether the FlowFile overtook.
const VISIT_BYTES: usize = 10;
const SWEEP_INTERVAL_MS: i64 = 60_000;

pub struct Progress<'a> {
    pub state: &'a mut State,
    pub now_ms: i64,
    pub lifetime: Duration,
}

/// A group's value is its next number and the time when it was last active.
fn next_if_active(value: &str, oldest_ms: i64) -> Option<i64> {
    let (next, active_ms) = value.split_once(' ')?;
    next.parse().ok().filter(|_| active_ms.parse().is_ok_and(|active_ms: i64| active_ms >= oldest_ms))
}

fn mark(visit: Id) -> String {
    format!(";{:08x}", visit.salt() as u32)
}

impl Progress<'_> {
    fn oldest_ms(&self) -> i64 {
        self.now_ms - self.lifetime.as_millis() as i64
    }

    /// The number that the group waits for, unless it is new or has been inactive for too long.
    pub fn next(&self, group: &str) -> Option<i64> {
        next_if_active(self.state.get(&format!("{GROUP_PREFIX}{group}"))?, self.oldest_ms())
    }

    pub fn set_next(&mut self, group: &str, next: i64) {
        self.state.insert(format!("{GROUP_PREFIX}{group}"), format!("{next} {}", self.now_ms));
        let swept_ms: i64 = self.state.get(SWEPT).and_then(|time| time.parse().ok()).unwrap_or(0);
        if self.now_ms - swept_ms > SWEEP_INTERVAL_MS {
            let oldest_ms = self.oldest_ms();
            self.state
                .retain(|key, value| !key.starts_with(GROUP_PREFIX) || next_if_active(value, oldest_ms).is_some());
            self.state.insert(SWEPT.to_owned(), self.now_ms.to_string());
        }
    }

    pub fn remember(&mut self, passes: &[(Id, bool)]) {
        let recent = self.state.entry(RECENT.to_owned()).or_default();
        for &(visit, overtook) in passes {
            let _ = write!(recent, "{}{}", mark(visit), if overtook { '!' } else { '.' });
        }
        if recent.len() > (REMEMBERED_VISITS + REMEMBERED_VISITS / 4) * VISIT_BYTES {
            recent.drain(..recent.len() - REMEMBERED_VISITS * VISIT_BYTES);
        }
    }

    /// Whether this visit overtook, if it has passed before.
    pub fn recall(&self, visit: Id) -> Option<bool> {
        Some(self.state.get(RECENT)?.split_once(&mark(visit))?.1.starts_with('!'))
    }
}
