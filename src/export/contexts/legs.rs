//! What a row of `branches` means for the stack and for the profile.
//!
//! `Step::of` reads the same facts from the code. Where the tables lack one, the choice here is
//! the one that makes a root unknown rather than a frame false.

use super::program::{Binary, CHOSEN, Location, Name, Program};
use super::sums::{Ending, Line, Sums};
use crate::address::BinaryAddress;
use crate::dataset::read::Row;
use crate::export::counts::{Block, Branch, BranchKind, Counts};
use crate::flow::{BinaryId, Kind, LegId, flags};
use crate::interner::Interner;
use crate::synth::stacks::{
    Cause, Clones, CodeAddress, Function, FunctionId, Functions, Legs, Move, NOWHERE, Step, Stop,
    Target,
};

/// The columns that tell a row's leg from all others.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct LegKey {
    kind: Option<u32>,
    ends_trace: bool,
    instructions: u32,
    from: (Name, Option<u64>),
    to: (Name, Option<u64>),
    /// Only where `to` has no address.
    to_ip: Option<u64>,
}

impl LegKey {
    /// A scan must begin with these.
    pub const COLUMNS: [&str; 10] = [
        "kind",
        "flags",
        "insn_count",
        "from_dso",
        "from_build_id",
        "from_address",
        "to_dso",
        "to_build_id",
        "to_address",
        "to_ip",
    ];

    #[inline]
    pub fn read(row: &Row<'_>, program: &Program) -> Self {
        let [kind, flags, insn_count, from, _, _, to, _, _, to_ip] =
            std::array::from_fn(|index| index);
        let text = |column: usize| row.numbered(column, |text| program.text(text));
        let place = |dso: usize| ([text(dso), text(dso + 1)], row.uint(dso + 2));
        let number = |column: usize| row.uint(column).unwrap_or(0);
        let to = place(to);
        Self {
            kind: row.numbered(kind, kind_number),
            ends_trace: number(flags) & u64::from(flags::TRACE_END) != 0,
            instructions: number(insn_count) as u32,
            from: place(from),
            to,
            to_ip: row.uint(to_ip).filter(|_| to.1.is_none()),
        }
    }
}

fn kind_number(name: &str) -> u32 {
    let index = Kind::OF_ROWS.iter().position(|kind| kind.name() == name);
    index.unwrap_or(Kind::OF_ROWS.len()) as u32
}

pub struct RowLeg {
    key: LegKey,
    pub step: Step,
    /// The functions that it runs on into, with no branch.
    pub run_ons: Box<[FunctionId]>,
    /// What it adds one to, as `Sums` numbers the lines: in the context before it, in the context
    /// after it, and in none, since the code has run on into another function.
    pub lines: Box<[u32]>,
    pub entry: Option<u32>,
    pub later_lines: Box<[u32]>,
    first: Place,
    next: CodeAddress,
}

impl RowLeg {
    pub fn is_begin(&self) -> bool {
        matches!(self.step.action, Move::Begin(_))
    }
}

/// One end of a row.
#[derive(Clone, Copy)]
struct Place {
    binary: Option<BinaryId>,
    /// `None` where the code was not at hand.
    address: Option<BinaryAddress>,
    ip: Option<u64>,
    /// An index in the binary's symbols.
    function: Option<u32>,
}

impl Place {
    fn location(self) -> Option<Location> {
        Some(Location(self.binary?, self.address?))
    }

    fn is_known(self) -> bool {
        self.address.is_some() || self.ip.is_some()
    }

    fn code_address(self) -> CodeAddress {
        /// Keeps run-time addresses apart from those in binaries.
        const HIDDEN: u64 = 1 << 62;
        let hidden = self.ip.map_or(NOWHERE, |ip| ip ^ HIDDEN);
        self.location().map_or(hidden, Location::code_address)
    }

    fn shares_function(self, other: Self) -> bool {
        (self.binary, self.function) == (other.binary, other.function)
    }

    fn in_chosen(self) -> Option<BinaryAddress> {
        self.address.filter(|_| self.binary == Some(CHOSEN))
    }
}

/// A row, with its ends looked up.
struct Facts {
    kind: Kind,
    ends_trace: bool,
    from: Place,
    to: Place,
    /// The instruction after the last that ran.
    after: Place,
}

/// The distinct legs of one recording.
pub struct RowLegs<'a> {
    pub program: &'a Program,
    flat: &'a Counts,
    sums: &'a Sums,
    legs: Interner<RowLeg>,
}

impl<'a> RowLegs<'a> {
    pub fn new(program: &'a Program, flat: &'a Counts, sums: &'a Sums) -> Self {
        Self {
            program,
            flat,
            sums,
            legs: Interner::default(),
        }
    }

    pub fn number(&self, key: LegKey) -> LegId {
        LegId(self.legs.number(key, |leg| leg.key, || self.describe(key)))
    }

    #[inline]
    pub fn get(&self, leg: LegId) -> &RowLeg {
        &self.legs.values[leg.0 as usize]
    }

