//! The processors on the test runner, with real servers and clients on loopback.

mod invoke;
mod listen;

use std::io::Write;

use flumen_processor::Registry;
use flumen_processor::runner::Trial;

fn trial(kind: &str, properties: &[(&str, &str)]) -> Trial {
    let mut registry = Registry::default();
    flumen_processors_http::register(&mut registry);
    let trial = Trial::new(registry.processor(kind).unwrap());
    properties.iter().fold(trial, |trial, (name, value)| trial.property(name, *value))
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Too much to stay in memory, with no repetition that would hide a misplaced piece.
fn large() -> Vec<u8> {
    (0..400_000u32).flat_map(u32::to_le_bytes).collect()
}
