//! Processors that merge, order and pace FlowFiles.
