//! Random code for any instruction set, and random walks through it.

use crate::isa::a64::*;
use crate::isa::{Instruction, a32, t32};
use crate::random::Random;
use crate::tracer::{Exit, Tracer, Waypoint};
use crate::unit::{Protocol, ThreadId, Unit};

pub const REGIONS: usize = 4;
/// In each region.
const BLOCKS: usize = 24;

#[derive(Clone, Copy, PartialEq)]
enum End {
    Jump,
    Conditional,
    Call,
    IndirectJump,
    IndirectCall,
    Return,
    SystemCall,
}

/// Plain instructions, and then one that is not. Every instruction has 4 bytes or, in T32, 2.
pub struct Block {
    /// With bit 0 set for T32.
    start: u64,
    plain: u64,
    end: End,
    target: usize,
}

impl Block {
    fn address(&self, index: u64) -> u64 {
        self.start + index * if self.start & 1 == 1 { 2 } else { 4 }
    }

    fn last_instruction(&self, aarch64: bool, target: u64) -> Instruction {
        let forms = match self.end {
            End::Jump => [b, a32::b, t32::b],
            End::Conditional => [b_ne, a32::b_ne, t32::b_ne],
            End::Call => [bl, a32::bl, t32::bl],
            End::IndirectJump => [|_| BR_X1, |_| a32::BX_R1, |_| t32::BX_R1],
            End::IndirectCall => [|_| BLR_X1, |_| a32::BLX_R1, |_| t32::BLX_R1],
            End::Return => [|_| RET, |_| a32::BX_LR, |_| t32::POP_PC],
            End::SystemCall => [|_| SVC, |_| a32::SVC, |_| t32::SVC],
        };
        forms[if aarch64 {
            0
        } else {
            1 + self.start as usize % 2
        }](target & !1)
    }
}

/// Regions far enough apart to need every length of address. Direct branches stay in theirs.
pub fn random_blocks(random: &mut Random, aarch64: bool) -> Vec<Block> {
    use End::*;
    let regions = if aarch64 {
        [0x1000, 0x9f00, 0x40_0000, 0xffff_8000_0000]
    } else {
        [0x1000, 0x9f01, 0x40_0001, 0xb6f0_0000]
    };
    let mut blocks = Vec::new();
    for mut start in regions {
        let first = blocks.len();
        for index in 1..=BLOCKS {
            let ends = [
                Jump,
                Conditional,
                Conditional,
                Conditional,
                Call,
                Call,
                IndirectJump,
                IndirectCall,
                Return,
                Return,
                SystemCall,
            ];
            let end = if index == BLOCKS {
                Return
            } else {
                random.pick(&ends)
            };
            let block = Block {
                start,
                plain: random.below(4) as u64,
                end,
                target: first + random.below(BLOCKS),
            };
            start = block.address(block.plain) + block.last_instruction(aarch64, 0).size();
            blocks.push(block);
        }
    }
    blocks
}

/// The address and the instructions of each block of one region.
pub fn region_code(blocks: &[Block], region: usize, aarch64: bool) -> Vec<(u64, Vec<Instruction>)> {
    let code_of = |block: &Block| {
        let nop = match aarch64 {
            true => NOP,
            false => [a32::NOP, t32::NOP][block.start as usize % 2],
        };
        let mut code = vec![nop; block.plain as usize];
        code.push(block.last_instruction(aarch64, blocks[block.target].start));
        (block.start & !1, code)
    };
    blocks[region * BLOCKS..][..BLOCKS]
        .iter()
        .map(code_of)
        .collect()
}

pub fn random_unit(random: &mut Random) -> Unit {
    let protocol = random.pick(&[Protocol::Etm3, Protocol::Ptm, Protocol::Etm4, Protocol::Ete]);
    let modern = matches!(protocol, Protocol::Etm4 | Protocol::Ete);
    let branch_broadcast = random.percent(20);
    let ids = [ThreadId::Untraced, ThreadId::ContextId, ThreadId::Vmid];
    Unit {
        raw: protocol == Protocol::Ete && random.percent(50),
        thread_id: random.pick(&ids[..2 + usize::from(modern)]),
        timestamps: random.percent(50),
        branch_broadcast,
        return_stack: !branch_broadcast && protocol != Protocol::Etm3 && random.percent(60),
        cycle_counts: random.percent(20),
        speculation: if modern {
            random.pick(&[0, 0, 16, 64])
        } else {
            0
        },
        short_exceptions: protocol == Protocol::Ptm || random.percent(50),
        ..Unit::new(protocol, 0)
    }
}

