//! Takes the batches in order, and gathers them and their samples into row groups.

use super::convert::{Converted, MissingBinary};
use super::encoders::{Encoders, GROUP_ROWS};
use super::threads::Receiver;
use super::timings::Stage;
use crate::synth::{CountedBatch, RowBatch, RunningTotals, SampleIndex, Samples};
use crate::table::{self, BinaryRow};
use std::collections::{BTreeMap, VecDeque};
use std::ops::ControlFlow;
use std::sync::Arc;

/// A row group of `branches` is closed at this many legs, selected or not.
const GROUP_LEGS: usize = 1 << 19;
/// Streams have row groups of their own, so that readers can skip them, while they fit in this.
const MAX_WAITING_LEGS: usize = 4 * GROUP_LEGS;
/// A row group of `instructions` is closed at this `Samples::weight`.
const GROUP_SAMPLES: usize = 1 << 20;
/// Or else at this many samples, once they span this many instructions. Sparse ones would take so
/// long to fill a group that memory would grow with all but the longest traces.
const SPARSE_GROUP_SAMPLES: usize = 1 << 13;
const SPARSE_GROUP_INSTRUCTIONS: u64 = 1 << 26;

pub(super) struct Sequencer<'a, 'scope, 'env> {
    encoders: &'a Encoders<'scope, 'env>,
    pub running_totals: RunningTotals,
    /// The batches of each stream that await a row group, and their legs.
    waiting: BTreeMap<Option<u32>, (Vec<Arc<RowBatch>>, usize)>,
    waiting_legs: usize,
    sampling: VecDeque<Receiver<Samples>>,
    samples: Samples,
    samples_to_skip: u64,
    samples_written: u64,
}

impl<'a, 'scope, 'env> Sequencer<'a, 'scope, 'env> {
    pub fn new(encoders: &'a Encoders<'scope, 'env>) -> Self {
        Self {
            encoders,
            running_totals: RunningTotals::default(),
            waiting: BTreeMap::new(),
            waiting_legs: 0,
            sampling: VecDeque::new(),
            samples: Samples::default(),
            samples_to_skip: encoders.engine.settings.itrace.skip,
            samples_written: 0,
        }
    }

    pub fn take(&mut self, counted: CountedBatch) -> ControlFlow<()> {
        let (batch, index) = self
            .running_totals
            .enter(counted, self.encoders.source.synth);
        let batch = Arc::new(batch);
        self.sample(&batch, index)?;
        if !batch.selection.is_empty() {
            self.queue_branches(batch)?;
        }
        self.flush_marks(GROUP_ROWS)
    }

    fn flush_marks(&mut self, least: usize) -> ControlFlow<()> {
        if self.running_totals.gaps.len() >= least {
            self.encoders
                .encode(std::mem::take(&mut self.running_totals.gaps), table::gaps)?;
        }
        if self.running_totals.events.len() >= least {
            self.encoders.encode(
                std::mem::take(&mut self.running_totals.events),
                table::events,
            )?;
        }
        ControlFlow::Continue(())
    }

    fn queue_branches(&mut self, batch: Arc<RowBatch>) -> ControlFlow<()> {
        let (batches, legs) = self.waiting.entry(batch.decoded.stream).or_default();
        *legs += batch.decoded.weight();
        self.waiting_legs += batch.decoded.weight();
        batches.push(batch);
        if *legs >= GROUP_LEGS {
            self.waiting_legs -= std::mem::take(legs);
            self.encoders
                .encode_group(std::mem::take(batches), table::branches)?;
        }
        if self.waiting_legs >= MAX_WAITING_LEGS {
            self.flush_branches()
        } else {
            ControlFlow::Continue(())
        }
    }

    pub fn flush_branches(&mut self) -> ControlFlow<()> {
        let (mut group, mut group_legs) = (Vec::new(), 0);
        self.waiting_legs = 0;
        for (batches, legs) in std::mem::take(&mut self.waiting).into_values() {
            if group_legs + legs > GROUP_LEGS {
                self.encoders
                    .encode_group(std::mem::take(&mut group), table::branches)?;
                group_legs = 0;
            }
            group.extend(batches);
            group_legs += legs;
        }
        self.encoders.encode_group(group, table::branches)
    }

