//! ETMv4 and its successor ETE: finds synchronisation, and turns packets into elements.
//!
//! Packets, elements and registers have the names of the ETMv4 Architecture Specification
//! (Arm IHI 0064), and for ETE those of the Arm Architecture Reference Manual (Arm DDI 0487).

mod address;
mod common;
pub mod packet;
mod parser;
mod speculation;
mod survey;

use super::config::bit;
use super::{
    Consumer, Element, EndKind, Etm4Registers, EventKind, Exception, PacketLine, Protocol, Run,
};
use crate::cpu::vectorised;
use crate::gap::{GapReason, Loss};
use crate::isa::Isa;
use common::RunLists;
use packet::{Address, Packet};
pub use parser::A_SYNC;
use parser::{Fault, Parser, header};
use speculation::{Item, Speculation};
pub use survey::survey;

const RESET: u16 = 0;
const ETE_TRANSACTION_FAILURE: u16 = 0x18;

#[derive(Clone, PartialEq)]
pub struct Decoder {
    parser: Parser,
    speculation: Speculation,
    state: State,
    /// The stretch being skipped.
    hole: Option<Hole>,
    ete: bool,
    transactions_are_counted: bool,
    /// A unit that marks its timestamps may send a stale one before the first marker.
    awaits_timestamp_marker: bool,
    /// No atom or address has come since the latest Trace Info packet.
    just_synchronised: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    /// Packet boundaries are unknown.
    SeekingAsync,
    /// Boundaries are known, but not what the packets are relative to.
    SeekingTraceInfo,
    Decoding,
    ExceptionNeedsAddress {
        number: u16,
        after_branch: bool,
    },
    QNeedsAddress(Option<u32>),
}

#[derive(Clone, Copy, PartialEq)]
struct Hole {
    start: u64,
    reason: GapReason,
    detail: &'static str,
    /// It holds more than padding.
    has_trace: bool,
}

impl Hole {
    fn before_sync(start: u64) -> Self {
        let detail = "trace before a synchronisation point";
        Self {
            start,
            reason: GapReason::NoSync,
            detail,
            has_trace: false,
        }
    }
}

impl Protocol for Decoder {
    fn feed(&mut self, bytes: &[u8], at: u64, consumer: &mut impl Consumer) -> usize {
        let (mut used, mut lists) = (0, None);
        loop {
            if self.state == State::SeekingAsync {
                used += self.seek_async(&bytes[used..], at + used as u64, consumer);
                if self.state == State::SeekingAsync {
                    return used;
                }
            } else if let Some(set_0) = self.may_send_runs()
                && RunLists::can_start(&bytes[used..])
            {
                let lists = lists.get_or_insert_with(RunLists::new);
                let len = self.send_runs(lists, set_0, &bytes[used..], at + used as u64, consumer);
                used += len;
                if len > 0 {
                    continue;
                }
            }
            let here = at + used as u64;
            let (applied, len) = match self.parser.packet(&bytes[used..]) {
                Ok((packet, len)) => (self.apply(packet, here, consumer), len),
                Err(Fault::Bad(detail)) => (Err(detail), 1),
                Err(Fault::Incomplete) => return used,
            };
            if let Err(detail) = applied {
                self.speculation.discard(consumer);
                self.speculation.forget_context();
                // Zeros are padding, or the start of a long A-sync, if nothing else follows.
                let has_trace = bytes[used] != 0;
                self.hole = Some(Hole {
                    start: here,
                    reason: GapReason::BadPacket,
                    detail,
                    has_trace,
                });
                self.state = State::SeekingAsync;
            }
            used += len;
        }
    }

    fn finish(&mut self, unused: usize, at: u64, consumer: &mut impl Consumer) {
        let dropped = self.speculation.discard(consumer);
        let mid_packet = unused > 0 || !matches!(self.state, State::Decoding);
        if self.hole.is_some()
            || matches!(self.state, State::SeekingAsync | State::SeekingTraceInfo)
        {
            self.close_hole(at + unused as u64, consumer);
        } else if mid_packet || dropped {
            let detail = match mid_packet {
                true => "the fragment ends inside a packet",
                false => "the fragment ends with instructions uncommitted",
            };
            let loss = Loss {
                reason: GapReason::Truncated,
                bytes: Some(unused as u64),
                detail,
            };
            consumer.element(Element::Lost(loss), at);
        }
    }

