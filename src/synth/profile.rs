//! Turns the counts of legs into counts of blocks and edges.

use std::cmp::Ordering;

use rustc_hash::{FxBuildHasher, FxHashMap};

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
    /// Of its first instruction.
    pub place: Place,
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
        // Executions, and those of them that ended in an untaken branch.
        let mut blocks =
            FxHashMap::<Block, (u64, u64)>::with_capacity_and_hasher(legs.len(), FxBuildHasher);
        for &leg in &legs {
            let count = self.counts[leg.0 as usize];
            code.blocks(code.leg(leg), |block, untaken| {
                let (executions, not_taken) = blocks.entry(block).or_default();
                *executions += count;
                *not_taken += if untaken { count } else { 0 };
            });
        }
        let (first_block, mut untaken) = (self.blocks.len(), Vec::new());
        self.blocks.reserve(blocks.len());
        for (block, (executions, not_taken)) in blocks {
            let place = code.place(block.first());
            self.blocks.push(BlockCount {
                pid,
                block,
                place,
                executions,
            });
            if let Some(kind) = block.branch.filter(|_| not_taken > 0) {
                let near = |spot| code.place_near(spot, (block.first(), &place));
                let to = code.target(&block).map(near).unwrap_or_default();
                untaken.push(Edge {
                    pid,
                    kind,
                    from: near(block.last()),
                    to,
                    taken: 0,
                    not_taken,
                });
            }
        }
        let unsorted = self.blocks.split_off(first_block);
        let add = |sum: &mut BlockCount, row: &BlockCount| sum.executions += row.executions;
        merge(
            unsorted.len(),
            |index| unsorted[index],
            |row| (row.place, row.key()),
            add,
            &mut self.blocks,
            code,
        );
        drop(unsorted);

        let branches: Vec<_> = legs
            .iter()
            .copied()
            .filter(|&leg| code.leg(leg).kind.is_branch())
            .collect();
        let edge = |index: usize| match branches.get(index) {
            Some(&id) => {
                let LegFacts { leg, from, to } = code.facts(id);
                Edge {
                    pid,
                    kind: leg.kind,
                    from: *from,
                    to: *to,
                    taken: self.counts[id.0 as usize],
                    not_taken: 0,
                }
            }
            None => untaken[index - branches.len()],
        };
        let key = |row: &Edge| {
            (
                row.from,
                (row.to.address, row.kind, ByName(row.to.binary, code)),
            )
        };
        let add = |sum: &mut Edge, row: &Edge| {
            (sum.taken, sum.not_taken) = (sum.taken + row.taken, sum.not_taken + row.not_taken)
        };
        merge(
            branches.len() + untaken.len(),
            edge,
            key,
            add,
            &mut self.edges,
            code,
        );
        legs.iter().for_each(|leg| self.counts[leg.0 as usize] = 0);
        Ok(())
    }
}

impl BlockCount {
    /// Tells it from the other blocks of its binary.
    pub(super) fn key(&self) -> (Option<BinaryAddress>, u32, u32) {
        (
            self.place.address,
            self.block.bytes,
            self.block.instructions,
        )
    }
}

/// Compares binaries by what they are, not by their numbers.
struct ByName<'a>(Option<BinaryId>, &'a Code);

impl Ord for ByName<'_> {
    fn cmp(&self, other: &Self) -> Ordering {
        let key = |id: Option<BinaryId>| id.map(|id| self.1.binary_key(id));
        if self == other {
            Ordering::Equal
        } else {
            key(self.0).cmp(&key(other.0)).then(self.0.cmp(&other.0))
        }
    }
}

impl PartialOrd for ByName<'_> {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for ByName<'_> {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Eq for ByName<'_> {}

/// Appends `count` rows to `merged` in order of `key`, adding up those whose keys are equal.
fn merge<T, K: Ord>(
    count: usize,
    row: impl Fn(usize) -> T,
    key: impl Fn(&T) -> (Place, K),
    add: impl Fn(&mut T, &T),
    merged: &mut Vec<T>,
    code: &Code,
) {
    // Sorting numbers made of the binary, the address and the index is several times quicker than
    // sorting rows.
    let number = |index: usize| {
        let Place {
            binary, address, ..
        } = key(&row(index)).0;
        u128::from(binary.map_or(0, |id| id.0 + 1)) << 96
            | u128::from(address.map_or(0, |a| a.0)) << 32
            | index as u128
    };
    let row = |number: &u128| row(*number as u32 as usize);
    let mut numbers: Vec<u128> = (0..count).map(number).collect();
    numbers.sort_unstable();
    let mut binaries: Vec<_> = numbers.chunk_by(|a, b| a >> 96 == b >> 96).collect();
    binaries.sort_by_key(|numbers| ByName(key(&row(&numbers[0])).0.binary, code));
    let mut here = Vec::new();
    merged.reserve(count);
    for numbers in binaries
        .into_iter()
        .flat_map(|numbers| numbers.chunk_by(|a, b| a >> 32 == b >> 32))
    {
        here.extend(numbers.iter().map(row));
        here.sort_unstable_by_key(|row| key(row).1);
        here.dedup_by(|row, sum| (key(row).1 == key(sum).1).then(|| add(sum, row)).is_some());
        merged.append(&mut here);
    }
}
