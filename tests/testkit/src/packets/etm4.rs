//! ETMv4 and ETE packets.

use super::{Atoms, Context, put_timestamp};
use crate::bytes::Put;
use crate::unit::{Protocol, ThreadId, Unit};

/// Exception numbers.
pub mod exception {
    pub const DEBUG_HALT: u8 = 1;
    pub const CALL: u8 = 2;
    pub const TRAP: u8 = 3;
    pub const SYSTEM_ERROR: u8 = 4;
    pub const INSTRUCTION_DEBUG: u8 = 6;
    pub const DATA_DEBUG: u8 = 7;
    pub const ALIGNMENT: u8 = 10;
    pub const INSTRUCTION_FAULT: u8 = 11;
    pub const DATA_FAULT: u8 = 12;
    pub const IRQ: u8 = 14;
    pub const FIQ: u8 = 15;
}

/// The least count that a cycle count packet holds; packets give the excess.
pub const CYCLE_THRESHOLD: u32 = 4;

/// The first header of each form of a packet that holds an address. T32's is the next.
struct AddressHeaders {
    exact: u8,
    short: u8,
    long_32: u8,
    long_64: u8,
}

const TARGET: AddressHeaders = AddressHeaders {
    exact: 0x90,
    short: 0x95,
    long_32: 0x9a,
    long_64: 0x9d,
};
const SOURCE: AddressHeaders = AddressHeaders {
    exact: 0xb0,
    short: 0xb4,
    long_32: 0xb6,
    long_64: 0xb8,
};
const Q: AddressHeaders = AddressHeaders {
    exact: 0xa0,
    short: 0xa5,
    long_32: 0xaa,
    long_64: 0,
};

pub struct Etm4 {
    unit: Unit,
    pub(super) bytes: Vec<u8>,
    atoms: Atoms,
    /// The latest addresses, newest first.
    history: [u64; 3],
    ticks: Option<u64>,
    synchronised: bool,
}

