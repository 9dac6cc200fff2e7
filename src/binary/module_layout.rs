//! Works out where the kernel's loader put a module's code.
//!
//! The loader packs the executable sections in the file's order, leaving out those that are freed
//! after initialisation. It first enlarges `.plt` and the ftrace trampoline, by amounts that depend
//! on the kernel and on the CPU.

use std::collections::{BTreeMap, HashMap, HashSet};

use object::elf;

use super::elf::{Elf, Section, Symbol};
use super::kallsyms::Entry;

/// The offset from the module's start of each section whose place is certain, by section index.
pub type Layout = BTreeMap<usize, u64>;

/// A module's file, and where its code and its callees lay.
pub struct PlacedModule<'a> {
    pub module: &'a Elf,
    pub symbols: &'a [Symbol<'a>],
    pub layout: &'a Layout,
    pub start: u64,
    /// The run-time addresses of undefined symbols, where they are known.
    pub outside: &'a HashMap<&'a [u8], Option<u64>>,
}

impl PlacedModule<'_> {
    /// The run-time address of a symbol that lies in the module's code, or outside the module.
    pub fn address_of(&self, symbol: &Symbol<'_>) -> Option<u64> {
        let Some(index) = symbol.section else {
            return *self.outside.get(symbol.name())?;
        };
        let within = (symbol.value).wrapping_sub(self.module.sections[index].address);
        let offset = self.layout.get(&index)?.wrapping_add(within);
        Some(self.start.wrapping_add(offset))
    }
}

const CACHE_LINE_BYTES: u64 = 64;
const PAGE_BYTES: u64 = 4096;

/// What the loader's choices depend on.
#[derive(Clone, Copy)]
pub struct Loader {
    /// Major and minor.
    pub version: (u32, u32),
    /// The workaround for Cortex-A53 erratum 843419, which only such CPUs get.
    pub moves_adrp: bool,
}

/// The places that `kallsyms` shows, if it is of the boot that loaded the module at `start`.
pub fn listed<'a>(
    module: &Elf,
    symbols: &[Symbol<'_>],
    entries: impl Iterator<Item = Entry<'a>>,
    start: u64,
) -> Layout {
    let mut addresses = HashMap::new();
    for entry in entries {
        // A name that two static functions share says nothing.
        addresses
            .entry(entry.name)
            .and_modify(|known| *known = None)
            .or_insert(Some(entry.address));
    }
    // The veneers are smaller than the relocations that call for them.
    let most = (module.data.len() as u64).saturating_add(PAGE_BYTES);
    let place = |symbol: &Symbol<'_>| {
        let index = symbol
            .section
            .filter(|&index| is_resident_code(&module.sections[index]))?;
        let within = module
            .without_thumb_bit(symbol.value)
            .wrapping_sub(module.sections[index].address);
        let address = module.without_thumb_bit((*addresses.get(symbol.name())?)?);
        Some((
            index,
            address
                .checked_sub(within)?
                .checked_sub(start)
                .filter(|&offset| offset < most)?,
        ))
    };
    symbols
        .iter()
        .filter(|symbol| symbol.kind == elf::STT_FUNC)
        .filter_map(place)
        .collect()
}

/// Every loader that could have taken this module.
pub fn loaders(module: &Elf, release: Option<&str>, has_no_cortex_a53: bool) -> Vec<Loader> {
    let versions = match built_for(module).or(release).and_then(version) {
        Some(version) => vec![version],
        None => vec![(4, 19), (5, 4), (5, 15), (6, 12)],
    };
    let loaders = versions.into_iter().flat_map(|version| {
        [false, !has_no_cortex_a53].map(|moves_adrp| Loader {
            version,
            moves_adrp,
        })
    });
    loaders.collect()
}

