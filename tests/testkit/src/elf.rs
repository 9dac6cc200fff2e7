//! Small ELF files: programs, libraries, kernels, modules and `kcore`.

use crate::bytes::Put;
use crate::isa::Instruction;
use std::hash::{DefaultHasher, Hash, Hasher};

pub const PAGE: u64 = 0x1000;
/// Code further than this past a segment's end begins another.
const LARGEST_HOLE: u64 = 0x10_0000;

/// `e_type`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Kind {
    Module = 1,
    Executable = 2,
    Shared = 3,
    Core = 4,
}

#[derive(Clone, Debug, Hash)]
pub struct Elf {
    kind: Kind,
    is_64: bool,
    entry: u64,
    segments: Vec<Segment>,
    symbols: Vec<Symbol>,
    debug_data: Option<Vec<u8>>,
    tables: Vec<Table>,
}

/// A section of data, in no segment.
#[derive(Clone, Debug, Hash)]
pub struct Table {
    /// One of `SECTION_NAMES`.
    pub name: &'static str,
    pub address: u64,
    pub bytes: Vec<u8>,
    /// For a 64-bit module: an offset in the table, a symbol, and an addend.
    pub relocations: Vec<(u64, String, u64)>,
}

#[derive(Clone, Debug, Hash)]
struct Segment {
    address: u64,
    bytes: Vec<u8>,
}

#[derive(Clone, Debug, Hash)]
struct Symbol {
    name: String,
    address: u64,
    size: u64,
}

/// Where a segment lies, in whole pages.
#[derive(Clone, Copy, Debug)]
pub struct Load {
    pub address: u64,
    pub file_offset: u64,
    pub size: u64,
}

#[derive(Default)]
struct Section {
    name: &'static str,
    kind: u32,
    flags: u64,
    address: u64,
    file_offset: u64,
    size: u64,
    link: u32,
    info: u32,
    entry_size: u64,
}

impl Elf {
    pub fn aarch64(kind: Kind) -> Self {
        Self {
            kind,
            is_64: true,
            entry: 0,
            segments: Vec::new(),
            symbols: Vec::new(),
            debug_data: None,
            tables: Vec::new(),
        }
    }

    pub fn arm(kind: Kind) -> Self {
        Self {
            is_64: false,
            ..Self::aarch64(kind)
        }
    }

    pub fn code(mut self, address: u64, code: impl AsRef<[Instruction]>) -> Self {
        let mut bytes = Vec::new();
        for instruction in code.as_ref() {
            bytes.extend(instruction.encode(address + bytes.len() as u64));
        }
        let segment = self.segment_near(address);
        let start = (address - segment.address) as usize;
        let end = start + bytes.len();
        segment.bytes.resize(end.max(segment.bytes.len()), 0);
        segment.bytes[start..end].copy_from_slice(&bytes);
        segment.bytes.align(PAGE as usize);
        self
    }

    /// Where the program starts.
    pub fn entry(self, entry: u64) -> Self {
        Self { entry, ..self }
    }

    /// Code with a symbol that covers it.
    pub fn function(self, name: &str, address: u64, code: impl AsRef<[Instruction]>) -> Self {
        let size = code.as_ref().iter().map(Instruction::size).sum();
        self.code(address & !1, code).symbol(name, address, size)
    }

    /// A function's symbol or, with no size, a label such as a kernel's `_text`.
    pub fn symbol(mut self, name: &str, address: u64, size: u64) -> Self {
        self.symbols.push(Symbol {
            name: name.into(),
            address,
            size,
        });
        self
    }

    /// A `.gnu_debugdata` section: another ELF file, of symbols, compressed with xz.
    pub fn debug_data(mut self, compressed: Vec<u8>) -> Self {
        self.debug_data = Some(compressed);
        self
    }

    pub fn table(mut self, table: Table) -> Self {
        self.tables.push(table);
        self
    }

