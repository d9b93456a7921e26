//! Properties whose text may hold expressions and is then read as a number, a pattern or the like.

use std::collections::HashMap;
use std::time::Duration;

use flumen_expression::json::JsonPath;
use flumen_expression::{Bound, JavaRegex, Scope, Template};
use flumen_model::{Batch, FlowFile};

use crate::{Charset, DataSize, Environment, Error, Faults, Kind, PropertyValue, Setting, parse_duration};

/// What a [`Computed`] property can hold.
pub trait FromText: Clone {
    /// An error is a whole sentence without its full stop.
    fn from_text(text: &str) -> Result<Self, String>;
}

macro_rules! from_text {
    ($($type:ty: $expected:expr, $read:expr;)*) => {$(
        impl FromText for $type {
            fn from_text(text: &str) -> Result<Self, String> {
                $read(text.trim()).ok_or_else(|| format!("`{text}` is not {}", $expected))
            }
        }
    )*};
}

from_text! {
    bool: "`true` or `false`", |text: &str| text.to_ascii_lowercase().parse().ok();
    i64: "a whole number", |text: &str| text.parse().ok();
    u64: "a whole number, 0 or more", |text: &str| text.parse().ok();
    Duration: "a duration such as `30 sec`", parse_duration;
    DataSize: "a size such as `10 MB`", DataSize::parse;
    Charset: Charset::EXPECTED, Charset::named;
}

impl FromText for JavaRegex {
    fn from_text(text: &str) -> Result<Self, String> {
        Self::new(text).map_err(|error| error.to_string())
    }
}

impl FromText for JsonPath {
    fn from_text(text: &str) -> Result<Self, String> {
        Self::compile(text).map_err(|error| error.to_string())
    }
}

/// A value that is checked and read once if it is constant, and otherwise for each FlowFile.
#[derive(Clone)]
pub struct Computed<T> {
    template: Template,
    constant: Option<T>,
}

fn read<T: FromText>(template: &Template, text: &str) -> Result<T, String> {
    let hidden = || format!("the value of `{}` is not valid here", template.source());
    T::from_text(text).map_err(|message| if template.is_sensitive() { hidden() } else { message })
}

impl<T: FromText> PropertyValue for Computed<T> {
    fn kind() -> Kind {
        Kind::Template
    }

    fn parse(setting: &Setting, environment: Environment<'_>) -> Result<Self, Faults> {
        Ok(Self::new(Template::parse(setting, environment)?)?)
    }
}

impl<T: FromText> Computed<T> {
    pub fn new(template: Template) -> Result<Self, String> {
        let constant = template.as_constant().map(|text| read(&template, text)).transpose()?;
        Ok(Self { template, constant })
    }

    pub fn as_constant(&self) -> Option<&T> {
        self.constant.as_ref()
    }

    /// Its value for one FlowFile. In a loop over a batch, use [`Self::bind`].
    pub fn evaluate(&self, flowfile: FlowFile<'_>) -> Result<T, Error> {
        match &self.constant {
            Some(value) => Ok(value.clone()),
            None => read(&self.template, &self.template.evaluate(flowfile)?).map_err(Error::Failed),
        }
    }

    /// Its value where there is no FlowFile.
    pub fn evaluate_alone(&self) -> Result<T, Error> {
        self.evaluate(Batch::default().flowfile(0))
    }

    pub fn bind<'a>(&'a self, scope: &'a Scope<'a>) -> BoundComputed<'a, T> {
        BoundComputed { computed: self, text: self.template.bind(scope), known: HashMap::new() }
    }
}

/// Reads each distinct text of a batch once.
pub struct BoundComputed<'a, T> {
    computed: &'a Computed<T>,
    text: Bound<'a>,
    known: HashMap<String, T>,
}

impl<T: FromText> BoundComputed<'_, T> {
    /// A compiled pattern can be large.
    const MOST_KNOWN: usize = 32;

    #[inline]
    pub fn get(&mut self, row: usize) -> Result<&T, Error> {
        if let Some(value) = &self.computed.constant {
            return Ok(value);
        }
        let text = self.text.text(row)?;
        if !self.known.contains_key(text) {
            if self.known.len() == Self::MOST_KNOWN {
                self.known.clear();
            }
            self.known.insert(text.to_owned(), read(&self.computed.template, text).map_err(Error::Failed)?);
        }
        Ok(&self.known[text])
    }
}