    fn unreported_since(&self) -> Option<u64> {
        let hole = self.hole.map(|hole| hole.start);
        hole.or(self.speculation.held_since())
    }
}

impl Decoder {
    /// See `coresight::Decoder::describe`.
    pub fn describe(
        &mut self,
        bytes: &[u8],
        at: u64,
        words: fn(Packet, u8) -> String,
        line: &mut dyn FnMut(PacketLine),
    ) -> usize {
        let mut used = 0;
        loop {
            let rest = &bytes[used..];
            let (len, text) = if self.state == State::SeekingAsync {
                let (len, found) = find_async(rest);
                if found {
                    self.state = State::Decoding;
                } else if len == 0 {
                    return used;
                }
                (len, "(not synchronised)".to_owned())
            } else {
                match self.parser.packet(rest) {
                    Ok((packet, len)) => (len, words(packet, rest[0])),
                    Err(Fault::Incomplete) => return used,
                    Err(Fault::Bad(detail)) => {
                        self.state = State::SeekingAsync;
                        (1, format!("(bad: {detail})"))
                    }
                }
            };
            if len > 0 {
                line(PacketLine {
                    at: at + used as u64,
                    len,
                    text,
                });
            }
            used += len;
        }
    }

    pub fn new(registers: &Etm4Registers, ete: bool) -> Self {
        const TRCIDR0_TIMESTAMP_MARKERS: u32 = 23;
        const TRCIDR0_TRANSACTIONS_UNCOUNTED: u32 = 30;
        Self {
            parser: Parser::new(registers, ete),
            speculation: Speculation::new(registers.trcidr8),
            state: State::SeekingAsync,
            hole: None,
            ete,
            transactions_are_counted: !bit(registers.trcidr0, TRCIDR0_TRANSACTIONS_UNCOUNTED),
            awaits_timestamp_marker: ete && bit(registers.trcidr0, TRCIDR0_TIMESTAMP_MARKERS),
            just_synchronised: false,
        }
    }

    /// Instruction set 0, if the common packets mean just what they say.
    fn may_send_runs(&self) -> Option<Isa> {
        let is_plain = self.state == State::Decoding && !self.awaits_timestamp_marker;
        self.speculation.bypass().filter(|_| is_plain)
    }

    /// Says how many bytes they took.
    fn send_runs<C: Consumer>(
        &mut self,
        lists: &mut RunLists,
        set_0: Isa,
        bytes: &[u8],
        at: u64,
        consumer: &mut C,
    ) -> usize {
        let parser = &mut self.parser;
        let runs = vectorised(
            #[inline(always)]
            move || lists.parse::<C>(parser, set_0, bytes, at),
        );
        consumer.runs(&runs);
        let has_address = |run: &Run| run.kind == EndKind::Address;
        let mut latest_first = runs.runs.iter().rev();
        if let Some(last) = latest_first.find(|run| has_address(run) || run.atom_count() > 0) {
            self.just_synchronised = false;
            let newest = self.parser.memory.addresses.newest();
            self.speculation
                .bypassed(has_address(last).then_some(newest));
        }
        runs.bytes()
    }

    fn seek_async(&mut self, bytes: &[u8], at: u64, consumer: &mut impl Consumer) -> usize {
        let (skipped, found) = find_async(bytes);
        let hole = self.hole.get_or_insert(Hole::before_sync(at));
        let examined = if found { &bytes[..skipped] } else { bytes };
        hole.has_trace |= examined
            .iter()
            .any(|&byte| byte != 0 && byte != header::IGNORE);
        if found {
            self.close_hole(at + skipped as u64, consumer);
            self.state = State::SeekingTraceInfo;
        }
        skipped
    }

