//! The commands that print one recording: `info`, `script` and `dump`.

use std::io::{self, BufWriter, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use indicatif::HumanBytes;

use super::options::{CodeOptions, DecodeOptions, warn_of_searches};
use super::output::{FRAGMENT_TIME, say};
use super::status::Status;
use crate::error::{Error, Result};
use crate::flow::TimeSource;
use crate::info::Info;
use crate::input::{self, Staged};
use crate::pipeline::Engine;
use crate::text::{Fields, RANGES_HEADER, dump_packets, dump_ranges, printable};

/// The recording, named as perf's users name it or with no option.
#[derive(clap::Args)]
struct Input {
    /// A recording, or - for standard input [default: perf.data]
    #[arg(value_name = "INPUT")]
    path: Option<PathBuf>,
    /// The same as INPUT
    #[arg(short, long, value_name = "FILE", conflicts_with = "path")]
    input: Option<PathBuf>,
}

impl Input {
    fn path(&self) -> &Path {
        let given = self.path.as_ref().or(self.input.as_ref());
        given.map_or(Path::new("perf.data"), PathBuf::as_path)
    }
}

/// Show a recording's trace units, options and sizes, and the binaries that it needs
#[derive(clap::Args)]
#[command(after_help = "Example:\n  etm2parquet info perf.data --symfs rootfs")]
pub struct InfoArguments {
    #[command(flatten)]
    input: Input,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    code: CodeOptions,
}

/// Print a recording's samples as text, in the manner of perf script
#[derive(clap::Args)]
#[command(after_help = "Examples:
  etm2parquet script perf.data --itrace=b -F tid,cpu,flags,ip,addr,sym | less
  etm2parquet script --itrace=cr -F tid,time,callindent
  etm2parquet script --itrace=i1000ig -F +srcline")]
pub struct ScriptArguments {
    #[command(flatten)]
    input: Input,
    /// Any of comm, pid, tid, cpu, time, period, event, flags, callindent, ip, sym, symoff, dso,
    /// addr, srcline, brstack, insnlen, insn and disasm, or changes to the default such as
    /// +flags,-time
    #[arg(short = 'F', long, value_name = "LIST", allow_hyphen_values = true)]
    fields: Option<Fields>,
    /// Print times in nanoseconds, as is done without it too
    #[arg(long)]
    ns: bool,
    #[command(flatten)]
    decode: DecodeOptions,
}

/// Print a recording's trace packets with their offsets in the file
#[derive(clap::Args)]
#[command(after_help = "Example:\n  etm2parquet dump perf.data --ranges --symfs rootfs")]
pub struct DumpArguments {
    #[command(flatten)]
    input: Input,
    /// Print the executed ranges of instructions instead
    #[arg(long)]
    ranges: bool,
    #[command(flatten)]
    code: CodeOptions,
}

fn stage(engine: &Engine, input: &Path) -> Result<Staged> {
    let staged = input::stage(engine, input)?;
    for warning in &staged.recording.warnings {
        eprintln!("warning: {}: {}", input.display(), printable(warning));
    }
    Ok(staged)
}

/// A reader that has seen enough is no failure.
pub(super) fn printed(outcome: io::Result<()>) -> Result<()> {
    match outcome {
        Err(cause) if cause.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::output("standard output", cause))
        }
        _ => Ok(()),
    }
}

fn warn_of_gaps(input: &Path, gaps: u64) {
    if gaps > 0 {
        eprintln!(
            "warning: {}: {gaps} stretches of trace were not decoded; `convert` lists them in `gaps`",
            input.display()
        );
    }
}

impl InfoArguments {
    pub(super) fn run(self) -> Result<Status> {
        let engine = Engine::new(self.code.settings(), None);
        let recording = &stage(&engine, self.input.path())?.recording;
        let info = Info::new(recording, engine.fingerprint(recording)?, &engine.binaries);
        warn_of_searches(&engine);
        let out = &mut io::stdout().lock();
        printed(match self.json {
            true => serde_json::to_writer_pretty(&mut *out, &info)
                .map_err(io::Error::from)
                .and_then(|()| writeln!(out)),
            false => print_info(&info, out),
        })?;
        Ok(Status::Done)
    }
}

