//! Converts Arm CoreSight instruction traces in `perf.data` files to Parquet tables.
#![allow(dead_code)]

mod address;
mod binary;
mod coresight;
mod error;
mod gap;
mod isa;
mod perfdata;
mod recording;
mod schema;

pub use error::{Error, ErrorKind, Result};
pub use schema::Table;
