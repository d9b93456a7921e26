//! Lets FlowFiles wait in their connection for a limited time.

use std::collections::BTreeSet;
use std::time::Duration;

use flumen_model::{Batch, now_ms};
use flumen_processor::{Context, Error};

use crate::cache::Table;

/// How long the start of a wait outlives its limit, so that a stopped processor still finds it.
const GRACE: Duration = Duration::from_secs(86_400);

pub fn since(start_ms: i64) -> Duration {
    Duration::from_millis(now_ms().saturating_sub(start_ms).max(0) as u64)
}

/// The pause before the next look. It grows with the wait, in few steps so that FlowFiles stay in batches.
pub fn pause(waited: Duration) -> Duration {
    Duration::from_millis(match waited.as_secs() {
        0..2 => 100,
        2..30 => 500,
        _ => 2000,
    })
}

/// How long each of `rows` has waited at this processor. A deferred FlowFile cannot carry that, so the cache does.
pub async fn waited(input: &Batch, rows: &[usize], limit: Duration, cx: &Context) -> Result<Vec<Duration>, Error> {
    if rows.is_empty() || limit.is_zero() {
        return Ok(vec![Duration::ZERO; rows.len()]);
    }
    let visits = Vec::from_iter(rows.iter().map(|&row| cx.visit(input.flowfile(row)).to_string()));
    let keys = Vec::from_iter(BTreeSet::from_iter(visits.iter().map(String::as_str)));
    let now = now_ms();
    let begin = |_, start: Option<i64>| (start.is_none().then_some((now, Some(limit + GRACE))), start.unwrap_or(now));
    let starts = Table::new("waiting", "").update(&keys, cx, begin).await?;
    Ok(visits.iter().map(|visit| since(starts[keys.partition_point(|key| *key < visit.as_str())])).collect())
}
