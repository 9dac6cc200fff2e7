//! The blocks of legs. Legs overlap, and processes share them, so each block is read only once.

use crate::flow::{Block, Code, Leg, Place, Rules, Spot};
use crate::lookup::Lookup;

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
    rules: Rules,
    /// It ends before its waypoint.
    is_cut: bool,
}

#[derive(Default)]
pub struct Blocks {
    pub known: Vec<Known>,
    /// Those that have executions.
    pub counted: Vec<u32>,
    numbers: Lookup,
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
        let cut_at = end.map(|end| (end - start) as u32);
        let is_it = |number: u32| {
            let Known {
                block,
                rules,
                is_cut,
                ..
            } = &self.known[number as usize];
            (
                block.first(),
                block.isa,
                *rules,
                is_cut.then_some(block.bytes),
            ) == (first, leg.isa, leg.rules, cut_at)
        };
        let new = self.known.len() as u32;
        let number = self
            .numbers
            .find_or_add(Lookup::hash(&(first, cut_at)), is_it, || new);
        if number == new {
            self.known.push(Known {
                block: code.block(first, leg.isa, leg.rules, end.unwrap_or(u64::MAX)),
                place: code.place_near(first, (leg.source(), source)),
                executions: 0,
                not_taken: 0,
                next: UNLINKED,
                rules: leg.rules,
                is_cut: end.is_some(),
            });
        }
        number
    }
}
