//! `convert`.

mod json;
mod run;
mod summary;

use std::path::PathBuf;
use std::time::Instant;

use self::run::{Counts, Run};
use super::options::{DecodeOptions, warn_of_searches};
use super::output::print;
use super::progress::Progress;
use super::signals;
use super::status::Status;
use crate::batch::{self, Summary};
use crate::dataset::Label;
use crate::error::{Error, Result};
use crate::pipeline::Engine;
use crate::settings::Settings;

const EXAMPLES: &str = "Examples:
  etm2parquet convert perf.data -o out --symfs rootfs
  etm2parquet convert recordings/ -o out --summary-only --json
  etm2parquet convert trace.bin --raw etm4 --elf fib@0xaaaadd370000 -o out
  ssh board perf record -e cs_etm//u -o - -- ls | etm2parquet convert - -o out";

/// Add recordings to a dataset of Parquet tables
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A recording (compressed or not), a tar or zip archive, a folder to search, an s3:// URL, or - for
    /// standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The dataset's folder or s3:// URL
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Leave `branches` and `instructions` empty; every other table is whole
    #[arg(long)]
    summary_only: bool,
    /// Fill `calls` with one row for each call
    #[arg(long)]
    calls: bool,
    /// Fill the time and cycle columns of `stacks`, from the trace's timestamps and cycle counts
    #[arg(long)]
    durations: bool,
    /// Label the recordings, even those that are skipped; KEY= removes a label. May be repeated
    #[arg(long, value_name = "KEY=VALUE")]
    label: Vec<Label>,
    /// Convert even the recordings that the dataset already has, whatever that loses
    #[arg(short, long)]
    force: bool,
    /// Print the outcome of each recording as one JSON object
    #[arg(long)]
    json: bool,
    /// Report each stage's share of processor time
    #[arg(long)]
    timings: bool,
    #[command(flatten)]
    decode: DecodeOptions,
}

impl Arguments {
    pub(super) fn run(self) -> Result<Status> {
        if self
            .inputs
            .iter()
            .filter(|input| input.as_os_str() == "-")
            .count()
            > 1
        {
            return Err(Error::usage(
                "standard input can be read only once. Name - once",
            ));
        }
        if self.output.as_os_str() == "-" {
            return Err(Error::usage(
                "a dataset is a folder, so it cannot go to standard output. Name one with -o",
            ));
        }
        let (jobs, strict) = (self.decode.jobs, self.decode.strict);
        let settings = Settings {
            summary_only: self.summary_only,
            calls: self.calls,
            durations: self.durations,
            ..self.decode.settings()
        };
        let engine = Engine::new(settings, jobs);

        let start = Instant::now();
        signals::catch();
        let request = batch::Request {
            inputs: &self.inputs,
            dataset: &self.output,
            force: self.force,
            labels: &self.label,
        };
        let summary = batch::convert(&engine, &request, &Progress::of_bytes())?;
        warn_of_searches(&engine);
        let run = Run {
            summary: &summary,
            engine: &engine,
            dataset: &self.output,
            seconds: start.elapsed().as_secs_f64(),
            timings: self.timings,
        };
        let text = if self.json {
            json::render(&run)
        } else {
            summary::render(&run)
        };
        let printed = print(&text);
        signals::die_if_caught();
        // Freeing what it knows of the code, piece by piece, would take longer than exiting does.
        std::mem::forget(engine);
        printed.map(|()| status(&summary, strict))
    }
}

/// A skipped recording's gaps count too, so that running a command again does not change its status.
fn status(summary: &Summary, strict: bool) -> Status {
    let mut totals = summary
        .reports
        .iter()
        .filter_map(|report| report.outcome.totals());
    if summary.interrupted || Counts::of(summary).failed > 0 {
        Status::Failed
    } else if strict && totals.any(|totals| totals.gaps > 0) {
        Status::Gaps
    } else {
        Status::Done
    }
}
