//! Places a core's memory dumps in its address space.

use super::device::Dump;
use super::folder::Folder;
use crate::address::FileOffset;
use crate::binary::{Placeable, Role, Wanted};
use crate::recording::Mapping;
use crate::recording::memory::{Memory, Named};
use crate::recording::space_builder::SpaceBuilder;

pub fn place(
    dumps: &[Dump],
    folder: &mut Folder<'_>,
    memory: &mut Memory,
    warnings: &mut Vec<String>,
) -> SpaceBuilder {
    let (mut present, mut absent) = (Vec::new(), Vec::new());
    for dump in dumps {
        match folder.extent(&dump.file) {
            Ok(extent) => {
                let held = (extent.end - extent.start).saturating_sub(dump.offset);
                let length = dump.length.map_or(held, |length| length.min(held));
                let is_elf = folder.storage.bytes(extent).starts_with(b"\x7fELF");
                let is_whole = dump.offset == 0 && length == held;
                let elf = is_elf.then(|| as_elf(dump, length, is_whole, folder, memory));
                let bytes = || vec![as_bytes(dump, length, folder, memory)];
                present.extend(elf.flatten().unwrap_or_else(bytes));
            }
            // It is mapped all the same, so that the gaps name it.
            Err(cause) => {
                warnings.push(format!(
                    "{cause}; the code in this memory dump is not decoded"
                ));
                absent.push(as_bytes(dump, dump.length.unwrap_or(0), folder, memory));
            }
        }
    }
    // Where dumps overlap, the first that is present counts.
    let mut space = SpaceBuilder::default();
    (present.into_iter().chain(absent).rev()).for_each(|mapping| space.map(mapping));
    space
}

/// `None` if it only begins like an ELF file, as the memory of a loaded program does.
fn as_elf(
    dump: &Dump,
    length: u64,
    is_whole: bool,
    folder: &Folder<'_>,
    memory: &mut Memory,
) -> Option<Vec<Mapping>> {
    // `annotate` reads it again, from any working directory.
    let file = &std::path::absolute(folder.path_of(&dump.file)).ok()?;
    let elf = &Placeable::read(file).ok().filter(|elf| elf.has_sections)?;
    let named = Named {
        elf,
        file,
        dso: &dump.file,
    };
    if is_whole {
        // Debuggers write address 0 for a file that lies where it was linked.
        let address = Some(dump.address).filter(|&address| address != 0);
        return memory.whole(&named, address).ok();
    }
    let addresses = dump.address..dump.address.saturating_add(length);
    Some(vec![memory.part(&named, addresses, dump.offset).ok()?])
}

fn as_bytes(dump: &Dump, length: u64, folder: &Folder<'_>, memory: &mut Memory) -> Mapping {
    let binary = memory.binaries.number(Wanted {
        path: dump.file.as_str().into(),
        build_id: None,
        role: Role::Dump {
            file: folder.path_of(&dump.file),
            offset: FileOffset(dump.offset),
            address: dump.address,
        },
    });
    let addresses = dump.address..dump.address.saturating_add(length);
    Mapping::new(addresses, dump.offset, binary, 0)
}
