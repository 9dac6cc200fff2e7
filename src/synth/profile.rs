//! Turns the counts of legs into counts of blocks, edges and instructions.

use std::cmp::Ordering;

use rustc_hash::FxHashMap;

use super::analyst::Shared;
use super::order::StintRecord;
use crate::address::BinaryAddress;
use crate::error::Result;
use crate::flow::{BinaryId, Block, Code, Kind, LegFacts, LegId, Place};

/// A row of `blocks`.
#[derive(Clone, Copy)]
pub struct BlockCount {
    pub pid: Option<i32>,
    pub block: Block,
    pub executions: u64,
}

/// A row of `edges`.
#[derive(Clone, Copy)]
pub struct Edge {
    pub pid: Option<i32>,
    pub kind: Kind,
    pub from: Place,
    pub to: Place,
    pub taken: u64,
    pub not_taken: u64,
}

#[derive(Default)]
pub struct Profile {
    pub blocks: Vec<BlockCount>,
    pub edges: Vec<Edge>,
    /// By leg number; all zero between processes.
    counts: Vec<u64>,
    buffer: Vec<u8>,
}

type BlockKey = (Option<BinaryId>, Option<BinaryAddress>, u64, u32);

fn block_key(block: &Block) -> BlockKey {
    (
        block.first.binary,
        block.first.address,
        block.bytes,
        block.instructions,
    )
}

impl Profile {
    /// Adds the rows of one process, in order of binary and address.
    pub fn add_process(&mut self, stints: &[StintRecord], shared: &Shared<'_>) -> Result<()> {
        let (code, pid) = (shared.code(), stints[0].pid);
        self.counts.resize(code.size().0, 0);
        let mut legs = Vec::new();
        for stint in stints {
            let mut counts = shared.spool.read(stint.counts.clone(), &mut self.buffer)?;
            while !counts.is_empty() {
                let leg = LegId(counts.take_u32());
                let total = &mut self.counts[leg.0 as usize];
                if *total == 0 {
                    legs.push(leg);
                }
                *total += counts.take();
            }
        }
        let (mut blocks, mut edges) = (Vec::new(), Vec::new());
        for id in legs {
            let count = std::mem::take(&mut self.counts[id.0 as usize]);
            code.blocks(id, |block| {
                blocks.push(BlockCount {
                    pid,
                    block,
                    executions: count,
                });
                let untaken = |(kind, to)| Edge {
                    pid,
                    kind,
                    from: block.last,
                    to,
                    taken: 0,
                    not_taken: count,
                };
                edges.extend(block.untaken.map(untaken));
            });
            let LegFacts { leg, from, to } = *code.facts(id);
            edges.extend(leg.kind.is_branch().then_some(Edge {
                pid,
                kind: leg.kind,
                from,
                to,
                taken: count,
                not_taken: 0,
            }));
        }
        let by_binary = |a: Option<BinaryId>, b: Option<BinaryId>| match a == b {
            true => Ordering::Equal,
            false => a
                .map(|id| code.binary_key(id))
                .cmp(&b.map(|id| code.binary_key(id))),
        };
        let by_place =
            |a: &Place, b: &Place| by_binary(a.binary, b.binary).then(a.address.cmp(&b.address));
        let size = |row: &BlockCount| (row.block.bytes, row.block.instructions);
        merge(
            &blocks,
            &mut self.blocks,
            |row| row.block.first,
            |a, b| by_place(&a.block.first, &b.block.first).then(size(a).cmp(&size(b))),
            |sum, row| sum.executions += row.executions,
            code,
        );
        merge(
            &edges,
            &mut self.edges,
            |row| row.from,
            |a, b| {
                by_place(&a.from, &b.from)
                    .then_with(|| by_place(&a.to, &b.to))
                    .then(a.kind.cmp(&b.kind))
            },
            |sum, row| {
                (sum.taken, sum.not_taken) = (sum.taken + row.taken, sum.not_taken + row.not_taken)
            },
            code,
        );
        Ok(())
    }
}

