//! What has passed within the last period. It reads no clock.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

/// Passes that lie within this part of a period share an entry, which bounds the memory.
const STEPS: u32 = 100;

pub struct Window {
    limit: u64,
    period: Duration,
    /// The oldest first.
    entries: VecDeque<Entry>,
    used: u64,
}

struct Entry {
    opened: Instant,
    expires: Instant,
    amount: u64,
}

impl Window {
    pub fn new(limit: u64, period: Duration) -> Self {
        Self { limit, period, entries: VecDeque::new(), used: 0 }
    }

    /// How long until `amount` may pass. More than the limit passes once nothing else has for a period.
    pub fn wait_for(&mut self, amount: u64, now: Instant) -> Duration {
        while let Some(expired) = self.entries.pop_front_if(|entry| entry.expires <= now) {
            self.used -= expired.amount;
        }
        let (mut used, mut wait) = (self.used, Duration::ZERO);
        for entry in &self.entries {
            if used.saturating_add(amount) <= self.limit {
                break;
            }
            (used, wait) = (used - entry.amount, wait.max(entry.expires - now));
        }
        wait
    }

    pub fn add(&mut self, amount: u64, now: Instant) {
        const LONGEST_SECONDS: f64 = 100.0 * 365.0 * 86_400.0;
        // More than the limit fills as many periods as it is worth.
        let periods = (amount as f64 / self.limit as f64).max(1.0);
        let expires = now + Duration::from_secs_f64((self.period.as_secs_f64() * periods).min(LONGEST_SECONDS));
        let amount = amount.min(self.limit);
        self.used += amount;
        match self.entries.back_mut() {
            Some(last) if now - last.opened < self.period / STEPS => {
                (last.expires, last.amount) = (last.expires.max(expires), last.amount + amount);
            }
            _ => self.entries.push_back(Entry { opened: now, expires, amount }),
        }
    }

    pub fn is_idle(&self, now: Instant) -> bool {
        self.entries.iter().all(|entry| entry.expires <= now)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PERIOD: Duration = Duration::from_secs(10);

    #[test]
    fn no_period_holds_more_than_the_limit_and_little_time_is_wasted() {
        for seed in 0..20 {
            let mut random = fastrand::Rng::with_seed(seed);
            let (start, mut window, mut passed) = (Instant::now(), Window::new(100, PERIOD), Vec::new());
            let mut now = start;
            for _ in 0..500 {
                let amount = random.u64(0..=10);
                now += Duration::from_millis(random.u64(0..50));
                now += window.wait_for(amount, now);
                assert_eq!(window.wait_for(amount, now), Duration::ZERO, "seed {seed}");
                window.add(amount, now);
                passed.push((now, amount));
                let recent = passed.iter().filter(|(then, _)| now - *then < PERIOD);
                assert!(recent.map(|(_, amount)| amount).sum::<u64>() <= 100, "seed {seed}");
            }
            let total: u64 = passed.iter().map(|(_, amount)| amount).sum();
            assert!(now - start < PERIOD * (total / 88 + 1) as u32, "seed {seed}");
        }
    }

    #[test]
    fn more_than_the_limit_passes_alone_and_is_paid_for() {
        let (now, mut window) = (Instant::now(), Window::new(100, PERIOD));
        assert_eq!(window.wait_for(350, now), Duration::ZERO);
        window.add(350, now);
        assert_eq!(window.wait_for(1, now), Duration::from_secs(35));
    }
}
