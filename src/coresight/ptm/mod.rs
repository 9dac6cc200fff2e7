//! Program Flow Trace, the protocol of the PTM in Cortex-A9, A12, A15 and A17: one atom for each
//! waypoint. See the CoreSight Program Flow Trace Architecture Specification (Arm IHI 0035).

mod parse;
#[cfg(test)]
mod tests;

use super::aarch32::{self, Dialect, Fault, Kind, Options, Packet, Reader, State};
use super::{Consumer, Element, Etm3Registers};

pub type Decoder = aarch32::Decoder<Ptm>;

#[derive(Clone, Default, PartialEq)]
pub struct Ptm;

impl Dialect for Ptm {
    fn options(registers: &Etm3Registers) -> Options {
        Options::ptm(registers)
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
        let (outcomes, count) = match packet.kind {
            Kind::Atoms { outcomes, count } => (outcomes, count),
            // The address of a branch stands for its atom too.
            Kind::Branch(branch) if branch.exception.is_none() => (1, 1),
            _ => return state.apply(packet, options, at, consumer),
        };
        if let Some(cycles) = packet.cycles {
            consumer.element(Element::Cycles(cycles), at);
        }
        if state.is_followed() {
            consumer.atoms(outcomes, count, at);
        }
        state.apply(packet.kind.into(), options, at, consumer);
    }
}
