//! Runs one processor with no backend: configure, enqueue, run, assert.
//!
//! It calls processors through [`invoke`] and [`Groups`], as the engine does, and keeps content, state, the cache and
//! the metro lines in memory.
//!
//! ```
//! use flumen_model::Batch;
//! use flumen_processor::runner::Trial;
//! use flumen_processor::*;
//!
//! relationships! { SUCCESS = "success": "All FlowFiles."; }
//!
//! struct Pass;
//!
//! impl Transform for Pass {
//!     fn transform(&self, _: &Batch, out: &mut Verdicts, _: &Context) -> Result<(), Error> {
//!         out.route_all(SUCCESS);
//!         Ok(())
//!     }
//! }
//!
//! static PASS: Descriptor = Descriptor {
//!     name: "Pass",
//!     summary: "Changes nothing.",
//!     details: "",
//!     input: Input::Required,
//!     properties: <()>::specs,
//!     dynamic: None,
//!     relationships: RELATIONSHIPS,
//!     writes: &[],
//!     build: |_| Some(Processor::transform(Pass)),
//! };
//!
//! let outcome = Trial::new(&PASS).start()?.enqueue("hello", &[("food", "pizza")]).run_blocking()?;
//! assert_eq!(outcome.texts("success"), ["hello"]);
//! assert_eq!(outcome.attributes("success", "food"), [Some("pizza")]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod case;
mod memory;
mod outcome;
mod trial;

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use flumen_model::{Batch, BatchBuilder, Content, Id};
use parking_lot::Mutex;

pub use case::{differences, run_case};
pub use memory::{MemoryCache, MemoryLines, World};
pub use outcome::{Outcome, Sample};
pub use trial::{Invalid, Trial};

use crate::{
    Behaviour, Context, Error, Feed, Gatherer, Groups, Outlet, Output, Pace, Part, Processor, Source, Then, Way, invoke,
};

/// A configured processor, with what it holds between runs.
pub struct Runner {
    processor: Processor,
    outlets: Vec<Outlet>,
    cx: Context,
    world: World,
    queue: BatchBuilder,
    queued: Vec<Batch>,
    groups: Option<Groups<()>>,
    feed: Option<Box<dyn Feed>>,
    /// How far the clock of the groups is ahead.
    skipped: Duration,
    drains: bool,
}

/// The room that a source is told of.
const ROOM: usize = 100_000;
/// How long a source may say that something is not ready.
const PATIENCE: Duration = Duration::from_secs(10);

impl Runner {
    pub fn processor(&self) -> &Processor {
        &self.processor
    }

    pub fn outlets(&self) -> &[Outlet] {
        &self.outlets
    }

    pub fn context(&self) -> &Context {
        &self.cx
    }

    /// Adds a FlowFile. An attribute `uuid` that is a uuid becomes its identity, which makes a replay.
    pub fn enqueue(&mut self, content: impl Into<Content>, attributes: &[(&str, &str)]) -> &mut Self {
        let id = attributes.iter().find_map(|(name, value)| value.parse().ok().filter(|_| *name == "uuid"));
        self.queue.push_as(id.unwrap_or_else(Id::random), content.into().view());
        for (name, value) in attributes {
            self.queue.set(name, value);
        }
        self
    }

    pub fn enqueue_batch(&mut self, batch: Batch) -> &mut Self {
        self.close_queue();
        self.queued.push(batch);
        self
    }

    fn close_queue(&mut self) {
        let batch = std::mem::take(&mut self.queue).finish();
        self.queued.extend((!batch.is_empty()).then_some(batch));
    }

    /// Whether a run ends by telling a gatherer that nothing more will arrive, as it does by default.
    pub fn drains(&mut self, drains: bool) -> &mut Self {
        self.drains = drains;
        self
    }

    /// Makes a gatherer's groups older.
    pub fn skip_time(&mut self, time: Duration) -> &mut Self {
        self.skipped += time;
        self
    }

    /// Gives the processor what is enqueued, or fires it if it is a source, and reads the results into memory.
    pub async fn run(&mut self) -> Result<Outcome, Error> {
        let outputs = self.run_batches().await?;
        let mut outcome = Outcome::read(&outputs, &self.outlets, &self.cx)?;
        outcome.waiting = self.waiting();
        Ok(outcome)
    }

    /// [`run`](Self::run), for callers that are not on a runtime.
    pub fn run_blocking(&mut self) -> Result<Outcome, Error> {
        block_on(self.run())
    }

    /// The FlowFiles that a gatherer holds.
    pub fn waiting(&self) -> usize {
        self.groups.as_ref().map_or(0, Groups::rows)
    }

