//! Finds the alias at which a kernel with page-table isolation (KPTI) is entered and left.
//!
//! The alias is fixed when the kernel is built, and differs between releases and configurations.
//! No symbol has it, but `ret_to_user` puts it in a register with a few `MOV` instructions.

use super::code::{Code, Region};
use super::{Content, file, kernel_symbols};

/// How far into `ret_to_user` the search goes.
const SEARCHED_BYTES: usize = 2048;
const PAGE_BYTES: u64 = 4096;

/// The trampoline's code: at the alias, and with the binary addresses of the original.
pub fn alias(content: &Content) -> Option<Region> {
    let names = [
        "__entry_tramp_text_start",
        "__entry_tramp_text_end",
        "tramp_exit",
        "ret_to_user",
    ];
    let [start, end, exit, ret_to_user] = kernel_symbols::addresses(content, names);
    let (start, code) = (start?, &content.code);
    let (constant, is_added_to) = first_kernel_constant(code, ret_to_user?)?;
    // Older kernels add the exit's offset at run time, and newer ones have the sum in the code.
    let alias = match is_added_to {
        true => constant,
        false => constant.wrapping_sub(exit?.wrapping_sub(start)),
    };
    let (region, distance) = code.locate(start)?;
    (alias % PAGE_BYTES == 0 && code.locate(alias).is_none()).then_some(Region {
        offset: alias,
        address: code.address(start)?,
        bytes: file::part(&region.bytes, distance, end?.checked_sub(start)?),
    })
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
