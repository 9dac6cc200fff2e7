//! What every table of a recording is made from.

use crate::parquet::{Encoded, RowGroup};
use crate::schema::Table;
use crate::synth::SynthContext;

/// The rows in a row group of every table but `branches` and `instructions`.
pub const GROUP_ROWS: usize = 1 << 16;

#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// The `recording` column.
    pub id: &'a str,
    pub synth: &'a SynthContext<'a>,
}

impl Source<'_> {
    /// Encodes as many row groups as `rows` fill.
    pub fn row_groups<T>(
        self,
        rows: &[T],
        table: fn(Source<'_>, &[T]) -> Encoded,
    ) -> impl Iterator<Item = Encoded> {
        rows.chunks(GROUP_ROWS).map(move |rows| table(self, rows))
    }

    /// A row group that has its `recording` column.
    pub(super) fn row_group(&self, table: Table, rows: usize) -> RowGroup {
        let mut group = RowGroup::new(table, rows);
        group.put_constant("recording", self.id);
        group
    }
}
