//! Adds many inputs to one dataset, so that none is lost and none is doubled.

mod binaries;
mod claims;
mod manifest;
mod outcome;
mod worker;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};

pub use self::outcome::{Observer, Outcome, Report, Summary};
use self::worker::Batch;
pub use crate::dataset::Totals;
use crate::dataset::Writer;
use crate::error::{Error, Result};
use crate::input;
use crate::pipeline::Engine;

/// Each recording in progress has threads and buffers of its own.
const MAX_SIDE_BY_SIDE: usize = 32;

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
        let start = |number| {
            let thread = std::thread::Builder::new().name(format!("batch-{number}"));
            thread.spawn_scoped(scope, work).map_err(|cause| {
                // The threads that did start take no more inputs.
                next.store(candidates.len(), Ordering::Relaxed);
                let message = format!("cannot start a thread: {cause}. Give a smaller --jobs");
                Error::output(dataset, message).caused_by(cause)
            })
        };
        let others = (1..workers).map(start).collect::<Result<Vec<_>>>()?;
        let mut done = work();
        for other in others {
            done.extend(
                other
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
        Ok(done)
    })?;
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
        batch.list_empty_files();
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
