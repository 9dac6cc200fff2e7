//! Converts Arm CoreSight instruction traces in `perf.data` files to Parquet tables.
//!
//! [`convert`] adds recordings to a dataset on disk. [`Recording`] gives one recording's tables
//! as Arrow batches:
//!
//! ```
//! use etm2parquet::{Options, Recording, Table};
//!
//! let options = Options::default().symfs("examples/demo/symfs");
//! let recording = Recording::open("examples/demo/perf.data", &options)?;
//! let mut rows = 0;
//! for batch in recording.batches(Table::Branches)? {
//!     rows += batch?.num_rows();
//! }
//! assert!(rows > 0);
//! # Ok::<(), etm2parquet::Error>(())
//! ```
//!
//! Inputs and binaries are mapped into memory. The first map installs a SIGBUS handler, so that a
//! file which is cut meanwhile gives an [`Error`]. Any other SIGBUS goes to the previous handler.
#![warn(missing_docs)]
// What only the command uses is left to the linker; the default build finds what nothing uses.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod address;
#[cfg(feature = "cli")]
mod annotate;
mod api;
mod batch;
mod binary;
#[cfg(feature = "cli")]
mod calls;
#[cfg(feature = "cli")]
mod cli;
mod coresight;
mod cpu;
mod dataset;
mod error;
#[cfg(feature = "cli")]
mod export;
mod flow;
#[cfg(fuzzing)]
pub mod fuzzing;
mod gallop;
mod gap;
mod info;
mod input;
mod interner;
mod interrupt;
mod isa;
mod lineage;
mod lookup;
mod mapped;
mod matching;
mod number;
mod parallel;
mod parquet;
mod perfdata;
mod pipeline;
#[cfg(feature = "cli")]
mod profile;
mod recording;
#[cfg(feature = "cli")]
mod report;
mod s3;
mod schema;
mod scratch;
mod settings;
mod sorted;
#[cfg(feature = "cli")]
mod spelling;
mod synth;
mod table;
mod text;
mod varint;

pub use api::{Batches, Conversion, Options, Outcome, Recording, Totals, convert};
#[cfg(feature = "cli")]
pub use cli::run_command;
pub use error::{Error, ErrorKind, Result};
pub use schema::Table;
/// The version of Arrow whose types this crate gives.
pub use {arrow_array, arrow_schema};
