//! The options that several commands have.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};

use clap::Args;
use clap::builder::{PathBufValueParser, TypedValueParser};

use super::output::say;
use crate::binary::SearchPaths;
use crate::coresight::{Architecture, Register};
use crate::input::kallsyms_warning;
use crate::number::Typed;
use crate::pipeline::Engine;
use crate::recording::{ElfAt, Given};
use crate::settings::{Filter, IdList, Itrace, Settings, TimeRanges};

#[derive(Args)]
#[command(next_help_heading = "Where code is found")]
pub struct SearchOptions {
    /// Look for binaries below this folder, at their recorded paths; may be repeated
    #[arg(long, value_name = "DIR", value_parser = existing)]
    symfs: Vec<PathBuf>,
    /// A binary or debug file, or a folder to search at any depth, matched by build ID; may be
    /// repeated
    #[arg(long, value_name = "PATH", value_parser = existing)]
    binaries: Vec<PathBuf>,
    /// perf's build-ID cache [default: ~/.debug]
    #[arg(long, value_name = "DIR", value_parser = existing)]
    buildid_dir: Option<PathBuf>,
    /// The kernel's image
    #[arg(short = 'k', long, value_name = "FILE", value_parser = existing)]
    vmlinux: Option<PathBuf>,
    /// A copy of the recorded machine's /proc/kallsyms
    #[arg(long, value_name = "FILE", value_parser = existing)]
    kallsyms: Option<PathBuf>,
    /// The image of the kernel that guests ran
    #[arg(long, value_name = "FILE", value_parser = existing)]
    guestvmlinux: Option<PathBuf>,
}

/// The options of the commands that read a trace.
#[derive(Args)]
pub struct CodeOptions {
    #[command(flatten)]
    search: SearchOptions,
    /// Carry on, as perf does, where the trace contradicts the binary
    #[arg(long)]
    trust_code: bool,
    #[command(flatten)]
    bare: BareOptions,
}

#[derive(Args)]
#[command(next_help_heading = "Bare buffers and snapshots")]
struct BareOptions {
    /// The inputs are bare trace buffers of this protocol: etm4, ete, etm3 or ptm
    #[arg(long, value_name = "PROTOCOL")]
    raw: Option<Architecture>,
    /// Code that ran, and the hexadecimal address of its first segment [default: where it was
    /// linked]; may be repeated
    #[arg(long, value_name = "FILE[@ADDRESS]")]
    #[arg(value_parser = PathBufValueParser::new().try_map(|text| ElfAt::parse(&in_home(&text))))]
    elf: Vec<ElfAt>,
    /// A register of the trace units, such as TRCIDR8=0x20; may be repeated
    #[arg(long, value_name = "NAME=VALUE", value_delimiter = ',')]
    register: Vec<Register>,
    /// The offset at which a ring that wrapped ends
    #[arg(long, value_name = "N", value_parser = |text: &str| Typed::parse(text)?.decimal_by_default())]
    write_pointer: Option<u64>,
}

#[derive(Args)]
#[command(next_help_heading = "Which rows")]
pub struct RowOptions {
    /// As in perf: b branches, c/r only calls/returns, i1000i instruction samples, l64 last
    /// branches, g call stacks, s100 skip, Z ignore timestamps, T trust them [default: bi10000i]
    #[arg(long, value_name = "SPEC")]
    itrace: Option<Itrace>,
    /// Only these CPUs, such as 0,2-4
    #[arg(short = 'C', long, value_name = "LIST")]
    cpu: Option<IdList>,
    /// Only these processes
    #[arg(long, value_name = "LIST")]
    pid: Option<IdList>,
    /// Only these threads
    #[arg(long, value_name = "LIST")]
    tid: Option<IdList>,
    /// Only this time: START,STOP in seconds, or shares such as 10%/2 or 0%-10%
    #[arg(long, value_name = "RANGE")]
    time: Option<TimeRanges>,
}

/// The options of both `convert` and `script`.
#[derive(Args)]
pub struct DecodeOptions {
    /// Most busy threads [default: all cores]
    #[arg(short, long, value_name = "N")]
    pub jobs: Option<NonZeroUsize>,
    /// Exit with status 3 if any trace could not be decoded
    #[arg(long)]
    pub strict: bool,
    #[command(flatten)]
    rows: RowOptions,
    #[command(flatten)]
    code: CodeOptions,
}

/// A shell leaves the tilde of `--symfs=~/board` alone.
fn in_home(path: &Path) -> PathBuf {
    let below = path.strip_prefix("~").ok().zip(std::env::home_dir());
    below.map_or(path.into(), |(rest, home)| home.join(rest))
}

/// A mistyped path would otherwise show only as gaps.
fn existing(path: &str) -> Result<PathBuf, String> {
    let path = in_home(path.as_ref());
    path.metadata()
        .map(|_| path)
        .map_err(|cause| cause.to_string())
}

impl SearchOptions {
    pub fn paths(self) -> SearchPaths {
        if let Some(warning) = self.kallsyms.as_deref().and_then(kallsyms_warning) {
            say("warning", &warning);
        }
        SearchPaths {
            symfs: self.symfs,
            binaries: self.binaries,
            buildid_dir: self.buildid_dir,
            vmlinux: self.vmlinux,
            kallsyms: self.kallsyms,
            guest_vmlinux: self.guestvmlinux,
        }
    }
}

impl CodeOptions {
    pub fn settings(self) -> Settings {
        let given = Given {
            raw: self.bare.raw,
            elves: self.bare.elf,
            registers: self.bare.register.into_iter().collect(),
            write_pointer: self.bare.write_pointer,
        };
        Settings {
            search: self.search.paths(),
            given,
            trust_code: self.trust_code,
            ..Settings::default()
        }
    }
}

impl DecodeOptions {
    pub fn settings(self) -> Settings {
        let RowOptions {
            itrace,
            cpu,
            pid,
            tid,
            time,
        } = self.rows;
        let itrace = itrace.unwrap_or_default();
        if let Some(note) = itrace.note() {
            eprintln!("note: {note}");
        }
        Settings {
            itrace,
            filter: Filter {
                cpus: cpu,
                pids: pid,
                tids: tid,
                times: time,
            },
            ..self.code.settings()
        }
    }
}

/// Tells of what went wrong in the search for binaries, such as a server that is down.
pub fn warn_of_searches(engine: &Engine) {
    (engine.binaries.warnings().iter()).for_each(|warning| say("warning", warning));
}
