//! The processors on the test runner.

mod cache;
mod metro;
mod order;
mod pace;
mod signals;

use flumen_model::Id;
use flumen_processor::runner::{Outcome, Runner, Trial, World};
use flumen_processor::{Configuration, Registry};

/// The flow has the caches `one` and `two`, and the metro lines `red` and `blue`.
fn trial(kind: &str, world: &World, properties: &[(&str, &str)]) -> Trial {
    let mut registry = Registry::default();
    flumen_processors_control::register(&mut registry);
    let mut trial = Trial::new(registry.processor(kind).unwrap()).world(world);
    for (kind, names) in [("MapCacheClientService", ["one", "two"]), ("MetroLineController", ["red", "blue"])] {
        for name in names {
            trial = trial.service(name, registry.service(kind).unwrap(), Configuration::default());
        }
    }
    properties.iter().fold(trial, |trial, (name, value)| trial.property(name, *value))
}

fn start(kind: &str, world: &World, properties: &[(&str, &str)]) -> Runner {
    trial(kind, world, properties).start().unwrap()
}

fn problem(trial: Trial) -> String {
    trial.start().err().expect("it is invalid").to_string()
}

/// Sends a FlowFile for each name and key. The name is its content, and the same name again is a replay.
fn send(runner: &mut Runner, flowfiles: &[(&str, &str)]) -> Outcome {
    for (name, key) in flowfiles {
        runner.enqueue(*name, &[("uuid", &Id::of(name).to_string()), ("name", name), ("key", key)]);
    }
    runner.run_blocking().unwrap()
}
