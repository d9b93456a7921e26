//! UnpackContent.

use std::io::{self, Read, Write};

use flumen_expression::JavaRegex;
use flumen_model::FlowFile;
use flumen_processor::*;

use crate::archive::{self, Body, Member, Visit};
use crate::expansion::{Packed, subtype};

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "UnpackContent",
    summary: "Makes a FlowFile of each file in a tar or zip archive, or in a FlowFile stream.",
    details: "\
Archives of any size are streamed, but a zip's directory is held in memory. The whole archive is checked before the \
first file is sent on, so a zip is decompressed twice. Directories, symbolic links and devices are left out; a hard link \
gives its target's content. For `.tar.gz`, put CompressContent first.

An archive goes to `failure`, and none of its files is sent on, if:

- it is damaged, a zip has a name twice, or a tar has a sparse file in pax format;
- a wanted file has `..` as a part of its name (`\\` separates parts too, and a leading `/` or drive is dropped);
- no file is wanted, or more than `Maximum Entries`, or they hold more than `Maximum Expanded Size`.

With `use mime.type attribute`, a FlowFile without that attribute goes to `failure`, and one whose type names no \
archive goes to `success` unchanged.

Differences from NiFi:

- The limits and the check of names are Flumen's own.
- There is no `flowfile-tar-v1`. Zip entries must be stored or deflated, and `Password` opens ZipCrypto but not AES.
- Of a file's dates only `file.lastModifiedTime` is written, and there is no `file.encryptionMethod`.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[
        ("filename", "The file's name. A FlowFile from a stream gets the attributes that it was packaged with."),
        ("path", "Its directory in the archive, or `/`. From a tar, it ends in `/`."),
        ("mime.type", "`application/octet-stream`."),
        ("file.size", "Its size in bytes."),
        ("file.lastModifiedTime", "When it was last written."),
        ("file.permissions", "Its permissions, if the archive has them."),
        ("file.owner", "Its owner's name, from a tar."),
        ("file.group", "Its group's name, from a tar."),
        ("fragment.identifier", "The same on all files of an archive and on the original."),
        ("fragment.index", "The file's position, from 1."),
        ("fragment.count", "The number of files; also set on the original."),
        ("segment.original.filename", "The archive's `filename`, without `.tar`, `.zip` or `.pkg`."),
    ],
    build: |setup| Some(Processor::expander(setup.properties::<Settings>()?)),
};

relationships! {
    SUCCESS = "success": "One FlowFile for each file.";
    ORIGINAL = "original": "Archives that were unpacked.";
    FAILURE = "failure": "Archives that could not be unpacked.";
}

choices! {
    enum Format {
        ByType = "use mime.type attribute",
        Tar = "tar",
        Zip = "zip",
        StreamV3 = "flowfile-stream-v3",
        StreamV2 = "flowfile-stream-v2",
    }
}

properties! {
    struct Settings {
        /// The kind of archive.
        "Packaging Format" format: Format = "use mime.type attribute",
        /// Takes only the files of a tar or zip in whose name, with its directories, this is found.
        "File Filter" filter: JavaRegex = ".*",
        /// The character set of a tar's names, and of those in a zip that are not UTF-8.
        "Filename Character Set" charset: Charset = "UTF-8",
        /// For an encrypted zip.
        "Password" password: Option<Secret>,
        /// Has no effect: such entries are always read.
        "Allow Stored Entries With Data Descriptor" _stored: bool = "false",
        /// The most that one archive's files may hold together.
        "Maximum Expanded Size" limit: DataSize = "10 GB",
        /// The most files to take from one archive.
        "Maximum Entries" most_entries: u64 = "1000000",
    }
}

impl Format {
    fn of(self, flowfile: FlowFile<'_>) -> Result<Option<Self>, Error> {
        if self != Self::ByType {
            return Ok(Some(self));
        }
        Ok(Some(match &*subtype(flowfile)? {
            "tar" | "gtar" => Self::Tar,
            "zip" | "zip-compressed" => Self::Zip,
            "flowfile-v3" => Self::StreamV3,
            "flowfile-v2" => Self::StreamV2,
            "flowfile-v1" => return Err(Error::failed("`mime.type` names flowfile-tar-v1, which is not supported")),
            _ => return Ok(None),
        }))
    }

    fn is_stream(self) -> bool {
        matches!(self, Self::StreamV2 | Self::StreamV3)
    }
}

