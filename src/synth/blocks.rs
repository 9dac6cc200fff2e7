//! The blocks of legs. Legs overlap, and processes share them, so each block is read only once.

use crate::flow::{Block, Code, Leg, Place, Rules, Spot};
use crate::lookup::Lookup;

const UNLINKED: u32 = u32::MAX;

pub struct Known {
    pub block: Block,
    /// Of its first instruction.
    pub place: Place,
    /// The offset that its branch goes to, as `Code::block` gives it.
    pub target: Option<u64>,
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

    /// Reads the blocks of a leg. `source` is its last instruction's place.
    pub fn learn(&mut self, leg: &Leg, source: &Place, code: &Code) {
        self.visit(leg, source, code, |_, _, _| {});
    }

    /// The same, adding `count` executions of each.
    pub fn count(&mut self, leg: &Leg, source: &Place, count: u64, code: &Code) {
        self.visit(leg, source, code, |blocks, number, is_last| {
            let known = &mut blocks.known[number as usize];
            if known.executions == 0 {
                blocks.counted.push(number);
            }
            known.executions += count;
            if known.block.branch.is_some() && !(is_last && leg.kind.is_branch()) {
                known.not_taken += count;
            }
        });
    }

    fn visit(
        &mut self,
        leg: &Leg,
        source: &Place,
        code: &Code,
        mut visitor: impl FnMut(&mut Self, u32, bool),
    ) {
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
            start += u64::from(self.known[number as usize].block.bytes.max(1));
            visitor(self, number, start >= leg.end);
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
        let key_of = |number: u32| {
            let known = &self.known[number as usize];
            let cut_at = known.is_cut.then_some(known.block.bytes);
            (known.block.first(), known.block.isa, known.rules, cut_at)
        };
        let new = self.known.len() as u32;
        let number = self
            .numbers
            .number((first, leg.isa, leg.rules, cut_at), key_of, new);
        if number == new {
            let (block, target) = code.block(first, leg.isa, leg.rules, end.unwrap_or(u64::MAX));
            self.known.push(Known {
                block,
                target,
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
