//! What a place must do to hold a dataset.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use crate::error::Result;

/// Is held until it is dropped. In a bucket it holds nothing, and writers take leases.
pub type Lock = Option<Box<dyn Send + Sync>>;

/// Names are those of `layout`. A call that takes several may work on them in any order.
pub trait Store: Send + Sync {
    /// The path or URL of a file, for messages.
    fn path(&self, name: &str) -> PathBuf;

    /// The dataset's folder, if it is on this machine.
    fn folder(&self) -> Option<&Path>;

    /// How many threads can usefully wait on it.
    fn requests_at_once(&self) -> usize;

    /// `None` if there is no such file.
    fn read(&self, name: &str) -> Result<Option<Bytes>>;

    /// Copies a file to the local path `to`, and gives its size.
    fn fetch(&self, name: &str, to: &Path) -> Result<Option<u64>>;

    fn sizes(&self, names: &[String]) -> Result<Vec<Option<u64>>>;

    /// The names of the files in a folder; none if there is no such folder.
    fn list(&self, folder: &str) -> Result<Vec<String>> {
        self.list_some(folder, usize::MAX)
    }

    fn list_some(&self, folder: &str, most: usize) -> Result<Vec<String>>;

    /// Readers see the whole file or none of it. So it is with the next two.
    fn write(&self, name: &str, content: &[u8]) -> Result<()>;

    /// Gives each local file of a workspace its name in the dataset.
    fn put(&self, files: &[(PathBuf, String)]) -> Result<()>;

    /// Passes over a file that is absent, as does `delete`.
    fn rename(&self, from_to: &[(String, String)]) -> Result<()>;

    fn delete(&self, names: &[String]) -> Result<()>;

    /// Replaces files of one folder with local ones, in one step where the place can.
    fn swap(&self, folder: &str, files: &[(PathBuf, String)]) -> Result<()>;

    /// Makes these files or folders, and their presence or absence, outlast a power cut.
    fn sync(&self, names: &[String]) -> Result<()>;

    /// A local folder in which to create files under their staged names. It waits until no other
    /// process is writing the recording. What is left of the files goes with the lock.
    fn workspace(&self, id: &str) -> Result<(PathBuf, Lock)>;

    /// Clears away the staged files and locks of killed runs.
    fn clear_leftovers(&self) -> Result<()>;

    /// Waits until no other process is committing.
    fn lock_commits(&self) -> Result<Lock>;

    /// For a reader: waits for `exclude_readers`, and holds it off.
    fn share(&self) -> Lock;

    fn exclude_readers(&self) -> Result<Lock>;
}

pub fn unless_absent<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(cause) if cause.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}
