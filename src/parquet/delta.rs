//! Parquet's "Delta Encoding" (DELTA_BINARY_PACKED).
//!
//! ```text
//! page  := block-size miniblocks-in-block value-count first-value block*
//! block := least-delta  a bit width for each miniblock  miniblock*
//! ```
//!
//! A miniblock holds its deltas less the least. Widths are whole bytes here, so that zstd finds
//! what repeats.

use super::compress::Sequences;
use crate::cpu::vectorised;
use crate::varint;

const BLOCK: usize = 512;
const MINIBLOCKS: usize = 4;

/// `len` values from `first`, `step` apart.
#[derive(Clone, Copy, Debug)]
pub struct Progression {
    pub first: i64,
    pub step: i64,
    pub len: usize,
}

impl Progression {
    /// The first value and the last.
    pub fn ends(&self) -> [i64; 2] {
        [self.first, self.first + self.step * (self.len as i64 - 1)]
    }
}

/// Zigzag-encoded.
fn put_signed(out: &mut Vec<u8>, number: i64) {
    varint::put(out, (number << 1 ^ number >> 63) as u64);
}

fn put_header(out: &mut Vec<u8>, len: usize, first: i64) {
    [BLOCK, MINIBLOCKS, len]
        .into_iter()
        .for_each(|field| varint::put(out, field as u64));
    put_signed(out, first);
}

#[inline(always)]
fn put_block(out: &mut Vec<u8>, deltas: &[i64]) {
    let least = deltas
        .iter()
        .fold(i64::MAX, |least, &delta| least.min(delta));
    put_signed(out, least);
    let widths = out.len();
    out.extend([0; MINIBLOCKS]);
    for (index, deltas) in deltas.chunks(BLOCK / MINIBLOCKS).enumerate() {
        let above = deltas.iter().map(|delta| delta.wrapping_sub(least) as u64);
        let (bytes, start) = match above.clone().fold(0, |all, bits| all | bits) {
            0 => continue,
            1..=0xff => (1, put_all(out, above.map(|n| [n as u8]))),
            0x100..=0xffff => (2, put_all(out, above.map(|n| (n as u16).to_le_bytes()))),
            0x1_0000..=0xffff_ffff => (4, put_all(out, above.map(|n| (n as u32).to_le_bytes()))),
            _ => (8, put_all(out, above.map(u64::to_le_bytes))),
        };
        out.resize(start + bytes * BLOCK / MINIBLOCKS, 0);
        out[widths + index] = 8 * bytes as u8;
    }
}

#[inline(always)]
fn put_all<const N: usize>(
    out: &mut Vec<u8>,
    values: impl ExactSizeIterator<Item = [u8; N]>,
) -> usize {
    let start = out.len();
    out.resize(start + N * values.len(), 0);
    out[start..]
        .as_chunks_mut()
        .0
        .iter_mut()
        .zip(values)
        .for_each(|(slot, value)| *slot = value);
    start
}

/// `narrow` values have 32 bits, and their differences wrap there.
pub fn encode(values: &[i64], narrow: bool, out: &mut Vec<u8>) {
    let wrap = |value: i64| if narrow { (value as i32).into() } else { value };
    put_header(
        out,
        values.len(),
        values.first().map_or(0, |&first| wrap(first)),
    );
    let mut block = [0; BLOCK];
    vectorised(
        #[inline(always)]
        || {
            for (earlier, later) in values
                .chunks(BLOCK)
                .zip(values.get(1..).unwrap_or_default().chunks(BLOCK))
            {
                for ((delta, earlier), later) in block.iter_mut().zip(earlier).zip(later) {
                    *delta = wrap(later.wrapping_sub(*earlier));
                }
                put_block(out, &block[..later.len()]);
            }
        },
    );
}

pub fn encode_progressions(progressions: &[Progression], len: usize, out: &mut Vec<u8>) {
    vectorised(
        #[inline(always)]
        || put_progressions(progressions, len, out),
    );
}

