//! `convert`.

use std::path::PathBuf;

use super::Status;
use super::options::DecodeOptions;
use crate::error::{Error, Result};
use crate::pipeline::Engine;
use crate::schema::Table;
use crate::settings::Settings;

/// Add recordings to a dataset of Parquet tables
#[derive(clap::Args)]
pub struct Arguments {
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The dataset's folder
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Leave `branches` and `instructions` empty; every other table is whole
    #[arg(long)]
    summary_only: bool,
    /// Fill `calls` with one row for each call
    #[arg(long)]
    calls: bool,
    /// Report each stage's share of processor time
    #[arg(long)]
    timings: bool,
    #[command(flatten)]
    decode: DecodeOptions,
}

impl Arguments {
    pub(super) fn run(self) -> Result<Status> {
        let (jobs, strict) = (self.decode.jobs, self.decode.strict);
        let settings = Settings {
            summary_only: self.summary_only,
            calls: self.calls,
            ..self.decode.settings()
        };
        let engine = Engine::new(settings, jobs);
        let mut gaps = 0;
        for input in &self.inputs {
            let recording = engine.open(input, input)?;
            recording
                .warnings
                .iter()
                .for_each(|warning| eprintln!("warning: {}: {warning}", input.display()));
            let id = engine.fingerprint(&recording);
            for folder in Table::ALL
                .iter()
                .map(|table| self.output.join(table.name()))
            {
                std::fs::create_dir_all(&folder).map_err(|cause| Error::output(folder, cause))?;
            }
            let path = |table: Table, part| {
                self.output
                    .join(table.name())
                    .join(format!("{id}-{part:05}.parquet"))
            };
            let converted = engine.convert(&recording, &id, &path, &|_| true)?;
            eprintln!(
                "{} instructions, {} branches, {} gaps",
                converted.instructions, converted.branches, converted.gaps
            );
            gaps += converted.gaps;
        }
        if self.timings {
            engine
                .timings
                .stages()
                .for_each(|(name, _, time)| eprintln!("{name:>24} {time:.1?}"));
        }
        Ok(if strict && gaps > 0 {
            Status::Gaps
        } else {
            Status::Done
        })
    }
}
