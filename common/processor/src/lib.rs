//! The interface that processors and services implement.
//!
//! A processor type is a [`Descriptor`]: its documentation, and a function that turns a [`Setup`] into one of the five
//! kinds of [`Behaviour`]. At run time the engine owns the FlowFiles and asks for [`Verdicts`] on them.

mod behaviour;
mod charset;
mod computed;
mod context;
mod descriptor;
mod error;
mod groups;
pub mod invoke;
mod output;
mod property;
pub mod runner;
mod setup;
mod units;
mod values;
mod verdicts;

pub use async_trait::async_trait;
pub use behaviour::*;
pub use charset::Charset;
pub use computed::{BoundComputed, Computed, FromText};
pub use context::{Cache, CacheWrite, Cached, Context, Lines, Parked, State, Surroundings};
pub use descriptor::*;
pub use error::Error;
pub use groups::{Bin, Groups, Part};
pub use output::{Edit, Lineage, Output, Way};
pub use property::*;
pub use setup::*;
pub use units::{DataSize, parse_duration};
pub use values::{AnyCondition, Fields, Secret};
pub use verdicts::{Child, Claim, Verdicts};
