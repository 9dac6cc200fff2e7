//! Profiles for compilers and viewers, made from a dataset.

mod autofdo;
mod bolt;
mod contexts;
mod counts;
mod folded;
mod function;
mod lcov;
mod llvm_profgen;
mod perf_data;
mod perfetto;
mod pprof;
mod protobuf;
mod recordings;
mod request;
mod scratch;
mod selection;
mod stacks;

use std::io::Write;

pub use self::contexts::TABLES as CONTEXT_TABLES;
pub use self::perfetto::MinLength;
pub use self::request::Request;
use crate::dataset::read::StackShares;
use crate::error::Result;
use crate::schema::Table;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Text profile of one binary, for `create_gcov --profiler=text` and GCC
    Autofdo,
    /// Profile of one binary, for `llvm-profgen --unsymbolized-profile` and Clang
    LlvmProfgen,
    /// Pre-aggregated profile of one binary, for `perf2bolt --pa`
    Bolt,
    /// Samples with last branches or call chains, for `perf report`; needs `l` or `g` in `convert --itrace`
    PerfData,
    /// Instructions and calls by call stack and line, for `go tool pprof`
    Pprof,
    /// Instructions by call stack, for flame-graph tools
    Folded,
    /// Coverage of lines, functions and branches, for `genhtml`; needs binaries with DWARF
    Lcov,
    /// Timeline of calls by thread, for Perfetto; needs `convert --calls`
    Perfetto,
}

impl Format {
    /// The tables that it reads.
    pub fn tables(self) -> &'static [Table] {
        use Table::*;
        match self {
            Self::Autofdo | Self::LlvmProfgen | Self::Bolt => &[Binaries, Symbols, Blocks, Edges],
            Self::PerfData => &[Binaries, Symbols, Mappings, Instructions, Stacks],
            Self::Pprof | Self::Folded => &[Binaries, Stacks, Lines, Edges],
            Self::Lcov => &[Binaries, Symbols, Blocks, Edges, Lines],
            Self::Perfetto => &[Binaries, Threads, Calls, Stacks],
        }
    }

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

    /// What the format's consumer would ignore or misread without saying so.
    pub fn warning(self, request: &Request<'_>) -> Result<Option<String>> {
        match self {
            Self::Autofdo => autofdo::warning(request),
            Self::Pprof | Self::Folded | Self::Perfetto => {
                Ok(StackShares::read(request.dataset)?.sentence())
            }
            _ => Ok(None),
        }
    }
}
