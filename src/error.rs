//! What stops the work on an input. A hole in the trace is no error: it becomes a `gaps` row.

use std::fmt::Display;
use std::path::{Path, PathBuf};

/// The result of this crate's functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Its text names the file, the cause and, where there is one, the remedy.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{}{message}", .path.as_ref().map(|path| format!("{}: ", path.display())).unwrap_or_default())]
pub struct Error {
    kind: ErrorKind,
    path: Option<PathBuf>,
    message: String,
}

/// Whose fault an [`Error`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A recording or dataset cannot be read.
    Input,
    /// A result cannot be written.
    Output,
    /// An option has a wrong value.
    Usage,
}

impl Error {
    pub(crate) fn input(path: impl AsRef<Path>, message: impl Display) -> Self {
        Self::new(ErrorKind::Input, Some(path.as_ref()), message)
    }

    pub(crate) fn output(path: impl AsRef<Path>, message: impl Display) -> Self {
        Self::new(ErrorKind::Output, Some(path.as_ref()), message)
    }

    pub(crate) fn usage(message: impl Display) -> Self {
        Self::new(ErrorKind::Usage, None, message)
    }

    fn new(kind: ErrorKind, path: Option<&Path>, message: impl Display) -> Self {
        Self {
            kind,
            path: path.map(Path::to_owned),
            message: message.to_string(),
        }
    }

    /// Whose fault it is.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// The file at fault, if one is.
    pub fn path(&self) -> Option<&Path> {
        self.path.as_deref()
    }
}
