//! Encodes columns as Parquet pages, and appends them to files. It knows nothing of traces.
//!
//! The `parquet` crate's Arrow writer looks at every value of every column, which would take
//! several times as long as decoding. Here a column is given as a short list of *items* and a
//! [`Layout`] that says which item each row has, so a value is looked at once for each run or
//! dictionary entry. Each column chunk is one version 1 data page, after a dictionary page if it
//! needs one, compressed with zstd. The `parquet` crate writes the page headers and the footer.
//!
//! ```text
//! columns ─► row_group ─► values, dictionary ─► page ─────────► chunk ─► files
//!                         indexed, delta, rle   levels, compress
//! ```
//!
//! A percentage beside a trick is the processor time that a conversion takes more without it, on
//! the recording where it gains most. Running the inner loops `vectorised` gains 3% to 6%;
//! what they call is `inline(always)` because only inlined code is compiled that way.
//!
//! The formats are those of [Encodings.md] in Parquet's specification, and of [RFC 8878] for zstd.
//!
//! [Encodings.md]: https://github.com/apache/parquet-format/blob/master/Encodings.md
//! [RFC 8878]: https://www.rfc-editor.org/rfc/rfc8878

mod chunk;
mod columns;
mod compress;
mod delta;
mod delta_runs;
mod dictionary;
mod files;
mod indexed;
mod levels;
mod page;
mod rle;
mod row_group;
mod statistics;
#[cfg(test)]
mod tests;
mod values;

pub use columns::{Classes, Columns};
pub use delta::Progression;
pub use delta_runs::DeltaRuns;
pub use files::{Destination, Files, Placeholders};
pub use indexed::IndexedRows;
pub use levels::Lists;
pub use row_group::{Encoded, Layout, RowGroup};
