//! The dataset: a folder of Parquet files for each table.

mod layout;
mod local;
pub mod read;
mod s3;
mod store;
mod writer;

pub use layout::folders;
pub use s3::{Bucket, Object, is_url};
pub use writer::{Entry, Totals, Writer};
