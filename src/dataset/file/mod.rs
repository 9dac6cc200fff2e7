//! Reads one Parquet file of a dataset, and writes one anew in today's schema.
//!
//! Scans use the `parquet` crate's column readers, and not its Arrow reader. An archive has tens
//! of thousands of small files, for each of which that one builds a schema and a zstd context for
//! each column, and then copies every string. Arrow is used only to write a file anew. Small row
//! groups take a shorter way still, through `whole` and `direct`.

mod batch;
mod damage;
mod direct;
mod leaf;
mod pages;
mod rewrite;
mod table_file;
#[cfg(test)]
mod tests;
mod whole;

pub use self::batch::{Column, Values};
pub use self::damage::damaged;
pub use self::rewrite::writer;
pub use self::table_file::{TableFile, is_known_version, projection};
