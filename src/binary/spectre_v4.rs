//! Finds what shows the form of the Spectre-v4 workaround.
//!
//! Every entry from user code, and every return to it, passes a site whose two forms give the same
//! trace. Its callback takes the branch out if the CPUs lack the capability SSBS and the command
//! line leaves the workaround to each task. The trace shows both of those elsewhere.

use memchr::memmem;

use super::code::Code;
use super::elf::Elf;
use super::file;
use super::patch_sites::{PatchSite, Switch};

/// The function that prepares a task's state for the workaround.
pub const TASK_MITIGATION: &str = "spectre_v4_enable_task_mitigation";

/// The number that this kernel gives SSBS, which its table of features has right after the pointer
/// to the feature's description.
pub fn ssbs_capability(vmlinux: &Elf) -> Option<u16> {
    const DESCRIPTION: &[u8] = b"Speculative Store Bypassing Safe (SSBS)\0";
    let rodata = vmlinux.section(".rodata")?;
    let find = |section, bytes: &[u8]| Some(memmem::find(vmlinux.contents(section), bytes)? as u64);
    let pointer = (rodata.address.wrapping_add(find(rodata, DESCRIPTION)?)).to_le_bytes();
    // A relocatable kernel may have the pointer only as an addend, two words after its place.
    let relocated = vmlinux.section(".rela.dyn").and_then(|table| {
        let entry = find(table, &pointer)?.checked_sub(16)?;
        file::array(vmlinux.contents(table), entry).map(u64::from_le_bytes)
    });
    let place = relocated.or_else(|| Some(rodata.address.wrapping_add(find(rodata, &pointer)?)))?;
    file::array(vmlinux.bytes_at(place)?, pointer.len() as u64).map(u16::from_le_bytes)
}

/// The instructions of `TASK_MITIGATION` that test the task's flag `TIF_SSBD`. It reads that flag
/// only if the workaround is left to each task, and no compiler may move such a volatile read.
pub fn witnesses(code: &Code, start: u64, size: u64) -> impl Iterator<Item = PatchSite> {
    let offsets = (0..size / 4).map(move |index| start.wrapping_add(4 * index));
    let opcodes = offsets.map_while(|offset| Some((offset, file::u32_at(code.at(offset), 0)?)));
    let tests = opcodes.filter(|&(_, opcode)| tests_tif_ssbd(opcode));
    tests.map(|(offset, opcode)| PatchSite {
        offset,
        switch: Switch::SpectreV4PerTask,
        forms: [opcode; 2],
    })
}

/// The flag is bit 25.
fn tests_tif_ssbd(opcode: u32) -> bool {
    const TST_W: u32 = 0x7207_001f;
    const TST_X: u32 = 0xf267_001f;
    const BUT_TESTED_REGISTER: u32 = !0x3e0;
    const TBZ: u32 = 0x36c8_0000;
    const BUT_SENSE_AND_OPERANDS: u32 = 0xfef8_0000;
    matches!(opcode & BUT_TESTED_REGISTER, TST_W | TST_X) || opcode & BUT_SENSE_AND_OPERANDS == TBZ
}
