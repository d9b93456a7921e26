//! Processors that remember, order, pace and hand over FlowFiles.

mod retry_flowfile;
mod rows;

use flumen_processor::Registry;

pub fn register(registry: &mut Registry) {
    registry.processors.push(&retry_flowfile::DESCRIPTOR);
}
