//! Reads a copy of `/proc/kallsyms`.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use bytes::Bytes;
use object::elf;

use super::code::Code;
use super::file::{self, FileIdentity};
use super::function_entry::FunctionEntry;

pub struct Kallsyms {
    pub identity: FileIdentity,
    text: Bytes,
    /// In order of address. Decoding need not wait for the kernel's own, which are nearly all.
    of_kernel: OnceLock<Vec<Entry>>,
    by_module: OnceLock<HashMap<Bytes, Vec<Entry>>>,
}

pub struct Entry {
    pub address: u64,
    pub name: Bytes,
    /// As `nm` prints it.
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
    /// The kernel's own symbols are under the empty name.
    pub fn of_module(&self, module: &str) -> &[Entry] {
        match module {
            "" => self.of_kernel(),
            _ => (self.modules().get(module.as_bytes())).map_or(&[], Vec::as_slice),
        }
    }

    pub fn all(&self) -> impl Iterator<Item = &Entry> {
        (self.of_kernel().iter()).chain(self.modules().values().flatten())
    }

    /// The address of one of the kernel's own symbols.
    pub fn address_of(&self, name: &str) -> Option<u64> {
        let (_, entry) = (self.entries_at(memchr::memmem::find_iter(&self.text, name)))
            .find(|(module, entry)| module.is_empty() && entry.name == name)?;
        Some(entry.address)
    }

    fn of_kernel(&self) -> &[Entry] {
        self.of_kernel.get_or_init(|| {
            let starts = memchr::memchr_iter(b'\n', &self.text).map(|newline| newline + 1);
            let all = self.entries_at([0].into_iter().chain(starts));
            let own = all.filter_map(|(module, entry)| module.is_empty().then_some(entry));
            let mut entries: Vec<_> = own.collect();
            entries.sort_by_key(|entry| entry.address);
            entries
        })
    }

    fn modules(&self) -> &HashMap<Bytes, Vec<Entry>> {
        self.by_module.get_or_init(|| {
            let mut modules = HashMap::<Bytes, Vec<Entry>>::new();
            for (module, entry) in self.entries_at(memchr::memchr_iter(b'[', &self.text)) {
                let entries = modules.entry(self.text.slice_ref(module)).or_default();
                entries.push(entry);
            }
            modules.retain(|module, entries| {
                entries.sort_by_key(|entry| entry.address);
                !module.is_empty()
            });
            modules
        })
    }

    /// Parses only the lines that hold these offsets, each once.
    fn entries_at(
        &self,
        offsets: impl Iterator<Item = usize>,
    ) -> impl Iterator<Item = (&[u8], Entry)> {
        let (text, mut next_line) = (&self.text[..], 0);
        let entries = offsets.filter_map(move |at| {
            let before = text.get(next_line..at)?;
            let start = next_line + memchr::memrchr(b'\n', before).map_or(0, |it| it + 1);
            let end = memchr::memchr(b'\n', &text[at..]).map_or(text.len(), |it| at + it);
            next_line = end + 1;
            self.entry(&text[start..end])
        });
        // A reader without the right to see addresses is shown zeros.
        entries.filter(|(_, entry)| entry.address != 0)
    }

    /// A line is `ADDRESS LETTER NAME`, then perhaps `[MODULE]`.
    fn entry<'a>(&self, line: &'a [u8]) -> Option<(&'a [u8], Entry)> {
        let mut words = line
            .split(u8::is_ascii_whitespace)
            .filter(|word| !word.is_empty());
        let address = u64::from_str_radix(str::from_utf8(words.next()?).ok()?, 16).ok()?;
        let letter = *words.next()?.first()?;
        let name = self.text.slice_ref(words.next()?);
        let module = words
            .next()
            .and_then(|word| word.strip_prefix(b"[")?.strip_suffix(b"]"));
        let entry = Entry {
            address,
            name,
            letter,
        };
        Some((module.unwrap_or_default(), entry))
    }
}

impl Entry {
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

    /// The linker script's marks at the ends of sections, which `kallsyms` lists like functions.
    fn is_section_mark(&self) -> bool {
        let marks = ["_text", "_stext", "_etext", "_sinittext", "_einittext"];
        marks.iter().any(|&mark| self.name == mark)
            || self.name.ends_with(b"text_start")
            || self.name.ends_with(b"text_end")
    }
}

impl Listing {
    pub fn entries(&self) -> &[Entry] {
        self.kallsyms.of_module(&self.module)
    }

    /// No sizes are listed, so each function reaches to the next symbol or the end of the code.
    pub fn functions(&self, code: &Code) -> Vec<FunctionEntry> {
        let is_label =
            |entry: &&Entry| entry.name.starts_with(b"$") || entry.name.starts_with(b".L");
        let entries: Vec<_> = self
            .entries()
            .iter()
            .filter(|entry| !is_label(entry))
            .collect();
        let functions = entries
            .iter()
            .filter(|entry| entry.is_code() && !entry.is_section_mark());
        let convert = |entry: &&Entry| {
            let address = entry.address.wrapping_sub(self.bias) & !1;
            let room = code.regions().iter().find_map(|region| {
                let distance = address.checked_sub(region.address)?;
                (region.bytes.len() as u64)
                    .checked_sub(distance)
                    .filter(|&room| room > 0)
            })?;
            let next = entries.get(entries.partition_point(|other| other.address <= entry.address));
            let size = next.map_or(room, |next| {
                room.min((next.address & !1) - (entry.address & !1))
            });
            Some(FunctionEntry::named(
                address,
                size,
                entry.name.clone(),
                entry.binding(),
            ))
        };
        functions.filter_map(convert).collect()
    }
}
