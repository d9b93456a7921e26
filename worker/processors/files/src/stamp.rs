//! The permissions, owner and date that a written file should have.

use std::fs::{File, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, fchown};
use std::time::SystemTime;

use flumen_processor::FromText;

use crate::describe::PERMISSION_LETTERS;

/// Blank text asks for nothing.
fn unless_blank<T>(text: &str, expected: &str, read: impl FnOnce(&str) -> Option<T>) -> Result<Option<T>, String> {
    match text.trim() {
        "" => Ok(None),
        text => read(text).map(Some).ok_or_else(|| format!("`{text}` is not {expected}")),
    }
}

#[derive(Clone)]
pub struct Mode(pub Option<u32>);

impl FromText for Mode {
    fn from_text(text: &str) -> Result<Self, String> {
        let bit = |mode: u32, (given, letter)| {
            (given == letter || given == '-').then(|| mode << 1 | u32::from(given == letter))
        };
        let read = |text: &str| match text.len() {
            9 if text.is_ascii() => text.chars().zip(PERMISSION_LETTERS.chars()).try_fold(0, bit),
            3 | 4 => u32::from_str_radix(text, 8).ok().filter(|mode| *mode <= 0o777),
            _ => None,
        };
        unless_blank(text, "a set of permissions such as `rw-r-----` or `640`", read).map(Self)
    }
}

#[derive(Clone)]
pub struct Modified(pub Option<SystemTime>);

impl FromText for Modified {
    fn from_text(text: &str) -> Result<Self, String> {
        let read = |text: &str| text.parse::<jiff::Timestamp>().ok()?.try_into().ok();
        unless_blank(text, "a time such as `2026-03-01T09:30:00+0100`", read).map(Self)
    }
}

pub fn user_id(name: &str) -> Result<Option<u32>, String> {
    unless_blank(name, "a user here", |name| uzers::get_user_by_name(name).map(|user| user.uid()).or(name.parse().ok()))
}

pub fn group_id(name: &str) -> Result<Option<u32>, String> {
    let find = |name: &str| uzers::get_group_by_name(name).map(|group| group.gid()).or(name.parse().ok());
    unless_blank(name, "a group here", find)
}

#[derive(Clone, Copy)]
pub struct Stamp {
    pub mode: Option<u32>,
    pub owner: Option<u32>,
    pub group: Option<u32>,
    pub modified: Option<SystemTime>,
}

impl Stamp {
    /// A directory can be entered by whoever may read or write its files, and always be filled by its owner.
    pub fn for_directory(self) -> Self {
        let mode = self.mode.map(|mode| mode | (mode & 0o444) >> 2 | (mode & 0o222) >> 1 | 0o700);
        Self { mode, modified: None, ..self }
    }

    pub fn apply(&self, file: &File) -> io::Result<()> {
        if let Some(mode) = self.mode {
            file.set_permissions(Permissions::from_mode(mode))?;
        }
        if let Some(time) = self.modified {
            file.set_modified(time)?;
        }
        if self.owner.or(self.group).is_some() {
            fchown(file, self.owner, self.group)?;
        }
        Ok(())
    }
}
