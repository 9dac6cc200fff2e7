//! Which value goes in which column of each table. `parquet` does the encoding.

mod binaries;
mod branches;
mod columns;
mod instructions;
mod numbering;
mod source;
mod summaries;
mod timeline;

pub use binaries::{BinaryRow, binaries};
pub use branches::branches;
pub use instructions::instructions;
pub use source::{GROUP_ROWS, Source};
pub use summaries::{LineRow, SymbolRow, blocks, calls, edges, lines, stacks, symbols};
pub use timeline::{events, gaps, mappings, recording, slices, streams, threads};

pub use crate::parquet::{Destination, Encoded, Files};
