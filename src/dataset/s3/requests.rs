//! What the tool asks of an object store.

use std::io;
use std::ops::Range;
use std::path::PathBuf;

use bytes::Bytes;

pub struct Object {
    pub key: String,
    pub size: u64,
    /// Changes whenever the content does.
    pub version: String,
}

/// The requests that the tool makes. An absent object is `ErrorKind::NotFound`.
pub trait Client: Send + Sync {
    fn head(&self, key: &str) -> io::Result<Object>;
    /// Up to `most` of the objects at any depth below `folder`.
    fn list(&self, folder: &str, most: usize) -> io::Result<Vec<Object>>;
    fn get(&self, key: &str, range: Option<Range<u64>>) -> io::Result<Bytes>;
    /// Hands over the content in pieces.
    fn download(&self, key: &str, take: &mut dyn FnMut(&[u8]) -> io::Result<()>) -> io::Result<()>;
    fn put(&self, key: &str, content: &[u8]) -> io::Result<()>;
    fn upload(&self, files: &[(String, PathBuf)]) -> io::Result<()>;
    fn delete(&self, key: &str) -> io::Result<()>;
}
