//! Giving files to a flow, and reading those that it wrote.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

/// Makes `path` appear whole, and too old for any reader to wait for it to grow.
pub fn put_settled(path: &Path, content: impl AsRef<[u8]>) {
    let folder = path.parent().expect("a file has a folder");
    fs::create_dir_all(folder).expect("create an input folder");
    let staged = crate::scratch_folder();
    let staged = staged.path().join("file");
    fs::write(&staged, content).expect("write an input file");
    backdate(&staged);
    fs::rename(staged, path).expect("move an input file into place");
}

pub fn backdate(path: &Path) {
    let long_ago = SystemTime::now() - Duration::from_secs(86_400);
    File::open(path).and_then(|file| file.set_modified(long_ago)).expect("set a file's date");
}

/// Every file under `folder`, hidden ones too, sorted. A folder that is not there is empty.
pub fn all_under(folder: &Path) -> Vec<PathBuf> {
    walk(folder, true)
}

/// The files under `folder` that a reader would take: those being written have hidden names.
pub fn visible_under(folder: &Path) -> Vec<PathBuf> {
    walk(folder, false)
}

fn walk(folder: &Path, with_hidden: bool) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
        if !with_hidden && entry.file_name().as_encoded_bytes().starts_with(b".") {
            continue;
        }
        if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            files.extend(walk(&entry.path(), with_hidden));
        } else {
            files.push(entry.path());
        }
    }
    files.sort();
    files
}

pub fn read_text(path: &Path) -> String {
    fs::read_to_string(path).unwrap_or_else(|error| panic!("read {}: {error}", path.display()))
}

/// A path in the folder `shared` beside the project, which holds the benchmarks' inputs.
pub fn shared(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../shared").join(path)
}
