//! The catalogue: what each type of processor and service is called, takes and does.

use std::any::Any;
use std::sync::Arc;

use serde::Serialize;

use crate::{Processor, PropertySpec, Setup};

/// A type of processor. Validation, the reference page, the JSON Schema and the canvas's form all come from it.
pub struct Descriptor {
    pub name: &'static str,
    /// One sentence.
    pub summary: &'static str,
    /// Markdown: rules, limits and differences from NiFi.
    pub details: &'static str,
    pub input: Input,
    pub properties: fn() -> Vec<PropertySpec>,
    /// What a dynamic property means, if the type takes any.
    pub dynamic: Option<&'static str>,
    pub relationships: &'static [RelationshipSpec],
    /// The attributes that it writes, each with its meaning.
    pub writes: &'static [(&'static str, &'static str)],
    /// Does no I/O, since coordinators call it to validate. Returns `None` only after reporting a problem.
    pub build: fn(&mut Setup) -> Option<Processor>,
}

/// Whether a processor takes incoming connections.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Input {
    Required,
    /// For calls. Without a connection, each firing of the schedule calls it with an empty FlowFile.
    Allowed,
    Forbidden,
}

#[derive(Clone, Copy, Debug, Serialize)]
pub struct RelationshipSpec {
    pub name: &'static str,
    pub help: &'static str,
}

/// One of a configured processor's relationships: first the descriptor's, in order, then the dynamic ones.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Relationship(pub u16);

impl Relationship {
    #[inline]
    pub fn index(self) -> usize {
        self.0.into()
    }
}

/// Declares a constant for each relationship, and `RELATIONSHIPS` for the descriptor.
///
/// ```
/// flumen_processor::relationships! {
///     SUCCESS = "success": "FlowFiles that were written.";
///     FAILURE = "failure": "FlowFiles that could not be written.";
/// }
/// assert_eq!(RELATIONSHIPS[FAILURE.index()].name, "failure");
/// ```
#[macro_export]
macro_rules! relationships {
    ($($constant:ident = $name:literal: $help:literal;)*) => {
        const RELATIONSHIPS: &[$crate::RelationshipSpec] = &[$($crate::RelationshipSpec { name: $name, help: $help }),*];
        $crate::relationships!(@number 0; $($constant)*);
    };
    (@number $index:expr; $constant:ident $($rest:ident)*) => {
        // The engine finds `failure` by its name.
        #[allow(dead_code)]
        const $constant: $crate::Relationship = $crate::Relationship($index);
        $crate::relationships!(@number $index + 1; $($rest)*);
    };
    (@number $index:expr;) => {};
}

/// A configured controller service, which processors receive as a [`Service`](crate::Service) of its real type.
pub type ServiceObject = Arc<dyn Any + Send + Sync>;

/// A type of controller service.
pub struct ServiceDescriptor {
    pub name: &'static str,
    pub summary: &'static str,
    pub details: &'static str,
    pub properties: fn() -> Vec<PropertySpec>,
    pub dynamic: Option<&'static str>,
    /// Does no I/O: connect on first use. Returns `None` only after reporting a problem.
    pub build: fn(&mut Setup) -> Option<ServiceObject>,
}

/// Every type that a flow can use.
#[derive(Clone, Default)]
pub struct Registry {
    pub processors: Vec<&'static Descriptor>,
    pub services: Vec<&'static ServiceDescriptor>,
}

impl Registry {
    pub fn processor(&self, name: &str) -> Option<&'static Descriptor> {
        self.processors.iter().copied().find(|descriptor| descriptor.name.eq_ignore_ascii_case(name))
    }

    pub fn service(&self, name: &str) -> Option<&'static ServiceDescriptor> {
        self.services.iter().copied().find(|descriptor| descriptor.name.eq_ignore_ascii_case(name))
    }
}
