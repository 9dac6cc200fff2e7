//! Shares the inputs out among the workers.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::thread;

use super::committer::{Committer, no_thread};
use super::outcome::{Observer, Report, Summary};
use super::same_run::SameRun;
use super::worker::{Batch, Context};
use crate::dataset::Label;
use crate::dataset::write::Writer;
use crate::error::Result;
use crate::input;
use crate::pipeline::Engine;

/// Each recording in progress has threads and buffers of its own.
const MAX_SIDE_BY_SIDE: usize = 32;

pub struct Request<'a> {
    pub inputs: &'a [PathBuf],
    pub dataset: &'a Path,
    /// Converts what the dataset already has, whatever that loses.
    pub force: bool,
    /// Of two with the same key, the later counts.
    pub labels: &'a [Label],
}

/// Fails as a whole only if the dataset cannot be used.
pub fn convert(engine: &Engine, request: &Request<'_>, observer: &dyn Observer) -> Result<Summary> {
    let Request {
        inputs,
        dataset,
        force,
        labels,
    } = *request;
    let writer = Writer::open(dataset)?;
    let candidates = input::candidates(inputs, dataset);
    observer.planned(
        candidates
            .iter()
            .flatten()
            .map(|found| found.source.size)
            .sum(),
    );

    let labels = BTreeMap::from_iter(labels.iter().map(|label| (&label.key, label.clone())));
    let context = Context {
        engine,
        writer: &writer,
        same_run: SameRun::new(&writer),
        observer,
        force,
        labels: labels.into_values().collect(),
        options: engine.settings.spelled(),
    };
    let batch = Batch::new(&context);
    let next = AtomicUsize::new(0);
    Committer::run(&writer, dataset, |committer| {
        let work = || {
            while observer.keep_going() {
                let index = next.fetch_add(1, Ordering::Relaxed);
                let Some(candidate) = candidates.get(index) else {
                    break;
                };
                batch.process(index, candidate, committer);
            }
        };
        thread::scope(|scope| {
            for number in 1..engine.jobs.min(candidates.len()).min(MAX_SIDE_BY_SIDE) {
                let thread = thread::Builder::new().name(format!("batch-{number}"));
                if let Err(cause) = thread.spawn_scoped(scope, work) {
                    // The threads that did start take no more inputs.
                    next.store(candidates.len(), Ordering::Relaxed);
                    return Err(no_thread(dataset, cause));
                }
            }
            work();
            Ok(())
        })
    })??;

    let (mut summary, empty_files) = batch.finish();
    if summary
        .reports
        .iter()
        .any(|report| report.outcome.totals().is_some())
    {
        writer.prepare()?;
        empty_files.iter().for_each(|entry| entry.write(&writer));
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
