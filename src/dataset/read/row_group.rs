//! A row group of a table, which one thread scans while others scan the rest.

use crate::dataset::file::projection;
use crate::dataset::files::Files;
use crate::dataset::row::Row;
use crate::error::Result;
use crate::schema::Table;

pub struct RowGroup<'a> {
    files: &'a Files,
    table: Table,
    part: usize,
    index: usize,
}

impl<'a> RowGroup<'a> {
    pub(super) fn all(files: &'a Files, table: Table) -> Result<Vec<Self>> {
        let mut groups = Vec::new();
        for part in 0..files.marker.contents.parts(table).len() {
            let name = files.name(table, part);
            let group = |index| Self {
                files,
                table,
                part,
                index,
            };
            groups.extend((0..files.open(table, part, &name)?.row_groups()).map(group));
        }
        Ok(groups)
    }

    pub fn scan(&self, columns: &[&str], mut visit: impl FnMut(&Row) -> Result<()>) -> Result<()> {
        let (name, recording) = (
            self.files.name(self.table, self.part),
            &self.files.marker.row,
        );
        // Readers of one open file would share its position.
        let file = self.files.open(self.table, self.part, &name)?;
        let (group, columns) = (self.index..self.index + 1, projection(self.table, columns));
        file.scan_row_groups(group, &columns, &mut |batch, rows| {
            (0..rows).try_for_each(|index| visit(&Row::new(recording, batch, index)))
        })
    }
}
