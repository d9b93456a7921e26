//! The flow file: reading and validation.
