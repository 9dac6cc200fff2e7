//! A 32- or 64-bit ELF file, in one form.

use std::ops::Range;

use bytes::Bytes;
use object::read::elf::{FileHeader, ProgramHeader, Rel, Rela, SectionHeader, Sym};
use object::{LittleEndian as LE, Pod, elf};

use super::code::Region;
use super::file;
use crate::address::{BinaryAddress, FileOffset};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub address: BinaryAddress,
    pub offset: FileOffset,
    pub size: u64,
    pub executable: bool,
}

/// Longer names are cut.
pub const MAX_NAME_BYTES: usize = 1 << u16::BITS;

#[derive(Clone)]
pub struct Elf {
    pub data: Bytes,
    pub is_64: bool,
    pub is_arm: bool,
    /// A kernel module, whose symbols count from their sections.
    pub is_relocatable: bool,
    pub entry: u64,
    pub build_id: Option<Vec<u8>>,
    pub segments: Vec<Segment>,
    pub sections: Vec<Section>,
    /// What `move_to` has added to its addresses. Those in its DWARF need it added too.
    pub shift: u64,
    /// The addresses of the executable sections, else segments, in order.
    code_ranges: Vec<Range<u64>>,
}

#[derive(Clone)]
pub struct Section {
    pub name: Bytes,
    pub kind: elf::SectionType,
    pub is_executable: bool,
    pub is_compressed: bool,
    pub address: u64,
    pub offset: u64,
    pub size: u64,
    pub align: u64,
    pub link: usize,
    pub info: usize,
}

#[derive(Clone, Copy)]
pub struct Symbol<'a> {
    /// The string table from the name on.
    name: &'a [u8],
    /// With the Thumb bit, and in a module with its section's `address`.
    pub value: u64,
    pub size: u64,
    pub kind: elf::SymbolType,
    pub binding: elf::SymbolBind,
    /// `None` if it is undefined or absolute.
    pub section: Option<usize>,
}

pub struct Relocation {
    pub offset: u64,
    pub kind: elf::RelocationType,
    pub symbol: usize,
    /// `None` if it is kept in the relocated place.
    pub addend: Option<i64>,
}

impl<'a> Symbol<'a> {
    pub fn name(&self) -> &'a [u8] {
        until_nul(self.name)
    }

    /// The rest of its name, if that begins with `prefix`.
    pub fn name_after(&self, prefix: &str) -> Option<&'a [u8]> {
        self.name.strip_prefix(prefix.as_bytes()).map(until_nul)
    }

    /// Compares without a search for the name's end.
    pub fn is_named(&self, name: &str) -> bool {
        self.name.get(name.len()) == Some(&0) && self.name.starts_with(name.as_bytes())
    }
}

