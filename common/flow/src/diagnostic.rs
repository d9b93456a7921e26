//! What is wrong with a flow, and where.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::fmt;
use std::rc::Rc;

use flumen_processor::nearest;
use serde::Serialize;

use crate::limits;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    Error,
    Warning,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Diagnostic {
    pub severity: Severity,
    /// A key of the bundle's files.
    pub file: String,
    /// Both count from 1; the column counts characters.
    pub line: usize,
    pub column: usize,
    /// The path of the processor or service that it is about.
    pub component: Option<String>,
    pub message: String,
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let severity = if self.severity == Severity::Error { "error" } else { "warning" };
        write!(f, "{}:{}:{}: {severity}: ", self.file, self.line, self.column)?;
        if let Some(component) = &self.component {
            write!(f, "{component}: ")?;
        }
        f.write_str(&self.message)
    }
}

/// A byte of one of a [`Report`]'s files.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Spot {
    pub file: usize,
    pub offset: usize,
}

#[derive(PartialEq, Eq)]
struct Finding {
    severity: Severity,
    at: Spot,
    component: Option<String>,
    message: String,
}

/// Collects the findings of one compilation.
#[derive(Default)]
pub(crate) struct Report {
    files: RefCell<Vec<(String, Rc<str>)>>,
    errors: RefCell<Vec<Finding>>,
    warnings: RefCell<Vec<Finding>>,
    /// Why each invalid component is invalid. Unlike `errors`, it has no limit.
    problems: RefCell<HashMap<String, Vec<String>>>,
    comparisons: Cell<usize>,
}

impl Report {
    /// Returns the start of the file.
    pub fn add_file(&self, name: &str, text: Rc<str>) -> Spot {
        let mut files = self.files.borrow_mut();
        files.push((name.to_owned(), text));
        Spot { file: files.len() - 1, offset: 0 }
    }

    pub fn file_count(&self) -> usize {
        self.files.borrow().len()
    }

    pub fn file(&self, at: Spot) -> (String, Rc<str>) {
        self.files.borrow()[at.file].clone()
    }

    pub fn general(&self) -> Reporter<'_> {
        Reporter { report: self, component: None }
    }

    /// Errors that are reported through the result make the component invalid.
    pub fn about<'a>(&'a self, component: &'a str) -> Reporter<'a> {
        Reporter { report: self, component: Some(component) }
    }

    pub fn problems(&self, component: &str) -> Vec<String> {
        self.problems.borrow().get(component).cloned().unwrap_or_default()
    }

    /// In the order of the files.
    pub fn finish(self) -> Vec<Diagnostic> {
        let files = self.files.into_inner();
        let mut findings = self.errors.into_inner();
        findings.extend(self.warnings.into_inner());
        findings.sort_by_key(|finding| finding.at);
        findings.dedup();
        let (mut reached, mut line, mut column) = (Spot::default(), 1, 1);
        let locate = |Finding { severity, at, component, message }| {
            let (file, text) = &files[at.file];
            if at.file != reached.file {
                (reached.offset, line, column) = (0, 1, 1);
            }
            let offset = text.floor_char_boundary(at.offset);
            for (index, character) in text[reached.offset..offset].char_indices() {
                let ends_line =
                    character == '\n' || character == '\r' && !text[reached.offset + index..].starts_with("\r\n");
                (line, column) = if ends_line { (line + 1, 1) } else { (line, column + 1) };
            }
            reached = Spot { offset, ..at };
            Diagnostic { severity, file: file.clone(), line, column, component, message }
        };
        findings.into_iter().map(locate).collect()
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Reporter<'a> {
    pub report: &'a Report,
    component: Option<&'a str>,
}

impl Reporter<'_> {
    pub fn error(&self, at: Spot, message: impl Into<String>) {
        let message = message.into();
        self.invalidate(message.clone());
        self.add(&self.report.errors, Severity::Error, at, message);
    }

    /// Reports an error that leaves the component able to run.
    pub fn note(&self, at: Spot, message: String) {
        self.add(&self.report.errors, Severity::Error, at, message);
    }

    /// Reports an error where a value was wanted.
    pub fn refuse<T>(&self, at: Spot, message: impl Into<String>) -> Option<T> {
        self.error(at, message);
        None
    }

    pub fn warn(&self, at: Spot, message: impl Into<String>) {
        self.add(&self.report.warnings, Severity::Warning, at, message.into());
    }

    /// Makes the component invalid for a reason that has been reported at another place.
    pub fn invalidate(&self, reason: String) {
        if let Some(component) = self.component {
            self.report.problems.borrow_mut().entry(component.to_owned()).or_default().push(reason);
        }
    }

    fn add(&self, findings: &RefCell<Vec<Finding>>, severity: Severity, at: Spot, message: String) {
        let mut findings = findings.borrow_mut();
        if findings.len() < limits::DIAGNOSTICS {
            findings.push(Finding { severity, at, component: self.component.map(str::to_owned), message });
        }
    }

    /// A large flow with a mistake in every line would otherwise take long to refuse.
    pub fn may_suggest(&self) -> bool {
        self.report.comparisons.get() < limits::COMPARISONS
    }

    /// The end of a message that names the candidate nearest to `name`, if any is near.
    pub fn suggest<'c>(&self, name: &str, candidates: impl IntoIterator<Item = &'c str>) -> Option<String> {
        let is_short = |text: &str| text.len() <= limits::NAME_BYTES;
        let candidates = candidates.into_iter().filter(|candidate| is_short(candidate));
        let candidates = candidates.inspect(|_| self.report.comparisons.update(|count| count + 1));
        let nearest = (self.may_suggest() && is_short(name)).then(|| nearest(name, candidates))??;
        Some(format!("; did you mean `{nearest}`?"))
    }
}

/// Such as "`a`, `b`, `c`".
pub(crate) fn quoted<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const SHOWN: usize = 20;
    let mut names: Vec<_> = names.into_iter().take(SHOWN + 1).map(|name| format!("`{name}`")).collect();
    if let Some(extra) = names.get_mut(SHOWN) {
        *extra = "…".to_owned();
    }
    names.join(", ")
}
