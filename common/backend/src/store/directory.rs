//! A Store in a directory, local or shared.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::os::unix::fs::{DirBuilderExt, FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use async_trait::async_trait;
use bytes::Bytes;
use flumen_model::{BlobWriter, Blobs, Id, MissingContent};
use parking_lot::Mutex;

use super::{BLOBS, Store, blob_path};

#[derive(Clone)]
pub struct Directory {
    root: Arc<Path>,
    /// The file that this process appends to, by the parent of its folder.
    logs: Arc<Mutex<HashMap<PathBuf, (PathBuf, File)>>>,
}

fn absent_as_none<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

fn parent(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

fn sync_parent(path: &Path) -> io::Result<()> {
    File::open(parent(path))?.sync_all()
}

/// Makes a folder that survives a power cut, and that only this user and group can read.
fn make_folder(folder: &Path) -> io::Result<()> {
    if folder.is_dir() {
        return Ok(());
    }
    make_folder(parent(folder))?;
    DirBuilder::new().recursive(true).mode(0o770).create(folder)?;
    sync_parent(folder)
}

/// A file that is removed when dropped, unless it has been renamed.
struct Draft {
    path: PathBuf,
    file: File,
}

impl Draft {
    fn beside(target: &Path) -> io::Result<Self> {
        let path = target.with_file_name(format!(".draft-{}", Id::random()));
        let file = File::create_new(&path).or_else(|_| {
            make_folder(parent(&path))?;
            File::create_new(&path)
        })?;
        Ok(Self { path, file })
    }

    fn with(target: &Path, body: &[u8]) -> io::Result<Self> {
        let mut draft = Self::beside(target)?;
        draft.file.write_all(body)?;
        Ok(draft)
    }

    fn replace(self, target: &Path) -> io::Result<()> {
        self.file.sync_data()?;
        fs::rename(&self.path, target)?;
        sync_parent(target)
    }

    fn create(self, target: &Path) -> io::Result<bool> {
        self.file.sync_data()?;
        match fs::hard_link(&self.path, target) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
            linked => linked.and_then(|()| sync_parent(target)).map(|()| true),
        }
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        let _ = fs::remove_file(&self.path);
    }
}

impl Directory {
    pub fn open(root: &Path) -> io::Result<Self> {
        make_folder(&root.join(BLOBS))?;
        Ok(Self { root: root.into(), logs: Arc::default() })
    }

    pub fn blob_folder(&self) -> PathBuf {
        self.root.join(BLOBS)
    }

    async fn at<T: Send + 'static>(
        &self,
        path: &str,
        work: impl FnOnce(&Path) -> io::Result<T> + Send + 'static,
    ) -> io::Result<T> {
        let path = self.root.join(path);
        tokio::task::spawn_blocking(move || work(&path).map_err(|error| located(error, &path))).await?
    }
}

fn located(error: io::Error, path: &Path) -> io::Error {
    io::Error::other(format!("the Store failed at {}: {error}", path.display()))
}

#[async_trait]
impl Store for Directory {
    async fn get(&self, path: &str) -> io::Result<Option<Bytes>> {
        self.at(path, |path| absent_as_none(fs::read(path).map(Bytes::from))).await
    }

    async fn get_range(&self, path: &str, range: Range<u64>) -> io::Result<Option<Bytes>> {
        self.at(path, move |path| {
            let Some(file) = absent_as_none(File::open(path))? else { return Ok(None) };
            let mut bytes = vec![0; (range.end - range.start) as usize];
            file.read_exact_at(&mut bytes, range.start).map(|()| Some(bytes.into()))
        })
        .await
    }

    async fn sizes(&self, folder: &str) -> io::Result<Vec<(String, u64)>> {
        let names = self.list(folder).await?;
        self.at(folder, move |folder| {
            let size =
                |name: String| Ok(absent_as_none(fs::metadata(folder.join(&name)))?.map(|file| (name, file.len())));
            names.into_iter().map(size).filter_map(io::Result::transpose).collect()
        })
        .await
    }

    async fn put(&self, path: &str, body: Bytes) -> io::Result<()> {
        self.at(path, move |path| Draft::with(path, &body)?.replace(path)).await
    }

    async fn swap(&self, path: &str, expected: Option<Bytes>, body: Bytes) -> io::Result<bool> {
        self.at(path, move |path| {
            let draft = Draft::with(path, &body)?;
            let Some(expected) = expected else { return draft.create(path) };
            let Some(current) = absent_as_none(File::options().read(true).write(true).open(path))? else {
                return Ok(false);
            };
            // Whoever held this lock first has replaced the file, which reading by path then shows.
            current.lock()?;
            if absent_as_none(fs::read(path))?.is_none_or(|found| found != expected) {
                return Ok(false);
            }
            draft.replace(path).map(|()| true)
        })
        .await
    }

