//! PutFile.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{self, BufRead, ErrorKind, Read, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use flumen_expression::Template;
use flumen_model::{Batch, FlowFile};
use flumen_processor::*;
use parking_lot::Mutex;
use tempfile::TempPath;

use crate::claim::RESERVED_PREFIX;
use crate::linux;
use crate::stamp::{self, Mode, Modified, Stamp};

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "PutFile",
    summary: "Writes each FlowFile's content to a file, named by its `filename` attribute.",
    details: "\
The content goes to a hidden file, which is synced and then renamed, so readers never see a part of it. The directory \
is synced before the FlowFile succeeds. A FlowFile without `filename` is named by its uuid. When the disk is full or \
failing, FlowFiles wait in their connection; any other failure is penalized.

Differences from NiFi:

- A FlowFile succeeds if a file with the same name and the same bytes is already there, so a replay is harmless.
- A `filename` that holds `/`, or is `.` or `..`, goes to `failure`. So does a FlowFile whose attributes put `..` into \
`Directory`, or leave the `${…}` before its first `/` empty.
- `replace` swaps the file in one step.
- If the permissions, owner, group or time cannot be set, the FlowFile goes to `failure` and no file appears.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[],
    build,
};

relationships! {
    SUCCESS = "success": "FlowFiles whose file is on the disk, or that were ignored.";
    FAILURE = "failure": "FlowFiles that could not be written.";
}

choices! {
    enum Conflict {
        /// Overwrites the file.
        Replace = "replace",
        /// Keeps the file, and routes the FlowFile to `success`.
        Ignore = "ignore",
        /// Keeps the file, and routes the FlowFile to `failure`.
        Fail = "fail",
    }
}

properties! {
    struct Settings {
        /// Where the files go.
        "Directory" directory: Template,
        /// What to do when a different file has the name.
        "Conflict Resolution Strategy" conflict: Conflict = "fail",
        /// Whether to make the directory, and those above it, if they are missing.
        "Create Missing Directories" create: bool = "true",
        /// Fails a FlowFile when the directory already has this many other entries.
        "Maximum File Count" max_files: Option<usize>,
        /// The file's date, as in `2026-03-01T09:30:00+0100`.
        "Last Modified Time" modified: Option<Computed<Modified>>,
        /// The file's permissions, as in `rw-r-----` or `640`. New directories get the same, and can be entered.
        "Permissions" mode: Option<Computed<Mode>>,
        /// The name or number of the user who owns the file and new directories.
        "Owner" owner: Option<Template>,
        /// The name or number of their group.
        "Group" group: Option<Template>,
    }
}

/// Each holds a file open until it is synced.
const FILES_PER_CALL: usize = 64;
/// A file of this size is written on a thread of its own.
const LARGE_BYTES: u64 = 1 << 20;
const WRITERS_PER_CALL: usize = 4;
/// Syncs that wait at the same time share a journal commit and a flush of the device.
const SYNCS_AT_ONCE: usize = 8;
const WRITEBACK_BYTES: usize = 2 << 20;

fn build(setup: &mut Setup) -> Option<Processor> {
    let settings: Settings = setup.properties()?;
    if settings.directory.as_constant() == Some("") {
        return setup.invalid("Directory", "must not be empty");
    }
    let text = settings.directory.source();
    let first = Template::expression_ranges(text)
        .into_iter()
        .find(|range| range.start == 0 && text[range.end..].starts_with('/'));
    let base = first.and_then(|range| Template::compile(&text[range], setup.environment.parameters).ok());
    Some(Processor::call(PutFile(Arc::new(Writer {
        settings,
        base,
        counting: Mutex::new(()),
        creating: Mutex::new(()),
    }))))
}

struct PutFile(Arc<Writer>);

struct Writer {
    settings: Settings,
    /// The expression before the directory's first `/`. If it were empty, the path would start at the root.
    base: Option<Template>,
    /// Held from counting a directory's files until the new ones are in it.
    counting: Mutex<()>,
    /// Held until a new directory is synced, so that no other call succeeds in it before that.
    creating: Mutex<()>,
}

