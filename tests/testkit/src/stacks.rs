//! Random programs that know their true stack at every instruction, and traces of them with holes.
//!
//! They recurse, make tail calls, run on into the next function, call a library that calls back,
//! take signals, throw exceptions and switch between coroutines.

use crate::elf::Kind;
use crate::listing::{Listing, Op};
use crate::packets::etm4::exception;
use crate::perfdata::aux;
use crate::random::Random;
use crate::scenario::Scenario;

const FUNCTIONS: usize = 8;
const LIBRARY: u64 = 0x80_0000;
/// Deeper than this, an indirect call goes to a leaf.
const DEPTH: usize = 9;
const COROUTINES: usize = 3;

/// What the trace shows of the library.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Library {
    Visible,
    /// It is traced, but its file is not at hand.
    Missing,
    /// An address filter leaves it out.
    Filtered,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Options {
    pub library: Library,
    pub throws: bool,
    pub switches: bool,
    /// Fragments end at any branch, with nothing lost.
    pub cuts: bool,
    /// Trace is lost, and the recording says so.
    pub losses: bool,
    /// Trace is off for a while, and nothing says so.
    pub pauses: bool,
}

/// An instruction that the trace shows.
pub struct Instruction {
    pub address: u64,
    /// The functions of its frames, outermost first. A tail call keeps the caller's.
    pub stack: Vec<String>,
    /// Where each of those frames returns to; `None` for a root or a tail call.
    pub returns: Vec<Option<u64>>,
}

#[derive(Clone)]
struct Frame {
    function: String,
    /// `None` for a root, or a frame that returns with the one below.
    returns_to: Option<u64>,
}

struct Run {
    random: Random,
    options: Options,
    listing: Listing,
    scenario: Option<Scenario>,
    pc: u64,
    stack: Vec<Frame>,
    /// The other coroutines, each of which is in `switch`.
    parked: Vec<Vec<Frame>>,
    is_tracing: bool,
    /// The branches that the present loss or pause has yet to last.
    hole: usize,
    /// Where it must not end.
    lookalikes: Vec<u64>,
    truth: Vec<Instruction>,
}

/// Runs a program of `seed`'s choosing for that many instructions.
pub fn run(seed: u64, options: Options, instructions: usize) -> (Scenario, Vec<Instruction>) {
    let (mut random, mut listing) = (Random(seed), Listing::default());
    // Returns prove the callers of a frame that was never seen, but not their tail calls.
    let tails = !((options.throws || options.switches) && (options.losses || options.pauses));
    let own = "_start: blr; b _start
        coroutine: nop; again: blr; b again
        leaf: nop; ret
        unwind: nop; ret
        switch: mov sp, x0; ret
        sigreturn: nop; mov x8, 139; svc\n";
    let program = listing.binary(
        Kind::Executable,
        0x1000,
        &(own.to_owned() + &functions(&mut random, 'f', tails)),
    );
    let library = listing.binary(Kind::Shared, LIBRARY, &functions(&mut random, 'g', tails));
    let scenario = Scenario::new().library("/bin/random", &program, 0);
    let mut run = Run {
        random,
        options,
        scenario: Some(match options.library {
            Library::Missing => scenario.map("/lib/g.so", &library, 0),
            Library::Visible => scenario.library("/lib/g.so", &library, 0),
            Library::Filtered => (scenario.library("/lib/g.so", &library, 0))
                .setup(|setup| setup.arguments = &["--filter", "filter * @ /bin/random"]),
        }),
        pc: listing.address("_start"),
        listing,
        stack: Vec::new(),
        parked: Vec::new(),
        is_tracing: false,
        hole: 0,
        lookalikes: Vec::new(),
        truth: Vec::new(),
    };
    run.enter(run.pc, None);
    run.update_tracing();
    // The trace shows an instruction only once the next waypoint has run.
    for count in 0.. {
        if run.step() != Op::Plain && count >= instructions {
            break;
        }
    }
    (run.scenario.unwrap(), run.truth)
}

