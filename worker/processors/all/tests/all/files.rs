use std::ffi::OsStr;
use std::fs::{self, File};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, symlink};
use std::path::Path;
use std::time::{Duration, SystemTime};

use flumen_processor::runner::block_on;
use flumen_processor::{Behaviour, Emission, Then, Way};
use tempfile::tempdir;

use crate::*;

/// Writes a file that was finished a minute ago.
fn old_file(path: impl AsRef<Path>, content: impl AsRef<[u8]>) -> File {
    fs::create_dir_all(path.as_ref().parent().unwrap()).unwrap();
    let mut file = File::create(path).unwrap();
    file.write_all(content.as_ref()).unwrap();
    file.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
    file
}

fn names(directory: &Path) -> Vec<String> {
    let mut names: Vec<_> =
        fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().file_name().display().to_string()).collect();
    names.sort();
    names
}

fn getter(directory: &Path, properties: Pairs) -> Runner {
    trial("GetFile", properties, &[]).property("Input Directory", directory.to_str().unwrap()).start().unwrap()
}

/// The first poll of a new feed, which is not let go.
fn poll(runner: &Runner) -> Emission {
    let Behaviour::Source(source) = &runner.processor().behaviour else { panic!("expected a source") };
    block_on(async { source.open(runner.context()).await?.poll(1000, runner.context()).await }).unwrap()
}

#[test]
fn files_are_taken_in_order_and_deleted() {
    let (directory, long, large) = (tempdir().unwrap(), "n".repeat(255), "x".repeat(1 << 20));
    let root = directory.path();
    for (name, content) in [("b", "2"), ("a", ""), (&long, "3"), ("sub/dir/large", &large), (".hidden", "no")] {
        old_file(root.join(name), content);
    }
    old_file(root.join(OsStr::from_bytes(b"caf\xe9")), "odd");
    symlink(".hidden", root.join("link")).unwrap();
    symlink(root, root.join("loop")).unwrap();
    let outcome = getter(root, &[("Batch Size", "2")]).run_blocking().unwrap();
    assert_eq!(outcome.attributes("success", "filename"), ["a", "b", "caf%E9", "link", &long, "large"].map(Some));
    assert!(outcome.texts("success") == ["", "2", "odd", "no", "3", &large]);
    assert_eq!(outcome.get("success")[5].attributes["path"], "sub/dir/");
    assert_eq!(
        (names(root), names(&root.join("sub/dir"))),
        ([".hidden", "loop", "sub"].map(String::from).into(), vec![])
    );
}

#[test]
fn filters_choose_and_kept_files_stay() {
    let directory = tempdir().unwrap();
    for (name, content) in [("in/a.csv", "yes"), ("in/b.txt", "name"), ("in/c.csv", "too long"), ("out/d.csv", "dir")] {
        old_file(directory.path().join(name), content);
    }
    let properties = [
        ("File Filter", r".*\.csv"),
        ("Path Filter", "in"),
        ("Maximum File Size", "4 B"),
        ("Keep Source File", "true"),
    ];
    assert_eq!(getter(directory.path(), &properties).run_blocking().unwrap().texts("success"), ["yes"]);
    assert_eq!(names(&directory.path().join("in")), ["a.csv", "b.txt", "c.csv"]);
    assert!(getter(&directory.path().join("missing"), &[]).run_blocking().unwrap_err().to_string().contains("missing"));
}

#[test]
fn a_growing_file_is_taken_once_and_whole() {
    let directory = tempdir().unwrap();
    let path = directory.path().join("growing");
    let mut runner = getter(directory.path(), &[]);
    let mut open = old_file(&path, "half");
    if cfg!(target_os = "linux") {
        let emission = poll(&runner);
        assert_eq!((emission.outputs.len(), emission.then), (0, Then::Unready), "it is old, but open for writing");
    }
    open.write_all(b" and half").unwrap();
    drop(open);
    assert_eq!(poll(&runner).then, Then::Unready, "it is closed, but has only just been written");
    File::options().append(true).open(&path).unwrap().write_all(b"!").unwrap();
    assert_eq!(runner.run_blocking().unwrap().texts("success"), ["half and half!"]);
    assert!(names(directory.path()).is_empty());
}

