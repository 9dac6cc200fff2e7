//! Adds up the blocks of all processes, for the counts of functions and source lines.

use rustc_hash::FxHashMap;

use super::profile::BlockCount;
use crate::address::BinaryAddress;
use crate::flow::{BinaryId, Code};
use crate::gallop::gallop;

/// How often each block ran, in all processes.
#[derive(Default)]
pub struct Coverage {
    pub binaries: FxHashMap<BinaryId, BinaryCoverage>,
}

#[derive(Default)]
pub struct BinaryCoverage {
    pub instructions: u64,
    blocks: Vec<BlockCount>,
    /// The length of `blocks` when its equal rows were last added up.
    merged: usize,
}

impl Coverage {
    pub fn add(&mut self, rows: &[BlockCount]) {
        for rows in rows.chunk_by(|a, b| a.place.binary() == b.place.binary()) {
            let Some(binary) = rows[0]
                .place
                .binary()
                .map(|id| self.binaries.entry(id).or_default())
            else {
                continue;
            };
            binary.instructions += rows
                .iter()
                .map(|row| row.executions * u64::from(row.block.instructions))
                .sum::<u64>();
            if binary.blocks.is_empty() && rows.is_sorted_by(|a, b| a.key() < b.key()) {
                (binary.blocks, binary.merged) = (rows.to_vec(), rows.len());
                continue;
            }
            let mut cursor = 0;
            for row in rows {
                // Both lists are sorted, and processes mostly run the same blocks.
                let known = &mut binary.blocks[..binary.merged];
                cursor += gallop(&known[cursor..], |known| known.key() < row.key());
                match known
                    .get_mut(cursor)
                    .filter(|known| known.key() == row.key())
                {
                    Some(known) => known.executions += row.executions,
                    None => binary.blocks.push(*row),
                }
            }
            if binary.blocks.len() > binary.merged + binary.merged / 4 {
                binary.blocks.sort_by_key(|row| row.key());
                binary.blocks.dedup_by(|row, sum| {
                    let equal = row.key() == sum.key();
                    sum.executions += if equal { row.executions } else { 0 };
                    equal
                });
                binary.merged = binary.blocks.len();
            }
        }
    }
}

impl BinaryCoverage {
    /// The instructions run in each of `Binary::functions`.
    pub fn by_function(&self, functions: usize, code: &Code) -> Vec<u64> {
        let mut totals = vec![0; functions];
        let mut add = |function: Option<u32>, count| {
            function
                .into_iter()
                .for_each(|f| totals[f as usize] += count)
        };
        for BlockCount {
            block,
            place,
            executions,
            ..
        } in &self.blocks
        {
            if place.function()
                == code
                    .place_near(block.last(), (block.first(), place))
                    .function()
            {
                add(place.function(), executions * u64::from(block.instructions));
            } else {
                let instructions = code
                    .instructions(block.first(), block.isa)
                    .take(block.instructions as usize);
                instructions
                    .for_each(|(location, _)| add(code.place(location).function(), *executions));
            }
        }
        totals
    }

    /// Every instruction that ran and how often, in order of address.
    pub fn by_instruction(&self, code: &Code) -> Vec<(BinaryAddress, u64)> {
        let mut counts: FxHashMap<BinaryAddress, u64> = FxHashMap::default();
        for BlockCount {
            block,
            place,
            executions,
            ..
        } in &self.blocks
        {
            let first = place.address().unwrap_or_default().0;
            for (location, _) in code
                .instructions(block.first(), block.isa)
                .take(block.instructions as usize)
            {
                *counts
                    .entry(BinaryAddress(
                        first.wrapping_add(location.offset - block.start),
                    ))
                    .or_default() += executions;
            }
        }
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_unstable();
        counts
    }
}
