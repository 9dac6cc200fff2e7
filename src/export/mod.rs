//! Profiles for compilers and viewers, made from a dataset.

mod autofdo;
mod bolt;
mod counts;
mod llvm_profgen;
mod selection;

use std::io::{self, Write};
use std::path::Path;

use crate::dataset::read::Dataset;
use crate::error::{Error, Result};

/// What to export.
pub struct Request<'a> {
    pub dataset: &'a Dataset,
    /// The value of `--binary`, which [`selection::Selection`] resolves.
    pub binary: Option<&'a str>,
    /// The name that errors give the output.
    pub output: &'a Path,
}

impl Request<'_> {
    pub fn write_error(&self, cause: io::Error) -> Error {
        Error::output(self.output, cause)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Text profile of one binary, for `create_gcov --profiler=text` and GCC
    Autofdo,
    /// Profile of one binary, for `llvm-profgen --unsymbolized-profile` and Clang
    LlvmProfgen,
    /// Pre-aggregated profile of one binary, for `perf2bolt --pa`
    Bolt,
}

impl Format {
    pub fn write(self, request: &Request<'_>, out: &mut dyn Write) -> Result<()> {
        match self {
            Self::Autofdo => autofdo::write(request, out),
            Self::LlvmProfgen => llvm_profgen::write(request, out),
            Self::Bolt => bolt::write(request, out),
        }
    }

    /// What would make the format's consumer ignore this export without saying so.
    pub fn warning(self, request: &Request<'_>) -> Result<Option<String>> {
        match self {
            Self::Autofdo => autofdo::warning(request),
            _ => Ok(None),
        }
    }
}
