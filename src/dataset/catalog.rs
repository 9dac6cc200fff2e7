//! Which recordings a dataset has, even while it is being changed.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::file::damaged;
use super::files::Files;
use super::format_1::OldFiles;
use super::journal::Journal;
use super::layout;
use super::marker::{Contents, Marker};
use super::recording_row::RecordingRow;
use super::store::{self, Lock, Store};
use crate::error::{Error, Result};
use crate::parallel;
use crate::schema::Table;

/// How often a recording is copied before it is taken to be changing without end.
const MAX_COPIES: usize = 100;

/// The recordings that a dataset had at one moment.
pub struct Catalog {
    pub(super) store: Arc<dyn Store>,
    /// In the order of their fingerprints.
    pub entries: Vec<Entry>,
}

pub struct Entry {
    /// If it is damaged, a row that has only the fingerprint.
    pub marker: Marker,
    pub damage: Option<Error>,
    /// A journal has decided that its staged files are to be published.
    pub(super) staged: bool,
}

impl Catalog {
    pub fn open(location: &Path) -> Result<Self> {
        let catalog = Self::read(open_store(location)?)?;
        if catalog.entries.is_empty() && catalog.store.read(layout::FORMAT)?.is_none() {
            return Err(not_a_dataset(location));
        }
        Ok(catalog)
    }

    /// In a folder, no recording is replaced or removed for as long as the lock is held.
    pub(super) fn open_locked(location: &Path) -> Result<(Self, Lock)> {
        let store = open_store(location)?;
        let lock = store.share();
        Ok((Self::read(store)?, lock))
    }

    pub(super) fn read(store: Arc<dyn Store>) -> Result<Self> {
        // A replacement hides its marker only while its journal exists, so one of the three
        // listings has it.
        let mut ids = published(&*store)?;
        let journals = Journal::pending(&*store)?;
        ids.append(&mut published(&*store)?);
        for journal in &journals {
            ids.extend(journal.put.iter().cloned());
            journal.remove.iter().for_each(|id| _ = ids.remove(id));
        }
        let threads = store.requests_at_once().max(parallel::cores());
        let ids = Vec::from_iter(ids);
        let entries = parallel::map(&ids, threads, |id| Entry::read(&*store, id, &journals));
        let mut entries: Vec<_> = entries
            .into_iter()
            .filter_map(Result::transpose)
            .collect::<Result<_>>()?;
        list_unlisted_parts(&*store, &mut entries)?;
        Ok(Self { store, entries })
    }

    /// Reads the manifest, if a marker is of format 1.
    pub fn old_files(&self) -> Result<OldFiles> {
        let is_old = |entry: &Entry| entry.marker.contents.is_format_1();
        match self.entries.iter().any(is_old) {
            true => OldFiles::read(&*self.store),
            false => Ok(OldFiles::default()),
        }
    }

    pub fn location(&self) -> PathBuf {
        self.store.path("").components().as_path().to_owned()
    }

    /// Copies the parts in `tables` of one version of the recording to their staged names below
    /// `root`, and gives that version. `None` if the recording has been removed.
    pub fn copy(&self, entry: &Entry, tables: &[Table], root: &Path) -> Result<Option<Files>> {
        copy(
            &*self.store,
            entry.marker.clone(),
            entry.staged,
            tables,
            root,
        )
    }
}

fn open_store(location: &Path) -> Result<Arc<dyn Store>> {
    match location.is_file() {
        true => Err(not_a_dataset(location)),
        false => store::open(location),
    }
}

pub fn not_a_dataset(location: &Path) -> Error {
    Error::input(
        location,
        "is not a dataset, or holds no complete recording. \
         Make one with: etm2parquet convert perf.data -o DIR",
    )
}

/// The recordings that have a marker.
pub fn published(store: &dyn Store) -> Result<BTreeSet<String>> {
    let names = store.list(Table::Recordings.name())?;
    let parts = names.iter().filter_map(|name| layout::parse_part(name));
    Ok(parts
        .filter(|(_, part)| *part == 0)
        .map(|(id, _)| id.to_owned())
        .collect())
}

