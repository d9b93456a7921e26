//! Processors for local files.

mod claim;
mod describe;
mod get_file;
mod linux;
mod put_file;
mod settle;
mod stamp;

use flumen_processor::Registry;

pub fn register(registry: &mut Registry) {
    registry.processors.push(&get_file::DESCRIPTOR);
    registry.processors.push(&put_file::DESCRIPTOR);
}
