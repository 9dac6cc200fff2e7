//! Reads the two tables in which an arm64 kernel lists the instructions that it may rewrite.
//!
//! `.altinstructions` lists *alternatives*, which are applied at boot if the CPUs have some
//! capability. The jump table lists the sites of *static keys*, each a `NOP` or a `B`, which may
//! change at any time. All fields that point somewhere count from their own address.

use super::file;
use crate::isa::{self, Class, Isa};
use crate::sorted::{Addressed, Sorted};

pub const ALTERNATIVE_BYTES: usize = 12;
pub const JUMP_ENTRY_BYTES: usize = 16;
/// The bits of a pointer to a key that are flags.
pub const KEY_FLAGS: u64 = 3;
pub const NOP: u32 = 0xd503_201f;
/// The callback that turns its whole site into `NOP`s whenever the capability is there.
pub const PATCH_NOPS: &str = "alt_cb_patch_nops";

/// One instruction that has either of two forms.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PatchSite {
    /// As `Binary::code` takes it.
    pub offset: u64,
    pub switch: Switch,
    /// The opcode while the switch is off, and while it is on.
    pub forms: [u32; 2],
}

/// What decides the form of a site. All sites of one switch agree, in the kernel and its modules.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Switch {
    Capability(u16),
    /// Whether the function at this address takes out the branches of its sites.
    Callback {
        function: u64,
        capability: u16,
    },
    /// The callback of the Spectre-v4 workaround, with the number of the capability SSBS.
    SpectreV4 {
        ssbs: u16,
    },
    /// Whether the kernel's command line leaves that workaround to each task.
    SpectreV4PerTask,
    /// A static key, by its run-time address.
    Key(u64),
    /// The static key that calls one slot of a security hook, by that of the hook's first slot.
    HookSlot {
        first: u64,
        slot: u8,
    },
    /// A static key whose address is unknown, by the module's address and its relocation.
    KeyOfModule {
        module: u64,
        symbol: u32,
        addend: u32,
    },
}

/// An entry of `.altinstructions`, with offsets as `Binary::code` takes them.
pub struct Alternative {
    pub site: u64,
    pub replacement: Replacement,
    capability: u16,
    bytes: u64,
}

pub enum Replacement {
    At(u64),
    Nops,
    Callback(u64),
    SpectreV4 { ssbs: u16 },
}

impl Switch {
    /// The value that it must have, given those of other switches.
    pub fn implied_by(self, value_of: impl Fn(Self) -> Option<bool>) -> Option<bool> {
        match self {
            // The kernel asks the firmware for each task only on CPUs that lack SSBS.
            Self::SpectreV4 { ssbs } => match value_of(Self::Capability(ssbs))? {
                true => Some(false),
                false => value_of(Self::SpectreV4PerTask),
            },
            // Security modules fill a hook's slots in order.
            Self::HookSlot { first, slot } => {
                let slot = slot.checked_sub(1)?;
                value_of(Self::HookSlot { first, slot }).filter(|is_filled| !is_filled)
            }
            _ => None,
        }
    }

    /// Whether it can change once the kernel has booted.
    pub fn is_key(self) -> bool {
        matches!(self, Self::Key(_) | Self::KeyOfModule { .. })
    }
}

impl Addressed for PatchSite {
    fn address(&self) -> u64 {
        self.offset
    }
}

impl PatchSite {
    /// Whether the two forms can give different trace.
    pub fn changes_flow(&self) -> bool {
        !self.is_witness() && self.forms.into_iter().any(is_waypoint)
    }

    /// A *witness* is never rewritten, but runs only while its switch is on.
    pub fn is_witness(&self) -> bool {
        self.forms[0] == self.forms[1]
    }

    pub fn has_branch(&self) -> bool {
        let is_branch =
            |opcode| is_waypoint(opcode) && !matches!(class(opcode), Class::Isb | Class::Wait);
        self.forms.into_iter().any(is_branch)
    }

    /// The site of a jump-table entry, unless the `opcode` that is there shows that it is none.
    /// `key_flags` are the low bits of the entry's pointer to its key.
    pub fn of_key(
        (offset, opcode): (u64, u32),
        target: u64,
        switch: Switch,
        key_flags: u64,
    ) -> Option<Self> {
        const B: u32 = 0x1400_0000;
        const BRANCHES_WHILE_OFF: u64 = 1;
        let branch = with_displacement(B, target.wrapping_sub(offset));
        let forms = match key_flags & BRANCHES_WHILE_OFF {
            0 => [NOP, branch],
            _ => [branch, NOP],
        };
        forms.contains(&opcode).then_some(Self {
            offset,
            switch,
            forms,
        })
    }
}