#[async_trait]
impl Call for PutFile {
    fn sends(&self) -> bool {
        true
    }

    async fn call(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let (writer, batch) = (self.0.clone(), input.clone());
        for (row, result) in cx.blocking(move |cx| writer.put(&batch, cx)).await.into_iter().enumerate() {
            match result {
                Ok(()) => out.route(row, SUCCESS),
                Err(Error::Failed(reason)) => out.reject(row, Way::Penalized(FAILURE), reason),
                Err(error) => out.error(row, &error),
            }
        }
        Ok(())
    }

    fn rows_per_call(&self) -> usize {
        FILES_PER_CALL
    }
}

/// A FlowFile on its way to the disk.
struct Job {
    directory: PathBuf,
    path: PathBuf,
    /// The file to sync: the new one, or the identical one that was there.
    file: Option<File>,
    temporary: Option<TempPath>,
}

/// Blames the FlowFile, unless waiting may help.
fn trouble(path: &Path, error: io::Error) -> Error {
    use ErrorKind::*;
    let reason = format!("cannot write {}: {error}", path.display());
    match error.kind() {
        _ if error.get_ref().is_some_and(|cause| cause.is::<flumen_model::MissingContent>()) => error.into(),
        NotFound | PermissionDenied | AlreadyExists | NotADirectory | IsADirectory | DirectoryNotEmpty
        | ReadOnlyFilesystem | InvalidFilename | InvalidInput | FileTooLarge => Error::Failed(reason),
        _ => Error::Unavailable(reason),
    }
}

/// Does `work` on every item, on this thread and on `threads - 1` more.
fn side_by_side<T: Send>(items: impl Iterator<Item = T> + Send, threads: usize, work: impl Fn(T) + Sync) {
    let items = Mutex::new(items);
    let take_turns = || std::iter::from_fn(|| items.lock().next()).for_each(&work);
    std::thread::scope(|scope| {
        (1..threads).for_each(|_| drop(scope.spawn(take_turns)));
        take_turns();
    });
}

impl Writer {
    fn put(&self, input: &Batch, cx: &Context) -> Vec<Result<(), Error>> {
        // A large content is streamed, even if it is made of small pieces.
        let loaded = (input.bytes() < LARGE_BYTES).then(|| invoke::preload(input.clone(), cx));
        let input = loaded.as_ref().unwrap_or(input);
        let mut jobs: Vec<Result<Job, Error>> = input.iter().map(|_| Err(Error::Stopped)).collect();
        let large = input.iter().filter(|flowfile| flowfile.size() >= LARGE_BYTES).count();
        side_by_side(jobs.iter_mut().enumerate(), large.min(WRITERS_PER_CALL), |(row, job)| {
            *job = self.write(input.flowfile(row), cx);
        });
        side_by_side(jobs.iter_mut(), input.len().min(SYNCS_AT_ONCE), |result| {
            if let Ok(job) = result
                && let Some(Err(error)) = job.file.take().map(|file| file.sync_all())
            {
                *result = Err(trouble(&job.path, error));
            }
        });
        let counting = self.settings.max_files.map(|_| self.counting.lock());
        let mut counts = HashMap::new();
        let publish =
            |(row, job): (usize, Result<Job, Error>)| self.publish(job?, input.flowfile(row), &mut counts, cx);
        let directories: Vec<_> = jobs.into_iter().enumerate().map(publish).collect();
        drop(counting);
        let mut synced: BTreeMap<_, _> = directories.iter().flatten().map(|directory| (directory, Ok(()))).collect();
        let threads = synced.len().min(SYNCS_AT_ONCE);
        side_by_side(synced.iter_mut(), threads, |(directory, result)| {
            *result = File::open(directory).and_then(|file| file.sync_all()).map_err(|error| trouble(directory, error));
        });
        directories.iter().map(|directory| synced[directory.as_ref().map_err(Error::clone)?].clone()).collect()
    }

