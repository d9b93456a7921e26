//! The planner and the control API, with a catalogue of processors that never run.

mod api;
mod planning;

use flumen_model::{Batch, Column, FlowFile};
use flumen_processor::*;
use flumen_storage::Bundle;

struct Dummy {
    is_keyed: bool,
}

#[async_trait]
impl Source for Dummy {
    fn pace(&self) -> Pace {
        Pace::Listening
    }

    async fn open(&self, _: &Context) -> Result<Box<dyn Feed>, Error> {
        unreachable!("a coordinator runs no processor")
    }
}

impl Transform for Dummy {
    fn transform(&self, _: &Batch, _: &mut Verdicts, _: &Context) -> Result<(), Error> {
        unreachable!("a coordinator runs no processor")
    }
}

impl Expander for Dummy {
    fn expand(&self, _: FlowFile<'_>, _: &mut Verdicts, _: &Context) -> Result<Relationship, Error> {
        unreachable!("a coordinator runs no processor")
    }
}

#[async_trait]
impl Call for Dummy {
    async fn call(&self, _: &Batch, _: &mut Verdicts, _: &Context) -> Result<(), Error> {
        unreachable!("a coordinator runs no processor")
    }
}

impl Gatherer for Dummy {
    fn keys(&self, _: &Batch) -> Column {
        unreachable!("a coordinator runs no processor")
    }

    fn is_keyed(&self) -> bool {
        self.is_keyed
    }

    fn tally(&self, _: Option<&str>) -> Box<dyn Tally> {
        unreachable!("a coordinator runs no processor")
    }

    fn gather(&self, _: &Batch, _: &mut Verdicts, _: &Context) -> Result<(), Error> {
        unreachable!("a coordinator runs no processor")
    }
}

properties! {
    struct Settings {
        /// What it pretends to be.
        "Is" is: String = "transform",
    }
}

relationships! {
    OUT = "out": "";
}

const ANY: Descriptor = Descriptor {
    name: "Any",
    summary: "",
    details: "",
    input: Input::Allowed,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[],
    build: |setup| {
        setup.set_presence(OUT, Presence::Optional);
        let is = setup.properties::<Settings>()?.is;
        let dummy = Dummy { is_keyed: is == "keyed" };
        match &*is {
            "source" => Some(Processor::source(dummy)),
            "transform" => Some(Processor::transform(dummy)),
            "stateful" => Some(Processor::transform(dummy).stateful(true)),
            "line" => Some(Processor { input_line: Some("red".into()), ..Processor::transform(dummy) }),
            "expander" => Some(Processor::expander(dummy)),
            "call" => Some(Processor::call(dummy)),
            "bins" | "keyed" => Some(Processor::gatherer(dummy)),
            _ => None,
        }
    },
};

fn registry() -> Registry {
    Registry { processors: vec![&ANY], services: Vec::new() }
}

fn bundle(text: &str) -> Bundle {
    Bundle { main: "flow.yaml".into(), files: [("flow.yaml".into(), text.into())].into(), ..Bundle::default() }
}
