//! Converts Arm CoreSight instruction traces in `perf.data` files to Parquet tables.
#![allow(dead_code)]

mod address;
mod batch;
mod binary;
mod cli;
mod coresight;
mod cpu;
mod dataset;
mod error;
mod export;
mod flow;
#[cfg(fuzzing)]
pub mod fuzzing;
mod gap;
mod info;
mod input;
mod isa;
mod perfdata;
mod pipeline;
mod recording;
mod report;
mod schema;
mod scratch;
mod settings;
mod synth;
mod table;
mod text;

pub use cli::run_command;
pub use error::{Error, ErrorKind, Result};
pub use schema::Table;
