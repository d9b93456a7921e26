//! The fault test's books: what went in, what came out, and whether the guarantees allow the difference.

use std::{collections::HashMap, fs};

use crate::{files, http::Recorder, site::Site};

const LINES_PER_FILE: usize = 20;
const BRANCHES: [&str; 3] = ["called", "packed", "rejoined"];
const CALLED: usize = 0;
const PACKED: usize = 1;
const REJOINED: usize = 2;

/// A line that came out this many rounds ago is in flight no longer, so no fault may repeat it.
const ROUNDS_IN_FLIGHT: usize = 4;

#[derive(Debug)]
pub enum Violation {
    Lost { arrivals: usize, first_line: usize, branch: &'static str },
    RepeatedWithoutCrash { line: usize, branch: &'static str },
    RepeatedLongAfter { line: usize, branch: &'static str },
    RepeatedWithAnotherUuid { line: usize },
    Damaged(String),
    Died(String),
    NeverDrained(String),
}

struct Line {
    text: String,
    round: usize,
    arrivals: [usize; BRANCHES.len()],
    uuid: Option<String>,
}

pub struct Ledger {
    pub recorder: Recorder,
    calls_read: usize,
    lines: Vec<Line>,
    numbers: HashMap<String, usize>,
    round: usize,
    may_repeat: bool,
    violation: Option<Violation>,
}

impl Ledger {
    pub fn open() -> Self {
        let (recorder, lines, numbers) = (Recorder::start(), Vec::new(), HashMap::new());
        Self { recorder, calls_read: 0, lines, numbers, round: 0, may_repeat: false, violation: None }
    }

    pub fn begin_round(&mut self, may_repeat: bool) {
        self.round += 1;
        self.may_repeat = may_repeat;
    }

    /// Gives the flow one more file. Every tenth is too large to travel inside a message.
    pub fn feed(&mut self, site: &Site) {
        let first = self.lines.len();
        let padding = "x".repeat(if (first / LINES_PER_FILE).is_multiple_of(10) { 60_000 } else { 50 });
        for number in first..first + LINES_PER_FILE {
            let text = format!(r#"{{"id":{number},"padding":"{padding}"}}"#);
            self.numbers.insert(text.clone(), number);
            self.lines.push(Line { text, round: self.round, arrivals: Default::default(), uuid: None });
        }
        site.put(&format!("in/{first}.jsonl"), self.file_from(first));
    }

    fn file_from(&self, first: usize) -> String {
        let lines: Vec<_> = self.lines.iter().skip(first).take(LINES_PER_FILE).map(|line| &*line.text).collect();
        lines.join("\n")
    }

    /// Books what has come out since the last call. Output files are taken away, so that writing one again shows.
    pub fn collect(&mut self, site: &Site) {
        for call in self.recorder.requests_after(self.calls_read) {
            self.calls_read += 1;
            let Some(line) = self.arrive(&String::from_utf8_lossy(&call.body), CALLED) else { continue };
            if call.number(0) != 3 {
                self.object(Violation::Damaged(format!("line {line} made {} laps", call.number(0))));
            }
            if self.lines[line].uuid.get_or_insert_with(|| call.segment(1).to_owned()) != call.segment(1) {
                self.object(Violation::RepeatedWithAnotherUuid { line });
            }
        }
        for branch in [PACKED, REJOINED] {
            for path in files::visible_under(&site.path("out").join(BRANCHES[branch])) {
                let text = files::read_text(&path);
                fs::remove_file(path).expect("take an output file");
                let numbers: Vec<_> = text.split('\n').filter_map(|line| self.arrive(line, branch)).collect();
                if branch == REJOINED && numbers.first().is_some_and(|first| text != self.file_from(*first)) {
                    self.object(Violation::Damaged(format!("a rejoined file has the lines {numbers:?}")));
                }
            }
        }
    }

    fn arrive(&mut self, text: &str, branch: usize) -> Option<usize> {
        let Some(&line) = self.numbers.get(text) else {
            self.object(Violation::Damaged(format!("{} gave the line {text:.60}", BRANCHES[branch])));
            return None;
        };
        self.lines[line].arrivals[branch] += 1;
        if self.lines[line].arrivals[branch] > 1 {
            let branch = BRANCHES[branch];
            match self.round - self.lines[line].round {
                0 if !self.may_repeat => self.object(Violation::RepeatedWithoutCrash { line, branch }),
                ROUNDS_IN_FLIGHT.. => self.object(Violation::RepeatedLongAfter { line, branch }),
                _ => {}
            }
        }
        Some(line)
    }

    fn object(&mut self, violation: Violation) {
        self.violation.get_or_insert(violation);
    }

    pub fn lines(&self) -> usize {
        self.lines.len()
    }

    pub fn repeats(&self) -> usize {
        self.lines.iter().flat_map(|line| line.arrivals).map(|arrivals| arrivals.saturating_sub(1)).sum()
    }

    pub fn missing(&self) -> Option<Violation> {
        let mut gaps = self.lines.iter().enumerate().flat_map(|(number, line)| {
            BRANCHES
                .into_iter()
                .zip(line.arrivals)
                .filter(|(_, count)| *count == 0)
                .map(move |(name, _)| (number, name))
        });
        let (first_line, branch) = gaps.next()?;
        Some(Violation::Lost { arrivals: 1 + gaps.count(), first_line, branch })
    }

    pub fn verdict(&mut self) -> Result<(), Violation> {
        self.missing().or(self.violation.take()).map_or(Ok(()), Err)
    }
}