#[test]
fn a_crash_neither_loses_nor_repeats_a_file() {
    for was_committed in [false, true] {
        let directory = tempdir().unwrap();
        old_file(directory.path().join("order"), "pizza");
        let crashed = getter(directory.path(), &[]);
        let uuid = poll(&crashed).outputs[0].1.flowfile(0).id().to_string();
        let mut restarted = getter(directory.path(), &[]);
        if was_committed {
            *restarted.context().state() = crashed.context().state().clone();
        }
        let outcome = restarted.run_blocking().unwrap();
        assert_eq!(outcome.attributes("success", "uuid"), if was_committed { vec![] } else { vec![Some(&*uuid)] });
        assert!(names(directory.path()).is_empty() && restarted.context().state().is_empty());
    }
}

#[test]
fn the_claim_of_another_processor_is_left_alone() {
    let directory = tempdir().unwrap();
    old_file(directory.path().join("order"), "pizza");
    poll(&getter(directory.path(), &[]));
    let properties = [
        ("Input Directory", directory.path().to_str().unwrap()),
        ("Ignore Hidden Files", "false"),
        ("File Filter", ".*"),
    ];
    let other = Trial { name: "other".to_owned(), ..trial("GetFile", &properties, &[]) };
    assert!(other.start().unwrap().run_blocking().unwrap().outputs.is_empty());
    assert_eq!(names(directory.path()).len(), 1);
}

fn put(directory: &Path, properties: Pairs, files: Pairs) -> Outcome {
    let mut runner =
        trial("PutFile", properties, &[]).property("Directory", directory.to_str().unwrap()).start().unwrap();
    for (name, content) in files {
        runner.enqueue(*content, &[("filename", name), ("up", "..")]);
    }
    runner.run_blocking().unwrap()
}

#[test]
fn files_are_written_whole_into_new_directories() {
    let (directory, large) = (tempdir().unwrap(), "x".repeat(3 << 20));
    let target = directory.path().join("a/b");
    let mut files: Vec<_> = (0..100).map(|number| (format!("{number:03}"), number.to_string())).collect();
    files.extend(["large1".to_owned(), "large2".to_owned(), "n".repeat(255)].map(|name| (name, large.clone())));
    let pairs: Vec<_> = files.iter().map(|(name, content)| (name.as_str(), content.as_str())).collect();
    let properties = [("Permissions", "rw-r-----"), ("Last Modified Time", "2020-01-01T01:00:00+0100")];
    assert_eq!(put(&target, &properties, &pairs).get("success").len(), 103);
    assert_eq!(names(&target).len(), 103);
    assert!(files.iter().all(|(name, content)| fs::read_to_string(target.join(name)).unwrap() == *content));
    let (file, made) = (target.join("000").metadata().unwrap(), target.metadata().unwrap());
    assert_eq!((file.mode() & 0o777, file.mtime(), made.mode() & 0o777), (0o640, 1_577_836_800, 0o750));
}

#[test]
fn conflicts_are_resolved_as_asked_and_a_replay_succeeds() {
    for (strategy, failures, content) in [("fail", 2, "old"), ("ignore", 0, "old"), ("replace", 0, "new")] {
        let directory = tempdir().unwrap();
        let properties = [("Conflict Resolution Strategy", strategy)];
        let outcomes =
            [(); 2].map(|()| put(directory.path(), &properties, &[("f", "old"), ("f", "old"), ("f", "new")]));
        let failed: Vec<_> = outcomes.iter().flat_map(|outcome| outcome.get("failure")).collect();
        assert_eq!(failed.len(), failures);
        assert!(failed.iter().all(|sample| sample.text() == "new" && matches!(sample.way, Way::Penalized(_))));
        assert_eq!(
            (names(directory.path()), fs::read_to_string(directory.path().join("f")).unwrap()),
            (vec!["f".into()], content.into())
        );
    }
}

