//! Instructions for hand-written programs. Branches name their target by its address.

pub mod a32;
pub mod a64;
pub mod t32;

#[derive(Clone, Copy, Debug)]
pub struct Instruction {
    /// A 32-bit T32 instruction has its first halfword on top.
    bits: u32,
    layout: Layout,
    branch: Option<Branch>,
}

#[derive(Clone, Copy, Debug)]
enum Layout {
    Word,
    Halfword,
    TwoHalfwords,
}

#[derive(Clone, Copy, Debug)]
struct Branch {
    target: u64,
    /// The offset's bits in their places, from the instruction's address and the target.
    field: fn(u64, u64) -> u32,
}

impl Instruction {
    /// An A64 or A32 instruction by its encoding.
    pub const fn word(bits: u32) -> Self {
        Self::new(bits, Layout::Word)
    }

    const fn new(bits: u32, layout: Layout) -> Self {
        Self {
            bits,
            layout,
            branch: None,
        }
    }

    fn to(self, target: u64, field: fn(u64, u64) -> u32) -> Self {
        Self {
            branch: Some(Branch { target, field }),
            ..self
        }
    }

    pub fn size(&self) -> u64 {
        match self.layout {
            Layout::Halfword => 2,
            Layout::Word | Layout::TwoHalfwords => 4,
        }
    }

    /// Its bytes, when it lies at `address`.
    pub fn encode(&self, address: u64) -> Vec<u8> {
        let offset = self
            .branch
            .map_or(0, |branch| (branch.field)(address, branch.target));
        let bits = self.bits | offset;
        match self.layout {
            Layout::Word => bits.to_le_bytes().to_vec(),
            Layout::Halfword => bits.to_le_bytes()[..2].to_vec(),
            Layout::TwoHalfwords => bits.rotate_left(16).to_le_bytes().to_vec(),
        }
    }
}

/// The distance from `from` to `to` in steps of `step` bytes, as a signed field of `width` bits.
fn offset(from: u64, to: u64, step: i64, width: u32) -> u32 {
    let steps = to.wrapping_sub(from) as i64 / step;
    let reach = 1 << (width - 1);
    assert!(
        (-reach..reach).contains(&steps),
        "{to:#x} is out of reach from {from:#x}"
    );
    steps as u32 & ((1 << width) - 1)
}