    fn describe(&self, key: LegKey) -> RowLeg {
        let place = |(name, address): (Name, Option<u64>), ip| {
            let binary = self.program.binary_named(name);
            self.place(binary, address.map(BinaryAddress), ip)
        };
        let (from, to) = (place(key.from, None), place(key.to, key.to_ip));
        let blocks = from.location().map(|Location(binary, last)| {
            (self.program.binary(binary)).blocks_up_to(last, key.instructions.into())
        });
        let blocks = blocks.unwrap_or_default();
        // With no instruction before it, an exception's source is the one that was about to run.
        let near = |address: Option<_>| self.place(from.binary, address.or(from.address), None);
        let first = near(blocks.first().map(|block| block.range.first));
        let kind = key.kind.and_then(|kind| Kind::OF_ROWS.get(kind as usize));
        let facts = Facts {
            kind: kind.copied().unwrap_or(Kind::TraceEnd),
            ends_trace: key.ends_trace,
            from,
            to,
            after: near(blocks.last().map(|block| block.next)),
        };
        let next = match facts.kind {
            Kind::TraceEnd => facts.after.code_address(),
            _ => to.code_address(),
        };
        let (action, run_ons) = (self.action(&facts), self.run_ons(first, from));
        let mut lines = self.lines(&facts, &blocks);
        let enters = from.binary != Some(CHOSEN) || matches!(action, Some(Move::Jump { .. }));
        let entry = lines.pop_if(|line| enters && matches!(line, Line::Branch(..)));
        let is_in_first = |line: &&Line| match line {
            _ if run_ons.is_empty() => true,
            Line::Range(range, _) => near(Some(range.first)).shares_function(first),
            Line::Branch(..) => false,
        };
        let (lines, later_lines) = lines.split_at(lines.iter().take_while(is_in_first).count());
        let numbers = |lines: &[Line]| lines.iter().map(|&line| self.sums.number(line)).collect();
        RowLeg {
            key,
            step: Step {
                action: action.unwrap_or(Move::Stay),
                stop: key.ends_trace.then(|| self.stop(&facts, next)),
                clones: None,
            },
            run_ons,
            lines: numbers(lines),
            entry: entry.map(|line| self.sums.number(line)),
            later_lines: numbers(later_lines),
            first,
            next,
        }
    }

    fn lines(&self, facts: &Facts, blocks: &[Block]) -> Vec<Line> {
        let (from, to) = (facts.from.in_chosen(), facts.to.in_chosen());
        let ending = |last: BinaryAddress, returns_to| {
            let instruction = self.program.instruction(Location(CHOSEN, last));
            match instruction.map(|instruction| instruction.kind) {
                Some(kind) if kind.is_call() => Ending::Call { returns_to },
                Some(Kind::Return | Kind::ExceptionReturn) => Ending::Return,
                _ => Ending::Other,
            }
        };
        let mut lines = Vec::new();
        for &block in blocks.iter().filter(|_| from.is_some()) {
            let ranges = self.flat.split_at_functions(block).into_iter();
            lines.extend(ranges.map(|range| Line::Range(range, ending(range.last, block.next))));
        }
        if let Some(kind) = BranchKind::of(facts.kind).filter(|_| to.is_some()) {
            let source = from.zip(facts.after.address);
            let ending = source.map_or(Ending::Other, |(from, next)| ending(from, next));
            lines.push(Line::Branch(Branch { from, to, kind }, ending));
        }
        lines
    }

    fn run_ons(&self, first: Place, last: Place) -> Box<[FunctionId]> {
        if first.shares_function(last) {
            return Box::default();
        }
        let symbols = self.binary(last).map_or(&[][..], |binary| &binary.symbols);
        let later = &symbols[symbols.partition_point(|it| Some(it.start) <= first.address)..];
        let entered = later.iter().take_while(|it| Some(it.start) <= last.address);
        let entered = entered.map(|symbol| self.place(last.binary, Some(symbol.start), None));
        let nameless = last.function.is_none().then_some(last);
        (entered.chain(nameless))
            .map(|place| self.function(place, false))
            .collect()
    }

    fn action(&self, facts: &Facts) -> Option<Move> {
        let &Facts { kind, from, to, .. } = facts;
        let target = |called| to.is_known().then(|| self.target(to, called));
        let source = from.location().and_then(|it| self.program.instruction(it));
        let switches = to.is_known() && source.is_some_and(|source| source.switches_stack);
        match kind {
            Kind::Silent | Kind::TraceEnd => None,
            kind if kind.is_exception() && facts.ends_trace => None,
            Kind::Call if self.never_returns(facts) => None,
            Kind::Call | Kind::IndirectCall => Some(Move::Call {
                callee: self.function(to, true),
                returns_to: facts.after.code_address(),
            }),
            Kind::Return | Kind::IndirectJump if switches => target(false).map(Move::Switch),
            Kind::Return => Some(Move::Return(target(false))),
            Kind::ExceptionReturn => Some(Move::ExceptionReturn(target(false))),
            Kind::TraceBegin => target(false).map(Move::Begin),
            Kind::Syscall | Kind::Interrupt | Kind::Exception => {
                to.is_known().then(|| Move::Exception {
                    handler: self.function(to, true),
                    returns_to: self.resumes_at(facts),
                    is_fault: false,
                })
            }
            _ if from.shares_function(to)
                && (to.function.is_some() || kind != Kind::IndirectJump) =>
            {
                None
            }
            _ => target(from.binary != to.binary).map(|target| Move::Jump {
                target,
                indirect: kind == Kind::IndirectJump,
            }),
        }
    }

