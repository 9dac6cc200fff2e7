//! An unchanging view of the chosen recordings.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::choice::Choice;
use super::row_group::RowGroup;
use crate::dataset::catalog::{Catalog, Entry, keeps_changing, not_a_dataset};
use crate::dataset::file::projection;
use crate::dataset::files::Files;
use crate::dataset::recording_row::RecordingRow;
use crate::dataset::row::Row;
use crate::dataset::store::Lock;
use crate::error::{Error, Result};
use crate::parallel;
use crate::schema::Table;
use crate::scratch::Scratch;

/// How often a bucket is read before it is taken to be changing without end.
const MAX_READINGS: usize = 10;

/// In a folder, a lock holds replacements and removals off. A bucket's tables are downloaded.
#[derive(Clone)]
pub struct Dataset {
    view: Arc<View>,
    /// The recordings of `view` that this value stands for.
    range: Range<usize>,
}

struct View {
    location: PathBuf,
    tables: Vec<Table>,
    rows: Vec<RecordingRow>,
    files: Vec<Files>,
    warning: Option<String>,
    _lock: Lock,
    _scratch: Scratch,
}

impl Dataset {
    /// Only `tables` may be scanned.
    pub fn open(location: &Path, choice: &Choice, tables: &[Table]) -> Result<Self> {
        for _ in 0..MAX_READINGS {
            if let Some(view) = View::open(location, choice, tables)? {
                return Ok(Self {
                    range: 0..view.rows.len(),
                    view: Arc::new(view),
                });
            }
        }
        Err(keeps_changing(location))
    }

    pub fn location(&self) -> &Path {
        &self.view.location
    }

    /// What the user should know of the choice.
    pub fn warning(&self) -> Option<&str> {
        self.view.warning.as_deref()
    }

    /// In the order of their fingerprints; never empty.
    pub fn recordings(&self) -> &[RecordingRow] {
        &self.view.rows[self.range.clone()]
    }

    /// Cuts it into datasets of up to this many recordings, in order.
    pub fn chunks(&self, recordings: usize) -> Vec<Self> {
        let chunk = |start: usize| Self {
            view: self.view.clone(),
            range: start..self.range.end.min(start + recordings),
        };
        self.range.clone().step_by(recordings).map(chunk).collect()
    }

    /// Visits the table's rows, recording by recording and in file order, reading only `columns`.
    pub fn scan(
        &self,
        table: Table,
        columns: &[&str],
        mut visit: impl FnMut(&Row) -> Result<()>,
    ) -> Result<()> {
        debug_assert!(
            self.view.tables.contains(&table),
            "{table:?} was not opened"
        );
        let columns = projection(table, columns);
        (self.view.files[self.range.clone()].iter())
            .try_for_each(|files| files.scan_projected(table, &columns, &mut visit))
    }

    /// The table's row groups in order, for threads to scan side by side.
    pub fn row_groups(&self, table: Table) -> Result<Vec<RowGroup<'_>>> {
        let mut groups = Vec::new();
        for files in &self.view.files[self.range.clone()] {
            groups.extend(RowGroup::all(files, table)?);
        }
        Ok(groups)
    }
}

impl View {
    /// `None` if a recording went while a bucket was read: another may have taken its place.
    fn open(location: &Path, choice: &Choice, tables: &[Table]) -> Result<Option<Self>> {
        let (mut catalog, lock) = Catalog::open_locked(location)?;
        if catalog.entries.is_empty() {
            return Err(not_a_dataset(location));
        }
        if let Some(damage) = catalog
            .entries
            .iter()
            .find_map(|entry| entry.damage.clone())
        {
            return Err(damage);
        }
        let warning = choice.apply(std::slice::from_mut(&mut catalog))?;
        if catalog.entries.is_empty() {
            let none = Choice::of_none(location);
            return Err(warning.map_or(none.clone(), |why| Error::usage(format!("{none}. {why}"))));
        }
        let scratch = Scratch::default();
        let files = match catalog.store.folder() {
            Some(root) => {
                let in_place = |entry: Entry| Files {
                    marker: entry.marker,
                    location: location.to_owned(),
                    root: root.to_owned(),
                    staged: entry.staged,
                    _folder: None,
                };
                Some(Vec::from_iter(catalog.entries.into_iter().map(in_place)))
            }
            None => {
                let (root, threads) = (scratch.path()?, catalog.store.requests_at_once());
                let copy = |entry| catalog.copy(entry, tables, root);
                parallel::map(&catalog.entries, threads, copy)
                    .into_iter()
                    .collect::<Result<_>>()?
            }
        };
        Ok(files.map(|files| Self {
            location: location.to_owned(),
            tables: tables.to_owned(),
            rows: files.iter().map(|files| files.marker.row.clone()).collect(),
            files,
            warning,
            _lock: lock,
            _scratch: scratch,
        }))
    }
}
