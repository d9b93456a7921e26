//! The formats that keep a bin's members apart.

use std::collections::HashMap;
use std::io;

use flumen_model::{Batch, Content, ContentsBuilder, FlowFile};
use flumen_processor::{Context, Error, invoke};
use jiff::Timestamp;
use zip::CompressionMethod;
use zip::write::SimpleFileOptions;

use crate::merge_content::Settings;

/// Members whose content is fetched together.
const ROWS_PER_READ: usize = 2048;

fn each_member(
    bin: &Batch,
    cx: &Context,
    mut visit: impl FnMut(FlowFile<'_>) -> Result<(), Error>,
) -> Result<(), Error> {
    for start in (0..bin.len()).step_by(ROWS_PER_READ) {
        invoke::preload(bin.slice(start..bin.len().min(start + ROWS_PER_READ)), cx).iter().try_for_each(&mut visit)?;
    }
    Ok(())
}

/// Gives entries names that differ, and that stay inside the directory in which the archive is unpacked.
#[derive(Default)]
struct Names {
    /// The last number that was tried after each name.
    taken: HashMap<String, u64>,
}

impl Names {
    fn next(&mut self, member: FlowFile<'_>, keep_path: bool) -> String {
        let steps = |attribute| {
            let text = member.attribute(attribute).unwrap_or_default();
            text.split(['/', '\\', '\0']).filter(|step| !matches!(*step, "" | "." | ".."))
        };
        let mut path: Vec<_> = steps("path").filter(|_| keep_path).chain(steps("filename")).collect();
        if steps("filename").next().is_none() {
            path.extend(member.attribute("uuid"));
        }
        let wanted = path.join("/");
        let extension = path.last().and_then(|name| Some(name.len() - name.rfind('.').filter(|dot| *dot > 0)?));
        let (stem, extension) = wanted.split_at(wanted.len() - extension.unwrap_or(0));
        let mut name = wanted.clone();
        while self.taken.contains_key(&name) {
            let number = self.taken.entry(wanted.clone()).or_default();
            *number += 1;
            name = format!("{stem}-{number}{extension}");
        }
        self.taken.insert(name.clone(), 1);
        name
    }
}

fn born(member: FlowFile<'_>) -> Timestamp {
    Timestamp::from_millisecond(member.header().born_ms).unwrap_or_default()
}

fn tar_header(len: u64, mode: u32, modified: Timestamp) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(tar::EntryType::Regular);
    header.set_size(len);
    header.set_mode(mode);
    header.set_uid(0);
    header.set_gid(0);
    header.set_mtime(modified.as_second().max(0) as u64);
    header
}

pub fn tar(bin: &Batch, settings: &Settings, cx: &Context) -> Result<Content, Error> {
    let (mut archive, mut names) = (tar::Builder::new(cx.writer()), Names::default());
    each_member(bin, cx, |member| {
        let mode = member.attribute("tar.permissions").and_then(|mode| u32::from_str_radix(mode, 8).ok());
        let modified = settings.tar_time.evaluate(member)?.parse().unwrap_or_else(|_| born(member));
        let mut header = tar_header(member.size(), mode.map_or(0o644, |mode| mode & 0o777), modified);
        Ok(archive.append_data(&mut header, names.next(member, settings.keep_path), cx.read(member.content()))?)
    })?;
    Ok(archive.into_inner()?.finish()?)
}

pub fn zip(bin: &Batch, settings: &Settings, cx: &Context) -> Result<Content, Error> {
    // Level 0 also deflates, since readers that stream cannot find the end of a stored entry of unknown size.
    let options = SimpleFileOptions::default().compression_method(CompressionMethod::Deflated);
    let options = options.compression_level(Some(settings.compression.max(1).into()));
    let (mut writer, mut names) = (cx.writer(), Names::default());
    let mut archive = zip::ZipWriter::new_stream(&mut writer);
    each_member(bin, cx, |member| {
        let time = born(member).to_zoned_datetime(jiff::tz::TimeZone::system());
        let [month, day, hour, minute, second] =
            [time.month(), time.day(), time.hour(), time.minute(), time.second()].map(|part| part as u8);
        let modified = zip::DateTime::from_date_and_time(time.year() as u16, month, day, hour, minute, second);
        // Deflating can make content a little larger.
        let options = options.large_file(member.size() >= 1 << 31).last_modified_time(modified.unwrap_or_default());
        archive.start_file(names.next(member, settings.keep_path), options).map_err(io::Error::from)?;
        Ok(cx.read(member.content()).copy_to(&mut archive)?)
    })?;
    archive.finish().map_err(io::Error::from)?;
    Ok(writer.finish()?)
}

/// For each member: the marker, the number of attributes, each name and value, the content's size and the content.
pub fn stream(bin: &Batch, marker: &[u8]) -> Content {
    let write_length = |len: usize, bytes: &mut Vec<u8>| {
        bytes.extend((len.min(0xffff) as u16).to_be_bytes());
        bytes.extend((len >= 0xffff).then_some((len as u32).to_be_bytes()).iter().flatten());
    };
    let mut package = ContentsBuilder::default();
    for member in bin.iter() {
        package.append_with(|bytes| {
            bytes.extend(marker);
            write_length(member.attributes().count(), bytes);
            for text in member.attributes().flat_map(|(name, value)| [name, value]) {
                write_length(text.len(), bytes);
                bytes.extend(text.as_bytes());
            }
            bytes.extend(member.size().to_be_bytes());
        });
        package.append(member.content());
    }
    package.finish_one()
}

/// For each member, a tar archive of its attributes, as Java properties in XML, and its content.
pub fn tar_packages(bin: &Batch, cx: &Context) -> Result<Content, Error> {
    const PROLOG: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<!DOCTYPE properties SYSTEM "http://java.sun.com/dtd/properties.dtd">"#;
    let escape =
        |text: &str| text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;");
    let mut writer = cx.writer();
    each_member(bin, cx, |member| {
        let entry = |(name, value)| format!("\n  <entry key=\"{}\">{}</entry>", escape(name), escape(value));
        let xml = format!("{PROLOG}\n<properties>{}</properties>", member.attributes().map(entry).collect::<String>());
        let header = |len| tar_header(len, 0o644, born(member));
        let mut archive = tar::Builder::new(&mut writer);
        archive.append_data(&mut header(xml.len() as u64), "flowfile.attributes", xml.as_bytes())?;
        archive.append_data(&mut header(member.size()), "flowfile.content", cx.read(member.content()))?;
        Ok(archive.finish()?)
    })?;
    Ok(writer.finish()?)
}
