//! Files in an S3 bucket, named by paths of the form `s3://BUCKET/KEY`.

#[cfg(feature = "s3")]
mod client;
#[cfg(feature = "s3")]
mod deadline;
mod requests;

use std::fs::File;
use std::io;
use std::path::Path;
use std::sync::Arc;

#[cfg(feature = "s3")]
use self::client::connect;
pub use self::requests::{Client, Object};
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
        Error::input(
            self.url(key),
            format!("cannot be read: {cause}. {}", remedy(&cause)),
        )
        .caused_by(cause)
    }

    pub fn write_error(&self, key: &str, cause: io::Error) -> Error {
        Error::output(
            self.url(key),
            format!("cannot write: {cause}. {}", remedy(&cause)),
        )
        .caused_by(cause)
    }

    /// Copies an object into `file`.
    pub fn download(&self, key: &str, mut file: &File) -> Result<Object> {
        let mut unwritten = None;
        let downloaded = self.client.download(key, &mut |piece| {
            unwritten = io::Write::write_all(&mut file, piece).err();
            unwritten
                .as_ref()
                .map_or(Ok(()), |cause| Err(cause.kind().into()))
        });
        match unwritten {
            Some(cause) => Err(Scratch::error(cause)),
            None => downloaded.map_err(|cause| self.read_error(key, cause)),
        }
    }
}

fn remedy(cause: &io::Error) -> &'static str {
    match cause.kind() {
        io::ErrorKind::InvalidFilename => "Copy the object to a plainer key",
        _ => "Check the name, and AWS_ENDPOINT_URL, AWS_REGION and the credentials",
    }
}