    /// Like [`run`](Self::run), but gives the outputs as the engine gets them. It blocks while the processor does.
    pub async fn run_batches(&mut self) -> Result<Vec<Output>, Error> {
        self.close_queue();
        let (inputs, cx) = (std::mem::take(&mut self.queued), self.cx.clone());
        let mut outputs = Vec::new();
        match self.processor.behaviour.clone() {
            Behaviour::Source(source) => outputs = self.fire(&*source).await?,
            Behaviour::Gatherer(gatherer) => outputs = self.gather(gatherer, inputs).await,
            Behaviour::Transform(transform) => {
                let each = move |cx: &Context| {
                    inputs.iter().flat_map(|input| invoke::transform(&*transform, input, cx)).collect()
                };
                outputs = cx.blocking(each).await;
            }
            Behaviour::Expander(expander) => {
                for input in inputs {
                    let (expander, chunks) = (expander.clone(), Arc::new(Mutex::new(Vec::new())));
                    let sent = chunks.clone();
                    let sink = move |chunk| {
                        sent.lock().extend(chunk);
                        Ok(())
                    };
                    let last = cx.blocking(move |cx| invoke::expand(&*expander, &input, cx, sink)).await?;
                    outputs.extend(chunks.lock().drain(..).chain(last));
                }
            }
            Behaviour::Call(call) => {
                for input in inputs {
                    let input = if call.reads_content() { invoke::preload(input, &cx) } else { input };
                    for rows in (0..input.len() as u32).collect::<Vec<_>>().chunks(call.rows_per_call().max(1)) {
                        let (more, claims) = invoke::call(&*call, &input.select(rows), &cx).await;
                        claims.into_iter().for_each(MemoryLines::settle);
                        outputs.extend(more);
                    }
                }
            }
        }
        for output in &outputs {
            if let Way::Parked { line, key } = &output.way {
                self.world.lines.park(line, key, &output.batch);
            }
        }
        Ok(outputs)
    }

    /// One firing of a source that polls, or one poll of a source that listens. The feed stays open for the next.
    async fn fire(&mut self, source: &dyn Source) -> Result<Vec<Output>, Error> {
        let feed = match &mut self.feed {
            Some(feed) => feed,
            None => self.feed.insert(source.open(&self.cx).await?),
        };
        let (mut outputs, started) = (Vec::new(), Instant::now());
        loop {
            let emission = feed.poll(ROOM, &self.cx).await?;
            outputs.extend(emission.outputs.into_iter().map(|(relationship, batch)| Output {
                edit: crate::Edit::Content,
                way: Way::To(relationship),
                rows: vec![0; batch.len()],
                batch,
                lineage: crate::Lineage::Same,
                changed: Vec::new(),
                failed: false,
            }));
            if let Some(let_go) = emission.let_go {
                let_go.await?;
            }
            match emission.then {
                _ if source.pace() == Pace::Listening => return Ok(outputs),
                Then::More => {}
                Then::Unready if self.drains && started.elapsed() < PATIENCE => {
                    tokio::time::sleep(Duration::from_millis(50)).await;
                }
                Then::Rest | Then::Unready => return Ok(outputs),
            }
        }
    }

    async fn gather(&mut self, gatherer: Arc<dyn Gatherer>, inputs: Vec<Batch>) -> Vec<Output> {
        let mut groups = self.groups.take().unwrap_or_else(|| Groups::new(gatherer.clone()));
        let (now, drains) = (Instant::now() + self.skipped, self.drains);
        let work = move |cx: &Context| {
            let mut outputs = Vec::new();
            let mut settle = |groups: &mut Groups<()>, drain: bool| {
                while let bins @ [_, ..] = &groups.take_due(now, drain, cx)[..] {
                    for bin in bins {
                        let parts: Vec<_> = bin.iter().map(|part| part.batch.clone()).collect();
                        outputs.extend(invoke::gather(&*gatherer, &Batch::concat(&parts), cx));
                    }
                }
            };
            for input in inputs {
                for (key, rows) in input.rows_by_key(&gatherer.keys(&input)) {
                    groups.add(key.map(str::to_owned), Part { batch: input.select(&rows), arrived: now, tag: () });
                }
                settle(&mut groups, false);
            }
            settle(&mut groups, drains);
            (groups, outputs)
        };
        let (groups, outputs) = self.cx.blocking(work).await;
        self.groups = Some(groups);
        outputs
    }

    /// Closes a source's feed.
    pub async fn stop(&mut self) {
        if let Some(mut feed) = self.feed.take() {
            feed.close().await;
        }
    }
}

/// Waits for a future on a runtime that all runners share. The caller must not be on a runtime.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    static RUNTIME: OnceLock<tokio::runtime::Runtime> = OnceLock::new();
    let start = || tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
    RUNTIME.get_or_init(|| start().expect("the system can start a thread")).block_on(future)
}
