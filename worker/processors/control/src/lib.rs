//! Processors that remember, order, pace and hand over FlowFiles.

mod cache;
mod control_rate;
mod distribute_load;
mod enforce_order;
mod metro;
mod patience;
mod retry_flowfile;
mod rows;
mod signal;

use flumen_processor::Registry;

pub fn register(registry: &mut Registry) {
    registry.processors.extend([
        &cache::detect_duplicate::DESCRIPTOR,
        &cache::fetch::DESCRIPTOR,
        &cache::put::DESCRIPTOR,
        &control_rate::DESCRIPTOR,
        &distribute_load::DESCRIPTOR,
        &enforce_order::DESCRIPTOR,
        &metro::exit::DESCRIPTOR,
        &metro::get::DESCRIPTOR,
        &metro::merge::DESCRIPTOR,
        &metro::put::DESCRIPTOR,
        &retry_flowfile::DESCRIPTOR,
        &signal::notify::DESCRIPTOR,
        &signal::wait::DESCRIPTOR,
    ]);
    registry.services.extend([&cache::SERVICE, &metro::SERVICE]);
}
