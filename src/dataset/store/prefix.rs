//! A dataset in a bucket.
//!
//! An object appears whole or not at all, and is durable once it has appeared, so parts are
//! written locally and then uploaded. S3 has no lock that dies with its holder.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::interface::{Lock, Store, unless_absent};
use super::lock::with_folder;
use crate::dataset::layout::UNFINISHED;
use crate::error::{Error, Result};
use crate::parallel;
use crate::s3::Bucket;
use crate::scratch::Scratch;

const REQUESTS_AT_ONCE: usize = 16;

pub struct Prefix {
    bucket: Bucket,
    scratch: Scratch,
}

impl Prefix {
    pub fn new(bucket: Bucket) -> Self {
        Self {
            bucket,
            scratch: Scratch::default(),
        }
    }

    /// Makes one request for each item, side by side. `name` gives the object that it changes.
    fn change<T: Sync>(
        &self,
        items: &[T],
        name: impl Fn(&T) -> &String + Sync,
        request: impl Fn(&T, &str) -> io::Result<()> + Sync,
    ) -> Result<()> {
        let change = |item| {
            let key = self.bucket.below(name(item));
            request(item, &key).map_err(|cause| self.bucket.write_error(&key, cause))
        };
        parallel::map(items, REQUESTS_AT_ONCE, change)
            .into_iter()
            .collect()
    }
}

impl Store for Prefix {
    fn path(&self, name: &str) -> PathBuf {
        self.bucket.url(&self.bucket.below(name)).into()
    }

    fn folder(&self) -> Option<&Path> {
        None
    }

    fn requests_at_once(&self) -> usize {
        REQUESTS_AT_ONCE
    }

    fn read(&self, name: &str) -> Result<Option<Bytes>> {
        let key = self.bucket.below(name);
        unless_absent(self.bucket.client.get(&key, None))
            .map_err(|cause| self.bucket.read_error(&key, cause))
    }

    fn fetch(&self, name: &str, to: &Path) -> Result<Option<u64>> {
        let file = with_folder(to, || File::create(to)).map_err(Scratch::error)?;
        let is_absent = |error: &Error| {
            let cause = std::error::Error::source(error).and_then(|cause| cause.downcast_ref());
            cause.is_some_and(|cause: &io::Error| cause.kind() == ErrorKind::NotFound)
        };
        match self.bucket.download(&self.bucket.below(name), &file) {
            Err(error) if is_absent(&error) => Ok(None),
            downloaded => downloaded.map(|object| Some(object.size)),
        }
    }

    fn sizes(&self, names: &[String]) -> Result<Vec<Option<u64>>> {
        let size = |name: &String| {
            let key = self.bucket.below(name);
            unless_absent(self.bucket.client.head(&key).map(|object| object.size))
                .map_err(|cause| self.bucket.read_error(&key, cause))
        };
        parallel::map(names, REQUESTS_AT_ONCE, size)
            .into_iter()
            .collect()
    }

    fn list_some(&self, folder: &str, most: usize) -> Result<Vec<String>> {
        let folder = self.bucket.below(folder);
        let objects = (self.bucket.client.list(&folder, most))
            .map_err(|cause| self.bucket.read_error(&folder, cause))?;
        let prefix = folder + "/";
        let names = objects
            .iter()
            .filter_map(|object| object.key.strip_prefix(&prefix));
        Ok(names
            .filter(|name| !name.contains('/'))
            .map(str::to_owned)
            .collect())
    }

    fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        let key = self.bucket.below(name);
        (self.bucket.client.put(&key, content))
            .map_err(|cause| self.bucket.write_error(&key, cause))
    }

    fn put(&self, files: &[(PathBuf, String)]) -> Result<()> {
        self.change(
            files,
            |(_, name)| name,
            |(path, _), key| self.bucket.client.upload(key, path),
        )
    }

    fn rename(&self, from_to: &[(String, String)]) -> Result<()> {
        let client = &self.bucket.client;
        self.change(
            from_to,
            |(_, to)| to,
            |(from, _), to| {
                let from = self.bucket.below(from);
                // Servers differ in how they refuse to copy an absent object.
                match client.copy(&from, to) {
                    Ok(()) => unless_absent(client.delete(&from)).map(drop),
                    Err(cause) => unless_absent(client.head(&from))?.map_or(Ok(()), |_| Err(cause)),
                }
            },
        )
    }

    fn delete(&self, names: &[String]) -> Result<()> {
        self.change(
            names,
            |name| name,
            |_, key| unless_absent(self.bucket.client.delete(key)).map(drop),
        )
    }

    fn swap(&self, folder: &str, files: &[(PathBuf, String)]) -> Result<()> {
        let in_folder = |(path, name): &(PathBuf, _)| (path.clone(), format!("{folder}/{name}"));
        self.put(&Vec::from_iter(files.iter().map(in_folder)))
    }

    fn sync(&self, _: &[String]) -> Result<()> {
        Ok(())
    }

    fn workspace(&self, _: &str) -> Result<(PathBuf, Lock)> {
        let folder = self.scratch.folder()?;
        fs::create_dir(folder.path().join(UNFINISHED)).map_err(Scratch::error)?;
        Ok((folder.path().to_owned(), Some(Box::new(folder))))
    }

    /// Parts without a marker may be a live run's. They go when their recording is converted.
    fn clear_leftovers(&self) -> Result<()> {
        Ok(())
    }

    fn lock_commits(&self) -> Result<Lock> {
        Ok(None)
    }

    fn share(&self) -> Lock {
        None
    }

    fn exclude_readers(&self) -> Result<Lock> {
        Ok(None)
    }
}
