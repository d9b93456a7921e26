//! The processor that merges FlowFiles.

use flumen_processor::Registry;

pub fn register(_registry: &mut Registry) {}