/// Appends `rows` to `merged` in `order`, which starts with their place, adding up equal ones.
fn merge<T: Copy>(
    rows: &[T],
    merged: &mut Vec<T>,
    place: impl Fn(&T) -> Place,
    order: impl Fn(&T, &T) -> Ordering,
    add: impl Fn(&mut T, &T),
    code: &Code,
) {
    // Sorting small keys first is several times quicker than moving whole rows.
    let key = |(index, row): (usize, &T)| {
        let Place {
            binary, address, ..
        } = place(row);
        u128::from(binary.map_or(0, |id| id.0 + 1)) << 96
            | u128::from(address.map_or(0, |a| a.0)) << 32
            | index as u128
    };
    let mut keys: Vec<u128> = rows.iter().enumerate().map(key).collect();
    keys.sort_unstable();
    let row = |key: &u128| &rows[*key as u32 as usize];
    let mut binaries: Vec<_> = keys.chunk_by_mut(|a, b| a >> 96 == b >> 96).collect();
    binaries.sort_by_key(|keys| place(row(&keys[0])).binary.map(|id| code.binary_key(id)));
    for keys in binaries
        .into_iter()
        .flat_map(|keys| keys.chunk_by_mut(|a, b| a >> 32 == b >> 32))
    {
        keys.sort_unstable_by(|a, b| order(row(a), row(b)));
        for equal in keys.chunk_by(|a, b| order(row(a), row(b)).is_eq()) {
            let mut sum = *row(&equal[0]);
            equal[1..].iter().for_each(|key| add(&mut sum, row(key)));
            merged.push(sum);
        }
    }
}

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
        for rows in rows.chunk_by(|a, b| a.block.first.binary == b.block.first.binary) {
            let Some(binary) = rows[0]
                .block
                .first
                .binary
                .map(|id| self.binaries.entry(id).or_default())
            else {
                continue;
            };
            binary.instructions += rows
                .iter()
                .map(|row| row.executions * u64::from(row.block.instructions))
                .sum::<u64>();
            let mut cursor = 0;
            for row in rows {
                // Both lists are sorted, and processes mostly run the same blocks.
                let known = &mut binary.blocks[..binary.merged];
                cursor += gallop(&known[cursor..], |known| {
                    block_key(&known.block) < block_key(&row.block)
                });
                match known
                    .get_mut(cursor)
                    .filter(|known| block_key(&known.block) == block_key(&row.block))
                {
                    Some(known) => known.executions += row.executions,
                    None => binary.blocks.push(*row),
                }
            }
            if binary.blocks.len() > binary.merged + binary.merged / 4 {
                binary.blocks.sort_by_key(|row| block_key(&row.block));
                binary.blocks.dedup_by(|row, sum| {
                    let equal = block_key(&row.block) == block_key(&sum.block);
                    sum.executions += if equal { row.executions } else { 0 };
                    equal
                });
                binary.merged = binary.blocks.len();
            }
        }
    }
}

/// `partition_point` for a point that is likely near the start.
fn gallop<T>(items: &[T], before: impl Fn(&T) -> bool) -> usize {
    let mut reach = 2;
    while items.get(reach).is_some_and(&before) {
        reach *= 2;
    }
    items[..reach.min(items.len())].partition_point(before)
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
            block, executions, ..
        } in &self.blocks
        {
            if block.first.function == block.last.function {
                add(
                    block.first.function,
                    executions * u64::from(block.instructions),
                );
            } else {
                let instructions = code
                    .instructions(block.start, block.isa)
                    .take(block.instructions as usize);
                instructions.for_each(|(spot, _)| add(code.place(spot).function, *executions));
            }
        }
        totals
    }

    /// Every instruction that ran and how often, in order of address.
    pub fn by_instruction(&self, code: &Code) -> Vec<(BinaryAddress, u64)> {
        let mut counts: FxHashMap<BinaryAddress, u64> = FxHashMap::default();
        for BlockCount {
            block, executions, ..
        } in &self.blocks
        {
            let first = block.first.address.unwrap_or_default().0;
            for (spot, _) in code
                .instructions(block.start, block.isa)
                .take(block.instructions as usize)
            {
                *counts
                    .entry(BinaryAddress(
                        first.wrapping_add(spot.offset - block.start.offset),
                    ))
                    .or_default() += executions;
            }
        }
        let mut counts: Vec<_> = counts.into_iter().collect();
        counts.sort_unstable();
        counts
    }
}
