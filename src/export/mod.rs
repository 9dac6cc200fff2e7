//! Profiles for compilers and viewers, made from a dataset.

mod autofdo;
mod bolt;
mod call_tree;
mod counts;
mod folded;
mod function;
mod lcov;
mod llvm_profgen;
mod numbering;
mod perf_data;
mod perfetto;
mod pprof;
mod protobuf;
mod recordings;
mod scratch;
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
    /// Instruction samples with last branches, for `perf report`; needs `convert --itrace=iNil`
    PerfData,
    /// Instructions and calls by call stack, for `go tool pprof`
    Pprof,
    /// Instructions by call stack, for flame-graph tools
    Folded,
    /// Coverage of lines, functions and branches, for `genhtml`; needs binaries with DWARF
    Lcov,
    /// Timeline of calls by thread, for Perfetto; needs `convert --calls`
    Perfetto,
}

impl Format {
    pub fn write(self, request: &Request<'_>, out: &mut dyn Write) -> Result<()> {
        match self {
            Self::Autofdo => autofdo::write(request, out),
            Self::LlvmProfgen => llvm_profgen::write(request, out),
            Self::Bolt => bolt::write(request, out),
            Self::PerfData => perf_data::write(request, out),
            Self::Pprof => pprof::write(request, out),
            Self::Folded => folded::write(request, out),
            Self::Lcov => lcov::write(request, out),
            Self::Perfetto => perfetto::write(request, out),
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
