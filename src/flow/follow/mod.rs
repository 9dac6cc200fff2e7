//! Turns one trace unit's elements in one fragment into legs.
//!
//! A leg is written as soon as its last instruction is known to have run, and is replaced when
//! later trace gives its target or says that trace ends there.

mod continuity;
mod exception;
mod gaps;
mod marks;
mod packet_run;
mod waypoint;

use std::collections::VecDeque;

use super::batch::{Gap, LegBatch};
use super::cache::{BlockCache, Departure, Link};
use super::image::{Code, Leg, ModuleOffset, Rules};
use super::state::ExecutionState;
use crate::coresight::{Consumer, Element, KnownRuns, PacketRun};
use crate::cpu::prefetch;
use crate::isa::{Class, Isa};

/// The last leg is an indirect branch whose target is yet to come.
const AWAITING: u32 = 0;
/// The same, or an exception, where the target needs more than a look in the cache.
const AWAITING_SLOWLY: u32 = 1;
/// `pending` is the next instruction. It is looked up when it runs, since a context may yet come.
const PENDING: u32 = 2;
/// The next instruction is unknown.
const OFF: u32 = 3;

/// Instructions up to a waypoint or an exception, for `dump --ranges`.
#[derive(Clone, Copy, Debug)]
pub struct ExecutedRange {
    pub start: u64,
    pub end: u64,
    pub instructions: u32,
    pub isa: Isa,
    pub last_taken: bool,
    pub last_class: Class,
    /// It stops where its mapping does.
    unfinished: bool,
}

pub struct CodeFollower<'a> {
    pub cache: BlockCache,
    pub batch: LegBatch,
    pub ranges: Option<Vec<ExecutedRange>>,
    /// A node, or one of the states above.
    cursor: u32,
    /// Each atom needs more than its link.
    careful: bool,
    /// Since the packet run began, an atom or an address has needed more than the cache.
    took_detour: bool,
    state: ExecutionState<'a>,
    code: &'a Code,
    rules: Rules,
    fragment: u32,
    pending: (u64, Isa),
    /// The position of the packet that gave `pending`.
    pending_at: u64,
    /// Where the last exception returns to, while its handler's address is yet to come.
    return_address: Option<u64>,
    /// The last leg leads to the next instruction: no `trace_begin` is due.
    connected: bool,
    /// Newest last. A trace unit's own stack is never deeper than this one, so this one need
    /// not be emptied when that is.
    returns: VecDeque<(u64, Isa)>,
    open_gap: Option<Gap>,
    clock: marks::Clock,
}

impl<'a> CodeFollower<'a> {
    pub fn new(
        state: ExecutionState<'a>,
        fragment: u32,
        mut batch: LegBatch,
        keep_ranges: bool,
    ) -> Self {
        batch.set_pe_context(&state.pe);
        Self {
            cache: BlockCache::default(),
            batch,
            ranges: keep_ranges.then(Vec::new),
            cursor: OFF,
            careful: keep_ranges || state.config.return_stack(),
            took_detour: false,
            code: state.context.load_map.code,
            rules: Rules::new(&state.config),
            state,
            fragment,
            pending: (0, Isa::A64),
            pending_at: 0,
            return_address: None,
            connected: false,
            returns: VecDeque::new(),
            open_gap: None,
            clock: marks::Clock::default(),
        }
    }

    fn last_leg(&self) -> Option<&'a Leg> {
        self.batch
            .legs
            .last()
            .filter(|_| self.connected)
            .map(|&id| self.code.leg(id))
    }

    /// What a leg that starts at `location` will need can arrive while the one before is numbered.
    fn prefetch_start(&self, location: ModuleOffset, isa: Isa) {
        prefetch(
            self.code
                .module(location.module)
                .code(location.offset)
                .as_ptr(),
        );
        self.cache.prefetch_start(location, isa, self.rules);
    }

    fn push(&mut self, leg: Leg) {
        self.batch.legs.push(self.cache.leg_id(leg, self.code));
    }

    fn replace_last(&mut self, leg: Leg) {
        if let Some(last) = self.batch.legs.last_mut() {
            *last = self.cache.leg_id(leg, self.code);
        }
    }
}

impl Consumer for CodeFollower<'_> {
    #[inline]
    fn atoms(&mut self, outcomes: u32, count: u32, at: u64) {
        if !self.plain_atoms(outcomes.into(), count) {
            self.took_detour = true;
            self.careful_atoms(outcomes, count, at);
        }
    }

    #[inline(always)]
    fn plain_atoms(&mut self, mut outcomes: u64, count: u32) -> bool {
        const MOST: usize = u64::BITS as usize;
        if self.careful {
            return false;
        }
        let legs = &mut self.batch.legs;
        legs.reserve(MOST);
        let (room, links) = (
            &mut legs.spare_capacity_mut()[..MOST],
            &self.cache.links[..],
        );
        let (mut cursor, mut written) = (self.cursor, 0);
        for _ in 0..count {
            let link = links[2 * cursor as usize + (outcomes & 1) as usize];
            if link.next >= Link::NO_BRANCH {
                return false;
            }
            // Outcomes are hard to predict, so the store is made either way.
            room[written % MOST].write(link.leg);
            written += (outcomes & 1) as usize;
            (cursor, outcomes) = (link.next, outcomes >> 1);
        }
        // SAFETY: that many elements of the spare capacity were written just above.
        unsafe { legs.set_len(legs.len() + written.min(MOST)) };
        self.cursor = cursor;
        true
    }

    #[inline(always)]
    fn address(&mut self, address: u64, isa: Isa, at: u64) {
        if self.cursor == AWAITING
            && let Some(last) = self.batch.legs.last_mut()
            && let departure = (Departure {
                address,
                epoch: self.state.epoch_of(isa),
                leg: *last,
            })
            && let Some(arrival) = self.cache.arrival(&departure)
        {
            (*last, self.cursor) = (arrival.leg, arrival.node);
        } else {
            self.took_detour = true;
            self.unforeseen_address(address, isa, at);
        }
    }

    #[inline(always)]
    fn known_packet_runs(&mut self, isa: Isa) -> impl KnownRuns {
        self.replayer(isa)
    }

    #[inline(always)]
    fn learn_packet_run(
        &mut self,
        packet_run: Option<PacketRun>,
        note: u64,
        play: impl FnOnce(&mut Self),
    ) {
        self.walk_packet_run(packet_run, note, play);
    }

    #[inline(never)]
    fn timestamp(&mut self, ticks: u64, at: u64) {
        self.take_timestamp(ticks, at);
    }

    #[inline(never)]
    fn element(&mut self, element: Element, at: u64) {
        match element {
            Element::Sync => self.synchronise(),
            Element::TraceOn => self.interrupt_trace(at),
            Element::Lost(loss) => self.lose(loss, at),
            Element::Context(context) => self.change_context(context, at),
            Element::Exception {
                exception,
                return_address,
            } => self.take_exception(exception, return_address, at),
            Element::ExceptionReturn => self.return_from_exception(at),
            Element::RanThrough(address) => self.run_through(address, at),
            Element::SourceAddress(address, isa) => self.take_branch_at(address, isa, at),
            Element::Untraced { instructions, next } => self.run_untraced(instructions, next, at),
            Element::Timestamp(ticks) => self.take_timestamp(ticks, at),
            Element::Cycles(cycles) => self.take_cycles(cycles),
            Element::Event(kind, value) => self.take_event(kind, value),
        }
    }
}
