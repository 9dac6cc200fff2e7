//! Files in an S3 bucket, named by paths of the form `s3://BUCKET/KEY`.

#[cfg(feature = "s3")]
mod client;
mod requests;
mod store;

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

#[cfg(feature = "s3")]
use self::client::connect;
pub use self::requests::{Client, Object};
pub use self::store::Prefix;
use crate::error::{Error, Result};
use crate::scratch::Scratch;

const SCHEME: &str = "s3://";

/// A place in a bucket.
pub struct Bucket {
    pub client: Arc<dyn Client>,
    name: String,
    /// Without a slash at either end.
    pub key: String,
}

pub fn is_url(path: &Path) -> bool {
    (path.as_os_str().as_encoded_bytes()).starts_with(SCHEME.as_bytes())
}

#[cfg(not(feature = "s3"))]
fn connect(_bucket: &str) -> Result<Arc<dyn Client>, String> {
    Err(
        "this etm2parquet was built without the cargo feature \"s3\". Install it again with \
         --features s3"
            .into(),
    )
}

impl Bucket {
    /// `None` for a local path.
    pub fn of(path: &Path) -> Result<Option<Self>> {
        if !is_url(path) {
            return Ok(None);
        }
        let rest = path.to_str().map_or("", |url| &url[SCHEME.len()..]);
        let (name, key) = rest.split_once('/').unwrap_or((rest, ""));
        if name.is_empty() {
            return Err(Error::input(path, "is not of the form s3://BUCKET/KEY"));
        }
        let client = connect(name).map_err(|cause| Error::input(path, cause))?;
        let key = key.trim_matches('/').to_owned();
        Ok(Some(Self {
            client,
            name: name.to_owned(),
            key,
        }))
    }

    pub fn url(&self, key: &str) -> String {
        format!("{SCHEME}{}/{key}", self.name)
    }

    /// The key of a name relative to this place.
    pub fn below(&self, name: &str) -> String {
        match &*self.key {
            "" => name.to_owned(),
            key => format!("{key}/{name}"),
        }
    }

    pub fn read_error(&self, key: &str, cause: io::Error) -> Error {
        Error::input(self.url(key), format!("cannot be read: {cause}. {REMEDY}")).caused_by(cause)
    }

    fn write_error(&self, key: &str, cause: io::Error) -> Error {
        Error::output(self.url(key), format!("cannot write: {cause}. {REMEDY}")).caused_by(cause)
    }

    /// The names of the objects directly below this place.
    pub fn names(&self) -> Result<Vec<String>> {
        let objects = (self.client.list(&self.key, usize::MAX))
            .map_err(|cause| self.read_error(&self.key, cause))?;
        let prefix = self.below("");
        let names = objects
            .iter()
            .filter_map(|object| object.key.strip_prefix(&prefix));
        Ok(names
            .filter(|name| !name.contains('/'))
            .map(str::to_owned)
            .collect())
    }

    /// The object at this place, in a file that has no name.
    pub fn temporary_copy(&self) -> Result<File> {
        let file = tempfile::tempfile().map_err(Scratch::error)?;
        self.download(&self.key, &file, &|| true).map(|()| file)
    }

    /// Copies an object into `file`, for as long as `keep_going` says so.
    pub fn download(
        &self,
        key: &str,
        mut file: &File,
        keep_going: &dyn Fn() -> bool,
    ) -> Result<()> {
        let mut unwritten = None;
        let downloaded = self.client.download(key, &mut |piece| {
            unwritten = io::Write::write_all(&mut file, piece).err();
            if unwritten.is_some() || !keep_going() {
                return Err(io::Error::other("interrupted"));
            }
            Ok(())
        });
        match unwritten {
            Some(cause) => Err(Scratch::error(cause)),
            None => downloaded.map_err(|cause| self.read_error(key, cause)),
        }
    }
}

const REMEDY: &str = "Check the name, and AWS_ENDPOINT_URL, AWS_REGION and the credentials";
