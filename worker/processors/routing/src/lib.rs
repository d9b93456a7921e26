//! Processors that route FlowFiles and work on attributes.
