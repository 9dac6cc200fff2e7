//! Instruction samples: every Nth instruction, with the branches before it.

use std::ops::Range;

use super::rows::RowBatch;
use crate::flow::{Code, Kind, Leg, LegId, PeContext, SpaceId};

pub const CHECKPOINT_LEGS: usize = 64;

/// What lets a sample be found without adding up every leg before it.
#[derive(Default)]
pub struct SampleIndex {
    /// The batch's instructions before every `CHECKPOINT_LEGS`th leg.
    pub checkpoints: Vec<u64>,
    pub instructions: u64,
    pub legs: usize,
    /// For each leg, the number of the original that it is or that it copies.
    pub(super) origins: Vec<u32>,
    /// The relative context and the instructions of each original.
    originals: Vec<(u32, u32)>,
    /// In order of original and offset.
    pub(super) run_ons: Vec<RunOn>,
    /// Set once the batches are in order: the number of node 0 in the recording, and the
    /// instructions since the stream's last sample.
    pub first_node: u64,
    pub phase: u64,
    /// With last branches: the stream's branches since trace began, as far as they can be wanted.
    pub history: Vec<(SpaceId, LegId)>,
}

/// The part of an original that lies in a later function than its first instruction.
#[derive(Clone, Copy)]
pub(super) struct RunOn {
    pub original: u32,
    /// The original's instructions before it, and its own.
    pub offset: u32,
    pub instructions: u32,
    pub node: u32,
    pub is_call: bool,
}

/// `count` samples in one leg, a period apart.
#[derive(Clone, Copy)]
pub struct Hit {
    pub leg: LegId,
    /// The instructions of the leg before the first sample.
    pub offset: u32,
    pub count: u32,
    /// The length of each sample's `last_branches`.
    pub ring: u32,
    pub seq: u64,
    pub node: u64,
    pub period: u64,
}

/// Consecutive hits that share these columns.
pub struct Stretch {
    pub hits: Range<usize>,
    pub samples: u32,
    pub stream: u32,
    pub pe: PeContext,
    pub ticks: Option<u64>,
    pub time: Option<u64>,
}

#[derive(Default)]
pub struct Samples {
    pub hits: Vec<Hit>,
    pub stretches: Vec<Stretch>,
    /// Every sample's last branches, one after another, and the space of each run of them.
    pub rings: Vec<LegId>,
    pub ring_spaces: Vec<(SpaceId, usize)>,
    pub count: usize,
}

impl SampleIndex {
    pub(super) fn start(&mut self, legs: usize) {
        self.origins.clear();
        self.run_ons.clear();
        self.origins.reserve_exact(legs);
        self.checkpoints.reserve(legs.div_ceil(CHECKPOINT_LEGS));
    }

    /// Gives the index away. With no `originals` it serves only for `parts`.
    pub(super) fn finish(&mut self, instructions: u64, originals: Option<Vec<(u32, u32)>>) -> Self {
        Self {
            checkpoints: std::mem::take(&mut self.checkpoints),
            instructions,
            legs: self.origins.len(),
            origins: if originals.is_some() {
                std::mem::take(&mut self.origins)
            } else {
                Vec::new()
            },
            originals: originals.unwrap_or_default(),
            run_ons: std::mem::take(&mut self.run_ons),
            ..Self::default()
        }
    }

    /// The node of a leg's instruction, and the offset at which the leg goes on in another.
    pub(super) fn node(&self, leg: usize, offset: u32) -> (u64, Option<u32>) {
        let original = self.origins[leg];
        let is_before = |part: &RunOn| (part.original, part.offset) <= (original, offset);
        let (before, after) = self
            .run_ons
            .split_at(self.run_ons.partition_point(is_before));
        let is_own = |part: &&RunOn| part.original == original;
        let node = (before.last().filter(is_own))
            .map_or(self.originals[original as usize].0, |part| part.node);
        let end = after.first().filter(is_own).map(|part| part.offset);
        (self.first_node + u64::from(node), end)
    }

    pub(super) fn instructions_in(&self, leg: usize) -> u32 {
        self.originals[self.origins[leg] as usize].1
    }

    fn instructions_before(&self, leg: usize) -> u64 {
        let Some(checkpoint) = self.checkpoints.get(leg / CHECKPOINT_LEGS) else {
            return self.instructions;
        };
        let since = leg - leg % CHECKPOINT_LEGS..leg;
        checkpoint
            + since
                .map(|leg| u64::from(self.instructions_in(leg)))
                .sum::<u64>()
    }

    /// The instructions since the last sample, just before `leg`.
    pub fn phase_at(&self, leg: usize, batch: &RowBatch, period: u64, restarts: bool) -> u64 {
        let stops =
            &batch.decoded.stops[..batch.decoded.stops.partition_point(|(stop, _)| *stop < leg)];
        let before = self.instructions_before(leg);
        match stops.last().filter(|_| restarts) {
            Some((stop, _)) => (before - self.instructions_before(stop + 1)) % period,
            None => (self.phase + before) % period,
        }
    }

