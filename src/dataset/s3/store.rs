//! A dataset in a bucket.
//!
//! An object appears whole or not at all, so parts are written locally and then uploaded under
//! their final names. S3 has no lock that dies with its holder, and none is needed between runs
//! with the same options: they upload the same bytes.

use std::io;
use std::path::PathBuf;

use bytes::Bytes;
use tempfile::TempDir;

use super::Bucket;
use crate::dataset::layout;
use crate::dataset::store::{Draft, Store, unless_absent};
use crate::error::Result;
use crate::schema::Table;
use crate::scratch::Scratch;

pub struct Prefix {
    bucket: Bucket,
    scratch: Scratch,
}

struct Upload<'a> {
    bucket: &'a Bucket,
    id: String,
    folder: TempDir,
}

impl Prefix {
    pub fn new(bucket: Bucket) -> Self {
        Self {
            bucket,
            scratch: Scratch::default(),
        }
    }
}

impl Store for Prefix {
    fn read(&self, name: &str) -> Result<Option<Bytes>> {
        let key = self.bucket.below(name);
        unless_absent(self.bucket.client.get(&key, None))
            .map_err(|cause| self.bucket.read_error(&key, cause))
    }

    fn write(&self, name: &str, content: &[u8]) -> Result<()> {
        let key = self.bucket.below(name);
        (self.bucket.client.put(&key, content))
            .map_err(|cause| self.bucket.write_error(&key, cause))
    }

    fn any_recording(&self) -> Result<Option<String>> {
        /// Enough to get past files that the tool did not write.
        const SAMPLE: usize = 16;
        let folder = self.bucket.below(Table::Recordings.name());
        let objects = (self.bucket.client.list(&folder, SAMPLE))
            .map_err(|cause| self.bucket.read_error(&folder, cause))?;
        let mut names = objects
            .iter()
            .filter_map(|object| object.key.rsplit('/').next());
        Ok(names.find_map(|name| Some(layout::parse_part(name)?.0.to_owned())))
    }

    /// Parts without a marker may be a live run's. They go when their recording is converted.
    fn recover(&self) -> Result<()> {
        Ok(())
    }

    fn begin(&self, id: &str) -> Result<Box<dyn Draft + '_>> {
        let folder = self.scratch.folder()?;
        Ok(Box::new(Upload {
            bucket: &self.bucket,
            id: id.to_owned(),
            folder,
        }))
    }
}

impl Upload<'_> {
    fn key(&self, table: Table, part: usize) -> String {
        self.bucket.below(&layout::part(table, &self.id, part))
    }

    /// From the last to the first, so that the next run finds those left.
    fn remove_parts_from(&self, table: Table, first: usize) -> io::Result<()> {
        let client = &self.bucket.client;
        let mut end = first;
        while unless_absent(client.head(&self.key(table, end)))?.is_some() {
            end += 1;
        }
        (first..end)
            .rev()
            .try_for_each(|part| client.delete(&self.key(table, part)))
    }

    fn replace(&self, parts: &[(Table, usize)]) -> io::Result<()> {
        let tables = parts
            .iter()
            .filter(|(table, _)| *table != Table::Recordings);
        let upload = |tables: &mut dyn Iterator<Item = Table>, part| {
            let files = tables.map(|table| (self.key(table, part), self.path(table, part)));
            self.bucket.client.upload(&files.collect::<Vec<_>>())
        };
        self.remove_parts_from(Table::Recordings, 0)?;
        (tables.clone()).try_for_each(|&(table, count)| self.remove_parts_from(table, count))?;
        // Tables go side by side, but each one's parts in order, so they always count from 0.
        for part in 0..parts.iter().map(|(_, count)| *count).max().unwrap_or(0) {
            let longer = tables.clone().filter(|(_, count)| part < *count);
            upload(&mut longer.map(|(table, _)| *table), part)?;
        }
        upload(&mut std::iter::once(Table::Recordings), 0)
    }
}

impl Draft for Upload<'_> {
    fn path(&self, table: Table, part: usize) -> PathBuf {
        (self.folder.path()).join(layout::unfinished_part(table, &self.id, part))
    }

    fn commit(&self, parts: &[(Table, usize)]) -> Result<()> {
        self.replace(parts)
            .map_err(|cause| self.bucket.write_error(&self.bucket.key, cause))
    }
}
