//! Waiting for a condition, so that no test depends on how fast the machine is.

use std::{
    thread,
    time::{Duration, Instant},
};

/// Only a failing test waits this long.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Asks `probe` until it gives a value. Its error says what it saw instead, and the last one is returned.
pub fn poll<T>(patience: Duration, mut probe: impl FnMut() -> Result<T, String>) -> Result<T, String> {
    let started = Instant::now();
    loop {
        match probe() {
            Err(_) if started.elapsed() < patience => {
                thread::sleep((started.elapsed() / 8).clamp(Duration::from_millis(10), Duration::from_millis(250)));
            }
            result => return result,
        }
    }
}

#[track_caller]
pub fn wait_for<T>(what: &str, probe: impl FnMut() -> Result<T, String>) -> T {
    match poll(PATIENCE, probe) {
        Ok(value) => value,
        Err(seen) => panic!("gave up waiting for {what}; last seen: {seen}"),
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut condition: impl FnMut() -> bool) {
    wait_for(what, || condition().then_some(()).ok_or_else(|| "not so".to_owned()));
}
