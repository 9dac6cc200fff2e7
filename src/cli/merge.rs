//! `merge`.

use std::path::PathBuf;

use super::choice::ChoiceOptions;
use super::output::{counted, print, say};
use super::progress::Progress;
use super::signals;
use super::status::Status;
use crate::batch::{self, MergeOutcome, Merged};
use crate::dataset::Catalog;
use crate::dataset::read::Choice;
use crate::error::Result;
use crate::interrupt;
use crate::text::printable;

const EXAMPLES: &str = "Examples:
  etm2parquet merge board1 board2 -o all
  etm2parquet merge all --since 7d -o last-week";

/// Add the recordings of other datasets to one
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Arguments {
    /// A dataset's folder or s3:// URL. It is only read
    #[arg(required = true, value_name = "SOURCE")]
    sources: Vec<PathBuf>,
    /// The dataset to add to, which may be new
    #[arg(short, long, value_name = "DIR")]
    output: PathBuf,
    /// Take a source's version of a recording even if the dataset's holds more
    #[arg(short, long)]
    force: bool,
    #[command(flatten)]
    choice: ChoiceOptions,
}

impl Arguments {
    pub(super) fn run(self) -> Result<Status> {
        let choice = Choice::from(self.choice);
        let sources = self.sources.iter().map(|location| Catalog::open(location));
        let mut sources = sources.collect::<Result<Vec<_>>>()?;
        if let Some(warning) = choice.apply(&mut sources)? {
            say("warning", &warning);
        }
        if !choice.is_everything() && sources.iter().all(|source| source.entries.is_empty()) {
            return Err(Choice::of_none(&self.sources[0]));
        }
        signals::catch();
        let merged = batch::merge(
            &sources,
            &self.output,
            self.force,
            &Progress::of_recordings(),
        )?;

        let (mut text, [mut added, mut replaced, mut kept, mut failed]) = (String::new(), [0; 4]);
        for Merged { path, outcome, .. } in &merged {
            match outcome {
                Ok(MergeOutcome::Added) => added += 1,
                Ok(MergeOutcome::Kept) => kept += 1,
                Ok(MergeOutcome::Replaced(reason)) => {
                    replaced += 1;
                    text += &format!("{}\n", printable(&format!("Replaced: {path} ({reason})")));
                }
                Err(_) if interrupt::requested().is_some() => {}
                Err(error) => {
                    failed += 1;
                    say("error", &error.to_string());
                }
            }
        }
        let printed = print(&format!(
            "Added {} to {}; {replaced} replaced, {kept} already there, {failed} failed.\n{text}",
            counted(added, "recording"),
            self.output.display()
        ));
        signals::die_if_caught();
        printed.map(|()| {
            if failed > 0 {
                Status::Failed
            } else {
                Status::Done
            }
        })
    }
}
