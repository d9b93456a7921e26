//! Records as CSV.

mod dialect;
pub mod reader;
mod rows;
pub mod writer;
