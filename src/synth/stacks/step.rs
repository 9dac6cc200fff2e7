//! What a leg means for the stack.

use rustc_hash::FxHashMap;

use super::frame::{Cause, CodeAddress, NOWHERE, Stop};
use super::function::{FunctionId, Functions};
use super::idioms::{self, Clones};
use crate::address::BinaryAddress;
use crate::binary::Binary;
use crate::coresight::Exception;
use crate::flow::{BinaryId, Code, Kind, LegFacts, LegId, ModuleOffset, Place};
use crate::isa::Isa;

/// The bits of a `CodeAddress` in which one binary's addresses differ. Its number goes above them.
const ADDRESS_BITS: u32 = 40;

/// An instruction at which the thread arrives.
#[derive(Clone, Copy, Debug)]
pub struct Target {
    pub address: CodeAddress,
    pub function: FunctionId,
    /// Its function if it was called. That differs in code with no known functions.
    pub called: FunctionId,
    /// It is its function's first instruction.
    pub is_entry: bool,
    /// It is where a program starts.
    pub is_start: bool,
    /// The instruction before it lies in another function.
    pub is_boundary: bool,
    /// Its code is not at hand.
    pub is_hidden: bool,
    pub follows_call: bool,
    /// What the system call before it does, if any.
    pub follows_clone: Clones,
}

#[derive(Clone, Copy, Debug)]
pub enum Move {
    Stay,
    Call {
        callee: FunctionId,
        returns_to: CodeAddress,
    },
    Return(Option<Target>),
    /// Into another function.
    Jump {
        target: Target,
        indirect: bool,
    },
    /// A return or an indirect jump that comes with another stack pointer.
    Switch(Target),
    Exception {
        handler: FunctionId,
        returns_to: CodeAddress,
        is_fault: bool,
    },
    ExceptionReturn(Option<Target>),
    Begin(Target),
}

#[derive(Clone, Copy, Debug)]
pub struct Step {
    pub action: Move,
    /// Trace ends with this leg.
    pub stop: Option<Stop>,
    /// It is a system call that may make a process, which will begin at this address.
    pub clones: Option<(Clones, CodeAddress)>,
}

/// What the join needs to know of a thread's legs. A conversion has it from the code, and an export
/// from the tables.
pub trait Legs {
    fn step(&self, leg: LegId, functions: &Functions) -> Step;

    /// The leg's first instruction.
    fn start(&self, leg: LegId, functions: &Functions) -> Target;

    fn first_address(&self, leg: LegId) -> CodeAddress;

    /// Where the thread goes on after the leg.
    fn next_address(&self, leg: LegId) -> CodeAddress;
}

/// The steps of the legs that were asked for.
#[derive(Default)]
pub struct Steps(FxHashMap<LegId, Step>);

impl Steps {
    pub fn get(&mut self, leg: LegId, code: &impl Legs, functions: &Functions) -> Step {
        *(self.0.entry(leg)).or_insert_with(|| code.step(leg, functions))
    }
}

impl Step {
    pub fn begin(target: Target) -> Self {
        Self {
            action: Move::Begin(target),
            stop: None,
            clones: None,
        }
    }

    /// Where an ordinary return goes. This spares finding the function there.
    pub fn plain_return(id: LegId, code: &Code) -> Option<CodeAddress> {
        let LegFacts { leg, to, .. } = code.facts(id);
        let is_plain = |&location: &ModuleOffset| {
            leg.kind == Kind::Return
                && !leg.ends_trace()
                && to.address().is_some()
                && !is_boundary(code, location, to)
                && !idioms::switches_stack(code, leg.source(), leg.isa)
        };
        (leg.to.filter(is_plain)).map(|location| code_address(location, to))
    }

    pub fn of(id: LegId, code: &Code, functions: &Functions) -> Self {
        let facts = code.facts(id);
        let LegFacts { leg, from, to } = facts;
        let action = Move::of(facts, code, functions).unwrap_or(Move::Stay);
        if let Move::Switch(_) = action {
            functions.note_switch(from);
        }
        let stop = || {
            let is_hidden = leg.kind.is_branch() && to.address().is_none();
            let cause = Cause::of(leg.kind, leg.to.is_some(), is_hidden, stays_in(from, to));
            let next = match leg.kind.is_exception() {
                true => resumes_at(facts, code),
                false if is_hidden => NOWHERE,
                false => code.next_address(id),
            };
            Stop {
                next,
                cause,
                is_fault: is_fault(facts),
            }
        };
        let clones = match leg.kind {
            Kind::Syscall => idioms::clones_before(code, leg.next(), leg.isa),
            _ => Clones::No,
        };
        Self {
            action,
            stop: leg.ends_trace().then(stop),
            clones: (clones != Clones::No).then(|| (clones, address_after(facts))),
        }
    }
}