    async fn append(&self, folder: &str, bytes: Bytes) -> io::Result<()> {
        let logs = self.logs.clone();
        self.at(folder, move |folder| {
            let open = logs.lock().remove(parent(folder));
            let mut file = match open {
                Some((known, file)) if known == folder && file.metadata()?.nlink() > 0 => file,
                _ => {
                    make_folder(folder)?;
                    let path = folder.join(Id::random().to_string());
                    let file = File::create_new(&path)?;
                    sync_parent(&path)?;
                    file
                }
            };
            file.write_all(&bytes)?;
            file.sync_data()?;
            logs.lock().insert(parent(folder).to_owned(), (folder.to_owned(), file));
            Ok(())
        })
        .await
    }

    async fn delete(&self, path: &str) -> io::Result<()> {
        self.at(path, |path| absent_as_none(fs::remove_file(path)).map(drop)).await
    }

    async fn delete_folder(&self, folder: &str) -> io::Result<()> {
        self.at(folder, |folder| absent_as_none(fs::remove_dir_all(folder)).map(drop)).await
    }

    async fn list(&self, folder: &str) -> io::Result<Vec<String>> {
        const ABANDONED_AFTER_SECONDS: u64 = 24 * 3600;
        let blobs = self.blob_folder();
        self.at(folder, move |folder| {
            // An unmounted share must not look like an empty Store.
            let Some(entries) = absent_as_none(fs::read_dir(folder))? else {
                return fs::metadata(blobs).map(|_| Vec::new());
            };
            let mut names = Vec::new();
            for entry in entries {
                let entry = entry?;
                let name = entry.file_name().to_string_lossy().into_owned();
                let age = || entry.metadata().ok()?.modified().ok()?.elapsed().ok();
                if !name.starts_with('.') {
                    names.push(name);
                } else if name.starts_with(".draft-")
                    && age().is_some_and(|age| age.as_secs() > ABANDONED_AFTER_SECONDS)
                {
                    absent_as_none(fs::remove_file(entry.path()))?;
                }
            }
            names.sort();
            Ok(names)
        })
        .await
    }
}

impl Blobs for Directory {
    fn read(&self, id: Id, range: Range<u64>) -> io::Result<Bytes> {
        let path = self.root.join(blob_path(id));
        let read = || {
            let mut file = File::open(&path)?;
            file.seek(SeekFrom::Start(range.start))?;
            let mut bytes = Vec::with_capacity((range.end - range.start) as usize);
            file.take(range.end - range.start).read_to_end(&mut bytes)?;
            io::Result::Ok(bytes)
        };
        match read() {
            Ok(bytes) if bytes.len() as u64 == range.end - range.start => Ok(bytes.into()),
            Err(error) if error.kind() != ErrorKind::NotFound || !self.blob_folder().is_dir() => {
                Err(located(error, &path))
            }
            _ => Err(io::Error::other(MissingContent(id))),
        }
    }

    fn create(&self) -> io::Result<Box<dyn BlobWriter>> {
        let id = Id::random();
        let target = self.root.join(blob_path(id));
        Ok(Box::new(BlobDraft { id, draft: Draft::beside(&target).map_err(|error| located(error, &target))?, target }))
    }

    fn adopt(&self, path: &Path) -> io::Result<(Id, u64)> {
        let id = Id::random();
        let target = self.root.join(blob_path(id));
        let mut file = File::open(path)?;
        // Through another link, somebody could still change it.
        let metadata = fs::symlink_metadata(path)?;
        if metadata.is_file() && metadata.nlink() == 1 && fs::hard_link(path, &target).is_ok() {
            file.sync_all()?;
            return sync_parent(&target).map(|()| (id, metadata.len()));
        }
        let mut draft = Draft::beside(&target).map_err(|error| located(error, &target))?;
        let len = io::copy(&mut file, &mut draft.file)?;
        draft.replace(&target).map(|()| (id, len))
    }
}

struct BlobDraft {
    id: Id,
    draft: Draft,
    target: PathBuf,
}

impl Write for BlobDraft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.draft.file.write(bytes).map_err(|error| located(error, &self.target))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl BlobWriter for BlobDraft {
    fn finish(self: Box<Self>) -> io::Result<Id> {
        self.draft.replace(&self.target).map_err(|error| located(error, &self.target)).map(|()| self.id)
    }
}
