//! Finds the alias at which a kernel with page-table isolation (KPTI) is entered and left.
//!
//! The alias is fixed when the kernel is built, and differs between releases and configurations.
//! No symbol has it, but `ret_to_user` puts it in a register with a few `MOV` instructions.

use std::ops::Range;

use super::code::{Code, Region};
use super::file;
use super::kernel_symbols::Landmarks;
use super::patch_sites::PatchSite;

/// How far into `ret_to_user` the search goes.
const SEARCHED_BYTES: usize = 2048;
const PAGE_BYTES: u64 = 4096;

pub struct Trampoline {
    /// Its code at the alias, with the binary addresses of the original.
    pub alias: Region,
    /// The original's run-time address.
    start: u64,
}

impl Trampoline {
    pub fn find(code: &Code, landmarks: &Landmarks) -> Option<Self> {
        let Range { start, end } = landmarks.trampoline.clone()?;
        let (constant, is_added_to) = first_kernel_constant(code, landmarks.ret_to_user?)?;
        // Older kernels add the exit's offset at run time, and newer ones have the sum in the code.
        let offset = match is_added_to {
            true => constant,
            false => constant.wrapping_sub(landmarks.tramp_exit?.wrapping_sub(start)),
        };
        let (region, distance) = code.locate(start)?;
        let alias = Region {
            offset,
            address: code.address(start)?,
            bytes: file::part(&region.bytes, distance, end.checked_sub(start)?),
        };
        (offset % PAGE_BYTES == 0 && code.locate(offset).is_none()).then_some(Self { alias, start })
    }

    /// Those of `sites` that lie in the trampoline, moved to the alias.
    pub fn sites_at_alias(&self, sites: &[PatchSite]) -> Vec<PatchSite> {
        let moved = sites.iter().map(|site| PatchSite {
            offset: (site.offset.wrapping_sub(self.start)).wrapping_add(self.alias.offset),
            ..*site
        });
        let is_inside = |site: &PatchSite| self.alias.distance_to(site.offset).is_some();
        moved.filter(is_inside).collect()
    }
}

/// The first address in the kernel's half that a `MOVN` and `MOVK`s make, and whether an `ADD` or
/// an `ADRP` comes next.
fn first_kernel_constant(code: &Code, from: u64) -> Option<(u64, bool)> {
    const MOVN: u32 = 0x92800000;
    const MOVK: u32 = 0xf2800000;
    const MOVE_WIDE_MASK: u32 = 0xff800000;

    let bytes = code.at(from);
    let (words, _) = bytes[..bytes.len().min(SEARCHED_BYTES)].as_chunks();
    let (mut value, mut parts) = (0u64, 0);
    for word in words.iter().copied().map(u32::from_le_bytes) {
        let shift = 16 * (word >> 21 & 3);
        let immediate = u64::from(word >> 5 & 0xffff) << shift;
        match word & MOVE_WIDE_MASK {
            MOVN => (value, parts) = (!immediate, 1),
            MOVK if parts > 0 => {
                (value, parts) = (value & !(0xffff << shift) | immediate, parts + 1)
            }
            _ if parts > 1 && value >> 63 == 1 => {
                let is_add = word >> 24 == 0x91;
                let is_adrp = word >> 24 & 0x9f == 0x90;
                return Some((value, is_add || is_adrp));
            }
            _ => parts = 0,
        }
    }
    None
}
