//! RouteText.

use std::borrow::Cow;
use std::io::Write;

use flumen_expression::{BoundCondition, Condition, JavaRegex, Scope};
use flumen_model::{Content, ContentWriter, ContentsBuilder, FlowFile};
use flumen_processor::*;
use indexmap::IndexMap;

use crate::pattern::{self, Pattern, Pieces};
use crate::scan::Scanner;
use crate::wide;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "RouteText",
    summary: "Sorts the lines of a text into one FlowFile for each route.",
    details: "\
Lines keep their order and their endings. Content of any size is streamed; a line can be up to 128 MB, as can all of a \
text in UTF-16. A FlowFile is quarantined with the reason if a test fails on one of its lines, or if it would give more \
than 100,000 FlowFiles.

Differences from NiFi:

- `${line}` is the line without its ending, and so is a blank line for the other tests.
- A byte-order mark is left out.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: Some("A route: its name, and the text, regex or condition that a line is tested with."),
    relationships: RELATIONSHIPS,
    writes: &[
        (ROUTE, "The relationship that was taken."),
        ("RouteText.Group", "What `Grouping Regular Expression` captured, joined by `, `."),
    ],
    build,
};

const ROUTE: &str = "RouteText.Route";

relationships! {
    ORIGINAL = "original": "The FlowFile that was read.";
    UNMATCHED = "unmatched": "The lines that take no other relationship.";
    MATCHED = "matched": "The lines that match, with the two strategies that name it.";
}

choices! {
    enum Routing {
        /// Each route is a relationship, and gets the lines that pass its test.
        Each = "Route to each matching Property Name",
        /// To `matched` when a line passes every test.
        All = "Route to 'matched' if line matches all conditions",
        /// To `matched` when a line passes any test.
        Any = "Route to 'matched' if lines matches any condition",
    }
}

choices! {
    enum Matching {
        /// A `${…}` condition, which can read `line` and `lineNo`, from 1.
        Expression = "Satisfies Expression",
        StartsWith = "Starts With",
        EndsWith = "Ends With",
        Contains = "Contains",
        Equals = "Equals",
        MatchesRegex = "Matches Regular Expression",
        ContainsRegex = "Contains Regular Expression",
    }
}

properties! {
    struct Settings {
        /// How the tests decide.
        "Routing Strategy" routing: Routing = "Route to each matching Property Name",
        /// The kind of test.
        "Matching Strategy" matching: Matching,
        /// The content's character set.
        "Character Set" charset: Charset = "UTF-8",
        /// Whether tests other than expressions see lines without the white space around them.
        "Ignore Leading/Trailing Whitespace" trim: bool = "true",
        /// Whether tests other than expressions ignore letter case.
        "Ignore Case" ignore_case: bool = "false",
        /// Lines share a FlowFile only if this regex, matched against all of each, captures the same in them.
        "Grouping Regular Expression" grouping: Option<JavaRegex>,
    }
}

const MOST_BUCKETS: usize = 100_000;
/// Lines are moved to the Store when this much is waiting.
const PENDING_BYTES: usize = 8 << 20;

enum Test {
    Text(Pieces),
    Regex(Pattern),
    Condition(Condition),
}

/// A test for one FlowFile.
enum Ready<'a> {
    Text(String),
    Regex(JavaRegex),
    Condition(BoundCondition<'a>),
}

struct RouteText {
    settings: Settings,
    routes: Vec<(String, Test, Relationship)>,
}

fn build(setup: &mut Setup) -> Option<Processor> {
    let settings: Settings = setup.properties()?;
    if settings.routing == Routing::Each {
        setup.set_presence(MATCHED, Presence::Omitted);
    }
    let names = setup.dynamic_names();
    let targets: Vec<_> =
        names.map(|name| if settings.routing == Routing::Each { setup.route(name) } else { MATCHED }).collect();
    if targets.is_empty() {
        setup.report(Place::Component, "RouteText needs at least one route under `dynamic`");
    }
    if settings.grouping.as_ref().is_some_and(|regex| regex.group_count() == 0) {
        setup.invalid::<()>("Grouping Regular Expression", "needs a group in brackets");
    }
    let test = |pieces: Pieces| match settings.matching {
        _ if pieces.0.is_empty() => Err("must not be empty".to_owned()),
        Matching::MatchesRegex | Matching::ContainsRegex => {
            Pattern::new(pieces, if settings.ignore_case { "i" } else { "" }, pattern::verbatim).map(Test::Regex)
        }
        _ => Ok(Test::Text(pieces)),
    };
    let tests: Vec<_> = match settings.matching {
        Matching::Expression => {
            setup.dynamic()?.into_iter().map(|(name, when)| (name, Ok(Test::Condition(when)))).collect()
        }
        _ => setup.dynamic()?.into_iter().map(|(name, pieces)| (name, test(pieces))).collect(),
    };
    let mut routes = Vec::new();
    for ((name, test), to) in tests.into_iter().zip(targets) {
        match test {
            Ok(test) => routes.push((name, test, to)),
            Err(reason) => setup.report(Place::Dynamic(name.clone()), format!("`{name}`: {reason}")),
        }
    }
    Some(Processor::expander(RouteText { settings, routes }))
}

/// The lines of one new FlowFile.
#[derive(Default)]
struct Bucket {
    stored: ContentsBuilder,
    pending: Vec<u8>,
}

/// By relationship and captured groups. They share their blobs, so any number of them keeps one file open.
#[derive(Default)]
struct Buckets {
    buckets: IndexMap<(Relationship, Vec<String>), Bucket>,
    last: usize,
    pending_bytes: usize,
}

