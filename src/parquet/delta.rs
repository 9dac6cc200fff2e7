//! Parquet's "Delta Encoding" (DELTA_BINARY_PACKED).
//!
//! ```text
//! page  := block-size miniblocks-in-block value-count first-value block*
//! block := least-delta  a bit width for each miniblock  miniblock*
//! ```
//!
//! A miniblock holds its deltas less the least. Widths are whole bytes here, so that zstd finds
//! what repeats.

use crate::cpu::vectorised;
use crate::varint;

pub const BLOCK: usize = 512;
pub const MINIBLOCKS: usize = 4;
pub const MINIBLOCK: usize = BLOCK / MINIBLOCKS;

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

pub fn put_header(out: &mut Vec<u8>, len: usize, first: i64) {
    [BLOCK, MINIBLOCKS, len]
        .into_iter()
        .for_each(|field| varint::put(out, field as u64));
    put_signed(out, first);
}

#[inline(always)]
pub fn put_block(out: &mut Vec<u8>, deltas: &[i64]) {
    let least = deltas
        .iter()
        .fold(i64::MAX, |least, &delta| least.min(delta));
    put_signed(out, least);
    let widths = out.len();
    out.extend([0; MINIBLOCKS]);
    for (index, deltas) in deltas.chunks(MINIBLOCK).enumerate() {
        let above = deltas.iter().map(|delta| delta.wrapping_sub(least) as u64);
        let (bytes, start) = match above.clone().fold(0, |all, bits| all | bits) {
            0 => continue,
            1..=0xff => (1, put_all(out, above.map(|n| [n as u8]))),
            0x100..=0xffff => (2, put_all(out, above.map(|n| (n as u16).to_le_bytes()))),
            0x1_0000..=0xffff_ffff => (4, put_all(out, above.map(|n| (n as u32).to_le_bytes()))),
            _ => (8, put_all(out, above.map(u64::to_le_bytes))),
        };
        out.resize(start + bytes * MINIBLOCK, 0);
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
