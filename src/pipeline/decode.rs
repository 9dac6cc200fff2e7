//! The decoders: from a recording to its pieces, in order.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;
use std::thread::Scope;

use super::engine::{Engine, Memory, Spares, Watcher};
use super::threads::{Pool, Receiver, Sender, started_ahead};
use super::timings::Stage;
use crate::error::{Error, Result};
use crate::flow::{Cache, Decoding, Output, Track};
use crate::recording::{Fragment, Recording};
use crate::synth::{Analysis, Analyst, Shared};

/// Trace for one job: enough to outweigh what each piece costs, and little enough to share out.
const JOB_BYTES: u64 = 256 << 10;
/// Jobs that are started beyond one for each core, so that a slow one holds no core up.
const JOBS_AHEAD: usize = 1;
/// What starting a fragment costs, as bytes of trace.
const FRAGMENT_BYTES: u64 = 64;

/// The pieces of some trace, or where they will arrive.
enum Pieces {
    Ready(Result<Vec<Analysis>>),
    Coming(Receiver<Result<Vec<Analysis>>>),
}

impl Pieces {
    fn wait(self) -> Result<Vec<Analysis>> {
        match self {
            Self::Ready(pieces) => pieces,
            // A task that panicked sends nothing, and its pool passes the panic on.
            Self::Coming(mut pieces) => pieces.next().unwrap_or(Ok(Vec::new())),
        }
    }
}

struct Analysing<'a, 'scope, 'env> {
    analyse: Arc<dyn Fn(Vec<Track>) -> Result<Vec<Analysis>> + Send + Sync + 'scope>,
    /// Takes the analysis off a decoder that has a long fragment to get through.
    relief: Option<&'a Pool<'scope, 'env>>,
    /// Gets the pieces with the bytes of their trace.
    outlet: &'a Sender<(Pieces, u64)>,
}

impl Output for Analysing<'_, '_, '_> {
    fn tracks(&mut self, tracks: Vec<Track>, bytes: u64) -> ControlFlow<()> {
        let analyse = self.analyse.clone();
        let pieces = match self.relief {
            Some(pool) => {
                Pieces::Coming(pool.start(move |outlet| _ = outlet.send(analyse(tracks))))
            }
            None => Pieces::Ready(analyse(tracks)),
        };
        self.outlet.send((pieces, bytes))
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
        self.with_recording(recording, |shared, memory| {
            let fragments = 0..recording.fragments.len();
            _ = memory.caches.lend(Cache::new, |cache| {
                Decoding::run(&shared.scene, cache, fragments, output)
            });
        });
    }

    /// Hands `sequencer` every piece on this thread, until it breaks. With `summarise`, what the
    /// summary tables need is kept.
    pub(super) fn decode<'scope>(
        &'scope self,
        scope: &'scope Scope<'scope, '_>,
        shared: &'scope Shared<'_>,
        memory: &'scope Memory,
        summarise: bool,
        watcher: Watcher<'_>,
        mut sequencer: impl FnMut(Analysis) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let recording = shared.scene.layouts.recording;
        let analysts = Spares::default();
        let analyse = Arc::new(move |tracks: Vec<Track>| {
            analysts.lend(Analyst::default, |analyst| {
                let analyse = |track| analyst.analyse(track, shared, summarise);
                self.timings
                    .measure(Stage::Count, || tracks.into_iter().map(analyse).collect())
            })
        });
        let decoders = Pool::new(scope, &self.permits, self.jobs);
        // The decoder that is relieved keeps one core.
        let relief = Arc::new(Pool::new(scope, &self.permits, self.jobs - 1));
        let start = |fragments: Range<usize>| {
            let is_long = recording.fragments[fragments.end - 1].bytes() > 2 * JOB_BYTES;
            let (analyse, relief) = (
                analyse.clone(),
                (is_long && self.jobs > 1).then(|| relief.clone()),
            );
            decoders.start(move |outlet| {
                let output = Analysing {
                    analyse,
                    relief: relief.as_deref(),
                    outlet,
                };
                _ = memory.caches.lend(Cache::new, |cache| {
                    self.timings.measure(Stage::Decode, || {
                        Decoding::run(&shared.scene, cache, fragments, output)
                    })
                });
            })
        };
        // Dropping what is started is what tells the decoders to stop.
        let jobs = jobs(&recording.fragments).map(start);
        let in_order = started_ahead(jobs, self.jobs + JOBS_AHEAD);
        for (pieces, bytes) in in_order.flatten() {
            let analyses = pieces.wait()?;
            if !watcher(bytes) {
                return Err(Error::output(&recording.name, "interrupted"));
            }
            if analyses.into_iter().try_for_each(&mut sequencer).is_break() {
                return Ok(ControlFlow::Break(()));
            }
        }
        Ok(ControlFlow::Continue(()))
    }
}
