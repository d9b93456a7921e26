//! ExitMetro: emits everything that is put on a line.

use flumen_model::Batch;
use flumen_processor::{
    Context, Descriptor, Error, Input, Processor, Properties, Service, Setup, Transform, Verdicts, properties,
    relationships,
};

use super::Line;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "ExitMetro",
    summary: "Emits every FlowFile that is put on a metro line, such as all the failures of a flow.",
    details: "\
The attribute `metro.source` names the PutMetro that each FlowFile came through, and a failed one also has \
`error.component`. While the processor is stopped, FlowFiles stay on the line. NiFi has no such processor.",
    input: Input::Forbidden,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[],
    build,
};

relationships! {
    SUCCESS = "success": "Every FlowFile from the line.";
}

properties! {
    struct Settings {
        /// The line.
        "Metro Controller" line: Service<Line>,
    }
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let Settings { line } = setup.properties()?;
    Some(Processor { input_line: Some(line.path.clone()), ..Processor::transform(ExitMetro) })
}

struct ExitMetro;

impl Transform for ExitMetro {
    fn transform(&self, _: &Batch, out: &mut Verdicts, _: &Context) -> Result<(), Error> {
        out.route_all(SUCCESS);
        Ok(())
    }
}