/// A random walk through the program, which notes the rows that it should give.
pub struct Walk<'a> {
    pub random: Random,
    blocks: &'a [Block],
    at: usize,
    callers: Vec<usize>,
    pub ticks: u64,
    /// The kind, source, target and instructions of each; an exception's has no target.
    pub rows: Vec<String>,
}

impl<'a> Walk<'a> {
    pub fn new(random: Random, blocks: &'a [Block]) -> Self {
        Self {
            random,
            blocks,
            at: 0,
            callers: Vec::new(),
            ticks: 10_000,
            rows: Vec::new(),
        }
    }

    /// From Trace On, at any block, to the next exception.
    pub fn stretch(&mut self, tracer: &mut Tracer) {
        self.at = self.random.below(self.blocks.len());
        tracer.trace_on(self.blocks[self.at].start);
        self.rows.push(format!(
            "trace_begin NULL {:#x} 0",
            self.blocks[self.at].start & !1
        ));
        let mut count = 0;
        loop {
            let block = &self.blocks[self.at];
            let (from, after) = (block.address(block.plain), self.at + 1);
            count += block.plain + 1;
            tracer.plain(block.plain);
            let (kind, next, waypoint) = match self.outcome(block) {
                Some(outcome) => outcome,
                None => {
                    tracer.plain(1);
                    tracer.exit(Exit::SystemCall, Some(from), self.blocks[after].start);
                    self.at = after;
                    return self.rows.push(format!("syscall {:#x} {count}", from & !1));
                }
            };
            tracer.waypoint(waypoint);
            self.at = next;
            let target = self.blocks[next].start;
            let taken = !matches!(waypoint, Waypoint::NotTaken);
            if taken {
                let count = std::mem::take(&mut count);
                self.rows.push(format!(
                    "{kind} {:#x} {:#x} {count}",
                    from & !1,
                    target & !1
                ));
            }
            match self.random.below(100) {
                0..2 => {
                    tracer.exit(Exit::Interrupt, None, target);
                    let from = if taken { target } else { from };
                    return self
                        .rows
                        .push(format!("interrupt {:#x} {count}", from & !1));
                }
                2..6 => tracer.sync(target),
                6..16 => {
                    let magnitude = self.random.below(24);
                    self.ticks += self.random.below(1 << magnitude) as u64;
                    tracer.timestamp(self.ticks);
                }
                _ => {}
            }
        }
    }

    /// The row's kind, the next block and the waypoint; nothing for a system call.
    fn outcome(&mut self, block: &Block) -> Option<(&'static str, usize, Waypoint)> {
        let after = self.at + 1;
        // As in real programs, an indirect branch mostly goes where it went before.
        let anywhere = match self.random.percent(70) {
            true => block.target * 7 % self.blocks.len(),
            false => self.random.below(self.blocks.len()),
        };
        let (kind, next, direct) = match block.end {
            End::SystemCall => return None,
            End::Conditional if self.random.percent(50) => {
                return Some(("", after, Waypoint::NotTaken));
            }
            End::Conditional => ("conditional", block.target, true),
            End::Jump => ("jump", block.target, true),
            End::Call => ("call", block.target, true),
            End::IndirectJump => ("indirect_jump", anywhere, false),
            End::IndirectCall => ("indirect_call", anywhere, false),
            End::Return => ("return", self.callers.pop().unwrap_or(anywhere), false),
        };
        let link = kind.ends_with("call").then(|| {
            self.callers.push(after);
            self.blocks[after].start
        });
        let target = self.blocks[next].start;
        let waypoint = if direct {
            Waypoint::Direct { target, link }
        } else {
            Waypoint::Indirect { target, link }
        };
        Some((kind, next, waypoint))
    }
}
