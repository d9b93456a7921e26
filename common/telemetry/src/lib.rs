//! What the engine needs to write metrics and traces. The `flumen` binary serves and exports them.

mod commits;
mod exposition;
pub mod trace;

pub use commits::{CommitTimer, write_commits};
pub use exposition::{Exposition, Kind};
