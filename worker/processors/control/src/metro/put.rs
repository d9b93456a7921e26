//! PutMetro: parks FlowFiles on a line.

use flumen_model::{Batch, Column};
use flumen_processor::{
    Context, Descriptor, Error, Input, Processor, Properties, Service, Setup, Transform, Verdicts, properties,
    relationships,
};

use super::{Correlation, Line};

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "PutMetro",
    summary: "Parks FlowFiles on a metro line, for GetMetro, MergeMetro or ExitMetro in any group.",
    details: "A parked FlowFile is durable, keeps its uuid and stays until it is taken. NiFi has no such processor.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[("metro.line", "The path of the line's service."), ("metro.source", "The path of this processor.")],
    build,
};

relationships! {
    FAILURE = "failure": "FlowFiles that lack a correlation attribute.";
}

properties! {
    struct Settings {
        /// The line.
        "Metro Controller" line: Service<Line>,
        /// The attributes, with commas between them, by whose values GetMetro and MergeMetro find a FlowFile.
        "Correlation Attributes" correlation: String = "",
    }
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let Settings { line, correlation } = setup.properties()?;
    Some(Processor::transform(PutMetro { line: line.path.clone(), correlation: Correlation::new(&correlation) }))
}

struct PutMetro {
    line: String,
    correlation: Correlation,
}

impl Transform for PutMetro {
    fn transform(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        out.set_column("metro.line", Column::constant(&self.line));
        out.set_column("metro.source", Column::constant(&cx.component));
        for flowfile in input.iter() {
            match self.correlation.key(flowfile) {
                Ok(key) => out.park(flowfile.row, &self.line, &key),
                Err(error) => out.error(flowfile.row, &error),
            }
        }
        Ok(())
    }
}
