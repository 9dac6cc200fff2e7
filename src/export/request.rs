//! What every format is given.

use std::io;
use std::path::Path;

use super::perfetto::MinLength;
use crate::dataset::read::Dataset;
use crate::error::Error;
use crate::profile::Weight;

/// What to export.
pub struct Request<'a> {
    pub dataset: &'a Dataset,
    /// The value of `--binary`, which `Selection` resolves.
    pub binary: Option<&'a str>,
    /// What `pprof` and `folded` weigh stacks by.
    pub weight: Weight,
    /// Whether those have inlined calls and lines.
    pub with_inlined: bool,
    /// With `--contexts`, the most calls that a context keeps.
    pub context_depth: Option<usize>,
    /// `perfetto` leaves out shorter calls.
    pub min_length: Option<MinLength>,
    /// The name that errors give the output.
    pub output: &'a Path,
}

impl Request<'_> {
    pub fn write_error(&self, cause: io::Error) -> Error {
        Error::output(self.output, &cause).caused_by(cause)
    }
}
