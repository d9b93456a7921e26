//! Files that a processor has taken for itself and not yet deleted.
//!
//! A claim is a hidden directory, named after its owner and a random token, beside the files that are moved into it.
//! They keep their names there, however long those are. The token is in the owner's state exactly when all of the
//! claim's files are committed, which tells the next owner whether to take them in or only to delete them.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use flumen_model::Id;
use flumen_processor::Context;

/// Starts the name of everything that Flumen keeps among users' files.
pub const RESERVED_PREFIX: &str = ".flumen-";

#[derive(Clone)]
pub struct FileClaim {
    /// Where the files were found.
    pub home: PathBuf,
    pub directory: PathBuf,
    pub token: String,
}

fn owner_prefix(cx: &Context) -> String {
    format!("{RESERVED_PREFIX}claim-{:016x}-", Id::of(format!("{}\0{}", cx.flow, cx.component)).salt())
}

impl FileClaim {
    pub fn create(home: &Path, cx: &Context) -> io::Result<Self> {
        let token = Id::random().to_string();
        let directory = home.join(owner_prefix(cx) + &token);
        fs::create_dir(&directory)?;
        Ok(Self { home: home.to_owned(), directory, token })
    }

    /// The claim at this path, if it is this processor's.
    pub fn recognise(directory: &Path, cx: &Context) -> Option<Self> {
        let token = directory.file_name()?.to_str()?.strip_prefix(&owner_prefix(cx))?.to_owned();
        Some(Self { home: directory.parent()?.to_owned(), directory: directory.to_owned(), token })
    }

    pub fn take(&self, name: &OsStr) -> io::Result<()> {
        fs::rename(self.home.join(name), self.directory.join(name))
    }

    /// Fails if another file has the name by now.
    pub fn give_back(&self, name: &OsStr) -> io::Result<()> {
        fs::hard_link(self.directory.join(name), self.home.join(name))?;
        fs::remove_file(self.directory.join(name))
    }

    /// The uuid of a claimed file, which is the same when the claim is adopted.
    pub fn uuid(&self, name: &OsStr) -> Id {
        Id::of([self.token.as_bytes(), name.as_bytes()].concat())
    }

    pub fn is_committed(&self, cx: &Context) -> bool {
        cx.state().contains_key(&self.token)
    }

    /// Takes effect with the commit of the FlowFiles that are being emitted.
    pub fn record(&self, cx: &Context) {
        cx.state().insert(self.token.clone(), "claim".to_owned());
    }

    pub fn delete(&self, cx: &Context) -> io::Result<()> {
        match fs::remove_dir_all(&self.directory) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            // Without the sync, a power cut could bring back files whose token is forgotten.
            result => result.and_then(|()| File::open(&self.home)?.sync_all())?,
        }
        cx.state().remove(&self.token);
        Ok(())
    }
}
