//! The gRPC control API.
