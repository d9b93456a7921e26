//! Processors for local files.

use flumen_processor::Registry;

pub fn register(_registry: &mut Registry) {}
