//! Joins the stages that turn one recording into the text of `script`.

use std::collections::VecDeque;
use std::ops::{ControlFlow, Range};

use crossbeam_channel::Receiver;

use super::distrust::{distrust, has_unverified_binaries};
use super::encode::{Encoders, Outlet};
use super::engine::Engine;
use super::jobs::{Job, Timed};
use super::pool::Pool;
use super::prepare::Prepared;
use super::sequence::Sequenced;
use super::start::start;
use super::stop::{Flow, Stop};
use super::synthesize::{Synthesizer, samples};
use super::threads::Threads;
use super::timings::Stage;
use crate::error::Result;
use crate::recording::Recording;
use crate::synth::SynthContext;
use crate::text::{Fields, Printer};

/// A task prints about this many lines.
const TASK_LINES: u64 = 1 << 15;
const INSTRUCTIONS_PER_BRANCH: u64 = 4;

/// What the printing tasks share.
struct Printing<'a> {
    synth: &'a SynthContext<'a>,
    fields: Fields,
    printers: Pool<Printer<'a>>,
    buffers: Pool<Vec<u8>>,
}

impl Engine {
    /// Hands `write` the text on this thread until it breaks, and gives the number of gaps met.
    pub fn script(
        &self,
        recording: &Recording,
        fields: Fields,
        mut write: impl FnMut(&[u8]) -> ControlFlow<()>,
    ) -> Result<u64> {
        let (period, jobs) = (self.settings.period(), self.job_starter());
        let per_line = period.unwrap_or(u64::MAX).min(INSTRUCTIONS_PER_BRANCH);
        let mut prepared = Prepared::new(self, recording)?;
        // Text cannot be taken back.
        if has_unverified_binaries(&prepared) {
            distrust(&mut prepared, &|| true)?;
        }
        let (synth, chain) = (&prepared.context(), prepared.chain);
        let printing = &Printing {
            synth,
            fields,
            printers: Pool::default(),
            buffers: Pool::default(),
        };
        let synthesizer = Synthesizer::without_tables(synth, jobs);
        std::thread::scope(|scope| {
            let input = &recording.name;
            let threads = Threads { scope, input };
            let (started, _) = start(&prepared, threads, synthesizer)?;
            let encoders = Encoders::new(threads, self.jobs, jobs);
            let (mut tasks, mut gaps) = (VecDeque::new(), 0);
            let mut samples_to_skip = self.settings.itrace.skip;
            let job = &mut jobs.start(Stage::Sequence, chain);
            let sequenced = started.sequence(&|_| true, job, |batch, totals, job| {
                totals.keep_only_totals();
                gaps = totals.total(|stream| stream.gaps);
                for legs in batch.1.parts(TASK_LINES * per_line) {
                    let (batch, skip) = (batch.clone(), samples_to_skip);
                    if skip > 0 {
                        samples(&batch, legs.clone(), synth).skip(&mut samples_to_skip);
                    }
                    // A task keeps its thread until its text is written, so one must be free.
                    printing.write_until(self.jobs - 1, &mut tasks, &mut write, job)?;
                    let print = move |outlet: &mut Outlet<'_, _>| {
                        printing.print(&batch, legs, skip, outlet)
                    };
                    tasks.push_back(encoders.start(job, Stage::Encode, print)?);
                }
                Ok(())
            });
            match sequenced.and_then(|_| printing.write_until(0, &mut tasks, &mut write, job)) {
                Err(Stop::Failed(error)) => Err(error),
                _ => Ok(gaps),
            }
        })
    }
}

impl Printing<'_> {
    fn empty_buffer(&self) -> Vec<u8> {
        self.buffers.take().unwrap_or_default()
    }

    fn print(
        &self,
        batch: &Sequenced,
        legs: Range<usize>,
        mut skip: u64,
        outlet: &mut Outlet<'_, Vec<u8>>,
    ) -> Flow {
        let mut samples = samples(batch, legs.clone(), self.synth);
        samples.skip(&mut skip);
        let mut flush = |text: &mut Vec<u8>| {
            let sent = outlet.send(std::mem::replace(text, self.empty_buffer()));
            sent.map_or(ControlFlow::Break(()), ControlFlow::Continue)
        };
        let mut text = self.empty_buffer();
        let print =
            |it: &mut Printer<'_>| it.print(&batch.0, legs, &samples, &mut text, &mut flush);
        let printed = (self.printers).lend(|| Printer::new(self.synth, self.fields), print);
        self.buffers.give(text);
        printed.continue_value().ok_or(Stop::Disconnected)
    }

    /// Writes the text of all but the last `left` tasks.
    fn write_until(
        &self,
        left: usize,
        tasks: &mut VecDeque<Receiver<Timed<Vec<u8>>>>,
        write: &mut impl FnMut(&[u8]) -> ControlFlow<()>,
        job: &mut Job<'_>,
    ) -> Flow {
        for task in tasks.drain(..tasks.len().saturating_sub(left)) {
            while let Ok((mut text, _)) = job.receive(&task) {
                write(&text).continue_value().ok_or(Stop::Disconnected)?;
                text.clear();
                self.buffers.give(text);
            }
        }
        Ok(())
    }
}
