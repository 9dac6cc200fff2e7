//! What the trace unit last sent, which later packets only amend.

use super::packet::LowBits;
use super::{Branch, ISync, InstructionSet, Kind, Options, Packet, SyncReason};
use crate::coresight::{Consumer, Context, Element, EventKind, Exception};
use crate::gap::{GapReason, Loss};
use crate::isa::Isa;

#[derive(Clone, Default, PartialEq)]
pub struct State {
    /// The last address in a packet: direct branches do not change it.
    address: u32,
    set: InstructionSet,
    alt_isa: bool,
    hyp: bool,
    /// As sent, so perhaps in Gray code. `None` until one has come with all its bits.
    timestamp: Option<u64>,
    /// A stay in Jazelle or ThumbEE state has its gap already.
    in_unsupported_state: bool,
}

impl State {
    /// Whether atoms stand for instructions that can be followed.
    pub fn is_followed(&self) -> bool {
        !self.in_unsupported_state
    }

    /// Passes on all that a packet says, except for atoms, stated or implied.
    pub fn apply(
        &mut self,
        packet: Packet,
        options: &Options,
        at: u64,
        consumer: &mut impl Consumer,
    ) {
        if let Kind::ISync(sync) = packet.kind {
            self.interrupt_flow(sync.reason, at, consumer);
        }
        if let Some(cycles) = packet.cycles {
            consumer.element(Element::Cycles(cycles), at);
        }
        let context = |context_id, vmid| {
            Element::Context(Context {
                el: None,
                context_id,
                vmid,
                is_secure: false,
            })
        };
        match packet.kind {
            Kind::ISync(sync) => self.synchronise(sync, at, consumer),
            Kind::Branch(branch) => self.branch(branch, at, consumer),
            Kind::WaypointUpdate(update) => {
                self.move_to(update);
                if self.is_followed() {
                    consumer.element(Element::RanThrough(self.address.into()), at);
                }
            }
            Kind::Timestamp(bits) => {
                if let Some(time) = self.advance_time(bits, options) {
                    consumer.element(Element::Timestamp(time), at);
                }
            }
            Kind::ContextId(id) => consumer.element(context(Some(id), None), at),
            Kind::Vmid(id) => consumer.element(context(None, Some(id.into())), at),
            Kind::Trigger => consumer.element(Element::Event(EventKind::Event, None), at),
            Kind::ExceptionReturn if self.is_followed() => {
                consumer.element(Element::ExceptionReturn, at)
            }
            _ => {}
        }
    }

    /// The new time, if all its bits are known.
    pub fn advance_time(&mut self, bits: LowBits, options: &Options) -> Option<u64> {
        let whole = (bits.width == options.timestamp_bits).then_some(0);
        self.timestamp = self.timestamp.or(whole).map(|previous| bits.over(previous));
        self.time(options)
    }

    pub fn time(&self, options: &Options) -> Option<u64> {
        self.timestamp.map(|sent| {
            if options.gray_timestamps {
                from_gray_code(sent)
            } else {
                sent
            }
        })
    }

    /// Bytes were skipped, and a timestamp may have been among them.
    pub fn forget_time(&mut self) {
        self.timestamp = None;
    }

    /// The last address and its instruction set, in words.
    pub fn place(&self) -> String {
        let set = self.isa().map_or_else(|unsupported| unsupported, Isa::name);
        format!(
            "{:#x} {set}{}",
            self.address,
            if self.hyp { " hyp" } else { "" }
        )
    }

    fn interrupt_flow(&mut self, reason: SyncReason, at: u64, consumer: &mut impl Consumer) {
        let element = match reason {
            SyncReason::Periodic => Element::Sync,
            SyncReason::TraceOn | SyncReason::DebugExit => Element::TraceOn,
            SyncReason::Overflow => Element::Lost(Loss {
                reason: GapReason::Overflow,
                bytes: None,
                detail: "the trace unit's FIFO overflowed",
            }),
        };
        self.in_unsupported_state &= reason == SyncReason::Periodic;
        consumer.element(element, at);
    }

    fn synchronise(&mut self, sync: ISync, at: u64, consumer: &mut impl Consumer) {
        (self.address, self.set, self.alt_isa) = (sync.address, sync.set, sync.alt_isa);
        if let Some(current) = sync.current {
            self.move_to(current);
        }
        self.change_context(Some(sync.hyp), sync.context_id, at, consumer);
        self.resume(at, consumer);
    }

    fn branch(&mut self, branch: Branch, at: u64, consumer: &mut impl Consumer) {
        self.move_to(branch);
        let exception = branch.exception.map(|info| info.exception);
        if let Some(exception) = exception {
            consumer.element(
                Element::Exception {
                    exception,
                    return_address: None,
                },
                at,
            );
        }
        self.change_context(branch.hyp, None, at, consumer);
        // A halted core runs no handler, so the address means nothing.
        if exception != Some(Exception::DebugHalt) {
            self.resume(at, consumer);
        }
    }

    fn move_to(&mut self, branch: Branch) {
        self.set = branch.set.unwrap_or(self.set);
        self.alt_isa = branch.alt_isa.unwrap_or(self.alt_isa);
        let shift = self.set.alignment_bits();
        self.address = (branch.address.over(u64::from(self.address >> shift)) << shift) as u32;
    }

    fn change_context(
        &mut self,
        hyp: Option<bool>,
        context_id: Option<u32>,
        at: u64,
        consumer: &mut impl Consumer,
    ) {
        let change = hyp.filter(|&hyp| hyp != self.hyp);
        self.hyp = change.unwrap_or(self.hyp);
        // Neither protocol tells EL0 from EL1, so 1 stands for any mode but Hyp.
        let el = change.map(|hyp| if hyp { 2 } else { 1 });
        if el.is_some() || context_id.is_some() {
            consumer.element(
                Element::Context(Context {
                    el,
                    context_id,
                    vmid: None,
                    is_secure: false,
                }),
                at,
            );
        }
    }

    fn resume(&mut self, at: u64, consumer: &mut impl Consumer) {
        let isa = self.isa();
        match isa {
            Ok(isa) => consumer.address(self.address.into(), isa, at),
            Err(_) if self.in_unsupported_state => {}
            Err(detail) => {
                let loss = Loss {
                    reason: GapReason::Unsupported,
                    bytes: None,
                    detail,
                };
                consumer.element(Element::Lost(loss), at);
            }
        }
        self.in_unsupported_state = isa.is_err();
    }

    fn isa(&self) -> Result<Isa, &'static str> {
        match self.set {
            InstructionSet::Arm => Ok(Isa::A32),
            InstructionSet::Thumb if self.alt_isa => Err("ThumbEE state"),
            InstructionSet::Thumb => Ok(Isa::T32),
            InstructionSet::Jazelle => Err("Jazelle state"),
        }
    }
}

/// Each binary digit is the parity of the Gray digits from it upwards.
fn from_gray_code(gray: u64) -> u64 {
    [1, 2, 4, 8, 16, 32]
        .iter()
        .fold(gray, |value, shift| value ^ (value >> shift))
}
