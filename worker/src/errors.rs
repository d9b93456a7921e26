//! A processor's errors as events. They have a commit of their own, since the work that failed may have none.

use flumen_backend::Commit;
use flumen_storage::{Event, EventType, Trouble};

use crate::Worker;

pub fn record(worker: &Worker, flow: &str, component: &str, trouble: &Trouble) {
    let mut commit = Commit::new(flow);
    commit.events.push(&Event {
        time_ms: trouble.time_ms,
        r#type: EventType::Error.into(),
        component: component.to_owned(),
        details: trouble.message.clone(),
        worker: worker.options.id.clone(),
        ..Event::default()
    });
    let backend = worker.backend.clone();
    if let Ok(runtime) = tokio::runtime::Handle::try_current() {
        // If it cannot be written, the log and the status still have it.
        runtime.spawn(async move { drop(backend.commit(commit).await) });
    }
}
