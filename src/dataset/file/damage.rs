//! The errors for a file of a dataset that cannot be read.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use crate::error::{Error, Result};

/// Runs a step of the Parquet reader, which panics on some damage that it does not foresee.
pub fn decode<T, E: std::error::Error + Send + Sync + 'static>(
    name: &Path,
    step: impl FnOnce() -> Result<T, E>,
) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(step)) {
        Ok(result) => {
            result.map_err(|error| damaged(name, format!("is damaged ({error})")).caused_by(error))
        }
        Err(_) => Err(damaged(name, "is damaged")),
    }
}

pub fn damaged(name: &Path, cause: impl Display) -> Error {
    let remedy = "Convert the recording again with --force, or take it out with etm2parquet remove";
    Error::input(name, format!("{cause}. {remedy}"))
}

pub fn no_column(name: &Path, column: &str) -> Error {
    damaged(name, format!("has no column {column} of the right type"))
}
