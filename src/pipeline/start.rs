//! Starts the stages before the sequencer, which `convert` and `script` share.

use std::sync::Arc;
use std::thread::ScopedJoinHandle;

use super::decode::Decoder;
use super::engine::Engine;
use super::jobs::Job;
use super::pool::Pool;
use super::prepare::Prepared;
use super::read::{FromReader, read, tickets};
use super::sequence::{Sequenced, Watcher, sequence};
use super::stop::{Flow, Stop};
use super::threads::Threads;
use super::timings::Stage;
use super::workers::Workers;
use crate::error::Result;
use crate::flow::{Segment, Segments};
use crate::parallel::join;
use crate::synth::{CountedBatch, RunningTotals, SynthContext};

/// A reader that is under way, and the workers that decode for it.
pub(super) struct Started<'scope, 'env> {
    pub workers: Arc<Workers<'scope, 'env>>,
    tickets: FromReader<'scope>,
    reader: ScopedJoinHandle<'scope, Flow>,
    synth: &'scope SynthContext<'scope>,
}

/// `summarises` says whether the summary tables will be made.
pub(super) fn start<'scope, 'env>(
    prepared: &'scope Prepared<'scope>,
    threads: Threads<'scope, 'env>,
    synth: &'scope SynthContext<'scope>,
    summarises: bool,
) -> Result<Started<'scope, 'env>> {
    let mut segments = Segments::new(prepared.recording, prepared.engine.sizes);
    start_with(prepared, threads, synth, summarises, move |_| {
        segments.next()
    })
}

/// The same, for segments in an order of the caller's. Each stream's must be in theirs.
pub(super) fn start_with<'scope, 'env>(
    prepared: &'scope Prepared<'scope>,
    threads: Threads<'scope, 'env>,
    synth: &'scope SynthContext<'scope>,
    summarises: bool,
    next_segment: impl FnMut(&mut Job<'_>) -> Option<Segment<'scope>> + Send + 'scope,
) -> Result<Started<'scope, 'env>> {
    let (engine, after, jobs) = (
        prepared.engine,
        prepared.chain,
        prepared.engine.job_starter(),
    );
    let decoder = Arc::new(Decoder {
        synth,
        summarises,
        caches: &prepared.known_code.caches,
        new_caches: engine.new_caches,
        counters: Pool::default(),
    });
    let workers = Arc::new(Workers::new(threads, engine));
    let (sequencer, tickets) = tickets(Engine::window(engine.jobs));
    let (in_flight, of_reader) = (&engine.segments_in_flight, workers.clone());
    let reader = threads.spawn("reader", move || {
        let job = &mut jobs.start(Stage::Read, after);
        read(
            next_segment,
            in_flight,
            &decoder,
            &of_reader,
            &sequencer,
            job,
        )
    })?;
    Ok(Started {
        workers,
        tickets,
        reader,
        synth,
    })
}

impl Started<'_, '_> {
    /// Runs the sequencer on this thread.
    pub fn sequence<'j>(
        self,
        watcher: Watcher<'_>,
        job: &mut Job<'j>,
        take: impl FnMut(Sequenced, &mut RunningTotals, &mut Job<'j>) -> Flow,
    ) -> Flow<RunningTotals> {
        let totals = sequence(&self.tickets, self.synth, watcher, job, take);
        self.finish(totals, job)
    }

    /// For a caller that is its own sequencer: the batches of the reader's next segment.
    pub fn next_segment(&self, job: &mut Job<'_>) -> Flow<Vec<CountedBatch>> {
        let ticket = job.receive(&self.tickets.tickets)?;
        Ok(job.receive_timed(&ticket.batches)??)
    }

    /// Ends the reader, whose failure comes before the sequencer's `outcome`.
    pub fn finish<T>(self, outcome: Flow<T>, job: &mut Job<'_>) -> Flow<T> {
        drop(self.tickets);
        match job.wait(|| join(self.reader)) {
            Err(Stop::Failed(error)) => Err(error.into()),
            _ => outcome,
        }
    }
}
