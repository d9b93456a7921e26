//! A run's FlowFiles, read into memory.

use std::borrow::Cow;
use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use flumen_model::FlowFile;
use serde_json::{Map, Value, json};

use crate::{Context, Error, Outlet, Output, Way};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sample {
    /// With `uuid`.
    pub attributes: BTreeMap<String, String>,
    pub content: Vec<u8>,
    pub way: Way,
}

impl Sample {
    pub fn read(flowfile: FlowFile<'_>, way: Way, cx: &Context) -> Result<Self, Error> {
        let attributes = flowfile.attributes().map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        let mut content = Vec::new();
        cx.read(flowfile.content()).copy_to(&mut content)?;
        Ok(Self { attributes, content, way })
    }

    pub fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.get(name).map(String::as_str)
    }

    pub fn text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.content)
    }

    /// Content that is not UTF-8 is also given exactly, as `content_base64`.
    pub fn to_json(&self) -> Value {
        let mut sample = json!({ "attributes": self.attributes, "content": self.text() });
        if str::from_utf8(&self.content).is_err() {
            sample["content_base64"] = BASE64_STANDARD.encode(&self.content).into();
        }
        if let Way::Yielded(reason) = &self.way {
            sample["reason"] = reason.as_str().into();
        }
        sample
    }
}

#[derive(Clone, Debug, Default)]
pub struct Outcome {
    /// By relationship; only those that got a FlowFile.
    pub outputs: BTreeMap<String, Vec<Sample>>,
    pub quarantined: Vec<Sample>,
    /// Deferred, or given back because the environment failed.
    pub returned: Vec<Sample>,
    /// Put on a metro line.
    pub parked: Vec<Sample>,
    /// How many a gatherer still holds.
    pub waiting: usize,
}

impl Outcome {
    pub fn read(outputs: &[Output], outlets: &[Outlet], cx: &Context) -> Result<Self, Error> {
        let mut outcome = Self::default();
        for output in outputs.iter().filter(|output| !output.batch.is_empty()) {
            let samples = match &output.way {
                Way::To(to) | Way::Penalized(to) | Way::Delayed(to, _) => {
                    outcome.outputs.entry(outlets[to.index()].name.clone()).or_default()
                }
                Way::Deferred(_) | Way::Yielded(_) => &mut outcome.returned,
                Way::Parked { .. } => &mut outcome.parked,
                Way::Quarantined => &mut outcome.quarantined,
            };
            for flowfile in output.batch.iter() {
                samples.push(Sample::read(flowfile, output.way.clone(), cx)?);
            }
        }
        Ok(outcome)
    }

    pub fn get(&self, relationship: &str) -> &[Sample] {
        self.outputs.get(relationship).map_or(&[], Vec::as_slice)
    }

    pub fn texts(&self, relationship: &str) -> Vec<Cow<'_, str>> {
        self.get(relationship).iter().map(Sample::text).collect()
    }

    pub fn attributes(&self, relationship: &str, name: &str) -> Vec<Option<&str>> {
        self.get(relationship).iter().map(|sample| sample.attribute(name)).collect()
    }

    /// The one FlowFile that took a relationship. Panics, showing the outcome, unless there is exactly one.
    #[track_caller]
    pub fn only(&self, relationship: &str) -> &Sample {
        match self.get(relationship) {
            [only] => only,
            _ => panic!("expected one FlowFile in `{relationship}`, but got {:.4000}", self.to_json().to_string()),
        }
    }

    /// `{"outputs": {RELATIONSHIP: [{"attributes", "content"}]}}`, with a key for each other field that holds something.
    pub fn to_json(&self) -> Value {
        let list = |samples: &[Sample]| samples.iter().map(Sample::to_json).collect::<Value>();
        let outputs: Map<_, _> = self.outputs.iter().map(|(name, samples)| (name.clone(), list(samples))).collect();
        let mut outcome = json!({ "outputs": outputs });
        for (key, samples) in
            [("quarantined", &self.quarantined), ("returned", &self.returned), ("parked", &self.parked)]
        {
            if !samples.is_empty() {
                outcome[key] = list(samples);
            }
        }
        if self.waiting > 0 {
            outcome["waiting"] = self.waiting.into();
        }
        outcome
    }
}
