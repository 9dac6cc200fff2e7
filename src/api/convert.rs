//! `convert`, for programs.

use std::path::{Path, PathBuf};

use super::Options;
use crate::batch;
pub use crate::batch::Totals;
use crate::error::{Error, Result};

/// What became of one recording.
#[derive(Debug)]
#[non_exhaustive]
pub struct Conversion {
    /// The input, or the file in a folder or an archive.
    pub path: PathBuf,
    /// The `recording` column, if the input could be read.
    pub recording: Option<String>,
    /// Whether it is in the dataset.
    pub outcome: Outcome,
    /// What the user should know, such as that the file is cut short.
    pub warnings: Vec<String>,
}

/// Whether a recording is in the dataset.
#[derive(Debug)]
#[non_exhaustive]
pub enum Outcome {
    /// It was added, or replaced.
    Converted(Totals),
    /// The dataset already had it, with the same options and binaries.
    Skipped(Totals),
    /// This input has the same content, or the whole of what this one has a part of.
    Duplicate(PathBuf),
    /// It is not. The other inputs are unaffected.
    Failed(Error),
}

/// Adds recordings to a dataset, as the `convert` command does: an input may be a recording,
/// compressed or not, an archive, or a folder to search.
///
/// # Errors
/// If the dataset cannot be used at all. An input that fails is an [`Outcome::Failed`].
pub fn convert(
    inputs: impl IntoIterator<Item = impl AsRef<Path>>,
    dataset: impl AsRef<Path>,
    options: &Options,
) -> Result<Vec<Conversion>> {
    let inputs: Vec<_> = inputs
        .into_iter()
        .map(|input| input.as_ref().to_owned())
        .collect();
    let request = batch::Request {
        inputs: &inputs,
        dataset: dataset.as_ref(),
        force: options.force,
        labels: &options.labels,
    };
    let summary = batch::convert(&options.engine(), &request, &())?;
    let conversion = |report: batch::Report| {
        let totals = report.outcome.totals().unwrap_or_default();
        let outcome = match report.outcome {
            batch::Outcome::Converted { .. } => Outcome::Converted(totals),
            batch::Outcome::Skipped(_) => Outcome::Skipped(totals),
            batch::Outcome::Duplicate { of } => Outcome::Duplicate(of),
            batch::Outcome::Failed(error) => Outcome::Failed(error),
        };
        Conversion {
            path: report.path,
            recording: report.recording,
            outcome,
            warnings: report.warnings,
        }
    };
    Ok(summary.reports.into_iter().map(conversion).collect())
}
