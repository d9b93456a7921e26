use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use flumen_processors_all::{reference, registry};

#[test]
fn the_reference_pages_are_current() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../docs/processors");
    let wanted: BTreeMap<_, _> = reference::pages(&registry()).into_iter().collect();
    if std::env::var_os("FLUMEN_BLESS").is_some() {
        _ = fs::remove_dir_all(&directory);
        fs::create_dir_all(&directory).unwrap();
        wanted.iter().for_each(|(name, page)| fs::write(directory.join(name), page).unwrap());
    }
    let read =
        |entry: fs::DirEntry| (entry.file_name().into_string().unwrap(), fs::read_to_string(entry.path()).unwrap());
    let found: BTreeMap<_, _> = fs::read_dir(&directory).unwrap().map(Result::unwrap).map(read).collect();
    let stale: std::collections::BTreeSet<_> =
        wanted.keys().chain(found.keys()).filter(|name| wanted.get(*name) != found.get(*name)).collect();
    assert!(stale.is_empty(), "{stale:?} are stale; run `FLUMEN_BLESS=1 cargo test -p flumen-processors-all`");
}

#[test]
fn every_default_is_valid() {
    for descriptor in registry().processors {
        let with_default: Vec<_> =
            (descriptor.properties)().into_iter().filter(|spec| spec.default.is_some()).collect();
        for problem in flumen_processor::runner::Trial::new(descriptor).configure().problems {
            let is_about = |name: &str| problem.message.starts_with(&format!("`{name}`:"));
            assert!(!with_default.iter().any(|spec| is_about(spec.name)), "{}: {}", descriptor.name, problem.message);
        }
    }
}