    fn close_hole(&mut self, end: u64, consumer: &mut impl Consumer) {
        if let Some(Hole {
            start,
            reason,
            detail,
            has_trace: true,
        }) = self.hole.take()
        {
            consumer.element(
                Element::Lost(Loss {
                    reason,
                    bytes: Some(end - start),
                    detail,
                }),
                start,
            );
        }
    }

    fn apply(
        &mut self,
        packet: Packet,
        at: u64,
        consumer: &mut impl Consumer,
    ) -> Result<(), &'static str> {
        if self.state == State::SeekingTraceInfo {
            match packet {
                Packet::TraceInfo { .. } | Packet::Async => self.close_hole(at, consumer),
                Packet::Event(_) | Packet::Overflow | Packet::Discard | Packet::Ignore => {}
                _ => {
                    self.hole.get_or_insert(Hole {
                        has_trace: true,
                        ..Hole::before_sync(at)
                    });
                    return Ok(());
                }
            }
        }
        self.just_synchronised &= !matches!(packet, Packet::Atoms(_) | Packet::Address(_));
        let event = |kind, value| Element::Event(kind, value);
        let item = match packet {
            Packet::Ignore
                if self.ete && matches!(self.state, State::ExceptionNeedsAddress { .. }) =>
            {
                self.parser.memory.addresses.push_unknown();
                self.take_address(None, at, consumer);
                return Ok(());
            }
            Packet::Async | Packet::Ignore | Packet::Context(None) => return Ok(()),
            Packet::Overflow | Packet::Discard => {
                self.abandon(packet == Packet::Overflow, at, consumer);
                return Ok(());
            }
            Packet::TraceInfo { uncommitted } => {
                self.just_synchronised = true;
                if self.state == State::SeekingTraceInfo {
                    self.state = State::Decoding;
                    self.speculation
                        .push(Item::Unseen(uncommitted), at, consumer);
                }
                Item::Certain(Element::Sync)
            }
            Packet::Address(address) => {
                self.take_address(Some(address), at, consumer);
                return Ok(());
            }
            Packet::AddressWithContext(address, context) => {
                if let State::QNeedsAddress(_) = self.state {
                    // The context is that of the instruction after the element.
                    self.take_address(Some(address), at, consumer);
                    Item::Context(context)
                } else {
                    self.speculation.push(Item::Context(context), at, consumer);
                    self.take_address(Some(address), at, consumer);
                    return Ok(());
                }
            }
            Packet::Context(Some(context)) => Item::Context(context),
            Packet::TimestampMarker => {
                self.awaits_timestamp_marker = false;
                return Ok(());
            }
            Packet::Timestamp { .. } if self.awaits_timestamp_marker => return Ok(()),
            // Its cycles lie within those of the next cycle count, so they are not added.
            Packet::Timestamp { ticks, .. } => Item::Certain(Element::Timestamp(ticks)),
            Packet::Event(bits) => Item::Certain(event(EventKind::Event, Some(bits.into()))),
            Packet::Instrumentation(value) => {
                Item::Certain(event(EventKind::Instrumentation, Some(value)))
            }
            Packet::Commit(count) => return self.speculation.commit(count, consumer),
            Packet::CycleCount { cycles, commit } => {
                self.speculation.commit(commit, consumer)?;
                cycles
                    .into_iter()
                    .for_each(|cycles| consumer.element(Element::Cycles(cycles), at));
                return Ok(());
            }
            _ if self.state != State::Decoding => {
                return Err("an exception or Q packet with no address");
            }
            Packet::Correction {
                atoms,
                cancel,
                mispredict,
            } => {
                if atoms.count > 0 {
                    self.speculation.push(Item::Atoms(atoms), at, consumer);
                }
                self.speculation.cancel(cancel)?;
                return if mispredict {
                    self.speculation.mispredict()
                } else {
                    Ok(())
                };
            }
            Packet::Exception {
                number,
                after_branch,
            } => {
                self.state = State::ExceptionNeedsAddress {
                    number,
                    after_branch,
                };
                return Ok(());
            }
            Packet::Q {
                instructions,
                next: None,
            } => {
                self.state = State::QNeedsAddress(instructions);
                return Ok(());
            }
            Packet::Q {
                instructions,
                next: Some(next),
            } => Item::Q(instructions, next),
            Packet::Atoms(atoms) => Item::Atoms(atoms),
            Packet::SourceAddress(address) => Item::SourceAddress(address),
            Packet::TraceOn => Item::Attached(Element::TraceOn),
            Packet::ExceptionReturn => Item::Attached(Element::ExceptionReturn),
            Packet::TransactionStart if self.transactions_are_counted => {
                Item::Counted(event(EventKind::TransactionStart, None))
            }
            Packet::TransactionStart => Item::Attached(event(EventKind::TransactionStart, None)),
            Packet::TransactionCommit => Item::Attached(event(EventKind::TransactionCommit, None)),
        };
        self.speculation.push(item, at, consumer);
        Ok(())
    }

    /// An address is the flow's own, unless a packet waits for one.
    fn take_address(&mut self, address: Option<Address>, at: u64, consumer: &mut impl Consumer) {
        let state = std::mem::replace(&mut self.state, State::Decoding);
        let mut push = |item| self.speculation.push(item, at, consumer);
        match (state, address) {
            (
                State::ExceptionNeedsAddress {
                    number: ETE_TRANSACTION_FAILURE,
                    ..
                },
                _,
            ) if self.ete => {
                push(Item::Attached(Element::Event(
                    EventKind::TransactionFail,
                    None,
                )));
                // The processor goes back to where the transaction began, by no branch.
                push(Item::Attached(Element::TraceOn));
            }
            (
                State::ExceptionNeedsAddress {
                    number,
                    after_branch,
                },
                _,
            ) => {
                if let Some(target) = address.filter(|_| after_branch) {
                    push(Item::Address(target));
                }
                let return_address = address.filter(|_| number != RESET).map(|a| a.value);
                push(Item::Counted(Element::Exception {
                    exception: exception(number),
                    return_address,
                }));
            }
            (State::QNeedsAddress(instructions), Some(next)) => push(Item::Q(instructions, next)),
            (_, Some(address)) => push(Item::Address(address)),
            (_, None) => {}
        }
    }

    /// The unit gave up on what it held, because its buffer overflowed or it was stopped.
    fn abandon(&mut self, overflow: bool, at: u64, consumer: &mut impl Consumer) {
        let dropped = self.speculation.discard(consumer);
        let lost = |reason, detail| {
            Element::Lost(Loss {
                reason,
                bytes: None,
                detail,
            })
        };
        let element = match (overflow, dropped) {
            (true, _) => lost(GapReason::Overflow, "the trace unit's buffer overflowed"),
            (false, true) => lost(
                GapReason::Truncated,
                "the trace unit discarded uncommitted instructions",
            ),
            (false, false) => Element::TraceOn,
        };
        consumer.element(element, at);
        if overflow && !self.just_synchronised {
            // Packets are missing, so those that follow are relative to something unknown.
            self.speculation.forget_context();
            self.state = State::SeekingTraceInfo;
        } else if self.state != State::SeekingTraceInfo {
            self.state = State::Decoding;
        }
    }
}

/// How many bytes surely come before the next A-sync, and whether it was found.
fn find_async(bytes: &[u8]) -> (usize, bool) {
    if bytes.starts_with(&A_SYNC) {
        return (0, true);
    }
    match memchr::memmem::find(bytes, &A_SYNC) {
        Some(start) => (start, true),
        None => (bytes.len().saturating_sub(A_SYNC.len() - 1), false),
    }
}

fn exception(number: u16) -> Exception {
    match number {
        RESET => Exception::Reset,
        1 => Exception::DebugHalt,
        2 => Exception::Call,
        3 => Exception::Trap,
        4 => Exception::SystemError,
        6 => Exception::InstructionDebug,
        7 => Exception::DataDebug,
        10 => Exception::Alignment,
        11 => Exception::InstructionFault,
        12 => Exception::DataFault,
        14 => Exception::Irq,
        15 => Exception::Fiq,
        _ => Exception::Other,
    }
}