impl Elf {
    /// The error completes "FILE is ...".
    pub fn parse(data: Bytes) -> Result<Self, &'static str> {
        match data[..] {
            [0x7f, b'E', b'L', b'F', 1, 1, ..] => Self::parse_as::<elf::FileHeader32<LE>>(&data),
            [0x7f, b'E', b'L', b'F', 2, 1, ..] => Self::parse_as::<elf::FileHeader64<LE>>(&data),
            [0x7f, b'E', b'L', b'F', _, 2, ..] => return Err("big-endian, which is not supported"),
            _ => return Err("not an ELF file"),
        }
        .map_err(|_| "a damaged ELF file")
    }

    fn parse_as<H: FileHeader<Endian = LE>>(bytes: &Bytes) -> object::Result<Self> {
        let data = &bytes[..];
        let header = H::parse(data)?;
        let programs = header.program_headers(LE, data)?;
        // Code can be read without sections, which come last and so are lost first.
        let table = header.sections(LE, data).unwrap_or_default();
        let section_notes = table.iter().map(|section| section.notes(LE, data));
        let build_id = section_notes
            .chain(programs.iter().map(|program| program.notes(LE, data)))
            .filter_map(|notes| notes.ok().flatten())
            .flat_map(|notes| notes.map_while(Result::ok))
            .find(|note| {
                note.name() == elf::ELF_NOTE_GNU && note.n_type(LE) == elf::NT_GNU_BUILD_ID
            })
            .map(|note| note.desc().to_vec());
        let segments = programs
            .iter()
            .filter(|program| program.p_type(LE) == elf::PT_LOAD);
        let segments = segments.map(|program| Segment {
            address: BinaryAddress(program.p_vaddr(LE).into()),
            offset: FileOffset(program.p_offset(LE).into()),
            size: program.p_filesz(LE).into(),
            executable: program.p_flags(LE).0 & elf::PF_X.0 != 0,
        });
        let sections = table.iter().map(|section| {
            let has = |flag: elf::SectionFlags| section.sh_flags(LE).0 & flag.0 != 0;
            Section {
                name: bytes.slice_ref(table.section_name(LE, section).unwrap_or_default()),
                kind: section.sh_type(LE),
                is_executable: has(elf::SHF_ALLOC) && has(elf::SHF_EXECINSTR),
                is_compressed: has(elf::SHF_COMPRESSED),
                address: section.sh_addr(LE).into(),
                offset: section.sh_offset(LE).into(),
                size: section.sh_size(LE).into(),
                align: section.sh_addralign(LE).into().max(1),
                link: section.sh_link(LE) as usize,
                info: section.sh_info(LE) as usize,
            }
        });
        let mut elf = Self {
            data: bytes.clone(),
            is_64: header.is_type_64(),
            is_arm: [elf::EM_AARCH64, elf::EM_ARM].contains(&header.e_machine(LE)),
            is_relocatable: header.e_type(LE) == elf::ET_REL,
            entry: header.e_entry(LE).into(),
            build_id,
            segments: segments.collect(),
            sections: sections.collect(),
            shift: 0,
            code_ranges: Vec::new(),
        };
        if elf.is_relocatable {
            elf.give_sections_addresses();
        }
        if elf.segments.is_empty() {
            elf.take_sections_for_segments();
        }
        elf.code_ranges = elf.find_code_ranges();
        Ok(elf)
    }

    /// A module's sections are all at 0. `.text` stays, as `objdump` shows it; other code follows.
    fn give_sections_addresses(&mut self) {
        let mut code: Vec<_> = self
            .sections
            .iter_mut()
            .filter(|s| s.is_executable)
            .collect();
        code.sort_by_key(|section| section.name != ".text");
        let mut next = 0u64;
        for section in code {
            section.address = next.checked_next_multiple_of(section.align).unwrap_or(next);
            next = section.address.saturating_add(section.size);
        }
    }

    /// Gives a file of symbols the addresses of its `binary`, which `prelink` may have moved since
    /// the symbols were split off.
    pub fn move_to(&mut self, binary: &Self) {
        let text = |elf: &Self| Some(elf.sections.iter().find(|s| s.name == ".text")?.address);
        let Some((from, to)) = text(self)
            .zip(text(binary))
            .filter(|_| !self.is_relocatable)
        else {
            return;
        };
        self.shift = to.wrapping_sub(from);
        for section in &mut self.sections {
            section.address = section.address.wrapping_add(self.shift);
        }
        for segment in &mut self.segments {
            segment.address.0 = segment.address.0.wrapping_add(self.shift);
        }
        self.code_ranges = self.find_code_ranges();
    }

    pub fn take_sections_for_segments(&mut self) {
        let code = self
            .sections
            .iter()
            .filter(|s| s.is_executable && s.kind != elf::SHT_NOBITS);
        self.segments = code.map(Section::as_segment).collect();
    }

    fn find_code_ranges(&self) -> Vec<Range<u64>> {
        let sections = self.sections.iter().filter(|section| section.is_executable);
        let mut code: Vec<_> = sections.map(Section::as_segment).collect();
        if code.is_empty() {
            code.extend(self.segments.iter().filter(|segment| segment.executable));
        }
        code.retain(|segment| segment.size > 0);
        code.sort_by_key(|segment| segment.address);
        code.iter()
            .map(|s| s.address.0..s.address.0.saturating_add(s.size))
            .collect()
    }

    /// The end of the executable section that holds `address`.
    pub fn end_of_code(&self, address: u64) -> Option<u64> {
        let after = self
            .code_ranges
            .partition_point(|range| range.start <= address);
        Some(self.code_ranges[..after].last()?.end).filter(|&end| address < end)
    }

    /// A debug-only file keeps its program headers, but the sections behind them are empty.
    pub fn has_code(&self) -> bool {
        let mut code = self.sections.iter().filter(|s| s.is_executable).peekable();
        let is_debug_only = code.peek().is_some() && code.all(|s| s.kind == elf::SHT_NOBITS);
        !is_debug_only && self.regions().any(|region| !region.bytes.is_empty())
    }

    /// The executable segments, by file offset. Others may share their pages, but not their bytes.
    pub fn regions(&self) -> impl Iterator<Item = Region> {
        self.segments
            .iter()
            .filter(|segment| segment.executable)
            .map(|segment| Region {
                offset: segment.offset.0,
                address: segment.address.0,
                bytes: file::part(&self.data, segment.offset.0, segment.size),
            })
    }

    /// The bytes from `address` to the end of its segment.
    pub fn bytes_at(&self, address: u64) -> Option<&[u8]> {
        self.segments.iter().find_map(|segment| {
            let distance = address
                .checked_sub(segment.address.0)
                .filter(|&d| d < segment.size)?;
            Some(self.range(
                segment.offset.0.checked_add(distance)?,
                segment.size - distance,
            ))
        })
    }

    pub fn without_thumb_bit(&self, address: u64) -> u64 {
        if self.is_64 { address } else { address & !1 }
    }

    /// The section of this name, if the file holds its bytes.
    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections
            .iter()
            .find(|s| s.name == name && !self.contents(s).is_empty())
    }

    pub fn contents(&self, section: &Section) -> &[u8] {
        if section.kind == elf::SHT_NOBITS {
            &[]
        } else {
            self.range(section.offset, section.size)
        }
    }

    fn range(&self, offset: u64, size: u64) -> &[u8] {
        let clip = |position: u64| position.min(self.data.len() as u64) as usize;
        &self.data[clip(offset)..clip(offset.saturating_add(size))]
    }

    /// The symbols of `.symtab` or `.dynsym`, by index. A kernel's would fill 10 MB as a list.
    pub fn symbols(&self, kind: elf::SectionType) -> impl DoubleEndedIterator<Item = Symbol<'_>> {
        let table = self.sections.iter().find(|section| section.kind == kind);
        let wide = self.symbols_as::<elf::Sym64<LE>>(table.filter(|_| self.is_64));
        wide.chain(self.symbols_as::<elf::Sym32<LE>>(table.filter(|_| !self.is_64)))
    }

    fn symbols_as<S: Sym<Endian = LE>>(
        &self,
        table: Option<&Section>,
    ) -> impl DoubleEndedIterator<Item = Symbol<'_>> {
        let strings = (table.and_then(|table| self.sections.get(table.link)))
            .map_or(&[][..], |strings| self.contents(strings));
        let convert = move |symbol: &S| {
            let index = symbol.st_shndx(LE);
            let section = Some(usize::from(index.0))
                .filter(|&section| !index.is_special() && section < self.sections.len());
            let base = section
                .filter(|_| self.is_relocatable)
                .map_or(self.shift, |s| self.sections[s].address);
            Symbol {
                name: strings
                    .get(symbol.st_name(LE) as usize..)
                    .unwrap_or_default(),
                value: base.wrapping_add(symbol.st_value(LE).into()),
                size: symbol.st_size(LE).into(),
                kind: symbol.st_type(),
                binding: symbol.st_bind(),
                section,
            }
        };
        let entries = table.map_or(&[][..], |table| self.entries(table));
        entries.iter().map(convert)
    }

    /// Empty unless `table` is a section of relocations.
    pub fn relocations(&self, table: &Section) -> Vec<Relocation> {
        let explicit = |entry: &elf::Rela64<LE>| Relocation {
            offset: Rela::r_offset(entry, LE),
            kind: Rela::r_type(entry, LE, false),
            symbol: Rela::r_sym(entry, LE, false) as usize,
            addend: Some(Rela::r_addend(entry, LE)),
        };
        let in_place = |entry: &elf::Rel32<LE>| Relocation {
            offset: Rel::r_offset(entry, LE).into(),
            kind: Rel::r_type(entry, LE),
            symbol: Rel::r_sym(entry, LE) as usize,
            addend: None,
        };
        match (table.kind, self.is_64) {
            (elf::SHT_RELA, true) => self.entries(table).iter().map(explicit).collect(),
            (elf::SHT_REL, false) => self.entries(table).iter().map(in_place).collect(),
            _ => Vec::new(),
        }
    }

    fn entries<T: Pod>(&self, table: &Section) -> &[T] {
        let bytes = self.contents(table);
        object::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(all, _)| all)
    }
}

impl Section {
    fn as_segment(&self) -> Segment {
        Segment {
            address: BinaryAddress(self.address),
            offset: FileOffset(self.offset),
            size: self.size,
            executable: self.is_executable,
        }
    }
}

pub fn until_nul(bytes: &[u8]) -> &[u8] {
    let bytes = &bytes[..bytes.len().min(MAX_NAME_BYTES)];
    &bytes[..memchr::memchr(0, bytes).unwrap_or(bytes.len())]
}
