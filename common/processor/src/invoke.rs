//! Calls a processor so that one bad FlowFile cannot take others with it. The engine and the test runner both do.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use flumen_model::Batch;
use futures::FutureExt;

use crate::{Call, Claim, Context, Error, Expander, Gatherer, Output, Transform, Verdicts};

/// The most stored content to fetch ahead for one batch.
const PRELOAD_BYTES: u64 = 16 << 20;

fn panicked(panic: Box<dyn Any + Send>) -> Error {
    let message = panic.downcast_ref::<&str>().copied().or(panic.downcast_ref::<String>().map(String::as_str));
    Error::failed(format!("the processor panicked: {}", message.unwrap_or("no message")))
}

fn guarded<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, Error> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(panicked(panic)))
}

/// The batch with its small contents in memory. Blocks.
pub fn preload(batch: Batch, cx: &Context) -> Batch {
    // If this fails, so will reading the FlowFile that is affected, and that reports it.
    match batch.contents().preloaded(&*cx.blobs, PRELOAD_BYTES) {
        Ok(contents) => batch.with_contents(contents),
        Err(_) => batch,
    }
}

/// Every FlowFile of `input` meets the same error.
pub fn fail_all(input: &Batch, error: &Error, cx: &Context) -> Vec<Output> {
    let mut out = Verdicts::new(input, cx);
    (0..input.len()).for_each(|row| out.error(row, error));
    out.finish().0
}

pub fn transform(transform: &dyn Transform, input: &Batch, cx: &Context) -> Vec<Output> {
    let loaded = transform.reads_content().then(|| preload(input.clone(), cx));
    let input = loaded.as_ref().unwrap_or(input);
    let state = cx.state().clone();
    let attempt = guarded(|| {
        let mut out = Verdicts::new(input, cx);
        transform.transform(input, &mut out, cx)?;
        Ok(out.finish().0)
    });
    attempt.unwrap_or_else(|error| {
        *cx.state() = state;
        if input.len() == 1 || matches!(error, Error::Unavailable(_) | Error::Stopped) {
            return fail_all(input, &error, cx);
        }
        let middle = input.len() / 2;
        let mut outputs = self::transform(transform, &input.slice(0..middle), cx);
        for mut output in self::transform(transform, &input.slice(middle..input.len()), cx) {
            output.rows.iter_mut().for_each(|row| *row += middle as u32);
            outputs.push(output);
        }
        outputs
    })
}

/// Gives children to `sink` a chunk at a time, and returns the last of them with the inputs. The chunks are the same in
/// a replay. Fails if the sink stops it or the environment fails.
pub fn expand(
    expander: &dyn Expander,
    input: &Batch,
    cx: &Context,
    sink: impl FnMut(Vec<Output>) -> Result<(), Error> + Send + 'static,
) -> Result<Vec<Output>, Error> {
    let input = preload(input.clone(), cx);
    let mut out = Verdicts::new(&input, cx);
    out.sink = Some(Box::new(sink));
    for flowfile in input.iter() {
        match guarded(|| expander.expand(flowfile, &mut out, cx)) {
            Ok(relationship) => out.route(flowfile.row, relationship),
            Err(error @ (Error::Stopped | Error::Unavailable(_))) => return Err(error),
            Err(error) => out.error(flowfile.row, &error),
        }
    }
    Ok(guarded(|| Ok(out.finish().0)).unwrap_or_else(|error| fail_all(&input, &error, cx)))
}

pub async fn call(call: &dyn Call, input: &Batch, cx: &Context) -> (Vec<Output>, Vec<Claim>) {
    let mut out = Verdicts::new(input, cx);
    let error = match AssertUnwindSafe(call.call(input, &mut out, cx)).catch_unwind().await {
        Ok(result) => result.err(),
        Err(panic) if input.len() == 1 => Some(panicked(panic)),
        // Going on one at a time finds the FlowFile at fault, and repeats the others' effects once at most.
        Err(_) => {
            let (mut outputs, mut claims) = (Vec::new(), Vec::new());
            for row in 0..input.len() {
                let (mut more, more_claims) = Box::pin(self::call(call, &input.slice(row..row + 1), cx)).await;
                more.iter_mut().for_each(|output| output.rows.fill(row as u32));
                outputs.extend(more);
                claims.extend(more_claims);
            }
            return (outputs, claims);
        }
    };
    for row in 0..input.len() {
        if let Some(error) = error.as_ref().filter(|_| !out.is_decided(row)) {
            out.error(row, error);
        }
    }
    guarded(|| Ok(out.finish())).unwrap_or_else(|error| (fail_all(input, &error, cx), Vec::new()))
}

/// A bin succeeds or fails as one.
pub fn gather(gatherer: &dyn Gatherer, bin: &Batch, cx: &Context) -> Vec<Output> {
    let attempt = guarded(|| {
        let mut out = Verdicts::new(bin, cx);
        gatherer.gather(bin, &mut out, cx)?;
        Ok(out.finish().0)
    });
    attempt.unwrap_or_else(|error| fail_all(bin, &error, cx))
}