    fn relocations(&self, table: &Table) -> Vec<u8> {
        const PREL32: u32 = 261;
        let mut out = Vec::new();
        for (offset, name, addend) in &table.relocations {
            let index = self.symbols.iter().position(|symbol| symbol.name == *name);
            let symbol = index.expect("a symbol of the file") as u32 + 1;
            out.u64(*offset).u32(PREL32).u32(symbol).u64(*addend);
        }
        out
    }

    fn segment_near(&mut self, address: u64) -> &mut Segment {
        let near = |segment: &Segment| {
            let distance = address.checked_sub(segment.address);
            distance.is_some_and(|distance| distance < segment.bytes.len() as u64 + LARGEST_HOLE)
        };
        let index = self.segments.iter().position(near).unwrap_or_else(|| {
            self.segments.push(Segment {
                address: address & !(PAGE - 1),
                bytes: Vec::new(),
            });
            self.segments.len() - 1
        });
        &mut self.segments[index]
    }

    /// Depends on the contents, as a linker's does.
    pub fn build_id(&self) -> Vec<u8> {
        let mut hasher = DefaultHasher::new();
        self.hash(&mut hasher);
        hasher
            .finish()
            .to_le_bytes()
            .into_iter()
            .cycle()
            .take(20)
            .collect()
    }

    pub fn loads(&self) -> Vec<Load> {
        let mut end = PAGE;
        let place = |segment: &Segment| {
            let size = segment.bytes.len() as u64;
            end += size;
            Load {
                address: segment.address,
                file_offset: end - size,
                size,
            }
        };
        self.segments.iter().map(place).collect()
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        const SYMTAB: u32 = 2;
        const STRTAB: u32 = 3;
        const RELA: u32 = 4;
        const NOTE: u32 = 7;
        const ALLOCATED_CODE: u64 = 6;

        let mut file = vec![0; PAGE as usize];
        let mut sections = vec![Section::default()];
        let mut add = |file: &mut Vec<u8>, section: Section, bytes: &[u8]| {
            let file_offset = file.align(8).len() as u64;
            sections.push(Section {
                file_offset,
                size: bytes.len() as u64,
                ..section
            });
            file.bytes(bytes);
        };
        let section = |name, kind| Section {
            name,
            kind,
            ..Section::default()
        };
        for &Segment { address, ref bytes } in &self.segments {
            let text = Section {
                flags: ALLOCATED_CODE,
                address,
                ..section(".text", 1)
            };
            add(&mut file, text, bytes);
        }
        let mut note = Vec::new();
        note.u32(4)
            .u32(20)
            .u32(3)
            .c_string("GNU")
            .bytes(&self.build_id());
        let note_offset = file.len() as u64;
        add(&mut file, section(".note.gnu.build-id", NOTE), &note);

        let (symbols, names) = self.symbol_table();
        let link = self.segments.len() as u32 + 3;
        let entry_size = if self.is_64 { 24 } else { 16 };
        let symtab = Section {
            link,
            info: 1,
            entry_size,
            ..section(".symtab", SYMTAB)
        };
        if !self.symbols.is_empty() {
            add(&mut file, symtab, &symbols);
            add(&mut file, section(".strtab", STRTAB), &names);
        }
        for (table, info) in self.tables.iter().zip((link + 1..).step_by(2)) {
            let data = Section {
                address: table.address,
                ..section(table.name, 1)
            };
            add(&mut file, data, &table.bytes);
            let relocations = Section {
                link: link - 1,
                info,
                ..section(".rela", RELA)
            };
            add(&mut file, relocations, &self.relocations(table));
        }
        if let Some(compressed) = &self.debug_data {
            add(&mut file, section(".gnu_debugdata", 1), compressed);
        }
        add(
            &mut file,
            section(".shstrtab", STRTAB),
            SECTION_NAMES.as_bytes(),
        );

        let table_offset = file.align(8).len() as u64;
        for section in &sections {
            self.section_header(&mut file, section);
        }
        let note = Load {
            address: 0,
            file_offset: note_offset,
            size: note.len() as u64,
        };
        let headers = self.headers(note, table_offset, sections.len() as u16);
        file[..headers.len()].copy_from_slice(&headers);
        file
    }

