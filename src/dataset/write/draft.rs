//! A recording's files while they are written.

use std::fs::{self, File};
use std::path::{Path, PathBuf};

use crate::dataset::file::TableFile;
use crate::dataset::files::Files;
use crate::dataset::layout;
use crate::dataset::marker::Marker;
use crate::dataset::store::{Lock, write_error};
use crate::error::{Error, Result};
use crate::schema::Table;

/// Dropping it discards the files.
pub struct Draft {
    pub(super) id: String,
    pub(super) root: PathBuf,
    /// In a bucket, the version that was published when the draft was begun.
    pub(super) found: Option<u64>,
    pub(super) _lock: Lock,
}

impl Draft {
    /// The folder below which the parts have their staged names.
    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Where to create a part.
    pub fn path(&self, table: Table, part: usize) -> PathBuf {
        self.root.join(layout::staged_part(table, &self.id, part))
    }

    /// The files that a conversion has written, of which each table has the given number.
    pub fn converted(&self, parts: &[(Table, usize)]) -> Result<Files> {
        let path = self.path(Table::Recordings, 0);
        let file = fs::read(&path).map_err(|cause| write_error(&path, cause))?;
        let mut marker = Marker::parse(&self.id, file.into(), &path)?;
        for &(table, count) in parts
            .iter()
            .filter(|(table, _)| *table != Table::Recordings)
        {
            self.measure(&mut marker, table, count)?;
        }
        Ok(Files {
            marker,
            location: self.root.clone(),
            root: self.root.clone(),
            staged: true,
            _folder: None,
        })
    }

    /// Checks the parts that were copied from another dataset, and gives them today's columns.
    pub fn upgrade(&self, files: &mut Files) -> Result<()> {
        for table in layout::part_tables() {
            let count = files.marker.contents.parts(table).len();
            for part in 0..count {
                let name = files.name(table, part);
                let file = files.open(table, part, &name)?;
                if !file.is_current() {
                    // `file` has the old one open, or has read it.
                    let path = self.path(table, part);
                    fs::remove_file(&path).map_err(|cause| write_error(&path, cause))?;
                    upgrade(file, &path)?;
                }
            }
            self.measure(&mut files.marker, table, count)?;
        }
        Ok(())
    }

    fn measure(&self, marker: &mut Marker, table: Table, count: usize) -> Result<()> {
        let size = |part| {
            let path = self.path(table, part);
            let file = path.metadata().map_err(|cause| write_error(&path, cause))?;
            Ok(Some(file.len()))
        };
        let sizes = (0..count).map(size).collect::<Result<_>>()?;
        marker.contents.parts.insert(table.name().to_owned(), sizes);
        Ok(())
    }

    /// Writes the marker as it now stands.
    pub(super) fn write_marker(&self, marker: &mut Marker) -> Result<()> {
        let path = self.path(Table::Recordings, 0);
        marker.rewrite(&path)?;
        // ext4 flushes a file that is truncated and written again.
        _ = fs::remove_file(&path);
        fs::write(&path, &marker.file).map_err(|cause| write_error(&path, cause))
    }
}

/// Writes the rows of `file` to `to`, with today's columns.
pub fn upgrade(file: TableFile<'_>, to: &Path) -> Result<()> {
    let out = File::create(to).map_err(|cause| write_error(to, cause))?;
    file.upgrade(out, |cause| {
        Error::output(to, format!("cannot write: {cause}. Make room there")).caused_by(cause)
    })
}
