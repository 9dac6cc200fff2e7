//! What every table of a recording is made from.

use crate::parquet::RowGroup;
use crate::schema::Table;
use crate::synth::SynthContext;

#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// The `recording` column.
    pub id: &'a str,
    pub synth: &'a SynthContext<'a>,
}

impl Source<'_> {
    /// A row group that has its `recording` column.
    pub(super) fn row_group(&self, table: Table, rows: usize) -> RowGroup {
        let mut group = RowGroup::new(table, rows);
        group.put_constant("recording", self.id);
        group
    }
}
