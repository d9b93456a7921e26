//! The flow file: reading and validation.

mod graph;
mod schedule;

pub use graph::*;
pub use schedule::Schedule;
