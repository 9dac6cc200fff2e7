//! The reader and the decoders: from a recording to its pieces, in order.

use std::ops::{ControlFlow, Range};

use crossbeam_channel::bounded;

use super::engine::{Engine, Memory, Spares, Watcher};
use super::pool::{Outlet, Pool};
use super::timings::Stage;
use crate::error::{Error, Result};
use crate::flow::{Cache, Decoding, Output, Track};
use crate::recording::{Fragment, Recording};
use crate::synth::{Analysis, Analyst, Shared};

/// Trace for one job: enough to outweigh what each piece costs, and little enough to share out.
const JOB_BYTES: u64 = 384 << 10;
/// What starting a fragment costs, as bytes of trace.
const FRAGMENT_BYTES: u64 = 64;

/// The pieces of some trace, and its bytes.
type Batch = Result<(Vec<Analysis>, u64)>;

struct Analysing<'a, 'b> {
    engine: &'a Engine,
    shared: &'a Shared<'a>,
    analyst: &'a mut Analyst,
    summarise: bool,
    outlet: &'a Outlet<'b, Batch>,
}

impl Output for Analysing<'_, '_> {
    fn tracks(&mut self, tracks: Vec<Track>, bytes: u64) -> ControlFlow<()> {
        let analyses = tracks
            .into_iter()
            .map(|track| self.analyst.analyse(track, self.shared, self.summarise));
        let analyses: Result<_> = self
            .engine
            .timings
            .measure(Stage::Count, || analyses.collect());
        self.outlet.send(analyses.map(|analyses| (analyses, bytes)))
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

    /// Hands `sequencer` every piece on this thread, until it breaks. `summarise` keeps what the
    /// summary tables need.
    pub(super) fn decode(
        &self,
        shared: &Shared<'_>,
        memory: &Memory,
        summarise: bool,
        watcher: Watcher<'_>,
        mut sequencer: impl FnMut(Analysis) -> ControlFlow<()>,
    ) -> Result<ControlFlow<()>> {
        let recording = shared.scene.layouts.recording;
        let analysts = &Spares::default();
        std::thread::scope(|scope| {
            let (started, results) = bounded(self.jobs + 1);
            scope.spawn(move || {
                let decoders = Pool::new(scope, &self.permits, self.jobs);
                let start = |fragments| {
                    decoders.start(move |outlet| {
                        let decode = |cache: &mut Cache, analyst: &mut Analyst| {
                            let output = Analysing {
                                engine: self,
                                shared,
                                analyst,
                                summarise,
                                outlet,
                            };
                            self.timings.measure(Stage::Decode, || {
                                Decoding::run(&shared.scene, cache, fragments, output)
                            })
                        };
                        _ = memory.caches.lend(Cache::new, |cache| {
                            analysts.lend(Analyst::default, |analyst| decode(cache, analyst))
                        });
                    })
                };
                _ = jobs(&recording.fragments).try_for_each(|job| started.send(start(job)));
            });
            let mut batches = results.iter().flatten();
            let outcome = batches.try_for_each(|batch: Batch| {
                let (analyses, bytes) = batch.map_or_else(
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
