//! `export`, `history` and `diff`, which read a flow's revisions.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Write;
use std::path::{Component, Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Args;
use flumen_api::{CheckFlowRequest, GetRevisionRequest, ListRevisionsRequest, Revision, Source};
use serde_json::json;
use similar::TextDiff;

use crate::client::Server;
use crate::exit::{Exit, Outcome};
use crate::flow_file::{has_secrets, read_bundle};
use crate::output::{Output, table, time};

/// Gives the revision's number too.
async fn fetch(server: &Server, flow: &str, revision: Option<u64>) -> Result<(u64, Source)> {
    let request = GetRevisionRequest { flow: flow.to_owned(), revision: revision.unwrap_or(0) };
    let revision = server.flows()?.get_revision(request).await?.into_inner().revision.unwrap_or_default();
    Ok((revision.number, revision.source.unwrap_or_default()))
}

#[derive(Args)]
pub struct Export {
    /// The flow
    name: String,
    /// [default: the latest]
    revision: Option<u64>,
    /// Write the flow file, and those that it names, into this new or empty folder
    #[arg(long, short, value_name = "DIR")]
    output: Option<PathBuf>,
    #[command(flatten)]
    server: Server,
}

impl Export {
    pub async fn run(self, output: Output) -> Outcome {
        let (revision, Source { main, files, parameters, .. }) = fetch(&self.server, &self.name, self.revision).await?;
        if let Some(folder) = &self.output {
            let written = write_files(folder, &files)?.join(&main);
            output.print(|| json!({ "path": written }), || format!("Wrote {}.", written.display()))?;
        } else if output.is_json {
            let all = json!({ "name": self.name, "revision": revision, "main": main, "files": files, "parameters": parameters });
            output.print(|| all, String::new)?;
            return Ok(Exit::Done);
        } else {
            std::io::stdout().write_all(files.get(&main).map_or(&[], String::as_bytes))?;
            std::io::stdout().flush()?;
            if files.len() > 1 {
                eprintln!("note: the flow names other files, which --output DIR writes too");
            }
        }
        if !parameters.is_empty() {
            eprintln!(
                "note: it was deployed with values for {:?}, which `flumen history` shows",
                Vec::from_iter(parameters.keys())
            );
        }
        Ok(Exit::Done)
    }
}

/// Gives the flow file's folder, which lies deep enough that no path with `..` leads out of `folder`.
fn write_files(folder: &Path, files: &BTreeMap<String, String>) -> Result<PathBuf> {
    ensure!(
        !folder.read_dir().is_ok_and(|mut entries| entries.next().is_some()),
        "`{}` is not empty",
        folder.display()
    );
    let mut depth = 0;
    for name in files.keys() {
        let steps = || Path::new(name).components();
        ensure!(
            Path::new(name).is_relative(),
            "the flow names `{name}` by an absolute path; --json prints all its files"
        );
        depth = depth.max(steps().filter(|step| *step == Component::ParentDir).count());
    }
    let base = (0..depth).fold(folder.to_owned(), |path, _| path.join("flow"));
    std::fs::create_dir_all(&base).with_context(|| format!("cannot create `{}`", base.display()))?;
    for (name, text) in files {
        let path = base.join(name);
        let write = || std::fs::create_dir_all(path.with_file_name("")).and_then(|()| std::fs::write(&path, text));
        write().with_context(|| format!("cannot write `{}`", path.display()))?;
    }
    Ok(base)
}

#[derive(Args)]
pub struct History {
    /// The flow
    name: String,
    #[command(flatten)]
    server: Server,
}

impl History {
    pub async fn run(self, output: Output) -> Outcome {
        let (mut flows, mut revisions) = (self.server.flows()?, Vec::new());
        let mut request = ListRevisionsRequest { flow: self.name, ..ListRevisionsRequest::default() };
        loop {
            let page = flows.list_revisions(request.clone()).await?.into_inner();
            revisions.extend(page.revisions);
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                break;
            }
        }
        let parameters = |revision: &Revision| revision.source.clone().unwrap_or_default().parameters;
        let entry = |r: &Revision| json!({ "revision": r.number, "time": time(r.time_ms), "current": r.current, "parameters": parameters(r) });
        let row = |revision: &Revision| {
            let given: Vec<_> = parameters(revision).iter().map(|(name, value)| format!("{name}={value}")).collect();
            let current = if revision.current { " (current)" } else { "" };
            [format!("{}{current}", revision.number), time(revision.time_ms), given.join(", ")]
        };
        output.print(
            || revisions.iter().map(entry).collect(),
            || table(["REVISION", "DEPLOYED", "PARAMETERS"], revisions.iter().map(row)),
        )?;
        Ok(Exit::Done)
    }
}

#[derive(Args)]
pub struct Diff {
    /// The flow
    name: String,
    /// The older revision [default: the one before the latest; with --file, the latest]
    from: Option<u64>,
    /// The newer revision [default: the latest]
    to: Option<u64>,
    /// Compare with this flow file
    #[arg(long, value_name = "FLOW", conflicts_with = "to")]
    file: Option<PathBuf>,
    #[command(flatten)]
    server: Server,
}

impl Diff {
    pub async fn run(self, output: Output) -> Outcome {
        let revision = async |number| {
            let (number, source) = fetch(&self.server, &self.name, number).await?;
            anyhow::Ok((number, format!("revision {number}"), source))
        };
        let ((_, old_label, old), (new_label, new)) = match &self.file {
            Some(path) => {
                let (bundle, old) = (read_bundle(path)?, revision(self.from).await?);
                let needs_sealing = has_secrets(&bundle);
                let mut new = Source { main: bundle.main, files: bundle.files, ..old.2.clone() };
                if needs_sealing {
                    let checked = self.server.flows()?.check_flow(CheckFlowRequest { source: Some(new) }).await?;
                    new = checked.into_inner().source.unwrap_or_default();
                }
                (old, ("on disk".to_owned(), new))
            }
            None => {
                let (number, label, new) = revision(self.to).await?;
                let old = match self.from.unwrap_or(number - 1) {
                    0 => (0, "nothing".to_owned(), Source::default()),
                    from => revision(Some(from)).await?,
                };
                (old, (label, new))
            }
        };
        let (old, new) = (texts(old, &new.main), texts(new.clone(), &new.main));
        let mut diff = String::new();
        for name in old.keys().chain(new.keys()).collect::<BTreeSet<_>>() {
            let [before, after] = [&old, &new].map(|texts| texts.get(name).map_or("", String::as_str));
            let changes = TextDiff::configure().timeout(Duration::from_secs(5)).diff_lines(before, after);
            diff += &changes
                .unified_diff()
                .header(&format!("{name} ({old_label})"), &format!("{name} ({new_label})"))
                .to_string();
        }
        let as_text = || if diff.is_empty() { "There is no difference.".to_owned() } else { diff.clone() };
        output.print(|| json!({ "diff": diff }), as_text)?;
        Ok(Exit::Done)
    }
}

/// All that a revision consists of, with its flow file under the name `main`.
fn texts(mut source: Source, main: &str) -> BTreeMap<String, String> {
    let flow_file = source.files.remove(&source.main).unwrap_or_default();
    let parameters = source.parameters.iter().map(|(name, value)| format!("{name}={value}\n")).collect();
    let all = source.files.into_iter().chain([(main.to_owned(), flow_file), ("--param".to_owned(), parameters)]);
    all.map(|(name, text): (_, String)| (name, text.replace("\r\n", "\n"))).collect()
}