impl Alternative {
    /// `pointer` gives where the entry's second field leads, and is told if that is a callback.
    pub fn new(
        entry: &[u8; ALTERNATIVE_BYTES],
        site: u64,
        pointer: impl FnOnce(bool) -> Option<Replacement>,
    ) -> Option<Self> {
        /// Since Linux 6.1 it marks a callback. In all releases, a callback replaces no bytes.
        const CALLBACK_BIT: u16 = 1 << 15;
        let [.., low, high, bytes, replacement_bytes] = *entry;
        Some(Self {
            site,
            replacement: pointer(replacement_bytes == 0)?,
            capability: u16::from_le_bytes([low, high]) & !CALLBACK_BIT,
            bytes: bytes.into(),
        })
    }

    /// Its instructions that differ between the two forms. `read` gives the unpatched code.
    pub fn sites(self, read: impl Fn(u64) -> Option<u32>) -> impl Iterator<Item = PatchSite> {
        let capability = self.capability;
        let switch = match self.replacement {
            Replacement::Callback(function) => Switch::Callback {
                function,
                capability,
            },
            Replacement::SpectreV4 { ssbs } => Switch::SpectreV4 { ssbs },
            _ => Switch::Capability(capability),
        };
        (0..self.bytes / 4).filter_map(move |index| {
            let offset = self.site.wrapping_add(4 * index);
            let original = read(offset)?;
            let patched = match self.replacement {
                Replacement::At(start) => {
                    let from = start.wrapping_add(4 * index);
                    let stays_inside = |target: u64| target.wrapping_sub(start) <= self.bytes;
                    moved(read(from)?, from, offset, stays_inside)
                }
                // What else a callback writes cannot be known, and leaves the flow as it is.
                Replacement::Callback(_) if !is_waypoint(original) => original,
                _ => NOP,
            };
            (patched != original).then_some(PatchSite {
                offset,
                switch,
                forms: [original, patched],
            })
        })
    }
}

/// Puts sites in order of offset. Of several at one offset, one that changes the flow is kept.
pub fn sorted(mut sites: Vec<PatchSite>) -> Sorted<PatchSite> {
    sites.sort_by_key(|site| site.offset);
    sites.dedup_by(|later, kept| {
        if later.offset == kept.offset && !kept.changes_flow() {
            *kept = *later;
        }
        later.offset == kept.offset
    });
    Sorted::new(sites)
}

/// Where the 32-bit field at `field` of an entry that lies at `address` points.
pub fn relative(entry: &[u8], address: u64, field: u64) -> u64 {
    let distance = file::u32_at(entry, field).unwrap_or(0) as i32;
    (address.wrapping_add(field)).wrapping_add_signed(distance.into())
}

fn class(opcode: u32) -> Class {
    isa::decode(Isa::A64, &opcode.to_le_bytes(), 0).map_or(Class::Plain, |it| it.class)
}

fn is_waypoint(opcode: u32) -> bool {
    !matches!(class(opcode), Class::Plain | Class::Barrier)
}

/// An instruction as the kernel copies it: it keeps its target, unless that is copied along.
fn moved(opcode: u32, from: u64, to: u64, stays_inside: impl Fn(u64) -> bool) -> u32 {
    let is_adrp = opcode & 0x9f00_0000 == 0x9000_0000;
    if is_adrp {
        let pages = (opcode >> 5 & 0x7_ffff) << 2 | opcode >> 29 & 3;
        let pages = pages.wrapping_add((from >> 12).wrapping_sub(to >> 12) as u32);
        return opcode & 0x9f00_001f | (pages & 3) << 29 | (pages >> 2 & 0x7_ffff) << 5;
    }
    match isa::decode(Isa::A64, &opcode.to_le_bytes(), from).and_then(|it| it.target) {
        Some((target, _)) if !stays_inside(target) => {
            with_displacement(opcode, target.wrapping_sub(to))
        }
        _ => opcode,
    }
}

fn with_displacement(branch: u32, bytes: u64) -> u32 {
    let (low_bit, width) = match branch >> 24 & 0x7f {
        // B and BL; TBZ and TBNZ; B.cond, CBZ and CBNZ
        0x14..=0x17 => (0, 26),
        0x36 | 0x37 => (5, 14),
        _ => (5, 19),
    };
    let mask = ((1 << width) - 1) << low_bit;
    branch & !mask | ((bytes >> 2) as u32) << low_bit & mask
}
