//! The dataset: a folder of Parquet files for each table.

pub mod read;
