//! Processors that reshape JSON.

mod flatten_json;
mod jolt;
mod jolt_transform;
mod value;

use flumen_processor::Registry;

pub fn register(registry: &mut Registry) {
    registry.processors.push(&flatten_json::DESCRIPTOR);
    registry.processors.push(&jolt_transform::DESCRIPTOR);
}
