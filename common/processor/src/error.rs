use std::io;

use flumen_expression::EvalError;
use flumen_model::MissingContent;

/// Why a processor could not deal with a FlowFile. Invalid configuration is a [`Problem`](crate::Problem) instead.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The FlowFile is at fault. It goes to `failure`, or to quarantine if the processor has no such relationship.
    #[error("{0}")]
    Failed(String),
    /// The environment is at fault. The processor yields, and the FlowFile is tried again.
    #[error("{0}")]
    Unavailable(String),
    /// No processor could deal with the FlowFile, so it goes to quarantine.
    #[error("{0}")]
    Damaged(String),
    /// The engine wants the processor to return. Only ever pass it on.
    #[error("the processor was stopped")]
    Stopped,
}

impl Error {
    pub fn failed(reason: impl ToString) -> Self {
        Self::Failed(reason.to_string())
    }

    pub fn unavailable(reason: impl ToString) -> Self {
        Self::Unavailable(reason.to_string())
    }
}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        use io::ErrorKind::{InvalidData, InvalidInput, UnexpectedEof};
        match error.kind() {
            _ if error.get_ref().is_some_and(|cause| cause.is::<MissingContent>()) => Self::Damaged(error.to_string()),
            // Decoders report bad content this way; the Store never does.
            InvalidData | InvalidInput | UnexpectedEof => Self::failed(error),
            _ => Self::unavailable(error),
        }
    }
}

impl From<EvalError> for Error {
    fn from(error: EvalError) -> Self {
        Self::failed(error)
    }
}
