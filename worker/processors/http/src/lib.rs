//! HTTP clients and servers.

use flumen_processor::Registry;

pub fn register(_registry: &mut Registry) {}
