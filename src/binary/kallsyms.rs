//! Reads a copy of `/proc/kallsyms`.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use bytes::Bytes;
use object::elf;

use super::code::Code;
use super::elf::MAX_NAME_BYTES;
use super::file::{self, FileIdentity};
use super::function_entry::{FunctionEntry, marks_text};

pub struct Kallsyms {
    pub identity: FileIdentity,
    text: Bytes,
    /// In order of address. Decoding need not wait for the kernel's own, which are nearly all.
    of_kernel: OnceLock<Vec<Line>>,
    by_module: OnceLock<HashMap<Bytes, Vec<Line>>>,
}

pub struct Entry<'a> {
    pub address: u64,
    pub name: &'a [u8],
    /// As `nm` prints it.
    letter: u8,
}

/// An entry as it is kept. A kernel has hundreds of thousands.
struct Line {
    address: u64,
    /// In the text.
    name_start: u32,
    /// The index of the name's last byte.
    name_last: u16,
    letter: u8,
}

/// The files in use, since a kernel and all its modules read the same one.
#[derive(Default)]
pub struct KallsymsFiles(Mutex<HashMap<FileIdentity, Weak<Kallsyms>>>);

/// The part of a `kallsyms` that names one binary's code.
pub struct Listing {
    pub kallsyms: Arc<Kallsyms>,
    pub module: String,
    /// Listed addresses less binary addresses.
    pub bias: u64,
}

impl KallsymsFiles {
    pub fn read(&self, path: &Path) -> io::Result<Arc<Kallsyms>> {
        let files = || self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let (file, identity) = file::open(path)?;
        if let Some(known) = files().get(&identity).and_then(Weak::upgrade) {
            return Ok(known);
        }
        // `/proc/kallsyms` itself cannot be mapped.
        let text = file::read_all(file, file::MAX_UNPACKED_BYTES)?;
        let kallsyms = Arc::new(Kallsyms {
            identity: identity.clone(),
            text,
            of_kernel: OnceLock::new(),
            by_module: OnceLock::new(),
        });
        let mut files = files();
        files.retain(|_, known| known.strong_count() > 0);
        files.insert(identity, Arc::downgrade(&kallsyms));
        Ok(kallsyms)
    }
}

impl Kallsyms {
    /// In order of address. The kernel's own symbols are under the empty name.
    pub fn of_module(&self, module: &str) -> impl Iterator<Item = Entry<'_>> + use<'_> {
        let lines = match module {
            "" => self.of_kernel(),
            _ => (self.modules().get(module.as_bytes())).map_or(&[][..], Vec::as_slice),
        };
        lines.iter().map(|line| self.entry(line))
    }

