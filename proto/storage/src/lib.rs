//! The formats in which Flumen stores and sends its own data.
