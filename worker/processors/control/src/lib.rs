//! Processors that merge, order and pace FlowFiles.

use flumen_processor::Registry;

pub fn register(_registry: &mut Registry) {}
