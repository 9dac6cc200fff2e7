//! ETMv3 and PTM packets. ETMv3 has an atom for every instruction, PTM for every waypoint.

use super::{Atoms, Context, put_timestamp};
use crate::bytes::Put;
use crate::unit::{Protocol, ThreadId, Unit};

/// Exception numbers.
pub mod exception {
    pub const DEBUG_HALT: u8 = 1;
    pub const SMC: u8 = 2;
    pub const HYP: u8 = 3;
    pub const ASYNCHRONOUS_ABORT: u8 = 4;
    pub const RESET: u8 = 8;
    pub const UNDEFINED: u8 = 9;
    pub const SVC: u8 = 10;
    pub const PREFETCH_ABORT: u8 = 11;
    pub const DATA_ABORT: u8 = 12;
    pub const IRQ: u8 = 14;
    pub const FIQ: u8 = 15;
}

/// Why an I-sync packet was sent.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Reason {
    Periodic = 0,
    TraceOn = 1,
    Overflow = 2,
}

pub struct Etm3 {
    unit: Unit,
    pub(super) bytes: Vec<u8>,
    atoms: Atoms,
    address: u32,
    ticks: Option<u64>,
    /// Cycles for the next PTM packet that has a count.
    cycles: u32,
    synchronised: bool,
}

impl Etm3 {
    pub fn new(unit: Unit) -> Self {
        let (bytes, atoms) = Default::default();
        Self {
            unit,
            bytes,
            atoms,
            address: 0,
            ticks: None,
            cycles: 0,
            synchronised: false,
        }
    }

