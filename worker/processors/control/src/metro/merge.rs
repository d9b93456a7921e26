//! MergeMetro: joins a parked FlowFile's attributes or content to each trigger.

use std::time::Duration;

use flumen_model::{Batch, FlowFile};
use flumen_processor::{
    Call, Context, Descriptor, Error, Input, Parked, Processor, Properties, Service, Setup, Verdicts, async_trait,
    choices, properties, relationships,
};

use super::{Correlation, Line, Taker};

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "MergeMetro",
    summary: "Joins the attributes or content of the matching FlowFile on a metro line to each incoming one.",
    details: "\
It finds and waits for the parked FlowFile as GetMetro does. The trigger keeps its uuid, and no content is copied. \
NiFi has no such processor.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[],
    build,
};

relationships! {
    SUCCESS = "success": "The triggers, with what was joined to them.";
    PARKED = "parked": "The FlowFiles from the line, unchanged.";
    FAILURE = "failure": "Triggers that lack a correlation attribute, or found nothing in time.";
}

choices! {
    enum Attributes {
        /// The trigger gets those that it lacks.
        Add = "add",
        /// The trigger gets all, in place of its own of the same name.
        Replace = "replace",
        /// The trigger gets none.
        Ignore = "ignore",
    }
}

choices! {
    enum Contents {
        /// The trigger keeps its content.
        Ignore = "ignore",
        /// It takes the place of the trigger's.
        Replace = "replace",
        /// It goes after the trigger's.
        Append = "append",
    }
}

properties! {
    struct Settings {
        /// The line.
        "Metro Controller" line: Service<Line>,
        /// The trigger's attributes, with commas between them, whose values must equal those that PutMetro lists.
        "Correlation Attributes" correlation: String = "",
        /// What becomes of the parked FlowFile's attributes.
        "Attribute Strategy" attributes: Attributes = "add",
        /// What becomes of its content.
        "Content Strategy" contents: Contents = "ignore",
        /// How long a trigger waits for its FlowFile to be parked.
        "Wait Timeout" timeout: Duration = "10 min",
    }
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let Settings { line, correlation, attributes, contents, timeout } = setup.properties()?;
    let taker = Taker { line: line.path.clone(), correlation: Correlation::new(&correlation), timeout };
    Some(Processor::call(MergeMetro { taker, attributes, contents }))
}

struct MergeMetro {
    taker: Taker,
    attributes: Attributes,
    contents: Contents,
}

impl MergeMetro {
    fn join(&self, trigger: FlowFile<'_>, parked: Parked, out: &mut Verdicts) {
        let (row, other) = (trigger.row, parked.flowfile.flowfile(0));
        let is_joined = |name: &str| match self.attributes {
            Attributes::Add => trigger.attribute(name).is_none(),
            Attributes::Replace => name != "uuid",
            Attributes::Ignore => false,
        };
        other.attributes().filter(|(name, _)| is_joined(name)).for_each(|(name, value)| out.set(row, name, value));
        if self.contents != Contents::Ignore {
            out.set_content(row, |content| {
                if self.contents == Contents::Append {
                    content.append(trigger.content());
                }
                content.append(other.content());
            });
        }
        out.adopt(row, PARKED, parked.flowfile, parked.claim);
        out.route(row, SUCCESS);
    }
}

#[async_trait]
impl Call for MergeMetro {
    fn touches_world(&self) -> bool {
        false
    }

    async fn call(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        self.taker.take(input, out, cx, |trigger, parked, out| self.join(trigger, parked, out)).await
    }

    fn rows_per_call(&self) -> usize {
        Taker::ROWS_PER_CALL
    }
}
