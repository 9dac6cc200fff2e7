//! From batches in order to the text of `script`.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};
use std::sync::Arc;

use super::engine::{Engine, Spares};
use super::threads::{Pool, Receiver};
use super::timings::Stage;
use crate::error::Result;
use crate::recording::Recording;
use crate::synth::{RunningTotals, Samples};
use crate::text::{Fields, Printer};

/// A task prints about this many lines.
const TASK_LINES: u64 = 1 << 15;

impl Engine {
    /// Hands `write` the text on this thread until it breaks, and gives the number of gaps met.
    pub fn script(
        &self,
        recording: &Recording,
        fields: Fields,
        mut write: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<u64> {
        let (period, ring) = (self.settings.period(), self.settings.itrace.last_branches);
        self.with_recording(recording, |synth, memory| {
            let (code, printers, buffers) = (
                synth.code(),
                &Spares::default(),
                &Spares::<Vec<u8>>::default(),
            );
            self.permits.scope(|scope| {
                let pool = Pool::new(scope, &self.permits, self.jobs);
                let (mut running_totals, mut samples_to_skip) =
                    (RunningTotals::default(), self.settings.itrace.skip);
                let mut tasks: VecDeque<Receiver<Vec<u8>>> = VecDeque::new();
                let mut write_until = |tasks: &mut VecDeque<Receiver<Vec<u8>>>, left: usize| {
                    let mut texts = tasks.drain(..tasks.len().saturating_sub(left)).flatten();
                    texts.try_for_each(|text| {
                        write(&text)?;
                        buffers.give(text);
                        ControlFlow::Continue(())
                    })
                };
                let decoded = self.decode(scope, synth, memory, false, &|_| true, |counted| {
                    let (batch, index) = running_totals.enter(counted, synth);
                    running_totals.keep_only_totals();
                    let (batch, index) = (Arc::new(batch), Arc::new(index));
                    // A branch takes a few instructions.
                    for legs in index.parts(TASK_LINES * period.map_or(4, |period| period.min(4))) {
                        let (batch, index, skip) = (batch.clone(), index.clone(), samples_to_skip);
                        let extract = move |batch: &_, legs: Range<usize>| {
                            period
                                .map(|period| {
                                    Samples::extract(batch, &index, legs, code, period, ring)
                                })
                                .unwrap_or_default()
                        };
                        if skip > 0 {
                            extract(&batch, legs.clone()).skip(&mut samples_to_skip);
                        }
                        tasks.push_back(pool.start(move |outlet| {
                            let print = |printer: &mut Printer<'_>| {
                                let (mut samples, mut text) = (
                                    extract(&batch, legs.clone()),
                                    buffers.take().unwrap_or_default(),
                                );
                                samples.skip(&mut { skip });
                                text.clear();
                                printer.print(&batch, legs, &samples, &mut text, &mut |text| {
                                    outlet.send(std::mem::replace(
                                        text,
                                        buffers.take().unwrap_or_default(),
                                    ))?;
                                    text.clear();
                                    ControlFlow::Continue(())
                                })
                            };
                            _ = self.timings.measure(Stage::Encode, || {
                                printers.lend(|| Printer::new(synth, fields), print)
                            });
                        }));
                        write_until(&mut tasks, self.jobs)?;
                    }
                    ControlFlow::Continue(())
                })?;
                _ = decoded.is_continue().then(|| write_until(&mut tasks, 0));
                Ok(running_totals.total(|stream| stream.gaps))
            })
        })
    }
}
