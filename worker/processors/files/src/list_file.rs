//! ListFile.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use flumen_expression::{JavaRegex, Template};
use flumen_model::{BatchBuilder, Id};
use flumen_processor::*;

use crate::claim::RESERVED_PREFIX;
use crate::describe::{Describer, name_as_text};
use crate::feed::BlockingFeed;
use crate::linux;
use crate::selection::{admits, input_directory, trouble};
use crate::settle::Settling;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "ListFile",
    summary: "Makes an empty FlowFile for each file in a directory that is new or has changed.",
    details: "\
ListFile leaves the files alone. It remembers each by its path, size and date (and, on a local disk, its inode), and \
saves that with the commit of its FlowFile. A file that is gone is forgotten, and is listed again if it comes back. It \
remembers up to 250,000 files; with more that pass the filters it lists nothing, and reports that.

A file waits until it is finished, by the same rule as in GetFile. A directory below that cannot be read is skipped, \
with a warning.

Differences from NiFi:

- `timestamps` and `entities` do the same, and both find a file that is moved in with an old date. No cache service is \
needed, and there are no `Entity Tracking` properties.
- Files directly in `Input Directory` are listed whatever `Path Filter` says.
- It runs once in the whole cluster, so every worker must see the directory. Links to directories are not followed.
- It looks every 10 seconds, unless the flow gives it a schedule.
- There is no `Record Writer`, and no tracking of performance.",
    input: Input::Forbidden,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[
        ("filename", "The file's name."),
        ("path", "Its directory below `Input Directory`, ending in `/`; `./` for that directory itself."),
        ("absolute.path", "Its directory in full, ending in `/`."),
        ("file.size", "Its size in bytes."),
        ("file.creationTime", "When it was created, as in `2026-03-01T09:30:00+0100`."),
        ("file.lastModifiedTime", "When it was last written."),
        ("file.lastAccessTime", "When it was last read."),
        ("file.owner", "Its owner's name."),
        ("file.group", "Its group's name."),
        ("file.permissions", "Its permissions, as in `rw-r--r--`."),
    ],
    build: |setup| Some(Processor::source(ListFile(Arc::new(setup.properties()?)))),
};

relationships! {
    SUCCESS = "success": "One FlowFile for each file.";
}

choices! {
    enum Strategy {
        Timestamps = "timestamps" | "Tracking Timestamps",
        Entities = "entities" | "Tracking Entities",
        /// Lists every file each time, and has no limit on their number.
        Everything = "none" | "No Tracking",
    }
}

choices! {
    enum Location {
        Local = "Local",
        /// A network share, whose inodes may change.
        Remote = "Remote",
    }
}

properties! {
    struct Settings {
        /// Where to look.
        "Input Directory" directory: Template,
        /// Whether to remember what was listed.
        "Listing Strategy" strategy: Strategy = "timestamps",
        /// Whether to look in the directories below.
        "Recurse Subdirectories" recurse: bool = "true",
        /// What kind of disk the directory is on.
        "Input Directory Location" location: Location = "Local",
        /// Lists only the files whose whole name matches.
        "File Filter" file_filter: JavaRegex = "[^\\.].*",
        /// Of the directories below, lists only those that match as a whole, written as `a/b`.
        "Path Filter" path_filter: Option<JavaRegex>,
        /// Has no effect: the `file.` attributes are always written.
        "Include File Attributes" _attributes: bool = "true",
        /// Whether to leave the files whose name starts with a dot.
        "Ignore Hidden Files" ignore_hidden: bool = "true",
        /// Leaves files that were written more recently than this.
        "Minimum File Age" min_age: Duration = "0 sec",
        /// Leaves files that were written longer ago than this.
        "Maximum File Age" max_age: Option<Duration>,
        /// Leaves smaller files.
        "Minimum File Size" min_size: DataSize = "0 B",
        /// Leaves larger files.
        "Maximum File Size" max_size: Option<DataSize>,
    }
}

const INTERVAL: Duration = Duration::from_secs(10);
const POLL_FILES: usize = 10_000;
/// The whole state is saved with each commit.
const MOST_REMEMBERED: usize = 250_000;
/// Holds each listed file's fingerprint as 16 hex digits. The number is the version of that format.
const STATE_KEY: &str = "listed.1";

struct ListFile(Arc<Settings>);

#[async_trait]
impl Source for ListFile {
    fn pace(&self) -> Pace {
        Pace::Every(INTERVAL)
    }

    async fn open(&self, _: &Context) -> Result<Box<dyn Feed>, Error> {
        let lister = Lister {
            settings: self.0.clone(),
            root: PathBuf::new(),
            fresh: VecDeque::new(),
            unready: false,
            settling: Settling::default(),
            describer: Describer::new(),
            warned: HashSet::new(),
        };
        Ok(lister.into_feed())
    }
}

struct Lister {
    settings: Arc<Settings>,
    root: PathBuf,
    /// What is left of the last listing, oldest first.
    fresh: VecDeque<Found>,
    unready: bool,
    settling: Settling,
    describer: Describer,
    warned: HashSet<PathBuf>,
}

struct Found {
    path: PathBuf,
    metadata: Metadata,
    fingerprint: String,
}

impl Settings {
    fn admits(&self, metadata: &Metadata) -> bool {
        admits(metadata, (self.min_age, self.max_age), (self.min_size, self.max_size))
    }

    fn found(&self, path: PathBuf, metadata: Metadata) -> Found {
        let inode = if self.location == Location::Local { metadata.ino() } else { 0 };
        let facts = [metadata.len(), metadata.mtime() as u64, metadata.mtime_nsec() as u64, inode];
        let hash = Id::of([facts.map(u64::to_le_bytes).as_flattened(), path.as_os_str().as_bytes()].concat());
        Found { path, metadata, fingerprint: format!("{:016x}", (hash.0 >> 64) as u64 ^ hash.0 as u64) }
    }
}

