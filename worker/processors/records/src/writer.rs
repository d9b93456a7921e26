//! What record writers implement, and the record sets that processors write through them.

use std::cell::Cell;
use std::io::Write;
use std::sync::Arc;

use bumpalo::Bump;
use flumen_model::{Content, ContentWriter, ContentsBuilder, FlowFile};
use flumen_processor::*;

use crate::schema::access::{self, SchemaSource};
use crate::{Record, Records, Schema, Shape};

/// Each open blob holds a file or an upload. Further sets store their content in pieces.
const MAX_OPEN_BLOBS: usize = 32;

/// How much a format must know before the first record.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    Nothing,
    Names,
    Types,
}

pub trait Format: Send + Sync {
    fn mime_type(&self) -> &'static str;

    fn need(&self, shape: Shape) -> Need;

    /// Prepares for one FlowFile's records. With a schema, each will have exactly its fields, in order.
    fn layout(&self, input: FlowFile<'_>, schema: Option<&Schema>, shape: Shape) -> Result<Box<dyn Layout>, Error>;
}

pub trait Layout {
    /// Starts a set. One that `is_single` will have one record, and may leave out what would frame several.
    fn start(&self, is_single: bool, out: &mut Vec<u8>) -> Box<dyn Encoder + '_>;
}

/// Appends to `out`, which may have been emptied between calls.
pub trait Encoder {
    fn write(&mut self, record: Record<'_>, arena: &Bump, out: &mut Vec<u8>) -> Result<(), Error>;

    fn finish(&mut self, _out: &mut Vec<u8>) -> Result<(), Error> {
        Ok(())
    }
}

/// The service that a `Record Writer` property names.
pub struct RecordWriter {
    format: Box<dyn Format>,
    source: Option<SchemaSource>,
    announcement: Announcement,
}

impl ServiceApi for RecordWriter {
    const NAME: &'static str = "record writer";
}

choices! {
    enum Strategy {
        /// The schema of the records that were read.
        Inherit = "inherit-record-schema" | "Inherit Record Schema",
        /// The schema that `Schema Registry` has under `Schema Name`.
        Name = "schema-name" | "Use 'Schema Name' Property",
        /// The schema in `Schema Text`.
        Text = "schema-text-property" | "Use 'Schema Text' Property",
    }
}

choices! {
    enum Announcement {
        /// No attribute.
        None = "no-schema" | "Do Not Write Schema",
        /// The schema's name, if it has one, in `schema.name`.
        Name = "schema-name" | "Set 'schema.name' Attribute",
        /// The schema in Avro's notation, in `avro.schema`.
        Full = "full-schema-attribute" | "Set 'avro.schema' Attribute",
    }
}

properties! {
    struct Settings {
        /// Which attribute tells the next processor the schema.
        "Schema Write Strategy" announcement: Announcement = "no-schema",
        /// Where the schema comes from. With one of its own, the writer converts values and leaves out other fields.
        "Schema Access Strategy" strategy: Strategy = "inherit-record-schema",
    }
}

impl RecordWriter {
    /// The properties that all writers have, then a format's own.
    pub fn specs<P: Properties>() -> Vec<PropertySpec> {
        [Settings::specs(), access::specs(), P::specs()].concat()
    }

    pub fn service(setup: &mut Setup, format: Option<impl Format + 'static>) -> Option<ServiceObject> {
        let Settings { announcement, strategy } = setup.properties()?;
        let source = SchemaSource::read(setup, strategy.value())?;
        Some(Arc::new(Self { format: Box::new(format?), source, announcement }))
    }

