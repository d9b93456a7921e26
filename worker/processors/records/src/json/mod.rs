//! Records as JSON.

pub mod print;
pub mod reader;
pub mod writer;
