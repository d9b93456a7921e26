//! HTTP clients and servers.

mod body;
mod headers;
mod invoke_http;
mod listen_http;

use flumen_processor::Registry;

pub fn register(registry: &mut Registry) {
    registry.processors.push(&invoke_http::DESCRIPTOR);
    registry.processors.push(&listen_http::DESCRIPTOR);
}
