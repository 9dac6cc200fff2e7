//! Loads DWARF sections.

use bytes::Bytes;
use gimli::{DwarfSections, EndianSlice, LittleEndian, SectionId, UnitHeader};
use object::elf::{self, SHT_SYMTAB};

use super::elf::{Elf, Section};
use super::file::{self, MAX_UNPACKED_BYTES};

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;
pub type Dwarf<'a> = gimli::Dwarf<Reader<'a>>;
pub type Unit<'a> = gimli::Unit<Reader<'a>>;
pub type Entry<'a> = gimli::DebuggingInformationEntry<Reader<'a>>;

pub fn is_in(elf: &Elf) -> bool {
    find(elf, ".debug_line").is_some() && find(elf, ".debug_info").is_some()
}

/// A section that cannot be read is empty.
pub fn load(elf: &Elf) -> DwarfSections<Bytes> {
    let read = |id: SectionId| {
        // Variables' locations are a large part of the whole, and of no use here.
        let is_needed = !matches!(
            id,
            SectionId::DebugLoc
                | SectionId::DebugLocLists
                | SectionId::DebugMacro
                | SectionId::DebugMacinfo
        );
        let section = find(elf, id.name()).filter(|_| is_needed);
        let data =
            section.and_then(|section| Some(relocated(elf, section, unpacked(elf, section)?)));
        Ok::<_, std::convert::Infallible>(data.unwrap_or_default())
    };
    let Ok(sections) = DwarfSections::load(read);
    sections
}

/// A section of a `.dwo` or `.dwp` file; empty if it cannot be read.
pub fn split_section(elf: &Elf, id: SectionId) -> Bytes {
    let section = id.dwo_name().and_then(|name| find(elf, name));
    section
        .and_then(|section| unpacked(elf, section))
        .unwrap_or_default()
}

fn find<'a>(elf: &'a Elf, name: &str) -> Option<&'a Section> {
    elf.section(name)
        .or_else(|| elf.section(&name.replacen('.', ".z", 1)))
}

fn unpacked(elf: &Elf, section: &Section) -> Option<Bytes> {
    let data = elf.contents(section);
    let (format, size, packed) = if section.is_compressed && elf.is_64 {
        (
            file::u32_at(data, 0)?,
            u64::from_le_bytes(file::array(data, 8)?),
            data.get(24..)?,
        )
    } else if section.is_compressed {
        (
            file::u32_at(data, 0)?,
            file::u32_at(data, 4)?.into(),
            data.get(12..)?,
        )
    } else if section.name.starts_with(b".zdebug") && data.starts_with(b"ZLIB") {
        (
            elf::ELFCOMPRESS_ZLIB.0,
            u64::from_be_bytes(file::array(data, 4)?),
            data.get(12..)?,
        )
    } else {
        return Some(elf.data.slice_ref(data));
    };
    match elf::CompressionType(format) {
        _ if size > MAX_UNPACKED_BYTES => None,
        elf::ELFCOMPRESS_ZLIB => {
            file::read_all(flate2::bufread::ZlibDecoder::new(packed), size).ok()
        }
        elf::ELFCOMPRESS_ZSTD => {
            file::read_all(zstd::Decoder::with_buffer(packed).ok()?, size).ok()
        }
        _ => None,
    }
}

/// In a module, addresses and offsets into other sections are left for a linker to fill in.
fn relocated(elf: &Elf, section: &Section, data: Bytes) -> Bytes {
    if !elf.is_relocatable {
        return data;
    }
    let mut data = Vec::from(data);
    let symbols = Vec::from_iter(elf.symbols(SHT_SYMTAB));
    let applies = |table: &&Section| {
        elf.sections
            .get(table.info)
            .is_some_and(|s| s.name == section.name)
    };
    for relocation in elf
        .sections
        .iter()
        .filter(applies)
        .flat_map(|table| elf.relocations(table))
    {
        let width = match relocation.kind {
            elf::R_AARCH64_ABS64 => 8,
            elf::R_AARCH64_ABS32 | elf::R_ARM_ABS32 => 4,
            _ => continue,
        };
        let addend = relocation
            .addend
            .or_else(|| file::u32_at(&data, relocation.offset).map(i64::from));
        let place = data
            .get_mut(relocation.offset as usize..)
            .and_then(|rest| rest.get_mut(..width));
        if let (Some(place), Some(symbol), Some(addend)) =
            (place, symbols.get(relocation.symbol), addend)
        {
            place.copy_from_slice(&symbol.value.wrapping_add_signed(addend).to_le_bytes()[..width]);
        }
    }
    data.into()
}

pub fn reader(data: &Bytes) -> Reader<'_> {
    EndianSlice::new(data, LittleEndian)
}

/// As far as they can be read.
pub fn headers<'a>(dwarf: &Dwarf<'a>) -> impl Iterator<Item = UnitHeader<Reader<'a>>> + use<'a> {
    let mut headers = dwarf.units();
    std::iter::from_fn(move || headers.next().ok()?)
}
