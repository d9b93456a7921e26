//! CompressContent.

use std::io::{self, BufRead, Read};

use flumen_model::{Batch, Content, ContentRef, FlowFile};
use flumen_processor::*;
use lzma_rust2::{XzOptions, XzReader, XzWriter};

use crate::expansion::{Packed, subtype};

pub static DESCRIPTOR: Descriptor = Descriptor {
    name: "CompressContent",
    summary: "Compresses content with gzip, deflate, bzip2 or xz, or decompresses it.",
    details: "\
Content of any size is streamed. Compressed files that were joined are all decompressed. Content that is cut off, fails \
its checksum or has other bytes after its end goes to `failure`, as does xz that needs more than 256 MB of memory.

With `use mime.type attribute`, a FlowFile without that attribute goes to `failure`, and one whose type names no \
compression goes to `success` unchanged.

Differences from NiFi:

- There is no LZMA, Snappy, LZ4, Zstandard or Brotli. A `mime.type` that names one of them goes to `failure`.
- Decompression stops at `Maximum Expanded Size`.
- Deflated content gets the type `application/deflate`, so that it can be decompressed by its type.",
    input: Input::Required,
    properties: Settings::specs,
    dynamic: None,
    relationships: RELATIONSHIPS,
    writes: &[
        ("mime.type", "The format's type after compressing; removed after decompressing."),
        ("filename", "With `Update Filename`, gains or loses `.gz`, `.zlib`, `.bz2` or `.xz`."),
    ],
    build,
};

relationships! {
    SUCCESS = "success": "FlowFiles with their new content.";
    FAILURE = "failure": "FlowFiles that could not be compressed or decompressed.";
}

choices! {
    enum Mode {
        Compress = "compress",
        Decompress = "decompress",
    }
}

choices! {
    enum Format {
        ByType = "use mime.type attribute",
        Gzip = "gzip",
        /// With zlib's header and checksum.
        Deflate = "deflate",
        Bzip2 = "bzip2",
        Xz = "xz-lzma2",
    }
}

properties! {
    struct Settings {
        /// The direction.
        "Mode" mode: Mode = "compress",
        /// The format.
        "Compression Format" format: Format = "use mime.type attribute",
        /// From 0, the fastest, to 9, the smallest.
        "Compression Level" level: u64 = "1",
        /// Whether to add the format's extension to `filename`, or take it off.
        "Update Filename" renames: bool = "false",
        /// The most that one FlowFile may decompress to.
        "Maximum Expanded Size" limit: DataSize = "10 GB",
    }
}

const XZ_MEMORY_KB: u32 = 256 << 10;

fn build(setup: &mut Setup) -> Option<Processor> {
    let settings: Settings = setup.properties()?;
    if settings.level > 9 {
        return setup.invalid("Compression Level", "must be from 0 to 9");
    }
    Some(Processor::transform(settings))
}

#[derive(Clone, Copy)]
enum Codec {
    Gzip,
    Deflate,
    Bzip2,
    Xz,
}

impl Codec {
    fn of(format: Format, flowfile: FlowFile<'_>) -> Result<Option<Self>, Error> {
        let name = if format == Format::ByType { subtype(flowfile)? } else { format.value().into() };
        Ok(Some(match &*name {
            "gzip" => Self::Gzip,
            "deflate" | "zlib" => Self::Deflate,
            "bzip2" => Self::Bzip2,
            "xz" | "xz-lzma2" => Self::Xz,
            "lzma" | "snappy" | "snappy-hadoop" | "snappy-framed" | "lz4" | "lz4-framed" | "zstd" | "brotli" => {
                return Err(Error::failed(format!("`mime.type` names {name}, which is not supported")));
            }
            _ => return Ok(None),
        }))
    }

