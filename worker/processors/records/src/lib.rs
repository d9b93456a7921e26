//! Records: their readers, writers and schemas, and the processors that work on them.
//!
//! A [`RecordReader`] opens a FlowFile as [`Records`], which hand one [`Record`] at a time to a visitor. A record
//! borrows from the input and from an arena that is reset for the next, so no field is allocated. A [`RecordWriter`]
//! turns records into content, and asks for their [`Schema`] only if its format needs one, since inference costs a pass.
//!
//! Another crate adds a format by implementing [`Reader`] or [`Format`], and building its service as a
//! [`RecordReader`] or a [`RecordWriter`]. A source without content, such as a query, implements [`Records`].

mod convert_record;
mod csv;
mod fragments;
mod json;
mod partition_record;
pub mod path;
mod reader;
pub mod schema;
mod split_record;
mod update_record;
mod value;
mod window;
mod writer;

use flumen_processor::Registry;

pub use reader::{Reader, RecordReader, Records, Shape, Visit};
pub use schema::Schema;
pub use value::{Member, Record, Value};
pub use writer::{Encoder, Format, Layout, Need, RecordSet, RecordSets, RecordWriter, Written};

pub fn register(registry: &mut Registry) {
    registry.processors.push(&convert_record::DESCRIPTOR);
    registry.processors.push(&partition_record::DESCRIPTOR);
    registry.processors.push(&split_record::DESCRIPTOR);
    registry.processors.push(&update_record::DESCRIPTOR);
    registry.services.push(&csv::reader::SERVICE);
    registry.services.push(&csv::writer::SERVICE);
    registry.services.push(&json::reader::SERVICE);
    registry.services.push(&json::writer::SERVICE);
    registry.services.push(&schema::access::REGISTRY);
}