    fn words(&self, out: &mut Vec<u8>, values: &[u64]) {
        for value in values {
            out.bytes(&value.to_le_bytes()[..if self.is_64 { 8 } else { 4 }]);
        }
    }

    fn symbol_table(&self) -> (Vec<u8>, Vec<u8>) {
        const GLOBAL_LABEL: u8 = 0x10;
        const GLOBAL_FUNCTION: u8 = 0x12;

        let mut table = vec![0; if self.is_64 { 24 } else { 16 }];
        let mut names = vec![0];
        for &Symbol {
            ref name,
            address,
            size,
        } in &self.symbols
        {
            let segment = self
                .segments
                .iter()
                .rposition(|segment| segment.address <= address);
            let section = segment.unwrap_or(0) as u16 + 1;
            let info = if size == 0 {
                GLOBAL_LABEL
            } else {
                GLOBAL_FUNCTION
            };
            table.u32(names.len() as u32);
            names.c_string(name);
            if self.is_64 {
                table.u8(info).u8(0).u16(section).u64(address).u64(size);
            } else {
                table
                    .u32(address as u32)
                    .u32(size as u32)
                    .u8(info)
                    .u8(0)
                    .u16(section);
            }
        }
        (table, names)
    }

    fn section_header(&self, out: &mut Vec<u8>, section: &Section) {
        let name = SECTION_NAMES
            .find(section.name)
            .expect("a listed section name");
        out.u32(name as u32).u32(section.kind);
        self.words(
            out,
            &[
                section.flags,
                section.address,
                section.file_offset,
                section.size,
            ],
        );
        out.u32(section.link).u32(section.info);
        self.words(
            out,
            &[if section.kind == 0 { 0 } else { 4 }, section.entry_size],
        );
    }

    /// The file header and the program headers.
    fn headers(&self, note: Load, section_table: u64, sections: u16) -> Vec<u8> {
        const LOAD: u32 = 1;
        const NOTE: u32 = 4;

        let mut programs: Vec<_> = self
            .loads()
            .into_iter()
            .map(|l| (LOAD, 5, l, PAGE))
            .collect();
        programs.push((NOTE, 4, note, 4));
        if self.kind == Kind::Module {
            programs.clear();
        }
        let (class, machine, flags, header_size, program_size, section_size) = if self.is_64 {
            (2, 183, 0, 64, 56, 64)
        } else {
            (1, 40, 0x0500_0000, 52, 32, 40)
        };
        let program_table = if programs.is_empty() {
            0
        } else {
            u64::from(header_size)
        };

        let mut out = b"\x7fELF".to_vec();
        out.u8(class)
            .u8(1)
            .u8(1)
            .align(16)
            .u16(self.kind as u16)
            .u16(machine)
            .u32(1);
        self.words(&mut out, &[self.entry, program_table, section_table]);
        out.u32(flags)
            .u16(header_size)
            .u16(program_size)
            .u16(programs.len() as u16);
        out.u16(section_size).u16(sections).u16(sections - 1);
        for (
            kind,
            permissions,
            Load {
                address,
                file_offset,
                size,
            },
            alignment,
        ) in programs
        {
            out.u32(kind);
            if self.is_64 {
                out.u32(permissions);
            }
            self.words(&mut out, &[file_offset, address, address, size, size]);
            if !self.is_64 {
                out.u32(permissions);
            }
            self.words(&mut out, &[alignment]);
        }
        out
    }
}

const SECTION_NAMES: &str = "\0.text\0.note.gnu.build-id\0.symtab\0.strtab\0.shstrtab\0.gnu_debugdata\0\
    .altinstructions\0__jump_table\0.rela\0.rodata\0.debug_abbrev\0.debug_info\0.debug_line\0";
