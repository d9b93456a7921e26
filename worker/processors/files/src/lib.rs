//! Processors for local files.