#[inline(always)]
fn put_progressions(progressions: &[Progression], len: usize, out: &mut Vec<u8>) {
    put_header(
        out,
        len,
        progressions
            .first()
            .map_or(0, |progression| progression.first),
    );
    let (mut block, mut filled, mut last) = ([0; BLOCK], 0, None);
    for progression in progressions {
        let jump = last
            .replace(progression.ends()[1])
            .map(|last: i64| (progression.first - last, 1));
        for (delta, mut count) in jump
            .into_iter()
            .chain([(progression.step, progression.len - 1)])
        {
            while count > 0 {
                let taken = count.min(BLOCK - filled);
                count -= taken;
                if taken == BLOCK {
                    // Equal deltas make miniblocks of width 0, so one is enough.
                    put_block(out, &[delta]);
                    continue;
                }
                block[filled..filled + taken].fill(delta);
                filled = (filled + taken) % BLOCK;
                if filled == 0 {
                    put_block(out, &block);
                }
            }
        }
    }
    if filled > 0 {
        put_block(out, &block[..filled]);
    }
}

/// Encodes `len` values, given as runs of a value and its number of rows. The deltas inside a run
/// are zero, and become zstd matches without being looked at.
pub fn runs_as_sequences(
    runs: impl Iterator<Item = (i64, usize)>,
    len: usize,
    sequences: &mut Sequences,
) {
    let mut runs = runs.peekable();
    let (mut bytes, mut last) = (Vec::new(), runs.peek().map_or(0, |(first, _)| *first));
    put_header(&mut bytes, len, last);
    sequences.literal(&bytes);
    // The first row has no delta, so row `n` has delta number `n - 1`.
    let mut row = 0_usize;
    let mut steps = (runs.filter_map(|(value, rows)| {
        let step = (
            row.wrapping_sub(1),
            value.wrapping_sub(std::mem::replace(&mut last, value)),
        );
        row += rows;
        (step.1 != 0).then_some(step)
    }))
    .peekable();
    let (mut block, mut zeros) = (Vec::new(), 0);
    for start in (0..len.saturating_sub(1)).step_by(BLOCK) {
        block.clear();
        while let Some((index, delta)) = steps.next_if(|(index, _)| *index < start + BLOCK) {
            block.push((index - start, delta));
        }
        if block.is_empty() {
            zeros += 1 + MINIBLOCKS;
        } else {
            sequences.zeros(zeros);
            zeros = block_as_sequences(&block, BLOCK.min(len - 1 - start), &mut bytes, sequences);
        }
    }
    sequences.zeros(zeros);
}

/// A block of `len` deltas. `steps` has the position and value of each that is not zero.
/// Gives the number of zero bytes that end the block, which the caller is to add.
fn block_as_sequences(
    steps: &[(usize, i64)],
    len: usize,
    bytes: &mut Vec<u8>,
    sequences: &mut Sequences,
) -> usize {
    const MINIBLOCK: usize = BLOCK / MINIBLOCKS;
    if steps.iter().any(|(_, delta)| *delta < 0) {
        let mut deltas = [0; BLOCK];
        steps
            .iter()
            .for_each(|&(index, delta)| deltas[index] = delta);
        bytes.clear();
        put_block(bytes, &deltas[..len]);
        sequences.literal(bytes);
        return 0;
    }
    let bits = steps.iter().fold(0, |all, (_, delta)| all | delta);
    let width = (bits.ilog2() as usize / 8 + 1).next_power_of_two();
    sequences.literal(&[0]);
    sequences.literal(&[8 * width as u8; MINIBLOCKS]);
    let mut written = 0;
    for &(index, delta) in steps {
        sequences.zeros(width * index - written);
        written = width * index + sequences.literal_number(delta as u64);
    }
    width * len.next_multiple_of(MINIBLOCK) - written
}
