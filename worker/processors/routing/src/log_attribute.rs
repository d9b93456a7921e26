//! LogAttribute.

use flumen_expression::{JavaRegex, Template};
use flumen_model::{Batch, FlowFile};
use flumen_processor::*;

use crate::log_level::{Level, push_escaped};

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "LogAttribute",
    summary: "Writes each FlowFile's attributes, and its content if asked, to the worker's log.",
    details: "\
An attribute is logged if it passes both ways of choosing and neither way of ignoring. Control characters, line breaks \
too, are written as escapes. Content of 1 MB or more is left out. Entries are laid out differently from NiFi's.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[],
    build: |setup| {
        let settings: Settings = setup.properties()?;
        if settings.prefix.as_ref().is_some_and(Template::is_sensitive) {
            return setup.invalid("Log Prefix", "would write a sensitive parameter to the log");
        }
        Some(Processor::transform(settings))
    },
};

relationships! {
    SUCCESS = "success": "All FlowFiles.";
}

choices! {
    enum Layout {
        Lines = "Line per Attribute",
        Single = "Single Line",
    }
}

properties! {
    struct Settings {
        /// The entries' level.
        "Log Level" level: Level = "info",
        /// Whether to log the content too.
        "Log Payload" payload: bool = "false",
        /// The names to log, separated by commas. Without it, all.
        "Attributes to Log" wanted: Option<String>,
        /// Logs only the attributes whose whole name matches.
        "Attributes to Log Regular Expression" wanted_regex: JavaRegex = ".*",
        /// The names to leave out, separated by commas.
        "Attributes to Ignore" ignored: Option<String>,
        /// Leaves out the attributes whose whole name matches.
        "Attributes to Ignore Regular Expression" ignored_regex: Option<JavaRegex>,
        /// Whether to log `fileSize` and `lineageStartDate`.
        "Log FlowFile Properties" properties: bool = "true",
        /// How an entry is laid out.
        "Output Format" layout: Layout = "Line per Attribute",
        /// Starts each entry.
        "Log Prefix" prefix: Option<Template>,
        /// The content's character set.
        "Character Set" charset: Computed<Charset> = "UTF-8",
    }
}

const PAYLOAD_BYTES: u64 = 1 << 20;

impl Settings {
    fn logs(&self, name: &str) -> bool {
        let lists = |names: &String| names.split(',').any(|listed| listed.trim() == name);
        self.wanted.as_ref().is_none_or(|names| names.trim().is_empty() || lists(names))
            && self.wanted_regex.matches(name) == Ok(true)
            && !self.ignored.as_ref().is_some_and(lists)
            && self.ignored_regex.as_ref().is_none_or(|regex| regex.matches(name) == Ok(false))
    }

    fn entry(&self, flowfile: FlowFile<'_>, names: &[&str], cx: &Context) -> Result<String, Error> {
        let mut entry = String::new();
        let prefix = self.prefix.as_ref().map(|prefix| prefix.evaluate(flowfile)).transpose()?;
        push_escaped(prefix.as_deref().unwrap_or("FlowFile"), &mut entry);
        let mut add = |name: &str, value: &str| {
            entry.push_str(if self.layout == Layout::Lines { "\n  " } else { " | " });
            [name, ": ", value].into_iter().for_each(|text| push_escaped(text, &mut entry));
        };
        if self.properties {
            add("fileSize", &flowfile.size().to_string());
            let born = jiff::Timestamp::from_millisecond(flowfile.header().born_ms).unwrap_or_default();
            add("lineageStartDate", &born.to_string());
        }
        names
            .iter()
            .filter_map(|name| Some((name, flowfile.attribute(name)?)))
            .for_each(|(name, value)| add(name, value));
        if self.payload && flowfile.size() < PAYLOAD_BYTES {
            let charset = self.charset.evaluate(flowfile)?;
            add("content", &charset.decode_lossy(cx.read_whole(flowfile.content(), &mut Vec::new())?).0);
        } else if self.payload {
            add("content", "(left out, since it is 1 MB or more)");
        }
        Ok(entry)
    }
}

impl Transform for Settings {
    fn transform(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        if !self.level.is_enabled() {
            out.route_all(SUCCESS);
            return Ok(());
        }
        let names: Vec<_> =
            input.columns().map(|(name, _)| &**name).chain(["uuid"]).filter(|name| self.logs(name)).collect();
        out.each(|flowfile, _| {
            self.level.log(&self.entry(flowfile, &names, cx)?, cx);
            Ok(SUCCESS)
        })
    }

    fn reads_content(&self) -> bool {
        self.payload && self.level.is_enabled()
    }
}
