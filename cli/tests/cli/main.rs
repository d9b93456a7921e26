//! What the command line does by itself. The whole-product tests cover the engine behind it.

mod testing;

use std::fs;
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};

use serde_json::Value;
use tempfile::{TempDir, tempdir};

const STUCK: &str = "name: t
processors:
  make: { type: GenerateFlowFile, properties: { Custom Text: \"red \\e[31m\" }, schedule: { every: 1 hour } }
funnels: { end: {} }
connections: [{ from: make, via: success, to: end }]
";

fn flumen(folder: &TempDir, words: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_flumen"));
    command.args(words.split(' ')).current_dir(folder).env_clear().env("HOME", folder.path());
    command
}

/// Gives standard output, and then standard error.
#[track_caller]
fn expect(code: i32, command: &mut Command) -> (String, String) {
    let output = command.output().unwrap();
    let texts = (String::from_utf8(output.stdout).unwrap(), String::from_utf8(output.stderr).unwrap());
    assert_eq!(output.status.code(), Some(code), "{command:?}: {texts:?}");
    texts
}

fn with_files(files: &[(&str, &str)]) -> TempDir {
    let folder = tempdir().unwrap();
    for (name, text) in files {
        let path = folder.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    folder
}

struct Running(Child);

impl Drop for Running {
    fn drop(&mut self) {
        self.0.kill().and_then(|()| self.0.wait()).unwrap();
    }
}

#[test]
fn the_example_shows_what_went_where_every_time() {
    let (folder, example) = (tempdir().unwrap(), Path::new(env!("CARGO_MANIFEST_DIR")).join("../examples/orders.yaml"));
    for _ in 0..2 {
        let (report, log) = expect(0, flumen(&folder, "run --until-idle").arg(&example));
        assert!(report.contains("other 3, pizza 3, review 2, tacos 2") && log.is_empty(), "{report}{log}");
        assert_eq!(fs::read_to_string(folder.path().join("out/pizza.jsonl")).unwrap().lines().count(), 3);
    }
    assert!(!folder.path().join(".local").exists(), "with no port, it needs no token");
}

#[test]
fn the_manuals_first_flow_is_valid() {
    let example = include_str!("../../../docs/flow-file.md").split("```").nth(1).unwrap().strip_prefix("yaml").unwrap();
    assert_eq!(expect(0, &mut flumen(&with_files(&[("f.yaml", example)]), "check f.yaml")).0, "The flow is valid.\n");
}

#[test]
fn what_a_run_left_can_be_seen_and_dropped() {
    let folder = with_files(&[("f.yaml", STUCK), ("renamed.yaml", &STUCK.replace("to: end", "to: end, name: kept"))]);
    let on_data = |code, words: &str| expect(code, flumen(&folder, words).env("FLUMEN_DATA_DIR", "data"));
    assert!(on_data(3, "run f.yaml --until-idle").0.contains("flumen queue list 't/make->end' --data-dir data"));
    assert!(on_data(0, "queue show t/make->end").0.ends_with("red \\u{1b}[31m\n"));
    assert_eq!(on_data(0, "queue show t/make->end --content").0, "red \x1b[31m");
    assert!(on_data(1, "run renamed.yaml --until-idle").1.contains("1 in `make->end`"));
    on_data(2, "queue empty t/make->end --where ${");
    on_data(0, "queue empty t/make->end");
    let status: Value = serde_json::from_str(&on_data(0, "status t --json").0).unwrap();
    assert_eq!(status["connections"]["make->end"]["count"], 0);
    assert!(expect(1, &mut flumen(&folder, "status --data-dir .")).1.contains("not the data directory"));
}

#[test]
fn a_client_finds_the_stored_token_and_exports_inside_its_folder() {
    let flow = format!("{STUCK}parameters: {{ p: {{ include: ../shared.txt }} }}");
    let folder = with_files(&[("flows/f.yaml", &flow), ("shared.txt", "text")]);
    let mut run =
        Running(flumen(&folder, "run flows/f.yaml --listen 127.0.0.1:0").stderr(Stdio::piped()).spawn().unwrap());
    let greeting = BufReader::new(run.0.stderr.as_mut().unwrap()).lines().next().unwrap().unwrap();
    let token = fs::read_to_string(folder.path().join(".local/state/flumen/token")).unwrap();
    assert!(token.len() > 32 && !greeting.contains(token.trim()));
    let url = greeting.split([' ', ';']).find(|word| word.starts_with("http")).unwrap();
    expect(0, flumen(&folder, "export t --output copy").env("FLUMEN_SERVER", url));
    assert_eq!(fs::read_to_string(folder.path().join("copy/shared.txt")).unwrap(), "text");
    expect(0, &mut flumen(&folder, "check copy/flow/f.yaml"));
}

#[test]
fn help_and_errors_show_no_secret() {
    let folder = tempdir().unwrap();
    let secrets = [("FLUMEN_TOKEN", "hunter2 x"), ("FLUMEN_AMQP_URL", "amqp://u:hunter2@127.0.0.1")];
    let (help, _) = expect(0, flumen(&folder, "worker --help").envs(secrets));
    let (_, bad_token) = expect(2, flumen(&folder, "status").envs(secrets));
    let (_, bad_url) = expect(2, &mut flumen(&folder, "status --server http://u:hunter2@127.0.0.1"));
    assert!(help.contains("FLUMEN_AMQP_URL") && !format!("{help}{bad_token}{bad_url}").contains("hunter2"));
}
