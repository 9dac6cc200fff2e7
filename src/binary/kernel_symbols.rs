//! Looks up the few symbols that say where a kernel keeps its tables and its trampoline.

use object::elf::SHT_SYMTAB;

use super::Content;

/// The run-time address of each of `names`, from `vmlinux` or else from `kallsyms`.
pub fn addresses<const N: usize>(content: &Content, names: [&str; N]) -> [Option<u64>; N] {
    let mut linked = linked_addresses(content, names);
    if let Some(listing) = &content.listing {
        for (address, name) in linked.iter_mut().zip(names) {
            let listed = || listing.kallsyms.address_of(name);
            *address = address.or_else(|| Some(listed()?.wrapping_sub(listing.bias)));
        }
    }
    linked.map(|address| Some(address?.wrapping_add(content.slide.unwrap_or(0))))
}

/// Where `vmlinux` has each of `names`.
pub fn linked_addresses<const N: usize>(content: &Content, names: [&str; N]) -> [Option<u64>; N] {
    let mut addresses = [None; N];
    for elf in content.elves() {
        // Backwards, so that a global symbol wins over a local one of its name.
        for symbol in elf.symbols(SHT_SYMTAB).iter().rev() {
            if let Some(index) = names.iter().position(|name| symbol.is_named(name)) {
                addresses[index].get_or_insert(symbol.value);
            }
        }
    }
    addresses
}