/// The places on which all of `loaders` agree.
pub fn computed(module: &Elf, symbols: &[Symbol<'_>], loaders: &[Loader]) -> Layout {
    let layouts = loaders
        .iter()
        .map(|loader| loader.lay_out(module, symbols).0);
    let agreed = layouts.reduce(|mut agreed, other| {
        agreed.retain(|index, offset| other.get(index) == Some(offset));
        agreed
    });
    agreed.unwrap_or_default()
}

impl Loader {
    /// With the layout comes the offset of `.plt`.
    pub fn lay_out(self, module: &Elf, symbols: &[Symbol<'_>]) -> (Layout, Option<u64>) {
        let (veneers, alignments) = self.needs(module, symbols);
        let veneer_bytes = if self.version < (5, 0) { 16 } else { 12 };
        let ftrace_veneers = if ((5, 5)..(6, 2)).contains(&self.version) {
            2
        } else {
            1
        };
        let (mut layout, mut plt) = (Layout::new(), None);
        let mut next = 0u64;
        for (index, section) in module.sections.iter().enumerate() {
            let (size, align) = match &section.name[..] {
                // The 32-bit loader's sizes are not modelled, so nothing later is certain.
                b".plt" if !module.is_64 => break,
                b".plt" => ((veneers + 1) * veneer_bytes, CACHE_LINE_BYTES),
                b".text.ftrace_trampoline" => (ftrace_veneers * veneer_bytes, 4),
                _ if is_resident_code(section) => (
                    section.size,
                    section
                        .align
                        .max(alignments.get(&index).copied().unwrap_or(1)),
                ),
                _ => continue,
            };
            let Some(offset) = next.checked_next_multiple_of(align) else {
                break;
            };
            if is_resident_code(section) {
                layout.insert(index, offset);
            } else if section.name == ".plt" {
                plt = Some(offset);
            }
            next = offset.saturating_add(size);
        }
        (layout, plt)
    }

    /// How many veneers `.plt` gets room for, and the alignments that sections are raised to.
    fn needs(self, module: &Elf, symbols: &[Symbol<'_>]) -> (u64, HashMap<usize, u64>) {
        let mut veneers = 0;
        let mut alignments = HashMap::new();
        let patches_code = |table: &&Section| {
            module
                .sections
                .get(table.info)
                .is_some_and(is_resident_code)
        };
        for table in module.sections.iter().filter(patches_code) {
            let mut count = 0u64;
            let mut targets = HashSet::new();
            for relocation in module.relocations(table) {
                match relocation.kind {
                    elf::R_AARCH64_JUMP26 | elf::R_AARCH64_CALL26 => {
                        let section = symbols.get(relocation.symbol).and_then(|s| s.section);
                        let shares_a_veneer = relocation.addend == Some(0)
                            && !targets.insert((relocation.kind, relocation.symbol));
                        count += u64::from(section != Some(table.info) && !shares_a_veneer);
                    }
                    elf::R_AARCH64_ADR_PREL_PG_HI21 | elf::R_AARCH64_ADR_PREL_PG_HI21_NC
                        if self.moves_adrp =>
                    {
                        // An ADRP must miss a page's last two words. Alignment ensures it by
                        // keeping a zero bit of its offset; if it has none, it gets a veneer.
                        match (relocation.offset | 7).trailing_ones() {
                            zero_bit @ ..12 => {
                                let align = alignments.entry(table.info).or_insert(1);
                                *align = (2 << zero_bit).max(*align);
                            }
                            _ => count += 1,
                        }
                    }
                    _ => {}
                }
            }
            // Since 5.0 a veneer starts with an ADRP itself, so one slot a page may be skipped.
            let skips = self.moves_adrp && self.version >= (5, 0);
            veneers += count
                + if skips {
                    count.div_ceil(PAGE_BYTES / 12)
                } else {
                    0
                };
        }
        (veneers, alignments)
    }
}

pub fn is_resident_code(section: &Section) -> bool {
    let is_veneers = section.name == ".plt" || section.name == ".text.ftrace_trampoline";
    section.is_executable && !is_veneers && !section.name.starts_with(b".init")
}

fn built_for(module: &Elf) -> Option<&str> {
    let mut facts = module
        .contents(module.section(".modinfo")?)
        .split(|&byte| byte == 0);
    str::from_utf8(facts.find_map(|fact| fact.strip_prefix(b"vermagic="))?).ok()
}

fn version(release: &str) -> Option<(u32, u32)> {
    let mut numbers = release.split(|c: char| !c.is_ascii_digit());
    Some((numbers.next()?.parse().ok()?, numbers.next()?.parse().ok()?))
}
