//! GetMetro: takes a parked FlowFile for each trigger.

use std::time::Duration;

use flumen_model::{Batch, FlowFile};
use flumen_processor::{
    Call, Context, Descriptor, Error, Input, Parked, Processor, Properties, Service, Setup, Verdicts, async_trait,
    properties, relationships,
};

use super::{Correlation, Line, Taker};

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "GetMetro",
    summary: "For each incoming FlowFile, takes the matching one off a metro line.",
    details: "\
Of several that match, it takes the one that was parked first. A trigger that comes early waits in its connection \
without holding up others. On a cluster, a trigger that is repeated after a crash may find its FlowFile gone; it then \
takes the next that matches, or fails. NiFi has no such processor.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[],
    build,
};

relationships! {
    SUCCESS = "success": "The FlowFiles from the line.";
    ORIGINAL = "original": "The triggers that found one.";
    FAILURE = "failure": "Triggers that lack a correlation attribute, or found nothing in time.";
}

properties! {
    struct Settings {
        /// The line.
        "Metro Controller" line: Service<Line>,
        /// The trigger's attributes, with commas between them, whose values must equal those that PutMetro lists.
        "Correlation Attributes" correlation: String = "",
        /// How long a trigger waits for its FlowFile to be parked.
        "Wait Timeout" timeout: Duration = "10 min",
    }
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let Settings { line, correlation, timeout } = setup.properties()?;
    Some(Processor::call(GetMetro(Taker {
        line: line.path.clone(),
        correlation: Correlation::new(&correlation),
        timeout,
    })))
}

struct GetMetro(Taker);

#[async_trait]
impl Call for GetMetro {
    fn touches_world(&self) -> bool {
        false
    }

    async fn call(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let meet = |trigger: FlowFile<'_>, parked: Parked, out: &mut Verdicts| {
            out.adopt(trigger.row, SUCCESS, parked.flowfile, parked.claim);
            out.route(trigger.row, ORIGINAL);
        };
        self.0.take(input, out, cx, meet).await
    }

    fn rows_per_call(&self) -> usize {
        Taker::ROWS_PER_CALL
    }
}
