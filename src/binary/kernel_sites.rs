//! Finds the patch sites of the kernel itself.

use std::ops::Range;

use object::elf::SHT_SYMTAB;
use rustc_hash::FxHashMap;

use super::kernel_symbols::Landmarks;
use super::patch_sites::{
    ALTERNATIVE_BYTES, Alternative, JUMP_ENTRY_BYTES, KEY_FLAGS, PatchSite, Replacement, Switch,
    relative,
};
use super::{Content, file, spectre_v4};

/// In no order. A copy of memory has its alternatives applied, and so only static keys are left.
pub fn read(content: &Content, landmarks: &Landmarks) -> Vec<PatchSite> {
    if content.elf.as_ref().is_some_and(|elf| !elf.is_64) {
        return Vec::new();
    }
    let table = landmarks.jump_table.clone();
    let mut sites = table.map_or(Vec::new(), |table| keys(content, table));
    if !content.is_memory {
        sites.extend(alternatives(content, landmarks));
        if let Some((start, size)) = landmarks.task_mitigation {
            sites.extend(spectre_v4::witnesses(&content.code, start, size));
        }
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
    let symbols = content.elves().flat_map(|elf| elf.symbols(SHT_SYMTAB));
    let keys = symbols.filter_map(|symbol| {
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
        .and_then(|_| spectre_v4::ssbs_capability(content.elf.as_ref()?));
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
            Some(match (is_callback, ssbs) {
                (true, _) if Some(pointer) == landmarks.patch_nops => Replacement::Nops,
                (true, Some(ssbs)) if Some(pointer) == landmarks.patch_spectre_v4 => {
                    Replacement::SpectreV4 { ssbs }
                }
                (true, _) => Replacement::Callback(pointer),
                (false, _) => Replacement::At(pointer),
            })
        });
        let read = |address| file::u32_at(data(content, address), 0);
        sites.extend(alternative.into_iter().flat_map(|it| it.sites(read)));
        address = address.wrapping_add(ALTERNATIVE_BYTES as u64);
    }
    sites
}

/// The bytes from a run-time address on, code or not.
fn data(content: &Content, address: u64) -> &[u8] {
    let linked = address.wrapping_sub(content.slide.unwrap_or(0));
    let in_vmlinux = content.elf.as_ref().and_then(|elf| elf.bytes_at(linked));
    in_vmlinux.unwrap_or_else(|| content.code.at(address))
}
