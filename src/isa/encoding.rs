//! Reads opcodes as the encoding diagrams of Arm's Architecture Reference Manual draw them.

pub(super) const SP: u32 = 13;
pub(super) const LR: u32 = 14;
pub(super) const PC: u32 = 15;

/// Bits `high` down to `low`, as Arm's encoding diagrams number them.
#[inline]
pub(super) fn bits(opcode: u32, high: u32, low: u32) -> u32 {
    (opcode >> low) & (u32::MAX >> (31 - high + low))
}

pub(super) fn sign_extend(value: u32, width: u32) -> i64 {
    i64::from(value) << (64 - width) >> (64 - width)
}

/// An encoding diagram: `0` and `1` are fixed bits, any letter is a free one, spaces are ignored.
pub(super) struct Encoding {
    mask: u32,
    value: u32,
}

impl Encoding {
    pub(super) const fn new(diagram: &str) -> Self {
        let (mut mask, mut value, mut width) = (0, 0, 0);
        let mut rest = diagram.as_bytes();
        while let [symbol, tail @ ..] = rest {
            if *symbol != b' ' {
                mask = (mask << 1) | symbol.is_ascii_digit() as u32;
                value = (value << 1) | (*symbol == b'1') as u32;
                width += 1;
            }
            rest = tail;
        }
        assert!(width == 16 || width == 32);
        // A 16-bit diagram must not match the second half of a 32-bit instruction.
        Self {
            mask: if width == 16 {
                mask | 0xffff_0000
            } else {
                mask
            },
            value,
        }
    }

    #[inline]
    pub(super) fn matches(&self, opcode: u32) -> bool {
        opcode & self.mask == self.value
    }
}

/// Whether an opcode fits one of the diagrams, which become masks at compile time.
macro_rules! fits {
    ($opcode:expr, $($diagram:literal),+) => {
        $(const { $crate::isa::encoding::Encoding::new($diagram) }.matches($opcode))||+
    };
}
pub(super) use fits;