    /// The `history` of the stream's next batch, oldest first.
    pub fn next_history(
        &self,
        batch: &RowBatch,
        code: &Code,
        size: usize,
    ) -> Vec<(SpaceId, LegId)> {
        let own = batch.runs.iter().rev().flat_map(|run| {
            let legs = batch.legs(&run.legs).iter().rev();
            legs.map(|&leg| (batch.pe(run).space, leg))
        });
        let is_edge = |leg: &Leg| leg.kind == Kind::TraceBegin || leg.ends_trace();
        let mut history: Vec<_> = (own.chain(self.history.iter().rev().copied()))
            .take_while(|&(_, leg)| !is_edge(code.leg(leg)))
            .filter(|&(_, leg)| code.leg(leg).kind != Kind::Silent)
            .take(size)
            .collect();
        history.reverse();
        history
    }

    /// Cuts the legs into parts of little more than `instructions` each.
    pub fn parts(&self, instructions: u64) -> impl Iterator<Item = Range<usize>> {
        let mut next = 0;
        std::iter::from_fn(move || {
            let (start, limit) = (
                next,
                self.checkpoints.get(next)?.saturating_add(instructions),
            );
            next = self.checkpoints.partition_point(|&before| before <= limit);
            Some(start * CHECKPOINT_LEGS..self.legs.min(next * CHECKPOINT_LEGS))
        })
    }
}

impl Samples {
    pub fn extract(
        batch: &RowBatch,
        index: &SampleIndex,
        legs: Range<usize>,
        code: &Code,
        period: u64,
        ring: Option<usize>,
    ) -> Self {
        let before = index.instructions_before(legs.start);
        let due = before + period - 1 - index.phase_at(legs.start, batch, period, ring.is_some());
        let count = (index.instructions_before(legs.end) - before) / period + 1;
        let samples = Self {
            hits: Vec::with_capacity(count.min(legs.len() as u64) as usize),
            ..Self::default()
        };
        let mut sampler = Sampler {
            batch,
            index,
            code,
            period,
            ring,
            samples,
            leg: legs.start,
            before,
            due,
            run: 0,
            stretch: 0..0,
        };
        let stops = &batch.decoded.stops[batch
            .decoded
            .stops
            .partition_point(|(stop, _)| *stop < legs.start)..];
        for &(stop, twice) in stops
            .iter()
            .take_while(|(stop, _)| ring.is_some() && *stop < legs.end)
        {
            sampler.sample_until(stop + 1);
            sampler.sample_stop(stop, twice);
        }
        sampler.sample_until(legs.end);
        sampler.samples
    }

    /// A measure of the memory that it and its columns take.
    pub fn weight(&self) -> usize {
        self.count + self.rings.len() / 2 + 4 * self.hits.len() + 64 * self.stretches.len()
    }

    pub fn append(&mut self, mut other: Self) {
        if self.hits.is_empty() {
            return *self = other;
        }
        let shift = self.hits.len();
        let shifted = |stretch: Stretch| Stretch {
            hits: stretch.hits.start + shift..stretch.hits.end + shift,
            ..stretch
        };
        self.stretches
            .extend(other.stretches.into_iter().map(shifted));
        if self.hits.spare_capacity_mut().len() < other.hits.len() {
            // Growing would copy again, and a row group of dense samples has about four parts.
            self.hits.reserve(3 * other.hits.len());
        }
        self.hits.append(&mut other.hits);
        self.rings.append(&mut other.rings);
        self.ring_spaces.append(&mut other.ring_spaces);
        self.count += other.count;
    }

    /// Drops the first samples, and takes as many off `count`.
    pub fn skip(&mut self, count: &mut u64) {
        let mut ring_legs = 0;
        for stretch in &mut self.stretches {
            while *count > 0 && stretch.samples > 0 {
                let hit = &mut self.hits[stretch.hits.start];
                let skipped = u64::from(hit.count).min(*count) as u32;
                (*count, self.count) = (*count - u64::from(skipped), self.count - skipped as usize);
                (hit.count, stretch.samples) = (hit.count - skipped, stretch.samples - skipped);
                ring_legs += skipped as usize * hit.ring as usize;
                match hit.count {
                    0 => stretch.hits.start += 1,
                    _ => hit.offset += skipped * hit.period as u32,
                }
            }
        }
        self.stretches.retain(|stretch| stretch.samples > 0);
        self.rings.drain(..ring_legs);
        for (_, legs) in &mut self.ring_spaces {
            let dropped = ring_legs.min(*legs);
            (*legs, ring_legs) = (*legs - dropped, ring_legs - dropped);
        }
    }

    /// In order; skipped ones are left out.
    pub fn live_hits(&self) -> impl Iterator<Item = &Hit> + Clone {
        self.stretches
            .iter()
            .flat_map(|stretch| &self.hits[stretch.hits.clone()])
    }
}

struct Sampler<'a> {
    batch: &'a RowBatch,
    index: &'a SampleIndex,
    code: &'a Code,
    period: u64,
    ring: Option<usize>,
    samples: Samples,
    /// The next leg, and the batch's instructions before it and before the next sample.
    leg: usize,
    before: u64,
    due: u64,
    /// The legs that share the last stretch's columns, and their run.
    stretch: Range<usize>,
    run: usize,
}

