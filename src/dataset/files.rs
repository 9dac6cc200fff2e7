//! One recording's parts on the local disk.

use std::fs::File;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use arrow_schema::FieldRef;
use tempfile::TempDir;

use super::file::{TableFile, damaged, projection};
use super::layout;
use super::marker::Marker;
use super::row::Row;
use crate::error::{Error, Result};
use crate::schema::Table;

pub struct Files {
    pub marker: Marker,
    /// The dataset, as messages name it.
    pub(super) location: PathBuf,
    /// The dataset's folder, or one that holds a copy of the parts.
    pub(super) root: PathBuf,
    /// Some or all of the parts may have their staged names.
    pub(super) staged: bool,
    /// Keeps a copy alive.
    pub(super) _folder: Option<Arc<TempDir>>,
}

impl Files {
    /// Visits the table's rows in file order, reading only `columns`.
    pub fn scan(
        &self,
        table: Table,
        columns: &[&str],
        mut visit: impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        self.scan_projected(table, &projection(table, columns), &mut visit)
    }

    pub(super) fn scan_projected(
        &self,
        table: Table,
        columns: &[FieldRef],
        visit: &mut impl FnMut(&Row<'_>) -> Result<()>,
    ) -> Result<()> {
        let recording = &self.marker.row;
        for part in 0..self.marker.contents.parts(table).len() {
            let name = self.name(table, part);
            self.open(table, part, &name)?
                .scan(columns, &mut |batch, rows| {
                    (0..rows).try_for_each(|index| visit(&Row::new(recording, batch, index)))
                })?;
        }
        Ok(())
    }

    /// What messages call a part.
    pub(super) fn name(&self, table: Table, part: usize) -> PathBuf {
        (self.location).join(layout::part(table, &self.marker.row.recording, part))
    }

    pub(super) fn open<'a>(
        &self,
        table: Table,
        part: usize,
        name: &'a Path,
    ) -> Result<TableFile<'a>> {
        let id = &self.marker.row.recording;
        let open = |name: String| File::open(self.root.join(name));
        let staged = self
            .staged
            .then(|| open(layout::staged_part(table, id, part)).ok());
        let file = (staged.flatten()).map_or_else(|| open(layout::part(table, id, part)), Ok);
        let (size, file) = match file.and_then(|file| Ok((file.metadata()?.len(), file))) {
            Ok(opened) => opened,
            Err(cause) if cause.kind() == ErrorKind::NotFound => {
                return Err(damaged(name, "is missing"));
            }
            Err(cause) => return Err(Error::input(name, &cause).caused_by(cause)),
        };
        TableFile::open(table, file, size, name)
    }
}
