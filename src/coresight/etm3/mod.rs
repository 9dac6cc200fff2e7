//! ETMv3 instruction trace, as from Cortex-A5, A7 and A8: one atom for each instruction, which
//! says whether it passed its condition. See the ETMv3 signal protocol in the Embedded Trace
//! Macrocell Architecture Specification (Arm IHI 0014).

mod held;
mod parse;
#[cfg(test)]
mod tests;

use super::aarch32::{self, Dialect, Fault, Kind, Options, Packet, Reader, State, SyncReason};
use super::{Consumer, Element, Etm3Registers};
use held::Held;

pub type Decoder = aarch32::Decoder<Etm3>;

#[derive(Clone, Default, PartialEq)]
pub struct Etm3 {
    held: Held,
}

impl Dialect for Etm3 {
    fn options(registers: &Etm3Registers) -> Options {
        Options::etm3(registers)
    }

    fn parse(reader: &mut Reader<'_>, options: &Options) -> Result<Packet, Fault> {
        parse::packet(reader, options)
    }

    fn apply(
        &mut self,
        packet: Packet,
        state: &mut State,
        options: &Options,
        at: u64,
        consumer: &mut impl Consumer,
    ) {
        match packet.kind {
            Kind::Atoms { outcomes, count } if state.is_followed() => {
                return atoms(
                    outcomes,
                    count,
                    packet.cycles,
                    at,
                    &mut self.held.before(consumer),
                );
            }
            Kind::Branch(branch) if branch.exception.is_some_and(|info| info.cancels) => {
                self.held.cancel(consumer);
            }
            Kind::Branch(_) => self.held.release(consumer),
            Kind::ISync(sync) if sync.reason != SyncReason::Periodic => self.held.release(consumer),
            _ => {}
        }
        state.apply(packet, options, at, &mut self.held.before(consumer));
    }

    fn flush(&mut self, consumer: &mut impl Consumer) {
        self.held.release(consumer);
    }
}

fn atoms(outcomes: u32, count: u32, cycles: Option<u32>, at: u64, consumer: &mut impl Consumer) {
    // A header has either one cycle before each of its atoms, or all its cycles before them all.
    if cycles == Some(count) {
        for index in 0..count {
            consumer.element(Element::Cycles(1), at);
            consumer.atoms((outcomes >> index) & 1, 1, at);
        }
        return;
    }
    if let Some(cycles) = cycles {
        consumer.element(Element::Cycles(cycles), at);
    }
    consumer.atoms(outcomes, count, at);
}