/// The parts of a name, which together stay below the directory that they are put in.
fn safe_parts(name: &str) -> Result<Vec<&str>, Error> {
    let relative = match name.as_bytes() {
        [drive, b':', b'/' | b'\\', ..] if drive.is_ascii_alphabetic() => &name[3..],
        _ => name,
    };
    let parts: Vec<_> = relative.split(['/', '\\']).filter(|part| !matches!(*part, "" | ".")).collect();
    if parts.contains(&"..") {
        return Err(Error::failed(format!("the name `{name}` has `..` in it, which could lead out of a directory")));
    }
    Ok(parts)
}

/// Decodes a file, which must have the size that the archive gave for it.
fn decode(packed: &Packed<'_>, reader: &mut dyn Read, size: u64, writer: &mut dyn Write) -> Result<(), Error> {
    let wrong_size = || packed.blame("a file does not have its stated size");
    let len = packed.drain(reader, writer, |len| if len > size { Err(wrong_size()) } else { Ok(()) })?;
    if len == size { Ok(()) } else { Err(wrong_size()) }
}

impl Settings {
    fn each_wanted(&self, format: Format, packed: &Packed<'_>, visit: Visit<'_>) -> Result<(), Error> {
        let mut filtered = |member: Member<'_>| if self.filter.find(&member.name)? { visit(member) } else { Ok(()) };
        match format {
            Format::StreamV3 => archive::stream(packed, b"NiFiFF3", visit),
            Format::StreamV2 => archive::stream(packed, b"", visit),
            Format::Zip => archive::zip(packed, self.charset, self.password.as_ref().map(|p| &*p.0), &mut filtered),
            Format::Tar | Format::ByType => archive::tar(packed, self.charset, &mut filtered),
        }
    }

    /// Finds every reason to fail, and counts the files.
    fn check(&self, format: Format, packed: &Packed<'_>) -> Result<u64, Error> {
        let (mut count, mut bytes) = (0, 0u64);
        self.each_wanted(format, packed, &mut |member| {
            (count, bytes) = (count + 1, bytes.saturating_add(member.size));
            packed.check_size(bytes)?;
            if count > self.most_entries {
                return Err(Error::failed(format!("there are more files than `Maximum Entries`, {}", count - 1)));
            }
            if safe_parts(&member.name)?.is_empty() && !format.is_stream() {
                return Err(packed.blame("a file has no name"));
            }
            match member.body {
                Body::Stored(_) => Ok(()),
                Body::Encoded(reader) => decode(packed, reader, member.size, &mut io::sink()),
            }
        })?;
        if count == 0 {
            return Err(Error::failed("the archive has no files, or none that `File Filter` finds"));
        }
        Ok(count)
    }
}

impl Expander for Settings {
    fn expand(&self, input: FlowFile<'_>, out: &mut Verdicts, cx: &Context) -> Result<Relationship, Error> {
        let Some(format) = self.format.of(input)? else { return Ok(SUCCESS) };
        let packed = Packed::new(input.content(), format.value(), self.limit, cx);
        let count = self.check(format, &packed)?.to_string();
        let identifier = cx.visit(input).derive(1).to_string();
        let name = input.attribute("filename").unwrap_or_default();
        let stem = [".tar", ".zip", ".pkg"].iter().find_map(|end| name.strip_suffix(end)).unwrap_or(name);
        let mut index = 0u64;
        self.each_wanted(format, &packed, &mut |member| {
            let content = match member.body {
                Body::Stored(range) => input.content().slice(range),
                Body::Encoded(reader) => {
                    let mut writer = cx.writer();
                    decode(&packed, reader, member.size, &mut writer)?;
                    writer.finish()?
                }
            };
            let mut child = out.child(input.row, SUCCESS, |new| new.append(content.view()))?;
            index += 1;
            // A packaged FlowFile keeps its own type, and its place among other fragments.
            let has = |wanted: &str| member.attributes.iter().any(|(name, _)| name == wanted);
            if !has("mime.type") {
                child.set("mime.type", "application/octet-stream");
            }
            if !has("fragment.identifier") {
                child.set("fragment.identifier", &identifier).set("fragment.count", &count);
                child.set("fragment.index", &index.to_string()).set("segment.original.filename", stem);
            }
            for (name, value) in member.attributes.iter().filter(|(name, _)| name != "uuid") {
                child.set(name, value);
            }
            if let (false, [directories @ .., name]) = (format.is_stream(), &safe_parts(&member.name)?[..]) {
                let end = if format == Format::Tar || directories.is_empty() { "/" } else { "" };
                child.set("filename", name).set("path", &(directories.join("/") + end));
                child.set("file.size", &member.size.to_string());
            }
            Ok(())
        })?;
        out.set(input.row, "fragment.identifier", &identifier);
        out.set(input.row, "fragment.count", &count);
        Ok(ORIGINAL)
    }
}
