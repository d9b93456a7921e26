//! FlowFiles in columnar batches.
