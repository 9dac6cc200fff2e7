//! Turns the counts of legs into counts of blocks and edges.

use std::cmp::Ordering;

use rustc_hash::FxHashMap;

use super::analyst::Shared;
use super::blocks::Sweep;
use super::order::StintRecord;
use crate::address::BinaryAddress;
use crate::cpu::prefetch;
use crate::error::Result;
use crate::flow::{BinaryId, Block, Code, Kind, LEGS_AHEAD, LegId, Place};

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
}

#[derive(Default)]
pub struct Profiler {
    /// By leg number; all zero between processes.
    counts: Vec<u64>,
}

impl Profiler {
    /// Adds the rows of one process, in order of binary and address.
    pub fn add_process(
        &mut self,
        stints: &[StintRecord],
        shared: &Shared<'_>,
        profile: &mut Profile,
    ) -> Result<()> {
        let (code, pid) = (shared.code(), stints[0].pid);
        let legs = self.add_up(stints, shared)?;
        // Growing would copy, and a program has about this many.
        profile.blocks.reserve(legs.len() * 5 / 4);
        profile.edges.reserve(legs.len() * 5 / 4);
        let mut readings = by_reading(&legs, code);
        let binary = |legs: &Legs| code.module(code.leg(legs[0].1).module).shape.binary;
        readings.sort_by_key(|legs| ByName(binary(legs), code));
        for readings in readings.chunk_by(|a, b| binary(a) == binary(b)) {
            let (first_block, first_edge) = (profile.blocks.len(), profile.edges.len());
            for legs in readings {
                let mut sweep = Sweep::new(pid, profile, code);
                for (index, (_, leg)) in legs.iter().enumerate() {
                    if let Some(&(start, later)) = legs.get(index + LEGS_AHEAD) {
                        code.prefetch_leg(later);
                        prefetch(code.module(code.leg(*leg).module).code(start).as_ptr());
                    }
                    sweep.add(
                        code.facts(*leg),
                        std::mem::take(&mut self.counts[leg.0 as usize]),
                    );
                }
                sweep.finish();
            }
            // These find the rows in order, unless the binary was read in more than one way.
            profile.merge_blocks(first_block);
            profile.merge_edges(first_edge, code);
        }
        Ok(())
    }

    /// Fills `counts`, and gives the legs that have one.
    fn add_up(&mut self, stints: &[StintRecord], shared: &Shared<'_>) -> Result<Vec<LegId>> {
        self.counts.resize(shared.code().size().0, 0);
        let mut legs = Vec::new();
        for stint in stints.iter().filter(|stint| !stint.counts.is_empty()) {
            let mut counts = shared.spool.read(stint.counts.clone())?;
            while !counts.is_empty() {
                let leg = LegId(counts.take_u32());
                let total = &mut self.counts[leg.0 as usize];
                if *total == 0 {
                    legs.push(leg);
                }
                *total += counts.take();
            }
        }
        Ok(legs)
    }
}

/// Legs with their starts, in order of those.
type Legs = Vec<(u64, LegId)>;

/// Sorts legs into those that read the same code in the same way.
fn by_reading(legs: &[LegId], code: &Code) -> Vec<Legs> {
    let mut readings: FxHashMap<_, Legs> = FxHashMap::default();
    for (index, &id) in legs.iter().enumerate() {
        if let Some(&later) = legs.get(index + LEGS_AHEAD) {
            code.prefetch_leg(later);
        }
        let leg = code.leg(id);
        let reading = readings.entry((leg.module, leg.isa, leg.rules));
        reading.or_default().push((leg.start, id));
    }
    let sorted = |mut legs: Legs| {
        legs.sort_unstable_by_key(|(start, _)| *start);
        legs
    };
    readings.into_values().map(sorted).collect()
}

impl Profile {
    /// Sorts the blocks of one binary, which are those from `first` on, and adds up equal ones.
    fn merge_blocks(&mut self, first: usize) {
        let add = |sum: &mut BlockCount, row: &BlockCount| sum.executions += row.executions;
        merge(&mut self.blocks, first, BlockCount::key, add);
    }

    /// The same for edges.
    pub(super) fn merge_edges(&mut self, first: usize, code: &Code) {
        let key = |Edge { kind, from, to, .. }: &Edge| {
            (
                from.address(),
                to.address(),
                *kind,
                ByName(to.binary(), code),
            )
        };
        let add = |sum: &mut Edge, row: &Edge| {
            (sum.taken, sum.not_taken) = (sum.taken + row.taken, sum.not_taken + row.not_taken)
        };
        merge(&mut self.edges, first, key, add);
    }
}

impl BlockCount {
    /// Tells it from the other blocks of its binary.
    pub(super) fn key(&self) -> (Option<BinaryAddress>, u32, u32) {
        (
            self.place.address(),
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

fn merge<T: Copy, K: Ord>(
    rows: &mut Vec<T>,
    first: usize,
    key: impl Fn(&T) -> K,
    add: impl Fn(&mut T, &T),
) {
    if rows[first..].is_sorted_by(|a, b| key(a) < key(b)) {
        return;
    }
    rows[first..].sort_by_key(&key);
    let mut sum = first;
    for index in first + 1..rows.len() {
        let row = rows[index];
        if key(&row) == key(&rows[sum]) {
            add(&mut rows[sum], &row);
        } else {
            sum += 1;
            rows[sum] = row;
        }
    }
    rows.truncate(sum + 1);
}
