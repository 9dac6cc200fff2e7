//! What a place must do to hold a dataset.

use std::io::{self, ErrorKind};
use std::path::PathBuf;

use bytes::Bytes;

use crate::error::Result;
use crate::schema::Table;

/// Names are those of `layout`.
pub trait Store: Sync {
    /// `None` if there is no such file.
    fn read(&self, name: &str) -> Result<Option<Bytes>>;

    /// Readers see the whole file or none of it.
    fn write(&self, name: &str, content: &[u8]) -> Result<()>;

    /// One of the complete recordings, if there are any.
    fn any_recording(&self) -> Result<Option<String>>;

    /// Clears away what killed runs left.
    fn recover(&self) -> Result<()>;

    /// Waits until no other process is writing the recording, where the store can tell.
    fn begin(&self, id: &str) -> Result<Box<dyn Draft + '_>>;
}

/// A recording's files while they are written. Dropping it discards them.
pub trait Draft: Sync {
    /// Where to create a part.
    fn path(&self, table: Table, part: usize) -> PathBuf;

    /// Puts the files, of which each table has the given number, in the place of any older ones.
    /// The recording's marker goes first and comes back last.
    fn commit(&self, parts: &[(Table, usize)]) -> Result<()>;
}

pub fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
