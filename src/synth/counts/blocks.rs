//! Cuts legs into blocks, and counts those and their edges.
//!
//! Legs come in order of address. So the code is read in order, the rows come out in order, and
//! only the blocks that a later leg may still overlap have to be kept.

use std::collections::VecDeque;

use super::profile::{BlockCount, Edge, Profile};
use crate::flow::{Block, Code, LegFacts, ModuleOffset, Place};

struct Open {
    block: Block,
    /// Of its first instruction.
    place: Place,
    /// The offset that its branch goes to, as `Code::block` gives it.
    target: Option<u64>,
    /// The offset at which it ends, or `WHOLE` if that is after its waypoint.
    cut: u64,
    executions: u64,
    not_taken: u64,
}

const WHOLE: u64 = u64::MAX;

/// For legs of one process that share their module, instruction set and rules.
pub struct Sweep<'a> {
    code: &'a Code,
    pid: Option<i32>,
    /// In order of start and cut.
    open: VecDeque<Open>,
    profile: &'a mut Profile,
    /// The edges before this index are sorted and merged, and no later edge can equal one of them.
    settled_edges: usize,
}

impl<'a> Sweep<'a> {
    pub fn new(pid: Option<i32>, profile: &'a mut Profile, code: &'a Code) -> Self {
        Self {
            code,
            pid,
            open: VecDeque::new(),
            settled_edges: profile.edges.len(),
            profile,
        }
    }

    /// Adds `count` executions of a leg, which starts no earlier than the last.
    pub fn add(&mut self, facts: &LegFacts, count: u64) {
        let LegFacts { leg, from, to } = facts;
        self.close_before(leg.start);
        let (mut start, mut index) = (leg.start, 0);
        while start < leg.end {
            index = self.find(index, facts, start, WHOLE);
            if start + u64::from(self.open[index].block.bytes) > leg.end {
                index = self.find(0, facts, start, leg.end);
            }
            let open = &mut self.open[index];
            start += u64::from(open.block.bytes.max(1));
            open.executions += count;
            if start < leg.end || !leg.kind.is_branch() {
                open.not_taken += count;
            }
        }
        if leg.kind.is_branch() {
            self.profile.edges.push(Edge {
                pid: self.pid,
                kind: leg.kind,
                from: *from,
                to: *to,
                taken: count,
                not_taken: 0,
            });
        }
    }

    pub fn finish(mut self) {
        self.close_before(u64::MAX);
    }

    /// The index in `open`, from `index` on, of the leg's block at `start`. It is added if need be.
    fn find(&mut self, mut index: usize, facts: &LegFacts, start: u64, cut: u64) -> usize {
        let key = |open: &Open| (open.block.start, open.cut);
        while self
            .open
            .get(index)
            .is_some_and(|open| key(open) < (start, cut))
        {
            index += 1;
        }
        if self.open.get(index).map(key) != Some((start, cut)) {
            let LegFacts { leg, from, .. } = facts;
            let first = ModuleOffset {
                module: leg.module,
                offset: start,
            };
            let (block, target) = self.code.block(first, leg.isa, leg.rules, cut);
            let open = Open {
                block,
                place: self.code.place_near(first, (leg.source(), from)),
                target,
                cut,
                executions: 0,
                not_taken: 0,
            };
            if index == self.open.len() {
                self.open.push_back(open);
            } else {
                self.open.insert(index, open);
            }
        }
        index
    }

    fn close_before(&mut self, offset: u64) {
        let mut last = None;
        while let Some(open) = self.open.front().filter(|open| open.block.start < offset) {
            let Open {
                block,
                place,
                executions,
                not_taken,
                ..
            } = *open;
            let near = |location| self.code.place_near(location, (block.first(), &place));
            if let Some(kind) = block.branch.filter(|_| not_taken > 0) {
                let to = open.target.map(|offset| {
                    near(ModuleOffset {
                        offset,
                        ..block.first()
                    })
                });
                self.profile.edges.push(Edge {
                    pid: self.pid,
                    kind,
                    from: near(block.last()),
                    to: to.unwrap_or_default(),
                    taken: 0,
                    not_taken,
                });
            }
            if executions > 0 {
                let pid = self.pid;
                self.profile.blocks.push(BlockCount {
                    pid,
                    block,
                    place,
                    executions,
                });
            }
            last = last.max(Some(block.last().offset));
            self.open.pop_front();
        }
        if self.open.is_empty() && last.is_some_and(|last| last < offset) {
            self.profile.merge_edges(self.settled_edges, self.code);
            self.settled_edges = self.profile.edges.len();
        }
    }
}
