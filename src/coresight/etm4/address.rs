//! Addresses, which are sent as changes to the last three.

use super::packet::Address;

/// How an address is sent: the low half of an address or Q header. 0 to 2 repeat an earlier one.
pub mod form {
    pub const SHORT: u8 = 0x5;
    pub const SHORT_T32: u8 = 0x6;
    pub const LONG_32: u8 = 0xa;
    pub const LONG_32_T32: u8 = 0xb;
    pub const LONG_64: u8 = 0xd;
    pub const LONG_64_T32: u8 = 0xe;
}

/// No instruction lies at an odd address, so bit 0 is free to mark instruction set 1.
const T32: u64 = 1;

/// Newest first.
#[derive(Clone, Copy, Default, PartialEq)]
pub struct History([u64; 3]);

/// Where each bit of an address comes from.
#[derive(Clone, Copy)]
pub struct Layout {
    form: u8,
    /// Bits of an earlier address.
    kept: u64,
    /// Bits of the payload that stay in place, move up by one, and move up by two.
    unmoved: u64,
    moved_once: u16,
    moved_twice: u8,
    t32: bool,
    /// Of the payload.
    pub bytes: u8,
}

/// By execution state, form, and bit 7 of the first byte, which lengthens a short address.
static LAYOUTS: [[[Option<Layout>; 2]; 16]; 2] = {
    let mut table = [[[None; 2]; 16]; 2];
    let mut index = 0;
    while index < 64 {
        let (aarch32, form, continued) = (index / 32, index / 2 % 16, index % 2);
        table[aarch32][form][continued] = Layout::new(aarch32 == 1, form as u8, continued == 1);
        index += 1;
    }
    table
};

impl Layout {
    pub const fn new(aarch32: bool, form: u8, continued: bool) -> Option<Self> {
        const LOW_HALF: u64 = u32::MAX as u64;
        let top = if aarch32 { 0 } else { !LOW_HALF };
        // The bits that alignment makes zero are never sent.
        let (bytes, kept, unmoved, moved_once, moved_twice) = match (form, continued) {
            (0..=2, _) => (0, u64::MAX, 0, 0, 0),
            (form::SHORT, false) => (1, !0x1ff, 0, 0, 0x7f),
            (form::SHORT, true) => (2, !0x1_ffff, 0, 0xff00, 0x7f),
            (form::SHORT_T32, false) => (1, !0xff, 0, 0x7f, 0),
            (form::SHORT_T32, true) => (2, !0xffff, 0xff00, 0x7f, 0),
            (form::LONG_32, _) => (4, top, LOW_HALF & !0xffff, 0x7f00, 0x7f),
            (form::LONG_32_T32, _) => (4, top, LOW_HALF & !0xff, 0x7f, 0),
            (form::LONG_64, _) => (8, 0, !0xffff, 0x7f00, 0x7f),
            (form::LONG_64_T32, _) => (8, 0, !0xff, 0x7f, 0),
            _ => return None,
        };
        Some(Self {
            kept,
            form,
            unmoved,
            moved_once,
            moved_twice,
            t32: matches!(
                form,
                form::SHORT_T32 | form::LONG_32_T32 | form::LONG_64_T32
            ),
            bytes,
        })
    }

    /// By form, and bit 7 of the first byte.
    #[inline(always)]
    pub fn all(aarch32: bool) -> &'static [[Option<Self>; 2]; 16] {
        &LAYOUTS[usize::from(aarch32)]
    }

    /// `None` for a form that is reserved or above 15.
    #[inline(always)]
    pub fn of(aarch32: bool, form: u8, first_byte: u8) -> Option<&'static Self> {
        LAYOUTS[usize::from(aarch32)].get(usize::from(form))?[usize::from(first_byte >> 7)].as_ref()
    }
}

impl History {
    #[inline(always)]
    pub fn newest(&self) -> Address {
        Address {
            value: self.0[0] & !T32,
            t32: self.0[0] & T32 != 0,
        }
    }

    /// The same as one number, with bit 0 set for T32.
    #[inline(always)]
    pub fn newest_packed(&self) -> u64 {
        self.0[0]
    }

    #[inline(always)]
    fn push(&mut self, address: u64) {
        self.0 = [address, self.0[0], self.0[1]];
    }

    /// The earlier address that one of this form is a change to.
    #[inline(always)]
    fn base(&self, form: u8) -> u64 {
        use std::hint::select_unpredictable as select;
        select(
            form == 1,
            self.0[1],
            select(form == 2, self.0[2], self.0[0]),
        )
    }

    /// Takes an address. `payload` may go on with the bytes that follow the packet.
    #[inline(always)]
    pub fn read(&mut self, layout: &Layout, payload: u64) -> Address {
        let address = self.base(layout.form) & layout.kept
            | payload & layout.unmoved
            | (payload & u64::from(layout.moved_once)) << 1
            | (payload & u64::from(layout.moved_twice)) << 2
            | u64::from(layout.t32);
        self.push(address);
        self.newest()
    }

    /// ETE remembers the address of an exception that has none as zero.
    pub fn push_unknown(&mut self) {
        self.push(0);
    }

    pub fn narrow_newest_to_32_bits(&mut self) {
        self.0[0] &= u64::from(u32::MAX);
    }
}
