//! When a lane's head fires.

use std::time::Duration;

use flumen_flow::Schedule;
use flumen_model::now_ms;

use super::Lane;

pub struct Clock {
    schedule: Option<Schedule>,
    /// For a head with no schedule.
    interval: Duration,
    fired_ms: Option<i64>,
    next_ms: Option<i64>,
}

impl Clock {
    pub fn new(lane: &Lane, interval: Duration) -> Self {
        let schedule = lane.graph.settings(lane.head).and_then(|settings| settings.schedule.clone());
        // On a cluster a start may be a move from another worker, which must not fire a second time.
        let remembers = schedule.is_some() || lane.worker.is_shared();
        let fired_ms = Some(lane.saved_state.lock().fired_ms).filter(|&time| remembers && time > 0);
        let mut clock = Self { schedule, interval, fired_ms, next_ms: Some(0) };
        if !lane.worker.options.until_idle {
            clock.plan(None);
        }
        clock
    }

    pub fn has_schedule(&self) -> bool {
        self.schedule.is_some()
    }

    fn plan(&mut self, ended_ms: Option<i64>) {
        let now = now_ms();
        self.next_ms = match &self.schedule {
            Some(schedule) => schedule.next_fire(self.fired_ms, now, ended_ms),
            None => Some(self.fired_ms.map_or(now, |fired_ms| fired_ms.min(now) + self.interval.as_millis() as i64)),
        };
    }

    /// Waits for the next firing, and gives its time. Safe to cancel.
    pub async fn fire(&mut self) -> i64 {
        let Some(next_ms) = self.next_ms else { return std::future::pending().await };
        // In steps, since the wall clock may be set, or the machine suspended.
        while let left_ms @ 1.. = next_ms - now_ms() {
            tokio::time::sleep(Duration::from_millis(left_ms.min(1000) as u64)).await;
        }
        self.next_ms = None;
        *self.fired_ms.insert(now_ms())
    }

    /// Says that the work of the last firing is done. Under `--until-idle` there is no other.
    pub fn end(&mut self, lane: &Lane) {
        lane.rest.has_fired.store(true, std::sync::atomic::Ordering::Relaxed);
        if !lane.worker.options.until_idle {
            self.plan(Some(now_ms()));
        }
    }
}
