//! Rows to Parquet: which value goes in which column, and (`pages`) how it is encoded.

mod binaries;
mod branches;
mod columns;
mod file;
mod instructions;
mod numbering;
mod pages;
mod summaries;
mod timeline;

pub use binaries::{BinaryRow, binaries};
pub use branches::branches;
pub use file::{Destination, Files};
pub use instructions::instructions;
pub use pages::Encoded;
pub use summaries::{LineRow, SymbolRow, blocks, calls, edges, lines, stacks, symbols};
pub use timeline::{events, gaps, mappings, recording, slices, streams, threads};

use crate::schema::Table;
use crate::synth::SynthContext;
use pages::RowGroup;

/// What every table of a recording is made from.
#[derive(Clone, Copy)]
pub struct Source<'a> {
    /// The `recording` column.
    pub id: &'a str,
    pub synth: &'a SynthContext<'a>,
}

impl Source<'_> {
    fn row_group(&self, table: Table, rows: usize) -> RowGroup {
        let mut group = RowGroup::new(table, rows);
        group.put_constant("recording", self.id);
        group
    }
}
