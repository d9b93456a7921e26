//! Processors that reshape JSON.

mod jolt;
mod jolt_transform;
mod value;

use flumen_processor::Registry;

pub fn register(registry: &mut Registry) {
    registry.processors.push(&jolt_transform::DESCRIPTOR);
}
