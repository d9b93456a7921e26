//! The processor that merges FlowFiles.

mod archive;
mod closing;
mod defragment;
mod merge_content;
mod merged;
mod packing;

use flumen_processor::Registry;

pub fn register(registry: &mut Registry) {
    registry.processors.push(&merge_content::DESCRIPTOR);
}
