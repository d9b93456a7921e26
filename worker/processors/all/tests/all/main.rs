//! Tests of the processors that need no service, through the runner.

mod cases;
mod files;
mod json;
mod merge;
mod packing;
mod record_paths;
mod records;
mod reference;
mod routing;
mod split;
mod text;
mod xml;

use std::io::Write;

use flumen_model::{Content, ContentsBuilder};
use flumen_processor::runner::{Outcome, Runner, Trial};

type Pairs<'a> = &'a [(&'a str, &'a str)];

fn trial(name: &str, properties: Pairs, dynamic: Pairs) -> Trial {
    let trial = Trial::new(flumen_processors_all::registry().processor(name).unwrap());
    let trial = properties.iter().fold(trial, |trial, (name, value)| trial.property(name, *value));
    dynamic.iter().fold(trial, |trial, (name, value)| trial.dynamic(name, *value))
}

fn start(name: &str, properties: Pairs, dynamic: Pairs) -> Runner {
    trial(name, properties, dynamic).start().unwrap()
}

fn run(name: &str, properties: Pairs, dynamic: Pairs, content: impl Into<Content>) -> Outcome {
    start(name, properties, dynamic).enqueue(content, &[]).run_blocking().unwrap()
}

#[track_caller]
fn assert_reason(sample: &flumen_processor::runner::Sample, part: &str) {
    let reason = sample.attribute("error.message").unwrap_or_default();
    assert!(reason.contains(part), "`{reason}` does not mention `{part}`");
}

/// The bytes as a blob in the runner's Store.
fn stored(runner: &Runner, bytes: &[u8]) -> Content {
    let mut blob = runner.context().blobs.create().unwrap();
    blob.write_all(bytes).unwrap();
    Content::blob(blob.finish().unwrap(), bytes.len() as u64)
}

/// The bytes in pieces of random sizes, each with a source of its own.
fn scattered(mut bytes: &[u8], most: usize, random: &mut fastrand::Rng) -> Content {
    let mut builder = ContentsBuilder::default();
    while !bytes.is_empty() {
        let piece = bytes.split_off(..random.usize(1..=most).min(bytes.len())).unwrap();
        builder.append(Content::from(piece.to_vec()).view());
    }
    builder.finish_one()
}

/// A runner whose Store is read a few bytes at a time, so that everything straddles a chunk.
fn with_tiny_chunks(trial: Trial, window: u64) -> Runner {
    use flumen_model::{BlobWriter, Blobs, Id, MemoryBlobs};

    struct Tiny(MemoryBlobs, u64);

    impl Blobs for Tiny {
        fn read(&self, id: Id, range: std::ops::Range<u64>) -> std::io::Result<bytes::Bytes> {
            // Refusing larger reads also keeps the content from being fetched ahead in one piece.
            if range.end - range.start > self.1 {
                Err(std::io::ErrorKind::Other.into())
            } else {
                self.0.read(id, range)
            }
        }

        fn create(&self) -> std::io::Result<Box<dyn BlobWriter>> {
            self.0.create()
        }

        fn window_bytes(&self) -> u64 {
            self.1
        }
    }

    let blobs = std::sync::Arc::new(Tiny(MemoryBlobs::default(), window));
    trial.world(&flumen_processor::runner::World { blobs, ..Default::default() }).start().unwrap()
}