    fn stop(&self, facts: &Facts, next: CodeAddress) -> Stop {
        let &Facts { kind, from, to, .. } = facts;
        let is_hidden = kind.is_branch() && to.address.is_none();
        Stop {
            next: match kind.is_exception() {
                true => self.resumes_at(facts),
                false if is_hidden => NOWHERE,
                false => next,
            },
            cause: Cause::of(kind, to.is_known(), is_hidden, from.shares_function(to)),
            is_fault: false,
        }
    }

    fn resumes_at(&self, facts: &Facts) -> CodeAddress {
        match facts.kind == Kind::Syscall && self.is_sigreturn(facts.from) {
            true => NOWHERE,
            false => facts.after.code_address(),
        }
    }

    /// A call to the next instruction, or over one that never runs.
    fn never_returns(
        &self,
        &Facts {
            from, to, after, ..
        }: &Facts,
    ) -> bool {
        let distance = to.code_address().wrapping_sub(after.code_address());
        from.shares_function(to) && (distance == 0 || distance == 4 && self.before(to).is_none())
    }

    fn target(&self, place: Place, called: bool) -> Target {
        let function = self.function(place, called);
        let start = self.program.functions.get(function).start;
        let is_entry = place.address.is_some() && place.address == start;
        let is_call = |block: &Block| {
            let last = place.binary.map(|id| Location(id, block.range.last));
            let last = last.and_then(|last| self.program.instruction(last));
            Some(block.next) == place.address && last.is_some_and(|last| last.kind.is_call())
        };
        // An instruction that never ran may be a call that was made before the trace began.
        let follows_call = self.before(place).map_or_else(
            || place.address.is_some() && !is_entry && !self.is_sigreturn(place),
            is_call,
        );
        let previous = place.address.map(|it| BinaryAddress(it.0.wrapping_sub(1)));
        Target {
            address: place.code_address(),
            function,
            called: match place.function.is_none() && !follows_call {
                true => self.function(place, true),
                false => function,
            },
            is_entry,
            is_start: place.location().is_some_and(|it| self.program.is_start(it)),
            is_boundary: !self
                .place(place.binary, previous, None)
                .shares_function(place),
            is_hidden: place.address.is_none(),
            follows_call,
            follows_clone: Clones::No,
        }
    }

    /// Whether it lies in the code to which a signal handler returns.
    fn is_sigreturn(&self, place: Place) -> bool {
        self.binary(place).is_some_and(|binary| {
            let symbol = place.function.map(|index| &binary.symbols[index as usize]);
            match symbol.and_then(|symbol| symbol.mangled.as_deref()) {
                Some(name) => name.ends_with("sigreturn") || name == "__restore_rt",
                None => symbol.is_none() && matches!(&*binary.dso, "[vdso]" | "[sigpage]"),
            }
        })
    }

    fn before(&self, place: Place) -> Option<&Block> {
        self.binary(place)?.block_before(place.address?)
    }

    /// The function that holds `place`, or else that starts there if it was `called`.
    fn function(&self, place: Place, called: bool) -> FunctionId {
        let binary = self.binary(place);
        let symbol = binary.zip(place.function);
        let start = symbol.map(|(binary, index)| binary.symbols[index as usize].start);
        let is_high = place.ip.is_some_and(|ip| ip.cast_signed() < 0);
        self.program.function_id(Function {
            binary: place.binary,
            start: start.or(place.address.filter(|_| called)),
            index: place.function,
            is_kernel: binary.map_or(is_high, |binary| binary.is_kernel),
        })
    }

    fn place(
        &self,
        binary: Option<BinaryId>,
        address: Option<BinaryAddress>,
        ip: Option<u64>,
    ) -> Place {
        let function = |(id, address)| self.program.binary(id).function_at(address);
        Place {
            binary,
            address,
            ip,
            function: binary.zip(address).and_then(function),
        }
    }

    fn binary(&self, place: Place) -> Option<&Binary> {
        place.binary.map(|id| self.program.binary(id))
    }
}

impl Legs for RowLegs<'_> {
    fn step(&self, leg: LegId, _: &Functions) -> Step {
        self.get(leg).step
    }

    fn start(&self, leg: LegId, _: &Functions) -> Target {
        self.target(self.get(leg).first, false)
    }

    fn first_address(&self, leg: LegId) -> CodeAddress {
        self.get(leg).first.code_address()
    }

    fn next_address(&self, leg: LegId) -> CodeAddress {
        self.get(leg).next
    }
}