impl BlockingFeed for Lister {
    fn poll(&mut self, room: usize, cx: &Context) -> Result<Emission, Error> {
        if self.fresh.is_empty() {
            self.list(cx)?;
        }
        let (mut batch, mut listed) = (BatchBuilder::default(), String::new());
        for Found { path, metadata, fingerprint } in self.fresh.drain(..room.clamp(1, POLL_FILES).min(self.fresh.len()))
        {
            let (Some(home), Some(name)) = (path.parent(), path.file_name()) else { continue };
            batch.push_as(Id::random(), flumen_model::Content::default().view());
            self.describer.describe(&self.root, home, name, &metadata, &mut batch);
            if home == self.root {
                batch.set("path", "./");
            }
            batch.set("file.size", &metadata.len().to_string());
            listed += &fingerprint;
        }
        if self.settings.strategy != Strategy::Everything && !listed.is_empty() {
            cx.state().entry(STATE_KEY.to_owned()).or_default().push_str(&listed);
        }
        let then = match self.fresh.is_empty() {
            false => Then::More,
            true if self.unready => Then::Unready,
            true => Then::Rest,
        };
        let outputs = (!batch.is_empty()).then(|| (SUCCESS, batch.finish())).into_iter().collect();
        Ok(Emission { outputs, let_go: None, then })
    }
}

impl Lister {
    fn list(&mut self, cx: &Context) -> Result<(), Error> {
        self.root = input_directory(&self.settings.directory)?;
        let (mut files, unread) = self.walk(cx)?;
        if self.settings.strategy != Strategy::Everything {
            let saved = cx.state().get(STATE_KEY).cloned().unwrap_or_default();
            let saved = || (0..saved.len()).step_by(16).filter_map(|at| saved.get(at..at + 16));
            // What could not be read may still be there, so nothing is forgotten, until memory runs short.
            if !unread || saved().count() + files.len() > 2 * MOST_REMEMBERED {
                let present: HashSet<&str> = files.iter().map(|file| &*file.fingerprint).collect();
                cx.state().insert(STATE_KEY.to_owned(), saved().filter(|known| present.contains(known)).collect());
            }
            let known: HashSet<&str> = saved().collect();
            files.retain(|file| !known.contains(&*file.fingerprint));
        }
        let count = files.len();
        files.retain(|file| {
            // Without the flag, a pipe that has just replaced the file would hold this call for ever.
            let opened = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(&file.path);
            self.settling.is_finished(&file.path, &file.metadata, opened.ok().as_ref().and_then(linux::has_writer))
        });
        self.unready = files.len() < count;
        self.settling.forget_missing();
        files.sort_unstable_by(|a, b| (a.metadata.mtime(), &a.path).cmp(&(b.metadata.mtime(), &b.path)));
        self.fresh = files.into();
        Ok(())
    }

    /// The files that pass the filters, and whether something could not be read.
    fn walk(&mut self, cx: &Context) -> Result<(Vec<Found>, bool), Error> {
        let (mut directories, mut files, mut unread) = (vec![self.root.clone()], Vec::new(), Vec::new());
        while let Some(directory) = directories.pop() {
            match self.read_directory(&directory, &mut directories, &mut files, &mut unread) {
                Ok(()) => {}
                Err(error) if directory == self.root => return Err(trouble("list", &directory, error)),
                Err(error) => unread.push((directory, error)),
            }
            if self.settings.strategy != Strategy::Everything && files.len() > MOST_REMEMBERED {
                let advice = "narrow the filters, set `Maximum File Age` or move files away";
                let root = self.root.display();
                return Err(Error::unavailable(format!("{root} has more than {MOST_REMEMBERED} files; {advice}")));
            }
        }
        unread.retain(|(_, error)| error.kind() != io::ErrorKind::NotFound);
        let has_unread = !unread.is_empty();
        for (path, error) in unread {
            if self.warned.len() < 10_000 && self.warned.insert(path.clone()) {
                tracing::warn!(flow = cx.flow, component = cx.component, "{}", trouble("list", &path, error));
            }
        }
        Ok((files, has_unread))
    }

    fn read_directory(
        &self,
        directory: &Path,
        below: &mut Vec<PathBuf>,
        files: &mut Vec<Found>,
        unread: &mut Vec<(PathBuf, io::Error)>,
    ) -> io::Result<()> {
        let settings = &self.settings;
        let matches = |filter: &JavaRegex, name: &OsStr| filter.matches(&name_as_text(name)).unwrap_or(false);
        let relative = directory.strip_prefix(&self.root).unwrap_or(directory).as_os_str();
        let is_wanted = relative.is_empty() || settings.path_filter.as_ref().is_none_or(|f| matches(f, relative));
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            let name = entry.file_name();
            if name.as_bytes().starts_with(RESERVED_PREFIX.as_bytes()) {
                continue;
            }
            if entry.file_type().is_ok_and(|kind| kind.is_dir()) {
                below.extend(settings.recurse.then(|| entry.path()));
            } else if is_wanted
                && !(settings.ignore_hidden && name.as_bytes().starts_with(b"."))
                && matches(&settings.file_filter, &name)
            {
                match fs::metadata(entry.path()) {
                    Ok(metadata) if settings.admits(&metadata) => files.push(settings.found(entry.path(), metadata)),
                    Ok(_) => {}
                    Err(error) => unread.push((entry.path(), error)),
                }
            }
        }
        Ok(())
    }
}