fn print_info(info: &Info, out: &mut dyn Write) -> io::Result<()> {
    let mode = if info.per_thread {
        "per thread"
    } else if info.format == "raw" {
        "in one buffer"
    } else {
        "per CPU"
    };
    let Info {
        fragments,
        fragments_with_loss,
        ..
    } = info;
    let time = match info.time_source {
        TimeSource::Trace => "from the trace's timestamps",
        TimeSource::AuxRecord => FRAGMENT_TIME,
        TimeSource::None => "none",
    };
    let ranges = Vec::from_iter(info.ran_in.iter().map(|range| range.join("-")));
    let facts = [
        (
            "input",
            Some(format!(
                "{} ({}, {})",
                info.path,
                info.format,
                HumanBytes(info.file_bytes)
            )),
        ),
        ("recording", Some(info.recording.clone())),
        ("host", info.host.clone()),
        ("kernel", info.kernel.clone()),
        ("command", info.command_line.clone()),
        (
            "trace",
            Some(format!(
                "{} {mode}, in {fragments} fragments, {fragments_with_loss} with loss",
                HumanBytes(info.trace_bytes)
            )),
        ),
        ("time", Some(time.to_owned())),
        ("ran in", (!ranges.is_empty()).then(|| ranges.join(", "))),
    ];
    for (name, fact) in facts {
        fact.iter()
            .try_for_each(|fact| writeln!(out, "{name:10} {}", printable(fact)))?;
    }
    writeln!(out, "\nTrace units")?;
    for unit in &info.units {
        let name = unit
            .source
            .clone()
            .or(unit.cpu.map(|cpu| format!("CPU {cpu}")))
            .unwrap_or_default();
        let id = unit
            .trace_id
            .map_or("no ID".to_owned(), |id| format!("ID {id:#04x}"));
        writeln!(
            out,
            "  {:10} {:6} {id:8} {}",
            printable(&name),
            unit.protocol,
            unit.options.join(", ")
        )?;
    }
    writeln!(out, "\nBinaries")?;
    for binary in &info.binaries {
        let state = if binary.verified {
            "found"
        } else if binary.found {
            "unverified"
        } else {
            "missing"
        };
        let no = |has: bool| if has { "" } else { "no " };
        let contents = match binary.found {
            true => format!("  {}symbols, {}lines", no(binary.symbols), no(binary.lines)),
            false => String::new(),
        };
        writeln!(
            out,
            "  {state:10} {}  {}{contents}",
            printable(&binary.dso),
            binary.build_id.as_deref().unwrap_or("(no build ID)")
        )?;
        binary
            .problem
            .iter()
            .try_for_each(|problem| writeln!(out, "{:13}{}", "", printable(problem)))?;
    }
    Ok(())
}

impl ScriptArguments {
    pub(super) fn run(self) -> Result<Status> {
        let (jobs, strict) = (self.decode.jobs, self.decode.strict);
        let engine = Engine::new(self.decode.settings(), jobs);
        let recording = &stage(&engine, self.input.path())?.recording;
        let (fields, itrace) = (self.fields.unwrap_or_default(), &engine.settings.itrace);
        if itrace.call_stack_frames.is_some() && fields.call_stack_frames(itrace).is_none() {
            let needs =
                "call stacks need instruction samples, as in --itrace=i1000ig, and the field ip";
            say("note", needs);
        }
        let (mut out, mut outcome) = (io::stdout().lock(), Ok(()));
        let gaps = engine.script(recording, fields, |text| {
            outcome = out.write_all(text);
            if outcome.is_ok() {
                ControlFlow::Continue(())
            } else {
                ControlFlow::Break(())
            }
        })?;
        warn_of_searches(&engine);
        warn_of_gaps(self.input.path(), if outcome.is_ok() { gaps } else { 0 });
        let timestamps = engine.settings.itrace.timestamps;
        if outcome.is_ok() && TimeSource::of(recording, timestamps) == TimeSource::AuxRecord {
            say("note", &format!("a line's time is {FRAGMENT_TIME}"));
        }
        printed(outcome)?;
        Ok(if strict && gaps > 0 {
            Status::Gaps
        } else {
            Status::Done
        })
    }
}

impl DumpArguments {
    pub(super) fn run(self) -> Result<Status> {
        let engine = Engine::new(self.code.settings(), None);
        let recording = &stage(&engine, self.input.path())?.recording;
        let (out, mut gaps) = (&mut BufWriter::new(io::stdout().lock()), 0);
        let mut outcome = if self.ranges {
            writeln!(out, "{RANGES_HEADER}")
        } else {
            dump_packets(recording, out)
        };
        if self.ranges {
            engine.ranges(recording, |decoded| {
                gaps += (decoded.batches.iter().map(|batch| batch.gaps.len() as u64)).sum::<u64>();
                if outcome.is_ok() {
                    outcome = dump_ranges(recording, &decoded, out);
                }
                outcome.is_ok()
            })?;
        }
        let outcome = outcome.and_then(|()| out.flush());
        warn_of_searches(&engine);
        warn_of_gaps(self.input.path(), if outcome.is_ok() { gaps } else { 0 });
        printed(outcome).map(|()| Status::Done)
    }
}
