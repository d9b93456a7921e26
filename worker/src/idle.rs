//! Deciding that nothing can move, for `--until-idle`. It rests on exact depths, so it is for the embedded backend.

use std::sync::Arc;
use std::time::Duration;

use crate::lane::Lane;

/// Completes once the lanes are idle and their gatherers have been drained.
pub async fn reached(lanes: &[Arc<Lane>], check_every: Duration) {
    loop {
        // The lanes are looked at one after another, so the answer counts only if no commit came in between.
        let views: Vec<_> = lanes.iter().map(|lane| lane.view.changes()).collect();
        let is_still = (0..2).all(|_| !lanes.iter().any(|lane| lane.can_move()))
            && views.iter().all(|view| !view.has_changed().unwrap_or(false));
        if is_still {
            // Upstream first, so that what it releases joins the bins further down.
            match lanes.iter().filter(|lane| lane.has_undrained()).min_by_key(|lane| lane.graph.ancestors(lane.head)) {
                Some(lane) => lane.drain(),
                None => return,
            }
        }
        tokio::time::sleep(check_every).await;
    }
}
