//! Gathers the sequencer's batches into the row groups of `branches`, `instructions`, `gaps` and
//! `events`.

use std::collections::{BTreeMap, VecDeque};
use std::mem::take;
use std::sync::Arc;

use super::jobs::Job;
use super::sequence::{Sequenced, samples};
use super::stop::Flow;
use super::tables::Tables;
use super::timings::Stage;
use super::workers::Results;
use crate::synth::{RowBatch, RunningTotals, Samples};
use crate::table::{self, GROUP_ROWS};

/// A row group of `branches` is closed at this many legs, whether they are selected or not.
const GROUP_LEGS: usize = 1 << 19;
/// A large program's take twice as many, so that more rows share their dictionaries. That gains 4% in
/// time and 20% in size. Here a program is large if its batches repeat a leg less often than this.
const LARGE_PROGRAM_REPEATS: usize = 128;
/// The first are smaller, so that a short trace uses several cores.
const FIRST_GROUP_LEGS: usize = GROUP_LEGS / 2;
/// Streams have row groups of their own, so that readers can skip them, while they fit in this
/// `LegBatch::weight`.
const MAX_WAITING_WEIGHT: usize = 1 << 22;
/// A row group of `instructions` is closed at this `Samples::weight`.
const GROUP_SAMPLES: usize = 1 << 20;
/// Or else at this many samples, once they span this many instructions. Sparse ones would take so
/// long to fill a group that memory would grow with all but the longest traces.
const SPARSE_GROUP_SAMPLES: usize = 1 << 13;
const SPARSE_GROUP_INSTRUCTIONS: u64 = 1 << 26;
/// Finding this few samples takes less time than handing the work to another thread.
const FEW_SAMPLES: u64 = 16;

pub(super) struct RowGroups<'a, 'scope, 'env> {
    tables: &'a Tables<'scope, 'env>,
    /// By stream.
    waiting: BTreeMap<Option<u32>, Waiting>,
    waiting_weight: usize,
    written_legs: usize,
    sampling: VecDeque<Results<Samples>>,
    samples: Samples,
    samples_to_skip: u64,
    pub samples_written: u64,
}

/// Batches that await a row group.
#[derive(Default)]
struct Waiting {
    batches: Vec<Arc<RowBatch>>,
    legs: usize,
    distinct_legs: usize,
    weight: usize,
}

impl<'a, 'scope, 'env> RowGroups<'a, 'scope, 'env> {
    pub fn new(tables: &'a Tables<'scope, 'env>) -> Self {
        Self {
            tables,
            waiting: BTreeMap::new(),
            waiting_weight: 0,
            written_legs: 0,
            sampling: VecDeque::new(),
            samples: Samples::default(),
            samples_to_skip: tables.source.synth.settings.itrace.skip,
            samples_written: 0,
        }
    }

    pub fn add(&mut self, batch: Sequenced, totals: &mut RunningTotals, job: &mut Job<'_>) -> Flow {
        self.sample(&batch, job)?;
        if !batch.0.selection.is_empty() {
            self.add_branches(batch.0, job)?;
        }
        self.flush_marks(GROUP_ROWS, totals, job)
    }

    pub fn finish(&mut self, totals: &mut RunningTotals, job: &mut Job<'_>) -> Flow {
        self.flush_branches(job)?;
        self.collect_samples(0, job)?;
        self.flush_samples(job)?;
        self.flush_marks(0, totals, job)
    }

    fn flush_marks(&self, min_rows: usize, totals: &mut RunningTotals, job: &mut Job<'_>) -> Flow {
        if totals.gaps.len() >= min_rows {
            (self.tables).write_rows(job, take(&mut totals.gaps), table::gaps)?;
        }
        if totals.events.len() >= min_rows {
            (self.tables).write_rows(job, take(&mut totals.events), table::events)?;
        }
        Ok(())
    }