impl Entry {
    /// `None` if the recording is not in the dataset.
    fn read(store: &dyn Store, id: &str, journals: &[Journal]) -> Result<Option<Self>> {
        let try_with = |journals: &[Journal]| -> Result<_> {
            let is_put = journals
                .iter()
                .any(|journal| journal.put.iter().any(|put| put == id));
            if is_put && let Some(file) = store.read(&layout::staged_marker(id))? {
                return Ok(Some((file, true)));
            }
            Ok(store.read(&layout::marker(id))?.map(|file| (file, false)))
        };
        let found = match try_with(journals)? {
            // A replacement may have begun since the journals were read.
            None => try_with(&Journal::pending(store)?)?,
            found => found,
        };
        Ok(found.map(|(file, staged)| {
            let parsed = Marker::parse(id, file.clone(), &store.path(&layout::marker(id)));
            let blank = || Marker {
                row: RecordingRow {
                    recording: id.to_owned(),
                    ..RecordingRow::default()
                },
                contents: Contents::default(),
                file,
            };
            Self {
                damage: parsed.as_ref().err().cloned(),
                marker: parsed.unwrap_or_else(|_| blank()),
                staged,
            }
        }))
    }
}

/// A marker of format 1 lists no parts, so they are taken from the tables' folders.
fn list_unlisted_parts(store: &dyn Store, entries: &mut [Entry]) -> Result<()> {
    let markers = entries.iter_mut().map(|entry| &mut entry.marker);
    let mut unlisted = Vec::from_iter(markers.filter(|marker| marker.contents.parts.is_empty()));
    if unlisted.is_empty() {
        return Ok(());
    }
    for table in layout::part_tables() {
        let names = store.list(table.name())?;
        let mut counts = BTreeMap::new();
        for (id, part) in names.iter().filter_map(|name| layout::parse_part(name)) {
            let count = counts.entry(id).or_insert(0);
            *count = (part + 1).max(*count);
        }
        for marker in &mut unlisted {
            let count = counts.get(&*marker.row.recording).copied().unwrap_or(1);
            (marker.contents.parts).insert(table.name().to_owned(), vec![None; count]);
        }
    }
    Ok(())
}

/// Takes no lock: a copy counts if the marker is the same after it as before.
pub fn copy(
    store: &dyn Store,
    mut marker: Marker,
    mut staged: bool,
    tables: &[Table],
    root: &Path,
) -> Result<Option<Files>> {
    let id = &marker.row.recording.clone();
    let mut failed_before = false;
    for _ in 0..MAX_COPIES {
        let copied = copy_parts(store, &marker, staged, tables, root);
        let journals = if staged {
            Journal::pending(store)?
        } else {
            Vec::new()
        };
        let Some(now) = Entry::read(store, id, &journals)? else {
            return Ok(None);
        };
        staged = now.staged;
        if let Some(damage) = now.damage {
            return Err(damage);
        } else if now.marker.file != marker.file {
            (marker, failed_before) = (now.marker, false);
        } else if copied.is_ok() || std::mem::replace(&mut failed_before, true) {
            return copied.map(|()| {
                Some(Files {
                    marker,
                    location: store.path(""),
                    root: root.to_owned(),
                    staged: true,
                    _folder: None,
                })
            });
        }
    }
    Err(keeps_changing(&store.path(&layout::marker(id))))
}

pub fn keeps_changing(name: &Path) -> Error {
    Error::input(
        name,
        "keeps changing while it is read. Run the command again later",
    )
}

fn copy_parts(
    store: &dyn Store,
    marker: &Marker,
    staged: bool,
    tables: &[Table],
    root: &Path,
) -> Result<()> {
    let id = &marker.row.recording;
    for &table in tables {
        for (part, written) in marker.contents.parts(table).iter().enumerate() {
            let staged_name = layout::staged_part(table, id, part);
            let (published, to) = (layout::part(table, id, part), root.join(&staged_name));
            let size = match staged {
                true => store.fetch(&staged_name, &to)?,
                false => None,
            };
            let size = size.map_or_else(|| store.fetch(&published, &to), |size| Ok(Some(size)))?;
            match (size, *written) {
                (None, _) => return Err(damaged(&store.path(&published), "is missing")),
                (Some(size), Some(written)) if size != written => {
                    let cause = format!("has {size} bytes, and was written with {written}");
                    return Err(damaged(&store.path(&published), cause));
                }
                _ => {}
            }
        }
    }
    Ok(())
}
