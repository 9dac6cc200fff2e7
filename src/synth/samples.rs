//! Instruction samples: every Nth instruction, with the branches before it.

use std::ops::Range;

use super::rows::RowBatch;
use super::sample_index::{Milestone, SampleIndex};
use crate::flow::{Code, Kind, LegId, PeContext, SpaceId};
use crate::gallop::gallop;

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

impl Samples {
    pub fn extract(
        batch: &RowBatch,
        index: &SampleIndex,
        legs: Range<usize>,
        code: &Code,
        period: u64,
        ring: Option<usize>,
    ) -> Self {
        let [before, after] =
            [legs.start, legs.end].map(|leg| index.instructions_before(leg, batch, code));
        let phase = index.phase_at(legs.start, (batch, code), period, ring.is_some());
        let (due, count) = (before + period - 1 - phase, (after - before) / period + 1);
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
            visit: 0,
            milestones: &index.milestones,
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
    /// In `SampleIndex::visits`, where the next sample's is no earlier.
    visit: usize,
    /// Those that have not been passed.
    milestones: &'a [Milestone],
}

impl Sampler<'_> {
    fn sample_until(&mut self, end: usize) {
        while self.leg < end {
            let is_passed = |it: &Milestone| {
                it.legs as usize <= self.leg
                    || it.legs as usize <= end && it.instructions <= self.due
            };
            let (passed, later) = (self.milestones).split_at(gallop(self.milestones, is_passed));
            if let Some(last) = passed.last().filter(|it| it.legs as usize > self.leg) {
                (self.leg, self.before) = (last.legs as usize, last.instructions);
                self.visit = last.visits as usize;
            }
            self.milestones = later;
            self.sample_each(
                later
                    .first()
                    .map_or(end, |next| end.min(next.legs as usize)),
            );
        }
    }

    fn instructions_in(&self, leg: usize) -> u32 {
        self.code.leg(self.batch.decoded.legs[leg]).instructions
    }

    fn sample_each(&mut self, end: usize) {
        for leg in self.leg..end {
            let after = self.before + u64::from(self.instructions_in(leg));
            if self.due < after {
                let count = if self.period == 1 {
                    after - self.due
                } else {
                    (after - self.due).div_ceil(self.period)
                };
                self.hit(
                    (leg, self.before),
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
        let mut legs = (0..=stop).rev().map(|leg| (leg, self.instructions_in(leg)));
        if let Some((leg, instructions)) = legs.find(|(_, instructions)| *instructions > 0) {
            let leg = (leg, self.before - u64::from(instructions));
            // A milestone may have been passed since that instruction.
            let earlier = self.index.ends[..self.visit].iter().rev();
            self.visit -= earlier.take_while(|&&end| end >= self.before).count();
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

    /// The leg comes with the batch's instructions before it.
    #[inline]
    fn hit(&mut self, (leg, before): (usize, u64), offset: u32, count: u32, period: u64) {
        let batch = self.batch;
        let goes_on = self.stretch.contains(&leg);
        let run_index = if goes_on { self.run } else { batch.run_at(leg) };
        let run = &batch.runs[run_index];
        if !run.passes {
            return;
        }
        let first = before + u64::from(offset);
        self.visit = self.index.visit_at(first, self.visit);
        let (end, node) = (
            self.index.ends[self.visit],
            self.index.visits[self.visit].node(),
        );
        if first + u64::from(count - 1) * period >= end {
            let own = (end - first).div_ceil(period) as u32;
            self.hit((leg, before), offset, own, period);
            return self.hit(
                (leg, before),
                offset + own * period as u32,
                count - own,
                period,
            );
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
            node: self.index.first_node + u64::from(node),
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