    fn add_branches(&mut self, batch: Arc<RowBatch>, job: &mut Job<'_>) -> Flow {
        let waiting = self.waiting.entry(batch.decoded.stream).or_default();
        waiting.legs += batch.decoded.legs.len();
        waiting.distinct_legs += batch.distinct_legs;
        waiting.weight += batch.decoded.weight();
        self.waiting_weight += batch.decoded.weight();
        waiting.batches.push(batch);
        let is_large = waiting.distinct_legs * LARGE_PROGRAM_REPEATS > waiting.legs;
        let most = if is_large { 2 * GROUP_LEGS } else { GROUP_LEGS };
        if waiting.legs >= self.written_legs.clamp(FIRST_GROUP_LEGS, most) {
            let full = take(waiting);
            self.written_legs += full.legs;
            self.waiting_weight -= full.weight;
            self.write_branches(full.batches, job)?;
        }
        match self.waiting_weight >= MAX_WAITING_WEIGHT {
            true => self.flush_branches(job),
            false => Ok(()),
        }
    }

    /// Streams with few rows share a row group.
    fn flush_branches(&mut self, job: &mut Job<'_>) -> Flow {
        let (mut group, mut group_legs) = (Vec::new(), 0);
        self.waiting_weight = 0;
        for Waiting { batches, legs, .. } in take(&mut self.waiting).into_values() {
            if group_legs + legs > GROUP_LEGS {
                self.write_branches(take(&mut group), job)?;
                group_legs = 0;
            }
            group.extend(batches);
            group_legs += legs;
            self.written_legs += legs;
        }
        self.write_branches(group, job)
    }

    fn write_branches(&self, batches: Vec<Arc<RowBatch>>, job: &mut Job<'_>) -> Flow {
        match batches.is_empty() {
            true => Ok(()),
            false => (self.tables).write_group(job, |source| table::branches(source, batches)),
        }
    }

    fn sample(&mut self, batch: &Sequenced, job: &mut Job<'_>) -> Flow {
        let (synth, index) = (self.tables.source.synth, &batch.1);
        let (Some(period), ring) = (synth.settings.period(), synth.settings.itrace.last_branches)
        else {
            return Ok(());
        };
        let samples_in_task = GROUP_SAMPLES / 4 / (1 + ring.unwrap_or(0) / 2);
        let are_few = ring.is_none() && index.instructions / period < FEW_SAMPLES;
        for legs in index.parts(period.saturating_mul(samples_in_task as u64)) {
            if are_few && self.sampling.is_empty() {
                self.add_samples(samples(batch, legs, synth), job)?;
                continue;
            }
            let batch = batch.clone();
            let task =
                (self.tables.workers).start(Stage::Sample, job.chain(), move |mut outlet| {
                    outlet.send(samples(&batch, legs, synth))
                })?;
            self.sampling.push_back(task);
            self.collect_samples(self.tables.workers.count, job)?;
        }
        Ok(())
    }

    /// Takes the samples of all but the last `left` tasks.
    fn collect_samples(&mut self, left: usize, job: &mut Job<'_>) -> Flow {
        while self.sampling.len() > left
            && let Some(task) = self.sampling.pop_front()
        {
            // The sequencer could have gone on with later batches, so it does not join this chain.
            let (samples, chain) = job.receive(&task)?;
            if left == 0 {
                job.follow(chain);
            }
            self.add_samples(samples, job)?;
        }
        Ok(())
    }

    fn add_samples(&mut self, mut samples: Samples, job: &mut Job<'_>) -> Flow {
        if self.samples_to_skip > 0 {
            samples.skip(&mut self.samples_to_skip);
        }
        if let Some(ids) = self.tables.stack_ids {
            ids.note_sampled(samples.hits.iter().map(|hit| hit.node));
        }
        self.samples.append(samples);
        let (count, period) = (
            self.samples.count,
            self.tables.source.synth.settings.period(),
        );
        let span = period.unwrap_or(0).saturating_mul(count as u64);
        let is_full = self.samples.weight() >= GROUP_SAMPLES
            || count >= SPARSE_GROUP_SAMPLES && span >= SPARSE_GROUP_INSTRUCTIONS;
        if is_full {
            self.flush_samples(job)
        } else {
            Ok(())
        }
    }

    fn flush_samples(&mut self, job: &mut Job<'_>) -> Flow {
        let samples = take(&mut self.samples);
        self.samples_written += samples.count as u64;
        match samples.count {
            0 => Ok(()),
            _ => {
                (self.tables).write_group(job, move |source| table::instructions(source, &samples))
            }
        }
    }
}
