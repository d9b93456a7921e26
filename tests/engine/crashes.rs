//! Processors that panic, or end their whole process, on one FlowFile. Each worker is this test binary, started again.

use std::{collections::HashSet, path::Path, process::Command, sync::Arc, time::Duration};

use flumen_backend::{Backend, QUARANTINE};
use flumen_coordinator::Coordinator;
use flumen_flow::Secrets;
use flumen_model::{Batch, BatchBuilder, FlowFile, Id, wire};
use flumen_processor::*;
use flumen_storage::{Event, EventPage, EventType};
use flumen_tests::{RUNTIME, on_both_backends, process::Process, rig};
use prost::Message;
use tokio_util::sync::CancellationToken;

use crate::place::{self, Place};

on_both_backends!(
    a_panic_fails_one_flowfile_alone,
    repeated_crashes_quarantine_one_flowfile_alone,
    an_expansion_goes_on_after_a_crash
);

relationships! {
    SUCCESS = "success": "All.";
}

const fn descriptor(name: &'static str, input: Input, build: fn(&mut Setup) -> Option<Processor>) -> Descriptor {
    Descriptor {
        name,
        summary: "",
        details: "",
        input,
        properties: Vec::new,
        dynamic: Some(""),
        relationships: RELATIONSHIPS,
        writes: &[],
        build,
    }
}

static SEED: Descriptor = descriptor("Seed", Input::Forbidden, |_| Some(Processor::source(Seed)));
static COUNT: Descriptor = descriptor("Count", Input::Required, |setup| {
    let numbers = setup.dynamic::<u64>()?;
    Some(Processor::expander(Count { to: numbers[0].1, crash_once_at: numbers[1].1 }))
});
static TRIP: Descriptor = descriptor("Trip", Input::Required, |setup| {
    Some(Processor::transform(Trip(setup.dynamic::<String>()?.remove(0).1)))
});

/// Emits one FlowFile, ever.
struct Seed;

#[async_trait]
impl Source for Seed {
    fn pace(&self) -> Pace {
        Pace::Every(Duration::from_millis(50))
    }

    async fn open(&self, _: &Context) -> Result<Box<dyn Feed>, Error> {
        Ok(Box::new(Seed))
    }
}

#[async_trait]
impl Feed for Seed {
    async fn poll(&mut self, _: usize, cx: &Context) -> Result<Emission, Error> {
        let mut batch = BatchBuilder::default();
        if cx.state().insert("done".into(), String::new()).is_none() {
            batch.push_as(Id::of("seed"), flumen_model::Content::default().view());
        }
        Ok(Emission { outputs: vec![(SUCCESS, batch.finish())], ..Emission::default() })
    }
}

struct Count {
    to: u64,
    crash_once_at: u64,
}

/// Ends the process as SIGKILL would, but with no core dump.
fn crash() -> ! {
    std::process::exit(CRASHED)
}

const CRASHED: i32 = 77;

impl Expander for Count {
    fn expand(&self, input: FlowFile<'_>, out: &mut Verdicts, _: &Context) -> Result<Relationship, Error> {
        // Long enough for the source's commit, and later the first chunks', to settle.
        let settle = || std::thread::sleep(Duration::from_millis(1000));
        if !Path::new("started").exists() {
            std::fs::write("started", "")?;
            settle();
        }
        for number in 0..self.to {
            if number == self.crash_once_at && std::fs::File::create_new("crashed").is_ok() {
                settle();
                crash();
            }
            out.child(input.row, SUCCESS, |_| ())?.set("n", &number.to_string());
        }
        Ok(SUCCESS)
    }
}

/// Panics or crashes on number 17.
struct Trip(String);

impl Transform for Trip {
    fn transform(&self, input: &Batch, out: &mut Verdicts, _: &Context) -> Result<(), Error> {
        match self.0.as_str() {
            _ if input.iter().all(|flowfile| flowfile.attribute("n") != Some("17")) => {}
            "panic" => panic!("seventeen"),
            "crash" => crash(),
            _ => {}
        }
        out.route_all(SUCCESS);
        Ok(())
    }
}

