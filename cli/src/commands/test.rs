//! `test`: runs a flow's own tests, and reports on them as text, JSON or JUnit.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, bail};
use clap::Args;
use flumen_flow::testing::{self, Failure, Refusal};
use flumen_processors_all::registry;
use quick_xml::escape::escape;
use serde_json::{Value, json};
use similar::TextDiff;

use crate::exit::{Exit, Outcome, WrongUsage};
use crate::flow_file::{FlowFile, excerpt, tally};
use crate::output::{Output, counted, printable, printable_lines};

const SHOWN_DIFF_LINES: usize = 200;

#[derive(Args)]
pub struct Test {
    #[command(flatten)]
    flow: FlowFile,
    /// The file of tests [default: NAME.test.yaml beside NAME.yaml]
    #[arg(long, value_name = "FILE")]
    tests: Option<PathBuf>,
    /// Run only the tests whose names hold this
    #[arg(long, value_name = "TEXT")]
    only: Option<String>,
    /// Also write a JUnit report
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
}

struct Verdict {
    name: String,
    time: Duration,
    /// Each with its place and its diff. None means that the test passed.
    failures: Vec<String>,
}

impl Test {
    pub async fn run(self, output: Output) -> Outcome {
        let bundle = self.flow.read()?;
        let beside = ["test.yaml", "test.yml", "test.json"].map(|ending| self.flow.path.with_extension(ending));
        let path = self.tests.as_ref().or(beside.iter().find(|path| path.exists())).unwrap_or(&beside[0]);
        let mut tests = match testing::read(path, &bundle, &registry()) {
            Ok(tests) => tests,
            Err(Refusal::Unreadable(error)) => bail!(WrongUsage(error.to_string())),
            Err(Refusal::Flow(diagnostics)) => {
                return Ok(self.flow.vet(&bundle, &diagnostics, false).map(|()| Exit::Invalid)?);
            }
            Err(Refusal::Tests { text, diagnostics }) => {
                let lines: Vec<_> = text.lines().collect();
                for diagnostic in &diagnostics {
                    let line = lines.get(diagnostic.line - 1).unwrap_or(&"");
                    let excerpt = excerpt(line, diagnostic.line, diagnostic.column);
                    eprint!("{}\n{excerpt}", printable(&diagnostic.to_string()));
                }
                bail!(WrongUsage(format!("the tests are invalid: {}", tally(&diagnostics))))
            }
        };
        if let Some(only) = &self.only {
            tests.retain(|test| test.name.to_lowercase().contains(&only.to_lowercase()));
            if tests.is_empty() {
                bail!(WrongUsage(format!("no test in `{}` has `{only}` in its name", path.display())));
            }
        }
        let (file, mut verdicts) = (path.display().to_string(), Vec::new());
        for test in tests {
            let started = Instant::now();
            let failures = test.run().await.iter().map(|failure| explain(&file, failure)).collect();
            verdicts.push(Verdict { name: test.name, time: started.elapsed(), failures });
        }
        let failed = verdicts.iter().filter(|verdict| !verdict.failures.is_empty()).count();
        output.print(|| as_json(&verdicts, failed), || as_text(&verdicts, failed))?;
        if let Some(path) = &self.junit {
            let report = as_junit(&file, &verdicts, failed);
            std::fs::write(path, report).with_context(|| format!("cannot write `{}`", path.display()))?;
        }
        Ok(if failed == 0 { Exit::Done } else { Exit::Failed })
    }
}

fn explain(file: &str, failure: &Failure) -> String {
    let mut text = format!("{file}:{}: {}\n", failure.line, failure.message);
    if failure.expected != failure.actual {
        let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(&failure.expected, &failure.actual);
        let diff = diff.unified_diff().header("expected", "actual").to_string();
        let mut lines = diff.split_inclusive('\n');
        text.extend(lines.by_ref().take(SHOWN_DIFF_LINES));
        text.extend(lines.next().map(|_| format!("… and {} more\n", counted(lines.count() + 1, "line"))));
    }
    text
}

fn as_text(verdicts: &[Verdict], failed: usize) -> String {
    let mut text = String::new();
    for Verdict { name, failures, .. } in verdicts {
        text += &format!("{}  {}\n", if failures.is_empty() { "ok    " } else { "FAILED" }, printable(name));
        text.extend(
            failures.iter().flat_map(|failure| failure.split_terminator('\n')).map(|line| format!("    {line}\n")),
        );
    }
    let time: Duration = verdicts.iter().map(|verdict| verdict.time).sum();
    text + &format!("\n{} passed, {failed} failed, in {} ms", verdicts.len() - failed, time.as_millis())
}

fn as_json(verdicts: &[Verdict], failed: usize) -> Value {
    let tests = verdicts.iter().map(|Verdict { name, time, failures }| {
        json!({ "name": name, "passed": failures.is_empty(), "seconds": time.as_secs_f64(), "failures": failures })
    });
    json!({ "passed": verdicts.len() - failed, "failed": failed, "tests": Value::from_iter(tests) })
}

fn as_junit(file: &str, verdicts: &[Verdict], failed: usize) -> String {
    // XML cannot hold most control characters, nor these two, even when they are escaped.
    let xml = |text: &str| escape(printable_lines(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")).into_owned();
    let (file, count) = (xml(file), verdicts.len());
    let mut report = "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n".to_owned();
    report += &format!("  <testsuite name=\"{file}\" tests=\"{count}\" failures=\"{failed}\" errors=\"0\">\n");
    for Verdict { name, time, failures } in verdicts {
        let (name, seconds) = (xml(name), time.as_secs_f64());
        report += &format!("    <testcase classname=\"{file}\" name=\"{name}\" time=\"{seconds:.3}\">");
        if let Some(first) = failures.first().and_then(|failure| failure.lines().next()) {
            report += &format!("<failure message=\"{}\">{}</failure>", xml(first), xml(&failures.concat()));
        }
        report += "</testcase>\n";
    }
    report + "  </testsuite>\n</testsuites>\n"
}