/// Direct calls go only to later functions, and only even ones end other than by returning.
fn functions(random: &mut Random, letter: char, tails: bool) -> String {
    let mut text = String::new();
    for number in 0..FUNCTIONS {
        text += &format!("{letter}{number}: nop; ");
        for statement in 0..random.below(4) {
            let label = format!("{letter}{number}_{statement}");
            text += &match random.below(8) {
                0 => format!("{label}: nop; b.ne {label}; "),
                1 => format!("b.ne {label}; nop; {label}: nop; "),
                2 => "svc; nop; ".to_owned(),
                3 | 4 if number + 1 < FUNCTIONS => {
                    let callee = number + 1 + random.below(FUNCTIONS - number - 1);
                    format!("bl {letter}{callee}; nop; nop; ")
                }
                // The second instruction after a call is its landing pad.
                _ => "blr; nop; nop; ".to_owned(),
            };
        }
        text += &match random.below(4) {
            0 if tails && number % 2 == 0 => {
                format!("b {letter}{}\n", 1 + 2 * random.below(FUNCTIONS / 2))
            }
            1 if tails && number % 2 == 0 => "nop\n".to_owned(),
            _ => "ret\n".to_owned(),
        };
    }
    text
}

impl Run {
    fn step(&mut self) -> Op {
        let (address, op) = (self.pc, self.listing.op(self.pc));
        if self.listing.function(address) != self.stack.last().unwrap().function {
            self.enter(address, None);
        }
        if self.is_tracing && !self.is_hidden(address) {
            let stack = self
                .stack
                .iter()
                .map(|frame| frame.function.clone())
                .collect();
            let returns = self.stack.iter().map(|frame| frame.returns_to).collect();
            self.truth.push(Instruction {
                address,
                stack,
                returns,
            });
        }
        self.pc += 4;
        match op {
            Op::Plain => return op,
            Op::Conditional(_) if self.random.percent(50) => self.trace(|it| it.atoms("N")),
            Op::Conditional(target) | Op::Jump(target) => {
                self.pc = target;
                self.trace(|it| it.atoms("E"));
            }
            Op::Call(target) => {
                self.enter(target, Some(self.pc));
                self.trace(|it| it.atoms("E"));
            }
            Op::SystemCall => self.system_call(),
            _ => {
                match op {
                    Op::IndirectCall => self.call_any(),
                    _ => self.return_from(address),
                }
                // A unit need not give the target of a branch that leaves its filter.
                let (target, omits) = (
                    self.pc,
                    self.is_filtered(self.pc) && self.random.percent(50),
                );
                self.trace(|it| {
                    if omits {
                        it.atoms("E")
                    } else {
                        it.branch_to(target)
                    }
                });
            }
        }
        self.make_holes(address, op);
        self.update_tracing();
        op
    }

    fn enter(&mut self, address: u64, returns_to: Option<u64>) {
        let function = self.listing.function(address).to_owned();
        self.stack.push(Frame {
            function,
            returns_to,
        });
        self.pc = address;
    }

    fn any_function(&mut self) -> String {
        format!(
            "{}{}",
            self.random.pick(&['f', 'f', 'g']),
            self.random.below(FUNCTIONS)
        )
    }

    fn call_any(&mut self) {
        let callee = match self.random.below(12) {
            0 if self.options.throws && !self.catchers().is_empty() => "unwind".to_owned(),
            1 if self.options.switches => "switch".to_owned(),
            _ if self.stack.len() > DEPTH || self.random.percent(20) => "leaf".to_owned(),
            _ => self.any_function(),
        };
        self.enter(self.listing.address(&callee), Some(self.pc));
    }

    /// The frames that were called from a place with a landing pad.
    fn catchers(&self) -> Vec<usize> {
        let is_call = |op| matches!(op, Op::Call(_) | Op::IndirectCall);
        let has_pad = |&index: &usize| {
            self.stack[index].returns_to.is_some_and(|address| {
                self.listing.function(address).starts_with(['f', 'g'])
                    && is_call(self.listing.op(address - 4))
            })
        };
        (0..self.stack.len()).filter(has_pad).collect()
    }

