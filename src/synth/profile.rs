//! Turns the counts of legs into counts of blocks and edges.

use std::cmp::Ordering;

use super::analyst::Shared;
use super::blocks::{Blocks, Known};
use super::order::StintRecord;
use crate::address::BinaryAddress;
use crate::error::Result;
use crate::flow::{BinaryId, Block, Code, Kind, LegFacts, LegId, Place, Spot};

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
    blocks: Blocks,
}

impl Profiler {
    /// Does ahead what `add_process` would have to for these legs.
    pub fn prepare(&mut self, legs: &[LegId], code: &Code) {
        self.blocks.reserve(2 * legs.len());
        for LegFacts { leg, from, .. } in legs.iter().map(|&leg| code.facts(leg)) {
            self.blocks.learn(leg, from, code);
        }
    }

    /// Adds the rows of one process, in order of binary and address.
    pub fn add_process(
        &mut self,
        stints: &[StintRecord],
        shared: &Shared<'_>,
        profile: &mut Profile,
    ) -> Result<()> {
        let (code, pid) = (shared.code(), stints[0].pid);
        self.counts.resize(code.size().0, 0);
        let mut legs = Vec::new();
        for stint in stints {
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
        self.blocks.reserve(legs.len());
        for &id in &legs {
            let LegFacts { leg, from, .. } = code.facts(id);
            self.blocks
                .count(leg, from, self.counts[id.0 as usize], code);
        }
        let Blocks { known, counted, .. } = &mut self.blocks;
        let block = |number: u32| {
            let Known {
                block,
                place,
                executions,
                ..
            } = known[number as usize];
            BlockCount {
                pid,
                block,
                place,
                executions,
            }
        };
        let places = counted
            .iter()
            .map(|&number| (number, known[number as usize].place));
        let add = |sum: &mut BlockCount, row: &BlockCount| sum.executions += row.executions;
        merge(
            places,
            block,
            BlockCount::key,
            add,
            &mut profile.blocks,
            code,
        );

        // An edge is numbered as a leg whose branch was taken, or else as a block whose was not.
        const UNTAKEN: u32 = 1 << 31;
        let near = |known: &Known, spot| code.place_near(spot, (known.block.first(), &known.place));
        let edge = |number: u32| match known.get((number ^ UNTAKEN) as usize) {
            Some(
                known @ Known {
                    block:
                        block @ Block {
                            branch: Some(kind), ..
                        },
                    ..
                },
            ) => {
                let (from, to) = (
                    near(known, block.last()),
                    known.target.map(|offset| {
                        near(
                            known,
                            Spot {
                                offset,
                                ..block.first()
                            },
                        )
                    }),
                );
                Edge {
                    pid,
                    kind: *kind,
                    from,
                    to: to.unwrap_or_default(),
                    taken: 0,
                    not_taken: known.not_taken,
                }
            }
            _ => {
                let LegFacts { leg, from, to } = code.facts(LegId(number));
                Edge {
                    pid,
                    kind: leg.kind,
                    from: *from,
                    to: *to,
                    taken: self.counts[number as usize],
                    not_taken: 0,
                }
            }
        };
        let taken = legs
            .iter()
            .map(|&id| (id.0, code.facts(id)))
            .filter(|(_, facts)| facts.leg.kind.is_branch());
        let untaken = counted
            .iter()
            .map(|&number| (number | UNTAKEN, &known[number as usize]))
            .filter(|(_, known)| known.not_taken > 0);
        let places = taken
            .map(|(number, facts)| (number, facts.from))
            .chain(untaken.map(|(number, known)| (number, near(known, known.block.last()))));
        let key = |row: &Edge| (row.to.address, row.kind, ByName(row.to.binary, code));
        let add = |sum: &mut Edge, row: &Edge| {
            (sum.taken, sum.not_taken) = (sum.taken + row.taken, sum.not_taken + row.not_taken)
        };
        merge(places, edge, key, add, &mut profile.edges, code);

        legs.iter().for_each(|leg| self.counts[leg.0 as usize] = 0);
        for number in counted.drain(..) {
            let known = &mut known[number as usize];
            (known.executions, known.not_taken) = (0, 0);
        }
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

/// Appends rows to `merged` in order of their `places` and then of `key`, adding up equal ones.
fn merge<T, K: Ord>(
    places: impl Iterator<Item = (u32, Place)>,
    row: impl Fn(u32) -> T,
    key: impl Fn(&T) -> K,
    add: impl Fn(&mut T, &T),
    merged: &mut Vec<T>,
    code: &Code,
) {
    // Sorting the binary, the address and the row's number as one integer is several times
    // quicker than sorting rows.
    let packed = |(
        number,
        Place {
            binary, address, ..
        },
    ): (u32, Place)| {
        u128::from(binary.map_or(u32::MAX, |id| id.0)) << 96
            | u128::from(address.map_or(0, |a| a.0)) << 32
            | u128::from(number)
    };
    let mut sorted: Vec<u128> = places.map(packed).collect();
    sorted.sort_unstable();
    let mut binaries: Vec<_> = sorted.chunk_by(|a, b| a >> 96 == b >> 96).collect();
    binaries.sort_by_key(|rows| {
        ByName(
            Some(BinaryId((rows[0] >> 96) as u32)).filter(|id| id.0 != u32::MAX),
            code,
        )
    });
    let mut here = Vec::new();
    merged.reserve(sorted.len());
    for rows in binaries
        .into_iter()
        .flat_map(|rows| rows.chunk_by(|a, b| a >> 32 == b >> 32))
    {
        if let [only] = rows {
            merged.push(row(*only as u32));
            continue;
        }
        here.extend(rows.iter().map(|&packed| row(packed as u32)));
        here.sort_unstable_by_key(&key);
        here.dedup_by(|row, sum| (key(row) == key(sum)).then(|| add(sum, row)).is_some());
        merged.append(&mut here);
    }
}
