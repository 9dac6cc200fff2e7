//! Works out the veneers that the kernel's loader made for a module's far calls.
//!
//! With KASLR a module can lie out of a branch's reach of the kernel. The loader then sends each
//! call to a veneer in the module's `.plt`, and hands the veneers out in the order in which it
//! applies the relocations.

use std::collections::HashMap;

use object::elf::{R_AARCH64_ADR_PREL_PG_HI21, R_AARCH64_ADR_PREL_PG_HI21_NC};
use object::elf::{R_AARCH64_CALL26, R_AARCH64_JUMP26};

use super::elf::Relocation;
use super::module_layout::{Loader, PlacedModule, is_resident_code};

const VENEER_BYTES: u64 = 12;
const BRANCH_REACH: i64 = 128 << 20;
/// Older loaders order the relocations otherwise.
const FIRST_VERSION: (u32, u32) = (5, 10);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Veneer {
    /// From the module's start.
    pub offset: u64,
    target: u64,
}

/// By the section of a branch, and its offset there.
pub type Veneers = HashMap<(usize, u64), Veneer>;

/// Those on which all of `loaders` agree.
pub fn certain(placed: &PlacedModule<'_>, loaders: &[Loader]) -> Veneers {
    let of_each = loaders.iter().map(|&loader| {
        let mut veneers = Veneers::new();
        hand_out(placed, loader, &mut veneers);
        veneers
    });
    let agreed = of_each.reduce(|mut agreed, other| {
        agreed.retain(|branch, veneer| other.get(branch) == Some(veneer));
        agreed
    });
    agreed.unwrap_or_default()
}

impl Veneer {
    /// `adrp x16, target; add x16, x16, :lo12:target; br x16`, in a module at `start`.
    pub fn code(&self, start: u64) -> Vec<u8> {
        let pages = (self.target >> 12).wrapping_sub(start.wrapping_add(self.offset) >> 12) as u32;
        let adrp = 0x9000_0010 | (pages & 3) << 29 | (pages >> 2 & 0x7_ffff) << 5;
        let add = 0x9100_0210 | (self.target as u32 & 0xfff) << 10;
        [adrp, add, 0xd61f_0200].map(u32::to_le_bytes).concat()
    }
}

/// Gives `None` where it has to stop, because it cannot tell if the loader made a veneer.
fn hand_out(placed: &PlacedModule<'_>, loader: Loader, veneers: &mut Veneers) -> Option<()> {
    let module = placed.module;
    let (layout, plt) = loader.lay_out(module, placed.symbols);
    let first = plt.filter(|_| loader.version >= FIRST_VERSION)?;
    // On a Cortex-A53, no ADRP may lie in the last two words of a page.
    let is_bad_for_adrp = |offset: u64| loader.moves_adrp && offset % 4096 >= 4088;
    let mut last: Option<Veneer> = None;
    for table in &module.sections {
        if !module
            .sections
            .get(table.info)
            .is_some_and(is_resident_code)
        {
            continue;
        }
        for relocation in in_order(module.relocations(table), placed, table.info) {
            let place = layout.get(&table.info)?.wrapping_add(relocation.offset);
            let is_adrp = [R_AARCH64_ADR_PREL_PG_HI21, R_AARCH64_ADR_PREL_PG_HI21_NC];
            if is_adrp.contains(&relocation.kind) && is_bad_for_adrp(place) {
                return None;
            }
            let symbol = placed.symbols.get(relocation.symbol)?;
            if !is_call_or_jump(&relocation) || symbol.section.is_some() {
                continue;
            }
            let target = (placed.address_of(symbol)?).wrapping_add_signed(relocation.addend?);
            let distance = target.wrapping_sub(placed.start.wrapping_add(place)) as i64;
            if (-BRANCH_REACH..BRANCH_REACH).contains(&distance) {
                continue;
            }
            let veneer = last
                .filter(|last| last.target == target)
                .unwrap_or_else(|| {
                    let free = last.map_or(first, |last| last.offset.wrapping_add(VENEER_BYTES));
                    let offset = free.wrapping_add(VENEER_BYTES * u64::from(is_bad_for_adrp(free)));
                    Veneer { offset, target }
                });
            veneers.insert((table.info, relocation.offset), *last.insert(veneer));
        }
    }
    Some(())
}

/// The loader moves the branches that leave `section` to the front, working from both ends, and
/// sorts those before the place where the ends met. So one of them may be left unsorted.
fn in_order(
    mut all: Vec<Relocation>,
    placed: &PlacedModule<'_>,
    section: usize,
) -> Vec<Relocation> {
    let leaves = |relocation: &Relocation| {
        let symbol = placed.symbols.get(relocation.symbol);
        is_call_or_jump(relocation) && symbol.is_some_and(|it| it.section != Some(section))
    };
    let mut unseen = 0..all.len();
    while unseen.len() > 1 {
        let (front, back) = (unseen.start, unseen.end - 1);
        match (leaves(&all[front]), leaves(&all[back])) {
            (true, _) => unseen.start += 1,
            (false, true) => all.swap(front, back),
            (false, false) => unseen.end -= 1,
        }
    }
    all[..unseen.start].sort_by_key(|it| (it.kind.0, it.symbol, it.addend));
    all
}

fn is_call_or_jump(relocation: &Relocation) -> bool {
    [R_AARCH64_CALL26, R_AARCH64_JUMP26].contains(&relocation.kind)
}
