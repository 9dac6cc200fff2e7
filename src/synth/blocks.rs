//! The blocks of legs. Legs overlap, and processes share them, so each block is read only once.

use rustc_hash::FxHashMap;

use crate::flow::{Block, Code, Leg, Place, Rules, Spot};
use crate::isa::Isa;

const UNLINKED: u32 = u32::MAX;

pub struct Known {
    pub block: Block,
    /// Of its first instruction.
    pub place: Place,
    /// In the process being counted: its executions, and those that left its branch untaken.
    pub executions: u64,
    pub not_taken: u64,
    /// The whole block after it.
    next: u32,
}

#[derive(Default)]
pub struct Blocks {
    pub known: Vec<Known>,
    /// Those that have executions.
    pub counted: Vec<u32>,
    /// By start and, if it ends before its waypoint, by end.
    numbers: FxHashMap<(Spot, Isa, Rules, u32), u32>,
}

impl Blocks {
    pub fn reserve(&mut self, legs: usize) {
        let more = legs.saturating_sub(self.known.len());
        self.known.reserve(more);
        self.numbers.reserve(more);
    }

    /// Adds `count` executions of each of a leg's blocks. `source` is its last instruction's place.
    pub fn count(&mut self, leg: &Leg, source: &Place, count: u64, code: &Code) {
        let (mut start, mut previous) = (leg.start, None);
        while start < leg.end {
            let linked =
                previous.map_or(UNLINKED, |previous: u32| self.known[previous as usize].next);
            let mut number = if linked == UNLINKED {
                self.number(leg, source, start, None, code)
            } else {
                linked
            };
            if let Some(previous) = previous.replace(number) {
                self.known[previous as usize].next = number;
            }
            if start + u64::from(self.known[number as usize].block.bytes) > leg.end {
                number = self.number(leg, source, start, Some(leg.end), code);
            }
            let known = &mut self.known[number as usize];
            if known.executions == 0 {
                self.counted.push(number);
            }
            start += u64::from(known.block.bytes.max(1));
            let taken = start >= leg.end && leg.kind.is_branch();
            known.executions += count;
            known.not_taken += if known.block.branch.is_some() && !taken {
                count
            } else {
                0
            };
        }
    }

    fn number(
        &mut self,
        leg: &Leg,
        source: &Place,
        start: u64,
        end: Option<u64>,
        code: &Code,
    ) -> u32 {
        let first = Spot {
            module: leg.module,
            offset: start,
        };
        *self
            .numbers
            .entry((
                first,
                leg.isa,
                leg.rules,
                end.map_or(0, |end| (end - start) as u32),
            ))
            .or_insert_with(|| {
                let block = code.block(first, leg.isa, leg.rules, end.unwrap_or(u64::MAX));
                let place = code.place_near(first, (leg.source(), source));
                self.known.push(Known {
                    block,
                    place,
                    executions: 0,
                    not_taken: 0,
                    next: UNLINKED,
                });
                self.known.len() as u32 - 1
            })
    }
}
