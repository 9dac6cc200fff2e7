//! Adds many inputs to one dataset, so that none is lost and none is doubled.

mod binaries;
mod claims;
mod note;
mod worker;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

use self::worker::Batch;
pub use crate::dataset::Totals;
use crate::dataset::Writer;
use crate::error::{Error, Result};
use crate::input;
use crate::pipeline::{Converted, Engine};

/// Each recording in progress has threads and buffers of its own.
const MAX_SIDE_BY_SIDE: usize = 32;

/// Follows a batch. It is called from several threads.
pub trait Observer: Sync {
    /// The search has found files of this size in all. Not every file is a recording.
    fn planned(&self, _bytes: u64) {}

    /// This many more of those bytes are dealt with.
    fn advanced(&self, _bytes: u64) {}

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
    /// `replaced` if the dataset had the recording before.
    Converted {
        converted: Converted,
        replaced: bool,
    },
    /// The dataset already had it.
    Skipped(Totals),
    /// An earlier input of this batch has the same content.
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
    fn new(path: &Path, recording: Option<&str>, outcome: Outcome) -> Self {
        let recording = recording.map(str::to_owned);
        Self {
            path: path.to_owned(),
            recording,
            outcome,
            warnings: Vec::new(),
        }
    }

    fn failed(path: &Path, error: Error) -> Self {
        Self::new(path, None, Outcome::Failed(error))
    }
}

/// Fails as a whole only if the dataset cannot be used. `force` converts what it already has.
pub fn convert(
    engine: &Engine,
    inputs: &[PathBuf],
    dataset: &Path,
    force: bool,
    observer: &dyn Observer,
) -> Result<Summary> {
    let writer = Writer::open(dataset)?;
    let candidates = input::candidates(inputs, dataset);
    observer.planned(
        candidates
            .iter()
            .flatten()
            .map(|found| found.source.size)
            .sum(),
    );

    let batch = Batch::new(engine, &writer, force, observer);
    let next = AtomicUsize::new(0);
    let work = || {
        let take = || {
            let index = observer
                .keep_going()
                .then(|| next.fetch_add(1, Ordering::Relaxed))?;
            Some((index, batch.process(index, candidates.get(index)?)))
        };
        std::iter::from_fn(take).collect::<Vec<_>>()
    };
    let workers = engine.jobs.min(candidates.len()).min(MAX_SIDE_BY_SIDE);
    let mut done = std::thread::scope(|scope| {
        let others: Vec<_> = (1..workers).map(|_| scope.spawn(work)).collect();
        let mut done = work();
        for other in others {
            done.extend(
                other
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
        done
    });
    done.sort_by_key(|(index, _)| *index);

    let mut summary = Summary {
        interrupted: !observer.keep_going(),
        ..Summary::default()
    };
    for (_, reports) in done {
        summary.passed_over += usize::from(reports.is_empty());
        summary.reports.extend(reports);
    }
    if summary
        .reports
        .iter()
        .any(|report| report.outcome.totals().is_some())
    {
        writer.prepare()?;
        batch.write_notes_of_empty_files();
    } else if summary.reports.is_empty() && !summary.interrupted {
        // A mistyped or unmounted folder must not look like success.
        let failed = |input: &PathBuf| Report::failed(input, input::no_recording(input));
        summary.reports.extend(inputs.iter().map(failed));
        summary
            .reports
            .iter()
            .for_each(|report| observer.finished(report));
    }
    Ok(summary)
}
