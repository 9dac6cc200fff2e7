//! Why a stage ends early.

use crossbeam_channel::{RecvError, SendError};

use crate::error::Error;

pub(super) enum Stop {
    Failed(Error),
    /// A neighbouring stage has ended, and has the reason.
    Disconnected,
    /// The trace contradicts a binary that no build ID vouches for, so the rows so far are in doubt.
    Contradicted,
}

pub(super) type Flow<T = ()> = Result<T, Stop>;

impl From<Error> for Stop {
    fn from(error: Error) -> Self {
        Self::Failed(error)
    }
}

impl From<RecvError> for Stop {
    fn from(_: RecvError) -> Self {
        Self::Disconnected
    }
}

impl<T> From<SendError<T>> for Stop {
    fn from(_: SendError<T>) -> Self {
        Self::Disconnected
    }
}
