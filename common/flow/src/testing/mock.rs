//! Stands in for a processor.

use flumen_expression::Condition;
use flumen_model::{Batch, BatchBuilder, Column};
use flumen_processor::{Lineage, Output, Relationship, Way};

use super::holds;

pub struct Mock(pub Vec<Answer>);

pub struct Answer {
    pub when: Option<Condition>,
    /// How often it can be given.
    pub times: usize,
    /// Each with whether it is `failure`.
    pub via: Vec<(Relationship, bool)>,
    pub content: Option<Vec<u8>>,
    pub attributes: Vec<(String, Option<String>)>,
}

impl Mock {
    /// Gives one FlowFile the first answer that applies. `given` counts each answer's uses.
    pub fn answer(
        &self,
        path: &str,
        flowfile: &Batch,
        content: &[u8],
        given: &mut Vec<usize>,
    ) -> Result<Vec<Output>, String> {
        given.resize(self.0.len(), 0);
        for (answer, given) in self.0.iter().zip(given).filter(|(answer, given)| **given < answer.times) {
            let applies = answer.when.as_ref().map_or(Ok(true), |when| holds(when, flowfile, content));
            if applies.map_err(|error| format!("a `when` in the mock of `{path}` failed: {error}"))? {
                *given += 1;
                return Ok(answer.outputs(path, flowfile));
            }
        }
        let attributes: Vec<_> = flowfile.flowfile(0).attributes().collect();
        Err(format!("the mock of `{path}` has no answer for the FlowFile with {attributes:?}"))
    }
}

impl Answer {
    fn outputs(&self, path: &str, flowfile: &Batch) -> Vec<Output> {
        let output = |(index, &(relationship, is_failure)): (usize, _)| {
            let (batch, lineage) = match index {
                0 => (flowfile.clone(), Lineage::Same),
                _ => (flowfile.clone().into_copies(index as u64), Lineage::Cloned),
            };
            let way = Way::To(relationship);
            let mut output = Output {
                way,
                batch,
                rows: vec![0],
                lineage,
                changed: Vec::new(),
                edit: flumen_processor::Edit::Content,
                failed: false,
            };
            if is_failure {
                output.blame(path, Column::constant("the mock failed it"));
            }
            for (name, value) in &self.attributes {
                match value {
                    Some(value) => output.batch.set(&**name, Column::constant(value)),
                    None => output.batch.remove(name),
                }
            }
            if let Some(content) = &self.content {
                let mut holder = BatchBuilder::default();
                holder.push_bytes(content);
                output.batch = output.batch.with_contents(holder.finish().contents().clone());
            }
            output
        };
        self.via.iter().enumerate().map(output).collect()
    }
}
