//! Finds the patch sites of a kernel module, whose tables hold relocations in place of pointers.

use std::collections::HashMap;

use super::code::Code;
use super::elf::{Elf, Relocation};
use super::file;
use super::module_layout::PlacedModule;
use super::patch_sites::{
    ALTERNATIVE_BYTES, Alternative, JUMP_ENTRY_BYTES, KEY_FLAGS, PATCH_NOPS, PatchSite,
    Replacement, Switch,
};

pub fn keys(placed: &PlacedModule<'_>, code: &Code) -> Vec<PatchSite> {
    let (bytes, fields) = table(placed.module, "__jump_table");
    let site = |entry: u64| {
        let site = offset_of(placed, fields.get(&entry)?)?;
        let target = offset_of(placed, fields.get(&(entry + 4))?)?;
        let key = fields.get(&(entry + 8))?;
        let opcode = file::u32_at(code.at(site), 0)?;
        PatchSite::of_key(
            (site, opcode),
            target,
            switch_of(placed, key)?,
            key.addend? as u64,
        )
    };
    let entries = (0..bytes.len() as u64).step_by(JUMP_ENTRY_BYTES);
    entries.filter_map(site).collect()
}

/// `code` is the module's file with its branches relocated.
pub fn alternatives(placed: &PlacedModule<'_>, code: &Code) -> Vec<PatchSite> {
    let (bytes, fields) = table(placed.module, ".altinstructions");
    let alternative = |(index, entry): (usize, &[u8; ALTERNATIVE_BYTES])| {
        let at = (index * ALTERNATIVE_BYTES) as u64;
        let (site, pointer) = (fields.get(&at)?, fields.get(&(at + 4))?);
        let symbol = placed.symbols.get(pointer.symbol)?;
        Alternative::new(entry, offset_of(placed, site)?, |is_callback| {
            Some(match is_callback {
                true if symbol.is_named(PATCH_NOPS) => Replacement::Nops,
                true => Replacement::Callback(placed.address_of(symbol).unwrap_or(placed.start)),
                false => Replacement::At(offset_of(placed, pointer)?),
            })
        })
    };
    let entries = bytes.as_chunks().0.iter().enumerate();
    let read = |offset| file::u32_at(code.at(offset), 0);
    let alternatives = entries.filter_map(alternative);
    alternatives.flat_map(|it| it.sites(read)).collect()
}

/// A section's bytes, and its relocations by their offset in it.
fn table<'a>(module: &'a Elf, name: &str) -> (&'a [u8], HashMap<u64, Relocation>) {
    let sections = &module.sections;
    let Some(index) = sections.iter().position(|section| section.name == name) else {
        return Default::default();
    };
    let tables = sections.iter().filter(|section| section.info == index);
    let relocations = tables.flat_map(|table| module.relocations(table));
    (
        module.contents(&sections[index]),
        relocations.map(|it| (it.offset, it)).collect(),
    )
}

/// How far from the module's start a relocation points.
fn offset_of(placed: &PlacedModule<'_>, relocation: &Relocation) -> Option<u64> {
    let address = placed.address_of(placed.symbols.get(relocation.symbol)?)?;
    Some((address.wrapping_sub(placed.start)).wrapping_add_signed(relocation.addend?))
}

fn switch_of(placed: &PlacedModule<'_>, key: &Relocation) -> Option<Switch> {
    let addend = key.addend? as u64 & !KEY_FLAGS;
    Some(match placed.address_of(placed.symbols.get(key.symbol)?) {
        Some(address) => Switch::Key(address.wrapping_add(addend)),
        None => Switch::KeyOfModule {
            module: placed.start,
            symbol: key.symbol as u32,
            addend: addend as u32,
        },
    })
}
