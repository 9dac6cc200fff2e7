//! Random libraries of functions with loops, calls and biased branches, and threads that run them.
//!
//! Like real programs, the threads have habits: a function takes one of a few paths, and one call
//! mostly follows another. That makes the flow about as repetitive as that of the real programs
//! that are benchmarked, so that a workload differs from them in its shape alone.

use etm2parquet_testkit::elf::{Elf, Kind};
use etm2parquet_testkit::isa::a64::{BLR_X1, NOP, RET, b, b_ne, bl};
use etm2parquet_testkit::random::Random;
use etm2parquet_testkit::tracer::{Tracer, Waypoint};
use etm2parquet_testkit::truth::Tally;

pub const BLOCKS_PER_FUNCTION: usize = 16;
/// Of each group of this many functions, the first calls the others.
const FAMILY: usize = 4;
/// The paths through each function that `main` calls.
const HABITS: usize = 2;
/// How often `main` goes on as it did the last time.
const HABIT_PERCENT: usize = 85;
const RECURSIVE_FUNCTIONS: usize = 8;
const MAIN: u64 = 0x40_0000;

#[derive(Clone, Copy)]
enum End {
    Conditional { target: u32, percent: u8 },
    Call { target: u32 },
    Return,
}

#[derive(Clone, Copy)]
struct Block {
    start: u32,
    plain: u8,
    end: End,
}

pub struct Library {
    pub path: String,
    pub elf: Elf,
    blocks: Vec<Block>,
}

/// The executable: it calls library functions for ever.
pub fn main_program() -> Elf {
    Elf::aarch64(Kind::Executable).function("main", MAIN, [NOP, BLR_X1, b(MAIN)])
}

impl Library {
    pub fn new(index: usize, functions: usize) -> Self {
        Self::with_ends(index, functions, random_end)
    }

    /// Its functions call each other by chance, so most calls have a context of their own.
    pub fn recursive() -> Self {
        Self::with_ends(0, RECURSIVE_FUNCTIONS, recursive_end)
    }

    fn with_ends(index: usize, functions: usize, end: fn(&mut Random, usize) -> End) -> Self {
        let mut random = Random(index as u64);
        let mut blocks = Vec::new();
        let mut start = 0x1000;
        for block in 0..functions.next_multiple_of(FAMILY) * BLOCKS_PER_FUNCTION {
            let plain = random.below(9) as u8;
            blocks.push(Block {
                start,
                plain,
                end: end(&mut random, block),
            });
            start += 4 * (u32::from(plain) + 1);
        }
        let address = |block: u32| u64::from(blocks[block as usize].start);
        let mut elf = Elf::aarch64(Kind::Shared);
        for (number, function) in blocks.chunks(BLOCKS_PER_FUNCTION).enumerate() {
            let mut code = Vec::new();
            for block in function {
                code.extend(std::iter::repeat_n(NOP, block.plain.into()));
                code.push(match block.end {
                    End::Conditional { target, .. } => b_ne(address(target)),
                    End::Call { target } => bl(address(target)),
                    End::Return => RET,
                });
            }
            elf = elf.function(
                &format!("work{index}_{number}"),
                function[0].start.into(),
                code,
            );
        }
        Self {
            path: format!("/usr/lib/libwork{index}.so"),
            elf,
            blocks,
        }
    }

    fn functions(&self) -> usize {
        self.blocks.len() / BLOCKS_PER_FUNCTION
    }
}

fn random_end(random: &mut Random, block: usize) -> End {
    let (function, position) = (block / BLOCKS_PER_FUNCTION, block % BLOCKS_PER_FUNCTION);
    let conditional = |target: usize, percent| End::Conditional {
        target: target as u32,
        percent,
    };
    match position {
        _ if position == BLOCKS_PER_FUNCTION - 1 => End::Return,
        // Loops do not overlap, so that every function soon returns.
        4 | 9 | 14 => conditional(block - random.below(3), random.pick(&[30, 60, 85])),
        _ if function % FAMILY == 0 && random.percent(20) => {
            let callee = function + 1 + random.below(FAMILY - 1);
            End::Call {
                target: (callee * BLOCKS_PER_FUNCTION) as u32,
            }
        }
        _ => conditional(block + 2, random.pick(&[0, 0, 2, 5, 10, 50, 70])),
    }
}

