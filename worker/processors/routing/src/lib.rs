//! Processors that route FlowFiles and work on attributes.

use flumen_processor::Registry;

pub fn register(_registry: &mut Registry) {}
