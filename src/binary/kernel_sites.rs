//! Finds the patch sites of the kernel itself.

use std::ops::Range;

use memchr::memmem;
use object::elf::SHT_SYMTAB;
use rustc_hash::FxHashMap;

use super::elf::Elf;
use super::kernel_symbols::Landmarks;
use super::patch_sites::{
    ALTERNATIVE_BYTES, Alternative, JUMP_ENTRY_BYTES, KEY_FLAGS, PatchSite, Replacement, Switch,
    relative,
};
use super::{Content, file};

/// In no order. A copy of memory has its alternatives applied, and so only static keys are left.
pub fn read(content: &Content, landmarks: &Landmarks) -> Vec<PatchSite> {
    if content.elf.as_ref().is_some_and(|elf| !elf.is_64) {
        return Vec::new();
    }
    let table = landmarks.jump_table.clone();
    let mut sites = table.map_or(Vec::new(), |table| keys(content, table));
    if !content.is_memory {
        sites.extend(alternatives(content, landmarks));
    }
    sites
}

fn keys(content: &Content, table: Range<u64>) -> Vec<PatchSite> {
    let hook_slots = hook_slots(content);
    let (entries, _) = data(content, table.start).as_chunks::<JUMP_ENTRY_BYTES>();
    let addresses = table.step_by(JUMP_ENTRY_BYTES);
    let site = |(entry, address): (&[u8; JUMP_ENTRY_BYTES], u64)| {
        let (site, target) = (relative(entry, address, 0), relative(entry, address, 4));
        let key = u64::from_le_bytes(file::array(entry, 8)?).wrapping_add(address.wrapping_add(8));
        let opcode = file::u32_at(content.code.at(site), 0)?;
        let switch = hook_slots.get(&(key & !KEY_FLAGS)).copied();
        let switch = switch.unwrap_or(Switch::Key(key & !KEY_FLAGS));
        PatchSite::of_key((site, opcode), target, switch, key)
    };
    entries.iter().zip(addresses).filter_map(site).collect()
}

/// The keys called `security_hook_active_HOOK_SLOT`, by run-time address. All slots of a hook have
/// the same code, so the trace often shows how many were called and not which.
fn hook_slots(content: &Content) -> FxHashMap<u64, Switch> {
    let symbols: Vec<_> = content.elves().map(|elf| elf.symbols(SHT_SYMTAB)).collect();
    let keys = symbols.iter().flatten().filter_map(|symbol| {
        let name = str::from_utf8(symbol.name_after("security_hook_active_")?).ok()?;
        let (hook, slot) = name.rsplit_once('_')?;
        let address = symbol.value.wrapping_add(content.slide.unwrap_or(0));
        Some(((hook, slot.parse().ok()?), address))
    });
    let keys: FxHashMap<(&str, u8), u64> = keys.collect();
    let slots = keys.iter().filter_map(|(&(hook, slot), &address)| {
        let first = *keys.get(&(hook, 0))?;
        Some((address, Switch::HookSlot { first, slot }))
    });
    slots.collect()
}

fn alternatives(content: &Content, landmarks: &Landmarks) -> Vec<PatchSite> {
    let ssbs = landmarks
        .patch_spectre_v4
        .and_then(|_| ssbs_capability(content.elf.as_ref()?));
    let table = content.elf.as_ref().and_then(|elf| {
        let section = elf.section(".altinstructions")?;
        Some((section.address, elf.contents(section)))
    });
    let (mut address, table) = table.unwrap_or_default();
    address = address.wrapping_add(content.slide.unwrap_or(0));
    let mut sites = Vec::new();
    for entry in table.as_chunks::<ALTERNATIVE_BYTES>().0 {
        let pointer = relative(entry, address, 4);
        let alternative = Alternative::new(entry, relative(entry, address, 0), |is_callback| {
            Some(match is_callback {
                true if Some(pointer) == landmarks.patch_nops => Replacement::Nops,
                true => Replacement::Callback {
                    function: pointer,
                    off_with: ssbs.filter(|_| Some(pointer) == landmarks.patch_spectre_v4),
                },
                false => Replacement::At(pointer),
            })
        });
        let read = |address| file::u32_at(data(content, address), 0);
        sites.extend(alternative.into_iter().flat_map(|it| it.sites(read)));
        address = address.wrapping_add(ALTERNATIVE_BYTES as u64);
    }
    sites
}

/// The number that this kernel gives the capability SSBS, which its table of features has right
/// after the pointer to the feature's description.
///
/// Every entry from user code passes a site of the Spectre-v4 workaround, whose two forms give the
/// same trace. A CPU with SSBS needs no such workaround, and the trace does show SSBS.
fn ssbs_capability(vmlinux: &Elf) -> Option<u16> {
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

/// The bytes from a run-time address on, code or not.
fn data(content: &Content, address: u64) -> &[u8] {
    let linked = address.wrapping_sub(content.slide.unwrap_or(0));
    let in_vmlinux = content.elf.as_ref().and_then(|elf| elf.bytes_at(linked));
    in_vmlinux.unwrap_or_else(|| content.code.at(address))
}
