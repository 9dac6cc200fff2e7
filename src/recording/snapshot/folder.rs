//! The files of a snapshot, each loaded once.

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};

use rustc_hash::FxHashMap;

use super::ini::Ini;
use crate::recording::storage::{Bytes, Storage};

/// A file with every register of a core has some tens of kilobytes.
const MAX_INI_SIZE: u64 = 4 << 20;

pub type Load<'a> = &'a dyn Fn(&Path) -> io::Result<Bytes>;

pub struct Folder<'a> {
    pub storage: Storage,
    path: &'a Path,
    load: Load<'a>,
    loaded: FxHashMap<PathBuf, Range<u64>>,
}

impl<'a> Folder<'a> {
    pub fn new(path: &'a Path, load: Load<'a>) -> Self {
        Self {
            storage: Storage::default(),
            path,
            load,
            loaded: FxHashMap::default(),
        }
    }

    /// Debuggers on Windows write its separator.
    pub fn path_of(&self, name: &str) -> PathBuf {
        self.path.join(name.replace('\\', "/"))
    }

    pub fn extent(&mut self, name: &str) -> Result<Range<u64>, String> {
        let path = self.path_of(name);
        if let Some(extent) = self.loaded.get(&path) {
            return Ok(extent.clone());
        }
        let bytes = (self.load)(&path).map_err(|error| format!("cannot read {name:?}: {error}"))?;
        let extent = self.storage.add_file(bytes);
        self.loaded.insert(path, extent.clone());
        Ok(extent)
    }

    /// For a file without which nothing can be decoded.
    pub fn required(&mut self, name: &str) -> Result<Range<u64>, String> {
        self.extent(name)
            .map_err(|cause| format!("{cause}. Copy the whole snapshot folder"))
    }

    pub fn ini(&mut self, name: &str) -> Result<Ini, String> {
        let extent = self.required(name)?;
        if extent.end - extent.start > MAX_INI_SIZE {
            let limit = MAX_INI_SIZE >> 20;
            return Err(format!(
                "{name:?} is larger than {limit} MiB, the limit for an ini file"
            ));
        }
        let bytes = self.storage.bytes(extent);
        if bytes.contains(&0) {
            return Err(format!("{name:?} is not UTF-8 text. Save it as UTF-8"));
        }
        Ok(Ini::parse(bytes))
    }
}
