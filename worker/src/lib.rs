//! The runtime that runs shards.
