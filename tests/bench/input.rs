//! The orders that `route` and `wire` take, and watching for the moment when all have come out.

use std::{
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    process::Command,
    thread,
    time::{Duration, Instant},
};

use flumen_tests::{files, orders, process::Process};

use crate::Options;

const LOOK_EVERY: Duration = Duration::from_millis(10);
const GIVE_UP_AFTER: Duration = Duration::from_secs(300);

pub fn shared_file(path: &str) -> PathBuf {
    let path = files::shared(path);
    assert!(path.exists(), "this benchmark needs the folder `shared` beside the project: {} is absent", path.display());
    path
}

pub struct Input {
    files: Vec<PathBuf>,
    bytes: u64,
}

impl Input {
    /// Generates the orders, unless they are in the cache.
    pub fn in_files(count: usize, options: &Options) -> Self {
        let folder = options.cache.join(format!("orders-{}-in-{count}", options.orders));
        if !folder.exists() {
            let unfinished = folder.with_extension("unfinished");
            let mut command = Command::new("python3");
            command.arg(shared_file("bench/orders.py")).arg(&unfinished);
            command.args(["--count", &options.orders.to_string(), "--files", &count.to_string()]);
            Process::spawn("orders.py", &mut command).finish_within(GIVE_UP_AFTER).expect_code(0);
            fs::rename(unfinished, &folder).expect("keep the orders");
        }
        let files = files::all_under(&folder);
        Self { bytes: files.iter().map(|file| size(file)).sum(), files }
    }

    /// Copies the orders into `folder`, and leaves the disk nothing to write while the clock runs.
    pub fn stage(&self, folder: &Path) -> Vec<PathBuf> {
        let copy = |file: &PathBuf| {
            let copy = folder.join(file.file_name().expect("it has a name"));
            fs::copy(file, &copy).expect("copy the orders");
            files::backdate(&copy);
            copy
        };
        let copies = self.files.iter().map(copy).collect();
        Process::spawn("sync", Command::new("sync").arg("-f").arg(folder)).finish().expect_code(0);
        copies
    }

    /// Returns once `output` holds as many bytes as the input. It only lists folders and asks for sizes, and unless
    /// files can grow it asks for each size once, so it takes next to no CPU from what is being timed.
    pub fn await_whole(&self, output: &Path, files_grow: bool) {
        let started = Instant::now();
        let mut sizes = HashMap::new();
        while sizes.values().sum::<u64>() < self.bytes {
            assert!(started.elapsed() < GIVE_UP_AFTER, "the output is not whole after {GIVE_UP_AFTER:?}");
            thread::sleep(LOOK_EVERY);
            if files_grow {
                sizes.clear();
            }
            for file in files::visible_under(output) {
                sizes.entry(file).or_insert_with_key(|file| size(file));
            }
        }
    }

    pub fn check(&self, output: &Path) {
        let mut input = String::with_capacity(self.bytes as usize);
        self.files.iter().for_each(|file| input += &files::read_text(file));
        orders::assert_routed(&input, output);
    }
}

fn size(file: &Path) -> u64 {
    file.metadata().expect("read a file's size").len()
}