    /// Prepares to write any number of sets from `records`.
    pub fn prepare<'a>(
        &self,
        input: FlowFile<'_>,
        records: &dyn Records,
        cx: &'a Context,
    ) -> Result<RecordSets<'a>, Error> {
        let shape = records.shape();
        let need = if self.announcement == Announcement::None { self.format.need(shape) } else { Need::Types };
        let schema = match (&self.source, need) {
            (Some(source), _) => Some(source.get(input)?),
            (None, Need::Nothing) => None,
            (None, Need::Names) if shape == Shape::Regular => Some(records.names()?),
            (None, _) => Some(records.schema()?),
        };
        let mut attributes = vec![("mime.type", self.format.mime_type().to_owned())];
        attributes.extend(schema.as_ref().and_then(|schema| match self.announcement {
            Announcement::None => None,
            Announcement::Name => Some(("schema.name", schema.name.clone()?)),
            Announcement::Full => Some(("avro.schema", schema.to_avro())),
        }));
        let layout =
            self.format.layout(input, schema.as_deref(), if schema.is_some() { Shape::Regular } else { shape })?;
        let target = schema.filter(|_| self.source.is_some() || shape != Shape::Regular);
        Ok(RecordSets { layout, target, attributes, open_blobs: Cell::new(0), cx })
    }
}

pub struct RecordSets<'a> {
    layout: Box<dyn Layout>,
    /// What the records have yet to be fitted to.
    target: Option<Arc<Schema>>,
    /// For every FlowFile that holds one of the sets.
    pub attributes: Vec<(&'static str, String)>,
    open_blobs: Cell<usize>,
    cx: &'a Context,
}

impl RecordSets<'_> {
    /// See [`Layout::start`].
    pub fn start(&self, is_single: bool) -> RecordSet<'_> {
        let mut buffer = Vec::new();
        let encoder = self.layout.start(is_single, &mut buffer);
        RecordSet { sets: self, encoder, buffer, pieces: Vec::new(), blob: None, count: 0 }
    }

    /// Counts the records, and finds any that cannot be read or written, without storing anything.
    pub fn rehearse(&self, records: &dyn Records) -> Result<u64, Error> {
        let mut set = self.start(false);
        records.each(&mut |record, arena| {
            set.buffer.clear();
            set.encode(record, arena)
        })?;
        Ok(set.count)
    }
}

/// Content in the making.
pub struct RecordSet<'a> {
    sets: &'a RecordSets<'a>,
    encoder: Box<dyn Encoder + 'a>,
    buffer: Vec<u8>,
    /// The content is these, then the blob, then the buffer.
    pieces: Vec<Content>,
    blob: Option<ContentWriter>,
    count: u64,
}

impl RecordSet<'_> {
    pub fn count(&self) -> u64 {
        self.count
    }

    #[inline]
    fn encode(&mut self, record: Record<'_>, arena: &Bump) -> Result<(), Error> {
        let record = match &self.sets.target {
            Some(schema) => schema.conform(record, arena)?,
            None => record,
        };
        self.count += 1;
        self.encoder.write(record, arena, &mut self.buffer)
    }

    #[inline]
    pub fn write(&mut self, record: Record<'_>, arena: &Bump) -> Result<(), Error> {
        self.encode(record, arena)?;
        if self.buffer.len() > ContentWriter::INLINE_BYTES { self.spill() } else { Ok(()) }
    }

    fn spill(&mut self) -> Result<(), Error> {
        let RecordSets { open_blobs, cx, .. } = self.sets;
        if self.blob.is_none() && open_blobs.get() < MAX_OPEN_BLOBS {
            open_blobs.update(|count| count + 1);
            self.blob = Some(cx.writer());
        }
        match &mut self.blob {
            Some(blob) => blob.write_all(&self.buffer)?,
            None => self.pieces.push(cx.write(|piece| piece.write_all(&self.buffer))?),
        }
        self.buffer.clear();
        Ok(())
    }

    pub fn finish(mut self) -> Result<Written, Error> {
        self.encoder.finish(&mut self.buffer)?;
        if self.blob.is_some() || self.buffer.len() > ContentWriter::INLINE_BYTES {
            self.spill()?;
        }
        if let Some(blob) = self.blob {
            self.sets.open_blobs.update(|count| count - 1);
            self.pieces.push(blob.finish()?);
        }
        Ok(Written { count: self.count, pieces: self.pieces, rest: self.buffer })
    }
}

/// A finished record set.
pub struct Written {
    pub count: u64,
    pieces: Vec<Content>,
    rest: Vec<u8>,
}

impl Written {
    pub fn append_to(&self, content: &mut ContentsBuilder) {
        self.pieces.iter().for_each(|piece| content.append(piece.view()));
        if !self.rest.is_empty() {
            content.append_bytes(&self.rest);
        }
    }
}