    fn pop(&mut self) -> u64 {
        std::iter::from_fn(|| self.stack.pop())
            .find_map(|frame| frame.returns_to)
            .unwrap()
    }

    fn return_from(&mut self, address: u64) {
        match self.listing.function(address) {
            "unwind" => {
                let index = self.random.pick(&self.catchers());
                self.stack.truncate(index + 1);
                self.pc = self.pop() + 4;
            }
            "switch" => {
                let index = self.random.below(COROUTINES);
                let next = (index < self.parked.len()).then(|| self.parked.remove(index));
                let left = std::mem::replace(&mut self.stack, next.unwrap_or_default());
                self.parked.push(left);
                match self.stack.is_empty() {
                    true => self.enter(self.listing.address("coroutine"), None),
                    false => self.pc = self.pop(),
                }
            }
            _ => {
                self.pc = self.pop();
                // A handler returns to the trampoline, and that to what was interrupted.
                if self.listing.op(self.pc - 4) == Op::SystemCall {
                    self.enter(self.listing.address("sigreturn+1"), Some(self.pc));
                }
            }
        }
    }

    fn system_call(&mut self) {
        let next = self.pc;
        self.trace(|it| it.etm4(|packets| packets.exception(exception::CALL, next)));
        self.is_tracing = false;
        if self.listing.function(next - 4) == "sigreturn" {
            self.pc = self.pop();
        }
        if self.stack.len() <= DEPTH && self.random.percent(20) {
            // One outside the filter that calls in would look like the handler itself.
            let handler = match self.options.library {
                Library::Filtered => self.any_function().replace('g', "f"),
                _ => self.any_function(),
            };
            self.enter(self.listing.address(&handler), Some(self.pc));
        }
    }

    fn make_holes(&mut self, from: u64, last: Op) {
        if self.hole > 0 {
            let is_lookalike = self.lookalikes.contains(&self.pc);
            self.hole -= usize::from(self.hole > 1 || !is_lookalike);
            return;
        }
        let length = 1 + self.random.below(60);
        // Some pauses give the very trace that an address filter or a cut would: those that start
        // on the way out of sight or there, and those that end where they began.
        let is_visible = self.options.library == Library::Visible;
        let may_pause = self.is_tracing
            && !self.is_hidden(from)
            && (matches!(last, Op::Conditional(_)) || last == Op::Return && is_visible);
        match self.random.below(150) {
            0..3 if self.options.cuts && self.is_tracing => self.trace(Scenario::end_fragment),
            3 if self.options.losses && self.is_tracing => {
                match self.random.percent(50) {
                    true => self.trace(|it| it.etm4(|packets| packets.overflow())),
                    false => self.trace(|it| it.end_fragment_with(aux::TRUNCATED)),
                }
                (self.hole, self.lookalikes) = (length, Vec::new());
            }
            4..7 if self.options.pauses && may_pause => {
                (self.hole, self.lookalikes) = (length, vec![self.pc]);
            }
            _ => return,
        }
        self.is_tracing = false;
    }

    fn update_tracing(&mut self) {
        let (was_tracing, pc) = (self.is_tracing, self.pc);
        self.is_tracing = self.hole == 0 && !self.is_filtered(pc);
        if !was_tracing {
            self.trace(|it| it.trace_on(pc));
        }
    }

    fn is_filtered(&self, address: u64) -> bool {
        self.options.library == Library::Filtered && address >= LIBRARY
    }

    fn is_hidden(&self, address: u64) -> bool {
        self.options.library != Library::Visible && address >= LIBRARY
    }

    fn trace(&mut self, write: impl FnOnce(Scenario) -> Scenario) {
        if self.is_tracing {
            self.scenario = self.scenario.take().map(write);
        }
    }
}
