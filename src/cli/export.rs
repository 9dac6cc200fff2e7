//! `export`.

use std::collections::BTreeSet;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use super::choice::ChoiceOptions;
use super::output::{counted, is_special, replace_file, say};
use super::status::Status;
use crate::dataset::Totals;
use crate::dataset::read::Dataset;
use crate::error::{Error, Result};
use crate::export::{CONTEXT_TABLES, Format, MinLength, Request};
use crate::profile::Weight;
use crate::settings::Spelled;

const EXAMPLES: &str = "\
Examples:
  etm2parquet export out --format bolt --binary sort -o sort.preagg
  etm2parquet export out --format llvm-profgen --contexts --binary sort -o sort.perfscript
  etm2parquet export out --format folded -o - | flamegraph.pl > flame.svg";

/// Write a dataset's profile for a compiler or a profile viewer
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// The dataset's folder or s3:// URL
    #[arg(value_name = "DIR")]
    dataset: PathBuf,
    /// What to write
    #[arg(long)]
    format: Format,
    /// The file to write, or `-` for standard output
    #[arg(short, long, value_name = "FILE")]
    output: PathBuf,
    /// Only this binary: its recorded path, its file name, its build ID, or a path to a copy of it
    #[arg(long, value_name = "BINARY")]
    binary: Option<String>,
    /// What to weigh the stacks of `pprof` and `folded` by
    #[arg(long, value_name = "WEIGHT", value_enum, default_value_t)]
    by: Weight,
    /// Leave inlined functions and lines out of `pprof` and `folded`
    #[arg(long)]
    no_inline: bool,
    /// For llvm-profgen: counts by calling context, which it reads with --perfscript
    #[arg(long)]
    contexts: bool,
    /// The most calls that a context keeps, counted from the innermost
    #[arg(long, value_name = "N", default_value_t = 16, requires = "contexts")]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=1024))]
    context_depth: u16,
    /// For perfetto: only calls at least this long, such as 20us, 1.5ms or 1000i (instructions)
    #[arg(long, value_name = "LENGTH")]
    min_length: Option<MinLength>,
    #[command(flatten)]
    choice: ChoiceOptions,
}

impl Arguments {
    pub(super) fn run(mut self) -> Result<Status> {
        let has_stacks = matches!(self.format, Format::Pprof | Format::Folded);
        if !has_stacks && (self.by != Weight::Instructions || self.no_inline) {
            return Err(Error::usage(
                "--by and --no-inline are for --format pprof and folded",
            ));
        }
        if self.min_length.is_some() && !matches!(self.format, Format::Perfetto) {
            return Err(Error::usage("--min-length is for --format perfetto"));
        }
        let choice = std::mem::take(&mut self.choice).into();
        let tables = match (self.contexts, self.format) {
            (false, format) => format.tables(),
            (true, Format::LlvmProfgen) => CONTEXT_TABLES,
            (true, _) => return Err(Error::usage("--contexts needs --format llvm-profgen")),
        };
        let request = Request {
            dataset: &Dataset::open(&self.dataset, &choice, tables)?,
            binary: self.binary.as_deref(),
            weight: self.by,
            with_inlined: !self.no_inline,
            context_depth: self.contexts.then_some(self.context_depth.into()),
            min_length: self.min_length,
            output: &self.output,
        };
        warn_of_holes(request.dataset);
        if self.output == Path::new("-") {
            let output = Path::new("standard output");
            self.stream(&Request { output, ..request }, io::stdout().lock())?;
        } else if is_special(&self.output) {
            replace_file(&self.output, |pipe| self.stream(&request, pipe))?;
        } else {
            replace_file(&self.output, |file| self.write(&request, file))?;
        }
        if let Some(warning) = self.format.warning(&request)? {
            say("warning", &warning);
        }
        if self.contexts {
            say(
                "note",
                "llvm-profgen reads contexts with --perfscript, not --unsymbolized-profile",
            );
        }
        Ok(Status::Done)
    }

    fn write(&self, request: &Request<'_>, out: impl Write) -> Result<()> {
        let mut out = BufWriter::new(out);
        self.format.write(request, &mut out)?;
        out.flush().map_err(|cause| request.write_error(cause))
    }

    /// A reader that has seen enough is no failure.
    fn stream(&self, request: &Request<'_>, out: impl Write) -> Result<()> {
        let mut pipe = Pipe { out, closed: false };
        let outcome = self.write(request, &mut pipe);
        if pipe.closed { Ok(()) } else { outcome }
    }
}

/// An export has no place to say that it covers less than what ran.
fn warn_of_holes(dataset: &Dataset) {
    const MAX_FILTERS_NAMED: usize = 3;
    let warn = |message: &str| {
        say(
            "warning",
            &format!("{}: {message}", dataset.location().display()),
        )
    };
    dataset.warning().into_iter().for_each(warn);

    let rows = dataset.recordings();
    let all = counted(rows.len() as u64, "recording");
    let filters = rows.iter().map(|row| Spelled(&row.options).filters());
    let filters = Vec::from_iter(filters.filter(|filters| !filters.is_empty()));
    if !filters.is_empty() {
        let named = BTreeSet::from_iter(filters.iter().map(String::as_str));
        let named = Vec::from_iter(named.into_iter().take(MAX_FILTERS_NAMED)).join("; ");
        let count = filters.len();
        warn(&format!(
            "filtered: {count} of {all}. Only the rows that passed {named} are counted"
        ));
    }
    let unverified = rows.iter().filter_map(|row| row.unverified_instructions);
    if let count @ 1.. = unverified.fold(0, u64::saturating_add) {
        warn(&format!(
            "{} in unverified binaries: no build ID shows that those files are the ones that ran",
            counted(count, "instruction")
        ));
    }
    let totals = Totals::sum(rows.iter().map(|row| row.totals));
    if totals.gaps > 0 {
        let count = rows.iter().filter(|row| row.totals.gaps > 0).count();
        let (gaps, share) = (counted(totals.gaps, "gap"), totals.share_decoded());
        let share = share.map_or(String::new(), |share| {
            format!(", and {share} of the trace is decoded")
        });
        warn(&format!(
            "{gaps} in {count} of {all}{share}. What ran in a gap is not counted"
        ));
    }
}

/// Notes whether a write failed because the reader had gone.
struct Pipe<W> {
    out: W,
    closed: bool,
}

impl<W> Pipe<W> {
    fn watch<T>(&mut self, outcome: io::Result<T>) -> io::Result<T> {
        outcome.inspect_err(|cause| self.closed |= cause.kind() == io::ErrorKind::BrokenPipe)
    }
}

impl<W: Write> Write for Pipe<W> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let outcome = self.out.write(bytes);
        self.watch(outcome)
    }

    fn flush(&mut self) -> io::Result<()> {
        let outcome = self.out.flush();
        self.watch(outcome)
    }
}
