//! The gRPC control API, `flumen.v1`, and what its clients and servers share.

pub mod client;
mod token;

pub use token::Token;

tonic::include_proto!("flumen.v1");

/// The largest message that either side takes.
pub const MESSAGE_BYTES: usize = 64 << 20;
