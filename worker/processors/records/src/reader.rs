//! What record readers implement.

use std::sync::Arc;

use bumpalo::Bump;
use flumen_model::FlowFile;
use flumen_processor::{Context, Error, ServiceApi, ServiceObject};

use crate::Record;
use crate::schema::{self, Schema};

/// Takes each record, with an arena for whatever it derives from it.
pub type Visit<'v> = dyn for<'a> FnMut(Record<'a>, &'a Bump) -> Result<(), Error> + 'v;

/// How alike the records of a set are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Each has all the fields of the schema, in order.
    Regular,
    /// Each has its own fields, in its own order.
    Irregular,
    /// Irregular, and just as a JSON document has them.
    Json,
}

/// Records that can be gone through any number of times.
pub trait Records {
    /// Streams the records. A failure, the visitor's too, says where in the input it happened.
    fn each(&self, visit: &mut Visit<'_>) -> Result<(), Error>;

    fn shape(&self) -> Shape;

    /// May take a pass over the records.
    fn schema(&self) -> Result<Arc<Schema>, Error> {
        schema::infer(self, &Schema::default())
    }

    /// A schema of which only the names count. Regular records may know those without a pass.
    fn names(&self) -> Result<Arc<Schema>, Error> {
        self.schema()
    }
}

pub trait Reader: Send + Sync {
    fn open<'a>(&'a self, input: FlowFile<'a>, cx: &'a Context) -> Result<Box<dyn Records + 'a>, Error>;
}

/// The service that a `Record Reader` property names.
pub struct RecordReader(Box<dyn Reader>);

impl ServiceApi for RecordReader {
    const NAME: &'static str = "record reader";
}

impl RecordReader {
    pub fn service(reader: impl Reader + 'static) -> ServiceObject {
        Arc::new(Self(Box::new(reader)))
    }

    pub fn open<'a>(&'a self, input: FlowFile<'a>, cx: &'a Context) -> Result<Box<dyn Records + 'a>, Error> {
        self.0.open(input, cx)
    }
}

/// Says where a FlowFile's fault is.
#[cold]
pub(crate) fn at(place: std::fmt::Arguments<'_>, error: Error) -> Error {
    match error {
        Error::Failed(reason) => Error::Failed(format!("{place}: {reason}")),
        other => other,
    }
}
