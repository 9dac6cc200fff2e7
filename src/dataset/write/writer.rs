//! Opens a dataset for writing, and says what it holds of a recording.

use std::collections::HashMap;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock};

use bytes::Bytes;
use xxhash_rust::xxh3::xxh3_64;

use super::draft::Draft;
use super::lease::{Lease, Purpose};
use super::migrate::migrate;
use crate::dataset::catalog;
use crate::dataset::file::{TableFile, is_known_version};
use crate::dataset::files::Files;
use crate::dataset::journal::{Journal, each_part};
use crate::dataset::layout;
use crate::dataset::marker::Marker;
use crate::dataset::store::{self, Store};
use crate::error::{Error, Result};
use crate::lineage::Lineage;
use crate::schema::{FORMAT_VERSION, Table};
use crate::scratch::Scratch;

const VIEWS: &str = include_str!("../../../schemas/views.sql");
/// The XXH3 of the views of format 1. A file that has it holds no changes of the user's.
const FORMAT_1_VIEWS: u64 = 0x8775_4e6a_44bd_2a3f;
/// Enough names to get past files that the tool did not write.
const SAMPLE: usize = 16;

pub struct Writer {
    pub(super) store: Arc<dyn Store>,
    /// Side files are written with the first recording, so a run that adds none leaves nothing.
    prepared: OnceLock<()>,
    /// Of the recordings whose markers have been read for it. A lineage never changes.
    pub(super) lineages: Mutex<HashMap<String, Option<Lineage>>>,
    scratch: Scratch,
}

impl Writer {
    fn new(location: &Path) -> Result<Self> {
        Ok(Self {
            store: store::open(location)?,
            prepared: OnceLock::new(),
            lineages: Mutex::default(),
            scratch: Scratch::default(),
        })
    }

    /// Carries out what killed runs had decided, and changes nothing else.
    pub fn finish_pending(location: &Path) -> Result<()> {
        let writer = Self::new(location)?;
        writer.is_current()?;
        writer.recover(|_| true)?;
        writer.store.clear_leftovers()
    }

    /// Refuses a dataset of a newer format, finishes or clears away what killed runs left, and
    /// migrates a dataset of an older format.
    pub fn open(location: &Path) -> Result<Self> {
        let writer = Self::new(location)?;
        let is_current = writer.is_current()?;
        let names = writer.store.list_some(Table::Recordings.name(), SAMPLE)?;
        let any_recording = names.iter().find_map(|name| layout::parse_part(name));
        if let Some((id, _)) = any_recording {
            writer.marker(id)?;
        }
        writer.recover(|_| true)?;
        writer.store.clear_leftovers()?;
        if !is_current && any_recording.is_some() {
            writer.prepare()?;
        }
        Ok(writer)
    }

    /// How many threads can usefully wait on the dataset.
    pub fn requests_at_once(&self) -> usize {
        self.store.requests_at_once()
    }

    pub fn is_local(&self) -> bool {
        self.store.folder().is_some()
    }

    /// `None` in a folder, which has locks.
    pub(super) fn lease(&self, purpose: Purpose<'_>) -> Result<Option<Lease>> {
        let take = || Lease::take(&self.store, purpose);
        (!self.is_local()).then(take).transpose()
    }

    fn is_current(&self) -> Result<bool> {
        let file = self.store.read(layout::FORMAT)?.unwrap_or_default();
        // A power cut can leave the file empty, or full of zeros.
        match String::from_utf8_lossy(&file).trim_matches(|c: char| c == '\0' || c.is_whitespace())
        {
            "" => Ok(false),
            version if is_known_version(version) => Ok(version == FORMAT_VERSION.to_string()),
            version => Err(self.too_new(version)),
        }
    }

    fn too_new(&self, version: &str) -> Error {
        let message = format!(
            "is a dataset of format version {}, newer than version {FORMAT_VERSION}, which this \
             etm2parquet writes. Upgrade etm2parquet, or choose another folder with -o",
            version.escape_debug()
        );
        Error::output(self.store.path("").components().as_path(), message)
    }

    /// Carries out the pending journals, if one of them matters.
    fn recover(&self, matters: impl Fn(&Journal) -> bool) -> Result<()> {
        if !Journal::pending(&*self.store)?.iter().any(matters) {
            return Ok(());
        }
        let _lock = self.store.lock_commits()?;
        Journal::recover(&*self.store)
    }

