//! Delta-encodes a column that stands still for some rows and then steps up, as times do.
//!
//! It is given runs, and never lists the rows. Where steps are rare, the zero deltas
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
    /// The least value that `step` has gone to and the greatest that it has left. It takes every
    /// step down.
    extremes: [i64; 2],
    /// The number of the first delta of the open block, and whether any of them may not be 0.
    block_start: usize,
    has_steps: bool,
    /// Those that fit a byte, and the others with their places in it.
    narrow: Box<[u8; BLOCK]>,
    wide: Vec<(usize, i64)>,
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
            has_steps: false,
            narrow: Box::new([0; _]),
            wide: Vec::new(),
            literals: Vec::new(),
            zeros: Vec::new(),
        }
    }
}

impl DeltaRuns {
    /// Dense steps take a byte for each row, and a little more.
    pub fn with_room(rows: usize) -> Self {
        Self {
            literals: Vec::with_capacity(rows + rows / 8),
            ..Self::default()
        }
    }

    /// Adds a value for some `rows`, at least one.
    pub fn push(&mut self, value: Option<u64>, rows: usize) {
        self.extend(value, 0, std::iter::empty(), rows);
    }

    /// The same for runs whose values lie close above `base`. The first lies `above` it, and the
    /// `later` ones come with their first rows.
    #[inline(always)]
    pub fn extend(
        &mut self,
        base: Option<u64>,
        mut above: u16,
        later: impl Iterator<Item = (usize, u16)>,
        rows: usize,
    ) {
        debug_assert!(rows > 0);
        let Some(base) = base else {
            return match self.nulls.last_mut() {
                Some((before, nulls)) if *before == self.values => *nulls += rows,
                _ => self.nulls.push((self.values, rows)),
            };
        };
        let value = |above: u16| base.wrapping_add(above.into()).cast_signed();
        if self.values == 0 {
            (self.first, self.last) = (value(above), value(above));
        }
        let mut origin = self.step(0, self.last, value(above));
        // Values that pass the greatest `i64` step down, which only `step` notes.
        let places = if value(0) < value(u16::MAX) { BLOCK } else { 0 };
        for (row, next) in later {
            let delta = u8::try_from(i32::from(next) - i32::from(above));
            match (
                self.narrow[..places].get_mut(origin.wrapping_add(row)),
                delta,
            ) {
                (Some(place), Ok(delta)) => *place = delta,
                _ => origin = self.step(row, value(above), value(next)),
            }
            above = next;
        }
        (self.values, self.last) = (self.values + rows, value(above));
    }

    /// Opens the block of a new `row`, at which the value changes. Gives the place that the first
    /// new row has, or would have, in that block.
    #[inline(never)]
    fn step(&mut self, row: usize, from: i64, to: i64) -> usize {
        while self.values + row > self.block_start + BLOCK {
            self.end_block(BLOCK);
        }
        let origin = self.values.wrapping_sub(self.block_start + 1);
        match u8::try_from(to.wrapping_sub(from)) {
            Ok(0) => {}
            Ok(delta) => self.narrow[origin.wrapping_add(row)] = delta,
            Err(_) => (self.wide).push((origin.wrapping_add(row), to.wrapping_sub(from))),
        }
        let [least, greatest] = self.extremes;
        (self.extremes, self.has_steps) = ([least.min(to), greatest.max(from)], true);
        origin
    }

    fn end_block(&mut self, len: usize) {
        self.block_start += BLOCK;
        if !std::mem::take(&mut self.has_steps) {
            return self.add_zeros(1 + MINIBLOCKS);
        }
        let count = |part: &[u8]| part.iter().map(|&it| u8::from(it != 0)).sum::<u8>();
        let narrow_steps: usize = (self.narrow.chunks(MINIBLOCK).map(count).map(usize::from)).sum();
        let bits = self.wide.iter().fold(1, |all, (_, delta)| all | delta);
        let width = (bits.cast_unsigned().ilog2() as usize / 8 + 1).next_power_of_two();
        let padded = len.next_multiple_of(MINIBLOCK);
        match narrow_steps + self.wide.len() {
            0 => self.add_zeros(1 + MINIBLOCKS),
            _ if bits < 0 => {
                let mut deltas = self.narrow.map(i64::from);
                (self.wide.iter()).for_each(|&(place, delta)| deltas[place] = delta);
                put_block(&mut self.literals, &deltas[..len]);
            }
            steps => {
                // The least delta, and the width of each miniblock.
                self.literals.push(0);
                self.literals.extend([8 * width as u8; MINIBLOCKS]);
                match steps > MAX_SPARSE_STEPS {
                    true => self.put_dense(padded, width),
                    false => self.put_sparse(padded, width),
                }
            }
        }
        self.narrow.fill(0);
        self.wide.clear();
    }

    fn put_dense(&mut self, len: usize, width: usize) {
        if width == 1 {
            return self.literals.extend_from_slice(&self.narrow[..len]);
        }
        let start = self.literals.len();
        self.literals.resize(start + width * len, 0);
        let block = &mut self.literals[start..];
        for (bytes, &delta) in block.chunks_exact_mut(width).zip(self.narrow.iter()) {
            bytes[0] = delta;
        }
        for &(place, delta) in &self.wide {
            block[width * place..][..width].copy_from_slice(&delta.to_le_bytes()[..width]);
        }
    }

    fn put_sparse(&mut self, len: usize, width: usize) {
        let mut steps = std::mem::take(&mut self.wide);
        let words = (0..).step_by(8).zip(self.narrow.as_chunks::<8>().0);
        for (first, word) in words.filter(|(_, word)| **word != [0; 8]) {
            let deltas = (first..).zip(word.map(i64::from));
            steps.extend(deltas.filter(|&(_, delta)| delta != 0));
        }
        steps.sort_unstable();
        let mut written = 0;
        for &(place, delta) in &steps {
            let bytes = &delta.to_le_bytes()[..=delta.ilog2() as usize / 8];
            self.add_zeros(width * place - written);
            self.literals.extend_from_slice(bytes);
            written = width * place + bytes.len();
        }
        self.add_zeros(width * len - written);
        self.wide = steps;
    }

    fn add_zeros(&mut self, count: usize) {
        match self.zeros.last_mut() {
            Some((at, zeros)) if *at == self.literals.len() => *zeros += count,
            _ => self.zeros.push((self.literals.len(), count)),
        }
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
