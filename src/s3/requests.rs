//! What the tool asks of an object store.

use std::io;
use std::ops::Range;
use std::path::Path;
use std::time::SystemTime;

use bytes::Bytes;

pub struct Object {
    pub key: String,
    pub size: u64,
    /// Changes whenever the content does.
    pub version: String,
    pub modified: Option<SystemTime>,
}

impl Object {
    /// One that is listed, but whose key the client cannot ask for. It is taken not to be empty.
    #[cfg(feature = "s3")]
    pub fn unreadable(key: String) -> Self {
        Self {
            key,
            size: 1,
            version: String::new(),
            modified: None,
        }
    }
}

/// The requests that the tool makes. An absent object is `ErrorKind::NotFound`.
pub trait Client: Send + Sync {
    fn head(&self, key: &str) -> io::Result<Object>;
    /// The objects at any depth below `folder`. It may stop once it has `most`.
    fn list(&self, folder: &str, most: usize) -> io::Result<Vec<Object>>;
    fn get(&self, key: &str, range: Option<Range<u64>>) -> io::Result<Bytes>;
    /// Hands over the content in pieces.
    fn download(
        &self,
        key: &str,
        take: &mut dyn FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<Object>;
    fn put(&self, key: &str, content: &[u8]) -> io::Result<()>;
    fn upload(&self, key: &str, file: &Path) -> io::Result<()>;
    fn copy(&self, from: &str, to: &str) -> io::Result<()>;
    fn delete(&self, key: &str) -> io::Result<()>;
}
