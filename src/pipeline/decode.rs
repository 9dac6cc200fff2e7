//! The decoders: from a recording to its batches, in order.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::thread::Scope;

use super::engine::{Engine, Memory, Spares, Watcher};
use super::threads::{Pool, Receiver, Sender, started_ahead};
use super::timings::Stage;
use crate::error::{Error, Result};
use crate::flow::{BlockCache, Decoding, LegBatch, Output};
use crate::recording::{Fragment, Recording};
use crate::synth::{CountedBatch, Counter, SynthContext};

/// Trace for one job: enough to outweigh what each batch costs, and little enough to share out.
const JOB_BYTES: u64 = 256 << 10;
/// Jobs that are started beyond one for each core, so that a slow one holds no core up.
const JOBS_AHEAD: usize = 1;
/// What starting a fragment costs, as bytes of trace.
const FRAGMENT_BYTES: u64 = 64;

/// The batches of some trace, or where they will arrive.
enum Pieces {
    Ready(Result<Vec<CountedBatch>>),
    Coming(Receiver<Result<Vec<CountedBatch>>>),
}

impl Pieces {
    fn wait(self) -> Result<Vec<CountedBatch>> {
        match self {
            Self::Ready(batches) => batches,
            // A task that panicked sends nothing, and its pool passes the panic on.
            Self::Coming(mut batches) => batches.next().unwrap_or(Ok(Vec::new())),
        }
    }
}

struct Analysing<'a, 'scope, 'env> {
    count: Arc<dyn Fn(Vec<LegBatch>) -> Result<Vec<CountedBatch>> + Send + Sync + 'scope>,
    /// Takes the analysis off a decoder that has a long fragment to get through.
    relief: Option<&'a Pool<'scope, 'env>>,
    /// Gets the batches with the bytes of their trace.
    outlet: &'a Sender<(Pieces, u64)>,
}

impl Output for Analysing<'_, '_, '_> {
    fn batches(&mut self, batches: Vec<LegBatch>, bytes: u64) -> ControlFlow<()> {
        let count = self.count.clone();
        let batches = match self.relief {
            Some(pool) => Pieces::Coming(pool.start(move |outlet| _ = outlet.send(count(batches)))),
            None => Pieces::Ready(count(batches)),
        };
        self.outlet.send((batches, bytes))
    }
}

fn jobs(fragments: &[Fragment]) -> impl Iterator<Item = Range<usize>> {
    let mut next = 0;
    std::iter::from_fn(move || {
        let (start, mut bytes) = (next, 0);
        while let Some(fragment) = fragments.get(next).filter(|_| bytes < JOB_BYTES) {
            bytes += FRAGMENT_BYTES + fragment.bytes();
            next += 1;
        }
        (start < next).then_some(start..next)
    })
}

impl Engine {
    /// Decodes the whole recording on this thread.
    pub fn walk(&self, recording: &Recording, output: impl Output) {
        self.with_recording(recording, |synth, memory| {
            let fragments = 0..recording.fragments.len();
            _ = memory.caches.lend(BlockCache::new, |cache| {
                Decoding::run(&synth.decode, cache, fragments, output)
            });
        });
    }

    /// Hands `sequencer` every batch on this thread, until it breaks. With `summarise`, what the
    /// summary tables need is kept.
    pub(super) fn decode<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        synth: &'scope SynthContext<'_>,
        memory: &'scope Memory,
        summarise: bool,
        watcher: Watcher<'_>,
        mut sequencer: impl FnMut(CountedBatch) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let recording = synth.recording();
        let counters = Spares::default();
        let count = Arc::new(move |batches: Vec<LegBatch>| {
            counters.lend(Counter::default, |counter| {
                let count = |decoded| counter.count(decoded, synth, summarise);
                self.timings
                    .measure(Stage::Count, || batches.into_iter().map(count).collect())
            })
        });
        let decoders = Pool::new(scope, &self.permits, self.jobs);
        // The decoder that is relieved keeps one core.
        let relief = Arc::new(Pool::new(scope, &self.permits, self.jobs - 1));
        let start = |fragments: Range<usize>| {
            let is_long = recording.fragments[fragments.end - 1].bytes() > 2 * JOB_BYTES;
            let (count, relief) = (
                count.clone(),
                (is_long && self.jobs > 1).then(|| relief.clone()),
            );
            decoders.start(move |outlet| {
                let output = Analysing {
                    count,
                    relief: relief.as_deref(),
                    outlet,
                };
                _ = memory.caches.lend(BlockCache::new, |cache| {
                    self.timings.measure(Stage::Decode, || {
                        Decoding::run(&synth.decode, cache, fragments, output)
                    })
                });
            })
        };
        // Dropping what is started is what tells the decoders to stop.
        let jobs = jobs(&recording.fragments).map(start);
        let in_order = started_ahead(jobs, self.jobs + JOBS_AHEAD);
        for (batches, bytes) in in_order.flatten() {
            let counted = batches.wait()?;
            if !watcher(bytes) {
                return Err(Error::output(&recording.name, "interrupted"));
            }
            if counted.into_iter().try_for_each(&mut sequencer).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}