impl Move {
    fn of(facts: &LegFacts, code: &Code, functions: &Functions) -> Option<Self> {
        let LegFacts { leg, from, to } = facts;
        let target = |called| Some(Target::new(leg.to?, to, leg.isa, called, code, functions));
        let callee = || functions.at(code, to, leg.to.map_or(0, |to| to.offset), true);
        let switches = || {
            let name = || code.binary(from.binary()?).mangled(from.function()?);
            let by_name = || !stays_in(from, to) && name().is_some_and(idioms::is_switch_name);
            leg.to.is_some()
                && (idioms::switches_stack(code, leg.source(), leg.isa)
                    || leg.kind == Kind::IndirectJump && by_name())
        };
        match leg.kind {
            Kind::Silent | Kind::TraceEnd => None,
            // Hardware gives a handler's address even where the handler is not traced.
            kind if kind.is_exception() && leg.ends_trace() => None,
            Kind::Call if never_returns(facts, code) => None,
            Kind::Call | Kind::IndirectCall => Some(Self::Call {
                callee: callee(),
                returns_to: address_after(facts),
            }),
            Kind::Return | Kind::IndirectJump if switches() => target(false).map(Self::Switch),
            Kind::Return => Some(Self::Return(target(false))),
            Kind::ExceptionReturn => Some(Self::ExceptionReturn(target(false))),
            Kind::TraceBegin => target(false).map(Self::Begin),
            Kind::Syscall | Kind::Interrupt | Kind::Exception => leg.to.map(|_| Self::Exception {
                handler: callee(),
                returns_to: resumes_at(facts, code),
                is_fault: is_fault(facts),
            }),
            // With no functions to go by, only its target can show an indirect jump to be a return.
            kind if stays_in(from, to)
                && (to.function().is_some() || kind != Kind::IndirectJump) =>
            {
                None
            }
            kind => target(from.binary() != to.binary()).map(|target| Self::Jump {
                target,
                indirect: kind == Kind::IndirectJump,
            }),
        }
    }
}

impl Target {
    /// Takes code that lies in no known function for the start of one, unless it follows a call.
    pub fn as_called(self) -> Self {
        Self {
            function: self.called,
            is_entry: self.is_entry || self.called != self.function,
            ..self
        }
    }

    fn new(
        location: ModuleOffset,
        place: &Place,
        isa: Isa,
        called: bool,
        code: &Code,
        functions: &Functions,
    ) -> Self {
        let function = functions.at(code, place, location.offset, called);
        let follows_call = idioms::follows_call(code, location, isa);
        let may_be_entry = place.function().is_none() && !follows_call;
        let is_at = |address| place.address().is_some() && place.address() == address;
        let binary = place.binary().map(|id| code.binary(id));
        Self {
            address: code_address(location, place),
            function,
            called: match may_be_entry {
                true => functions.at(code, place, location.offset, true),
                false => function,
            },
            is_entry: is_at(functions.get(function).start),
            is_start: binary.is_some_and(|binary| is_at(binary.entry()) && !is_library(binary)),
            is_boundary: is_boundary(code, location, place),
            is_hidden: place.address().is_none(),
            follows_call,
            follows_clone: idioms::clones_before(code, location, isa),
        }
    }
}

/// Older linkers give a library an entry point too: whichever function comes first. The dynamic
/// linker's is real, and musl's is its `libc.so`.
fn is_library(binary: &Binary) -> bool {
    let name = binary.dso.rsplit('/').next().unwrap_or_default();
    name.starts_with("lib") && name.contains(".so") && name != "libc.so"
}

/// A call within a function that only reads the program counter, or steers the branch predictor.
fn never_returns(LegFacts { leg, from, to }: &LegFacts, code: &Code) -> bool {
    match (leg.to.filter(|_| stays_in(from, to))).map(|to| to.offset.wrapping_sub(leg.end)) {
        Some(0) => true,
        Some(4) => idioms::is_endless_loop(code, leg.next(), leg.isa),
        _ => false,
    }
}

