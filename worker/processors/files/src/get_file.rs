//! GetFile.

use std::collections::{HashSet, VecDeque};
use std::ffi::OsStr;
use std::fs::{self, File, Metadata};
use std::io;
use std::num::NonZeroUsize;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use flumen_expression::{JavaRegex, Template};
use flumen_model::{BatchBuilder, Content, ContentWriter, Id};
use flumen_processor::*;
use futures::future::BoxFuture;
use parking_lot::Mutex;

use crate::claim::{FileClaim, RESERVED_PREFIX};
use crate::describe::{Describer, name_as_text};
use crate::feed::BlockingFeed;
use crate::linux;
use crate::selection::{admits, input_directory, trouble};
use crate::settle::Settling;

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "GetFile",
    summary: "Takes files from a directory, and deletes each once its FlowFile is durable.",
    details: "\
Files are taken in the order of their names. GetFile first moves them into a hidden `.flumen-claim-…` directory beside \
them, so it needs the right to write there, and deletes that after the commit. After a crash the processor of the same \
flow and name finishes what it finds, and takes no file twice. It warns of claims that another has left for an hour, \
and of files that it cannot take.

A file waits while a process has it open for writing, and until it has been unchanged for 1 second. Where open files \
cannot be told (another user's files, a network share, systems other than Linux), it must be unchanged for 5 seconds; \
raise `Minimum File Age` for writers that pause for longer.

Differences from NiFi:

- A file that is still being written is taken once, whole.
- Links to directories are not followed. For a link to a file, the file is read and the link is deleted.
- `Batch Size` has no default, and `Path Filter` sees the input directory itself as the empty path.
- A missing directory is an error at run time, and is tried again.
- In a name that is not UTF-8, each odd byte becomes `%` and two hex digits.",
    input: Input::Forbidden,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[
        ("filename", "The file's name."),
        ("path", "Its directory below `Input Directory`, ending in `/`."),
        ("absolute.path", "Its directory in full, ending in `/`."),
        ("file.creationTime", "When it was created, as in `2026-03-01T09:30:00+0100`."),
        ("file.lastModifiedTime", "When it was last written."),
        ("file.lastAccessTime", "When it was last read."),
        ("file.owner", "Its owner's name."),
        ("file.group", "Its group's name."),
        ("file.permissions", "Its permissions, as in `rw-r--r--`."),
    ],
    build: |setup| Some(Processor::source(GetFile(Arc::new(setup.properties()?)))),
};

relationships! {
    SUCCESS = "success": "One FlowFile for each file.";
}

