//! The reader and the decoders: from a recording to its pieces, in order.

use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use crossbeam_channel::{Receiver, bounded};

use super::engine::{Engine, Memory, Spares, Watcher};
use super::pool::{Outlet, Pool};
use super::timings::Stage;
use crate::error::{Error, Result};
use crate::flow::{Cache, Decoding, Output, Track};
use crate::recording::{Fragment, Recording};
use crate::synth::{Analysis, Analyst, Shared};

/// Trace for one job: enough to outweigh what each piece costs, and little enough to share out.
const JOB_BYTES: u64 = 256 << 10;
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
            Self::Coming(pieces) => pieces.recv().unwrap_or(Ok(Vec::new())),
        }
    }
}

struct Analysing<'a, 'scope, 'env> {
    analyse: &'scope (dyn Fn(Vec<Track>) -> Result<Vec<Analysis>> + Sync),
    /// Takes the analysis off a decoder that has a long fragment to get through.
    relief: Option<&'a Pool<'scope, 'env>>,
    /// Gets the pieces with the bytes of their trace.
    outlet: &'a Outlet<'scope, (Pieces, u64)>,
}

impl Output for Analysing<'_, '_, '_> {
    fn tracks(&mut self, tracks: Vec<Track>, bytes: u64) -> ControlFlow<()> {
        let analyse = self.analyse;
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
    pub(super) fn decode(
        &self,
        shared: &Shared<'_>,
        memory: &Memory,
        summarise: bool,
        watcher: Watcher<'_>,
        mut sequencer: impl FnMut(Analysis) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let recording = shared.scene.layouts.recording;
        let analysts = Spares::default();
        let analyse = &|tracks: Vec<Track>| {
            analysts.lend(Analyst::default, |analyst| {
                let analyse = |track| analyst.analyse(track, shared, summarise);
                self.timings
                    .measure(Stage::Count, || tracks.into_iter().map(analyse).collect())
            })
        };
        std::thread::scope(|scope| {
            let (started, results) = bounded(self.jobs + 2);
            scope.spawn(move || {
                let decoders = Pool::new(scope, &self.permits, self.jobs);
                // The decoder that is relieved keeps one core.
                let relief = Arc::new(Pool::new(scope, &self.permits, self.jobs - 1));
                let start = |fragments: Range<usize>| {
                    let is_long = recording.fragments[fragments.end - 1].bytes() > 2 * JOB_BYTES;
                    let relief = (is_long && self.jobs > 1).then(|| relief.clone());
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
                _ = jobs(&recording.fragments).try_for_each(|job| started.send(start(job)));
            });
            let mut batches = results.iter().flatten();
            let outcome = batches.try_for_each(|(pieces, bytes): (Pieces, u64)| {
                let analyses = pieces.wait().map_or_else(
                    |error| ControlFlow::Break(Some(error)),
                    ControlFlow::Continue,
                )?;
                if !watcher(bytes) {
                    return ControlFlow::Break(Some(Error::output(&recording.name, "interrupted")));
                }
                analyses
                    .into_iter()
                    .try_for_each(&mut sequencer)
                    .map_break(|()| None)
            });
            // Dropping what is queued is what tells the reader and the decoders to stop.
            drop(batches);
            drop(results);
            match outcome {
                ControlFlow::Break(Some(error)) => Err(error),
                flow => Ok(flow.map_break(drop)),
            }
        })
    }
}