    /// Its name, media type and extension.
    fn names(self) -> (&'static str, &'static str, &'static str) {
        match self {
            Self::Gzip => ("gzip", "application/gzip", ".gz"),
            Self::Deflate => ("deflate", "application/deflate", ".zlib"),
            Self::Bzip2 => ("bzip2", "application/x-bzip2", ".bz2"),
            Self::Xz => ("xz", "application/x-xz", ".xz"),
        }
    }

    fn compress(self, content: ContentRef<'_>, level: u32, cx: &Context) -> io::Result<Content> {
        macro_rules! through {
            ($encoder:expr) => {{
                let mut encoder = $encoder;
                cx.read(content).copy_to(&mut encoder)?;
                encoder.finish()?.finish()
            }};
        }
        match self {
            Self::Gzip => through!(flate2::write::GzEncoder::new(cx.writer(), flate2::Compression::new(level))),
            Self::Deflate => through!(flate2::write::ZlibEncoder::new(cx.writer(), flate2::Compression::new(level))),
            Self::Bzip2 => through!(bzip2::write::BzEncoder::new(cx.writer(), bzip2::Compression::new(level.max(1)))),
            Self::Xz => through!(XzWriter::new(cx.writer(), XzOptions::with_preset(level))?),
        }
    }

    fn decompress(self, content: ContentRef<'_>, limit: DataSize, cx: &Context) -> Result<Content, Error> {
        let packed = Packed::new(content, self.names().0, limit, cx);
        let (mut reader, mut writer) = (packed.reader(), cx.writer());
        loop {
            let mut decoder: Box<dyn Read> = match self {
                Self::Gzip => Box::new(flate2::bufread::GzDecoder::new(&mut reader)),
                Self::Deflate => Box::new(flate2::bufread::ZlibDecoder::new(&mut reader)),
                Self::Bzip2 => Box::new(bzip2::bufread::BzDecoder::new(&mut reader)),
                Self::Xz => Box::new(XzReader::new_mem_limit(&mut reader, true, XZ_MEMORY_KB)),
            };
            let before = writer.written();
            packed.drain(&mut decoder, &mut writer, |len| packed.check_size(before + len))?;
            drop(decoder);
            // Tools that write in blocks pad the end with zeros.
            while reader.fill_buf().map_err(|error| packed.blame(error))?.first() == Some(&0) {
                reader.consume(1);
            }
            if reader.fill_buf().map_err(|error| packed.blame(error))?.is_empty() {
                return Ok(writer.finish()?);
            }
        }
    }
}

impl Transform for Settings {
    fn transform(&self, input: &Batch, out: &mut Verdicts, cx: &Context) -> Result<(), Error> {
        let mut decompressed = Vec::new();
        out.each(|flowfile, out| {
            let Some(codec) = Codec::of(self.format, flowfile)? else { return Ok(SUCCESS) };
            let (_, media_type, extension) = codec.names();
            let name = flowfile.attribute("filename").filter(|_| self.renames);
            let (content, new_name) = if self.mode == Mode::Compress {
                out.set(flowfile.row, "mime.type", media_type);
                let content = codec.compress(flowfile.content(), self.level as u32, cx)?;
                (content, name.map(|name| format!("{name}{extension}")))
            } else {
                decompressed.push(flowfile.row as u32);
                let stem = name.and_then(|name| name.split_at_checked(name.len().checked_sub(extension.len())?));
                let stem = stem.filter(|(stem, end)| !stem.is_empty() && end.eq_ignore_ascii_case(extension));
                (codec.decompress(flowfile.content(), self.limit, cx)?, stem.map(|(stem, _)| stem.to_owned()))
            };
            out.set_content(flowfile.row, |new| new.append(content.view()));
            if let Some(name) = new_name {
                out.set(flowfile.row, "filename", &name);
            }
            Ok(SUCCESS)
        })?;
        if !decompressed.is_empty() {
            out.remove("mime.type", (decompressed.len() < input.len()).then_some(decompressed));
        }
        Ok(())
    }

    fn reads_content(&self) -> bool {
        true
    }
}