#[test]
fn an_existing_name_is_replaced_at_the_maximum_count() {
    let directory = tempdir().unwrap();
    let properties = [("Conflict Resolution Strategy", "replace"), ("Maximum File Count", "2")];
    let outcome = put(directory.path(), &properties, &[("a", "1"), ("b", "2"), ("c", "3"), ("a", "4")]);
    assert_eq!(outcome.texts("failure"), ["3"]);
    assert_eq!((names(directory.path()).len(), fs::read(directory.path().join("a")).unwrap()), (2, b"4".to_vec()));
}

#[test]
fn attributes_cannot_lead_out_of_the_directory() {
    let directory = tempdir().unwrap();
    let (inner, outside) = (directory.path().join("inner"), directory.path().join("outside"));
    let files = ["../outside", outside.to_str().unwrap(), "..", "", "a\0b"].map(|name| (name, "x"));
    assert_eq!(put(&inner, &[], &files).get("failure").len(), 5);
    let rooted = format!("${{missing}}{}", inner.display());
    assert_reason(put(Path::new(&rooted), &[], &[("f", "x")]).only("failure"), "which is empty");
    assert_reason(put(&inner.join("${up}"), &[], &[("outside", "x")]).only("failure"), "`..`");
    assert_reason(
        put(&inner, &[("Create Missing Directories", "false")], &[("f", "x")]).only("failure"),
        "does not exist",
    );
    assert!(names(directory.path()).is_empty());
}

fn lister(directory: &Path, properties: Pairs) -> Runner {
    trial("ListFile", properties, &[]).property("Input Directory", directory.to_str().unwrap()).start().unwrap()
}

fn listed(runner: &mut Runner) -> Vec<String> {
    let outcome = runner.run_blocking().unwrap();
    let path = |file: &flumen_processor::runner::Sample| {
        format!("{}{}", file.attribute("path").unwrap(), file.attribute("filename").unwrap())
    };
    let mut paths: Vec<_> = outcome.get("success").iter().map(path).collect();
    paths.sort();
    paths
}

#[test]
fn a_path_filter_does_not_hide_the_files_at_the_top() {
    let root = tempdir().unwrap();
    for name in ["top", ".hidden", "in/a", "out/b", "out/in/c"] {
        old_file(root.path().join(name), "x");
    }
    let mut runner = lister(root.path(), &[("Path Filter", ".*in"), ("Listing Strategy", "No Tracking")]);
    for _ in 0..2 {
        assert_eq!(listed(&mut runner), ["./top", "in/a", "out/in/c"]);
    }
}

#[test]
fn each_version_of_a_file_is_listed_once_whatever_its_date() {
    let (root, outside) = (tempdir().unwrap(), tempdir().unwrap());
    old_file(root.path().join("a"), "1");
    let mut runner = lister(root.path(), &[]);
    assert_eq!(runner.run_blocking().unwrap().only("success").attribute("file.size"), Some("1"));
    old_file(outside.path().join("old"), "x").set_modified(SystemTime::UNIX_EPOCH).unwrap();
    fs::rename(outside.path().join("old"), root.path().join("old")).unwrap();
    assert_eq!(listed(&mut runner), ["./old"]);
    old_file(root.path().join("a"), "22");
    assert_eq!(listed(&mut runner), ["./a"]);
    // A new feed has only the saved state.
    assert!(poll(&runner).outputs.is_empty());
    fs::remove_file(root.path().join("old")).unwrap();
    assert!(listed(&mut runner).is_empty());
    assert_eq!(runner.context().state().values().map(String::len).sum::<usize>(), 16);
}

#[test]
fn a_file_that_is_being_written_is_not_listed() {
    let root = tempdir().unwrap();
    fs::write(root.path().join("new"), "x").unwrap();
    let emission = poll(&lister(root.path(), &[]));
    assert!(emission.outputs.is_empty() && emission.then == Then::Unready);
}
