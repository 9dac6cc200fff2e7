//! The dataset: a folder of Parquet files for each table.
//!
//! A recording is in the dataset once its *marker*, its file in `recordings`, is. The marker lists
//! the recording's other files, its *parts*. `store` is the folder or the bucket, `write` changes
//! a dataset, and `read` gives an unchanging view of one.

mod catalog;
mod file;
mod files;
mod format_1;
mod journal;
mod layout;
mod marker;
pub mod read;
mod recording_row;
mod row;
mod store;
pub mod write;

pub use catalog::{Catalog, Entry};
pub use files::Files;
pub use format_1::OldFiles;
pub use layout::{folders, part_tables};
pub use marker::Marker;
pub use recording_row::{Label, Labels, RecordingRow, Totals};
