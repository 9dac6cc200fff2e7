//! Brings a dataset of an older format up to date.
//!
//! Each small table that has gained columns is written anew, with NULL in them, and takes the old
//! one's place in one step. The markers follow, and `_format_version` comes last, so a killed
//! migration is simply done again.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::draft::upgrade;
use super::index::index_name;
use crate::dataset::catalog::Catalog;
use crate::dataset::file::TableFile;
use crate::dataset::layout::{self, UNFINISHED};
use crate::dataset::marker::Marker;
use crate::dataset::store::{Store, write_error};
use crate::error::{Error, ErrorKind, Result};
use crate::schema::Table;
use crate::scratch::Scratch;
use crate::{interrupt, parallel};

/// The caller keeps readers out.
pub fn migrate(store: &Arc<dyn Store>) -> Result<()> {
    let scratch = Scratch::default();
    let folder = match store.folder() {
        Some(root) => root.join(UNFINISHED).join(".migration"),
        None => scratch.path()?.join("migration"),
    };
    let migrated = Migration::run(store, &folder);
    _ = fs::remove_dir_all(folder);
    migrated
}

struct Migration<'a> {
    store: &'a dyn Store,
    /// Where the new files are written.
    folder: &'a Path,
}

/// A part's size from now on, and its new file if it needs one.
type Migrated = (u64, Option<(PathBuf, String)>);

impl Migration<'_> {
    fn run(store: &Arc<dyn Store>, folder: &Path) -> Result<()> {
        let catalog = Catalog::read(store.clone())?;
        let (old_files, entries) = (catalog.old_files()?, catalog.entries);
        // Converting a recording whose marker is damaged replaces all of it.
        let sound = entries.into_iter().filter(|entry| entry.damage.is_none());
        let mut markers = Vec::from_iter(sound.map(|entry| entry.marker));
        if markers.is_empty() {
            return Ok(());
        }
        markers.iter_mut().for_each(|one| old_files.describe(one));
        let index = Vec::from_iter(markers.iter().filter_map(index_name));
        let written = parallel::map(&index, store.requests_at_once(), |name| {
            store.write(name, b"")
        });
        written.into_iter().collect::<Result<()>>()?;
        store.sync(&index)?;

        fs::create_dir_all(folder).map_err(|cause| write_error(folder, cause))?;
        let migration = Migration {
            store: &**store,
            folder,
        };
        for table in layout::part_tables() {
            migration.table(table, &mut markers)?;
        }
        let mut files = Vec::new();
        for marker in &mut markers {
            let name = layout::marker(&marker.row.recording);
            marker.rewrite(&store.path(&name))?;
            let (path, name) = migration.new_file(&name);
            fs::write(&path, &marker.file).map_err(|cause| write_error(&path, cause))?;
            files.push((path, name));
        }
        store.swap(Table::Recordings.name(), &files)
    }

    /// Where to write the new file for `name`, and what it is called in its table's folder.
    fn new_file(&self, name: &str) -> (PathBuf, String) {
        let (_, file_name) = name.split_once('/').unwrap_or_default();
        (
            self.folder.join(format!("{file_name}.new")),
            file_name.to_owned(),
        )
    }

    fn table(&self, table: Table, markers: &mut [Marker]) -> Result<()> {
        let parts = |marker: &Marker| {
            let sizes = marker.contents.parts(table).iter().enumerate();
            let part = |(part, &size)| {
                self.part(
                    table,
                    &layout::part(table, &marker.row.recording, part),
                    size,
                )
            };
            sizes.map(part).collect::<Result<Vec<_>>>()
        };
        let threads = self.store.requests_at_once().max(parallel::cores());
        let migrated = parallel::map(markers, threads, parts);
        let mut files = Vec::new();
        for (marker, parts) in markers.iter_mut().zip(migrated) {
            let (sizes, new): (Vec<_>, Vec<_>) = parts?.into_iter().unzip();
            let sizes = sizes.into_iter().map(Some).collect();
            marker.contents.parts.insert(table.name().to_owned(), sizes);
            files.extend(new.into_iter().flatten());
        }
        if files.is_empty() {
            return Ok(());
        }
        self.store.swap(table.name(), &files)
    }

    /// A part that is missing or damaged is given the size 0, which no sound part has.
    fn part(&self, table: Table, name: &str, listed: Option<u64>) -> Result<Migrated> {
        const LOST: Migrated = (0, None);
        let shown = self.store.path(name);
        if interrupt::requested().is_some() {
            return Err(Error::output(
                shown,
                "interrupted. Run the same command to go on",
            ));
        }
        if let Some(size) = listed {
            return Ok((size, None));
        }
        let (new, file_name) = self.new_file(name);
        let copy = new.with_extension("old");
        let path = match self.store.folder() {
            Some(root) => root.join(name),
            // These never change, and are too large to download for a look at their footers.
            None if matches!(table, Table::Branches | Table::Instructions) => {
                return Ok((self.store.sizes(&[name.to_owned()])?[0].unwrap_or(0), None));
            }
            None if self.store.fetch(name, &copy)?.is_none() => return Ok(LOST),
            None => copy.clone(),
        };
        let size_of = |path: &Path| path.metadata().map_or(0, |file| file.len());
        let size = size_of(&path);
        let file = match File::open(&path) {
            Ok(file) => file,
            Err(cause) if cause.kind() == std::io::ErrorKind::NotFound => return Ok(LOST),
            Err(cause) => return Err(Error::input(shown, &cause).caused_by(cause)),
        };
        _ = fs::remove_file(copy);
        match TableFile::open(table, file, size, &shown) {
            Ok(file) if file.is_current() => Ok((size, None)),
            Ok(file) => match upgrade(file, &new) {
                Ok(()) => Ok((size_of(&new), Some((new, file_name)))),
                Err(error) if error.kind() == ErrorKind::Input => Ok(LOST),
                Err(error) => Err(error),
            },
            Err(_) => Ok(LOST),
        }
    }
}