fn is_fault(facts: &LegFacts) -> bool {
    facts.leg.exception.is_some_and(Exception::is_fault)
}

fn stays_in(from: &Place, to: &Place) -> bool {
    (from.binary(), from.function()) == (to.binary(), to.function())
}

fn is_boundary(code: &Code, location: ModuleOffset, place: &Place) -> bool {
    let before = ModuleOffset {
        offset: location.offset.wrapping_sub(1),
        ..location
    };
    !stays_in(&code.place_near(before, (location, place)), place)
}

fn code_address(location: ModuleOffset, place: &Place) -> CodeAddress {
    match place.binary().zip(place.address()) {
        Some((binary, address)) => address
            .0
            .wrapping_add(u64::from(binary.0 + 1) << ADDRESS_BITS),
        None => (location.offset).wrapping_sub(u64::from(location.module.0.get()) << ADDRESS_BITS),
    }
}

/// Undoes `code_address`, for an address that lies in `binary`.
pub fn binary_address(address: CodeAddress, binary: BinaryId) -> BinaryAddress {
    BinaryAddress(address.wrapping_sub(u64::from(binary.0 + 1) << ADDRESS_BITS))
}

/// The address of the instruction after a leg's last.
fn address_after(LegFacts { leg, from, .. }: &LegFacts) -> CodeAddress {
    code_address(leg.source(), from).wrapping_add(leg.last_size.into())
}

/// Where the exception that ends a leg returns to.
fn resumes_at(facts: &LegFacts, code: &Code) -> CodeAddress {
    let leg = &facts.leg;
    match leg.kind == Kind::Syscall && idioms::is_sigreturn(code, leg.next(), leg.isa) {
        true => NOWHERE,
        false => address_after(facts),
    }
}

fn start_of(LegFacts { leg, from, .. }: &LegFacts, code: &Code) -> (ModuleOffset, Place) {
    let location = ModuleOffset {
        module: leg.module,
        offset: leg.start,
    };
    (location, code.place_near(location, (leg.source(), from)))
}

impl Legs for Code {
    fn step(&self, leg: LegId, functions: &Functions) -> Step {
        Step::of(leg, self, functions)
    }

    fn start(&self, leg: LegId, functions: &Functions) -> Target {
        let (location, place) = start_of(self.facts(leg), self);
        Target::new(location, &place, self.leg(leg).isa, false, self, functions)
    }

    fn first_address(&self, leg: LegId) -> CodeAddress {
        let (location, place) = start_of(self.facts(leg), self);
        code_address(location, &place)
    }

    fn next_address(&self, leg: LegId) -> CodeAddress {
        let facts = self.facts(leg);
        match (facts.leg.kind, facts.leg.to) {
            (Kind::Silent | Kind::TraceEnd, _) => address_after(facts),
            (_, Some(location)) => code_address(location, &facts.to),
            (_, None) => NOWHERE,
        }
    }
}

/// Whether the leg `next` goes on where the silent leg `first` ends, and in the same function.
pub fn flows_into(first: LegId, next: LegId, code: &Code) -> bool {
    let (first, (location, place)) = (code.facts(first), start_of(code.facts(next), code));
    address_after(first) == code_address(location, &place) && stays_in(&first.from, &place)
}

/// For a leg that runs on from one function into others with no branch: its instructions in each.
/// Empty for any other leg.
pub fn shares(id: LegId, code: &Code, functions: &Functions) -> Vec<(FunctionId, u32)> {
    let facts = code.facts(id);
    let (leg, mut shares) = (&facts.leg, Vec::new());
    if leg.instructions < 2 {
        return shares;
    }
    let (first, mut place) = start_of(facts, code);
    if stays_in(&place, &facts.from) {
        return shares;
    }
    let (mut near, mut count) = (first, 0);
    for (location, _) in (code.instructions(first, leg.isa)).take(leg.instructions as usize) {
        let here = code.place_near(location, (near, &place));
        if !stays_in(&here, &place) {
            shares.push((functions.at(code, &place, near.offset, false), count));
            (near, place, count) = (location, here, 0);
        }
        count += 1;
    }
    shares.push((functions.at(code, &place, near.offset, false), count));
    shares
}
