//! How a command ends.

use std::{fmt, io};

use tonic::{Code, Status};

use crate::telemetry::tell;

pub type Outcome = anyhow::Result<Exit>;

#[derive(Clone, Copy)]
pub enum Exit {
    Done = 0,
    Failed = 1,
    /// Wrong usage, or an invalid flow.
    Invalid = 2,
    LeftWaiting = 3,
}

/// An error that ends the command with [`Exit::Invalid`].
#[derive(Debug)]
pub struct WrongUsage(pub String);

impl fmt::Display for WrongUsage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for WrongUsage {}

impl Exit {
    /// Prints an error, and gives the status for it.
    pub fn reporting(error: anyhow::Error) -> Self {
        // Whoever read the output, such as `head`, has had enough.
        if error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) {
            return Self::Failed;
        }
        let (message, is_invalid) = match error.downcast_ref::<Status>() {
            Some(status) => (status.message().to_owned(), status.code() == Code::InvalidArgument),
            None => (format!("{error:#}"), error.is::<WrongUsage>()),
        };
        tell(tracing::Level::ERROR, &format!("error: {message}\n"));
        if is_invalid { Self::Invalid } else { Self::Failed }
    }
}