properties! {
    struct Settings {
        /// Where to look.
        "Input Directory" directory: Template,
        /// Takes only the files whose whole name matches.
        "File Filter" file_filter: JavaRegex = "[^\\.].*",
        /// Takes only the files whose directory, written as `a/b` from `Input Directory`, matches as a whole.
        "Path Filter" path_filter: Option<JavaRegex>,
        /// The most files in one commit. Without it, a commit holds up to 1,000 files or a few megabytes.
        "Batch Size" batch_size: Option<NonZeroUsize>,
        /// Whether to leave the files, which are then taken again at every poll.
        "Keep Source File" keep: bool = "false",
        /// Whether to look in the directories below.
        "Recurse Subdirectories" recurse: bool = "true",
        /// How often to look.
        "Polling Interval" interval: Duration = "30 sec",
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

/// A poll ends when it has this many files, this much content in memory or this much in all.
const POLL_FILES: usize = 1000;
const POLL_INLINE_BYTES: u64 = 1 << 20;
const POLL_BYTES: u64 = 8 << 20;
/// An interval of 0 would list an empty directory without a pause.
const SHORTEST_INTERVAL: Duration = Duration::from_millis(10);
const STRANDED_AFTER: Duration = Duration::from_secs(3600);

struct GetFile(Arc<Settings>);

#[async_trait]
impl Source for GetFile {
    fn pace(&self) -> Pace {
        Pace::Every(self.0.interval.max(SHORTEST_INTERVAL))
    }

    async fn open(&self, _: &Context) -> Result<Box<dyn Feed>, Error> {
        let intake = Intake {
            settings: self.0.clone(),
            root: PathBuf::new(),
            files: VecDeque::new(),
            abandoned: Vec::new(),
            emitted: Arc::default(),
            unready: false,
            settling: Settling::default(),
            describer: Describer::new(),
            warned: HashSet::new(),
        };
        Ok(intake.into_feed())
    }
}

struct Intake {
    settings: Arc<Settings>,
    root: PathBuf,
    /// What is left of the last listing.
    files: VecDeque<PathBuf>,
    abandoned: Vec<FileClaim>,
    /// The tokens of claims that wait for their commit.
    emitted: Arc<Mutex<HashSet<String>>>,
    unready: bool,
    settling: Settling,
    describer: Describer,
    warned: HashSet<PathBuf>,
}

/// Listing.
impl Intake {
    fn warn_once(&mut self, path: &Path, message: impl std::fmt::Display, cx: &Context) {
        if self.warned.len() < 10_000 && self.warned.insert(path.to_owned()) {
            tracing::warn!(flow = cx.flow, component = cx.component, "{message}");
        }
    }

    fn list(&mut self, cx: &Context) -> Result<(), Error> {
        self.root = input_directory(&self.settings.directory)?;
        if !self.settings.keep {
            let access = rustix::fs::access(&self.root, rustix::fs::Access::WRITE_OK);
            access.map_err(|error| trouble("take files from", &self.root, error.into()))?;
        }
        let (mut directories, mut is_complete) = (vec![self.root.clone()], true);
        while let Some(directory) = directories.pop() {
            match self.list_one(&directory, &mut directories, cx) {
                Ok(()) => {}
                Err(error) if directory == self.root => return Err(trouble("list", &directory, error)),
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => {
                    is_complete = false;
                    self.warn_once(&directory, trouble("list", &directory, error), cx);
                }
            }
        }
        let emitted = self.emitted.lock();
        if is_complete {
            let found: HashSet<&String> = self.abandoned.iter().map(|claim| &claim.token).collect();
            cx.state().retain(|token, _| found.contains(token) || emitted.contains(token));
        }
        self.abandoned.retain(|claim| !emitted.contains(&claim.token));
        self.settling.forget_missing();
        self.unready = false;
        Ok(())
    }

    fn list_one(&mut self, directory: &Path, below: &mut Vec<PathBuf>, cx: &Context) -> io::Result<()> {
        let settings = self.settings.clone();
        let matches = |filter: &JavaRegex, name: &OsStr| filter.matches(&name_as_text(name)).unwrap_or(false);
        let relative = directory.strip_prefix(&self.root).unwrap_or(directory).as_os_str();
        let is_wanted =
            !settings.recurse || settings.path_filter.as_ref().is_none_or(|filter| matches(filter, relative));
        let (mut names, first_below) = (Vec::new(), below.len());
        for entry in fs::read_dir(directory)? {
            let entry = entry?;
            let (name, is_directory) = (entry.file_name(), entry.file_type().is_ok_and(|kind| kind.is_dir()));
            if name.as_bytes().starts_with(RESERVED_PREFIX.as_bytes()) {
                if is_directory {
                    self.found_claim(&entry.path(), cx);
                }
            } else if is_directory {
                below.extend(settings.recurse.then(|| entry.path()));
            } else if is_wanted
                && !(settings.ignore_hidden && name.as_bytes().starts_with(b"."))
                && matches(&settings.file_filter, &name)
            {
                names.push(name);
            }
        }
        names.sort_unstable();
        below[first_below..].sort_unstable_by(|a, b| b.cmp(a));
        self.files.extend(names.iter().map(|name| directory.join(name)));
        Ok(())
    }

    fn found_claim(&mut self, path: &Path, cx: &Context) {
        let age = || fs::metadata(path).ok()?.modified().ok()?.elapsed().ok();
        match FileClaim::recognise(path, cx) {
            Some(claim) => self.abandoned.push(claim),
            None if age().is_some_and(|age| age > STRANDED_AFTER) => {
                let advice = "if that processor is gone, move the files out of it to have them taken";
                self.warn_once(path, format!("another GetFile has left {}; {advice}", path.display()), cx);
            }
            None => {}
        }
    }
}

impl BlockingFeed for Intake {
    fn poll(&mut self, room: usize, cx: &Context) -> Result<Emission, Error> {
        if self.is_done() {
            self.list(cx)?;
        }
        let mut batch = BatchBuilder::default();
        let mut emission = Emission::default();
        if let Some(claim) = self.abandoned.pop().or_else(|| self.take_listed(room, &mut batch, cx)) {
            match self.empty_claim(&claim, cx) {
                Ok(files) if files.is_empty() => {}
                Ok(files) => (batch, emission.let_go) = (files, Some(self.emit(claim, cx))),
                Err(error) if self.is_done() => return Err(error),
                // The next listing finds the claim again. Until then, it must not hold up the other files.
                Err(error) => self.warn_once(&claim.directory, error, cx),
            }
        }
        emission.outputs.extend((!batch.is_empty()).then(|| (SUCCESS, batch.finish())));
        emission.then = match self.is_done() {
            false => Then::More,
            true if self.unready => Then::Unready,
            true => Then::Rest,
        };
        Ok(emission)
    }
}

/// Taking files in.
impl Intake {
    fn is_done(&self) -> bool {
        self.files.is_empty() && self.abandoned.is_empty()
    }

    /// The claim's files that are not committed. A claim that has none is deleted.
    fn empty_claim(&mut self, claim: &FileClaim, cx: &Context) -> Result<BatchBuilder, Error> {
        let mut batch = BatchBuilder::default();
        if !claim.is_committed(cx) {
            self.read_claim(claim, &mut batch, cx).map_err(|error| trouble("take in", &claim.directory, error))?;
        }
        if batch.is_empty() {
            claim.delete(cx).map_err(|error| trouble("delete", &claim.directory, error))?;
        }
        Ok(batch)
    }

    /// Notes that the claim's files are on their way, and gives what deletes them after the commit.
    fn emit(&self, claim: FileClaim, cx: &Context) -> BoxFuture<'static, Result<(), Error>> {
        claim.record(cx);
        self.emitted.lock().insert(claim.token.clone());
        let (emitted, cx) = (self.emitted.clone(), cx.clone());
        let delete = move |cx: &Context| {
            let deleted = claim.delete(cx).map_err(|error| trouble("delete", &claim.directory, error));
            emitted.lock().remove(&claim.token);
            deleted
        };
        Box::pin(async move { cx.blocking(delete).await })
    }

    /// Claims the next files of one directory or, if they are to be kept, copies them into `batch`.
    fn take_listed(&mut self, room: usize, batch: &mut BatchBuilder, cx: &Context) -> Option<FileClaim> {
        let limit = self.settings.batch_size.map_or(POLL_FILES, usize::from).min(room.max(1));
        let (mut claim, mut count, mut inline_bytes, mut bytes) = (None::<FileClaim>, 0, 0, 0);
        while count < limit && inline_bytes < POLL_INLINE_BYTES && bytes < POLL_BYTES {
            let same_home = |path: &mut PathBuf| claim.as_ref().is_none_or(|claim| path.parent() == Some(&claim.home));
            let Some(path) = self.files.pop_front_if(same_home) else { break };
            match self.take_one(&path, &mut claim, batch, cx) {
                Ok(None) => {}
                Ok(Some(len)) => {
                    (count, bytes) = (count + 1, bytes + len);
                    inline_bytes += if len <= ContentWriter::INLINE_BYTES as u64 { len } else { 0 };
                }
                Err(error) if error.kind() == io::ErrorKind::NotFound => {}
                Err(error) => self.warn_once(&path, trouble("take", &path, error), cx),
            }
        }
        claim
    }

    /// The file's size, if it was taken.
    fn take_one(
        &mut self,
        path: &Path,
        claim: &mut Option<FileClaim>,
        batch: &mut BatchBuilder,
        cx: &Context,
    ) -> io::Result<Option<u64>> {
        let (Some(home), Some(name)) = (path.parent(), path.file_name()) else { return Ok(None) };
        if !self.settings.admits(&fs::metadata(path)?) {
            return Ok(None);
        }
        // Without the flag, a pipe that has just replaced the file would hold this call for ever.
        let file = File::options().read(true).custom_flags(libc::O_NONBLOCK).open(path)?;
        let (has_writer, metadata) = (linux::has_writer(&file), file.metadata()?);
        if !self.settling.is_finished(path, &metadata, has_writer) {
            self.unready = true;
            return Ok(None);
        }
        if self.settings.keep {
            // Opened again so that the lease does not hold up a writer during the copy.
            drop(file);
            batch.push_as(Id::random(), copy(path, metadata.len(), cx)?.view());
            self.describer.describe(&self.root, home, name, &metadata, batch);
            return Ok(Some(metadata.len()));
        }
        let claim = match claim {
            Some(claim) => claim,
            None => claim.insert(FileClaim::create(home, cx)?),
        };
        claim.take(name)?;
        if has_writer.is_some() && linux::writer_is_waiting(&file) && claim.give_back(name).is_ok() {
            self.unready = true;
            return Ok(None);
        }
        Ok(Some(metadata.len()))
    }

    fn read_claim(&mut self, claim: &FileClaim, batch: &mut BatchBuilder, cx: &Context) -> io::Result<()> {
        let mut names = match fs::read_dir(&claim.directory) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(()),
            entries => entries?.map(|entry| Ok(entry?.file_name())).collect::<io::Result<Vec<_>>>()?,
        };
        names.sort_unstable();
        for name in names {
            let mut path = claim.directory.join(&name);
            let mut metadata = fs::symlink_metadata(&path)?;
            // Through another name, somebody could still change the file.
            let is_shared = metadata.is_symlink() || metadata.nlink() > 1;
            if metadata.is_symlink() {
                let target = fs::read_link(&path)?;
                let claimed = claim.directory.join(&target);
                path = if claimed.is_file() && target.iter().count() == 1 { claimed } else { claim.home.join(target) };
                metadata = match fs::metadata(&path) {
                    // Its target has been taken since, under its own name.
                    Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
                    found => found?,
                };
            }
            let content = if is_shared || metadata.len() <= ContentWriter::INLINE_BYTES as u64 {
                copy(&path, metadata.len(), cx)?
            } else {
                let (id, len) = cx.blobs.adopt(&path)?;
                Content::blob(id, len)
            };
            batch.push_as(claim.uuid(&name), content.view());
            self.describer.describe(&self.root, &claim.home, &name, &metadata, batch);
        }
        Ok(())
    }
}

fn copy(path: &Path, len: u64, cx: &Context) -> io::Result<Content> {
    if len <= ContentWriter::INLINE_BYTES as u64 {
        return Ok(fs::read(path)?.into());
    }
    let mut writer = cx.writer();
    io::copy(&mut io::BufReader::with_capacity(1 << 20, File::open(path)?), &mut writer)?;
    writer.finish()
}

impl Settings {
    fn admits(&self, metadata: &Metadata) -> bool {
        admits(metadata, (self.min_age, self.max_age), (self.min_size, self.max_size))
    }
}