/// Seven calls that each run 14% of the time: the recursion only just dies out.
fn recursive_end(random: &mut Random, block: usize) -> End {
    match block % BLOCKS_PER_FUNCTION {
        14.. => End::Return,
        position if position % 2 == 0 => End::Conditional {
            target: block as u32 + 2,
            percent: 86,
        },
        _ => End::Call {
            target: (random.below(RECURSIVE_FUNCTIONS) * BLOCKS_PER_FUNCTION) as u32,
        },
    }
}

#[derive(Clone, Copy)]
enum Position {
    BeforeCall,
    AfterCall,
    Block(u32),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Manner {
    /// `main` calls a few functions far more often than the rest.
    Habitual,
    /// The same, with every call and branch decided by chance.
    Erratic,
    /// `main` goes through all functions, and calls each group of them this many times over.
    Exhaustive { rounds: usize },
}

/// A thread's way through the libraries.
pub struct Walk<'a> {
    /// Each with the address that it is loaded at.
    pub libraries: Vec<(&'a Library, u64)>,
    pub manner: Manner,
    pub calls_from_main: usize,
    pub tally: Tally,
    random: Random,
    /// Decides the branches in this call from `main`, and then the next call.
    habit: Random,
    library: usize,
    position: Position,
    callers: Vec<Position>,
}

impl<'a> Walk<'a> {
    pub fn new(libraries: Vec<(&'a Library, u64)>, seed: u64) -> Self {
        Self {
            libraries,
            manner: Manner::Habitual,
            calls_from_main: 0,
            tally: Tally::default(),
            random: Random(seed),
            habit: Random(seed),
            library: 0,
            position: Position::BeforeCall,
            callers: Vec::new(),
        }
    }

    pub fn pc(&self) -> u64 {
        match self.position {
            Position::BeforeCall => MAIN,
            Position::AfterCall => MAIN + 8,
            Position::Block(block) => {
                let (library, bias) = self.libraries[self.library];
                bias + u64::from(library.blocks[block as usize].start)
            }
        }
    }

    /// Runs one block.
    pub fn step(&mut self, tracer: &mut Tracer) {
        let start = self.pc();
        let (plain, next, direct, taken) = match self.position {
            Position::BeforeCall => (1, self.call_from_main(), false, true),
            Position::AfterCall => (0, Position::BeforeCall, true, true),
            Position::Block(index) => {
                let Block { plain, end, .. } =
                    self.libraries[self.library].0.blocks[index as usize];
                match end {
                    End::Conditional { target, percent } => {
                        let taken = self.habit.percent(percent.into());
                        (
                            plain,
                            Position::Block(if taken { target } else { index + 1 }),
                            true,
                            taken,
                        )
                    }
                    End::Call { target } => {
                        self.callers.push(Position::Block(index + 1));
                        (plain, Position::Block(target), true, true)
                    }
                    End::Return => (
                        plain,
                        self.callers.pop().unwrap_or(Position::AfterCall),
                        false,
                        true,
                    ),
                }
            }
        };
        self.position = next;
        self.tally.instructions += u64::from(plain) + 1;
        if !taken {
            tracer.waypoint(Waypoint::NotTaken);
            return;
        }
        // The units have no return stack, so the links do not matter.
        let (target, link) = (self.pc(), None);
        self.tally.branch(start + 4 * u64::from(plain), target);
        tracer.waypoint(if direct {
            Waypoint::Direct { target, link }
        } else {
            Waypoint::Indirect { target, link }
        });
    }

    fn call_from_main(&mut self) -> Position {
        const GROUP: usize = 64;
        let by_habit = self.manner == Manner::Habitual && self.random.percent(HABIT_PERCENT);
        let chooser = if by_habit {
            &mut self.habit
        } else {
            &mut self.random
        };
        self.library = chooser.below(self.libraries.len());
        let functions = self.libraries[self.library].0.functions();
        let (function, habit) = match self.manner {
            Manner::Exhaustive { rounds } => {
                let (round, within) = (self.calls_from_main / GROUP, self.calls_from_main % GROUP);
                (
                    (round / rounds * GROUP + within) % functions,
                    round % HABITS,
                )
            }
            _ => (
                (0..4).fold(functions - 1, |limit, _| chooser.below(limit + 1)),
                chooser.below(HABITS),
            ),
        };
        self.habit = Random(match self.manner {
            Manner::Erratic => self.random.bits(),
            _ => ((function * HABITS + habit) * self.libraries.len() + self.library) as u64,
        });
        self.calls_from_main += 1;
        Position::Block((function * BLOCKS_PER_FUNCTION) as u32)
    }
}
