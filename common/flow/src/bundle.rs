//! Gathers a flow file, and the files that it names, from disk.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::Path;
use std::rc::Rc;

use flumen_storage::Bundle;

use crate::diagnostic::Report;
use crate::{Diagnostic, limits, outline, yaml};

/// Files that do not exist are left out, so that [`compile`](crate::compile) can say which line names them.
pub fn read_bundle(path: &Path) -> io::Result<Bundle> {
    let main = path.file_name().unwrap_or_default().to_string_lossy().into_owned();
    let folder = path.parent().unwrap_or(path);
    let mut files = BTreeMap::from([(main.clone(), Rc::<str>::from(read_text(path, limits::BUNDLE_BYTES)?))]);
    let (mut bytes, mut failure) = (files[&main].len(), None);
    let mut fetch = |name: &str| {
        if !files.contains_key(name) && failure.is_none() {
            match read_text(&folder.join(name), limits::BUNDLE_BYTES) {
                Ok(text) if bytes + text.len() > limits::BUNDLE_BYTES => failure = Some(io::Error::other(too_large())),
                Ok(text) => {
                    bytes += text.len();
                    files.insert(name.to_owned(), text.into());
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => failure = Some(error),
            }
        }
        files.get(name).cloned()
    };
    outline::read(&main, &mut fetch, &Report::default());
    let files = files.into_iter().map(|(name, text)| (name, text.to_string())).collect();
    failure.map_or(Ok(Bundle { main, files, ..Bundle::default() }), Err)
}

pub(crate) fn too_large() -> String {
    format!("the flow and the files that it names are larger than {} MB", limits::BUNDLE_BYTES >> 20)
}

/// Reads a YAML or JSON map from parameters' names to their values.
pub fn read_parameters(path: &Path) -> io::Result<BTreeMap<String, String>> {
    let report = Report::default();
    let reporter = report.general();
    let start = report.add_file(&path.to_string_lossy(), read_text(path, limits::BUNDLE_BYTES)?.into());
    let root = yaml::parse(start, reporter);
    let mut values = BTreeMap::new();
    for entry in reporter.entries(root.as_ref(), "a file of parameters") {
        reporter.setting(&entry.value, &entry.key, entry.at);
        values.extend(reporter.text(&entry.value, "a value").map(|text| (entry.key.to_string(), text.to_owned())));
    }
    let errors: Vec<_> = report.finish().iter().map(Diagnostic::to_string).collect();
    if errors.is_empty() { Ok(values) } else { Err(io::Error::new(io::ErrorKind::InvalidData, errors.join("\n"))) }
}

/// Its errors name the file.
pub(crate) fn read_text(path: &Path, limit: usize) -> io::Result<String> {
    let read = || {
        let mut bytes = Vec::new();
        File::open(path)?.take(limit as u64 + 1).read_to_end(&mut bytes)?;
        if bytes.len() > limit {
            return Err(io::Error::other(format!("it is larger than {} MB", limit >> 20)));
        }
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => Ok(text.into_owned()),
            (text, _, true) => {
                let line = text.lines().position(|line| line.contains('\u{fffd}')).unwrap_or_default() + 1;
                Err(io::Error::other(format!("line {line} is not UTF-8 text; save the file as UTF-8")))
            }
        }
    };
    read().map_err(|error| io::Error::new(error.kind(), format!("cannot read `{}`: {error}", path.display())))
}