impl Buckets {
    fn add(&mut self, to: Relationship, groups: &[String], line: &[u8], cx: &Context) -> Result<(), Error> {
        let is_it = |(known, _): (&(Relationship, Vec<String>), _)| known.0 == to && known.1 == groups;
        if !self.buckets.get_index(self.last).is_some_and(is_it) {
            let entry = self.buckets.entry((to, groups.to_vec()));
            self.last = entry.index();
            entry.or_default();
        }
        if self.buckets.len() > MOST_BUCKETS {
            return Err(Error::failed(format!("the lines fall into more than {MOST_BUCKETS} groups")));
        }
        self.buckets[self.last].pending.extend_from_slice(line);
        self.pending_bytes += line.len();
        if self.pending_bytes > PENDING_BYTES { self.store(cx) } else { Ok(()) }
    }

    fn store(&mut self, cx: &Context) -> Result<(), Error> {
        let stored =
            cx.write(|writer| self.buckets.values().try_for_each(|bucket| writer.write_all(&bucket.pending)))?;
        let mut start = 0;
        for bucket in self.buckets.values_mut().filter(|bucket| !bucket.pending.is_empty()) {
            let end = start + std::mem::take(&mut bucket.pending).len() as u64;
            bucket.stored.append_range(stored.view(), start..end);
            start = end;
        }
        self.pending_bytes = 0;
        Ok(())
    }
}

impl RouteText {
    fn fold<'t>(&self, text: &'t str) -> Cow<'t, str> {
        if self.settings.ignore_case { text.to_lowercase().into() } else { text.into() }
    }

    fn groups(&self, line: &str, groups: &mut Vec<String>) -> Result<(), Error> {
        let Some(regex) = &self.settings.grouping else { return Ok(()) };
        groups.clear();
        if let Some(found) = regex.search_whole(line).next_match()? {
            groups.extend((1..=regex.group_count()).map(|group| found.get(group).unwrap_or_default().to_owned()));
        }
        Ok(())
    }

    fn sort_lines(&self, input: FlowFile<'_>, cx: &Context) -> Result<Buckets, Error> {
        let Settings { routing, matching, charset, trim, .. } = self.settings;
        let (plain, scope) = (Scope::new(input.batch), Scope::new(input.batch).with_locals(["line", "lineNo"]));
        let mut tests = Vec::with_capacity(self.routes.len());
        for (_, test, to) in &self.routes {
            let ready = match test {
                Test::Text(pieces) => Ready::Text(self.fold(pieces.bind(&plain).text(input.row)?).into_owned()),
                Test::Regex(pattern) => Ready::Regex(pattern.bind(&plain).get(input.row)?.clone()),
                Test::Condition(condition) => Ready::Condition(condition.bind(&scope)),
            };
            tests.push((ready, *to));
        }
        let narrowed = wide::narrowed(input.content(), charset, cx)?;
        let mut scanner = Scanner::of_text(narrowed.as_ref().map_or(input.content(), Content::view), cx)?;
        let (mut buckets, mut buffer, mut groups, mut number) = (Buckets::default(), Vec::new(), Vec::new(), 0u64);
        while let Some(line) = scanner.next_line()? {
            let bytes = scanner.bytes(line.start..line.end, &mut buffer)?;
            let (whole, _) = wide::working(charset).decode_lossy(&bytes[..(line.text_end - line.start) as usize]);
            let text = if trim { whole.trim_matches(|character| character <= ' ') } else { &whole };
            let (folded, mut is_taken) = (self.fold(text), routing == Routing::All);
            self.groups(text, &mut groups)?;
            number += 1;
            for (test, to) in &mut tests {
                let passes = match (test, matching) {
                    (Ready::Condition(when), _) => {
                        when.test_with(input.row, &[Some(&whole), Some(itoa::Buffer::new().format(number))])?
                    }
                    (Ready::Regex(regex), Matching::MatchesRegex) => regex.matches(text)?,
                    (Ready::Regex(regex), _) => regex.find(text)?,
                    (Ready::Text(wanted), Matching::StartsWith) => folded.starts_with(&**wanted),
                    (Ready::Text(wanted), Matching::EndsWith) => folded.ends_with(&**wanted),
                    (Ready::Text(wanted), Matching::Contains) => folded.contains(&**wanted),
                    (Ready::Text(wanted), _) => folded == **wanted,
                };
                if routing == Routing::Each && passes {
                    is_taken = true;
                    buckets.add(*to, &groups, bytes, cx)?;
                } else if routing != Routing::Each && passes != is_taken {
                    is_taken = passes;
                    break;
                }
            }
            if !is_taken || routing != Routing::Each {
                buckets.add(if is_taken { MATCHED } else { UNMATCHED }, &groups, bytes, cx)?;
            }
        }
        if buckets.pending_bytes > ContentWriter::INLINE_BYTES {
            buckets.store(cx)?;
        }
        Ok(buckets)
    }
}

impl Expander for RouteText {
    fn expand(&self, input: FlowFile<'_>, out: &mut Verdicts, cx: &Context) -> Result<Relationship, Error> {
        for ((to, groups), Bucket { mut stored, pending }) in self.sort_lines(input, cx)?.buckets {
            stored.append_bytes(&pending);
            let mut lines = stored.finish_one();
            if !self.settings.charset.has_ascii_line_endings() {
                lines = wide::widened(lines.view(), self.settings.charset, cx)?;
            }
            let name = RELATIONSHIPS.get(to.index()).map(|relationship| relationship.name);
            let name = name.or_else(|| self.routes.iter().find(|route| route.2 == to).map(|route| route.0.as_str()));
            let mut child = out.child(input.row, to, |content| content.append(lines.view()))?;
            child.set(ROUTE, name.unwrap_or_default()).set("RouteText.Group", &groups.join(", "));
        }
        out.set(input.row, ROUTE, "original");
        Ok(ORIGINAL)
    }
}