    pub fn all(&self) -> impl Iterator<Item = Entry<'_>> {
        let lines = (self.of_kernel().iter()).chain(self.modules().values().flatten());
        lines.map(|line| self.entry(line))
    }

    /// The address of one of the kernel's own symbols.
    pub fn address_of(&self, name: &str) -> Option<u64> {
        let (_, line) = (self.lines_at(memchr::memmem::find_iter(&self.text, name)))
            .find(|(module, line)| module.is_empty() && self.entry(line).name == name.as_bytes())?;
        Some(line.address)
    }

    /// The name of one of its entries, to be kept.
    pub fn name_of(&self, entry: &Entry<'_>) -> Bytes {
        self.text.slice_ref(entry.name)
    }

    fn entry(&self, line: &Line) -> Entry<'_> {
        Entry {
            address: line.address,
            name: &self.text[line.name_start as usize..][..=line.name_last.into()],
            letter: line.letter,
        }
    }

    fn of_kernel(&self) -> &[Line] {
        self.of_kernel.get_or_init(|| {
            let starts = memchr::memchr_iter(b'\n', &self.text).map(|newline| newline + 1);
            let all = self.lines_at([0].into_iter().chain(starts));
            let own = all.filter_map(|(module, line)| module.is_empty().then_some(line));
            let mut lines: Vec<_> = own.collect();
            lines.sort_by_key(|line| line.address);
            lines
        })
    }

    fn modules(&self) -> &HashMap<Bytes, Vec<Line>> {
        self.by_module.get_or_init(|| {
            let mut modules = HashMap::<Bytes, Vec<Line>>::new();
            for (module, line) in self.lines_at(memchr::memchr_iter(b'[', &self.text)) {
                let lines = modules.entry(self.text.slice_ref(module)).or_default();
                lines.push(line);
            }
            modules.retain(|module, lines| {
                lines.sort_by_key(|line| line.address);
                !module.is_empty()
            });
            modules
        })
    }

    /// Parses only the lines that hold these offsets, each once.
    fn lines_at(
        &self,
        offsets: impl Iterator<Item = usize>,
    ) -> impl Iterator<Item = (&[u8], Line)> {
        let (text, mut next_line) = (&self.text[..], 0);
        offsets.filter_map(move |at| {
            let before = text.get(next_line..at)?;
            let start = next_line + memchr::memrchr(b'\n', before).map_or(0, |it| it + 1);
            let end = memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |it| at + it);
            next_line = end + 1;
            self.parse(&text[start..end])
        })
    }

    /// A line is `ADDRESS LETTER NAME`, then perhaps `[MODULE]`.
    fn parse<'a>(&self, line: &'a [u8]) -> Option<(&'a [u8], Line)> {
        let mut words = line
            .split(u8::is_ascii_whitespace)
            .filter(|word| !word.is_empty());
        let address = u64::from_str_radix(str::from_utf8(words.next()?).ok()?, 16).ok()?;
        let (letter, name) = (*words.next()?.first()?, words.next()?);
        let module = words
            .next()
            .and_then(|word| word.strip_prefix(b"[")?.strip_suffix(b"]"));
        let line = Line {
            address,
            name_start: (name.as_ptr().addr() - self.text.as_ptr().addr()) as u32,
            name_last: (name.len().min(MAX_NAME_BYTES) - 1) as u16,
            letter,
        };
        // A reader without the right to see addresses is shown zeros.
        (address != 0).then_some((module.unwrap_or_default(), line))
    }
}

impl Entry<'_> {
    pub fn is_code(&self) -> bool {
        matches!(self.letter, b't' | b'T' | b'w' | b'W')
    }

    pub fn binding(&self) -> elf::SymbolBind {
        match self.letter {
            b'w' | b'W' => elf::STB_WEAK,
            b'A'..=b'Z' => elf::STB_GLOBAL,
            _ => elf::STB_LOCAL,
        }
    }
}

impl Listing {
    pub fn entries(&self) -> impl Iterator<Item = Entry<'_>> {
        self.kallsyms.of_module(&self.module)
    }

    /// No sizes are listed, so each function reaches to the next symbol or the end of the code.
    pub fn functions(&self, code: &Code) -> Vec<FunctionEntry> {
        let is_label = |it: &Entry<'_>| it.name.starts_with(b"$") || it.name.starts_with(b".L");
        let symbols = || self.entries().filter(|entry| !is_label(entry));
        let mut later = symbols().map(|entry| entry.address).peekable();
        let convert = |entry: Entry<'_>| {
            let address = entry.address.wrapping_sub(self.bias) & !1;
            let room = code.regions().iter().find_map(|region| {
                let distance = address.checked_sub(region.address)?;
                (region.bytes.len() as u64)
                    .checked_sub(distance)
                    .filter(|&room| room > 0)
            })?;
            while later.next_if(|&next| next <= entry.address).is_some() {}
            let size =
                (later.peek()).map_or(room, |next| room.min((next & !1) - (entry.address & !1)));
            let name = self.kallsyms.name_of(&entry);
            Some(FunctionEntry::named(address, size, name, entry.binding()))
        };
        let functions = symbols().filter(|entry| entry.is_code() && !marks_text(entry.name));
        functions.filter_map(convert).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_cut_where_one_from_an_elf_file_is() {
        let lengths = [1, 65_535, 65_536, 65_537];
        let line = |(address, len): (u64, _)| format!("{address:x} T {}\n", "n".repeat(len));
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, String::from_iter((1..).zip(lengths).map(line))).unwrap();
        let kallsyms = KallsymsFiles::default().read(file.path()).unwrap();
        let kept = Vec::from_iter(kallsyms.all().map(|entry| entry.name.len()));
        assert_eq!(kept, [1, 65_535, 65_536, 65_536]);
    }
}
