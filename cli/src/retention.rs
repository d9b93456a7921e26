//! The options that say how long events and content are kept.

use std::time::Duration;

use clap::Args;
use flumen_backend::Retention;

#[derive(Args, Clone, Copy)]
pub struct RetentionOptions {
    /// How long events are kept
    #[arg(long, value_name = "DURATION", default_value = "24 hours", value_parser = duration)]
    event_retention: Duration,
    /// The oldest events of a flow go when all of them take more
    #[arg(long, value_name = "SIZE", default_value = "1 GB", value_parser = size)]
    event_retention_size: u64,
    /// How long content is kept after the last FlowFile that had it has gone
    #[arg(long, value_name = "DURATION", default_value = "10 min", value_parser = duration)]
    content_retention: Duration,
    /// The oldest of that content goes when all of it takes more
    #[arg(long, value_name = "SIZE", default_value = "1 GB", value_parser = size)]
    content_retention_size: u64,
}

pub fn duration(text: &str) -> Result<Duration, &'static str> {
    flumen_processor::parse_duration(text).ok_or("write a duration such as `10 min`")
}

fn size(text: &str) -> Result<u64, &'static str> {
    flumen_processor::DataSize::parse(text).map(|size| size.0).ok_or("write a size such as `500 MB`")
}

impl From<RetentionOptions> for Retention {
    fn from(options: RetentionOptions) -> Self {
        Self {
            event_age: options.event_retention,
            event_bytes: options.event_retention_size,
            content_age: options.content_retention,
            content_bytes: options.content_retention_size,
        }
    }
}