    fn write(&self, flowfile: FlowFile<'_>, cx: &Context) -> Result<Job, Error> {
        if let Some(base) = &self.base
            && base.evaluate(flowfile)?.is_empty()
        {
            return Err(Error::failed(format!("`Directory` starts with `{}`, which is empty", base.source())));
        }
        let (directory, stamp) = (self.settings.directory(flowfile)?, self.settings.stamp(flowfile)?);
        let name = flowfile.attribute("filename").or_else(|| flowfile.attribute("uuid")).unwrap_or_default();
        if matches!(name, "" | "." | "..") || name.contains(['/', '\0']) {
            return Err(Error::failed(format!(
                "the filename {name:?} is not a plain name; put directories in `Directory`"
            )));
        }
        let mut job = Job { path: directory.join(name), directory, file: None, temporary: None };
        self.provide(&job.directory, stamp)?;
        // The same name in a replay, which so removes what a crash has left.
        let temporary = job.directory.join(format!("{RESERVED_PREFIX}{}.part", cx.visit(flowfile)));
        if self.settings.conflict != Conflict::Replace && job.path.symlink_metadata().is_ok() {
            _ = fs::remove_file(&temporary);
            job.file = self.resolve_conflict(&job.path, flowfile, cx)?;
            return Ok(job);
        }
        let mut write = || {
            let create =
                || File::options().write(true).create_new(true).mode(stamp.mode.unwrap_or(0o666)).open(&temporary);
            let file = create().or_else(|error| fs::remove_file(&temporary).or(Err(error)).and_then(|()| create()))?;
            job.temporary = Some(TempPath::try_from_path(&temporary)?);
            cx.read(flowfile.content()).copy_to(&mut EagerFile { file: &file, unstarted: 0 })?;
            stamp.apply(&file)?;
            linux::start_writeback(&file);
            Ok(file)
        };
        job.file = Some(write().map_err(|error| trouble(&job.path, error))?);
        Ok(job)
    }

    fn provide(&self, directory: &Path, stamp: Stamp) -> Result<(), Error> {
        let _creating = self.creating.lock();
        let missing: Vec<_> = directory.ancestors().take_while(|path| !path.exists()).collect();
        if !missing.is_empty() && !self.settings.create {
            let directory = directory.display();
            return Err(Error::failed(format!(
                "{directory} does not exist, and `Create Missing Directories` is false"
            )));
        }
        let create = |path: &Path| {
            match fs::create_dir(path) {
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                result => result.and_then(|()| stamp.for_directory().apply(&File::open(path)?))?,
            }
            File::open(path.parent().unwrap_or(path))?.sync_all()
        };
        missing.into_iter().rev().try_for_each(|path| create(path).map_err(|error| trouble(path, error)))
    }

    /// Succeeds if the file that has the name may stay, and gives it if it stands for the FlowFile.
    fn resolve_conflict(&self, path: &Path, flowfile: FlowFile<'_>, cx: &Context) -> Result<Option<File>, Error> {
        if self.settings.conflict == Conflict::Ignore {
            return Ok(None);
        }
        match identical(path, flowfile, cx).map_err(|error| trouble(path, error))? {
            None => Err(Error::failed(format!("{} already exists, with other content", path.display()))),
            file => Ok(file),
        }
    }

