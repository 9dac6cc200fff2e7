//! Delta-encodes a column that stands still for some rows and then steps up, as times do.
//!
//! It is given one run at a time, and never lists the rows. Where steps are rare, the zero deltas
//! between them become zstd matches; where they are dense, zstd only entropy-codes the deltas.

use super::compress::Sequences;
use super::delta::{BLOCK, MINIBLOCK, MINIBLOCKS, put_block, put_header};
use super::levels::DefinitionLevels;
use super::statistics::MinMax;

/// With more steps than this, a block's zeros are cheaper as literals than as matches.
const MAX_SPARSE_STEPS: usize = BLOCK / 16;

pub struct DeltaRuns {
    /// The values so far, NULLs aside. Value `n` has delta number `n - 1`.
    values: usize,
    /// Each run of NULLs, after the number of values before it.
    nulls: Vec<(usize, usize)>,
    first: i64,
    last: i64,
    /// The least and the greatest of the values that precede a step down, or follow one.
    extremes: [i64; 2],
    /// The number of the first delta of the open block, and its steps with their places in it.
    block_start: usize,
    steps: Box<[(u16, i64); BLOCK + 1]>,
    step_count: usize,
    /// The blocks before it: their bytes without the runs of zeros, and each run's place and length.
    literals: Vec<u8>,
    zeros: Vec<(usize, usize)>,
}

impl Default for DeltaRuns {
    fn default() -> Self {
        Self {
            values: 0,
            nulls: Vec::new(),
            first: 0,
            last: 0,
            extremes: [i64::MAX, i64::MIN],
            block_start: 0,
            steps: Box::new([(0, 0); _]),
            step_count: 0,
            literals: Vec::new(),
            zeros: Vec::new(),
        }
    }
}

impl DeltaRuns {
    /// Adds runs of a value and its number of rows, which is not 0.
    #[inline(always)]
    pub fn extend(&mut self, runs: impl Iterator<Item = (Option<u64>, usize)>) {
        let (mut values, mut last, mut steps) = (self.values, self.last, self.step_count);
        for (value, rows) in runs {
            debug_assert!(rows > 0);
            let place = values.wrapping_sub(self.block_start + 1);
            match value.map(u64::cast_signed) {
                Some(value) if place < BLOCK && value >= last || value == last && values > 0 => {
                    self.steps[steps] = (place as u16, value.wrapping_sub(last));
                    (values, steps, last) =
                        (values + rows, steps + usize::from(value != last), value);
                }
                value => {
                    (self.values, self.last, self.step_count) = (values, last, steps);
                    self.push_rare(value, rows);
                    (values, last, steps) = (self.values, self.last, self.step_count);
                }
            }
        }
        (self.values, self.last, self.step_count) = (values, last, steps);
    }

    /// A NULL, the first value, one in a later block, or a step down.
    #[inline(never)]
    fn push_rare(&mut self, value: Option<i64>, rows: usize) {
        let Some(value) = value else {
            match self.nulls.last_mut() {
                Some((before, nulls)) if *before == self.values => *nulls += rows,
                _ => self.nulls.push((self.values, rows)),
            }
            return;
        };
        if self.values == 0 {
            (self.first, self.last) = (value, value);
        } else {
            let [least, greatest] = self.extremes;
            self.extremes = [least.min(value), greatest.max(self.last)];
            while self.values > self.block_start + BLOCK {
                self.end_block(BLOCK);
            }
            let place = self.values - 1 - self.block_start;
            self.steps[self.step_count] = (place as u16, value.wrapping_sub(self.last));
            (self.step_count, self.last) = (self.step_count + 1, value);
        }
        self.values += rows;
    }

    fn end_block(&mut self, len: usize) {
        let steps = &self.steps[..std::mem::take(&mut self.step_count)];
        let (literals, zeros) = (&mut self.literals, &mut self.zeros);
        let mut add_zeros = |literals: &[u8], count: usize| match zeros.last_mut() {
            Some((at, zeros)) if *at == literals.len() => *zeros += count,
            _ => zeros.push((literals.len(), count)),
        };
        self.block_start += BLOCK;
        let bits = steps.iter().fold(0, |all, (_, delta)| all | delta);
        if bits == 0 {
            return add_zeros(literals, 1 + MINIBLOCKS);
        } else if bits < 0 {
            let mut deltas = [0; BLOCK];
            (steps.iter()).for_each(|&(place, delta)| deltas[usize::from(place)] = delta);
            return put_block(literals, &deltas[..len]);
        }
        let width = (bits.ilog2() as usize / 8 + 1).next_power_of_two();
        let bytes = width * len.next_multiple_of(MINIBLOCK);
        // The least delta, and the width of each miniblock.
        literals.push(0);
        literals.extend([8 * width as u8; MINIBLOCKS]);
        if steps.len() > MAX_SPARSE_STEPS {
            let start = literals.len();
            // Each store is of eight bytes, whose zeros a later one may overwrite.
            literals.resize(start + bytes + size_of::<i64>(), 0);
            let block = &mut literals[start..];
            for &(place, delta) in steps {
                block[width * usize::from(place)..][..8].copy_from_slice(&delta.to_le_bytes());
            }
            return literals.truncate(start + bytes);
        }
        let mut written = 0;
        for &(place, delta) in steps {
            let (at, len) = (width * usize::from(place), delta.ilog2() as usize / 8 + 1);
            add_zeros(literals, at - written);
            literals.extend(delta.to_le_bytes());
            literals.truncate(literals.len() - 8 + len);
            written = at + len;
        }
        add_zeros(literals, bytes - written);
    }

    pub(super) fn definition_levels(&self) -> DefinitionLevels {
        let mut values = 0;
        let runs = self
            .nulls
            .iter()
            .chain([&(self.values, 0)])
            .flat_map(|&(before, nulls)| {
                [
                    (true, before - std::mem::replace(&mut values, before)),
                    (false, nulls),
                ]
            })
            .collect::<Vec<_>>();
        DefinitionLevels::of_runs(runs.into_iter().filter(|&(_, rows)| rows > 0))
    }

    pub(super) fn min_max(&self) -> MinMax<'static> {
        let [least, greatest] = self.extremes;
        MinMax::of_ints(&[least.min(self.first), greatest.max(self.last)])
    }

    /// There must be a value.
    pub(super) fn describe(mut self, sequences: &mut Sequences) {
        while let len @ 1.. = (self.values - 1).saturating_sub(self.block_start) {
            self.end_block(len.min(BLOCK));
        }
        let (mut header, mut copied) = (Vec::new(), 0);
        put_header(&mut header, self.values, self.first);
        sequences.literal(&header);
        for &(at, count) in &self.zeros {
            sequences.literal(&self.literals[std::mem::replace(&mut copied, at)..at]);
            sequences.zeros(count);
        }
        sequences.literal(&self.literals[copied..]);
    }
}
