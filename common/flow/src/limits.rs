//! The limits of a flow file. `docs/flow-file.md` states them.

/// The flow file with all the files that it names.
pub const BUNDLE_BYTES: usize = 16 << 20;
/// The size of the flow with each alias and group file written out, where a value counts [`VALUE_WEIGHT`] bytes more
/// than its text.
pub(crate) const EXPANDED_BYTES: usize = 64 << 20;
pub(crate) const VALUE_WEIGHT: usize = 64;
pub(crate) const NESTING: usize = 128;
pub(crate) const GROUP_DEPTH: usize = 32;
/// Processors, funnels, ports and groups together.
pub(crate) const COMPONENTS: usize = 10_000;
pub(crate) const PARAMETERS: usize = 10_000;
/// Services that each use the next.
pub(crate) const SERVICE_DEPTH: usize = 16;
pub(crate) const NAME_BYTES: usize = 200;
pub(crate) const FLOW_NAME_BYTES: usize = 64;
pub(crate) const SECRET_BYTES: usize = 1 << 20;
pub(crate) const CONCURRENCY: usize = 10_000;
/// Errors that are listed; as many warnings are.
pub const DIAGNOSTICS: usize = 1000;
/// Names that are compared in search of the nearest; later errors come without one.
pub(crate) const COMPARISONS: usize = 200_000;
