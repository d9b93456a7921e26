//! Goes through the files of an archive.

use std::collections::HashMap;
use std::io::{self, BufRead, Read, Seek};
use std::ops::Range;

use flumen_processor::{Charset, Error};
use jiff::Timestamp;
use jiff::tz::TimeZone;

use crate::describe::{TIME_FORMAT, permissions_as_text};
use crate::expansion::Packed;

pub struct Member<'r> {
    /// The name in the archive, with its directories.
    pub name: String,
    /// What the archive says. Whoever reads the body holds it to that.
    pub size: u64,
    pub attributes: Vec<(String, String)>,
    pub body: Body<'r>,
}

pub enum Body<'r> {
    /// A part of the archive's own content.
    Stored(Range<u64>),
    Encoded(&'r mut dyn Read),
}

pub type Visit<'v> = &'v mut dyn FnMut(Member<'_>) -> Result<(), Error>;

/// The most that a name, or a packaged FlowFile's attributes, may take.
const HEADER_BYTES: u64 = 16 << 20;

fn stored(packed: &Packed<'_>, start: u64, len: u64) -> Result<Range<u64>, Error> {
    let end = start.checked_add(len).filter(|end| *end <= packed.content.len());
    Ok(start..end.ok_or_else(|| packed.blame("it is cut off"))?)
}

fn decode_name(bytes: &[u8], charset: Charset) -> Result<String, Error> {
    match charset.decode_lossy(bytes) {
        (name, false) => Ok(name.into_owned()),
        (name, true) => {
            Err(Error::failed(format!("the name `{name}` is not {}; set `Filename Character Set`", charset.name())))
        }
    }
}

fn present<const N: usize>(attributes: [(&str, Option<String>); N]) -> Vec<(String, String)> {
    attributes.into_iter().filter_map(|(name, value)| Some((name.to_owned(), value?))).collect()
}

/// The library holds long names and other extensions in memory, so their sizes are checked beforehand.
fn check_tar_extensions(packed: &Packed<'_>) -> Result<(), Error> {
    let mut archive = tar::Archive::new(packed.reader());
    let entries = archive.entries_with_seek().map_err(|error| packed.blame(error))?.raw(true);
    for entry in entries.map_while(Result::ok) {
        if b"LKx".contains(&entry.header().entry_type().as_byte()) && entry.size() > HEADER_BYTES {
            return Err(packed.blame("a header is larger than 16 MB"));
        }
    }
    Ok(())
}

pub fn tar(packed: &Packed<'_>, charset: Charset, visit: Visit<'_>) -> Result<(), Error> {
    check_tar_extensions(packed)?;
    let (mut archive, zone) = (tar::Archive::new(packed.reader()), TimeZone::system());
    // By a hash of the name, for hard links.
    let mut earlier = HashMap::new();
    let mut last_end = 0;
    for entry in archive.entries_with_seek().map_err(|error| packed.blame(error))? {
        let mut entry = entry.map_err(|error| packed.blame(error))?;
        if entry.header().entry_type().is_pax_global_extensions() {
            continue;
        }
        // The library would give such a file's map of holes as its content.
        let mut extensions = entry.pax_extensions().map_err(|error| packed.blame(error))?.into_iter().flatten();
        if extensions.any(|extension| extension.is_ok_and(|found| found.key_bytes().starts_with(b"GNU.sparse."))) {
            return Err(packed.blame("it has a sparse file in pax format; make it with `--format=gnu`"));
        }
        let (header, path) = (entry.header(), entry.path_bytes());
        let kind = header.entry_type();
        let len = if kind.is_gnu_sparse() { header.entry_size().unwrap_or(0) } else { entry.size() };
        last_end = entry.raw_file_position().saturating_add(len);
        let range = match kind {
            _ if path.ends_with(b"/") => continue,
            tar::EntryType::Regular | tar::EntryType::Continuous => {
                Some(stored(packed, entry.raw_file_position(), entry.size())?)
            }
            tar::EntryType::Link => {
                let target = entry.link_name_bytes().and_then(|name| earlier.get(&flumen_model::Id::of(name)).cloned());
                Some(target.ok_or_else(|| packed.blame("a hard link names no plain file before it"))?)
            }
            tar::EntryType::GNUSparse => None,
            _ => continue,
        };
        earlier.extend(range.clone().map(|range| (flumen_model::Id::of(&path), range)));
        let modified = header.mtime().ok().and_then(|time| Timestamp::from_second(time.try_into().ok()?).ok());
        let modified = modified.map(|time| time.to_zoned_datetime(zone.clone()).strftime(TIME_FORMAT).to_string());
        let attributes = present([
            ("file.lastModifiedTime", modified),
            ("file.permissions", header.mode().ok().map(permissions_as_text)),
            ("file.owner", header.username().ok().flatten().map(str::to_owned)),
            ("file.group", header.groupname().ok().flatten().map(str::to_owned)),
        ]);
        let name = decode_name(&path, charset)?;
        let (size, body) = match range {
            Some(range) => (range.end - range.start, Body::Stored(range)),
            None => (entry.size(), Body::Encoded(&mut entry)),
        };
        visit(Member { name, size, attributes, body })?;
    }
    // The library stops at the first block of zeros, and takes the content's end for one.
    let mut rest = archive.into_inner();
    if packed.content.len().saturating_sub(last_end) < 512 {
        return Err(packed.blame("it is cut off"));
    }
    while let bytes @ [_, ..] = rest.fill_buf().map_err(|error| packed.blame(error))? {
        if bytes.iter().any(|byte| *byte != 0) {
            return Err(packed.blame("there is more after its end"));
        }
        let len = bytes.len();
        rest.consume(len);
    }
    Ok(())
}

pub fn zip(packed: &Packed<'_>, charset: Charset, password: Option<&str>, visit: Visit<'_>) -> Result<(), Error> {
    let mut archive = zip::ZipArchive::new(packed.reader()).map_err(|error| packed.blame(error))?;
    if archive.has_duplicate_names() {
        return Err(packed.blame("two files have the same name"));
    }
    let zone = TimeZone::system();
    for index in 0..archive.len() {
        let file = match password {
            Some(password) => archive.by_index_decrypt(index, password.as_bytes()),
            None => archive.by_index(index),
        };
        let mut file = file.map_err(|error| packed.blame(error))?;
        if !file.is_file() {
            continue;
        }
        // Tools write UTF-8 whether or not they say so.
        let name = decode_name(file.name_raw(), Charset::UTF8).or_else(|_| decode_name(file.name_raw(), charset))?;
        let modified = file.last_modified().and_then(|time| {
            let [month, day, hour, minute, second] =
                [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(|part| part as i8);
            let time = jiff::civil::DateTime::new(time.year() as i16, month, day, hour, minute, second, 0).ok()?;
            Some(time.to_zoned_datetime(zone.clone()).ok()?.strftime(TIME_FORMAT).to_string())
        });
        let attributes = present([
            ("file.lastModifiedTime", modified),
            ("file.permissions", file.unix_mode().map(permissions_as_text)),
        ]);
        visit(Member { name, size: file.size(), attributes, body: Body::Encoded(&mut file) })?;
    }
    Ok(())
}

/// FlowFiles as MergeContent packages them.
pub fn stream(packed: &Packed<'_>, marker: &[u8], visit: Visit<'_>) -> Result<(), Error> {
    let mut reader = packed.reader();
    while reader.stream_position()? < packed.content.len() {
        let header = stream_header(&mut reader.by_ref().take(HEADER_BYTES), marker);
        let (attributes, size) = header.map_err(|error| packed.blame(error))?;
        let range = stored(packed, reader.stream_position()?, size)?;
        reader.seek(io::SeekFrom::Start(range.end))?;
        let value = |wanted| attributes.iter().rfind(|(name, _)| name == wanted).map_or("", |(_, value)| value);
        let name = format!("{}/{}", value("path"), value("filename"));
        visit(Member { name, size, attributes, body: Body::Stored(range) })?;
    }
    Ok(())
}

fn stream_header(reader: &mut impl Read, marker: &[u8]) -> io::Result<(Vec<(String, String)>, u64)> {
    fn bytes(reader: &mut impl Read, len: u64) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        if (reader.take(len).read_to_end(&mut bytes)? as u64) < len {
            return Err(io::Error::other("it is cut off, or has more than 16 MB of attributes"));
        }
        Ok(bytes)
    }
    fn number(reader: &mut impl Read, len: u64) -> io::Result<u64> {
        Ok(bytes(reader, len)?.iter().fold(0, |number, &byte| number << 8 | u64::from(byte)))
    }
    fn length(reader: &mut impl Read) -> io::Result<u64> {
        number(reader, 2).and_then(|short| if short == 0xffff { number(reader, 4) } else { Ok(short) })
    }
    fn text(reader: &mut impl Read) -> io::Result<String> {
        let len = length(reader)?;
        String::from_utf8(bytes(reader, len)?).map_err(io::Error::other)
    }
    if bytes(reader, marker.len() as u64)? != marker {
        return Err(io::Error::other("a FlowFile does not start with the format's marker"));
    }
    let attributes = (0..length(reader)?).map(|_| Ok((text(reader)?, text(reader)?))).collect::<io::Result<_>>()?;
    Ok((attributes, number(reader, 8)?))
}