    /// Gives the file its name, and says which directory must be synced.
    fn publish(
        &self,
        job: Job,
        flowfile: FlowFile<'_>,
        counts: &mut HashMap<PathBuf, usize>,
        cx: &Context,
    ) -> Result<PathBuf, Error> {
        let Job { directory, path, temporary: Some(temporary), .. } = job else { return Ok(job.directory) };
        if let Some(max_files) = self.settings.max_files {
            if !counts.contains_key(&directory) {
                let entries = fs::read_dir(&directory).map_err(|error| trouble(&path, error))?.flatten();
                let is_users =
                    |entry: &fs::DirEntry| !entry.file_name().as_bytes().starts_with(RESERVED_PREFIX.as_bytes());
                counts.insert(directory.clone(), entries.filter(is_users).count());
            }
            let others = counts[&directory].saturating_sub(path.symlink_metadata().is_ok().into());
            if others >= max_files {
                let directory = directory.display();
                return Err(Error::failed(format!(
                    "{directory} has {others} files, and `Maximum File Count` is {max_files}"
                )));
            }
            counts.insert(directory.clone(), others + 1);
        }
        let replaces = self.settings.conflict == Conflict::Replace;
        match if replaces { temporary.persist(&path) } else { temporary.persist_noclobber(&path) } {
            Ok(()) => {}
            Err(failure) if failure.error.kind() == ErrorKind::AlreadyExists && !replaces => {
                let file = self.resolve_conflict(&path, flowfile, cx)?;
                file.map_or(Ok(()), |file| file.sync_all()).map_err(|error| trouble(&path, error))?;
            }
            Err(failure) => return Err(trouble(&path, failure.error)),
        }
        Ok(directory)
    }
}

impl Settings {
    fn directory(&self, flowfile: FlowFile<'_>) -> Result<PathBuf, Error> {
        let text = self.directory.evaluate(flowfile)?;
        let climbs = |text: &str| text.split('/').filter(|step| *step == "..").count();
        // What the flow and its parameters say by themselves.
        let allowed =
            || climbs(&self.directory.evaluate_alone().unwrap_or_else(|_| self.directory.source().to_owned()));
        if climbs(&text) > 0 && climbs(&text) > allowed() {
            return Err(Error::failed("an attribute puts `..` into `Directory`"));
        }
        std::path::absolute(&text).map_err(|_| Error::failed("`Directory` is empty for this FlowFile"))
    }

    fn stamp(&self, flowfile: FlowFile<'_>) -> Result<Stamp, Error> {
        let id = |name: &Option<Template>, find: fn(&str) -> Result<Option<u32>, String>| match name {
            Some(name) => find(&name.evaluate(flowfile)?).map_err(Error::Failed),
            None => Ok(None),
        };
        Ok(Stamp {
            mode: self.mode.as_ref().map(|mode| mode.evaluate(flowfile)).transpose()?.and_then(|mode| mode.0),
            modified: self.modified.as_ref().map(|time| time.evaluate(flowfile)).transpose()?.and_then(|time| time.0),
            owner: id(&self.owner, stamp::user_id)?,
            group: id(&self.group, stamp::group_id)?,
        })
    }
}

/// The file at `path`, if it holds exactly the FlowFile's content.
fn identical(path: &Path, flowfile: FlowFile<'_>, cx: &Context) -> io::Result<Option<File>> {
    let metadata = path.symlink_metadata()?;
    if !metadata.is_file() || metadata.len() != flowfile.size() {
        return Ok(None);
    }
    let (mut file, mut content) =
        (io::BufReader::with_capacity(256 << 10, File::open(path)?), cx.read(flowfile.content()));
    let mut found = Vec::new();
    while let expected @ [_, ..] = content.fill_buf()? {
        let len = expected.len().min(1 << 20);
        found.resize(len, 0);
        file.read_exact(&mut found)?;
        if found != expected[..len] {
            return Ok(None);
        }
        content.consume(len);
    }
    Ok(Some(file.into_inner()))
}

/// Keeps the disk busy while the rest of a large file is still being put together.
struct EagerFile<'a> {
    file: &'a File,
    unstarted: usize,
}

impl Write for EagerFile<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let written = self.file.write(bytes)?;
        self.unstarted += written;
        if self.unstarted >= WRITEBACK_BYTES {
            linux::start_writeback(self.file);
            self.unstarted = 0;
        }
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_or_failing_disk_is_not_the_flowfiles_fault() {
        let blame = |code| trouble(Path::new("f"), io::Error::from_raw_os_error(code));
        assert!(
            [libc::ENOSPC, libc::EDQUOT, libc::EIO]
                .map(blame)
                .iter()
                .all(|error| matches!(error, Error::Unavailable(_)))
        );
        assert!([libc::EACCES, libc::ENAMETOOLONG].map(blame).iter().all(|error| matches!(error, Error::Failed(_))));
    }
}
