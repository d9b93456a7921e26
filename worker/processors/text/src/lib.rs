//! Processors that read, split and rewrite content.

use flumen_processor::Registry;

pub fn register(_registry: &mut Registry) {}
