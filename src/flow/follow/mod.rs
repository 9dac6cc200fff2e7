//! The code follower: turns one source's elements into legs.
//!
//! A leg is added as soon as its last instruction is known to have run, and is replaced when later
//! trace gives its target or says that trace ends there.
//!
//! `runs` is the fast path, which the caches answer. The other files take one kind of element each.

mod addresses;
mod contradictions;
mod exceptions;
mod gaps;
mod open_sites;
mod origins;
mod ranges;
mod readings;
mod return_stack;
mod runs;
mod slice_parts;
mod suspend;
mod timing;
mod walker;
mod waypoints;
mod ways;

pub use self::origins::Origins;
pub use self::ranges::ExecutedRange;
pub use self::suspend::Suspended;
use self::{
    origins::{Agreed, OpenGap},
    ranges::RangeLog,
    return_stack::ReturnStack,
    slice_parts::SliceClock,
    ways::Ways,
};
use super::batch::{Event, LegBatch, SlicePart};
use super::cache::{Caches, Departure, Epoch, EpochKey, FIRST_NODE};
use super::image::{Code, Leg, Rules, Walk};
use super::state::ExecutionState;
use crate::address::RuntimeAddress;
use crate::coresight::{Consumer, Element, Runs};
use crate::isa::Isa;

// The cursor is a node of the block cache, or one of these.

/// The last leg is an indirect branch whose target is yet to come.
const AWAITING: u32 = 0;
/// The same, or an exception, where the target cache cannot be used.
const AWAITING_SLOWLY: u32 = 1;
/// `pending` is the next instruction. It is looked up when it runs, since a context may yet come.
const PENDING: u32 = 2;
/// The next instruction is unknown.
const OFF: u32 = 3;

/// An address that has been stated and not yet looked up.
#[derive(Clone, Copy, PartialEq)]
struct Pending {
    address: RuntimeAddress,
    isa: Isa,
    /// Of the packet that stated it.
    position: u64,
    /// With `logs_readings`, the timestamp that has come since, if trace is to begin here.
    ticks: Option<u64>,
}

pub struct CodeFollower<'a> {
    pub batch: LegBatch,
    pub state: ExecutionState<'a>,
    caches: &'a mut Caches,
    code: &'a Code,
    rules: Rules,
    origins: Origins<'a>,
    /// Of the packet in hand, on the slow paths.
    position: u64,
    cursor: u32,
    pending: Pending,
    /// The last leg leads to the next instruction, so no `trace_begin` is due.
    connected: bool,
    /// Where the last exception returns to, while its handler's address is yet to come.
    return_address: Option<RuntimeAddress>,
    returns: ReturnStack,
    agreed: Agreed,
    /// Cycles since an address with which trace begins. They are its first instruction's.
    early_cycles: u32,
    open_gap: Option<OpenGap>,
    /// Within the gap after a patch site of unknown form.
    ways: Option<Ways>,
    clock: SliceClock,
    ranges: Option<RangeLog>,
    /// The state's epoch, and the key that it was looked up by.
    epoch: (Epoch, EpochKey),
}

impl<'a> CodeFollower<'a> {
    /// Starts a source, whose legs are added to `batch`.
    pub fn new(
        state: ExecutionState<'a>,
        caches: &'a mut Caches,
        origins: Origins<'a>,
        fragment: u32,
        mut batch: LegBatch,
    ) -> Self {
        batch.set_pe_context(state.pe());
        Self {
            batch,
            code: state.context.load_map.code,
            rules: Rules::new(&state.config),
            origins,
            position: 0,
            cursor: OFF,
            pending: Pending {
                address: RuntimeAddress(0),
                isa: Isa::A64,
                position: 0,
                ticks: None,
            },
            connected: false,
            return_address: None,
            returns: ReturnStack::default(),
            agreed: Agreed::default(),
            early_cycles: 0,
            open_gap: None,
            ways: None,
            clock: SliceClock::new(fragment),
            ranges: state.context.logs_ranges.then(RangeLog::default),
            epoch: (caches.targets.epoch(state.epoch_key), state.epoch_key),
            caches,
            state,
        }
    }

    /// Must follow every call that can change the execution state.
    fn state_changed(&mut self) {
        let pe = self.state.pe();
        self.batch.set_pe_context(pe);
        let is_other = |part: &SlicePart| (part.pid, part.tid) != (pe.pid, pe.tid);
        if self.connected && self.batch.slice_parts.last().is_some_and(is_other) {
            self.clock.open_part(&mut self.batch, &self.state);
        }
        let key = self.state.epoch_key;
        if key != self.epoch.1 {
            self.epoch = (self.caches.targets.epoch(key), key);
        }
    }

    /// The leg in the making, if the cursor is a node.
    fn walk(&self) -> Option<Walk> {
        (self.cursor >= FIRST_NODE).then(|| self.caches.blocks.walk(self.cursor))
    }

    /// The leg that leads to the next instruction.
    fn last_leg(&self) -> Option<&'a Leg> {
        let last = self.batch.legs.last().filter(|_| self.connected);
        last.map(|&id| self.code.leg(id))
    }

    fn push(&mut self, leg: Leg) {
        self.batch.legs.push(self.code.leg_id(leg));
    }

    fn replace_last(&mut self, leg: Leg) {
        if let Some(last) = self.batch.legs.last_mut() {
            *last = self.code.leg_id(leg);
        }
    }

    fn go_to(&mut self, address: RuntimeAddress, isa: Isa, at: u64) {
        if self.cursor == AWAITING
            && let Some(last) = self.batch.legs.last_mut()
            && let Some(arrival) = self.caches.targets.arrival(&Departure {
                address,
                epoch: self.epoch.0.with(isa),
                leg: *last,
            })
        {
            (*last, self.cursor) = (arrival.leg, arrival.node);
        } else {
            self.take_address(address, isa, at);
        }
    }
}

impl Consumer for CodeFollower<'_> {
    fn atoms(&mut self, outcomes: u32, count: u32, at: u64) {
        self.take_atoms(outcomes, count, at);
    }

    fn address(&mut self, address: u64, isa: Isa, at: u64) {
        if let Some(ways) = self.ways.take() {
            self.returns = ways.returns_at(RuntimeAddress(address));
        }
        self.go_to(RuntimeAddress(address), isa, at);
        self.agree(at);
    }

    fn runs(&mut self, runs: &Runs<'_>) {
        self.take_runs(runs);
    }

    fn element(&mut self, element: Element, at: u64) {
        self.position = at;
        match element {
            Element::Sync => self.synchronise(),
            Element::TraceOn => self.interrupt_trace(at),
            Element::Lost(loss) => self.lose(loss, at, self.origins.file_offset(at)),
            Element::Context(packet) => self.change_context(packet, at),
            Element::Exception {
                exception,
                return_address,
            } => self.take_exception(exception, return_address.map(RuntimeAddress), at),
            Element::ExceptionReturn => self.return_from_exception(at),
            Element::RanThrough(last) => self.run_through(RuntimeAddress(last), at),
            Element::SourceAddress(source, isa) => {
                self.take_branch_at(RuntimeAddress(source), isa, at);
            }
            Element::Untraced {
                instructions,
                next: (next, isa),
            } => self.run_untraced(instructions, RuntimeAddress(next), isa, at),
            Element::Timestamp(ticks) => self.take_timestamp(ticks, at),
            Element::Cycles(cycles) => self.take_cycles(cycles),
            Element::Event(kind, value) => {
                let mark = self.state.mark(self.batch.legs.len());
                self.batch.add_event(Event { mark, kind, value });
            }
        }
    }
}
