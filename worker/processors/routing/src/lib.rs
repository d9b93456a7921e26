//! Processors that route FlowFiles and work on attributes.

mod attributes_to_csv;
mod attributes_to_json;
mod duplicate_flowfile;
mod export;
mod log_attribute;
mod log_level;
mod log_message;
mod route_on_attribute;
mod route_on_expression;
mod update_attribute;

use flumen_processor::Registry;

pub fn register(registry: &mut Registry) {
    registry.processors.push(&attributes_to_csv::DESCRIPTOR);
    registry.processors.push(&attributes_to_json::DESCRIPTOR);
    registry.processors.push(&duplicate_flowfile::DESCRIPTOR);
    registry.processors.push(&log_attribute::DESCRIPTOR);
    registry.processors.push(&log_message::DESCRIPTOR);
    registry.processors.push(&route_on_attribute::DESCRIPTOR);
    registry.processors.push(&route_on_expression::DESCRIPTOR);
    registry.processors.push(&update_attribute::DESCRIPTOR);
}
