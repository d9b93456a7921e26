//! Every processor and service that Flumen has.

pub mod reference;

use flumen_processor::Registry;

/// The catalogue, sorted by name.
pub fn registry() -> Registry {
    let mut registry = Registry::default();
    flumen_processors_control::register(&mut registry);
    flumen_processors_files::register(&mut registry);
    flumen_processors_http::register(&mut registry);
    flumen_processors_json::register(&mut registry);
    flumen_processors_merge::register(&mut registry);
    flumen_processors_records::register(&mut registry);
    flumen_processors_routing::register(&mut registry);
    flumen_processors_text::register(&mut registry);
    registry.processors.sort_by_key(|descriptor| descriptor.name);
    registry.services.sort_by_key(|descriptor| descriptor.name);
    registry
}