    pub fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.out().bytes(bytes);
        self
    }

    pub fn sync(&mut self, address: u64, context: Context) -> &mut Self {
        self.alignment_sync()
            .instruction_sync(Reason::Periodic, address, context)
    }

    pub fn trace_on(&mut self, address: u64, context: Context) -> &mut Self {
        if !self.synchronised {
            self.alignment_sync();
        }
        self.instruction_sync(Reason::TraceOn, address, context)
    }

    pub fn restart_after_overflow(&mut self, address: u64, context: Context) -> &mut Self {
        self.instruction_sync(Reason::Overflow, address, context)
    }

    pub fn atom(&mut self, executed: bool) -> &mut Self {
        if self.is_ptm() && self.unit.cycle_counts {
            return self.cycle_field(0x80 | u8::from(!executed) << 1);
        }
        self.atoms.push(executed);
        if self.atoms.is_full() {
            self.atom_packet();
        }
        self
    }

    /// A taken branch with its target. PTM's packet stands for the atom as well.
    pub fn branch_to(&mut self, target: u64) -> &mut Self {
        if !self.is_ptm() {
            self.atom(true);
        }
        self.branch_address(target, None).optional_cycles()
    }

    pub fn exception(&mut self, number: u8, handler: u64) -> &mut Self {
        self.branch_address(handler, Some(number << 1))
            .optional_cycles()
    }

    /// The instruction of the latest ETMv3 atom did not complete.
    pub fn cancelling_exception(&mut self, number: u8, handler: u64) -> &mut Self {
        self.branch_address(handler, Some(number << 1 | 0x20))
    }

    /// ETMv3's oldest form, with the exception's own 3-bit code in the address's last byte.
    pub fn deprecated_exception(&mut self, code: u8, cancels: bool, handler: u64) -> &mut Self {
        self.address_bytes(handler as u32, 5, false);
        let last = self.bytes.last_mut().expect("an address");
        *last = 0x80 | u8::from(cancels) << 6 | code << 3 | *last & 0b111;
        self
    }

    pub fn exception_return(&mut self) -> &mut Self {
        self.raw(&[0x76])
    }

    /// PTM: instructions ran up to `address`, inclusive.
    pub fn waypoint_update(&mut self, address: u64) -> &mut Self {
        self.raw(&[0x72]).branch_address(address, None)
    }

    pub fn context(&mut self, context: Context) -> &mut Self {
        self.raw(&[0x6e]).context_id(context)
    }

    pub fn timestamp(&mut self, ticks: u64) -> &mut Self {
        let previous = self.ticks.replace(ticks);
        put_timestamp(self.out().u8(0x42), ticks, previous);
        self.optional_cycles()
    }

    /// ETMv3 sends a packet; PTM adds the count to its next.
    pub fn cycles(&mut self, count: u32) -> &mut Self {
        if self.is_ptm() {
            self.cycles += count;
        } else {
            self.out().u8(0x04).varint(count);
        }
        self
    }

    pub fn trigger(&mut self) -> &mut Self {
        self.raw(&[0x0c])
    }

    pub fn ignore(&mut self) -> &mut Self {
        self.raw(&[0x66])
    }

    /// The bytes, with every atom so far among them.
    pub(super) fn out(&mut self) -> &mut Vec<u8> {
        while self.atoms.count > 0 {
            self.atom_packet();
        }
        &mut self.bytes
    }

    fn is_ptm(&self) -> bool {
        self.unit.protocol == Protocol::Ptm
    }

    fn atom_packet(&mut self) {
        let Atoms { bits, count } = self.atoms;
        // Both protocols list outcomes oldest on top, with 1 for "not executed".
        let listed = |count: u32| (!bits as u8).reverse_bits() >> (8 - count);
        let (header, used) = if self.is_ptm() {
            let used = count.min(5);
            let marker = if used == 1 { 0 } else { 2 << used };
            (0x80 | marker | listed(used) << 1, used)
        } else if count >= 2 && bits & 1 == 0 {
            (0x82 | listed(2) << 2, 2)
        } else {
            let run = bits
                .trailing_ones()
                .min(if self.unit.cycle_counts { 7 } else { 15 });
            let then_not = run < count && bits >> run & 1 == 0;
            (
                0x80 | u8::from(then_not) << 6 | (run as u8) << 2,
                run + u32::from(then_not),
            )
        };
        self.bytes.push(header);
        self.atoms.remove(used);
    }

    fn alignment_sync(&mut self) -> &mut Self {
        (self.ticks, self.synchronised) = (None, true);
        self.raw(&[0, 0, 0, 0, 0, 0x80])
    }

    fn instruction_sync(&mut self, reason: Reason, address: u64, context: Context) -> &mut Self {
        const NON_SECURE: u8 = 0x08;
        let information = (reason as u8) << 5 | NON_SECURE | u8::from(context.el == 2) << 1 | 1;
        self.address = address as u32;
        let address = self.address.to_le_bytes();
        self.raw(&[0x08]);
        if !self.is_ptm() {
            return self.context_id(context).raw(&[information]).raw(&address);
        }
        self.raw(&address).raw(&[information]);
        if reason != Reason::Periodic {
            self.optional_cycles();
        }
        self.context_id(context)
    }

    fn context_id(&mut self, context: Context) -> &mut Self {
        if self.unit.thread_id == ThreadId::ContextId {
            self.bytes.u32(context.tid);
        }
        self
    }

    fn branch_address(&mut self, target: u64, exception: Option<u8>) -> &mut Self {
        const NON_SECURE: u8 = 1;
        let target = target as u32;
        let changed = (target ^ self.address) >> (2 - (target & 1));
        let widths = if self.unit.short_exceptions {
            [6, 12, 19, 26]
        } else {
            [6, 13, 20, 27]
        };
        let shortest = match exception {
            _ if (target ^ self.address) & 1 == 1 => 5,
            Some(_) if self.unit.short_exceptions => 2,
            Some(_) => 5,
            None => 1,
        };
        let size = (shortest..5)
            .find(|size| changed >> widths[size - 1] == 0)
            .unwrap_or(5);
        self.address_bytes(target, size, exception.is_some());
        self.bytes
            .extend(exception.map(|information| information | NON_SECURE));
        self
    }

    fn address_bytes(&mut self, address: u32, size: usize, exception_follows: bool) {
        let thumb = address & 1;
        let steps = address >> (2 - thumb);
        let mut bytes = [steps << 1 | 1, steps >> 6, steps >> 13, steps >> 20, 0].map(|b| b | 0x80);
        bytes[4] = steps >> 27 | 0x08 << thumb;
        let has_exception_bit = size == 5 || (size > 1 && self.unit.short_exceptions);
        bytes[size - 1] &= if has_exception_bit { 0x3f } else { 0x7f };
        bytes[size - 1] |= u32::from(exception_follows) << 6;
        self.address = address;
        self.raw(&bytes.map(|byte| byte as u8)[..size]);
    }

    fn optional_cycles(&mut self) -> &mut Self {
        if self.is_ptm() && self.unit.cycle_counts {
            self.cycle_field(0)
        } else {
            self
        }
    }

    /// PTM's count, whose first four bits share a byte with `header`.
    fn cycle_field(&mut self, header: u8) -> &mut Self {
        let count = std::mem::take(&mut self.cycles);
        let more = count >> 4 != 0;
        self.bytes
            .u8(header | u8::from(more) << 6 | (count as u8 & 0xf) << 2);
        if more {
            self.bytes.varint(count >> 4);
        }
        self
    }
}
