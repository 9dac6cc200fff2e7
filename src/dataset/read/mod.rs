//! Reads the tables of a dataset's complete recordings.

mod choice;
mod dataset;
pub mod line_counts;
pub mod name;
mod numbering;
mod row_group;
mod stack_shares;

pub use choice::Choice;
pub use dataset::Dataset;
pub use numbering::Numbering;
pub use row_group::RowGroup;
pub use stack_shares::StackShares;

pub use super::recording_row::RecordingRow;
pub use super::row::Row;
