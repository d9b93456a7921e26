//! A line on a terminal that shows a long command at work. Nothing is written when standard error is not one.

use std::io::{IsTerminal, stderr};
use std::time::{Duration, Instant};

/// Quick commands show nothing.
const DELAY: Duration = Duration::from_millis(700);
const PERIOD: Duration = Duration::from_millis(250);
/// The cursor rests at the start of the line, so that a log line overwrites it.
const ERASE: &str = "\r\x1b[K";

struct Line;

impl Drop for Line {
    fn drop(&mut self) {
        eprint!("{ERASE}");
    }
}

/// Shows what `describe` says until the work is done.
pub async fn showing<T>(mut describe: impl AsyncFnMut() -> String, work: impl Future<Output = T>) -> T {
    if !stderr().is_terminal() || std::env::var_os("TERM").is_some_and(|term| term == "dumb") {
        return work.await;
    }
    let show = async {
        let started = Instant::now();
        tokio::time::sleep(DELAY).await;
        let _line = Line;
        for wheel in ['|', '/', '-', '\\'].into_iter().cycle() {
            let text = describe().await;
            eprint!("{ERASE}{wheel} {text} ({} sec)\r", started.elapsed().as_secs());
            tokio::time::sleep(PERIOD).await;
        }
        std::future::pending().await
    };
    tokio::select! {
        result = work => result,
        never = show => never,
    }
}

pub async fn waiting<T>(doing: &str, work: impl Future<Output = T>) -> T {
    showing(async || doing.to_owned(), work).await
}

pub fn of_flow(status: &flumen_api::FlowStatus) -> String {
    let sent = status.processors.iter().map(|processor| processor.sent.values().sum::<u64>()).max().unwrap_or(0);
    let waiting: u64 = status.connections.iter().map(|connection| connection.count).sum();
    format!("{sent} through the busiest processor, {waiting} waiting")
}
