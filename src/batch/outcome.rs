//! What became of each input of a batch.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use crate::dataset::Totals;
use crate::error::{Error, Result};
use crate::pipeline::Converted;

/// Follows a batch. It is called from several threads.
pub trait Observer: Sync {
    /// There is this much to do: bytes of the files found, or recordings to merge.
    fn planned(&self, _amount: u64) {}

    /// This much more of it is done.
    fn advanced(&self, _amount: u64) {}

    /// Is called as recordings end, which need not be the order of the summary.
    fn finished(&self, _report: &Report) {}

    /// Once it says no, work in progress is discarded and no more is begun.
    fn keep_going(&self) -> bool {
        true
    }
}

impl Observer for () {}

/// What became of each recording, in the order of the inputs and, within a folder, of names.
#[derive(Debug, Default)]
pub struct Summary {
    pub reports: Vec<Report>,
    /// Files in folders that hold no recording.
    pub passed_over: usize,
    /// The observer stopped the batch, so `reports` may be short.
    pub interrupted: bool,
}

#[derive(Debug)]
pub struct Report {
    /// The input, or the file in a folder or an archive.
    pub path: PathBuf,
    /// The `recording` column, if the input could be read.
    pub recording: Option<String>,
    pub outcome: Outcome,
    pub warnings: Vec<String>,
}

#[derive(Debug)]
pub enum Outcome {
    /// `replaced` says why, if it took the place of an older version.
    Converted {
        converted: Converted,
        replaced: Option<String>,
    },
    /// The dataset already had it.
    Skipped(Totals),
    /// An earlier input of this batch has the same content, or a longer recording begins with it.
    Duplicate {
        of: PathBuf,
    },
    Failed(Error),
}

fn totals_of(converted: &Converted) -> Totals {
    Totals {
        instructions: converted.instructions,
        branches: converted.branches,
        gaps: converted.gaps,
        decoded_bytes: converted.decoded_bytes,
        undecoded_bytes: converted.undecoded_bytes,
    }
}

impl Outcome {
    /// What the dataset holds because of this input.
    pub fn totals(&self) -> Option<Totals> {
        match self {
            Self::Converted { converted, .. } => Some(totals_of(converted)),
            Self::Skipped(totals) => Some(*totals),
            Self::Duplicate { .. } | Self::Failed(_) => None,
        }
    }
}

impl Report {
    pub(super) fn new(path: &Path, recording: Option<&str>, outcome: Outcome) -> Self {
        let recording = recording.map(str::to_owned);
        Self {
            path: path.to_owned(),
            recording,
            outcome,
            warnings: Vec::new(),
        }
    }

    pub(super) fn failed(path: &Path, error: Error) -> Self {
        Self::new(path, None, Outcome::Failed(error))
    }
}

/// One recording's panic must not end the batch.
pub fn guarded<T>(path: &Path, work: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str);
        let cause = text.or(panic.downcast_ref().copied()).unwrap_or("a panic");
        let message = format!("internal error: {cause}. Please report it, with this file");
        Err(Error::input(path, message))
    })
}
