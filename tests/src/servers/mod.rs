//! Private instances of the servers that a cluster stands on.

mod certificates;
mod jaeger;
mod rabbitmq;
mod redis;
mod s3;

pub use certificates::Certificates;
pub use jaeger::Jaeger;
pub use rabbitmq::{Broker, BrokerOptions};
pub use redis::{Redis, SentinelGroup};
pub use s3::S3;

/// The password of every server here. Tests look for it in what Flumen prints.
pub const PASSWORD: &str = "never-print-this";
