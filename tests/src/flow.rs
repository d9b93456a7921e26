//! Writes small flow files. Settings are given as they stand in the file, between the braces of a YAML mapping.

use std::{fmt, ops::Range};

use crate::site::FLOW;

#[derive(Clone, Default)]
pub struct Flow {
    sections: String,
    processors: Vec<(String, String)>,
    connections: Vec<String>,
}

/// One line of JSON for each id, with one of `keys` keys in turn: the input of [`Flow::of_lines`].
pub fn lines(ids: Range<u64>, keys: u64) -> String {
    ids.map(|id| format!("{{\"id\":{id},\"key\":\"k{}\"}}\n", id % keys)).collect()
}

impl Flow {
    /// Starts with `read`, whose `success` has each file of the folder `in`.
    pub fn of_files() -> Self {
        Self::default().with("read", "GetFile", "properties: { Input Directory: in, Polling Interval: 100 millis }")
    }

    /// Goes on to `split`, whose `splits` has each line.
    pub fn of_splits() -> Self {
        Self::of_files()
            .with("split", "SplitText", "properties: { Line Split Count: 1 }, terminate: [original]")
            .connect("read", "success", "split")
            .keep("split", "failure")
    }

    /// Goes on to `extract`, whose `matched` has each line with its `id` and `key` as attributes.
    pub fn of_lines() -> Self {
        let settings = "properties: { Destination: flowfile-attribute }, dynamic: { id: $.id, key: $.key }";
        Self::of_splits()
            .with("extract", "EvaluateJsonPath", settings)
            .connect("split", "splits", "extract")
            .keep("extract", "unmatched")
            .keep("extract", "failure")
    }

    /// Adds a processor, or replaces the one of that name.
    pub fn with(mut self, name: &str, kind: &str, settings: &str) -> Self {
        self.processors.retain(|(other, _)| other != name);
        self.processors.push((name.to_owned(), format!("type: {kind}")));
        self.set(name, settings)
    }

    /// Gives a processor more settings.
    pub fn set(mut self, name: &str, settings: &str) -> Self {
        let (_, text) = self.processors.iter_mut().find(|(other, _)| other == name).expect("a processor of the flow");
        if !settings.is_empty() {
            *text += &format!(", {settings}");
        }
        self
    }

    /// Adds a processor that takes FlowFiles and ends them.
    pub fn with_sink(self, name: &str) -> Self {
        self.with(name, "UpdateAttribute", "terminate: [success]")
    }

    /// Adds `call`, which posts each FlowFile to `url` and ends it.
    pub fn with_call(self, url: &str) -> Self {
        let properties = format!("properties: {{ HTTP Method: POST, HTTP URL: \"{url}\" }}");
        self.with("call", "InvokeHTTP", &format!("{properties}, terminate: [Original, Response]"))
            .keep("call", "Retry")
            .keep("call", "No Retry")
            .keep("call", "Failure")
    }

    /// Adds `write`, which writes each FlowFile into the folder `out` and ends it.
    pub fn with_write(self) -> Self {
        self.with("write", "PutFile", "properties: { Directory: out }, terminate: [success]").keep("write", "failure")
    }

    /// Adds a whole section, such as `services`.
    pub fn section(mut self, name: &str, body: &str) -> Self {
        self.sections += &format!("{name}: {{ {body} }}\n");
        self
    }

    pub fn connect(self, from: &str, via: &str, to: &str) -> Self {
        self.connection(&format!("from: {from}, via: {via}, to: {to}"))
    }

    pub fn connect_with(self, from: &str, via: &str, to: &str, settings: &str) -> Self {
        self.connection(&format!("from: {from}, via: {via}, to: {to}, {settings}"))
    }

    pub fn connection(mut self, settings: &str) -> Self {
        self.connections.push(settings.to_owned());
        self
    }

    /// Lets a relationship's FlowFiles wait for good in the connection `FROM-VIA`, with dashes for spaces.
    pub fn keep(self, from: &str, via: &str) -> Self {
        self.connect_with(from, via, "end", &format!("name: {from}-{}", via.replace(' ', "-")))
    }
}

impl fmt::Display for Flow {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        writeln!(out, "name: {FLOW}\n{}processors:", self.sections)?;
        for (name, settings) in &self.processors {
            writeln!(out, "  {name}: {{ {settings} }}")?;
        }
        if self.connections.iter().any(|connection| connection.contains("to: end")) {
            writeln!(out, "funnels:\n  end: {{}}")?;
        }
        if !self.connections.is_empty() {
            writeln!(out, "connections:")?;
        }
        self.connections.iter().try_for_each(|settings| writeln!(out, "  - {{ {settings} }}"))
    }
}