impl Etm4 {
    pub fn new(unit: Unit) -> Self {
        let (bytes, atoms) = Default::default();
        Self {
            unit,
            bytes,
            atoms,
            history: [0; 3],
            ticks: None,
            synchronised: false,
        }
    }

    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.out().bytes(bytes);
        self
    }

    /// Alignment synchronisation and Trace Info.
    pub fn trace_info(&mut self) -> &mut Self {
        self.raw(&[0; 11]).raw(&[0x80, 0x01]);
        (self.history, self.ticks, self.synchronised) = ([0; 3], None, true);
        if self.unit.cycle_counts {
            self.raw(&[0b1001, 1, CYCLE_THRESHOLD as u8])
        } else {
            self.raw(&[0b0001, 0])
        }
    }

    pub fn sync(&mut self, address: u64, context: Context) -> &mut Self {
        self.trace_info().address_with_context(address, context)
    }

    pub fn trace_on(&mut self, address: u64, context: Context) -> &mut Self {
        if !self.synchronised {
            self.trace_info();
        }
        self.raw(&[0x04]).address_with_context(address, context)
    }

    pub fn atom(&mut self, taken: bool) -> &mut Self {
        self.atoms.push(taken);
        if self.atoms.is_full() {
            self.atom_packet();
        }
        self
    }

    pub fn address(&mut self, address: u64) -> &mut Self {
        self.compressed(&TARGET, address)
    }

    pub fn address_with_context(&mut self, address: u64, context: Context) -> &mut Self {
        let thumb = address as u8 & 1;
        if context.aarch64 {
            self.raw(&[0x85 + thumb]).long_address(address, 8);
        } else {
            self.raw(&[0x82 + thumb]).long_address(address, 4);
        }
        self.remember(address).context_fields(context)
    }

    pub fn context(&mut self, context: Context) -> &mut Self {
        self.raw(&[0x81]).context_fields(context)
    }

    /// Instructions ran up to `return_address`, exclusive, and then the exception was taken.
    pub fn exception(&mut self, number: u8, return_address: u64) -> &mut Self {
        self.raw(&[0x06, number << 1 | 0x01])
            .address(return_address)
    }

    /// The exception came before the first instruction at a branch's `target`, which has no
    /// address packet of its own.
    pub fn exception_at_target(&mut self, number: u8, target: u64) -> &mut Self {
        self.raw(&[0x06, number << 1 | 0x40]).address(target)
    }

    /// Follows the atom of an `ERET`. ETE has no such packet.
    pub fn exception_return(&mut self) -> &mut Self {
        if self.unit.protocol == Protocol::Ete {
            self
        } else {
            self.raw(&[0x07])
        }
    }

    pub fn timestamp(&mut self, ticks: u64) -> &mut Self {
        let previous = self.ticks.replace(ticks);
        put_timestamp(self.out().u8(0x02), ticks, previous);
        self
    }

    pub fn timestamp_marker(&mut self) -> &mut Self {
        self.raw(&[0x88])
    }

    pub fn cycles(&mut self, count: u32) -> &mut Self {
        match count - CYCLE_THRESHOLD {
            excess @ 0..4 => self.out().u8(0x10 | excess as u8),
            excess @ 4..16 => self.out().u8(0x0c).u8(excess as u8),
            excess => self.out().u8(0x0e).varint(excess),
        };
        self
    }

    /// The unit's own buffer ran over. It synchronises again before it resumes.
    pub fn overflow(&mut self) -> &mut Self {
        self.synchronised = false;
        self.raw(&[0x00, 0x05])
    }

    pub fn discard(&mut self) -> &mut Self {
        self.raw(&[0x00, 0x03])
    }

    pub fn commit(&mut self, elements: u32) -> &mut Self {
        self.out().u8(0x2d).varint(elements);
        self
    }

    pub fn cancel(&mut self, elements: u32) -> &mut Self {
        self.out().u8(0x2e).varint(elements);
        self
    }

    /// Inverts the latest atom.
    pub fn mispredict(&mut self) -> &mut Self {
        self.raw(&[0x30])
    }

    pub fn cancel_and_mispredict(&mut self, elements: u32) -> &mut Self {
        match elements {
            1 => self.out().u8(0x34),
            2..=5 => self.out().u8(0x38 | (elements as u8 - 2) << 1),
            _ => self.out().u8(0x2f).varint(elements),
        };
        self
    }

    /// `instructions` ran by a path that is not traced, and the next is at `next`.
    pub fn q(&mut self, instructions: u32, next: u64) -> &mut Self {
        if (next ^ self.history[0]) >> 32 != 0 {
            self.out().u8(0xac).varint(instructions);
            return self.address(next);
        }
        self.compressed(&Q, next).out().varint(instructions);
        self
    }

    /// The waypoint at `address` was taken, and none before it.
    pub fn source_address(&mut self, address: u64) -> &mut Self {
        self.compressed(&SOURCE, address)
    }

    pub fn transaction_start(&mut self) -> &mut Self {
        self.raw(&[0x0a])
    }

    pub fn transaction_commit(&mut self) -> &mut Self {
        self.raw(&[0x0b])
    }

    /// An exception packet whose address is the one-byte "unknown".
    pub fn transaction_fail(&mut self) -> &mut Self {
        self.raw(&[0x06, 0x18 << 1 | 0x01, 0x70]).remember(0)
    }

    pub fn instrumentation(&mut self, el: u8, value: u64) -> &mut Self {
        self.raw(&[0x09, el]).raw(&value.to_le_bytes())
    }

    pub fn event(&mut self, bits: u8) -> &mut Self {
        self.raw(&[0x70 | bits])
    }

    pub fn ignore(&mut self) -> &mut Self {
        self.raw(&[0x70])
    }

    /// The bytes, with every atom so far among them.
    pub(super) fn out(&mut self) -> &mut Vec<u8> {
        while self.atoms.count > 0 {
            self.atom_packet();
        }
        &mut self.bytes
    }

    fn atom_packet(&mut self) {
        let Atoms { bits, count } = self.atoms;
        let run = bits.trailing_ones().min(count - 1).min(23);
        let (header, used) = match (self.atoms.first(5), self.atoms.first(4)) {
            _ if run >= 3 => (
                0xc0 | (!(bits >> run) as u8 & 1) << 5 | (run as u8 - 3),
                run + 1,
            ),
            (Some(0b11110), _) => (0xf5, 5),
            (Some(0b00000), _) => (0xd5, 5),
            (Some(0b01010), _) => (0xd6, 5),
            (Some(0b10101), _) => (0xd7, 5),
            (_, Some(0b1110)) => (0xdc, 4),
            (_, Some(0b0000)) => (0xdd, 4),
            (_, Some(0b1010)) => (0xde, 4),
            (_, Some(0b0101)) => (0xdf, 4),
            _ if count >= 3 => (0xf8 | bits as u8 & 0b111, 3),
            _ if count == 2 => (0xd8 | bits as u8, 2),
            _ => (0xf6 | bits as u8, 1),
        };
        self.bytes.push(header);
        self.atoms.remove(used);
    }

    fn compressed(&mut self, headers: &AddressHeaders, address: u64) -> &mut Self {
        let thumb = address as u8 & 1;
        let alignment = 2 - thumb;
        let changed = address ^ self.history[0];
        let steps = address >> alignment;
        if let Some(index) = self.history.iter().position(|earlier| *earlier == address) {
            self.raw(&[headers.exact + index as u8]);
        } else if changed >> alignment >> 7 == 0 {
            self.raw(&[headers.short + thumb, steps as u8 & 0x7f]);
        } else if changed >> alignment >> 15 == 0 {
            self.raw(&[
                headers.short + thumb,
                steps as u8 | 0x80,
                (steps >> 7) as u8,
            ]);
        } else if changed >> 32 == 0 {
            self.raw(&[headers.long_32 + thumb])
                .long_address(address, 4);
        } else {
            self.raw(&[headers.long_64 + thumb])
                .long_address(address, 8);
        }
        self.remember(address)
    }

    fn long_address(&mut self, address: u64, size: usize) {
        let mut bytes = address.to_le_bytes();
        if address & 1 == 1 {
            bytes[0] >>= 1;
        } else {
            (bytes[0], bytes[1]) = ((address >> 2) as u8 & 0x7f, (address >> 9) as u8 & 0x7f);
        }
        self.raw(&bytes[..size]);
    }

    fn remember(&mut self, address: u64) -> &mut Self {
        self.history = [address, self.history[0], self.history[1]];
        self
    }

    fn context_fields(&mut self, context: Context) -> &mut Self {
        const NON_SECURE: u8 = 0x20;
        let state = context.el | u8::from(context.aarch64) << 4 | NON_SECURE;
        match self.unit.thread_id {
            ThreadId::Untraced => self.bytes.u8(state),
            ThreadId::Vmid => self.bytes.u8(state | 0x40).u32(context.tid),
            ThreadId::ContextId => self.bytes.u8(state | 0x80).u32(context.tid),
        };
        self
    }
}
