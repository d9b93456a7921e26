//! The flow file: reading and validation.
//!
//! [`read_bundle`] gathers a flow's texts, and [`compile`] turns them into a [`Flow`]. Compiling goes on after an
//! error, so that all problems come at once, and marks each processor that an error touches as invalid.

mod bundle;
mod compile;
mod configure;
mod connections;
mod credentials;
mod diagnostic;
mod graph;
pub mod limits;
mod outline;
mod parameters;
mod processors;
mod reach;
mod schedule;
mod schema;
mod sealing;
mod settings;
mod shape;
pub mod testing;
mod yaml;

pub use bundle::{read_bundle, read_parameters};
pub use compile::{Compiled, SealedValues, Secrets, compile, compile_sealed};
pub use diagnostic::{Diagnostic, Severity};
pub use graph::*;
pub use schedule::{Cron, Missed, Overlap, Schedule, Times};
pub use schema::schema;
pub use sealing::{seal, seal_locally, sealed_names};
pub use shape::{check_flow_name, find_named};