/// Not a test when it runs by itself: the tests start it as their worker.
#[test]
fn worker() {
    let Ok(urls) = std::env::var("ENGINE_TEST_URLS") else { return };
    let backend = place::open("data".into(), &urls.split_whitespace().map(str::to_owned).collect::<Vec<_>>());
    let expected: i64 = std::env::var("ENGINE_TEST_EXPECTED").unwrap().parse().unwrap();
    let registry = Registry { processors: vec![&SEED, &COUNT, &TRIP], services: vec![] };
    let bundle = flumen_flow::read_bundle(Path::new("./flow.yaml")).unwrap();
    let compiled = flumen_flow::compile(&bundle, &registry, Secrets::Read);
    let stop = CancellationToken::new();
    let coordinator = Coordinator::new(backend.clone(), registry.clone(), None, stop.clone());
    let options = flumen_worker::Options {
        id: Id::random().to_string(),
        labels: Default::default(),
        listen_address: [127, 0, 0, 1].into(),
        only_flow: None,
        until_idle: false,
        commands: None,
        passphrase: None,
    };
    let has_arrived = async || {
        let depths = backend.depths("flow").await.unwrap();
        let (ends, others): (Vec<_>, Vec<_>) =
            depths.iter().partition(|(queue, _)| ["end", QUARANTINE].contains(&&*queue.connection));
        ends.iter().map(|(_, depth)| depth.total().count).sum::<i64>() >= expected
            && others.iter().all(|(_, depth)| depth.total().count == 0)
    };
    RUNTIME.block_on(async {
        coordinator.deploy(bundle, compiled, Default::default()).await.unwrap();
        let watching = async {
            while !has_arrived().await {
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
            stop.cancel();
        };
        tokio::join!(flumen_worker::run(backend.clone(), registry, options, stop.clone()), watching).0.unwrap();
        backend.close().await;
    });
}

/// Runs the flow to its end, and counts the crashes.
fn run(place: &Place, count: u64, crash_once_at: u64, trip: &str) -> usize {
    let flow = format!(
        "name: flow
processors:
  seed: {{ type: Seed }}
  count: {{ type: Count, dynamic: {{ to: {count}, crash: {crash_once_at} }} }}
  trip: {{ type: Trip, penalty: 100 millis, dynamic: {{ how: {trip} }} }}
funnels: {{ kept: {{}} }}
connections:
  - {{ from: seed, via: success, to: count }}
  - {{ from: count, via: success, to: trip, durable: true }}
  - {{ from: trip, via: success, to: kept, name: end }}"
    );
    std::fs::write(place.folder.path().join("flow.yaml"), flow).unwrap();
    let mut command = Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "crashes::worker", "--nocapture"]).current_dir(&place.folder);
    command.env("ENGINE_TEST_URLS", place.urls.join(" ")).env("ENGINE_TEST_EXPECTED", (count + 1).to_string());
    for crashes in 0..60 {
        let outcome = Process::spawn("worker", &mut command).finish();
        if outcome.code != Some(CRASHED) {
            outcome.expect_code(0);
            return crashes;
        }
    }
    panic!("the worker never stops crashing");
}

fn waiting(backend: &Arc<dyn Backend>, connection: &str) -> Batch {
    let all = |batch: &Batch| Ok((0..batch.len() as u32).collect());
    Batch::concat(&RUNTIME.block_on(flumen_backend::browse(backend, "flow", connection, 1 << 30, all)).unwrap())
}

fn numbers(batch: &Batch) -> Vec<u64> {
    let mut numbers: Vec<u64> = batch.iter().filter_map(|flowfile| flowfile.attribute("n")?.parse().ok()).collect();
    numbers.sort();
    numbers
}

fn assert_only_17_is_quarantined(place: &Place, reason: &str) {
    let backend = place.open();
    let quarantined = waiting(&backend, QUARANTINE);
    // After a crash, a cluster repeats what was in flight.
    let once = |mut numbers: Vec<u64>| {
        numbers.dedup_by(|a, b| a == b && place.cluster.is_some());
        numbers
    };
    assert_eq!(once(numbers(&quarantined)), [17]);
    assert!(quarantined.flowfile(0).attribute("error.message").unwrap().contains(reason));
    assert_eq!(quarantined.flowfile(0).attribute("error.connection"), Some("count->trip"));
    let arrived = once(numbers(&waiting(&backend, "end")));
    assert_eq!(arrived, (0..40).filter(|&number| number != 17).collect::<Vec<_>>());
}

fn a_panic_fails_one_flowfile_alone(backend: rig::Backend) {
    let place = Place::new(backend);
    assert_eq!(run(&place, 40, 99, "panic"), 0);
    assert_only_17_is_quarantined(&place, "seventeen");
}

fn repeated_crashes_quarantine_one_flowfile_alone(backend: rig::Backend) {
    let place = Place::new(backend);
    assert!(run(&place, 40, 99, "crash") > 5);
    assert_only_17_is_quarantined(&place, "a worker stopped");
}

fn an_expansion_goes_on_after_a_crash(backend: rig::Backend) {
    let place = Place::new(backend);
    assert_eq!(run(&place, 30_000, 20_000, "never"), 1);
    let backend = place.open();
    let arrived = waiting(&backend, "end");
    assert_eq!(numbers(&arrived), (0..30_000).collect::<Vec<_>>());

    let pages = RUNTIME
        .block_on(futures::TryStreamExt::try_collect::<Vec<_>>(backend.event_pages("flow", Default::default())))
        .unwrap();
    let events = pages
        .into_iter()
        .flat_map(|page| EventPage::decode(page.body).unwrap().events)
        .map(|event| Event::decode(event).unwrap());
    let mut recorded = HashSet::new();
    for event in events.filter(|event| matches!(event.r#type(), EventType::Created | EventType::Forked)) {
        recorded.extend(wire::decode_ids(&event.ids.unwrap()).unwrap());
    }
    assert_eq!(recorded.len(), 30_001);
    assert!(recorded == arrived.iter().map(|flowfile| flowfile.id()).collect());
}
