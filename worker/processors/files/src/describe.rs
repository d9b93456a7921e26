//! A file's name, dates, owner and permissions as attributes.

use std::collections::HashMap;
use std::ffi::OsStr;
use std::fmt::Write;
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use flumen_model::BatchBuilder;
use jiff::Timestamp;
use jiff::tz::TimeZone;

pub const TIME_FORMAT: &str = "%Y-%m-%dT%H:%M:%S%z";
pub const PERMISSION_LETTERS: &str = "rwxrwxrwx";

/// The name, with each byte that is not UTF-8 as `%` and two hex digits, so that different names stay different.
pub fn name_as_text(name: &OsStr) -> String {
    let mut text = String::with_capacity(name.len());
    for chunk in name.as_bytes().utf8_chunks() {
        text.push_str(chunk.valid());
        chunk.invalid().iter().for_each(|byte| write!(text, "%{byte:02X}").expect("writing to a string succeeds"));
    }
    text
}

pub fn permissions_as_text(mode: u32) -> String {
    let letter = |(index, letter): (usize, char)| if mode & (0o400u32 >> index) != 0 { letter } else { '-' };
    PERMISSION_LETTERS.char_indices().map(letter).collect()
}

/// Describes files, and remembers the names of their owners.
pub struct Describer {
    zone: TimeZone,
    users: HashMap<u32, String>,
    groups: HashMap<u32, String>,
}

impl Describer {
    pub fn new() -> Self {
        Self { zone: TimeZone::system(), users: HashMap::new(), groups: HashMap::new() }
    }

    /// Sets the attributes of the FlowFile that was added last. `home` is `root` or lies below it.
    pub fn describe(&mut self, root: &Path, home: &Path, name: &OsStr, metadata: &Metadata, batch: &mut BatchBuilder) {
        batch.set("filename", &name_as_text(name));
        batch.set("path", &(name_as_text(home.strip_prefix(root).unwrap_or(home).as_os_str()) + "/"));
        batch.set("absolute.path", &(name_as_text(home.as_os_str()) + "/"));
        for (attribute, time) in [
            ("file.creationTime", metadata.created().or_else(|_| metadata.modified())),
            ("file.lastModifiedTime", metadata.modified()),
            ("file.lastAccessTime", metadata.accessed()),
        ] {
            if let Some(time) = time.ok().and_then(|time| Timestamp::try_from(time).ok()) {
                batch.set(attribute, &time.to_zoned_datetime(self.zone.clone()).strftime(TIME_FORMAT).to_string());
            }
        }
        let user = |&id: &u32| uzers::get_user_by_uid(id).map_or(id.to_string(), |user| name_as_text(user.name()));
        let group = |&id: &u32| uzers::get_group_by_gid(id).map_or(id.to_string(), |group| name_as_text(group.name()));
        batch.set("file.owner", self.users.entry(metadata.uid()).or_insert_with_key(user));
        batch.set("file.group", self.groups.entry(metadata.gid()).or_insert_with_key(group));
        batch.set("file.permissions", &permissions_as_text(metadata.mode()));
    }
}
