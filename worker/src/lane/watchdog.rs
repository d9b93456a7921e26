//! Keeps a slow lane from running into the broker's `consumer_timeout`, which would repeat its work in flight.
//!
//! A lane that stays busy without getting through what it has been given ends in good order: it commits what it has
//! done, hands back the rest and starts again.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::Lane;

/// No message is held for more than two of these, and the broker's default is 30 minutes.
const PERIOD_SECONDS: u32 = 10 * 60;

#[derive(Default)]
struct Watchdog {
    busy_seconds: u32,
    taken_before: u64,
}

impl Watchdog {
    /// Called every second with how many messages the lane has ever taken, and how many it can have at once.
    fn is_overdue(&mut self, is_busy: bool, taken: u64, at_once: u64) -> bool {
        if is_busy && taken - self.taken_before <= at_once {
            self.busy_seconds += 1;
        } else {
            *self = Self { busy_seconds: 0, taken_before: taken };
        }
        self.busy_seconds >= PERIOD_SECONDS
    }
}

pub async fn watch(lane: &Lane) {
    let mut watchdog = Watchdog::default();
    let at_once = u64::from(lane.prefetch()) * lane.inlets.len() as u64;
    while lane.stopping.run_until_cancelled(tokio::time::sleep(Duration::from_secs(1))).await.is_some() {
        let is_busy = lane.in_flight.lock().values().any(|&count| count > 0);
        if watchdog.is_overdue(is_busy, lane.messages_taken.load(Relaxed), at_once) {
            lane.stopping.cancel();
        }
    }
}

#[test]
fn only_a_lane_that_stays_busy_and_slow_is_overdue() {
    let first_overdue = |is_busy: fn(u64) -> bool, seconds_per_message: u64| {
        let mut watchdog = Watchdog::default();
        (1..10_000).find(|&second| watchdog.is_overdue(is_busy(second), second / seconds_per_message, 8))
    };
    assert_eq!(first_overdue(|_| true, 300), Some(600));
    assert_eq!(first_overdue(|_| true, 10), None);
    assert_eq!(first_overdue(|second| second % 300 != 0, 300), None);
}