    fn sample(&mut self, batch: &Arc<RowBatch>, index: SampleIndex) -> ControlFlow<()> {
        /// Finding this few samples takes less time than handing the work to another thread.
        const FEW_SAMPLES: u64 = 16;
        let Encoders {
            engine,
            source,
            pool,
            ..
        } = self.encoders;
        let (settings, code) = (&source.synth.settings, source.synth.code());
        let (Some(period), ring) = (settings.period(), settings.itrace.last_branches) else {
            return ControlFlow::Continue(());
        };
        let index = Arc::new(index);
        let samples_in_part = GROUP_SAMPLES / 4 / (1 + ring.unwrap_or(0) / 2);
        for legs in index.parts(period.saturating_mul(samples_in_part as u64)) {
            let (batch, index, timings) = (batch.clone(), index.clone(), &engine.timings);
            let few = self.sampling.is_empty()
                && ring.is_none()
                && index.instructions / period < FEW_SAMPLES;
            let extract = move || Samples::extract(&batch, &index, legs, code, period, ring);
            if few {
                self.add_samples(extract())?;
            } else {
                self.sampling.push_back(
                    pool.start(move |outlet| {
                        _ = outlet.send(timings.measure(Stage::Sample, extract))
                    }),
                );
                self.collect_samples(engine.jobs)?;
            }
        }
        ControlFlow::Continue(())
    }

    fn collect_samples(&mut self, left: usize) -> ControlFlow<()> {
        while self.sampling.len() > left {
            self.sampling
                .pop_front()
                .into_iter()
                .flatten()
                .try_for_each(|samples| self.add_samples(samples))?;
        }
        ControlFlow::Continue(())
    }

    fn add_samples(&mut self, mut samples: Samples) -> ControlFlow<()> {
        if self.samples_to_skip > 0 {
            samples.skip(&mut self.samples_to_skip);
        }
        self.running_totals.note_samples(&samples);
        self.samples.append(samples);
        let (count, period) = (self.samples.count, self.encoders.engine.settings.period());
        let span = period.unwrap_or(0).saturating_mul(count as u64);
        if self.samples.weight() >= GROUP_SAMPLES
            || count >= SPARSE_GROUP_SAMPLES && span >= SPARSE_GROUP_INSTRUCTIONS
        {
            self.flush_samples()
        } else {
            ControlFlow::Continue(())
        }
    }

    fn flush_samples(&mut self) -> ControlFlow<()> {
        let samples = std::mem::take(&mut self.samples);
        self.samples_written += samples.count as u64;
        let group = if samples.count > 0 {
            vec![samples]
        } else {
            Vec::new()
        };
        self.encoders.encode_group(group, |source, samples| {
            table::instructions(source, &samples[0])
        })
    }

    /// All but the branches.
    pub fn flush(&mut self) -> ControlFlow<()> {
        self.collect_samples(0)?;
        self.flush_samples()?;
        self.flush_marks(0)
    }

    pub fn totals(&self) -> Converted {
        let (running_totals, code) = (&self.running_totals, self.encoders.source.synth.code());
        let mend = |(&binary, &(gaps, bytes))| {
            let row = BinaryRow::of(code.binary(binary));
            (!row.verified || row.kernel).then_some(MissingBinary {
                dso: row.dso,
                build_id: row.build_id,
                gaps,
                bytes,
            })
        };
        let mut missing_binaries: Vec<_> = running_totals.gaps_in.iter().filter_map(mend).collect();
        missing_binaries
            .sort_by(|a, b| (b.bytes, &a.dso, &a.build_id).cmp(&(a.bytes, &b.dso, &b.build_id)));
        let undecoded_bytes = running_totals.total(|stream| stream.undecoded_bytes);
        Converted {
            instructions: running_totals.total(|stream| stream.instructions),
            branches: running_totals.total(|stream| stream.branches),
            samples: self.samples_written,
            gaps: running_totals.total(|stream| stream.gaps),
            decoded_bytes: running_totals
                .total(|stream| stream.bytes)
                .saturating_sub(undecoded_bytes),
            undecoded_bytes,
            missing_binaries,
            ..Converted::default()
        }
    }
}