    /// Brings the format and the side files up to date.
    pub fn prepare(&self) -> Result<()> {
        if self.prepared.get().is_some() {
            return Ok(());
        }
        let views = self.store.read(layout::VIEWS)?;
        if !self.is_current()? {
            let _alone = self.store.exclude_readers()?;
            let is_new = self
                .store
                .list_some(Table::Recordings.name(), SAMPLE)?
                .is_empty();
            let _lease = match is_new {
                true => None,
                false => self.lease(Purpose::Migrate)?,
            };
            // Another writer may have done it while this one waited.
            if !self.is_current()? {
                if !is_new {
                    migrate(&self.store)?;
                }
                self.store
                    .write(layout::FORMAT, format!("{FORMAT_VERSION}\n").as_bytes())?;
                self.store.sync(&[layout::FORMAT.to_owned()])?;
            }
        }
        if views.is_none_or(|views| views.is_empty() || xxh3_64(&views) == FORMAT_1_VIEWS) {
            self.store.write(layout::VIEWS, VIEWS.as_bytes())?;
            self.store.sync(&[layout::VIEWS.to_owned()])?;
        }
        _ = self.prepared.set(());
        Ok(())
    }

    /// `None` if the recording is absent or its marker is damaged.
    pub fn marker(&self, id: &str) -> Result<Option<Marker>> {
        let name = layout::marker(id);
        let Some(file) = self.store.read(&name)? else {
            return Ok(None);
        };
        let name = self.store.path(&name);
        if let Ok(marker) = Marker::parse(id, file.clone(), &name) {
            return Ok(Some(marker));
        }
        let file = TableFile::parse(Table::Recordings, file, &name);
        match file.as_ref().ok().and_then(TableFile::unknown_version) {
            Some(version) => Err(self.too_new(version)),
            None => Ok(None),
        }
    }

    /// Whether the recording has a marker, even a damaged one.
    pub fn has(&self, id: &str) -> Result<bool> {
        Ok(self.store.sizes(&[layout::marker(id)])?[0].is_some())
    }

    /// Whether every part is there, with the size that it was written with.
    pub fn is_whole(&self, Marker { row, contents, .. }: &Marker) -> Result<bool> {
        let names =
            each_part(contents).map(|(table, part)| layout::part(table, &row.recording, part));
        let sizes = self.store.sizes(&Vec::from_iter(names))?;
        let written = each_part(contents).map(|(table, part)| contents.parts(table)[part]);
        Ok(!sizes.is_empty() && !sizes.contains(&Some(0)) && written.eq(sizes))
    }

    /// The recording's parts in `tables`, which are downloaded if they are in a bucket.
    pub fn files(&self, marker: &Marker, tables: &[Table]) -> Result<Files> {
        if let Some(root) = self.store.folder() {
            return Ok(Files {
                marker: marker.clone(),
                location: root.to_owned(),
                root: root.to_owned(),
                staged: false,
                _folder: None,
            });
        }
        let folder = self.scratch.folder()?;
        let files = catalog::copy(&*self.store, marker.clone(), false, tables, folder.path())?;
        let gone =
            || catalog::keeps_changing(&self.store.path(&layout::marker(&marker.row.recording)));
        Ok(Files {
            _folder: Some(Arc::new(folder)),
            ..files.ok_or_else(gone)?
        })
    }

    /// Waits until no other process is writing the recording, where the store can tell.
    pub fn begin(&self, id: &str) -> Result<Draft> {
        self.prepare()?;
        let (root, _lock) = self.store.workspace(id)?;
        // The last holder of the lock may have been killed with its files staged.
        self.recover(|journal| journal.ids().any(|listed| listed == id))?;
        let found = match self.is_local() {
            true => None,
            false => self.marker(id)?.map(|marker| marker.version()),
        };
        Ok(Draft {
            id: id.to_owned(),
            root,
            found,
            _lock,
        })
    }

    pub fn manifest_entry(&self, key: u128) -> Result<Option<Bytes>> {
        self.store.read(&layout::manifest_entry(key))
    }

    pub fn write_manifest_entry(&self, key: u128, content: &[u8]) -> Result<()> {
        self.store.write(&layout::manifest_entry(key), content)
    }
}
