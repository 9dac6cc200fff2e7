//! Starts the stages before the sequencer, which `convert` and `script` share.

use std::sync::Arc;
use std::thread::ScopedJoinHandle;

use super::decode::{Decoder, decode};
use super::engine::Engine;
use super::jobs::Job;
use super::prepare::Prepared;
use super::read::{FromReader, read, tickets};
use super::sequence::{Sequenced, Watcher, sequence};
use super::stop::{Flow, Stop};
use super::synthesize::{self, Synthesizer, synthesize};
use super::threads::{Threads, Workers};
use super::timings::Stage;
use crate::error::Result;
use crate::flow::{Segment, Segments};
use crate::parallel::join;
use crate::synth::{CountedBatch, RunningTotals, SynthContext};

pub(super) type Synthesizers<'scope, 'env> = Arc<Workers<'scope, 'env, synthesize::Task>>;

/// A reader, decoders and synthesizers that are under way.
pub(super) struct Started<'scope> {
    tickets: FromReader<'scope>,
    reader: ScopedJoinHandle<'scope, Flow>,
    synth: &'scope SynthContext<'scope>,
}

pub(super) fn start<'scope, 'env>(
    prepared: &'scope Prepared<'scope>,
    threads: Threads<'scope, 'env>,
    synthesizer: Synthesizer<'scope>,
) -> Result<(Started<'scope>, Synthesizers<'scope, 'env>)> {
    let mut segments = Segments::new(prepared.recording, prepared.engine.sizes);
    start_with(prepared, threads, synthesizer, move |_| segments.next())
}

/// The same, for segments in an order of the caller's. Each stream's must be in theirs.
pub(super) fn start_with<'scope, 'env>(
    prepared: &'scope Prepared<'scope>,
    threads: Threads<'scope, 'env>,
    synthesizer: Synthesizer<'scope>,
    next_segment: impl FnMut(&mut Job<'_>) -> Option<Segment<'scope>> + Send + 'scope,
) -> Result<(Started<'scope>, Synthesizers<'scope, 'env>)> {
    let (engine, after) = (prepared.engine, prepared.chain);
    let (synth, jobs) = (synthesizer.source.synth, engine.job_starter());
    let stage = move |tasks: &_| synthesize(tasks, synthesizer);
    let synthesizers = Arc::new(Workers::new(threads, "synthesizer", engine.jobs, stage));

    let decoder = Decoder {
        context: &synth.decode,
        caches: &prepared.known_code.caches,
        new_caches: engine.new_caches,
        jobs,
    };
    let next_stage = synthesizers.clone();
    let stage = move |tasks: &_| decode(tasks, &decoder, &next_stage);
    // Some will be waiting for the checkpoint of the segment before theirs.
    let decoders = Workers::new(threads, "decoder", engine.jobs + engine.jobs / 2, stage);

    let (sequencer, tickets) = tickets(Engine::window(engine.jobs));
    let reader = threads.spawn("reader", move || {
        let job = &mut jobs.start(Stage::Read, after);
        read(
            next_segment,
            &engine.segments_in_flight,
            &decoders,
            &sequencer,
            job,
        )
    })?;
    let started = Started {
        tickets,
        reader,
        synth,
    };
    Ok((started, synthesizers))
}

impl Started<'_> {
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
