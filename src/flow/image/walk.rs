//! Reads instructions one after another.

use super::ids::{ModuleId, ModuleOffset};
use super::leg::{Kind, Leg, Rules, branch_flags};
use super::module::Module;
use crate::isa::{self, Instruction, Isa};

/// No compiler puts this many instructions between two branches; a wild address in data can.
const MAX_INSTRUCTIONS: u32 = 1 << 20;

/// A leg in the making.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Walk {
    pub module: ModuleId,
    pub start: u64,
    pub next: u64,
    pub instructions: u32,
    pub isa: Isa,
    pub rules: Rules,
    left_in_it_block: u8,
    last_size: u8,
    last_flags: u16,
    last_opcode: u32,
}

/// The instruction at which a walk stopped. An IT block can make it conditional.
#[derive(Clone, Copy)]
pub struct Met {
    pub instruction: Instruction,
    pub conditional: bool,
}

impl Met {
    pub fn branch_kind(&self) -> Option<Kind> {
        Kind::of_branch(self.instruction.class, self.conditional)
    }
}

impl Walk {
    pub fn new(location: ModuleOffset, isa: Isa, rules: Rules) -> Self {
        Self {
            module: location.module,
            start: location.offset,
            next: location.offset,
            instructions: 0,
            isa,
            rules,
            left_in_it_block: 0,
            last_size: 0,
            last_flags: 0,
            last_opcode: 0,
        }
    }

    /// A walk from where the flow may have been interrupted, and so within an IT block.
    pub fn resumed(location: ModuleOffset, isa: Isa, rules: Rules, module: &Module) -> Self {
        /// An `IT` and three of the four instructions that it governs.
        const MAX_DISTANCE: u64 = 2 + 3 * 4;
        let from = |distance: u64| {
            let offset = location.offset.checked_sub(distance)?;
            module
                .instruction(offset, isa)
                .filter(|it| it.it_length > 0)?;
            // After an odd number of halfwords that can begin a wide instruction, this one ends one.
            let earlier = (1..=offset / 2).map(|count| module.instruction(offset - 2 * count, isa));
            let prefixes = earlier
                .take_while(|it| it.is_some_and(|it| it.size == 4))
                .count();
            let mut walk = Self::new(ModuleOffset { offset, ..location }, isa, rules);
            walk.advance(module, |walk, _| walk.next >= location.offset);
            (prefixes % 2 == 0 && walk.next == location.offset).then_some(walk.left_in_it_block)
        };
        let in_it_block = || (2..=MAX_DISTANCE).step_by(2).find_map(from);
        Self {
            left_in_it_block: (isa == Isa::T32).then(in_it_block).flatten().unwrap_or(0),
            ..Self::new(location, isa, rules)
        }
    }

    pub fn is_in_it_block(&self) -> bool {
        self.left_in_it_block > 0
    }

    /// Goes past the first instruction that `stop` accepts, and gives it. `None` if the code
    /// ends first, which leaves the walk at that end.
    #[inline]
    pub fn advance(
        &mut self,
        module: &Module,
        stop: impl FnMut(&Self, &Instruction) -> bool,
    ) -> Option<Met> {
        // A64 gets a loop of its own, which has little to do for a plain instruction.
        match (self.isa, module.code(self.next)) {
            (Isa::A64, code) => self.advance_in(Isa::A64, code, stop),
            (isa, code) => self.advance_in(isa, code, stop),
        }
    }

    #[inline(always)]
    fn advance_in(
        &mut self,
        isa: Isa,
        mut code: &[u8],
        mut stop: impl FnMut(&Self, &Instruction) -> bool,
    ) -> Option<Met> {
        for _ in 0..MAX_INSTRUCTIONS {
            let instruction = isa::decode(isa, code, self.next)?;
            let in_it_block = self.left_in_it_block > 0;
            self.left_in_it_block =
                (instruction.it_length).max(self.left_in_it_block.saturating_sub(1));
            code = &code[usize::from(instruction.size)..];
            self.next += u64::from(instruction.size);
            self.instructions = self.instructions.saturating_add(1);
            self.last_size = instruction.size;
            self.last_opcode = instruction.opcode;
            let flagged = instruction.conditional || in_it_block && self.rules.flags_follow_it;
            self.last_flags = branch_flags(instruction.class, flagged);
            if stop(self, &instruction) {
                let conditional = instruction.conditional || in_it_block;
                return Some(Met {
                    instruction,
                    conditional,
                });
            }
        }
        None
    }

    /// Goes past the next waypoint, or else to the offset `end`.
    pub fn advance_to_waypoint(&mut self, module: &Module, end: u64) -> Option<Met> {
        self.advance(module, |walk, met| {
            walk.next >= end || walk.rules.is_waypoint(met.class)
        })
    }

    /// Goes past the instruction that the next atom is about.
    pub fn advance_to_atom(&mut self, module: &Module) -> Option<Met> {
        match self.rules.waypoints.every_instruction {
            true => self.advance(module, |_, _| true),
            false => self.advance_to_waypoint(module, u64::MAX),
        }
    }

    /// Whether an `IT` before the walk's start could still govern its last instruction.
    pub fn may_be_in_unseen_it_block(&self) -> bool {
        self.isa == Isa::T32 && self.instructions <= 4
    }

    /// The next instruction.
    pub fn location(&self) -> ModuleOffset {
        ModuleOffset {
            module: self.module,
            offset: self.next,
        }
    }

    /// The walk so far, with no target.
    pub fn leg(&self, kind: Kind) -> Leg {
        Leg {
            module: self.module,
            start: self.start,
            end: self.next,
            instructions: self.instructions,
            last_size: self.last_size,
            isa: self.isa,
            rules: self.rules,
            kind,
            exception: None,
            flags: self.last_flags,
            opcode: (self.instructions > 0).then_some(self.last_opcode),
            to: None,
        }
    }
}