impl Sampler<'_> {
    fn sample_until(&mut self, end: usize) {
        while self.leg < end {
            let next = self.leg / CHECKPOINT_LEGS + 1;
            match self.index.checkpoints.get(next) {
                Some(&before) if before <= self.due && next * CHECKPOINT_LEGS <= end => {
                    (self.leg, self.before) = (next * CHECKPOINT_LEGS, before);
                }
                _ => self.sample_each(end.min(next * CHECKPOINT_LEGS)),
            }
        }
    }

    fn sample_each(&mut self, end: usize) {
        for leg in self.leg..end {
            let after = self.before + u64::from(self.index.instructions_in(leg));
            if self.due < after {
                let count = if self.period == 1 {
                    after - self.due
                } else {
                    (after - self.due).div_ceil(self.period)
                };
                self.hit(
                    leg,
                    (self.due - self.before) as u32,
                    count as u32,
                    self.period,
                );
                self.due += count * self.period;
            }
            self.before = after;
        }
        self.leg = end;
    }

    /// As perf does, samples the last instruction before trace stops, and starts the period anew.
    fn sample_stop(&mut self, stop: usize, twice: bool) {
        let mut legs = (0..=stop)
            .rev()
            .map(|leg| (leg, self.index.instructions_in(leg)));
        if let Some((leg, instructions)) = legs.find(|(_, instructions)| *instructions > 0) {
            self.hit(
                leg,
                instructions - 1,
                1,
                self.period - 1 - (self.due - self.before),
            );
            if twice {
                self.hit(leg, instructions - 1, 1, 0);
            }
        }
        self.due = self.before + self.period - 1;
    }

    #[inline]
    fn hit(&mut self, leg: usize, offset: u32, count: u32, period: u64) {
        let batch = self.batch;
        let goes_on = self.stretch.contains(&leg);
        let run_index = if goes_on { self.run } else { batch.run_at(leg) };
        let run = &batch.runs[run_index];
        if !run.passes {
            return;
        }
        let (node, node_end) = self.index.node(leg, offset);
        let in_node = node_end.map(|end| u64::from(end - offset).div_ceil(self.period) as u32);
        if let Some(first) = in_node.filter(|&first| first < count) {
            self.hit(leg, offset, first, period);
            return self.hit(leg, offset + first * period as u32, count - first, period);
        }
        let ring = self.ring.map_or(0, |size| {
            (0..count).fold(0, |_, _| self.add_ring(leg, run_index, size))
        });
        let samples = &mut self.samples;
        if !goes_on {
            let (timestamp, dated) = (batch.decoded.timestamps.of(leg..run.legs.end).next())
                .expect("every leg has a stamp");
            (self.run, self.stretch) = (run_index, dated);
            let (stream, pe) = (
                batch.decoded.stream.unwrap_or_default(),
                batch.pe(run).clone(),
            );
            let hits = samples.hits.len()..samples.hits.len();
            samples.stretches.push(Stretch {
                hits,
                samples: 0,
                stream,
                pe,
                ticks: timestamp.ticks(),
                time: timestamp.time(),
            });
        }
        let seq = batch.first_seq + run.row_of(leg);
        samples.hits.push(Hit {
            leg: batch.decoded.legs[leg],
            offset,
            count,
            ring,
            seq,
            node,
            period,
        });
        samples.count += count as usize;
        if let Some(stretch) = samples.stretches.last_mut() {
            (stretch.hits.end, stretch.samples) = (samples.hits.len(), stretch.samples + count);
        }
    }

    /// Appends the rows before `leg`, newest first, and says how many.
    fn add_ring(&mut self, leg: usize, run: usize, size: usize) -> u32 {
        let (decoded, samples) = (&self.batch.decoded, &mut self.samples);
        let stop = decoded.stops[..decoded.stops.partition_point(|(stop, _)| *stop < leg)].last();
        // The row after a stop begins the trace, and is no branch.
        let begins_batch = self.code.leg(decoded.legs[0]).kind == Kind::TraceBegin;
        let floor = stop.map_or(usize::from(begins_batch), |(stop, _)| stop + 2);
        let own = self.batch.runs[..=run]
            .iter()
            .rev()
            .take_while(|run| run.legs.end > floor)
            .filter(|run| !run.silent);
        let own = own.map(|run| {
            let legs = run.legs.start.max(floor)..run.legs.end.min(leg).max(floor);
            (self.batch.pe(run).space, self.batch.legs(&legs))
        });
        let earlier = self.index.history.iter().rev().take_while(|_| floor == 0);
        let mut room = size;
        for (space, legs) in
            own.chain(earlier.map(|(space, leg)| (*space, std::slice::from_ref(leg))))
        {
            let legs = &legs[legs.len().saturating_sub(room)..];
            samples.rings.extend(legs.iter().rev());
            match samples.ring_spaces.last_mut() {
                Some((last, count)) if *last == space => *count += legs.len(),
                _ => samples.ring_spaces.push((space, legs.len())),
            }
            room -= legs.len();
            if room == 0 {
                break;
            }
        }
        (size - room) as u32
    }
}
