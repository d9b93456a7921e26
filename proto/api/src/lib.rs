//! The gRPC control API, `flumen.v1`, and what its clients and servers share.

pub mod client;
mod token;

pub use token::Token;

tonic::include_proto!("flumen.v1");

/// The largest message that either side takes.
pub const MESSAGE_BYTES: usize = 64 << 20;

/// The encoded `FileDescriptorSet` of the API, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors"));

impl Role {
    /// Such as `viewer`.
    pub fn word(self) -> String {
        self.as_str_name().trim_start_matches("ROLE_").to_lowercase()
    }
}
