//! What stops the work on an input. A hole in the trace is no error: it becomes a `gaps` row.

use std::fmt::{self, Display};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The result of this crate's functions.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// A failure. Its text names the file, the cause and, where there is one, the remedy.
///
/// If an I/O or Parquet error lies behind it, `source()` gives that.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    path: Option<PathBuf>,
    message: String,
    source: Option<Cause>,
}

type Cause = Arc<dyn std::error::Error + Send + Sync>;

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
            source: None,
        }
    }

    /// Keeps `cause` for `source()`. The message is to have told of it already.
    pub(crate) fn caused_by(
        mut self,
        cause: impl std::error::Error + Send + Sync + 'static,
    ) -> Self {
        self.source = Some(Arc::new(cause));
        self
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

impl Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(path) = &self.path {
            write!(out, "{}: ", path.display())?;
        }
        out.write_str(&self.message)
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        // Not the `Arc` itself, which a caller could not downcast.
        Some(self.source.as_deref()?)
    }
}

// The cause is shared, and never changed.
impl std::panic::UnwindSafe for Error {}
impl std::panic::RefUnwindSafe for Error {}
