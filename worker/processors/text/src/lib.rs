//! Processors that read, split and rewrite content.
